"""What a finished job made, as a page to go to or as a value that a template can word."""

from contextlib import suppress
from typing import Any

import msgspec

from steelyard.engine.forecast import Forecast
from steelyard.server.pages.curation import to_version
from steelyard.server.pages.golden import to_candidates
from steelyard.server.rendering import Html, go, link
from steelyard.service.datasets.candidates import Received, Scoring
from steelyard.service.datasets.versions import Stored
from steelyard.service.issues.rules import Proposed as ProposedRules
from steelyard.service.jobs.records import TRIAL, Job
from steelyard.service.judges.consistency import Steadiness
from steelyard.service.judges.rubrics.taxonomy import Proposed as ProposedClasses
from steelyard.service.runs.preview import Tried
from steelyard.store.issues.miner_runs import Mining

_WORDED: dict[str, Any] = {
    "scored": list[Scoring],
    "mined": list[Mining],
    "rules": ProposedRules,
    "classes": ProposedClasses,
    "consistency": Steadiness,
}


def onward(project: str, job: Job) -> Html | None:
    """To the page that shows what the job changed, if there is one."""
    if stored := _as(job.result, Stored):
        return to_version(project, stored)
    if received := _as(job.result, Received):
        return to_candidates(project, received)
    if isinstance(job.result, dict) and {"run", "clusters"} <= job.result.keys():
        return go(link(project, "runs", job.result["run"], "clusters"))
    return None


def worded(job: Job) -> tuple[str, Any]:
    """The name of a macro in `results/job_result.html`, and its argument."""
    if job.kind == TRIAL and (tried := _as(job.result, Tried)):
        return "trial", tried
    if job.kind == TRIAL and (forecast := _as(job.result, Forecast)):
        return "forecast", forecast
    for macro, kind in _WORDED.items():
        if value := _as(job.result, kind):
            return macro, value
    return "other", job.result


def _as(result: Any, kind: Any) -> Any:
    with suppress(msgspec.ValidationError):
        return msgspec.convert(result, kind, str_keys=True)
    return None
