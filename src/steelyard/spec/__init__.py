"""Experiments as users write them, and the registry that turns their names into plugins."""
