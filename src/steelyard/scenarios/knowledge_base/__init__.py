"""Documentation, checked for its structure, its format and its agreement with the source."""
