"""Reading a user's Python code: its imports, its statements, and what a function depends on."""
