"""Groups of variants: the ranking, the plot of quality against cost, and the grid."""

from io import StringIO
from typing import Literal

from litestar import Response
from litestar.params import FromPath, FromQuery
from msgspec import to_builtins

from steelyard.reports import html, variants, variants_plot
from steelyard.server.paging import listed, window
from steelyard.server.rendering import Html, Project, Web, page, render
from steelyard.server.run_frame import api

ROWS = 25
_SUFFIXES = {"json": "json", "markdown": "md", "html": "html"}


@page("/variants")
def groups(request: Web, workspace: Project) -> Html:
    found, json = listed(request, workspace.variants.find), api(workspace, "variants")
    return render(request, "results/variant_groups.html", groups=found, json=json)


@page("/variants/{id:str}")
def group(
    request: Web, workspace: Project, id: FromPath[str], differing: FromQuery[bool] = False
) -> Html:
    ranking = workspace.variants.ranking(id)
    runs = [row.run for row in ranking.variants]
    pruned = any(workspace.results.listed(run).pruned for run in runs)
    asked, scatter = window(request, ROWS), variants_plot.scatter(ranking)
    jobs = (job for run in runs for job in workspace.jobs.find(run=run, limit=1))
    return render(
        request,
        "results/variants.html",
        ranking=ranking,
        job=next((job for job in jobs if not job.ended), None) if ranking.state != "done" else None,
        conclusion=variants.conclusion(ranking),
        identity=variants.identity(ranking, dated=False),
        remarks=variants.remarks(ranking),
        standings=variants.standings(ranking, runs=False),
        how_to_read=variants.HOW_TO_READ,
        scatter=scatter,
        drawing=scatter and html.fragment("scatter.html", scatter=to_builtins(scatter)),
        grid=None if pruned else workspace.variants.grid(id, differing=differing, **asked),
        verdict=variants.verdict,
        differing=differing,
        rows=ROWS,
        json=api(workspace, "variants", ranking.group),
    )


@page("/variants/{id:str}/download/{format:str}")
def download(
    workspace: Project, id: FromPath[str], format: FromPath[Literal["json", "markdown", "html"]]
) -> Html:
    found, text = workspace.get_variants(id), StringIO()
    found.write(format, text)
    name = f'attachment; filename="variants-{found.id}.{_SUFFIXES[format]}"'
    headers = {"Content-Disposition": name}
    return Response(text.getvalue(), media_type="application/octet-stream", headers=headers)


ROUTES = [groups, group, download]
