"""Redaction, retention, backups, and how the server is doing."""
