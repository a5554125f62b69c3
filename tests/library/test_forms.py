"""Any plugin's options become fields, and come back from them as they were meant."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Struct

from steelyard import Actor, BadInput, Evaluator
from steelyard.core.values import canonical
from steelyard.formats.yaml import Document
from steelyard.formats.yaml_writing import as_yaml
from steelyard.server.forms import values
from steelyard.server.forms.draft import Draft
from steelyard.server.forms.fields import fields
from steelyard.server.forms.parts import Part
from steelyard.service.library.choices import offers
from steelyard.spec import schema

ROOT = Path(__file__).resolve().parents[2]


class Place(Struct):
    name: str
    depth: int = 1
    within: "Place | None" = None


class Odd(Evaluator, kw_only=True):
    """Has a `text`, and one option of every shape."""

    count: int
    text: str | None = None
    """Any words."""
    anything: Any = None
    lines: list[str] = []
    pairs: dict[str, str] = {}
    mode: Literal["1", "no"] = "1"
    maybe: bool | None = None
    place: str | Place | None = None
    mixed: int | list[int] | None = None


ODD = fields(schema.of(Odd), "o", besides=frozenset(Evaluator.__struct_fields__))
TRICKY = ["007", "1e3", "no", "null", "~", "a: b", "- x", "{{ input }}", " a ", "", "#", "a\r\nb"]
TEXTS = st.sampled_from(TRICKY) | st.text(max_size=8)
PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=5,
)
SPECS = st.fixed_dictionaries(
    {"count": st.integers()},
    optional={
        "text": st.none() | TEXTS,
        "anything": PLAIN,
        "lines": st.lists(TEXTS, max_size=3),
        "pairs": st.dictionaries(TEXTS, TEXTS, max_size=3),
        "mode": st.sampled_from(["1", "no"]),
        "maybe": st.none() | st.booleans(),
        "place": TEXTS | st.fixed_dictionaries({"name": TEXTS}, optional={"depth": st.integers()}),
        "scale": st.lists(st.floats(-9, 9), min_size=2, max_size=2),
        "negate": st.just(True),
        "required": st.just(False),
    },
)


def read(**typed):
    named = {"o." + name.replace("__", ".").replace("_as", ":as"): v for name, v in typed.items()}
    return values.read(ODD, {"o.count": "1"} | named)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(SPECS)
def test_a_spec_survives_its_form_and_a_browsers_line_ends(spec):
    sent = {name: text.replace("\n", "\r\n") for name, text in values.write(ODD, spec).items()}
    assert canonical(values.read(ODD, values.typed_in(sent))) == canonical(spec)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(PLAIN)
def test_written_yaml_reads_back(value):
    assert canonical(Document(as_yaml({"a": value}), "").value) == canonical({"a": value})


def test_common_options_come_first_with_their_hints():
    assert [(one.label, one.hint) for one in ODD if one.common] == [
        ("Count", ""),
        ("Text", "Any words."),
    ]
    assert [one.key for one in ODD[:3]] == ["count", "text", "anything"]


@pytest.mark.parametrize("text", ["007", "1.10", "true", "a: b", "[1]", "{{ expected }}", " "])
def test_text_stays_text_unless_the_user_says_otherwise(text):
    assert read(text=text, anything=text) == {"count": 1, "text": text, "anything": text}


def test_each_shape_is_read():
    typed = {"anything": "[1, no]", "anything_as": "yaml", "lines": "007\n\n b ", "mode": "1"}
    assert read(**typed, pairs="no: 1.10\nurl: http://a", scale="1 to 5", maybe="false") == {
        "count": 1,
        "anything": [1, "no"],
        "lines": ["007", "b"],
        "pairs": {"no": "1.10", "url": "http://a"},
        "mode": "1",
        "maybe": False,
        "scale": [1, 5],
    }
    assert read(place="here", place__depth="2")["place"] == {"name": "here", "depth": 2}


@pytest.mark.parametrize(
    ("typed", "said", "control"),
    [
        ({"count": ""}, "Count is required", "o.count"),
        ({"count": "1,5"}, "not a number", "o.count"),
        ({"count": "nan"}, "not a number", "o.count"),
        ({"count": "1e999"}, "not a number", "o.count"),
        ({"pairs": "secret"}, "line 1 needs a name", "o.pairs"),
        ({"pairs": "a: 1\na: 2"}, "given twice", "o.pairs"),
        ({"mode": "yes"}, "not one of", "o.mode"),
        ({"anything": "[a", "anything_as": "yaml"}, "read as Text", "o.anything"),
        ({"place": "a:b", "place__depth": "2"}, "either this or its details", "o.place"),
        ({"place__depth": "2"}, "Place name is required", "o.place.name"),
    ],
)
def test_a_complaint_names_its_control(typed, said, control):
    with pytest.raises(BadInput, match=said) as refused:
        read(**typed)
    assert refused.value.option == (control,)


@pytest.mark.parametrize("kind", ["target", "evaluator", "scenario"])
def test_every_installed_type_has_a_form_of_all_its_options(kind):
    for name, plugin in schema.plugins(kind).items():
        listed = Part(kind, "part", {"part": f"type:{name}"}).fields
        assert len(listed) == len(plugin.__struct_fields__)


def test_editing_an_experiment_drops_nothing():
    spec = {
        "name": "Its own name",
        "dataset": ["a@2", {"path": "b.csv"}],
        "target": {"type": "python", "function": "a.py:b", "paths_from": "/srv"},
        "baseline_target": {"use": "old@1"},
        "evaluators": [{"use": "tone@2", "required": True}, {"type": "equals", "value": 7}],
        "miners": [{"type": "rules"}],
        "budget": {"calls": 5},
        "policy": {"slices": {"1": 0.5}, "calibration": {"kappa": 0.6}, "confirm": False},
    }
    assert Draft.of(spec, {"a"}).read() == spec
    assert Draft.of(spec | {"dataset": "a@2"}, {"a"}).read()["dataset"] == "a@2"


def rates(**typed):
    return Part("policy", "p", {f"p.{key}": text for key, text in typed.items()}).read()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(0, 1))
def test_a_rate_survives_being_a_percentage(share):
    policy = {"pass_rate": share, "slices": {"a": share}, "cost_increase": 7 * share}
    assert Part("policy", "p", Part.write("policy", "p", policy)).read() == policy


def test_rates_are_typed_as_percentages_and_a_share_is_not_mistaken_for_one():
    assert rates(pass_rate="57", errors="0.5 %", slices="a: 90\nb: 7%", cost_increase="150") == {
        "pass_rate": 0.57,
        "errors": 0.005,
        "slices": {"a": 0.9, "b": 0.07},
        "cost_increase": 1.5,
    }
    for text, said in [
        ("0.9", "type 90 for"),
        ("1", "type 100"),
        ("101", "to 100%"),
        ("x", "not a"),
    ]:
        for typed in ({"pass_rate": text}, {"slices": f"a: {text}"}):
            with pytest.raises(BadInput, match=said):
                rates(**typed)


def test_every_built_in_evaluator_has_its_own_title_and_a_category():
    every = offers(Actor.local(), "evaluator")
    assert len({one.title for one in every}) == len(every)
    assert [one.name for one in every if one.title == one.name or one.category == "Other"] == []


OUTSIDE = """
import sys, jsonschema_rs, pathlib
from steelyard import Actor
from steelyard.formats.yaml import Document
from steelyard.server.forms.parts import Part
from steelyard.service.library.choices import offers
from steelyard.spec import schema

keys = Document(pathlib.Path(sys.argv[1]).read_text(), "").value
assert jsonschema_rs.is_valid(schema.experiment(), keys)
assert not jsonschema_rs.is_valid(schema.experiment(built_in=True), keys)
part = Part("evaluator", "e0", {"e0": "type:glossary", "e0.glossary.terms": "no: non"})
assert part.read() == {"type": "glossary", "terms": {"no": "non"}}
assert [one.label for one in part.fields if one.common] == ["Terms"]
for role in ("editor", "admin"):
    named = {one.name: one for one in offers(Actor("a", role), "evaluator")}
    assert "broken" not in named and named["equals"].title != "Ours"
    assert named["declared"].allowed and named["derived"].allowed == (role == "admin")
    assert (named["derived"].title, named["derived"].category) == ("derived", "Expected answer")
    assert (named["declared"].title, named["declared"].category) == ("Ours", "Legal")
    print(named["glossary"].allowed, named["glossary"].about)
"""


def test_an_outside_plugin_appears_by_itself_and_a_broken_one_spoils_nothing(tmp_path):
    package = shutil.copytree(
        ROOT / "examples/plugin/steelyard_glossary", tmp_path / "steelyard_glossary"
    )
    (info := tmp_path / "steelyard_glossary-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: steelyard-glossary\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[steelyard.evaluators]\nglossary = steelyard_glossary:Glossary\nbroken = absent:Thing\n"
        "declared = derived:Declared\nderived = derived:Derived\nequals = derived:Declared\n"
        "[steelyard.scenarios]\ntranslation = steelyard_glossary:Translation\n"
    )
    (tmp_path / "derived.py").write_text(
        "from steelyard.evaluators import Equals\n"
        "class Derived(Equals): pass\nclass Declared(Equals):\n"
        "    needs_admin, display_name, category = False, 'Ours', 'Legal'\n"
    )
    command = [sys.executable, "-c", OUTSIDE, package / "template/experiment.yaml"]
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    about = "Pass when each term in the input has its agreed translation in the output."
    assert done.stdout.splitlines() == [f"False {about}", f"True {about}"], done.stderr
    assert '"broken" is left out' in done.stderr
