"""Rows to cases: the one meaning of a row, whichever source it came from."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import Any
from unicodedata import normalize

from msgspec.structs import asdict

from steelyard.core.errors import BadInput, closest
from steelyard.core.values import Case, derived_id, excerpt
from steelyard.sources.columns import ColumnMap, Columns, normal
from steelyard.sources.values import Row, parse

SYNONYMS = {
    "id": ("case_id", "test_id", "test_case_id", "task_id", "sample_id", "instance_id"),
    "input": ("inputs", "question", "prompt", "query", "instruction", "user_input"),
    "context": ("contexts", "retrieval_context", "retrieved_contexts"),
    "expected": (
        *("answer", "ideal", "reference", "target", "gold", "ground_truth", "correct_answer"),
        *("expected_output", "expected_answer", "expected_response", "expected_result"),
        *("ideal_answer", "reference_answer", "gold_answer", "golden_answer"),
    ),
    "slice": ("slices", "slice_name"),
    "critical": ("is_critical",),
    "metadata": (),
}
GUARDED = ("critical", "slice", "expected", "context")
"""Fields that a run can do without, so that a misspelt one would go unnoticed."""

_YES = ("yes", "y", "true", "t", "1", "1.0", "x", "✓", "✔", "✅", "critical")
_NO = ("no", "n", "false", "f", "0", "0.0", "")
_FLAGS = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
_MAX_PLANS = 1000
_MAX_SPELLINGS = 100_000


class Cases:
    """Makes the cases of one source. It takes each row over: what is left of it is the metadata."""

    def __init__(self, mapping: ColumnMap) -> None:
        self.columns = Columns(SYNONYMS, mapping, GUARDED)
        self._joined = {field for field, names in mapping.items() if isinstance(names, list)}
        for field in self._joined & {"id", "critical", "metadata"}:
            raise BadInput(f"{field} comes from one column, not a list.", ("columns", field))
        if "input" in mapping and mapping["input"] is None:
            raise BadInput("every case needs an input. Name its column.", ("columns", "input"))
        self._slices: set[str] = set()
        self._spellings: dict[str, str] = {}
        self.expected_columns: set[str] = set()
        """The columns that have been read as `expected`."""

    def read(
        self,
        rows: Iterable[tuple[int, Row | Case]],
        place: Callable[[int], str],
        cells: Collection[str] = (),
    ) -> Iterator[tuple[int, Case]]:
        """`cells` are a table's text columns, where an empty value means that there is none."""
        plans: dict[tuple[str, ...], Callable[[Row], Case | None]] = {}
        usual = as_given = self._maker(list(SYNONYMS))
        last = None
        for line, row in rows:
            try:
                if type(row) is not dict and isinstance(row, Case):  # its fields are unchecked
                    plan, row = as_given, asdict(row)
                elif (keys := tuple(row)) == last:
                    plan = usual
                elif keys in plans:
                    plan = usual = plans[last := keys]
                else:
                    if len(plans) >= _MAX_PLANS:
                        plans.clear()
                    plan = usual = plans[last := keys] = self._plan(row, cells)
                case = plan(row)
            except BadInput as error:
                raise BadInput(f"{place(line)}: {error}") from None
            if case is not None:
                yield line, case
        if plans and (missing := self.columns.missing()):
            cure = closest(missing[1], self.columns.seen)
            raise BadInput(
                f"no row has a column {excerpt(missing[1])}. {cure}", ("columns", missing[0])
            )

    def _plan(self, first: Row, cells: Collection[str]) -> Callable[[Row], Case | None]:
        """How to read the rows that have these keys. Names are matched once, not for each row."""
        found = self.columns.resolve(first)
        if "input" not in found:
            raise BadInput(self.columns.lacks("input", first))
        used = [key for names in found.values() for key in names.values()]
        for key in found.get("expected", {}).values():
            self.expected_columns.add(key)
            if any(key in found.get(field, {}).values() for field in ("input", "context")):
                raise BadInput(f"{excerpt(key)} is expected, so the target may not be shown it.")
        if self._joined or len(used) > len(set(used)):
            move, make = _mover(found, self._joined, cells), self._maker(list(range(len(SYNONYMS))))
            return lambda row: make(move(row))
        keys = [next(iter(found.get(field, {}).values()), None) for field in SYNONYMS]
        return self._maker(keys, cells)

    def _maker(self, keys: list[Any], cells: Collection[str] = ()) -> Callable[[Row], Case | None]:
        """Written out field by field, since a loop over them would double the time of a row."""
        id_key, input_key, context_key, expected_key, slice_key, critical_key, metadata_key = keys
        read_id, _, read_context, read_expected, read_slice, _, read_more = (
            _cell_reader(field, key) if key in cells else None
            for field, key in zip(SYNONYMS, keys, strict=True)
        )
        known = self._slices

        def make(row: Row) -> Case | None:
            if row[input_key] == "":
                _refuse_heading(row, [input_key], cells)
            input, id = row.pop(input_key), row.pop(id_key, None)
            expected = row.pop(expected_key, None)
            context = None if context_key is None else row.pop(context_key, None)
            slice = None if slice_key is None else row.pop(slice_key, None)
            critical = False if critical_key is None else row.pop(critical_key, False)
            more = None if metadata_key is None else row.pop(metadata_key, None)
            if read_id:
                id = read_id(id)
            if read_context:
                context = read_context(context)
            if read_expected:
                expected = read_expected(expected)
            if read_slice:
                slice = read_slice(slice)
            if read_more:
                more = read_more(more)
            if input is None:
                rest = (id, context, expected, slice, critical or None, more, *row.values())
                if all(value is None for value in rest):
                    return None
                raise BadInput("this row has no input. Give it one, or remove the row.")
            if not (type(id) is str and id and "\0" not in id):
                id = id_text(id) or derived_id(input, context)
            if slice is not None and not (type(slice) is str and slice in known):
                slice = self._slice(slice)
            if type(critical) is not bool:
                critical = _flag(critical)
            metadata = row if more is None else _merged(row, more)
            return Case(id, input, context, expected, slice, critical, metadata)

        return make

    def _slice(self, value: Any) -> str | list[str] | None:
        items = value if isinstance(value, list) else [value]
        flat = (name for item in items for name in (item if isinstance(item, list) else [item]))
        texts = (normalize("NFC", id_text(name, "slice")) for name in flat)
        names = [name for name in dict.fromkeys(texts) if name]
        for name in names:
            if name in self._slices or len(self._slices) >= _MAX_SPELLINGS:
                continue
            # A policy's rule for one spelling would silently miss the cases of the other.
            spelling = normalize("NFKC", name).casefold().strip().removesuffix(".")
            if (first := self._spellings.setdefault(spelling, name)) != name:
                raise BadInput(
                    f"the slice {excerpt(name)} is {excerpt(first)} above. Use one name."
                )
            self._slices.add(name)
        return names if len(names) > 1 else names[0] if names else None


def _refuse_heading(row: Row, inputs: list[str], cells: Collection[str]) -> None:
    if all(key in cells and row[key] == "" for key in inputs):
        filled = [value for value in row.values() if value != ""]
        if len(filled) == 1:  # or a footnote
            raise BadInput(f"this row has no input, only {excerpt(filled[0])}. Remove the row.")


def _mover(
    found: dict[str, dict[str, str]], joined: Collection[str], cells: Collection[str]
) -> Callable[[Any], Any]:
    """A first step where columns are joined or shared.

    It moves each field to its index in `SYNONYMS`, a key that no column can have.
    """
    used = {key for names in found.values() for key in names.values()}
    inputs = list(found["input"].values())
    getters = [
        (slot, _getter(field, found[field], field in joined, cells))
        for slot, field in enumerate(SYNONYMS)
        if field in found
    ]

    def move(row: Any) -> Any:
        _refuse_heading(row, inputs, cells)
        for slot, get in getters:
            row[slot] = get(row)
        for key in used:
            del row[key]
        return row

    return move


def _getter(
    field: str, names: dict[str, str], joined: bool, cells: Collection[str]
) -> Callable[[Row], Any]:
    if not joined:
        (key,) = names.values()
        read = _cell_reader(field, key) if key in cells else None
        return itemgetter(key) if read is None else lambda row: read(row[key])
    parts = {name: _getter(field, {name: key}, False, cells) for name, key in names.items()}

    def get(row: Row) -> Any:
        values = {name: value for name, part in parts.items() if (value := part(row)) is not None}
        return (list(values.values()) if field == "slice" else values) or None

    return get


def _cell_reader(field: str, key: str) -> Callable[[Any], Any] | None:
    if field in ("context", "expected"):
        return lambda cell: cell if cell and not cell.isspace() else None
    if field == "id":
        return str.strip
    if field == "metadata":
        return lambda cell: parse(cell) if cell.lstrip().startswith("{") else cell or None
    if field == "slice":
        several = normal(key) == "slices"
        return lru_cache(256)(lambda cell: _slice_cell(cell.strip(), several))
    return None


def _slice_cell(cell: str, several: bool) -> Any:
    if cell.startswith("[") and cell.endswith("]"):
        with suppress(BadInput):
            return parse(cell)
        if cell.startswith(("['", '["')):
            raise BadInput(f'write the slices {excerpt(cell)} as a JSON list, like ["a", "b"].')
    return [name.strip() for name in re.split(r"[,;|\n]", cell)] if several else cell


def id_text(value: Any, what: str = "id") -> str:
    """An id or a name as text, so that 7, 7.0 and "7" are one. Empty if there is none."""
    if value is None:
        return ""
    if type(value) is str and "\0" not in value:
        return value
    if type(value) is int:
        return str(value)
    if type(value) is float and abs(value) < 2**53:
        return repr(value).removesuffix(".0")
    raise BadInput(f"the {what} {excerpt(value)} must be text without NUL, or a whole number.")


def _flag(value: Any) -> bool:
    flag = False if value is None else _FLAGS.get(str(value).strip().rstrip("\ufe0f").casefold())
    if flag is None:
        raise BadInput(
            f"critical is {excerpt(value)}. Write yes or no (true, false, 1 and 0 also do)."
        )
    return flag


def _merged(row: Row, more: Any) -> Row:
    for key, value in (more if isinstance(more, dict) else {"metadata": more}).items():
        if row.setdefault(key, value) != value:
            raise BadInput(f"{excerpt(key)} is both a column and a key of metadata. Keep one.")
    return row
