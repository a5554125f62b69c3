"""Routes that belong to no project."""
