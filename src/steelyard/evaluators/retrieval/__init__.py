"""How well what was retrieved matches what is relevant."""

from steelyard.evaluators.retrieval.evaluator import Retrieval

__all__ = ["Retrieval"]
