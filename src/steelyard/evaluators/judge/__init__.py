"""The `judge` evaluator: a model reads an output and gives a verdict."""

from steelyard.evaluators.judge.evaluator import Judge

__all__ = ["Judge"]
