"""The vocabulary: values and plugin protocols, with no I/O."""

__version__ = "0.1.0"
