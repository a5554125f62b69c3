"""Checks of an output's structure: json, json_schema and json_path."""

from difflib import get_close_matches
from typing import Any

import msgspec
from msgspec import UNSET

from steelyard.core.errors import BadInput, under
from steelyard.core.options import Structured
from steelyard.core.plugins import Host
from steelyard.core.records import FILES_READ
from steelyard.core.values import Case, Output, Score, excerpt
from steelyard.evaluators.check import JsonCheck, Malformed, parsed
from steelyard.evaluators.text import Equals
from steelyard.formats.schemas import Schema
from steelyard.formats.yaml import Document

_FENCE_REVISION = 2
_IS_JSON = Score(True, "the output is JSON")
_FITS = Score(True, "the output fits the schema")

_HOLD_SCHEMAS_BY_NAME = (
    "$defs definitions dependencies dependentSchemas patternProperties properties"
)
_HOLD_SCHEMAS = """additionalItems additionalProperties allOf anyOf contains else if items not oneOf
    prefixItems propertyNames then unevaluatedItems unevaluatedProperties"""
_HOLD_VALUES = """$ref const dependentRequired enum exclusiveMaximum exclusiveMinimum format
    maxContains maxItems maxLength maxProperties maximum minContains minItems minLength
    minProperties minimum multipleOf pattern required type uniqueItems"""
_KEYWORDS = f"{_HOLD_SCHEMAS_BY_NAME} {_HOLD_SCHEMAS} {_HOLD_VALUES}".split()


class Json(JsonCheck, kw_only=True):
    """Pass when the output is strict JSON: one value, with no NaN and nothing around it.

    A structured output passes. `Infinity`, comments and trailing commas fail. Of a repeated key,
    the last value counts.
    """

    display_name = "Valid JSON"
    category = "Text and JSON"
    default_failure = "schema_failure"
    needs_admin = False

    def fingerprint(self) -> Any:
        return _FENCE_REVISION if self.allow_fence else None

    def score(self, case: Case, output: Output) -> Score:
        try:
            parsed(self.whole(output))
        except Malformed as malformed:
            return Score(False, malformed.reason)
        return _IS_JSON


class JsonSchema(JsonCheck, kw_only=True):
    """Pass when the output fits `schema`: a JSON Schema, or the path of a file that holds one.

    The file may be JSON or YAML, and editing it makes a new version of the evaluator. The draft is
    2020-12 unless `$schema` names another. `format` is validated. An unknown format is refused, as
    is a near miss of a keyword, such as `requried`. A `$ref` must point inside the schema: no
    address or other file is ever fetched.
    """

    schema: Structured[dict[str, Any] | str]
    """A JSON Schema, or the path of a file that holds one."""

    display_name = "JSON Schema"
    category = "Text and JSON"
    default_failure = "schema_failure"
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._schema = _load(self.schema, host) if isinstance(self.schema, str) else self.schema
        with under("schema"):
            self._compiled = Schema(self._schema)
            takes_everything = self._compiled.takes_everything()
        _refuse_typos(self._schema, ("schema",))
        if takes_everything:
            raise BadInput(
                f"every value fits the schema {excerpt(self._schema)}, so it checks nothing."
                " Give `type` or `required`.",
                "schema",
            )

    def facts(self) -> dict[str, Any]:
        return {FILES_READ: {self.schema: self._schema}} if isinstance(self.schema, str) else {}

    def fingerprint(self) -> Any:
        return [self._schema, _FENCE_REVISION] if self.allow_fence else self._schema

    def score(self, case: Case, output: Output) -> Score:
        fault = self._compiled.fault(parsed(self.whole(output)))
        return Score(False, f"the output does not fit the schema: {fault}") if fault else _FITS


def _load(name: str, host: Host) -> dict[str, Any]:
    try:
        text = (host.folder / name).read_text(encoding="utf-8-sig")
        is_json = name.endswith(".json")
        schema = msgspec.json.decode(text) if is_json else Document(text, name, foreign=True).value
    except (OSError, ValueError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        cure = "Give a JSON or YAML file beside the experiment, or write the schema in place."
        raise BadInput(f"cannot read {excerpt(name)}: {cause}. {cure}", "schema") from None
    if not isinstance(schema, dict):
        raise BadInput(f"{name} holds {excerpt(schema)}, but a schema is an object.", "schema")
    return schema


def _refuse_typos(schema: Any, steps: tuple[str | int, ...]) -> None:
    """A validator ignores a keyword that it does not know, so `requird` would require nothing."""
    if isinstance(schema, list):
        for index, item in enumerate(schema):
            _refuse_typos(item, (*steps, index))
    for key, value in schema.items() if isinstance(schema, dict) else ():
        if key in _HOLD_SCHEMAS.split():
            _refuse_typos(value, (*steps, key))
        elif key in _HOLD_SCHEMAS_BY_NAME.split() and isinstance(value, dict):
            for name, item in value.items():
                _refuse_typos(item, (*steps, key, name))
        elif key not in _KEYWORDS and not key.startswith("x-"):
            for near in get_close_matches(key, _KEYWORDS, n=1, cutoff=0.85):
                cure = f'Write "{near}"; or "x-{key}", if it is your own.'
                raise BadInput(f'"{key}" is not a JSON Schema keyword. {cure}', (*steps, key))


class JsonPath(Equals, kw_only=True):
    """Pass when the value at `path` is `value` or one of `any`; or, with `exists`, is there.

    Values compare as in `equals`, but a text in the output stays a text: `"false"` is not `false`.
    A field that holds `null` exists.
    """

    exists: bool | None = None
    """Only ask whether the path leads to something."""

    display_name = "JSON field"
    category = "Text and JSON"
    needs_expected = True
    without_expected = {"value": "", "any": "", "exists": ""}
    needs_admin = False

    def prepare(self, host: Host) -> None:
        if self.path is None:
            raise BadInput("json_path needs `path`, such as $.status.")
        super().prepare(host)
        if self.exists is None:
            return
        if self.value is not UNSET or self.any is not UNSET:
            raise BadInput("give `exists` or a value to compare with, not both.", "exists")
        if self._subject == "$":
            raise BadInput("$ is in every JSON value. Name a field, or use `json`.", "path")
        self._options.clear()
        self._there = Score(self.exists, f"the output has {self._subject}", "schema_failure")
        self._absent = Score(not self.exists, f"the output lacks {self._subject}", "schema_failure")

    def score(self, case: Case, output: Output) -> Score:
        if self.exists is None or self._path is None:
            return super().score(case, output)
        return self._there if self._path.find(self.fields(output)) else self._absent
