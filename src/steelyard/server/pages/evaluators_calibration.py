"""How far each evaluator can be trusted: human labels, bias probes and consistency."""

from typing import Any, Literal

from litestar import Response
from litestar.datastructures import UploadFile
from litestar.params import FromPath, FromQuery

from steelyard.analysis.wording import counted
from steelyard.core.errors import BadInput, NotFound, closest
from steelyard.core.values import excerpt
from steelyard.reports import judges as words
from steelyard.reports.blocks import Room
from steelyard.server.forms import choices, values
from steelyard.server.forms.values import typed_in
from steelyard.server.paging import window
from steelyard.server.rendering import (
    Fields,
    Html,
    Project,
    Uploads,
    Web,
    action,
    go,
    link,
    page,
    render,
)
from steelyard.server.run_frame import api
from steelyard.service.judges.in_use import InUse
from steelyard.service.judges.stored_labels import Show
from steelyard.service.reviews.blind import Blind
from steelyard.service.runs.references import MEASURING
from steelyard.service.workspace import Workspace

RUNS = 50
Measure = Literal["queue", "reviews", "position", "verbosity", "consistency", "amend", "classes"]


@page("/calibration")
def find(
    request: Web,
    workspace: Project,
    project: FromPath[str],
    every: FromQuery[bool] = False,
    run: FromQuery[str] = "",
    evaluator: FromQuery[str] = "",
) -> Html:
    if run:  # chosen in a list of runs, not all of which have the evaluator
        has = any(one.evaluator == evaluator for one in workspace.judges.in_use(run))
        return go(link(project, "calibration", run, evaluator=evaluator if has else None))
    uses = [one for one in workspace.judges.in_use() if every or not one.steady or one.calibration]
    return render(
        request,
        "evaluators/calibrations.html",
        path=link(project, "evaluators"),
        uses=uses,
        every=every,
    )


@page("/calibration/{run:str}")
def stored(
    request: Web,
    workspace: Project,
    run: FromPath[str],
    evaluator: FromQuery[str] = "",
    labels: FromQuery[int | None] = None,
    show: FromQuery[Show] = "disagreements",
) -> Html:
    use, room, kept, blind = _use(workspace, run, evaluator), Room(rows=50), None, False
    asked: dict[str, Any] = {"evaluator": use.evaluator, "number": labels, "show": show}
    try:
        kept = workspace.judges.calibration(use.run, **asked, **window(request))
    except Blind:
        blind = True
    except NotFound:
        if labels is not None:
            raise
    made = kept.calibration if kept else None
    found = made or use.calibration
    others = workspace.runs(experiment=use.experiment, limit=RUNS)
    return render(
        request,
        "evaluators/calibration.html",
        path=link(workspace.location.project, "evaluators"),
        use=use,
        found=found,
        made=made,
        stored=kept,
        show=show,
        blind=blind,
        runs=[one for one in others if one.decision and not one.pruned],
        evaluators=[one.evaluator for one in workspace.judges.in_use(use.run)],
        said=words.verdict(found, room, with_figures=False) if found else [],
        corrected=words.corrected(made.corrected) if made and made.corrected else None,
        probes={one.kind: (one, words.probe(one, room)) for one in use.probes},
        measured=workspace.runs(experiment=use.experiment[:180] + MEASURING, limit=3),
        json=api(workspace, "runs", use.run, "calibrations", **asked),
    )


@action("/calibration/{run:str}", opt={"most_bytes": 64 << 20})
def upload(
    workspace: Project,
    project: FromPath[str],
    run: FromPath[str],
    data: Uploads,
    evaluator: FromQuery[str] = "",
) -> Html:
    workspace.actor.require("reviewer", "calibrate an evaluator")
    if not isinstance(file := data.get("labels"), UploadFile) or not file.filename:
        raise BadInput("Choose the file of labels.")
    scale = values.numbers(text) if (text := str(data.get("scale") or "").strip()) else None
    if scale is not None and len(scale) != 2:
        raise BadInput("A scale is the lowest and the highest score, as in 1, 5.")
    made = workspace.judges.calibrate_file(
        run,
        file.filename,
        file.file.read(),
        evaluator=_use(workspace, run, evaluator).evaluator,
        scale=(scale[0], scale[1]) if scale else None,
    )
    return go(link(project, "calibration", made.run, evaluator=made.evaluator), "Labels saved.")


@action("/calibration/{run:str}/sample")
def sample(workspace: Project, run: FromPath[str], data: Fields) -> Html:
    return Response(
        workspace.judges.sample_file(run, "labels.xlsx", _size(data)),
        media_type="application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        headers={"Content-Disposition": choices.attachment("labels.xlsx")},
    )


@action("/calibration/{run:str}/measure")
def measure(
    workspace: Project,
    project: FromPath[str],
    run: FromPath[str],
    what: FromQuery[Measure],
    data: Fields,
    evaluator: FromQuery[str] = "",
) -> Html:
    use = _use(workspace, run, evaluator)
    own = link(project, "calibration", use.run, evaluator=use.evaluator)
    if what == "queue":
        queued = workspace.reviews.sample(use.run, _size(data), evaluator=use.evaluator)
        # The field keeps its size, so that a second click queues no more.
        own = link(project, "calibration", use.run, evaluator=use.evaluator, size=_size(data))
        return go(own, f"Queued a random sample of {counted(len(queued), 'output')}.")
    if what == "reviews":
        only_random = "random" in data
        workspace.reviews.calibrate(use.run, evaluator=use.evaluator, random=only_random)
        return go(own, "Calibrated from the reviews.")
    if what == "position":
        return go(
            own, workspace.judges.probe_position(use.run, evaluator=use.evaluator).explanation
        )
    workspace.actor.require("editor", "make paid calls")
    subject = {"run": use.run, "evaluator": use.evaluator}
    if what == "verbosity":
        job = workspace.jobs.call("judges.probe_verbosity", subject)
    elif what == "amend":
        job = workspace.jobs.call("judges.rubrics.propose", subject)
    elif what == "classes":
        job = workspace.jobs.call("judges.taxonomy.propose", {"run": use.run})
    elif use.stored_experiment:
        stored = {"experiment": {"use": use.stored_experiment}, "sample": _size(data)}
        job = workspace.jobs.call("judges.consistency", stored)
    else:
        raise BadInput("Measuring consistency runs the experiment again, so save it here first.")
    return go(link(project, "jobs", job.id))


def place_of(project: str, result: Any) -> str | None:
    """The page that shows what one of these jobs has made."""
    made = result if isinstance(result, dict) else {}
    if made.get("kind") == "verbosity":
        return link(project, "calibration", made["run"], evaluator=made["evaluator"])
    if "new_rubric" in made:
        return link(project, "proposals", "amendment", made["id"])
    return link(project, "proposals") if made.get("classes") else None


def _size(data: dict[str, Any]) -> int:
    text = typed_in(data).get("size", "").strip()
    if not (text.isascii() and text.isdigit() and len(text) < 8):
        raise BadInput(f"{excerpt(text)} is not a number of cases. Write it like 100.")
    return int(text)


def _use(workspace: Workspace, run: str, evaluator: str) -> InUse:
    """With no name, the run's first evaluator that is not a plain check."""
    uses = sorted(workspace.judges.in_use(run), key=lambda one: one.steady)
    named = {one.evaluator: one for one in uses}
    if evaluator and evaluator not in named:
        raise NotFound(
            f"The run has no evaluator {excerpt(evaluator)}. {closest(evaluator, named)}"
        )
    return named[evaluator] if evaluator else uses[0]


ROUTES = [find, stored, upload, sample, measure]
