"""Reading what a reviewer gives, and telling when people have settled an item."""

from collections.abc import Mapping, Sequence
from math import fsum
from typing import Literal

import msgspec

from steelyard.analysis.judges.subjects import Subject
from steelyard.analysis.results import mean
from steelyard.analysis.wording import listed
from steelyard.core.errors import BadInput, closest
from steelyard.core.records import Manifest, Settlement
from steelyard.core.rubrics import RUBRICS
from steelyard.core.taxonomy import TARGET_FAILURES
from steelyard.core.values import FORM, Form
from steelyard.store.reviews.reviews import Item, Record

Scores = float | Mapping[str, float] | None
Said = Literal["pass", "fail"]
SCORE = "score"
"""The one dimension of an evaluator that has a scale and names none."""


def form_of(manifest: Manifest, evaluator: str) -> Form:
    """The evaluator's own, or else the rubric in its spec: a shipped one in the judge's words."""
    if given := manifest.facts.get(evaluator, {}).get(FORM):
        return msgspec.convert(given, Form)
    # Those that the experiment does not list, such as a scenario's, come last.
    specs = manifest.experiment.get("evaluators") or ()
    for rule, spec in zip(manifest.evaluators, specs, strict=False):
        if rule.name == evaluator and isinstance(spec, dict) and spec.get("type") == rule.type:
            rubric = given if isinstance(given := spec.get("rubric"), str) else ""
            shipped = RUBRICS.get(rubric.strip()) if rule.type == "judge" else None
            return Form(shipped.text if shipped else rubric)
    return Form()


def classes_of(manifest: Manifest) -> list[str]:
    return [*TARGET_FAILURES, *manifest.taxonomy["added"]]


def read(
    item: Item, manifest: Manifest, verdict: str | None, scores: Scores, failure: str | None
) -> tuple[Said, float | None, dict[str, float]]:
    """The outcome, the score from 0 to 10, and the scores as given."""
    if verdict not in (None, "pass", "fail"):
        raise BadInput(f'The verdict is "{verdict}". Give pass or fail.')
    rule = Subject(manifest.evaluators, item.evaluator).rule
    if item.scale and rule:
        weights = {one.name: one.weight for one in form_of(manifest, rule.name).dimensions}
        weights = weights or {SCORE: 1.0}
        given = _checked(scores, list(weights), *item.scale)
        value = fsum(weights[name] * given[name] for name in given) / fsum(weights.values())
        passed, score = rule.passes(value), round(10 * rule.share(value), 10)
        if verdict and passed != (verdict == "pass"):
            raise BadInput(
                f"A score of {value:g} is no {verdict}: the threshold is {rule.threshold:g}."
            )
    elif scores is not None or verdict is None:
        raise BadInput(f'"{item.evaluator}" has no scale. Give pass or fail, and no score.')
    else:
        passed, score, given = verdict == "pass", None, {}
    classes = classes_of(manifest)
    if failure is not None and failure not in classes:
        raise BadInput(f'No failure class is called "{failure}". {closest(failure, classes)}')
    if failure and passed:
        raise BadInput(f'This is a pass, so it cannot have the failure class "{failure}".')
    return "pass" if passed else "fail", score, given


def _checked(scores: Scores, names: list[str], low: float, high: float) -> dict[str, float]:
    given = dict(scores) if isinstance(scores, Mapping) else {}
    if isinstance(scores, int | float) and len(names) == 1:
        given = {names[0]: scores}
    for name, value in given.items():
        if name not in names:
            raise BadInput(f'No dimension is called "{name}". {closest(name, names)}')
        if type(value) not in (int, float) or not low <= value <= high:
            raise BadInput(f"{name} is {value!r}. Give a number from {low:g} to {high:g}.")
    if missing := [name for name in names if name not in given]:
        raise BadInput(f"This item needs a number from {low:g} to {high:g} for: {listed(missing)}.")
    return given


def in_conflict(item: Item, records: Sequence[Record]) -> bool:
    """The reviewers differ on the outcome, or name different classes."""
    firsts = records[: item.reviewers]
    classes = {one.failure for one in firsts} - {None}
    return len({one.outcome for one in firsts}) > 1 or len(classes) > 1


def turns(item: Item, records: Sequence[Record]) -> int:
    """How many records it takes to settle the item, as far as is known."""
    return item.reviewers + in_conflict(item, records)


def settlement(
    item: Item, experiment: str, records: Sequence[Record], *, binding: bool
) -> Settlement:
    """The adjudicator's verdict, or else the one that the reviewers share.

    Where a correction has made them differ, it is a fail until someone adjudicates.
    """
    deciding = records[item.reviewers :] or [r for r in records if r.outcome == "fail"] or records
    return Settlement(
        item=item.id,
        subject=item.subject if binding else None,
        evaluator=item.evaluator,
        version=item.version,
        experiment=experiment,
        run=item.run,
        case=item.case,
        trial=item.trial,
        side=item.side,
        outcome=deciding[0].outcome,
        score=mean([one.score for one in deciding if one.score is not None]),
        failure=next((one.failure for one in deciding if one.failure), None),
        reason=" / ".join(dict.fromkeys(one.reason for one in deciding)),
        changes=tuple(dict.fromkeys(one.changes for one in deciding)),
        by=tuple(one.reviewer for one in deciding),
        reviewers=item.reviewers,
        random=item.kind == "random",
        created=max(one.created for one in records),
        judge=item.judge,
        judge_reason=item.judge_reason,
        objection=item.objection,
    )
