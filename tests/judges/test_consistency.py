"""Confidence and consistency, measured on demand."""

import json
from collections import defaultdict
from itertools import count, cycle

import pytest
from servers import error_reply, openai_reply, serve

from steelyard import Evaluator, Scenario, Workspace

BAD_INPUT, INVALID = 2, 4
CASES = [{"id": f"c{n}", "input": f"q{n}", "expected": "yes", "output": "no"} for n in range(4)]


def experiment(project, server, **keys):
    target, judge = ({"name": name, "base_url": server.url} for name in ("target", "judge"))
    return project.experiment(
        CASES,
        target={"type": "chat", "model": target, "prompt": "{{ input }}"},
        evaluators=[{"type": "judge", "model": judge, "rubric": "It says yes."}],
        **keys,
    )


def models(answers, verdicts=None):
    """The target cycles through its answers. The judge does through its verdicts, or is right."""
    target, judge = defaultdict(lambda: cycle(answers)), defaultdict(lambda: cycle(verdicts))

    def reply(request):
        if request.json["model"] == "target":
            return openai_reply(next(target[request.prompt]))
        passed = next(judge[request.prompt]) if verdicts else "\nno\n" not in request.prompt
        return openai_reply(json.dumps({"reason": "So.", "pass": passed}))

    return reply


def measure(project, *args):
    return project.cli("consistency", "experiment.yaml", *args)


@pytest.mark.parametrize(
    ("answers", "verdicts", "confidence", "consistency"),
    [(["yes"], [True, False, True], 0, 10), (["yes", "no"], None, 10, 0), (["no"], None, 10, 10)],
)
def test_each_measure_falls_alone(project, answers, verdicts, confidence, consistency):
    with serve(models(answers, verdicts)) as server:
        experiment(project, server, concurrency=1)
        result = measure(project, "--json")
    found = result.json
    assert (result.code, found["confidence"], found["consistency"]) == (0, confidence, consistency)
    assert (found["trials"], found["repeats"], len(server.requests)) == (3, 3, 4 * 3 * (1 + 3))
    assert len(found["least_steady"]) == (0 if confidence == consistency else 4)


def test_nothing_comes_from_the_cache_and_no_policy_applies(project):
    with serve(models(["yes"])) as server:
        experiment(project, server, cache=True, policy={"require": ["version"], "calibration": 1})
        project.cli("run", "experiment.yaml")
        for _ in range(2):
            server.requests.clear()
            result = measure(project, "--trials", 1, "--repeats", 2, "--sample", 3)
            assert (result.code, len(server.requests)) == (0, 3 * (1 + 2))
    text = " ".join(result.out.split())
    assert "3 cases x 1 trial x 2 repeats Judge confidence 10.00" in text
    assert "It needs at least two trials." in text
    assert "BLOCK" not in text


def test_a_stopped_measurement_is_invalid_and_resumes(project):
    with serve(lambda request: error_reply(401)) as server:
        experiment(project, server)
        stopped = measure(project, "--json")
        assert (stopped.code, stopped.json["valid"]) == (INVALID, False)
        assert "The run stopped" in stopped.json["reasons"][0]
        server.handler = models(["yes"])
        resumed = measure(project, "--json", "--resume")
    assert (resumed.code, resumed.json["run"]) == (0, stopped.json["run"])


def test_another_dataset_and_a_recording(project):
    project.write("sub/cases.csv", "Ticket,expected,output\na,yes,yes\n")
    project.write("other.csv", "Ticket,expected,output\na,yes,yes\nb,yes,no\n")
    path = project.experiment(dataset={"path": "cases.csv", "columns": {"input": "Ticket"}})
    path.rename("sub/experiment.yaml")
    result = project.cli("consistency", "sub/experiment.yaml", "--dataset", "other.csv", "--json")
    found = result.json
    assert (result.code, found["cases"]["total"], found["trials"]) == (0, 2, 1)
    assert (found["confidence"], found["consistency"]) == (10, None)
    assert project.cli("consistency", "sub/experiment.yaml", "--repeats", 1).code == BAD_INPUT


def test_a_scenarios_reusable_evaluator_is_asked_afresh(project):
    asked = count()

    class Reusable(Evaluator):
        reusable = True

        async def __call__(self, case, output):
            return next(asked) >= 0

    class Recorded(Scenario):
        def experiment(self):
            target = {"type": "recorded", "field": "output"}
            return {"dataset": CASES, "target": target, "evaluators": [Reusable()]}

    workspace = Workspace()
    workspace.evaluate(scenario=Recorded())
    assert workspace.judges.consistency({"scenario": Recorded()}, repeats=2).valid
    assert next(asked) == 4 + 4 * 2


def test_confidence_from_a_few_outputs_says_how_few(project):
    """A critical case is judged several times, whatever `repeats` says."""
    cases = [{"id": n, "input": f"q{n}", "output": "fine", "critical": n < 3} for n in range(40)]
    with serve(lambda request: openai_reply('{"reason": "Read.", "pass": true}')) as server:
        model = {"name": "judge", "base_url": server.url}
        judge = {"type": "judge", "model": model, "rubric": "It helps.", "repeats": 1}
        report = project.run(cases, evaluators=[judge]).json
    assert (report["confidence"], report["evaluators"]["judge"]["repeated"]) == (10, 3)
    shown = " ".join(project.cli("show", report["run"]).out.split())
    assert "Measured on only 3 of 40 outputs." in shown
