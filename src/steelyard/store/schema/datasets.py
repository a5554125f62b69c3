"""Named datasets, and what governs them."""

TABLES = ""
