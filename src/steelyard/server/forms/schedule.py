"""An experiment's schedule in its form: shown as it is, and changed only where it was edited."""

from typing import Any

from steelyard.core.errors import BadInput, about
from steelyard.core.values import digest
from steelyard.server.forms import choices
from steelyard.server.forms.draft import OTHER
from steelyard.server.forms.values import Typed
from steelyard.server.schedules import timetable
from steelyard.service.library.choices import schedule_of
from steelyard.service.triggers.api import Trigger, check_schedule
from steelyard.service.workspace import Workspace

_CRONS = ("0 * * * *", "0 2 * * *", "0 7 * * 1-5", "0 7 * * 1")
OFFERED = {line: timetable(line) for line in _CRONS} | {OTHER: "Custom (cron)…"}


def filled(schedule: Trigger) -> Typed:
    line = schedule.cron or ""
    typed = {"cron": line} if line in _CRONS else {"cron": OTHER, "cron.line": line}
    typed |= {"timezone": schedule.timezone, "label": schedule.label or ""}
    typed["baseline"] = schedule.baseline or ""
    return typed | {"seen.schedule": f"{schedule.created} {digest(_settings(typed))}"}


def seen(typed: Typed) -> str:
    """The `created` of the schedule that the form was opened with."""
    return typed.get("seen.schedule", "").partition(" ")[0]


class ScheduleEdit:
    """What saving the form does to the schedule of the experiment `name`."""

    def __init__(self, workspace: Workspace, name: str, typed: Typed, editing: str) -> None:
        self._workspace, self._name = workspace, name
        self._old, self.wanted = schedule_of(workspace, name), _settings(typed)
        was = typed.get("seen.schedule", "").partition(" ")[2] if name == editing else ""
        self._edited = was != digest(self.wanted) if was else self.wanted is not None
        known = (seen(typed), typed.get("replace.schedule"))
        if self._edited and self._old and self._old.created not in known:
            cure = "Tick the box to replace it, or reload the page to see it."
            raise BadInput(f"{self._old.author} has set a schedule for {name}. {cure}", "cron")

    def run_arguments(self, typed: Typed, *, run: bool) -> dict[str, Any]:
        """The label and baseline of a run that starts now."""
        given, old = choices.run_arguments(typed), self._old
        for key, value in given.items():
            if value and not (run or self.wanted or (old and value == getattr(old, key))):
                cure = "Press “Save and run”, choose a schedule, or clear it."
                raise BadInput(
                    f"A {key} belongs to a run or a schedule, not to the experiment. {cure}", key
                )
        if old and given["baseline"] == given["label"]:  # which may name no run yet
            given["baseline"] = None
        return given

    def check(self) -> None:
        if self._edited and self.wanted:
            name = self._old.name if self._old else self._name
            with about("cron"):
                context = self._workspace.context
                check_schedule(context, name, replace=bool(self._old), **self.wanted)

    def save(self) -> str:
        """What was done, for the notice."""
        triggers, old = self._workspace.triggers, self._old
        if self._edited and self.wanted and old:
            paused = triggers.edit(old.name, seen=old.created, **self.wanted).paused
            return ", with its schedule" + ", which stays paused" * paused
        if self._edited and self.wanted:
            triggers.schedule(self._name, self._name, **self.wanted)
            return ", with its schedule"
        if self._edited and old:
            triggers.remove(old.name)
            return ", and removed its schedule"
        return ""


def _settings(typed: Typed) -> dict[str, Any] | None:
    if not typed.get("cron"):
        return None
    line = typed.get("cron.line", "") if typed["cron"] == OTHER else typed["cron"]
    timezone = typed.get("timezone", "").strip() or "UTC"
    return {"cron": line.strip(), "timezone": timezone, **choices.run_arguments(typed)}
