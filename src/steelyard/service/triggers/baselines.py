"""Which run a trigger's next run is compared with."""

import msgspec

from steelyard.analysis.report import Report
from steelyard.service.runs.references import APPROVED, NONE
from steelyard.store.db.database import Database
from steelyard.store.runs import baselines, runs
from steelyard.store.runs.runs import RunInfo
from steelyard.store.triggers import Trigger

_NO_REGRESSION = {"standing_critical_failure", "policy.pass_rate", "policy.score", "policy.slices"}
"""Rules that a run can break while it is as good as its baseline. The next run meets them again."""


def of_next_run(db: Database, trigger: Trigger, experiment: str) -> str | None:
    """As a run's `baseline`. None leaves it to the label, which a former name may have."""
    if trigger.baseline not in (None, APPROVED, trigger.label):
        return trigger.baseline or NONE
    found = baselines.approved(db, experiment)
    if trigger.baseline == trigger.label:  # other experiments may share the label
        own = runs.find(db, experiment=experiment, label=trigger.label)
        last = next((info for info in own if _did_not_regress(db, info)), None)
        if last and (not found or baselines.is_since(db, last, found)):
            found = last
    if found:
        return found.id
    is_new = not (trigger.label and baselines.holder(db, trigger.label, experiment))
    return None if is_new or _was_approved(db, trigger.label, experiment) else NONE


def _was_approved(db: Database, label: str | None, experiment: str) -> bool:
    """Whether it took the label from a former name that had an approved baseline."""
    names = {runs.called(db, experiment)}
    for info in filter(baselines.took_label, runs.find(db, label=label)):
        if info.formerly and info.experiment in names:
            names.add(runs.called(db, info.formerly))
    return any(baselines.approved(db, name) for name in names)


def _did_not_regress(db: Database, info: RunInfo) -> bool:
    """A run in which nothing passed could show no regression, so it needs an approval."""
    brief = info.brief
    if not brief or brief.scope != "full" or brief.decision == "INVALID":
        return False
    if info.approved or (brief.decision == "PASS" and not info.regraded_from):
        return True
    if info.regraded_from or not brief.passed:
        return False
    if brief.baseline is None:
        return baselines.took_label(info)
    report = msgspec.json.decode(runs.ending(db, info)[0], type=Report)
    broken = {check.rule for check in report.checks if check.decision != "PASS"}
    return broken <= _NO_REGRESSION and not (report.comparison and report.comparison.regressed)
