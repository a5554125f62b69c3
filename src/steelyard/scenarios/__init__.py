"""Kinds of application, a folder each. The engine knows none of them by name."""
