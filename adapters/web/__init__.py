"""The HTTP side of `wardwatch serve`: the API, the board and CDS Hooks, and the server that runs them."""
