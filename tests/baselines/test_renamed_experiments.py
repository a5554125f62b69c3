"""Whose run a label names when experiments share it or change names: here and on a server alike."""

import subprocess
import sys
from pathlib import Path

import pytest
from runs import BLOCK, PASS, cases

from steelyard import Workspace, evaluate

GOOD, BAD = cases("+" * 9), cases("+" + "-" * 9)
LAX = {"policy": {"pass_rate": 0}}
RECORDED = {"target": "recorded", "evaluators": ["equals"]}
OTHER = {"type": "recorded", "field": "other"}


@pytest.fixture(params=["local", "server"])
def anywhere(request, project, monkeypatch):
    if request.param == "server":
        team = request.getfixturevalue("site").project()
        monkeypatch.setenv("STEELYARD_URL", team.site.url)
        monkeypatch.setenv("STEELYARD_PROJECT", team.name)
        monkeypatch.setenv("STEELYARD_TOKEN", team.token("editor"))
    monkeypatch.setenv("STEELYARD_HOME", str(project.folder / ".steelyard"))


def run(project, file, name, rows, *options, **spec):
    project.write(file, {"name": name, "dataset": rows, **RECORDED, **spec})
    return project.cli("run", file, "--json", *(options or ("--label", "main")))


def against(result):
    return (result.json["comparison"] or {}).get("baseline")


def clone(project, folder, url):
    """As CI has it: with no history, in a folder of any name."""
    for command in (["init", "-q"], ["remote", "add", "origin", url]):
        (project.folder / folder).mkdir(exist_ok=True)
        subprocess.run(["git", *command], cwd=folder, check=True)


def test_renamed_and_edited_at_once_and_then_named_as_before(project, anywhere):
    first = run(project, "e.yaml", "old", cases("+" * 3 + "-" * 6)).json["run"]
    edited = [row | {"expected": "no"} for row in BAD]
    for _ in range(2):
        held = run(project, "e.yaml", "new", edited, **LAX)
        assert held.code != PASS and against(held) == first
        assert any('"old", taken as a former name' in note for note in held.json["notes"])
    better = run(project, "e.yaml", "new", GOOD).json["run"]
    for how in ("--baseline", "--label"):
        back = run(project, "e.yaml", "old", cases("+" * 3 + "-" * 6), how, "main")
        assert (back.code, against(back)) == (BLOCK, better)


@pytest.mark.needs("git")
def test_moved_in_another_clone_and_not_mistaken_in_another_repository(project, anywhere):
    clone(project, "one", "git@git.example.com:team/Shop.git")
    clone(project, "two", "https://ci:made-up-token@git.example.com/fork/shop")
    clone(project, "other", "https://git.example.com/team/search.git")
    first = run(project, "one/evals/e.yaml", "old", GOOD).json["run"]
    assert against(run(project, "other/evals/e.yaml", "search", GOOD)) is None
    moved = run(project, "two/checks/new.yaml", "new", BAD, evaluators=["contains"], **LAX)
    assert (moved.code, against(moved)) == (BLOCK, first)
    assert "made-up-token" not in moved.out


def test_experiments_that_differ_only_in_name_stay_apart(project, anywhere):
    eu = run(project, "eu.yaml", "eu", GOOD).json["run"]
    us = run(project, "us.yaml", "us", GOOD)
    assert against(us) is None
    Path("us.yaml").unlink()  # as on a branch from before it was added
    assert against(run(project, "eu.yaml", "eu", GOOD)) == eu
    unrelated = [row | {"input": f"other {row['id']}"} for row in GOOD]
    assert against(run(project, "search.yaml", "search", unrelated)) is None


def test_a_name_is_taken_over_once_and_ones_own_file_comes_first(project):
    run(project, "old.yaml", "old", GOOD)
    Path("old.yaml").unlink()
    new = run(project, "new.yaml", "new", GOOD).json["run"]
    assert against(run(project, "other.yaml", "other", GOOD)) is None
    Path("other.yaml").unlink()
    assert against(run(project, "new.yaml", "newer", GOOD)) == new


def test_one_generated_file_can_hold_two_experiments(project):
    strong = run(project, "e.yaml", "strong", GOOD).json["run"]
    weak = run(project, "e.yaml", "weak", BAD[:9]).json["run"]
    project.cli("baseline", "approve", weak, "--reason", "Another experiment.")
    worse = run(project, "e.yaml", "strong", BAD[:9])
    assert (worse.code, against(worse)) == (BLOCK, strong)
    third = run(project, "e.yaml", "third", BAD[:9], "--label", "main", "--baseline", "none").json
    assert against(run(project, "e.yaml", "third", BAD[:9])) == third["run"]
    assert against(run(project, "e.yaml", "weak", BAD[:9])) == weak


def test_with_no_file_a_new_name_is_gated_whatever_else_changed(project, anywhere):
    def baseline(name, rows, **spec):
        found = evaluate(name=name, dataset=rows, label="main", **RECORDED | LAX | spec)
        return found.id, found.report.comparison and found.report.comparison.baseline

    first, _ = baseline("old", GOOD)
    other = {"target": OTHER, "evaluators": ["contains"]}
    assert baseline("small", cases("+" * 9, other="no"), **other)[1] == first
    small, _ = baseline("small", BAD, baseline="none")
    assert baseline("small", BAD)[1] == small
    assert baseline("new", BAD)[1] == first  # the stronger of the two, though it is the older
    twin, taken_for = baseline("twin", GOOD)
    assert (taken_for, baseline("old", GOOD)[1]) == (first, first)
    assert baseline("twin", GOOD)[1] == twin


def test_the_label_of_an_experiment_that_was_taken_for_another_is_its_own_run(project):
    def go(name, **keys):
        return evaluate(name=name, dataset=GOOD, **RECORDED, **keys)

    _, twin, _ = (go(name, label="main") for name in ("old", "twin", "old"))
    assert Workspace().compare("main", go("twin")).report.comparison.baseline == twin.id


SCRIPT = """
from steelyard import Workspace, evaluate

def passing(count):
    return lambda input: "yes" if int(input) < count else "no"

ROWS = [{"input": str(n), "expected": "yes"} for n in range(9)]
KEYS = {"dataset": ROWS, "evaluators": ["equals"], "policy": {"pass_rate": 0}, "trials": 1}

def go(**counts):
    for name, count in counts.items():
        run = evaluate(name=name, target=passing(count), label="main", **KEYS)
        against = run.report.comparison and Workspace().get(run.report.comparison.baseline)
        print(f"{name}:{run.decision}:{against.report.experiment if against else ''}")
"""


def script(project, calls, *options, file="evals.py", typed=""):
    project.write(file, f"{SCRIPT}\n{calls}\n")
    command = [sys.executable, *options, file]
    return subprocess.check_output(command, input=typed, text=True).split()


def test_a_script_holds_several_experiments_in_any_order(project, anywhere):
    assert script(project, "go(big=9, small=1)") == ["big:PASS:", "small:PASS:"]
    added = "go(tiny=0, twin=9, big=9, small=1)"
    own = ["big:PASS:big", "small:PASS:small"]
    assert script(project, added) == ["tiny:BLOCK:big", "twin:PASS:big", *own]
    assert script(project, "go(tiny=1, twin=9, small=1, large=1)") == [
        "tiny:PASS:",
        "twin:PASS:twin",
        "small:PASS:small",
        "large:BLOCK:big",
    ]


def test_another_script_is_another_experiment_while_it_exists(project):
    script(project, "go(old=9)")
    assert script(project, "go(other=1)", file="other.py") == ["other:PASS:"]
    Path("evals.py").unlink()
    assert script(project, "go(new=1)", file="new.py") == ["new:BLOCK:old"]


def test_a_process_that_outlasts_an_edit_of_its_script_may_have_renamed(project):
    calls = "import os; go(old=9); os.utime(__file__, (0, 0)); go(new=1)"
    assert script(project, calls) == ["old:PASS:", "new:BLOCK:old"]


def test_a_new_name_at_the_prompt_is_a_rename(project):
    assert script(project, "", "-i", typed="go(old=9)\ngo(new=1)\n")[-1] == "new:BLOCK:old"


def test_pytest_knows_the_experiments_of_a_file(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "pytest_steelyard")

    def session(*options, **counts):
        lines = [f"{n} = Experiment(target=passing({at}), **KEYS)" for n, at in counts.items()]
        imports = "from pytest_steelyard import Experiment"
        project.write("test_evals.py", "\n".join([SCRIPT, imports, *lines]))
        command = [sys.executable, "-B", "-m", "pytest", "--assert=plain", "--tb=no", *options]
        done = subprocess.run([*command, "--steelyard-label", "main"], capture_output=True)
        last = Workspace().runs()[0]
        return done.returncode, last.baseline and Workspace().get(last.baseline).report.experiment

    assert session(test_old=4) == (0, None)
    assert session("test_evals.py::test_small", test_small=1, test_old=4) == (0, None)
    assert session("-k", "test_new", test_small=1, test_new=9) == (0, "test_old")
    assert session("-k", "test_old", test_small=1, test_old=2) == (1, "test_new")


def test_a_stored_experiment_keeps_its_baselines_and_takes_no_others(project):
    workspace, spec = Workspace(), {"dataset": GOOD, **RECORDED}
    for name in ("eu", "us"):
        workspace.library.save("experiment", name, spec)
        last = evaluate({"use": name}, label="main")
        assert last.report.comparison is None
    workspace.approve(last, "Released.")
    for name in ("us", "its own"):  # a copy, whose name is then put right
        workspace.library.save("experiment", "copy", spec | {"name": name})
    assert workspace.runs(experiment="its own") == []
    for name in ("usa", "us"):
        workspace.library.save("experiment", "us", spec | {"name": name, "dataset": BAD} | LAX)
        assert evaluate({"use": "us"}).report.comparison.baseline == last.id
    workspace.library.archive("experiment", "us")
    assert evaluate({"use": "copy"}, label="main").report.comparison.baseline == last.id


def test_a_file_is_known_when_it_runs_a_variant_or_starts_from_the_library(project):
    Workspace().library.save("experiment", "base", {"dataset": GOOD, **RECORDED})
    project.write("stored.yaml", {"name": "stored", "use": "base"})
    assert evaluate("stored.yaml", label="main").report.comparison is None
    options, variants = ("--label", "main", "--variant", "output"), {"field": ["output", "id"]}
    assert against(run(project, "varied.yaml", "varied", GOOD, *options, variants=variants)) is None
    assert against(run(project, "plain.yaml", "plain", GOOD)) is None


def test_a_label_is_saved_only_while_it_is_one_experiments(project):
    def saved():
        return project.cli("baseline", "save", "main", "main.run").code == 0

    run(project, "a.yaml", "a", GOOD)
    assert run(project, "a.yaml", "abandoned", BAD).code == BLOCK
    run(project, "a.yaml", "a", GOOD)
    assert saved()
    run(project, "b.yaml", "b", GOOD, "--label", "main", "--baseline", "main")
    run(project, "a.yaml", "a", GOOD)
    assert not saved()
