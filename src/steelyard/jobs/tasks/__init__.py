"""The kinds of work, a module each."""

from steelyard.jobs.task import Task

__all__ = ["Task"]
