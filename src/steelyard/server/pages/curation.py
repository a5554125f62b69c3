"""What the pages of datasets, reviews and issues share: reading forms, and saying what changed."""

from collections.abc import Mapping
from typing import Any

import msgspec

from steelyard.core.errors import BadInput
from steelyard.core.hints import reworded
from steelyard.server.rendering import Html, go, link
from steelyard.service.datasets.versions import Stored
from steelyard.service.workspace import Workspace


def several(data: Mapping[str, Any], name: str) -> list[str]:
    """Each value of a field that a form may repeat."""
    given = data.get(name, [])
    return [str(one) for one in (given if isinstance(given, list) else [given])]


def typed(data: Mapping[str, Any], name: str) -> str:
    """A field's text. Browsers send each line break as CRLF."""
    return next(iter(several(data, name)), "").replace("\r\n", "\n")


def lines(data: Mapping[str, Any], name: str) -> list[str]:
    return [line.strip() for line in typed(data, name).split("\n") if line.strip()]


def parsed(data: Mapping[str, Any], name: str, kind: Any = Any) -> Any:
    """A field that holds JSON, such as a number. None if it is empty."""
    if not (text := typed(data, name).strip()):
        return None
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        wanted = {int: "a whole number", dict[str, Any]: "a JSON object"}.get(kind, "valid JSON")
        raise BadInput(f'The field "{name}" must be {wanted} ({error}).') from None


def to_version(project: str, stored: Stored) -> Html:
    return go(link(project, "datasets", stored.version.name), said(stored))


def said(stored: Stored) -> str:
    if not stored.new:
        return f"Nothing changed: {stored.version} has these cases already."
    counts = {"added": stored.added, "changed": stored.changed, "removed": stored.removed}
    moved = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return "\n".join(
        [
            f"Stored {stored.version}: {moved or 'reordered'}.",
            *(reworded(note, stored.hints) for note in stored.notes),
        ]
    )


def to_job(workspace: Workspace, use_case: str, arguments: dict[str, Any]) -> Html:
    job = workspace.jobs.call(use_case, arguments)
    return go(link(workspace.location.project, "jobs", job.id))
