"""Other tools' configurations as experiments."""
