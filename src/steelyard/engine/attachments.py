"""Collecting the issues and files that evaluators attached to their judgments."""

from collections.abc import Iterable
from typing import Any, Literal, get_args

from msgspec import Struct, structs

from steelyard.core.values import Evidence, Severity, digest
from steelyard.core.views import CaseView

SEVERITIES: tuple[Severity, ...] = get_args(Severity)


class RunIssue(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    severity: Severity
    dimension: str
    evidence: list[Evidence]
    status: Literal["pending", "accepted", "rejected"] = "pending"
    case: str
    evaluator: str


def collect(cases: Iterable[CaseView]) -> tuple[list[RunIssue], dict[str, str]]:
    """Issues, worst first and each once however many trials found it, and files by name."""
    issues: dict[str, RunIssue] = {}
    files: dict[str, str] = {}
    for case in cases:
        for number, trial in enumerate(case.trials):
            for judgment in trial.judgments:
                where: dict[str, Any] = {"case": case.id, "evaluator": judgment.evaluator}
                for issue in judgment.issues or ():
                    id = digest((where, issue), 12)
                    issues[id] = RunIssue(id=id, **structs.asdict(issue), **where)
                turn = (number, judgment.voice, judgment.repeat)
                folder = judgment.evaluator + ("".join(f"-{n}" for n in turn) if any(turn) else "")
                for name, text in (judgment.files or {}).items():
                    files[f"{case.id}/{folder}/{name}"] = text
    return sorted(issues.values(), key=lambda issue: SEVERITIES.index(issue.severity)), files
