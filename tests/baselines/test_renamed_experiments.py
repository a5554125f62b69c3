"""Whose run a label names when experiments share it or change names: here and on a server alike."""

import subprocess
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


def test_with_no_file_a_new_name_has_the_same_target_and_evaluators(project, anywhere):
    def baseline(name, rows, **spec):
        found = evaluate(name=name, dataset=rows, label="main", **RECORDED | spec)
        return found.id, found.report.comparison and found.report.comparison.baseline

    first, _ = baseline("old", GOOD)
    assert baseline("new", BAD, **LAX)[1] == first
    assert baseline("tone", GOOD, evaluators=["contains"])[1] is None
    assert baseline("small", cases("+" * 9, other="no"), target=OTHER)[1] is None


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
