"""A run's cases in the shared table, and what can be done with a selection of them."""

from typing import Any

from litestar.params import FromPath, FromQuery

from steelyard.analysis.wording import counted
from steelyard.core.errors import BadInput, NotFound
from steelyard.core.views import CaseView
from steelyard.reports import cases
from steelyard.server.case_table import CaseTable, ticked
from steelyard.server.pages.curation import said, typed
from steelyard.server.paging import window
from steelyard.server.rendering import Fields, Html, Project, Web, action, go, link
from steelyard.server.run_frame import filters
from steelyard.service.results.api import Blind
from steelyard.service.workspace import Workspace


def case_list(
    request: Web, workspace: Workspace, run: str, decision: int | None, shown: bool
) -> dict[str, Any]:
    """What results/case_list.html needs. Unless the cases are `shown`, none is read."""
    chosen = filters(request)
    asked: dict[str, Any] = dict(chosen, decision=decision, **window(request))
    asked["sort"] = request.query_params.get("sort") or None
    values = {"chosen": chosen, "asked": asked, "found": None}
    if not shown:
        return values
    found = workspace.results.cases(run, **asked)
    table = CaseTable(request, [row.id for row in found.cases], found.more)
    opened: CaseView | str | None = None
    try:
        opened = table.open and workspace.results.case(run, table.open, decision=decision)
    except (Blind, NotFound) as refusal:
        opened = refusal.on_page
    golden = workspace.golden.by_scenario
    return {
        **values,
        **table.shared(),
        "found": found,
        "opened": opened,
        "golden": golden,
        "words": cases,
    }


@action("/runs/{run:str}/selection")
def act(
    workspace: Project,
    project: FromPath[str],
    run: FromPath[str],
    data: Fields,
    decision: FromQuery[int | None] = None,
) -> Html:
    workspace.actor.require("reviewer", "act on a run's cases")
    verb, back = typed(data, "do"), typed(data, "back")
    if verb == "issue":
        return _issue(workspace, run, decision, data)
    if verb == "golden":
        notice = _add(workspace, run, ticked(data), typed(data, "golden").strip())
    elif verb == "review":
        notice = _review(workspace, run, decision, ticked(data), typed(data, "evaluator"))
    else:
        raise BadInput("Choose to create an issue, add to a golden set or send to review.")
    ours = back.startswith(link(project, "runs") + "/") and back.isascii() and back.isprintable()
    return go(back if ours else link(project, "runs", run, "cases"), notice)


def _issue(workspace: Workspace, run: str, decision: int | None, data: dict[str, Any]) -> Html:
    cluster, severity = typed(data, "cluster"), typed(data, "severity") or None
    if cluster and not (cluster.isdecimal() and len(cluster) < 10):
        raise BadInput("A cluster is named by its number.")
    title = typed(data, "title").strip()
    issue = workspace.issues.create(
        run,
        cases=() if cluster else ticked(data),
        cluster=int(cluster) if cluster else None,
        title=title,
        severity=severity,  # type: ignore[arg-type]
        decision=decision,
    )
    notice = f"This issue tracks {counted(len(issue.cases), 'failed case')}."
    asked = (title or issue.title, severity or issue.severity, "accepted")
    if asked != (issue.title, issue.severity, issue.status):
        notice = f"These cases already have this issue, which is {issue.status}. Nothing changed."
    return go(link(workspace.location.project, "issues", issue.id), notice)


def scenario_of(workspace: Workspace, golden: str) -> str | None:
    """A new golden set is its own scenario, unless one is given."""
    known = {one.name for sets in workspace.golden.by_scenario().values() for one in sets}
    return None if golden in known else golden


def _add(workspace: Workspace, run: str, ids: list[str], name: str) -> str:
    if not name:
        raise BadInput("Name the golden set to add the cases to.")
    scenario = scenario_of(workspace, name)
    return said(workspace.golden.promote(name, run=run, cases=ids, scenario=scenario))


def _review(
    workspace: Workspace, run: str, decision: int | None, ids: list[str], evaluator: str
) -> str:
    """A case that cannot be reviewed does not hold up the others."""
    refused = []
    for id in ids:
        try:
            trials = workspace.results.case(run, id, decision=decision).trials
            trial = trials.index(cases.telling(trials) or trials[0]) + 1
            workspace.reviews.add(run, id, evaluator=evaluator or None, trial=trial)
        except BadInput as error:
            refused.append(f"{id}: {error.on_page}")
    if len(refused) == len(ids):
        raise BadInput(refused[0])
    sent = f"Sent {counted(len(ids) - len(refused), 'case')} to review."
    return f"{sent} Skipped {len(refused):,}, such as {refused[0]}" if refused else sent


ROUTES = [act]
