"""The applications under test, as plugins."""
