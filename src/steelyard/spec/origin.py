"""Where a spec came from, so that every complaint about it names a file and a line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from steelyard.core.errors import BadInput, closest
from steelyard.core.hints import Hint
from steelyard.core.values import excerpt
from steelyard.formats.text import read_text

if TYPE_CHECKING:
    from steelyard.formats.yaml import Document

T = TypeVar("T")
Steps = tuple[str | int, ...]

_STEP = re.compile(r"\.(\w+)|\[(\d+)\]|\[\.\.\.\]")
_KINDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping",
}


class Origin:
    def __init__(self, folder: Path, name: str = "", document: "Document | None" = None) -> None:
        self.folder, self.name, self._document = folder, name, document
        self._experiment = document and document.value.get("name", Path(name).stem)
        self._file = folder / Path(name).name

    def file_of(self, experiment: str) -> Path | None:
        """None if the name is not the file's own, as when a program runs one file under several."""
        return self._file if experiment == self._experiment else None

    def starting_from(self, folder: Path) -> "Origin":
        """For a file that starts from a stored experiment, with that one's paths and no lines."""
        moved = Origin(folder)
        moved._file, moved._experiment = self._file, self._experiment
        return moved

    @classmethod
    def read(cls, path: Path) -> tuple[dict[str, Any], "Origin"]:
        from steelyard.formats.yaml import Document

        document = Document(read_text(path), str(path))
        if not isinstance(document.value, dict):
            raise BadInput(f"{path}:1: expected keys and values. `steelyard init` writes a sample.")
        return document.value, cls(path.absolute().parent, str(path), document)

    def error(self, steps: Steps, message: str, hint: Hint | None = None) -> BadInput:
        if self._document:
            return BadInput(f"{self.name}:{self._document.line(steps)}: {message}", hint=hint)
        dotted = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in steps).lstrip(".")
        return BadInput(f"{dotted}: {message}" if dotted else message, hint=hint)

    @contextmanager
    def at(self, *steps: str | int) -> Iterator[None]:
        """Give a plugin's complaint the place of the option that it is about."""
        try:
            yield
        except BadInput as error:
            raise self.error((*steps, *error.option), error.message, error.hint) from None

    def convert(self, value: Any, type: type[T], *steps: str | int) -> T:
        try:
            return msgspec.convert(value, type)
        except msgspec.ValidationError as error:
            problem, _, path = str(error).partition(" - at `")
            inner, found = _follow(value, path, type)
            if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
                inner += (unknown[1],)
                message = (
                    f'unknown key "{unknown[1]}". {closest(unknown[1], _keys(type, inner[:-1]))}'
                )
            elif missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
                message = f'the key "{missing[1]}" is missing.'
            else:
                message = _mismatch(problem, (*steps, *inner), found)
            raise self.error((*steps, *inner), message) from None


def checked(value: Any, type: type[T]) -> T:
    """An argument from Python, checked as an experiment's key would be."""
    return Origin(Path()).convert(value, type)


def _follow(value: Any, path: str, type: Any) -> tuple[Steps, Any]:
    """The steps of a msgspec error's path, and the value there."""
    root, steps = value, []
    for step in _STEP.finditer(path):
        key = step[1] or (int(step[2]) if step[2] else _culprit(root, value, type))
        if key is None:
            break
        steps.append(key)
        value = value[key]
    return tuple(steps), value


def _culprit(root: Any, mapping: dict[str, Any], type: Any) -> str | None:
    """msgspec does not say which key of a mapping was wrong, so try each alone."""

    def complaint() -> str:
        try:
            msgspec.convert(root, type)
        except msgspec.ValidationError as error:
            return str(error)
        return ""

    whole, items = complaint(), dict(mapping)
    try:
        for key, item in items.items():
            mapping.clear()
            mapping[key] = item
            if complaint() == whole:
                return key
    finally:
        mapping.clear()
        mapping.update(items)
    return None


def _keys(type: Any, steps: Steps) -> list[str]:
    """The keys that are allowed at the end of `steps`."""
    from msgspec import inspect

    def options(info: inspect.Type) -> list[inspect.Type]:
        if isinstance(info, inspect.Metadata):
            return options(info.type)
        return list(info.types) if isinstance(info, inspect.UnionType) else [info]

    def below(info: inspect.Type, step: str | int) -> list[inspect.Type]:
        if isinstance(info, inspect.StructType):
            return [field.type for field in info.fields if field.encode_name == step]
        inner = getattr(info, "value_type", None) or getattr(info, "item_type", None)
        return [inner] if inner else []

    here = options(inspect.type_info(type))
    for step in steps:
        here = [one for info in here for inner in below(info, step) for one in options(inner)]
    structs = [info for info in here if isinstance(info, inspect.StructType)]
    return [field.encode_name for info in structs for field in info.fields]


def _mismatch(problem: str, steps: Steps, found: Any) -> str:
    key = next((step for step in reversed(steps) if isinstance(step, str)), "this")
    shown = excerpt(msgspec.to_builtins(found, enc_hook=repr, str_keys=True), 60)
    expected = re.match(r"Expected `([^`]*)`(?:, got `(.*)`|(.*))", problem)
    if not expected:
        return f"{key} cannot be {shown}."
    kinds = [_KINDS.get(kind, kind) for kind in expected[1].split(" | ") if kind != "null"]
    cure = " Put it in quotes." if kinds == ["text"] and isinstance(found, int | float) else ""
    return f"{key} must be {' or '.join(kinds)}{expected[3] or ''}, not {shown}.{cure}"
