"""The HTTP side of `wardwatch serve`."""
