"""One case of a run, and what can be done with it."""

from litestar.params import FromPath, FromQuery, URLEncodedBody
from msgspec import Struct

from steelyard.reports import cases, traces
from steelyard.reports.diffs import LONGEST
from steelyard.server.pages.case_list import scenario_of
from steelyard.server.rendering import Html, Project, Web, action, go, link, page
from steelyard.server.run_frame import run_page
from steelyard.service.results.api import Blind
from steelyard.service.workspace import Workspace

DEPTH = cases.Depth(text=LONGEST, trials=20, judgments=30)


class Promotion(Struct):
    golden: str
    scenario: str = ""
    note: str = ""
    expected: str = ""
    approve_failed: bool = False


class Request(Struct):
    evaluator: str | None = None
    trial: int = 1


@page("/runs/{run:str}/case")
def case(
    request: Web,
    workspace: Project,
    run: FromPath[str],
    id: FromQuery[str],
    decision: FromQuery[int | None] = None,
) -> Html:
    summary = workspace.results.summary(run, decision=decision)
    try:
        view = None if not summary.has_cases else workspace.results.case(run, id, decision=decision)
    except Blind as refusal:
        return run_page(request, workspace, summary, "withheld", id=id, blind=refusal.on_page)
    if view is None:
        return run_page(request, workspace, summary, "withheld", id=id, blind=None)
    seen: set[str] = set()
    return run_page(
        request,
        workspace,
        summary,
        "case",
        case=view,
        words=cases,
        depth=DEPTH,
        steps_of=lambda trial: traces.of_trial(trial, traces.STEP_TEXT),
        both=cases.steps_of_both(view, cases.Depth(text=traces.STEP_TEXT), summary.report.steps),
        judged=lambda trial: cases.judged(trial, DEPTH, seen),
        history=workspace.results.history(run, id),
        golden=workspace.golden.by_scenario() if workspace.actor.has("reviewer") else {},
    )


@action("/runs/{run:str}/case/promote")
def promote(
    workspace: Project, run: FromPath[str], id: FromQuery[str], data: URLEncodedBody[Promotion]
) -> Html:
    workspace.actor.require("reviewer", "add a case to a golden set")
    name = data.golden.strip()
    stored = workspace.golden.promote(
        name,
        run=run,
        cases=[id],
        scenario=data.scenario.strip() or scenario_of(workspace, name),
        note=data.note,
        expected=data.expected.replace("\r\n", "\n").strip() or None,
        approve_failed=data.approve_failed,
    )
    return _back(workspace, run, id, " ".join([f"Added the case to {name}.", *stored.notes]))


@action("/runs/{run:str}/case/review")
def review(
    workspace: Project, run: FromPath[str], id: FromQuery[str], data: URLEncodedBody[Request]
) -> Html:
    workspace.reviews.add(run, id, evaluator=data.evaluator, trial=data.trial)
    return _back(workspace, run, id, "Sent the case to review.")


def _back(workspace: Workspace, run: str, id: str, notice: str) -> Html:
    return go(link(workspace.location.project, "runs", run, "case", id=id), notice)


ROUTES = [case, promote, review]
