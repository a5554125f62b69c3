"""Steelyard: may this change to an AI application ship?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steelyard.core import __version__
from steelyard.core.errors import BadInput, CallError, NotFound, Stop, StoreError
from steelyard.core.plugins import (
    Analyst,
    Conclusion,
    Evaluator,
    Host,
    Recording,
    Scenario,
    Source,
    Target,
)
from steelyard.core.policy import Policy
from steelyard.core.values import (
    Abstain,
    Case,
    Evidence,
    Issue,
    Output,
    Score,
    Severity,
    ToolCall,
    Usage,
)
from steelyard.core.views import CaseView, Check, Table

if TYPE_CHECKING:
    from steelyard.analysis.report import Report
    from steelyard.core.briefing import Briefing, Explanation
    from steelyard.core.miners import Found, Material, Miner
    from steelyard.remote.sdk import evaluator
    from steelyard.service.access import Actor, Forbidden
    from steelyard.service.datasets.reading import Upload
    from steelyard.service.pending import Interrupted
    from steelyard.service.run import Run
    from steelyard.service.workspace import Workspace, aevaluate, evaluate

__all__ = [
    "Abstain",
    "Actor",
    "Analyst",
    "BadInput",
    "Briefing",
    "CallError",
    "Case",
    "CaseView",
    "Check",
    "Conclusion",
    "Evaluator",
    "Evidence",
    "Explanation",
    "Forbidden",
    "Found",
    "Host",
    "Interrupted",
    "Issue",
    "Material",
    "Miner",
    "NotFound",
    "Output",
    "Policy",
    "Recording",
    "Report",
    "Run",
    "Scenario",
    "Score",
    "Severity",
    "Source",
    "Stop",
    "StoreError",
    "Table",
    "Target",
    "ToolCall",
    "Upload",
    "Usage",
    "Workspace",
    "__version__",
    "aevaluate",
    "evaluate",
    "evaluator",
]

_HOMES = {
    "Actor": "service.access",
    "Forbidden": "service.access",
    "Upload": "service.datasets.reading",
    "Briefing": "core.briefing",
    "Explanation": "core.briefing",
    "Found": "core.miners",
    "Material": "core.miners",
    "Miner": "core.miners",
    "Report": "analysis.report",
    "Interrupted": "service.pending",
    "Run": "service.run",
    "Workspace": "service.workspace",
    "aevaluate": "service.workspace",
    "evaluate": "service.workspace",
    "evaluator": "remote.sdk",
}


def __getattr__(name: str) -> Any:
    """The engine loads on first use, so a plugin or `--help` does not pay for it."""
    if name not in _HOMES:
        raise AttributeError(f"module 'steelyard' has no attribute '{name}'")
    return getattr(import_module(f"steelyard.{_HOMES[name]}"), name)
