"""A new experiment in three steps, which is also how a stored one is edited."""

from contextlib import suppress
from typing import Any

from steelyard.analysis.wording import counted
from steelyard.core.errors import BadInput
from steelyard.core.values import digest, excerpt
from steelyard.server import job_results
from steelyard.server.forms import choices, gallery, schedule
from steelyard.server.forms.choices import Choices
from steelyard.server.forms.conflicts import Asked
from steelyard.server.forms.draft import OTHER, Draft
from steelyard.server.forms.values import Sheet, typed_in
from steelyard.server.rendering import (
    Fields,
    Html,
    Project,
    Web,
    action,
    go,
    here,
    link,
    page,
    render,
)
from steelyard.service.jobs import trials
from steelyard.service.library.api import Kind
from steelyard.service.library.choices import (
    check_parts,
    dataset_preview,
    editable,
    exported,
    schedule_of,
    triggers_of,
)
from steelyard.service.paging import MOST
from steelyard.service.triggers import clock
from steelyard.service.workspace import Workspace

_STARTS: dict[str, Kind] = {
    "edit": "experiment",
    "copy": "experiment",
    "template": "template",
    "edit_template": "template",
}
_COUNTED = ("name", "label", "baseline")
"""They choose the baseline, so an estimate depends on them too."""


@page("/experiments/new")
def begin(request: Web, workspace: Project) -> Html:
    workspace.actor.require("editor", "build an experiment")
    query, spec = request.query_params, dict[str, Any]()
    for key, kind in _STARTS.items():
        if key in query:
            spec = editable(workspace.library.get(kind, query[key]))
            if key != "edit":
                spec.pop("name", None)
    if "dataset" in query:
        spec["dataset"] = query["dataset"]
    if "evaluator" in query:
        spec["evaluators"] = [{"use": query["evaluator"]}]
    stored = {value for _, options in _datasets(workspace) for value, *_ in options}
    typed = Draft.of(spec, stored).typed | {
        "name": choices.edited(request),
        "template": choices.edited(request, "edit_template"),
        "step": query.get("step", "1"),
    }
    typed |= choices.seen(workspace, "experiment", typed["name"])
    typed |= choices.seen(workspace, "template", typed["template"])
    if scheduled := schedule_of(workspace, typed["name"]):
        typed |= schedule.filled(scheduled)
    return _draw(request, workspace, Draft(typed))


@action("/experiments/new", opt={"most_bytes": 4 << 20})
def proceed(request: Web, workspace: Project, data: Fields) -> Html:
    workspace.actor.require("editor", "build an experiment")
    draft = Draft(typed_in(data))
    do, _, subject = draft.typed.pop("do", "").partition(":")
    was, results = _step(draft), dict[str, Any]()
    error: BadInput | None = None
    try:
        if do in ("save", "run"):
            return _finish(request, workspace, draft, subject, run=do == "run")
        if do == "template":
            results = _save_template(request, workspace, draft, subject)
        elif do in ("try", "count", "export"):
            results = _look(workspace, draft, do)
        elif do == "next":
            _check_step(request, workspace, draft, was)
            draft.typed["step"] = str(min(was + 1, 3))
        else:
            draft = _changed(draft, do, subject)
    except Asked as asked:
        results, error = {"asked": asked, "doing": do}, asked
    except BadInput as refusal:
        step, faulty, fault = draft.locate(error := refusal)
        # A complaint that names no field must not carry the user past the step that it is about.
        step = min(step, was) if do == "next" else step
        draft.typed["step"] = str(was if faulty == "template" else step)
        results = {"sheet": Sheet(draft.typed, faulty), "fault": fault}
    moved = _step(draft) != was
    outcome = results.keys() & {"asked", "fault", "tried", "exported"}
    return choices.again(
        _draw(request, workspace, draft, **results),
        show="#outcome:top" if outcome else "window:top" if moved else "none",
        push=here(request, step=_step(draft)) if moved else "",
        error=error,
    )


def _changed(draft: Draft, do: str, subject: str) -> Draft:
    if do == "add":
        return draft.add(subject)
    if do == "remove":
        return draft.remove(subject)
    if do == "column":
        draft.typed[f"{draft.target.prefix}.field"] = subject
    elif do == "step":
        draft.typed["step"] = subject
    return draft


def _check_step(request: Web, workspace: Workspace, draft: Draft, step: int) -> None:
    """Its plugins are prepared, so a bad URL or template is refused where it was typed."""
    if step == 1:
        choices.name_for(workspace, "experiment", draft.typed, choices.edited(request))
    draft.check(step)
    if step < 3:
        check_parts(workspace, draft.own_keys(step))
    column, cases = _column(draft), draft.dataset and dataset_preview(workspace, draft.dataset)
    if step == 2 and column and cases and cases.cases and column not in cases.columns:
        message = f"The dataset has no column {excerpt(column)} to read the outputs from."
        raise BadInput(message, "dataset")


def _column(draft: Draft) -> str | None:
    """The dataset's column that holds the outputs, if they are recorded in one."""
    typed, prefix = draft.typed, draft.target.prefix
    in_column = draft.target.type == "recorded" and not typed.get(f"{prefix}.path")
    return (typed.get(f"{prefix}.field") or "output") if in_column and not draft.variants else None


def _look(workspace: Workspace, draft: Draft, do: str) -> dict[str, Any]:
    spec = {"name": draft.typed.get("name", "").strip() or "experiment", **draft.read()}
    if do == "export":
        return {"exported": exported(workspace, spec)}
    given = choices.run_arguments(draft.typed)
    dry_run = _with_baseline(workspace, spec, given) if do == "count" else None
    draft.typed |= {"trial": trials.start(workspace, spec, dry_run).id, "trial.is": do}
    draft.typed["trial.of"] = _tested(draft)
    return {"tried": True}


def _tested(draft: Draft) -> str:
    counts = draft.typed.get("trial.is") == "count"
    return digest([draft.read(), counts and [draft.typed.get(key) for key in _COUNTED]])


def _trial(workspace: Workspace, draft: Draft) -> dict[str, Any]:
    """The latest trial is shown for as long as the form is what it tried."""
    with suppress(BadInput):
        if draft.typed.get("trial") and draft.typed.get("trial.of") == _tested(draft):
            job = workspace.jobs.get(draft.typed["trial"])
            return {"job": job, "outcome": job_results.worded(job)}
    return {"job": None}


def _with_baseline(
    workspace: Workspace, spec: dict[str, Any], given: dict[str, Any]
) -> dict[str, Any]:
    """The arguments of a dry run, with the baseline that the run will have."""
    default = not (given["baseline"] or given["label"] or spec.get("variants"))
    if default and (approved := workspace.results.baseline(spec["name"])):
        return given | {"baseline": approved.run}
    return given


def _save_template(request: Web, workspace: Workspace, draft: Draft, answer: str) -> dict[str, Any]:
    editing, spec = choices.edited(request, "edit_template"), draft.read(whole=False)
    item = choices.save(workspace, "template", draft.typed, spec, editing, answer)
    draft.typed["replace.template"] = item.name
    return {"notice": f"Saved the template {item.reference}."}


def _finish(request: Web, workspace: Workspace, draft: Draft, answer: str, *, run: bool) -> Html:
    """The run and the schedule are checked first, so that a refusal stores nothing."""
    typed, project, editing = draft.typed, workspace.location.project, choices.edited(request)
    spec = draft.read()
    name = choices.name_for(workspace, "experiment", typed, editing)
    scheduling = schedule.ScheduleEdit(workspace, name, typed, editing)
    arguments = scheduling.run_arguments(typed, run=run)

    def check(chosen: dict[str, Any]) -> None:
        if run:
            named = {"name": name, **chosen}
            workspace.dry_run(named, **_with_baseline(workspace, named, arguments))
        scheduling.check()

    item = choices.save(workspace, "experiment", typed, spec, editing, answer, check)
    typed["replace"], said = name, f"Saved {item.reference}"
    address = choices.address(project, item)
    try:
        said += scheduling.save()
        if scheduled := schedule_of(workspace, name):
            typed |= schedule.filled(scheduled)
        if run:
            job = workspace.library.run("experiment", item.reference, **arguments)
            address = link(project, "jobs", job.id)
    except BadInput as error:  # something was changed since the check
        raise type(error)(f"{said}, but the rest was refused. {error.on_page}") from None
    return go(address, f"{said}.")


def _step(draft: Draft) -> int:
    return {"2": 2, "3": 3}.get(draft.typed.get("step", ""), 1)


def _datasets(workspace: Workspace) -> Choices:
    other = (OTHER, "Several datasets, or inline cases…", True)
    return [*choices.datasets(workspace), ("Other", [other])]


def _draw(request: Web, workspace: Workspace, draft: Draft, **results: Any) -> Html:
    typed, editing = draft.typed, choices.edited(request)
    preview = dataset_preview(workspace, draft.dataset) if draft.dataset else None
    versions = [
        (str(one.number), f"Version {one.number} ({counted(one.cases, 'case')})", True)
        for one in (preview.versions if preview else ())
    ]
    template = typed.get("template", "").strip()
    blank = {
        "sheet": Sheet(typed),
        **dict.fromkeys(("asked", "fault", "tried", "exported")),
    }
    return render(
        request,
        "wizard/new.html",
        address=here(request, step=None),
        fresh=request.method == "GET",
        draft=draft,
        step=_step(draft),
        editing=editing,
        taken=choices.taken(workspace, "experiment", typed.get("name", "").strip(), editing),
        template_taken=choices.taken(
            workspace, "template", template, choices.edited(request, "edit_template")
        ),
        choices={
            "target": choices.targets(workspace),
            "evaluator": gallery.evaluators(workspace),
            "scenario": choices.types(workspace, "scenario"),
            "policy": choices.stored(workspace, "policy"),
            "dataset": _datasets(workspace),
            "version": [("", versions)],
            "cron": [("", [(line, words, True) for line, words in schedule.OFFERED.items()])],
        },
        other=OTHER,
        zones=clock.timezones,
        schedule=schedule_of(workspace, typed.get("name", "").strip()),
        seen_schedule=schedule.seen(typed),
        triggers=triggers_of(workspace, typed.get("name", "").strip()),
        approved=workspace.results.baseline(typed.get("name", "").strip()),
        glimpse=preview,
        column=_column(draft),
        templates=workspace.library.find("template", limit=MOST),
        labels=sorted({run.label for run in workspace.runs() if run.label}),
        trusted=workspace.actor.trusted,
        **_trial(workspace, draft),
        **blank | results,
    )


ROUTES = [begin, proceed]
