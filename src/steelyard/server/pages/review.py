"""The review queue, and the screen on which one item is judged."""

from functools import partial
from typing import Any

from litestar.params import FromPath, FromQuery

from steelyard.analysis.judges.subjects import WHOLE
from steelyard.analysis.wording import counted
from steelyard.server.pages.curation import parsed, typed
from steelyard.server.paging import listed
from steelyard.server.rendering import Fields, Html, Project, Web, action, go, link, page, render
from steelyard.service.reviews.api import SAMPLE
from steelyard.service.reviews.blind import person
from steelyard.service.workspace import Workspace

_SCORE = "score:"
_MOST_SKIPPED, _MOST_DECIDED = 200, 10


@page("/review")
def queue(
    request: Web,
    workspace: Project,
    run: FromQuery[str] = "",
    random: FromQuery[bool | None] = None,
    settled: FromQuery[bool] = False,
) -> Html:
    reviews = workspace.reviews
    backlog = reviews.backlog(run or None)
    if random is None:  # a sample is shown if nothing else waits
        random = not (settled or any(one.open for one in backlog))
        random = random and any(one.random for one in backlog)
    find = partial(reviews.find, run or None, random=random, settled=settled, previews=True)
    return render(
        request,
        "review/queue.html",
        items=listed(request, find),
        backlog=backlog,
        run=backlog[0].run if run else None,
        runs=[] if run else workspace.runs(),
        evaluators=[one.name for one in workspace.get(run).manifest.evaluators] if run else [],
        random=random,
        settled=settled,
        sample=SAMPLE,
    )


@action("/review/next")
def next_(request: Web, workspace: Project) -> Html:
    return _onward(workspace, _round(request))


@page("/review/items/{item:str}")
def work(request: Web, workspace: Project, item: FromPath[str]) -> Html:
    sheet, round = workspace.reviews.get(item), _round(request)
    decided = request.query_params.getall("decided", [])[:_MOST_DECIDED]
    return render(
        request,
        "review/item.html",
        sheet=sheet,
        round=round,
        whole=WHOLE,
        own=next(
            (one for one in sheet.records if person(one.reviewer) == person(workspace.actor.name)),
            None,
        ),
        backlog=workspace.reviews.backlog(round["run"]),
        decided=[workspace.get(run) for run in decided if run.isalnum()],
    )


@action("/review/items/{item:str}")
def submit(
    request: Web, workspace: Project, project: FromPath[str], item: FromPath[str], data: Fields
) -> Html:
    given = (name for name in data if name.startswith(_SCORE))
    scores = {name.removeprefix(_SCORE): _number(typed(data, name)) for name in given}
    changes: Any = typed(data, "changes") or "label"
    receipt = workspace.reviews.submit(
        item,
        typed(data, "verdict") or None,
        reason=typed(data, "reason"),
        scores=scores or None,
        failure=typed(data, "failure") or None,
        changes=changes,
        correct=typed(data, "do") == "correct",
    )
    decided = list(receipt.decisions)[:_MOST_DECIDED]
    address = link(project, "review", "items", item, **_round(request), decided=decided)
    return go(address, "\n".join(receipt.warnings))


@action("/review/items/{item:str}/skip")
def skip(request: Web, workspace: Project, item: FromPath[str]) -> Html:
    workspace.reviews.release(item)
    round = _round(request)
    return _onward(workspace, round | {"skip": [*round["skip"], item][-_MOST_SKIPPED:]})


@action("/review/items/{item:str}/release")
def release(request: Web, workspace: Project, project: FromPath[str], item: FromPath[str]) -> Html:
    workspace.reviews.release(item)
    return go(link(project, "review", **_round(request) | {"skip": None}))


@action("/review/sample")
def sample(workspace: Project, project: FromPath[str], data: Fields) -> Html:
    run, size = typed(data, "run"), parsed(data, "size", int)
    evaluator = typed(data, "evaluator") or None
    drawn = workspace.reviews.sample(run, SAMPLE if size is None else size, evaluator=evaluator)
    notice = f"Queued a random sample of {counted(len(drawn), 'output')}."
    return go(link(project, "review", run=run, random="true"), notice)


@action("/review/decide")
def decide(workspace: Project, project: FromPath[str], data: Fields) -> Html:
    run = workspace.reviews.decide(typed(data, "run"))
    return go(link(project, "review", run=run.id), f"The run is now {run.decision}.")


def _round(request: Web) -> dict[str, Any]:
    """The items that a reviewer is working through. Each URL passes it on to the next."""
    query = request.query_params
    random = "true" if query.get("random") == "true" else None
    return {"run": query.get("run") or None, "random": random, "skip": query.getall("skip", [])}


def _onward(workspace: Workspace, round: dict[str, Any]) -> Html:
    project, skipped = workspace.location.project, round["skip"]
    if sheet := workspace.reviews.next(round["run"], random=bool(round["random"]), skip=skipped):
        return go(link(project, "review", "items", sheet.id, **round))
    notice = "Nothing is left for you to review" + ", apart from what you skipped" * bool(skipped)
    return go(link(project, "review", **round | {"skip": None}), f"{notice}.")


def _number(text: str) -> Any:
    """A value that is not a number is passed on, so that the use case refuses it and names the
    scale.
    """
    try:
        return float(text)
    except ValueError:
        return text


ROUTES = [queue, next_, work, submit, skip, release, sample, decide]
