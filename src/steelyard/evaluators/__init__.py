"""Ways to judge one output, as plugins."""
