"""A large recorded run is graded on a second core, with the results that one core gives."""

import base64
import os
import random
import subprocess
from io import FileIO
from itertools import count

import msgspec
import pytest

import steelyard
from steelyard.engine.pregrading import pregrader
from steelyard.engine.pregrading.pregrader import Pregrader
from steelyard.engine.runner import Runner
from steelyard.store.runs.evidence import OUTPUTS

SIZE, BATCH, SECRET = 1100, 256, "hunter2-hunter2"
PNG = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n and so on").decode()
EVALUATORS = [
    {"type": "contains", "value": "{{ expected }}"},
    {"type": "regex", "pattern": r"\d", "negate": True, "repeats": 2},
    {"type": "json", "required": False},
]


@pytest.fixture
def pregraded(monkeypatch):
    """The positions that the second process has done. It gets the time to do all that it can."""
    hashed = Pregrader._hashed

    def once_ended(self):
        self._child.stdin.close()
        self._child.wait()
        return hashed(self)

    monkeypatch.setattr(Pregrader, "_hashed", once_ended)
    monkeypatch.setattr(pregrader, "FIRST", BATCH)
    monkeypatch.setattr(pregrader, "_cores", lambda: 2)
    monkeypatch.setenv("THE_KEY", SECRET)
    positions, keep_rows = [], Runner.keep_rows

    def noting(self, run, tables):
        positions.extend(tables[OUTPUTS][0])
        return keep_rows(self, run, tables)

    monkeypatch.setattr(Runner, "keep_rows", noting)
    return positions


def dataset():
    draw = random.Random(7)
    outputs = ["yes", '"yes"', "no", "", "yes\n7", "y\u200bes é", {"a": ["yes"]}, f"yes {SECRET}"]
    return [
        {"id": f"c{n}", "input": "q", "expected": "yes", "output": draw.choice(outputs)}
        | {"critical": draw.random() < 0.1, "context": draw.choice([None, {"b": 1.0, "a": 2**70}])}
        | {"slice": draw.choice([None, "a", ["a", "b"]])}
        for n in range(SIZE)
    ]


def evaluate(cases, **keys):
    spec = {"target": "recorded", "evaluators": EVALUATORS, "secrets": ["THE_KEY"]}
    return steelyard.evaluate(spec | {"dataset": cases}, **keys)


def results(project, run):
    report = msgspec.to_builtins(run.report)
    del report["run"], report["manifest"]["created"]
    return report, project.export(run.id)


@pytest.mark.parametrize(
    ("change", "reached"),
    [({"output": None}, SIZE), ({"output": PNG}, 3 * BATCH)],
    ids=["to the end", "as far as an image"],
)
def test_the_results_are_those_of_one_core(project, pregraded, monkeypatch, change, reached):
    cases = dataset()
    cases[3 * BATCH + 9] |= change
    on_two = evaluate(cases)
    assert pregraded == [n for n in range(reached) if cases[n]["output"] is not None]
    pregraded.clear()
    monkeypatch.setattr(pregrader, "_cores", lambda: 1)
    on_one = evaluate(cases)
    assert not pregraded
    assert results(project, on_two) == results(project, on_one)
    assert SECRET.encode() not in project.stored()


def test_the_run_grades_from_the_end_while_the_process_is_behind(project, pregraded, monkeypatch):
    class Slow(FileIO):
        """It has nothing at every other look."""

        looks = count()

        def read(self, size):
            return super().read(size) if next(self.looks) % 2 else None

    def start(*arguments, **options):
        child = subprocess.Popen(*arguments, **options)
        with child.stdout as pipe:
            child.stdout = Slow(os.dup(pipe.fileno()))
        return child

    monkeypatch.setattr(pregrader, "Popen", start)
    monkeypatch.setattr(pregrader, "FEWEST_TAKEN", 1)
    on_two = evaluate(dataset())
    assert pregraded == list(range(2 * BATCH))
    monkeypatch.setattr(pregrader, "_cores", lambda: 1)
    assert results(project, on_two) == results(project, evaluate(dataset()))


def test_the_marks_in_hand_pair_with_those_that_are_stored(project, pregraded):
    baseline = evaluate(dataset())
    pregraded.clear()
    run = evaluate(dataset(), baseline=baseline.id)
    comparison = run.report.comparison
    assert len(pregraded) == comparison.unchanged_pass + comparison.unchanged_fail == SIZE


def test_a_selection_and_a_resumed_run_take_nothing_from_it(project, pregraded):
    cases = dataset()
    cases[-1]["output"] = None
    assert evaluate(cases, limit=3).report.cases.total == 3
    assert not pregraded
    first = evaluate(cases)
    pregraded.clear()
    again = evaluate(cases, resume=True)
    assert (again.id, again.decision, pregraded) == (first.id, "INVALID", [])
    assert again.report.cases == first.report.cases


@pytest.mark.usefixtures("pregraded")
def test_bad_input_in_the_last_case_stores_nothing_and_leaves_no_process(project, monkeypatch):
    started = []

    def start(*arguments, **options):
        started.append(subprocess.Popen(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(pregrader, "Popen", start)
    cases = dataset()
    del cases[-1]["expected"]
    with pytest.raises(steelyard.BadInput, match=f'in the case "c{SIZE - 1}"'):
        evaluate(cases)
    assert [child.returncode is not None for child in started] == [True]
    assert not (project.folder / ".steelyard").exists()


def test_the_run_does_what_a_process_that_died_left_undone(project, pregraded, monkeypatch):
    whole = evaluate(dataset())
    pregraded.clear()
    monkeypatch.setattr(pregrader, "_MAIN", "raise MemoryError")
    assert results(project, evaluate(dataset())) == results(project, whole)
    assert not pregraded
