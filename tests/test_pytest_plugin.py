"""The pytest plugin, in a separate project that has the built wheel installed."""

import os
import subprocess
from xml.etree import ElementTree

import pytest
from installing import wheel_environment

APP = """
def answer(input):
    with open("calls", "a") as calls:
        calls.write(input + "\\n")
    return "private words" if input.startswith("bad") else "right"

def grade(case, output):
    if case.input == "throws":
        raise ValueError("the evaluator broke")
    return output.text == "right"
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return wheel_environment(tmp_path_factory) / "bin/python"


@pytest.fixture
def session(project, python):
    project.write("app.py", APP)

    def run(inputs, *options, env=None, **keys):
        if inputs is not None:
            spec = {
                "dataset": [{"id": text, "input": text, "expected": "right"} for text in inputs],
                "target": {"type": "python", "function": "app.py:answer"},
                "evaluators": [{"type": "python", "function": "app.py:grade"}],
            }
            project.write("bot.eval.yaml", spec | keys)
        command = [python, "-m", "pytest", "--junitxml=out.xml", *options]
        done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True)
        tests = ElementTree.parse(project.folder / "out.xml").iter("testcase")
        marks = {
            test.get("name"): next((m.tag for m in test if m.tag != "properties"), "passed")
            for test in tests
        }
        return done.returncode, marks, done.stdout

    return run


def calls(project):
    return sorted((project.folder / "calls").read_text().split())


def test_each_case_is_a_test_and_xdist_shares_one_run(project, session):
    inputs = [f"good{n}" for n in range(6)] + ["bad"]
    code, marks, out = session(inputs, "-n", "2")
    assert code == 1, out
    assert marks == {f"case[{text}]": "passed" for text in inputs[:6]} | {
        "case[bad]": "failure",
        "gate": "failure",
    }
    assert calls(project) == sorted(inputs)
    assert len(project.cli("runs", "--json").json) == 1
    assert "BLOCK: bot.eval, run" in out


def test_the_gate_is_the_verdict(session):
    code, marks, out = session(["good", "good2", "bad"], policy={"pass_rate": 0.5})
    assert (code, marks["case[bad]"], marks["gate"]) == (0, "skipped", "passed"), out
    assert "1 xfailed" in out


def test_an_evaluators_fault_is_an_error_and_no_failure(session):
    code, marks, out = session(["good", "throws"])
    assert (code, marks) == (1, {"case[good]": "passed", "case[throws]": "error", "gate": "error"})
    assert "the evaluator broke" in out


def test_chosen_cases_run_alone_and_keep_their_gate(project, session):
    code, marks, out = session(["good", "bad"], "-k", "good", policy={"scope": "full"})
    assert (code, marks) == (1, {"case[good]": "passed", "gate": "failure"})
    assert calls(project) == ["good"] and "a smoke run" in out
    _, marks, _ = session(None, "bot.eval.yaml::case[good]")
    assert marks == {"case[good]": "passed", "gate": "failure"}


def test_a_baseline_gates_and_a_ci_log_quotes_no_case(project, session):
    code, _, out = session(["bad", "good"], "--steelyard-label=main", evaluators=["equals"])
    assert code == 1 and "private words" in out
    code, marks, out = session(None, "--steelyard-baseline=main", "-rx", env={"CI": "true"})
    assert (code, marks["gate"]) == (0, "passed"), out
    assert "private words" not in out + (project.folder / "out.xml").read_text()


def test_an_experiment_in_python_runs_and_a_bad_one_stops_the_session(project, session):
    test = """
from pytest_steelyard import Experiment
test_upper = Experiment(
    dataset=[{"id": "a", "input": "a", "expected": "A"}], target=str.upper, evaluators=["%s"]
)
"""
    project.write("test_bot.py", test % "equals")
    assert session(None)[:2] == (0, {"case[a]": "passed", "gate": "passed"})
    project.write("test_bot.py", test % "eqals")
    code, _, out = session(None)
    assert code == 2 and 'The closest is "equals"' in out


def test_a_project_with_no_experiment_never_imports_steelyard(project, session):
    project.write("experiment.yaml", "costs: money")
    project.write(
        "test_plain.py",
        "import sys\ndef test_it():\n"
        "    assert 'pytest_steelyard' in sys.modules\n"
        "    assert not {'steelyard', 'msgspec'} & set(sys.modules)\n",
    )
    assert session(None)[:2] == (0, {"test_it": "passed"})
