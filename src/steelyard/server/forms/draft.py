"""An experiment as the wizard's form. The form is the whole state: the server keeps none."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from steelyard.core.errors import BadInput
from steelyard.server.forms import values
from steelyard.server.forms.fields import fields, plainly
from steelyard.server.forms.parts import Part, PartKind, kept, unlisted
from steelyard.server.forms.values import Typed
from steelyard.spec import schema
from steelyard.spec.experiment import Experiment

MOST_EVALUATORS = 100
OTHER = "(other)"
"""The dataset is none of the stored ones, and is written out."""

_PARTS: tuple[PartKind, ...] = ("target", "scenario", "policy")
_APART = {*_PARTS, "name", "evaluators", "library"}
_STORED = re.compile(r"(group:[\w.-]+)|([\w.-]+)(?:@(\d+))?")
_PLACE = re.compile(r"evaluators\[(\d+)\]\.?")
_STEPS = {
    1: re.compile(r"name|replace|target|scenario|top\.(description|variants|race)"),
    2: re.compile(r"(top\.)?dataset|version"),
}


class Draft:
    def __init__(self, typed: Typed) -> None:
        self.typed = typed
        every = fields(schema.of(Experiment), "top")
        self.settings = {field.key: field for field in every if field.key not in _APART}
        self.variants: dict[str, Any] = {}
        with suppress(BadInput):  # it is reported when the settings are read
            given = values.read([self.settings["variants"]], typed).get("variants")
            self.variants = given if isinstance(given, dict) else {}
        varied = {str(key).partition(".")[0] for key in self.variants}
        self.target = Part("target", "target", typed, varied)
        self.scenario = Part("scenario", "scenario", typed, () if self.target.choice else varied)
        self.policy = Part("policy", "policy", typed)
        self.evaluators = [Part("evaluator", name, typed) for name in _evaluators(typed)]

    @classmethod
    def of(cls, spec: Mapping[str, Any], datasets: set[str]) -> "Draft":
        """`datasets` are the stored ones and the groups: any other is written out."""
        keys, typed = dict(spec), Typed()
        for kind in _PARTS:
            typed |= Part.write(kind, kind, keys.pop(kind, None))
        for number, evaluator in enumerate(keys.pop("evaluators", None) or ()):
            typed |= Part.write("evaluator", f"e{number}", evaluator)
        dataset = keys.get("dataset")
        named = _STORED.fullmatch(dataset) if isinstance(dataset, str) else None
        if named and (name := named[1] or named[2]) in datasets:
            typed |= {"dataset": name, f"version.{name}": named[3] or ""}
            del keys["dataset"]
        elif dataset is not None:
            typed["dataset"] = OTHER
        settings = list(cls({}).settings.values())
        return cls(typed | values.write(settings, keys) | kept(settings, keys, "top"))

    @property
    def dataset(self) -> str:
        """The reference to a stored one, if that is the choice."""
        name = self.typed.get("dataset", "")
        version = self.typed.get(f"version.{name}")
        return "" if name == OTHER else f"{name}@{version}" if version else name

    def add(self, choice: str) -> "Draft":
        if not choice:
            raise BadInput("Choose the evaluator to add.", "adding")
        if len(self.evaluators) >= MOST_EVALUATORS:
            raise BadInput(f"The form takes up to {MOST_EVALUATORS} evaluators.", "adding")
        last = max((int(one.name[1:]) for one in self.evaluators), default=-1)
        return Draft({**self.typed, f"e{last + 1}": choice})

    def remove(self, name: str) -> "Draft":
        own = re.compile(rf"{re.escape(name)}($|[.:])")
        return Draft({key: text for key, text in self.typed.items() if not own.match(key)})

    def check(self, step: int) -> None:
        """Refuse what a step lacks, before the next is shown."""
        supplied = bool(self.scenario.choice)
        if step == 1 and not self.own_keys(1).keys() & {"target", "scenario", "variants"}:
            raise BadInput("Choose the target: the application to test.", "target")
        if step == 2 and not (supplied or self.own_keys(2)):
            raise BadInput("Choose a dataset.", "dataset")
        if step == 3:
            self.check_evaluators(supplied=supplied)

    def own_keys(self, step: int) -> dict[str, Any]:
        """What the first or the second step gives to the experiment."""
        if step == 1:
            keys = values.read([self.settings["variants"]], self.typed)
            keys |= {"target": self.target.read(), "scenario": self.scenario.read()}
        elif self.typed.get("dataset") == OTHER:
            keys = values.read([self.settings["dataset"]], self.typed)
        else:
            keys = {"dataset": self.dataset or None}
        return {key: value for key, value in keys.items() if value is not None}

    def check_evaluators(self, *, supplied: bool) -> None:
        """A scenario has `supplied` some of its own."""
        if not (supplied or self.evaluators):
            raise BadInput("Add an evaluator, to judge the outputs.", "adding")

    def read(self, *, whole: bool = True) -> dict[str, Any]:
        """A template need not be `whole`."""
        for step in (1, 2, 3) if whole else ():
            self.check(step)
        written_out = self.typed.get("dataset") == OTHER
        shown = [one for key, one in self.settings.items() if key != "dataset" or written_out]
        settings = values.read(shown, self.typed)
        keys = {
            **unlisted(self.typed, "top"),
            "description": settings.pop("description", None),
            "scenario": self.scenario.read(),
            "dataset": settings.pop("dataset", self.dataset or None),
            "target": self.target.read(),
            "evaluators": [one.read() for one in self.evaluators] or None,
            **settings,
            "policy": self.policy.read(),
        }
        return {key: value for key, value in keys.items() if value is not None}

    def locate(self, error: BadInput) -> tuple[int, str, str]:
        """The step and the control that a complaint is about, and its words for a form."""
        message = error.on_page
        place, _, rest = message.partition(": ")
        control = str(error.option[0]) if error.option else ""
        if (found := _PLACE.match(place)) and int(found[1]) < len(self.evaluators):
            option = place[found.end() :]
            control = f"{self.evaluators[int(found[1])].prefix}.{option}"
            label = self.evaluators[int(found[1])].label(option)
            message = f"Evaluator {int(found[1]) + 1}{option and ', '}{label}: {plainly(rest)}"
        elif not control:
            head, _, option = place.partition(".")
            part = getattr(self, head) if head in _PARTS else None
            control = f"{part.prefix}.{option}" if part else f"top.{place}"
            if part and option and rest:
                message = f"{part.label(option)}: {plainly(rest)}"
        return next((n for n, own in _STEPS.items() if own.match(control)), 3), control, message


def _evaluators(typed: Typed) -> list[str]:
    names = [name for name in typed if re.fullmatch(r"e[0-9]{1,4}", name) and typed[name]]
    if len(names) > MOST_EVALUATORS:
        raise BadInput(f"The form takes up to {MOST_EVALUATORS} evaluators.")
    return sorted(names, key=lambda name: int(name[1:]))
