"""What the tools answer: the same data as `--json`, cut down to fit a model's context."""

from typing import Any

import msgspec

from steelyard.analysis.report import Report
from steelyard.core.errors import BadInput, Failure
from steelyard.core.hints import Hint, reworded
from steelyard.core.views import CaseView, TrialView
from steelyard.reports.cases import contrasting, telling
from steelyard.reports.phrases import cut

Json = dict[str, Any]

TEXT, PREVIEW, ITEMS = 2000, 300, 20
FIRST_CASES = 5

_LEFT_OUT_OF_A_DECISION = """
    reasons hints highlights manifest policy accepted accepted_gaps pass_at_k pass_all_k rated
    scored total calibrations probes files late_tools
"""
_TRIAL_SETS = ("trials", "baseline_trials", "confirmation_trials", "baseline_confirmation_trials")
_A_PERSONS = "Only a person can accept this. Fix the cause, or tell the user."
_FOR_AN_AGENT = {
    **dict.fromkeys(("approve", "approve_cases", "approve_run", "move_label"), _A_PERSONS),
    "run": "Make one with run_experiment.",
    "run_with_label": "Ask the user to record a baseline, or run without one.",
    "list_runs": "list_runs lists the runs.",
    "resume": "Run the experiment again.",
}


def _advice(hint: Hint) -> str:
    return _FOR_AN_AGENT.get(hint.action, hint.text)


def failure(error: Failure) -> str:
    return reworded(str(error), [error.hint], _advice)


def decision(report: Report) -> Json:
    whole = msgspec.to_builtins(report)
    left_out = _LEFT_OUT_OF_A_DECISION.split()
    kept = {key: value for key, value in whole.items() if key not in left_out}
    kept["checks"] = [
        {
            "rule": one.rule,
            "decision": one.decision,
            "reason": reworded(one.reason, [one.hint], _advice),
        }
        for one in report.checks
    ]
    kept["notes"] = [reworded(note, report.hints, _advice) for note in report.notes]
    kept["evaluators"] = {
        name: {key: one.get(key) for key in ("score", "pass_rate", "scored", "total", "errors")}
        for name, one in whole["evaluators"].items()
    }
    kept["first_cases"] = shortened(report.highlights[:FIRST_CASES], PREVIEW)
    kept["git"] = report.manifest.git
    return dict(shortened(_filled(kept)))


def row(case: CaseView) -> Json:
    own, before = telling(case.trials), contrasting(case)
    names = ("id", "change", "outcome", "critical", "flaky", "slice", "failure", "reason")
    fields = {name: getattr(case, name) for name in (*names, "input", "expected")}
    fields |= {"output": own and own.output, "baseline_output": before and before.output}
    return dict(shortened(_filled(fields), PREVIEW, 5))


def opened(case: CaseView, trial: int | None, characters: int) -> Json:
    """One trial of each side: by default the two that differ the most."""
    if trial is not None and not 1 <= trial <= len(case.trials):
        raise BadInput(f"The case has no trial {trial}. It has {len(case.trials)}.")
    own = telling(case.trials) if trial is None else case.trials[trial - 1]
    fields = {k: v for k, v in msgspec.structs.asdict(case).items() if k not in _TRIAL_SETS}
    fields["trial"] = _trial(own, case.trials)
    fields["baseline_trial"] = _trial(contrasting(case), case.baseline_trials)
    fields["outcomes"] = _filled({k: [t.outcome for t in getattr(case, k)] for k in _TRIAL_SETS})
    return dict(shortened(_filled(fields), characters, max(50, characters // 40)))


def _trial(trial: TrialView | None, among: list[TrialView]) -> Json | None:
    if trial is None:
        return None
    fields = msgspec.to_builtins(trial)
    for judgment in fields["judgments"]:  # a judge's prompt only repeats the case
        (judgment.get("details") or {}).pop("prompt", None)
    return _filled({"number": among.index(trial) + 1, **fields})


def _filled(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value not in (None, [], {})}


def shortened(value: Any, characters: int = TEXT, items: int = ITEMS) -> Any:
    """Each cut says how much it left out."""

    def short(part: Any) -> Any:
        if isinstance(part, str):
            return cut(part, characters)
        if isinstance(part, list | tuple):
            rest = [f"[{len(part) - items:,} more]"] if len(part) > items else []
            return [*map(short, part[:items]), *rest]
        if isinstance(part, dict):
            most = 3 * max(items, ITEMS)
            more = {"[more]": len(part) - most} if len(part) > most else {}
            return {key: short(item) for key, item in list(part.items())[:most]} | more
        return part

    return short(msgspec.to_builtins(value))
