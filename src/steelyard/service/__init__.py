"""The use cases. This is the Python API, and all that the command line calls."""
