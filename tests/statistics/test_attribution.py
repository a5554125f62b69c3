"""Why the score moved: in simulation, and through the command line."""

import json
import re
from random import Random

import pytest
from pytest import approx
from servers import openai_reply, serve
from simulations import CAUSES, CHECK, causes_named, results
from worlds import slack

from steelyard.analysis.gate.attribution import WITNESSES, attribute, reproduced, witnesses
from steelyard.analysis.gate.comparison import pair

RUNS = 100


def test_worked_example():
    triples = {(0.84, 0.7, 0.89): 25, (0.84, 0.7, 0.49): 25}
    options = {"cases_changed": True, "drift": False, "regraded": True, "seed": 0}
    found = attribute(triples, (0.85, 60), (0.62, 60), **options)
    assert (found.total, found.judge, found.target, found.dataset) == approx(
        (-2.3, -1.4, -0.1, -0.8)
    )
    assert found.causes == ["judge", "dataset"]


@pytest.mark.parametrize(("samples", "effect"), [(3, 0.5), (1, 1)])
@pytest.mark.parametrize("truth", CAUSES, ids=str)
def test_exactly_the_right_causes_are_named(truth, samples, effect):
    named = causes_named(truth, 100, samples, effect, RUNS)
    assert named[truth] >= 0.95 - slack(0.95, RUNS)
    if truth == ("judge",):
        blamed = sum(share for causes, share in named.items() if "target" in causes)
        assert blamed <= 0.03 + slack(0.03, RUNS)


@pytest.mark.parametrize(("again", "cleared"), [(0, True), (1, True), (2, False)])
def test_a_few_fallen_cases_clear_the_judge_only_if_their_old_outputs_still_pass(again, cleared):
    old, new = (results(CHECK, [[n >= failed] for n in range(100)]) for failed in (10, 50))
    cases = witnesses(pair(old, new), seed=0)
    assert len(cases) == WITNESSES and all(10 <= after.position < 50 for _, after in cases)
    assert reproduced(cases, results(CHECK, [[n >= again] for n in range(WITNESSES)])) == cleared
    assert not reproduced(cases, results(CHECK, [["error"]] + [[True]] * (WITNESSES - 1)))


@pytest.fixture
def release(project):
    """Gates a change against a baseline. Outputs state their quality, to a noisy judge."""

    def cases(name, numbers, loss=0):
        quality = {n: Random(n).uniform(7, 9) + Random(f"{name}{n}").gauss(0, 0.3) for n in numbers}
        lost = {n: loss + 4 * (n >= 100) for n in numbers}
        return [
            {"id": n, "input": str(n), "output": f"quality {quality[n] - lost[n]:.2f}"}
            for n in numbers
        ]

    with serve(None) as server:

        def run(name, numbers, rubric, loss, drift, *args):
            def judge(request):
                if not (said := re.search(r"quality (\S+)", request.prompt)):  # a control output
                    return openai_reply(json.dumps({"reason": "Rude.", "score": 0}))
                score = float(said[1]) - drift
                score += Random(name + request.prompt).gauss(0, 0.3) - ("strict" in request.prompt)
                return openai_reply(json.dumps({"reason": "Read.", "score": min(10, score)}))

            server.handler = judge
            model = {"name": "judge", "base_url": server.url}
            evaluator = {"type": "judge", "model": model, "rubric": rubric, "scale": [0, 10]}
            evaluators = [evaluator | {"threshold": 1, "repeats": 1}]
            return project.run(
                cases(name, numbers, loss), *args, evaluators=evaluators, seed=0
            ).json

        def change(numbers=range(40), rubric="It helps.", loss=0, drift=0):
            baseline = run("old", range(40), "It helps.", 0, 0)["run"]
            return run("new", numbers, rubric, loss, drift, "--baseline", baseline)

        yield change


@pytest.mark.parametrize(
    ("change", "shifts", "decision"),
    [
        ({}, {}, "PASS"),
        ({"loss": 1}, {"target": -1}, "BLOCK"),
        ({"rubric": "It helps, by a strict measure."}, {"judge": -1}, "PASS"),
        ({"drift": 1}, {"judge": -1}, "PASS"),
        ({"drift": 1, "loss": 1}, {"target": -1, "judge": -1}, "BLOCK"),
        ({"numbers": [*range(40), *range(100, 110)]}, {"dataset": -0.8}, "PASS"),
        ({"numbers": [*range(30), *range(100, 110)]}, {"dataset": -1}, "REVIEW"),
    ],
    ids=["nothing", "target", "rubric", "drift", "drift and target", "added", "swapped"],
)
def test_the_command_line_names_the_cause(release, change, shifts, decision):
    report = release(**change)
    found = report["comparison"]["attribution"]
    assert (found["causes"], report["decision"]) == ([*shifts], decision)
    assert found["silent_drift"] == ("drift" in change)
    parts = {name: found[name] for name in ("target", "judge", "dataset")}
    assert parts == approx(dict.fromkeys(parts, 0) | shifts, abs=0.25)
    assert sum(parts.values()) == approx(found["total"])
    assert ("within noise" in found["explanation"]) == (not shifts)
