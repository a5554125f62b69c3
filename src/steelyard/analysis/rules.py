"""The rules that a policy spells out. They apply literally, with no allowance for chance."""

from collections.abc import Iterator, Sequence

from steelyard.analysis.report import EvaluatorSummary, Group
from steelyard.analysis.results import CaseResult
from steelyard.analysis.summary import Summary
from steelyard.analysis.wording import counted, listed, percent
from steelyard.core.policy import Least, Policy
from steelyard.core.records import Rule, TargetVersion
from steelyard.core.views import Check


def quality(policy: Policy, summary: Summary, results: Sequence[CaseResult]) -> Iterator[Check]:
    yield from _least("", "", Least(policy.pass_rate, policy.score), summary.overall)
    for name, least in policy.slices.items():
        if name in summary.slices:
            yield from _least("slices", f' of the slice "{name}"', least, summary.slices[name])
    for name, least in policy.evaluators.items():
        yield from _least("evaluators", f' of "{name}"', least, summary.evaluators[name])
    for failure in policy.forbid:
        if guilty := {graded for graded in summary.tally if failure in graded.failures}:
            ids = [result.id for result in results if result.graded in guilty]
            reason = f"The policy forbids {failure}, found in {counted(len(ids), 'case')}"
            yield Check("policy.forbid", "BLOCK", f"{reason}: {listed(ids)}.")


def stability(policy: Policy, summary: Summary, rules: Sequence[Rule]) -> Iterator[Check]:
    """Each required evaluator must be steady enough, so that no mean can hide one that is not."""
    for measure in ("confidence", "consistency"):
        if (least := getattr(policy, measure)) is None:
            continue
        for name in (rule.name for rule in rules if rule.required):
            figures = summary.evaluators[name]
            value = getattr(figures, measure)
            if value is None:
                found = f"is unknown: {figures.unknown[measure]}"
            elif value < least - 1e-9:
                found = f"is {value:.2f}"
            else:
                continue
            reason = f'The policy asks for a {measure} of {least:g}, and that of "{name}" {found}.'
            yield Check(f"policy.{measure}", "REVIEW", reason)


def provenance(policy: Policy, target: TargetVersion, smoke: bool) -> Iterator[Check]:
    if policy.scope == "full" and smoke:
        reason = "The policy requires the full scope, and this is a smoke run."
        yield Check("policy.scope", "BLOCK", reason)
    declared = {"version": target.version, **target.components}
    if missing := [name for name in policy.require if not declared.get(name)]:
        reason = f"The policy requires the target to declare: {listed(missing)}."
        yield Check("policy.require", "BLOCK", reason)


def _least(
    section: str, whose: str, least: float | Least, figures: Group | EvaluatorSummary
) -> Iterator[Check]:
    bounds = least if isinstance(least, Least) else Least(pass_rate=least)
    for measure in ("pass_rate", "score"):
        bound, found = getattr(bounds, measure), getattr(figures, measure)
        if bound is None:
            continue
        rule, subject = f"policy.{section or measure}", f"The {measure.replace('_', ' ')}{whose}"
        if found is None:
            yield Check(rule, "REVIEW", f"{subject} is unknown: nothing there has a verdict.")
        elif found.value < bound - 1e-9:
            shown = percent if measure == "pass_rate" else "{:.4g}".format
            reason = f"{subject} is {shown(found.value)}, and the policy asks for {shown(bound)}."
            yield Check(rule, "BLOCK", reason)
