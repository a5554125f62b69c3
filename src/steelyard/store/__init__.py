"""The only SQL. Every query runs on both SQLite and PostgreSQL."""
