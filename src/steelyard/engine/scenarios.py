"""A scenario's conclusion on a run, with people's verdicts as the decision counts them."""

from collections.abc import Mapping

import msgspec
from msgspec import structs

from steelyard.analysis.report import Report
from steelyard.core.plugins import Conclusion, Scenario
from steelyard.core.records import Manifest, Settlement
from steelyard.core.views import Check
from steelyard.engine.run_plan import RunPlan
from steelyard.engine.views import Viewer
from steelyard.spec import registry
from steelyard.store.db.database import Database
from steelyard.store.reviews import settlements
from steelyard.store.runs import attachments, runs
from steelyard.store.runs.runs import RunInfo

SCENARIO = "scenario."
"""Begins the rule of each of its checks."""

_OUTDATED = Check(
    "outdated_scenario",
    "REVIEW",
    "People have lowered a grade, and the scenario's own checks cannot be worked out again here."
    " Run the experiment again where its scenario is installed: the verdicts carry over.",
)


def conclusion(db: Database, run_plan: RunPlan, viewer: Viewer) -> Conclusion:
    """The one that the run ended with stands, unless verdicts may have changed it."""
    run, prepared = run_plan.run, run_plan.prepared
    if prepared and run_plan.own:
        if not prepared.scenario:
            return Conclusion()
        return _named(prepared.scenario.plugin.conclude(viewer.views(viewer.results)))
    earlier = run_plan.reading or _recorded(db, run.info)
    if run.manifest.experiment.get("scenario") is None:
        return earlier
    distinct = {result.graded for result in viewer.results}
    grades = [g for one in distinct for trial in one.trials for g in trial.grades if g.settlement]
    if not (grades or run_plan.other_verdicts):
        return earlier
    try:
        revised = _named(_again(run_plan, earlier, viewer))
    except Exception:  # a plugin's fault, or its package or its files are gone
        lowered = [
            one.settlement
            for one in grades
            if one.settlement and one.judged and (one.score or 0) < _or_full(one.judged.score)
        ]
        unseen = lowered and not _were_counted(db, run.info, lowered)
        note = "The scenario's own checks and tables do not follow people's latest verdicts."
        checks = [*earlier.checks, _OUTDATED] if unseen else earlier.checks
        return structs.replace(earlier, checks=checks, notes=[note])
    return structs.replace(revised, files=earlier.files | revised.files)


def _again(run_plan: RunPlan, earlier: Conclusion, viewer: Viewer) -> Conclusion:
    manifest, cases = run_plan.run.manifest, viewer.views(viewer.results)
    kind, options = _as_given(manifest)
    if "revise" in vars(kind):
        checks = [structs.replace(c, rule=c.rule.removeprefix(SCENARIO)) for c in earlier.checks]
        required = [rule.name for rule in manifest.evaluators if rule.required]
        earlier = structs.replace(earlier, checks=checks)
        return msgspec.convert(options, kind).revise(cases, earlier, required)
    if kind.conclude is Scenario.conclude:
        return Conclusion()
    if not run_plan.prepare_scenario:
        raise LookupError("an upload brings no code with it")
    return run_plan.prepare_scenario().conclude(cases)


def _as_given(manifest: Manifest) -> tuple[type[Scenario], dict[str, object]]:
    given = manifest.experiment["scenario"]
    options = dict(given) if isinstance(given, Mapping) else {"type": given}
    options.pop(registry.PATHS, None)
    return registry.available("scenario")[options.pop("type")].load(), options


def _or_full(score: float | None) -> float:
    return 1.0 if score is None else score


def _were_counted(db: Database, run: RunInfo, verdicts: list[Settlement]) -> bool:
    """Whether the scenario saw them all when the run ended."""
    ends = [brief.reviews for _, own, brief in runs.decisions(db, run) if own]
    if run.uploaded or not ends or not (then := ends[-1]):
        return False
    return all(
        settlements.latest(db, one.subject or "", then.reviewers, then.upto) == one
        for one in verdicts
    )


def _named(found: Conclusion) -> Conclusion:
    held = (check for check in found.checks if check.decision != "PASS")
    return structs.replace(found, checks=[structs.replace(c, rule=SCENARIO + c.rule) for c in held])


def _recorded(db: Database, run: RunInfo) -> Conclusion:
    report = msgspec.json.decode(runs.ending(db, run)[0], type=Report)
    files = {name: text.decode() for name, text in attachments.read(db, run, "file")}
    checks = [check for check in report.checks if check.rule.startswith(SCENARIO)]
    return Conclusion(checks=checks, tables=report.tables, files=files)
