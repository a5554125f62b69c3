"""A workspace that is on a server."""
