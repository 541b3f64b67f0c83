"""`wardwatch replay`: past stays as the live ward would have seen them, and what an alert policy would have done."""
