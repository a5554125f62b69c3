"""Each use case, and the least role that may use it."""

import asyncio
import inspect
import io
import json
import shutil

import pytest
from servers import openai_reply, serve

from steelyard import Workspace
from steelyard.service.access import Actor, Forbidden
from steelyard.service.datasets.reading import Upload

ROLES = ("viewer", "reviewer", "editor", "admin")
ROWS = [{"id": n, "input": f"ask {n}", "expected": n, "output": n} for n in "ab"]
SPEC = {"dataset": "qa", "target": {"type": "recorded"}, "evaluators": ["equals"]}


LEAST = {
    "viewer": {
        "get": lambda w: list(w.get("main").cases()),
        "runs": lambda w: w.runs(),
        "history": lambda w: w.history("main"),
        "datasets.all": lambda w: w.datasets.all(),
        "datasets.get": lambda w: w.datasets.get("qa"),
        "datasets.history": lambda w: w.datasets.history("qa"),
        "datasets.cases": lambda w: list(w.datasets.cases("qa")),
        "datasets.case": lambda w: w.datasets.case("qa", "a"),
        "datasets.provenance": lambda w: w.datasets.provenance("qa"),
        "datasets.diff": lambda w: w.datasets.diff("qa", "qa"),
        "datasets.coverage": lambda w: w.datasets.coverage("held"),
        "datasets.download": lambda w: w.datasets.download("qa", "qa.csv", io.BytesIO()),
        "groups.all": lambda w: w.groups.all(),
        "groups.history": lambda w: w.groups.history("g"),
        "golden.by_scenario": lambda w: w.golden.by_scenario(),
        "candidates.find": lambda w: w.candidates.find(),
        "candidates.days": lambda w: w.candidates.days(),
        "holdouts.usage": lambda w: w.holdouts.usage("held"),
        "holdouts.overlap": lambda w: w.holdouts.overlap("qa"),
        "holdouts.warnings": lambda w: w.holdouts.warnings("qa"),
    },
    "reviewer": {
        "approve": lambda w: w.approve("main", "fine"),
        "golden.create": lambda w: w.golden.create("new", "support"),
        "golden.promote": lambda w: w.golden.promote("gold", run="main"),
        "candidates.accept": lambda w: w.candidates.accept([1]),
        "candidates.reject": lambda w: w.candidates.reject([1], "no"),
    },
    "editor": {
        "evaluate": lambda w: w.evaluate(SPEC, dataset=ROWS),
        "aevaluate": lambda w: asyncio.run(w.aevaluate(SPEC)),
        "dry_run": lambda w: w.dry_run(SPEC),
        "regrade: an admin's code, as it was": lambda w: w.regrade("code"),
        "compare": lambda w: w.compare("main", "code"),
        "decide": lambda w: w.decide("main", {"pass_rate": 1}),
        "datasets.import_": lambda w: w.datasets.import_(ROWS, "new"),
        "datasets.preview": lambda w: w.datasets.preview(Upload("a.csv", io.BytesIO(b"input\nq"))),
        "datasets.edit": lambda w: w.datasets.edit("qa", remove=["a"]),
        "datasets.configure": lambda w: w.datasets.configure("qa", purpose="capability"),
        "groups.add": lambda w: w.groups.add("g", "held", "edge"),
        "groups.point": lambda w: w.groups.point("g", "qa@1"),
        "groups.remove": lambda w: w.groups.remove("g", "qa"),
        "candidates.recommend": lambda w: w.candidates.recommend("gold", ROWS, evaluators=["json"]),
        "candidates.catch_up": lambda w: w.candidates.catch_up(evaluators=["equals"]),
        "holdouts.rotate": lambda w: w.holdouts.rotate("held", "qa", cases=["x"]),
    },
    "admin": {
        "approve: in another's name": lambda w: w.approve("main", "fine", by="ada"),
        "save": lambda w: w.save("main", "saved.gz"),
        "evaluate: a file": lambda w: w.evaluate("experiment.yaml"),
        "evaluate: cases in a file": lambda w: w.evaluate(SPEC, dataset="qa.jsonl"),
        "regrade: other code": lambda w: w.regrade("main", evaluators=[CODE]),
        "compare: a file": lambda w: w.compare("main", "code", experiment="code.yaml"),
        "compare: code": lambda w: w.compare(
            "main", "code", experiment=SPEC | {"evaluators": [CODE]}
        ),
        "decide: a file": lambda w: w.decide("main", "experiment.yaml"),
        "datasets.import_: a file": lambda w: w.datasets.import_("qa.jsonl", "new"),
        "datasets.import_: SQL": lambda w: w.datasets.import_(SQL, "new"),
        "datasets.preview: a file": lambda w: w.datasets.preview({"path": "qa.jsonl"}),
        "datasets.edit: a file": lambda w: w.datasets.edit("qa", put="qa.jsonl"),
        "datasets.configure: another's": lambda w: w.datasets.configure("qa", owner="sam"),
        "datasets.sync": lambda w: w.datasets.sync("qa"),
        "datasets.export": lambda w: w.datasets.export("qa", "out.csv"),
        "candidates.recommend: a file": lambda w: w.candidates.recommend("gold", "qa.jsonl"),
        "candidates.catch_up: code": lambda w: w.candidates.catch_up(evaluators=[CODE]),
    },
}
CODE = {"type": "python", "function": "code.py:grade"}
SQL = {"type": "sql", "url": "sqlite://", "query": "SELECT 'q' AS input"}
TABLE = [(role, name) for role, cases in LEAST.items() for name in cases]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    from conftest import Project

    project = Project(tmp_path_factory.mktemp("access"), None)
    project.write("code.py", "def grade(case, output):\n    return True\n")
    admin = Workspace(project.folder / ".steelyard", actor=Actor("ada", "admin"))
    admin.datasets.import_(project.write("qa.jsonl", ROWS), "qa")
    held = [{"id": n, "input": n} for n in "xy"]
    admin.datasets.import_(held, "held", use="release", readers=["sam"])
    admin.evaluate(project.write("experiment.yaml", SPEC), label="main")
    admin.evaluate(project.write("code.yaml", SPEC | {"evaluators": [CODE]}), label="code")
    admin.groups.add("g", "qa")
    admin.candidates.recommend("gold", dataset="qa", scenario="support")
    return project.folder


@pytest.fixture
def sam(made, project):
    shutil.copytree(made, project.folder, dirs_exist_ok=True)
    return lambda role: Workspace(actor=Actor("sam", role))


@pytest.mark.parametrize(("least", "name"), TABLE)
def test_the_least_role(project, sam, least, name):
    before = project.stored()
    for role in ROLES[: ROLES.index(least)]:
        with pytest.raises(Forbidden):
            LEAST[least][name](sam(role))
    assert project.stored() == before
    LEAST[least][name](sam(least))


def test_the_table_has_every_use_case(project):
    def public(thing):
        return [name for name, _ in inspect.getmembers(thing, inspect.ismethod) if name[0] != "_"]

    workspace = Workspace()
    desks = ("datasets", "groups", "golden", "candidates", "holdouts")
    every = {f"{desk}.{name}" for desk in desks for name in public(getattr(workspace, desk))}
    assert every | set(public(workspace)) == {name.partition(":")[0] for _, name in TABLE}


@pytest.mark.parametrize(
    "keys",
    [
        {"target": {"type": "python", "function": "code.py:grade"}},
        {"target": {"type": "command", "command": ["cat"]}},
        {"baseline_target": {"type": "command", "command": ["cat"]}},
        {"target": {"type": "agent", "function": "code.py:grade"}},
        {"target": {"type": "recorded", "path": "qa.jsonl"}},
        {"target": {"type": "chat", "model": "MODEL", "prompt": "file://code.py"}},
        {"target": {"type": "http", "url": "URL", "api_key_env": "SERVER_KEY"}},
        {"target": {"type": "http", "url": "URL", "headers": {"X": "${env:SERVER_KEY}"}}},
        {"evaluators": [{"type": "json_schema", "schema": "experiment.yaml"}]},
        {"evaluators": [{"type": "sandbox", "command": ["echo", "{{ output }}"]}]},
        {"secrets": ["SERVER_KEY"]},
        {"scenario": {"type": "knowledge_base", "docs": "."}},
        {"dataset": SQL},
        {"dataset": {"type": "http", "url": "URL"}},
    ],
    ids=str,
)
def test_only_an_admin_names_code_files_and_secrets(sam, monkeypatch, keys):
    monkeypatch.setenv("SERVER_KEY", "a-key-of-the-server")
    with serve(lambda request: "a") as server, pytest.raises(Forbidden):
        model = json.dumps({"name": "m", "base_url": server.url})
        text = json.dumps(keys).replace('"MODEL"', model).replace("URL", server.url)
        sam("editor").evaluate(SPEC | json.loads(text))
    assert not server.requests


def test_an_editor_may_call_a_model(sam):
    def reply(request):
        return openai_reply('{"reason": "ok", "pass": true}' if "fine" in request.prompt else "a")

    with serve(reply) as server:
        model = {"name": "m", "base_url": server.url}
        judge = {"type": "judge", "rubric": "Is it fine?", "model": model, "repeats": 1}
        target = {"type": "chat", "model": model, "prompt": "{{ input }}"}
        assert sam("editor").evaluate(SPEC, target=target, evaluators=[judge])
