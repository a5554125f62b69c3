"""REST routes, under /api."""
