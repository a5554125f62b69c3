"""The list of runs, and a run's overview, cases, clusters and manifest."""

from functools import partial
from typing import Any

from litestar.params import FromPath, FromQuery

from steelyard.core.errors import BadInput
from steelyard.reports import changes, figures, judges, outline, regrades, steps, usage
from steelyard.reports.manifest import manifest
from steelyard.server.pages.case_list import case_list
from steelyard.server.paging import Listing, listed
from steelyard.server.rendering import Html, Project, Web, go, link, page, render
from steelyard.server.run_frame import ROOM, api, run_page
from steelyard.service.results.matrix import MOST_RUNS

CLUSTERS, FIRST_CASES = 10, 3
DECISIONS = {"PASS": "PASS", "exception": "PASS BY EXCEPTION"} | {
    name: name for name in ("REVIEW", "BLOCK", "INVALID", "unfinished")
}


@page("/runs")
def runs(request: Web, workspace: Project) -> Html:
    names = ("experiment", "label", "decision")
    chosen: dict[str, Any] = {name: request.query_params.get(name) or None for name in names}
    if chosen["decision"] not in (None, *DECISIONS):
        raise BadInput(f"The decision must be one of {', '.join(DECISIONS)}.")
    return render(
        request,
        "results/runs.html",
        runs=listed(request, partial(workspace.runs, **chosen)),
        chosen=chosen,
        decisions=DECISIONS,
        ticked=list(dict.fromkeys(request.query_params.getall("run", []))),
        most=MOST_RUNS,
        going={
            job.run: job.state
            for job in workspace.jobs.find(kind="run", limit=200)
            if not job.ended
        },
        experiments=workspace.results.names(),
        json=api(workspace, "runs", **chosen),
    )


@page("/runs/{run:str}")
def overview(
    request: Web, workspace: Project, run: FromPath[str], decision: FromQuery[int | None] = None
) -> Html:
    results = workspace.results
    if (entry := results.listed(run)).decision in (None, "INVALID") and decision is None:
        for job in workspace.jobs.find(run=entry.run, kind="run", limit=1):
            if not job.ended:
                return go(link(workspace.location.project, "jobs", job.id))
    if entry.decision is None:
        return render(request, "results/unfinished.html", run=entry)
    summary = results.summary(run, decision=decision)
    report = summary.report
    return run_page(
        request,
        workspace,
        summary,
        "run",
        scope=outline.scope(report),
        extent=outline.extent(report),
        regraded=regrades.notice(report),
        flips=report.regrade and regrades.figures(report.regrade, ROOM, dated=False),
        results=figures.results(report, ROOM),
        step_words=steps,
        meanings=figures.MEANINGS,
        few_repeated=figures.few_repeated(report),
        slices=changes.slices(report, ROOM),
        findings=outline.scenario(report, ROOM),
        evaluators=figures.evaluators(report, ROOM),
        calibration=judges.trust(report, ROOM),
        trials=figures.trials(report, ROOM),
        usage=usage.comparison(report, ROOM),
        spending=figures.spending(report, ROOM),
        # Opening a run should not count as exposure of a holdout's cases.
        first=None
        if not summary.has_cases
        else results.cases(run, decision=decision, limit=0 if summary.counted else FIRST_CASES),
    )


@page("/runs/{run:str}/cases")
def cases(
    request: Web, workspace: Project, run: FromPath[str], decision: FromQuery[int | None] = None
) -> Html:
    summary = workspace.results.summary(run, decision=decision)
    shown = case_list(request, workspace, run, decision, summary.has_cases)
    return run_page(request, workspace, summary, "cases", **shown)


@page("/runs/{run:str}/clusters")
def clusters(
    request: Web, workspace: Project, run: FromPath[str], decision: FromQuery[int | None] = None
) -> Html:
    summary = workspace.results.summary(run, decision=decision)
    find = partial(workspace.results.clusters, run, decision=decision)
    found = listed(request, find, CLUSTERS) if summary.has_cases else Listing()
    return run_page(request, workspace, summary, "clusters", found=found)


@page("/runs/{run:str}/clusters/largest")
def largest(
    request: Web, workspace: Project, run: FromPath[str], decision: FromQuery[int | None] = None
) -> Html:
    """Loaded separately, so that the overview does not wait for the first clustering."""
    summary = workspace.results.summary(run, decision=decision)
    found = workspace.results.clusters(run, decision=decision, limit=4)
    return run_page(request, workspace, summary, "largest", found=found)


@page("/runs/{run:str}/manifest")
def record(
    request: Web, workspace: Project, run: FromPath[str], decision: FromQuery[int | None] = None
) -> Html:
    summary = workspace.results.summary(run, decision=decision)
    made, events = manifest(summary.report, ROOM, dated=False), workspace.history(summary.run.run)
    return run_page(request, workspace, summary, "manifest", manifest=made, events=events)


ROUTES = [runs, overview, cases, clusters, largest, record]
