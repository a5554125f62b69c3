"""One target, evaluator, scenario or policy in a form: a stored one, or a type and its options."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from msgspec import structs

from steelyard.core.errors import BadInput, closest
from steelyard.core.plugins import Application, Evaluator
from steelyard.core.policy import Policy
from steelyard.core.values import excerpt
from steelyard.formats.yaml import Document
from steelyard.formats.yaml_writing import as_yaml
from steelyard.server.forms import values
from steelyard.server.forms.fields import Field, fields, plainly, policy_fields, summary
from steelyard.server.forms.values import Typed
from steelyard.spec import schema

PartKind = Literal["target", "evaluator", "scenario", "policy"]

_SHARED = {"target": Application.__struct_fields__, "evaluator": Evaluator.__struct_fields__}


class Part:
    """Its choice is the control `name`: `use:NAME`, `type:NAME`, or nothing.

    Each type has controls of its own, so a look at another type loses nothing.
    """

    def __init__(
        self, kind: PartKind, name: str, typed: Typed, varied: Collection[str] = ()
    ) -> None:
        """The `varied` options get their values from the experiment's variants."""
        self.kind, self.name, self._typed = kind, name, typed
        self.choice = typed.get(name, "")
        how, _, named = self.choice.partition(":")
        self.stored, self.type = (named if how == one else "" for one in ("use", "type"))
        self.prefix = f"{name}.{self.type}" if self.type else name
        self.about, self.title = "", self.stored or self.type
        self.fields: list[Field] = []
        if self.stored:
            self.fields = _beside_use(name) if kind == "evaluator" else []
        elif kind == "policy":
            self.fields = policy_fields(self.prefix)
            self.about = "Rules that a run must meet, on top of the comparison with its baseline."
        elif struct := self._struct():
            described, shared = schema.of(struct), frozenset(_SHARED.get(kind, ()))
            self.about = (summary if kind == "evaluator" else plainly)(described["description"])
            self.title = schema.title(kind, self.type)
            self.fields = [
                structs.replace(one, required=False, hint="Set by the variants.")
                if one.key in varied
                else one
                for one in fields(described, self.prefix, besides=shared)
            ]

    def label(self, option: str) -> str:
        """What the form calls an option. One that is deeper inside keeps its path."""
        return next((one.label for one in self.fields if one.key == option), option)

    def ask_in_place_of_expected(self) -> None:
        """For a production rule: unfold the options that stand in for an expected answer."""
        options = getattr(self._struct(), "without_expected", {})
        self.fields = [
            structs.replace(one, common=True) if one.key in options else one for one in self.fields
        ]
        if labels := [f"“{self.label(key)}”" for key, value in options.items() if value == ""]:
            self.about += f" A trace has no expected answer, so fill in {' or '.join(labels)}."

    def in_place_of_expected(self) -> Typed:
        """Those of these options that the type fills in itself."""
        options = getattr(self._struct(), "without_expected", {})
        return values.write(self.fields, {key: one for key, one in options.items() if one != ""})

    def read(self) -> dict[str, Any] | None:
        options = values.read(self.fields, self._typed) | unlisted(self._typed, self.prefix)
        if self.stored:
            return {"use": self.stored, **options}
        if self.kind == "policy":
            return options or None
        if not self.choice:
            return options or None
        if self._struct() is None:
            near = closest(self.type, schema.plugins(self.kind))
            raise BadInput(f"No {self.kind} is called {excerpt(self.type)}. {near}", self.name)
        return {"type": self.type, **options}

    @classmethod
    def write(cls, kind: PartKind, name: str, spec: Any) -> Typed:
        if spec is None:
            return {}
        options = dict(spec) if isinstance(spec, Mapping) else {"type": spec}
        how = next((key for key in ("use", "type") if key in options), None)
        typed = {name: f"{how}:{options.pop(how)}" if how else ""}
        part = cls(kind, name, typed)
        return typed | values.write(part.fields, options) | kept(part.fields, options, part.prefix)

    def _struct(self) -> type | None:
        return Policy if self.kind == "policy" else schema.plugins(self.kind).get(self.type)


def kept(listed: list[Field], spec: Mapping[str, Any], prefix: str) -> Typed:
    """Keys that have no control ride along unseen, so that editing drops none."""
    known = {field.key for field in listed}
    rest = {key: value for key, value in spec.items() if key not in known}
    return {f"{prefix}:rest": as_yaml(rest)} if rest else {}


def unlisted(typed: Typed, prefix: str) -> dict[str, Any]:
    rest = Document(typed.get(f"{prefix}:rest", ""), prefix).value
    return rest if isinstance(rest, dict) else {}


def _beside_use(prefix: str) -> list[Field]:
    """The defaults are the stored evaluator's own, so none is shown or assumed."""
    return [
        structs.replace(
            field,
            kind="choice" if field.kind == "check" else field.kind,
            default=None,
            example="As saved",
            common=False,
        )
        for field in fields(schema.of(Evaluator), prefix)
        if field.key in schema.BESIDE_USE
    ]
