"""Each layer's scores and verdict, from the graded nodes."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from steelyard.core.policy import Points
from steelyard.core.values import Evidence, Issue, Severity
from steelyard.core.views import CaseView, GradeView, TrialView
from steelyard.scenarios.knowledge_base.nodes import Survey
from steelyard.scenarios.knowledge_base.stages import KEPT, points

STAGES = ("structure", "format", "content")
PROSE = "prose"

Verdict = Literal["PASS", "CONDITIONAL", "FAIL", "INCOMPLETE"]
Weight = Annotated[float, Meta(gt=0, le=1e9)]


class Weights(Struct, frozen=True, forbid_unknown_fields=True):
    structure: Weight = 1.0
    format: Weight = 1.0
    content: Weight = 2.0


class Verdicts(Struct, frozen=True, forbid_unknown_fields=True):
    """Verdict thresholds. Each severity also covers the more severe ones."""

    fail_on: Severity | None = "critical"
    fail_under: Points = 6.0
    conditional_on: Severity | None = "major"
    conditional_under: Points = 8.5


class Graded(Struct):
    """One graded node, without its text."""

    name: str
    domain: str | None
    whole: bool
    """Every evaluator gave its verdict."""
    survey: Survey
    scores: dict[str, float] = {}
    """Scores by stage. There is no content score if nothing was compared."""
    issues: list[Issue] = []
    judged: bool = False

    @classmethod
    def of(cls, case: CaseView) -> "Graded":
        whole = bool(case.trials) and all(map(_is_whole, case.trials))
        node = cls(case.id, case.metadata.get("domain"), whole, Survey())
        for trial in case.trials[:1]:
            node._read(trial)
        return node

    def _read(self, trial: TrialView) -> None:
        kept = {key: trial.details[key] for key in _COUNTS if key in trial.details}
        self.survey = msgspec.convert(kept, Survey)
        prose = [one for one in trial.judgments if one.evaluator == PROSE and one.value is not None]
        self.judged = any(one.details for one in prose)
        grades = {name: grade.score for name, grade in trial.grades.items()}
        self.scores = {name: score for name in STAGES if (score := grades.get(name)) is not None}
        reviewed = {
            name: g for name in (*STAGES, PROSE) if (g := trial.grades.get(name)) and g.review
        }
        if PROSE in reviewed:
            if "content" in self.scores and (score := reviewed[PROSE].score) is not None:
                self.scores["content"] *= score / 10
        else:
            for issue in (issue for one in prose[-1:] for issue in one.issues or ()):
                if issue.dimension in self.scores.keys() - reviewed.keys():
                    self.scores[issue.dimension] *= points([issue]) / 10
        compared = self.survey.checked or (self.judged and trial.messages) or "content" in reviewed
        if self.scores.get("content") == 10 and not compared:
            del self.scores["content"]
        for name, grade in trial.grades.items():
            own = [i for one in trial.judgments if one.evaluator == name for i in one.issues or ()]
            self.issues += self._after_review(name, grade, own) if grade.review else own
        self.issues += self._others(trial)

    def _after_review(self, name: str, grade: GradeView, found: list[Issue]) -> list[Issue]:
        """A pass sets the serious issues aside. A fail is an issue, unless it confirms one."""
        if grade.outcome == "pass":
            return [issue for issue in found if issue.severity == "minor"]
        severity: Severity = "major" if grade.score else "critical"
        if name not in (*STAGES, PROSE) or any(KEPT[i.severity] <= KEPT[severity] for i in found):
            return found
        title, where = f'"{name}" failed: {grade.reason}', [Evidence(self.name, self.name)]
        return [*found, Issue(title, severity, "content" if name == PROSE else name, where)]

    def _others(self, trial: TrialView) -> Iterator[Issue]:
        """Other failures that must affect the verdict: the user's own checks, or a secret in the
        page.
        """
        if trial.outcome != "fail":
            return
        where = [Evidence(self.name, self.name)]
        if not any(one.evaluator in STAGES for one in trial.judgments):
            yield Issue(f"The node was not graded: {trial.reason}", "critical", "content", where)
            return
        for name, grade in trial.grades.items():
            if grade.outcome == "fail" and name not in (*STAGES, PROSE):
                yield Issue(f'"{name}" failed: {grade.reason}', "major", name, where)


_COUNTS = ("links", "checked", "unresolved")


def _is_whole(trial: TrialView) -> bool:
    return trial.outcome in ("pass", "fail")


class Layer:
    def __init__(self, name: str, nodes: list[Graded], weights: Weights, rules: Verdicts) -> None:
        self.name, self.nodes = name, nodes
        self.severities = Counter(issue.severity for node in nodes for issue in node.issues)
        self.checked = sum(node.survey.checked for node in nodes)
        self.unresolved = sum(len(node.survey.unresolved) for node in nodes)
        self.stages = {
            stage: fmean(scores)
            for stage in STAGES
            if (scores := [node.scores[stage] for node in nodes if stage in node.scores])
        }
        shares = [getattr(weights, stage) for stage in self.stages]
        self.score = fmean(self.stages.values(), shares) if shares else None
        self.verdict, self.why = self._decide(rules)

    def _decide(self, rules: Verdicts) -> tuple[Verdict, str]:
        if not self.nodes:
            return "FAIL", "the manifest names it, and it has no node"
        if why := self._breach(rules.fail_on, rules.fail_under):
            return "FAIL", why
        if unfinished := sum(not node.whole for node in self.nodes):
            return "INCOMPLETE", f"nodes without a verdict: {unfinished:,}"
        why = self._breach(rules.conditional_on, rules.conditional_under)
        return ("CONDITIONAL", why) if why else ("PASS", "")

    def _breach(self, on: Severity | None, under: float) -> str:
        reasons = [
            f"{number:,} {severity} issue{'s' * (number > 1)}"
            for severity in KEPT
            if on and KEPT[severity] <= KEPT[on] and (number := self.severities[severity])
        ]
        if self.score is not None and self.score < under - 1e-9:
            reasons.append(f"a score of {self.score:.2f}, under {under:g}")
        return f"it has {' and '.join(reasons)}" if reasons else ""
