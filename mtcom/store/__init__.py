"""The workspace's SQLite store: a module for each group of tables."""
