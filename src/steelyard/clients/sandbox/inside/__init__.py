"""What runs inside a sandbox, on the user's Python (3.9 or later) and its standard library."""
