"""What a run's pages share: the layout, and the case filters."""

from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Struct, structs

from steelyard.core.errors import BadInput
from steelyard.core.records import Outcome
from steelyard.core.views import Change
from steelyard.reports import cases, outline
from steelyard.reports.blocks import Room, Text
from steelyard.reports.diffs import diff
from steelyard.server.rendering import Html, Web, link, render
from steelyard.service.results.api import Summary
from steelyard.service.results.filters import word
from steelyard.service.workspace import Workspace

ROOM = Room(rows=50, text=300, highlights=0, draws=True, commands=False)


class Filters(Struct, frozen=True):
    outcome: Outcome | None = None
    change: Change | None = None
    critical: bool | None = None
    flaky: bool | None = None
    failure: str | None = None
    slice: str | None = None
    bucket: str | None = None
    cluster: int | None = None
    search: str | None = None


def filters(request: Web) -> dict[str, Any]:
    """A form sends a filter that is not set as empty text."""
    given = {name: value for name, value in request.query_params.items() if value}
    try:
        found = msgspec.convert(given, Filters, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"A filter in this address is not valid: {error}.") from None
    return {name: value for name, value in structs.asdict(found).items() if value is not None}


def api(workspace: Workspace, /, *steps: object, **query: Any) -> str:
    """The JSON behind a page."""
    path = "/".join(quote(str(step), safe="") for step in steps)
    given = {k: word(v) if isinstance(v, bool) else v for k, v in query.items() if v is not None}
    return f"/api/{path}?{urlencode(given | {'project': workspace.location.project}, doseq=True)}"


def run_page(
    request: Web, workspace: Workspace, summary: Summary, template: str, /, **values: Any
) -> Html:
    """The template also sees `summary`, `report`, `verdict`, and `at` for the run's other pages."""
    later = summary.decision if summary.decision != summary.standing else None
    listed = summary.run
    gated = later or listed.exception_to or summary.report.comparison
    ranked = listed.shown_as == "variant" and not gated
    approved = listed.approved and workspace.results.baseline(listed.experiment)
    shared = {
        "ranked": ranked,
        "is_baseline": bool(approved and approved.run == listed.run),
        "summary": summary,
        "report": summary.report,
        "verdict": Text("variant") if ranked else outline.decision(summary.report),
        "later": later,
        "at": partial(link, workspace.location.project, "runs", summary.run.run, decision=later),
        "api": partial(api, workspace),
        "changes": cases.CHANGES,
        "diff": diff,
    }
    return render(request, f"results/{template}.html", **shared | values)
