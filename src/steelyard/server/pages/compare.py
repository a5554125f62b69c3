"""A run against its baseline, and several runs in one matrix."""

from litestar.params import FromPath, FromQuery

from steelyard.reports import changes, figures, steps, usage
from steelyard.server.pages.case_list import case_list
from steelyard.server.paging import window
from steelyard.server.rendering import Html, Project, Web, page, render
from steelyard.server.run_frame import ROOM, api, run_page
from steelyard.service.results.matrix import MOST_RUNS

SIZE, CRITICAL = 20, 5


@page("/runs/{run:str}/compare")
def compare(
    request: Web, workspace: Project, run: FromPath[str], decision: FromQuery[int | None] = None
) -> Html:
    results = workspace.results
    summary = results.summary(run, decision=decision)
    report, critical = summary.report, None
    shown = bool(report.comparison) and summary.has_cases
    if shown and report.comparison and report.comparison.critical_regressions:
        critical = results.cases(
            run, decision=decision, change="regressed", critical=True, limit=CRITICAL
        )
    return run_page(
        request,
        workspace,
        summary,
        "compare",
        measures=changes.measures(report.comparison) if report.comparison else [],
        attribution=changes.attribution(report, ROOM),
        step_words=steps,
        usage=usage.comparison(report, ROOM),
        slices=changes.slice_moves(report, ROOM),
        critical=critical,
        **case_list(request, workspace, run, decision, shown),
        others=workspace.runs(experiment=report.experiment, limit=30),
    )


@page("/compare")
def matrix(request: Web, workspace: Project, every: FromQuery[bool] = False) -> Html:
    named, found = list(dict.fromkeys(request.query_params.getall("run", []))), None
    if 2 <= len(named) <= MOST_RUNS:
        found = workspace.results.matrix(named, differing=not every, **window(request, SIZE))
    return render(
        request,
        "results/matrix.html",
        matrix=found,
        most=MOST_RUNS,
        meanings=figures.MEANINGS,
        named=named,
        every=every,
        size=SIZE,
        rows=ROOM.rows,
        json=api(workspace, "matrix", runs=named, differing=not every),
    )


ROUTES = [compare, matrix]
