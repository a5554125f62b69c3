"""Where cases come from, as plugins."""
