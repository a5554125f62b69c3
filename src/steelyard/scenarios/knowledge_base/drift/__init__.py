"""Where API documentation in Markdown disagrees with the source, found without a model."""

from steelyard.scenarios.knowledge_base.drift.check import check_page
from steelyard.scenarios.knowledge_base.drift.index import SourceIndex
from steelyard.scenarios.knowledge_base.drift.results import PageResult

__all__ = ["PageResult", "SourceIndex", "check_page"]
