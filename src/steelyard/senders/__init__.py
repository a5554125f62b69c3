"""Ways to push news."""
