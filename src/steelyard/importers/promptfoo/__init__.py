"""A promptfoo configuration as an experiment."""

from steelyard.importers.promptfoo.translation import translate

__all__ = ["translate"]
