"""The CI recipes: their own commands are run, as a CI service would run them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from programs import program
from ruamel.yaml import YAML
from servers import error_reply, serve

ROOT = Path(__file__).resolve().parents[2]
RECIPES = ROOT / "examples/ci"
PRIVATE = "Zanzibar"


def recipe(name):
    return YAML(typ="safe").load(RECIPES / name)


def cases(broken):
    return [
        {
            "id": f"case-{n}",
            "input": f"{PRIVATE} input",
            "expected": f"{PRIVATE} right",
            "output": f"{PRIVATE} {'wrong' if n in broken else 'right'}",
            "slice": "smoke" if n < 2 else "rest",
            "critical": True,
        }
        for n in range(6)
    ]


@pytest.fixture
def repository(project):
    """Its smoke cases still pass, and another critical case has broken."""
    assert project.run(cases(())).code == 0
    (project.folder / "evals").mkdir()
    assert project.cli("baseline", "save", "latest", "evals/baseline.run").code == 0
    shutil.rmtree(project.folder / ".steelyard")
    project.write("evals/cases.jsonl", cases({4}))
    shutil.move(project.folder / "experiment.yaml", project.folder / "evals")
    return project


def shell(script, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"CI": "true", "PATH": path} | variables
    return subprocess.run(["sh", "-ec", script], env=env, capture_output=True, text=True)


def test_actionlint_accepts_the_github_workflow():
    command = [program("actionlint"), RECIPES / "github.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_github_workflow_passes_smoke_cases_and_blocks_the_release(repository):
    workflow = recipe("github.yml")
    steps = {step.get("name"): step.get("run") for step in workflow["jobs"]["gate"]["steps"]}
    smoke, gate = (shell(steps[name], **workflow["env"]) for name in ("Smoke cases", "Full gate"))
    assert shell(steps["Summary"], GITHUB_STEP_SUMMARY="summary.md").returncode == 0
    summary = (repository.folder / "summary.md").read_text()
    assert (smoke.returncode, gate.returncode) == (0, 1)
    assert "smoke" in smoke.stdout.lower()
    assert all("BLOCK" in text and "case-4" in text for text in (gate.stdout, summary))
    assert PRIVATE not in smoke.stdout + smoke.stderr + gate.stdout + gate.stderr + summary


def test_the_gitlab_pipeline_does_the_same(repository):
    pipeline = recipe("gitlab.yml")
    common = pipeline[".steelyard"]
    done = [
        shell("\n".join(pipeline[j]["script"]), **common["variables"]) for j in ("smoke", "gate")
    ]
    assert [one.returncode for one in done] == [0, 1]
    assert "BLOCK" in (repository.folder / common["artifacts"]["paths"][0]).read_text()


def test_no_kind_of_failure_quotes_a_case_in_a_ci_log(project, monkeypatch):
    project.write("checks.py", "def grade(case, output):\n    raise ValueError(output.text)\n")
    evaluators = ["equals", "json", {"type": "python", "function": "checks.py:grade"}]
    project.experiment(cases({1}), evaluators=evaluators)
    assert PRIVATE in project.cli("run", "experiment.yaml").out
    monkeypatch.setenv("CI", "true")
    quiet = project.cli("run", "experiment.yaml", "--markdown", "report.md")
    assert quiet.code == 4 and "case-1" in quiet.out
    assert PRIVATE not in quiet.out + quiet.err + (project.folder / "report.md").read_text()
    assert PRIVATE in project.cli("run", "experiment.yaml", "--case-text").out
    for format in "terminal", "markdown":
        shown = project.cli("show", "--format", format).out
        assert "case-1" in shown and PRIVATE not in shown
        assert PRIVATE in project.cli("show", "--format", format, "--case-text").out


REFUSING = """
def answer(input):
    error = PermissionError(f"refused: {input}")
    error.status_code = 403
    raise error
"""


@pytest.mark.parametrize("kind", ["chat", "python"])
def test_the_reason_for_a_stop_echoes_no_case(project, monkeypatch, kind):
    monkeypatch.setenv("CI", "true")
    project.write("app.py", REFUSING)
    with serve(lambda request: error_reply(403, f"refused: {request.prompt}")) as server:
        model = {"name": "m", "base_url": server.url}
        own = {"model": model} if kind == "chat" else {"function": "app.py:answer"}
        project.experiment(cases(()), target={"type": kind, **own})
        quiet = project.cli("run", "experiment.yaml")
    assert quiet.code == 4 and PRIVATE not in quiet.out + quiet.err
    assert ("403" if kind == "chat" else "PermissionError") in quiet.out
    assert PRIVATE in project.cli("show", "--case-text").out
