"""What the live ward keeps, in SQLite or PostgreSQL."""
