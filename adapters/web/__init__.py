"""The doors of `wardwatch serve`: HTTP and MLLP."""
