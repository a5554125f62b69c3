"""People's labels, and what they say about a judge."""

TABLES = ""
