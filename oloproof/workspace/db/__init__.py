"""The workspace's SQLite database: its migrations and all its SQL."""
