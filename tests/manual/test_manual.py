"""The manual is whole, its links lead somewhere, and its examples run."""

import json
import re
import runpy
import shlex
from importlib.metadata import entry_points

import click
import jsonschema_rs
import manual
import pytest
import transcripts
from manual import ROOT
from servers import openai_reply, serve

from steelyard.cli import steelyard
from steelyard.core.policy import Policy
from steelyard.core.taxonomy import TARGET_FAILURES
from steelyard.formats.yaml import Document
from steelyard.spec.experiment import Experiment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SANDBOX, SANDBOXED = pytest.mark.needs("bwrap"), ("code-generation", "skills")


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


def test_the_index_lists_every_page():
    index = read("docs/index.md") + "(index.md)"
    assert not [page.name for page in PAGES[1:] if f"({page.name})" not in index]


def test_every_setting_is_listed():
    source = "".join(map(read, (ROOT / "src").rglob("*.py")))
    for_child_processes = {"STEELYARD_GIT_LOGIN", "STEELYARD_SPAN_RELAY"}
    used = set(re.findall(r"\bSTEELYARD_\w+", source)) - for_child_processes
    listed = tuple(re.findall(r"`(STEELYARD_\w+)", read("docs/operations.md")))
    assert not [name for name in used if not name.startswith(listed)]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        linked = page.parent / name if name else page
        assert linked.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(linked), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
            assert anchor in slugs, f"{name}#{anchor}"


def test_the_python_examples_run_as_one_program(project, capfd):
    examples = re.findall(r"```python\n(.*?)```", read("docs/python.md"), re.DOTALL)
    project.write("examples.py", "\n".join(examples))
    runpy.run_path("examples.py")
    assert capfd.readouterr().out.count("regressed") == 2


def test_each_guide_opens_with_a_worked_example():
    table = read("docs/index.md").partition("| Guides |")[2].partition("\n\n")[0]
    guides = re.findall(r"\]\((\S+)\)", table)
    assert len(guides) == 12
    assert not [one for one in guides if "```console" not in read(f"docs/{one}").split("\n## ")[0]]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[SANDBOX] * (page.stem in SANDBOXED))
        for page in PAGES
        if "```console" in read(page)
    ],
)
def test_the_commands_print_what_is_shown(project, monkeypatch, page):
    """Steelyard's commands run in this process, for speed. `.ci/install` uses a real shell."""

    def run(command):
        program, *args = shlex.split(command)
        if program != "steelyard":
            return transcripts.shell(command)
        done = project.cli(*args)
        return done.code, done.out, done.err

    for name, text in re.findall(r"```yaml\n# (\S+\.yaml)\n(.*?)```", read(page), re.DOTALL):
        project.write(name, text)
    with serve(lambda _: openai_reply('{"reason": "It says sorry.", "pass": true}')) as judge:
        monkeypatch.setenv("OPENAI_BASE_URL", judge.url)
        assert transcripts.follow(page, run) >= 2


def test_the_other_commands_have_the_options_that_are_shown():
    blocks = re.findall(r"```sh\n(.*?)```", "".join(map(read, PAGES)), re.DOTALL)
    lines = re.findall(r"^steelyard (.*)", "".join(blocks), re.MULTILINE)
    assert len(lines) > 50
    for line in lines:
        command, words = steelyard, shlex.split(line, comments=True)
        while isinstance(command, click.Group):
            command = command.get_command(None, words.pop(0))
        assert command, line
        known = {name for one in command.params for name in (*one.opts, *one.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known, line


def test_a_transcript_is_held_to_its_lines():
    shown = "PASS  run 0123456789ab ...\n...\n  3 cases\n"
    assert transcripts.fits(shown, "PASS  run ba9876543210 (main)\nmore\n  3 cases\n")
    assert not transcripts.fits(shown, "PASS  run ba9876543210 (main)\n  4 cases\n")
    assert not transcripts.fits(shown, "PASS  run ba9876543210 (main)\n  3 cases\nmore\n")


def as_experiment(page, example):
    """A part of an experiment in its place, or None for the examples of other files."""
    if isinstance(example, list):
        return None if "label" in example[0] else {"evaluators": example}
    (first, *_) = example
    match page.name, first:
        case "datasets.md", "type":
            return {"dataset": example}
        case "files.md", "columns":
            return {"dataset": {"path": "cases.csv", **example}}
        case "knowledge-base.md", "exclude":
            folders = {"docs": "docs", "source": []}
            return {"scenario": {"type": "knowledge_base", **folders, "manifest": example}}
        case "models.md", "model":
            return {"target": {"type": "chat", **example}}
        case "monitoring.md", "service":
            return {"evaluators": example["evaluators"]}
        case ("analysis.md", "buckets") | ("operations.md", "scrape_configs"):
            return None
        case "plugins.md", "name":  # its scenario is not built in; the plugin's own tests run it
            return None
    return example


def test_every_experiment_fits_the_schema():
    validator = jsonschema_rs.validator_for(json.loads(read("docs/experiment.schema.json")))
    rest = {"dataset": "cases.jsonl", "target": "recorded", "evaluators": ["equals"]}
    examples = [
        (page.name, keys)
        for page in PAGES
        for text in re.findall(r"```yaml\n(.*?)```", read(page), re.DOTALL)
        if (keys := as_experiment(page, Document(text, page.name).value))
    ]
    assert len(examples) > 50
    assert not [
        (name, error.message)
        for name, keys in examples
        for error in validator.iter_errors(rest | keys)
    ]
