"""Workers, on DBOS. Only ids cross the queue, and `steelyard run` never imports this."""

from steelyard.jobs.task import Task

__all__ = ["Task"]
