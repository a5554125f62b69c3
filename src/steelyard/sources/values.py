"""Strict JSON values, from text or from Python: what a row may hold."""

import gc
import io
import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec

from steelyard.core.errors import BadInput
from steelyard.core.values import excerpt
from steelyard.formats.yaml import MAX_DEPTH

Row = dict[str, Any]

TOO_DEEP = f"a value is nested deeper than the limit of {MAX_DEPTH} levels."
FENCE = "Remove the ``` lines of the Markdown fence."

_BACKSLASH = ord("\\")
_COLON = re.compile(rb"\\u003[aA]").search
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


def parse(text: str) -> Any:
    """One JSON value. A repeated key is refused, since a parser would silently keep the last."""
    try:
        value = _decode(data := text.encode())
    except msgspec.DecodeError as error:
        raise BadInput(explain(text, str(error))) from None
    except RecursionError:
        raise BadInput(TOO_DEEP) from None
    colons = _count(data, b":")
    if len(data) > 2 * MAX_DEPTH and colons + _count(data, b"[") >= MAX_DEPTH:
        _check_depth([value])
    if not (type(value) is dict and colons == len(value)) and _may_repeat(data, colons, value):
        json.loads(text, object_pairs_hook=_check_keys)
    return value


def parse_lines(text: str) -> list[Row] | None:
    """A row from each line, checked together. None if any line needs a closer look by `parse`."""
    data = text.encode()
    try:
        rows = list(map(_decode, io.BytesIO(data)))
        _check_depth(rows)
    except (msgspec.DecodeError, RecursionError, BadInput):
        return None
    if set(map(type, rows)) != {dict}:
        return None
    colons = _count(data, b":")
    return None if colons != sum(map(len, rows)) and _may_repeat(data, colons, rows) else rows


def _count(data: bytes, byte: bytes) -> int:
    """Deleting it is several times quicker than `count`."""
    return len(data) - len(data.replace(byte, b""))


def _may_repeat(data: bytes, colons: int, value: Any) -> bool:
    """Each key has a colon, so if none went missing on the way, no key did."""
    return colons != _count(_encode(value), b":") or (_BACKSLASH in data and bool(_COLON(data)))


def explain(text: str, problem: str) -> str:
    """Why the text is not JSON, and the cure for the usual slips."""
    problem, _, byte = problem.removeprefix("JSON is malformed: ").partition(" (byte ")
    near = text.encode()[int(byte[:-1]) :][:40].decode(errors="ignore").strip() if byte else ""
    if near.startswith(("NaN", "Infinity", "-Infinity")):
        cure = " JSON has no NaN or Infinity: write null, or put it in quotes."
    elif "surrogate" in problem:
        cure = " A \\u escape is half of a pair: complete it or remove it."
    elif near.startswith(("'", "True", "False", "None")):
        cure = " Write double quotes, and true, false and null."
    elif near.startswith("```"):
        cure = f" {FENCE}"
    elif near.startswith(("/", "#")):
        cure = " JSON has no comments."
    else:
        cure = ""
    return f"not valid JSON: {problem.lower()}{f' at {excerpt(near)}' if near else ''}.{cure}"


def _check_keys(pairs: list[tuple[str, Any]]) -> None:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise BadInput(f"the key {excerpt(key)} appears twice in one object. Keep one.")


def _check_depth(values: list[Any]) -> None:
    for _ in range(MAX_DEPTH):
        if not (values := gc.get_referents(*values)):  # the items of the lists and dicts
            return
    if not {dict, list}.isdisjoint(map(type, values)):
        raise BadInput(TOO_DEEP)


def plain(value: Any, path: str = "", depth: int = 0) -> Any:
    """A copy of a Python value as JSON data. Only a tuple changes its type, to a list."""
    if value is None or type(value) in (bool, int):
        return value
    if isinstance(value, str):
        if type(value) is str and value.isascii():
            return value
        try:
            return value.encode().decode()
        except UnicodeEncodeError:
            raise BadInput(f"{path} holds half of a surrogate pair, which is not text.") from None
    if isinstance(value, float):
        if not math.isfinite(value):
            raise BadInput(f"{path} is {value}, which JSON cannot hold. Use a null, or text.")
        return float(value)
    if depth >= MAX_DEPTH:
        raise BadInput(TOO_DEEP)
    if isinstance(value, (list, tuple)):
        return [plain(item, f"{path}[{n}]", depth + 1) for n, item in enumerate(value)]
    if type(value) is dict or isinstance(value, Mapping):
        copy = {}
        for key, item in value.items():
            if not isinstance(key, str):
                raise BadInput(f"{path or 'the row'} has the key {key!r}. Keys must be text.")
            if not (type(key) is str and key.isascii()):
                key = plain(key, f"a key of {path or 'the row'}")
            copy[key] = plain(item, f"{path}.{key}" if path else key, depth + 1)
        return copy
    raise BadInput(
        f"{path} is of type {type(value).__name__}, which JSON cannot hold."
        " Give text, a number, a bool, None, a list or a dict."
    )


def not_a_row(value: Any) -> str:
    return f'a row must be an object with named columns, as in {{"id": ...}}, not {excerpt(value)}.'
