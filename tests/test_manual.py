"""The manual is whole, its links lead somewhere, and its examples run."""

import re
from importlib.metadata import entry_points

import manual
import pytest
from manual import ROOT

from steelyard.core.policy import Policy
from steelyard.core.taxonomy import TARGET_FAILURES
from steelyard.spec.experiment import Experiment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"```.*?```|`[^`\n]*`", "", read(page), flags=re.DOTALL)


def test_the_command_reference_is_current():
    assert read(manual.PAGE) == manual.page(), "run `make docs`"


def test_every_key_class_and_plugin_is_described():
    everything = "".join(map(read, PAGES))
    points = entry_points()
    plugins = [
        point.name
        for group in points.groups
        if group.startswith("steelyard.")
        for point in points.select(group=group)
    ]
    names = [*Experiment.__struct_fields__, *Policy.__struct_fields__, *TARGET_FAILURES, *plugins]
    assert not [name for name in names if not re.search(rf"(`|type: ){name}\b", everything)]


@pytest.mark.parametrize("kind", ["evaluators", "targets"])
def test_each_evaluator_and_target_has_a_linked_row(kind):
    rows = [row for row in read(f"docs/{kind}.md").split("\n") if row[:1] == "|" and "](" in row]
    listed = {name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[1])}
    assert entry_points(group=f"steelyard.{kind}").names <= listed


def test_the_readme_lists_every_page():
    assert not [page.name for page in PAGES[1:] if f"docs/{page.name}" not in read("README.md")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        linked = page.parent / name if name else page
        assert linked.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(linked), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
            assert anchor in slugs, f"{name}#{anchor}"


def test_the_python_example_runs(project, capfd):
    (example,) = re.findall(r"```python\n(.*?)```", read("docs/python.md"), re.DOTALL)
    exec(example, {})
    assert capfd.readouterr().out.count("regressed") == 2
