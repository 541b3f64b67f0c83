"""The `wardwatch` command."""
