"""A schema's options as a form's fields."""

import re
from typing import Any, Literal

from msgspec import Struct, structs

from steelyard.core.options import CONNECTIONS, HINT, INPUT
from steelyard.core.policy import Policy
from steelyard.core.values import as_text
from steelyard.spec.schema import Schema, of

Kind = Literal[
    "text",
    "number",
    "numbers",
    "check",
    "choice",
    "lines",
    "pairs",
    "group",
    "data",
    "percent",
    "percents",
]

DEEPEST = 2
"""Of groups within groups. Below that, an option is typed as YAML."""
_WORDS = {"url": "URL", "api": "API", "json": "JSON", "mb": "MB", "id": "ID", "env": "variable"}
_LABELS = {
    "abstain": "Allow abstaining",
    "against": "Compare against",
    "all": "All of",
    "any": "Any of",
    "allow_fence": "Allow a code fence",
    "backlog": "Maximum traces waiting",
    "calls_per_day": "Paid calls per day",
    "days": "Days to keep a trace",
    "env": "Environment",
    "feedback_minutes": "Minutes to wait for feedback",
    "judge_redacted": "Judge redacted traces",
    "most_traces": "Maximum traces kept",
    "patience": "Seconds to wait for missing spans",
    "quiet": "Seconds to wait for more spans",
    "sample": "Sample rate",
    "field": "Field or column",
    "failure": "Failure class",
    "health": "Health tests",
    "max": "At most",
    "min": "At least",
    "miners": "Issue miners",
    "race": "Drop losing variants early",
    "stability": "Stability weights",
    "structured": "Structured output",
    "system": "System message",
    "taxonomy": "Custom failure classes",
    "trials": "Trials per case",
    "reasks": "Retries after an unreadable reply",
    "ref": "Branch, tag or commit",
    "stdin": "Standard input",
}
_POLICY_LABELS = {
    "calibration": "Minimum agreement with human labels",
    "confidence": "Minimum judge confidence",
    "confirm": "Confirm critical regressions",
    "consistency": "Minimum target consistency",
    "corrected_score": "Minimum human-corrected score",
    "cost_increase": "Maximum cost increase",
    "errors": "Allowed share of evaluator errors",
    "evaluators": "Pass rate per evaluator",
    "forbid": "Blocking failure classes",
    "issues": "Blocking issue severity",
    "latency_increase": "Maximum latency increase",
    "pass_rate": "Minimum pass rate",
    "require": "Required target versions",
    "reviewers": "Reviewers per item",
    "scope": "Required scope",
    "score": "Minimum score",
    "slices": "Pass rate per slice",
    "tolerance": "Allowed drop from the baseline",
}
"""Apart, since an evaluator or an experiment has some of these keys with another meaning."""
_LONG = {"rubric", "prompt", "system", "conventions", "tests", "prefix", "stdin", "golden"}


class Field(Struct, frozen=True, kw_only=True):
    key: str
    """In the spec."""
    name: str
    """In the form."""
    label: str
    hint: str
    kind: Kind
    required: bool
    common: bool
    """It is shown at once, and not folded away."""
    default: Any
    example: str
    long: bool
    either: bool
    """It takes text and other values alike, so the user says which is meant."""
    structured: bool
    """It is read as YAML until the user says otherwise."""
    choices: list[Any]
    inner: "list[Field]"
    """The options of a mapping. Beside a text, they are its long form."""
    connections: str | None = None
    """The kind of connection that it names."""
    most: float | None = None
    """The largest value of a percentage, as a share."""

    @property
    def is_model(self) -> bool:
        return self.kind == "text" and any(one.key == "connection" for one in self.inner)

    @property
    def names_first(self) -> bool:
        """Whether a text beside its details stands for the first of them."""
        return self.inner[0].required or self.is_model


def fields(schema: Schema, prefix: str, *, besides: frozenset[str] = frozenset()) -> list[Field]:
    """An option is common if it is required, or if the summary names it in backticks.

    If that makes none, up to three are. `besides` are the options that every such plugin has.
    """
    return _fields(schema, schema["$defs"], prefix, besides, 0)


def policy_fields(prefix: str) -> list[Field]:
    every = fields(of(Policy), prefix)
    return [structs.replace(one, label=_POLICY_LABELS.get(one.key, one.label)) for one in every]


def label_of(key: str) -> str:
    words = " ".join(_WORDS.get(word, word) for word in key.split("_") if word) or key
    return _LABELS.get(key) or words[0].upper() + words[1:]


def plainly(text: str) -> str:
    return text.replace("`url`", "URL").replace("`", "")


def summary(about: str) -> str:
    """What an evaluator does, without the names of options that read as ordinary words."""
    about = about.replace("option `value`", "expected option").replace("`any`", "several")
    return plainly(about.replace("`value`", "the expected value"))


def _fields(
    schema: Schema, definitions: Schema, prefix: str, besides: frozenset[str], depth: int
) -> list[Field]:
    options, required = schema["properties"], schema["required"]
    own = [key for key in options if key not in besides]
    named = [key for key in re.findall(r"`(\w+)`", schema["description"]) if key in options]
    common = list(dict.fromkeys([*required, *named])) or own * (len(own) <= 3)
    if "model" in own and "model" not in common:
        common = ["model", *common]
    return [
        _field(key, options[key], definitions, prefix, key in required, key in common, depth)
        for key in dict.fromkeys([*common, *own, *options])
    ]


def _field(
    key: str,
    option: Schema,
    definitions: Schema,
    prefix: str,
    required: bool,
    common: bool,
    depth: int,
) -> Field:
    shapes, name = _shapes(option, definitions), f"{prefix}.{key}"
    kind, either = _kind(shapes, definitions, depth)
    struct = next((shape for shape in shapes if shape.get("properties")), None)
    nested = struct is not None and kind in ("text", "group") and not either
    described = option.get("description") or (struct or {}).get("description", "")
    hint, most = plainly(option.get(HINT) or described), None
    if option.get(INPUT) == "percent":
        each = shapes[0].get("additionalProperties")
        kind, either = ("percents", True) if each else ("percent", False)
        most = (_shapes(each, definitions) if each else shapes)[0].get("maximum")
    default = option.get("default")
    if kind == "check" and not isinstance(default, bool):
        kind = "choice"
    structured = kind == "data" or (either and option.get(INPUT) == "structured")
    return Field(
        key=key,
        name=name,
        label=f"{label_of(prefix.rpartition('.')[2])} name"
        if depth and key == "name"
        else f"{label_of(key)} price"
        if prefix.endswith(".price")
        else label_of(key),
        hint=hint,
        kind=kind,
        required=required,
        common=common,
        default=default,
        example=_example(kind, default, shapes, definitions),
        long=key in _LONG,
        either=either,
        structured=structured,
        choices=[one for shape in shapes for one in _choices(shape)],
        inner=_fields(struct, definitions, name, frozenset(), depth + 1)
        if struct and nested
        else [],
        connections=option.get(CONNECTIONS),
        most=most,
    )


def _shapes(option: Schema, definitions: Schema) -> list[Schema]:
    """What the option may be, null aside."""
    if "$ref" in option:
        return _shapes(definitions[option["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in option:
        return [shape for one in option["anyOf"] for shape in _shapes(one, definitions)]
    return [] if option.get("type") == "null" else [option]


def _kind(shapes: list[Schema], definitions: Schema, depth: int) -> tuple[Kind, bool]:
    """How it is typed, and whether YAML is offered too."""
    types = {shape.get("type", "enum" if "enum" in shape else "any") for shape in shapes}
    grouped = depth < DEEPEST and sum(bool(shape.get("properties")) for shape in shapes) == 1
    if types <= {"enum", "boolean"}:
        return "check" if types == {"boolean"} else "choice", False
    if types <= {"integer", "number", "enum"}:
        return "number", False
    if types == {"string"} or (grouped and len(shapes) == 2 and "string" in types):
        return "text", False
    if types & {"string", "any"}:
        return "text", True
    if len(shapes) > 1:
        return "data", False
    if grouped:
        return "group", False
    (shape,) = shapes
    if (items := shape.get("prefixItems")) and all(one.get("type") == "number" for one in items):
        return "numbers", False
    inside = shape.get("items") or shape.get("additionalProperties") or {}
    if any(one.get("type") == "string" for one in _shapes(inside, definitions)):
        return "lines" if types == {"array"} else "pairs", True
    return "data", False


def _choices(shape: Schema) -> list[Any]:
    return [True, False] if shape.get("type") == "boolean" else list(shape.get("enum", ()))


def _example(kind: Kind, default: Any, shapes: list[Schema], definitions: Schema) -> str:
    """What the empty field shows: its default, or else how to write it."""
    if kind == "lines":
        return ", ".join(map(as_text, default or ())) or "One on each line"
    if kind == "pairs":
        return "name: value"
    if kind == "percents":
        return "name: 90%"
    if kind == "percent":
        return "" if default is None else f"{100 * default:g}"
    if default not in (None, [], {}):
        return f"{default:g}" if isinstance(default, float) else as_text(default)
    items = [one for shape in shapes for one in _shapes(shape.get("items") or {}, definitions)]
    keys: list[str] = next((one["required"] for one in items if one.get("required")), [])
    return f"- {{{', '.join(f'{key}: …' for key in keys)}}}" if keys and kind == "data" else ""
