"""Limits on calls, counting them beforehand, and doing without some."""

import threading
import time

import pytest
from runs import (
    BLOCK,
    INVALID,
    PASS,
    calls,
    cases,
    counts,
    judge,
    python,
    rules,
    verdict,
)
from servers import openai_reply, serve


def both(request):
    return verdict(True) if request.json["model"] == "judge" else openai_reply("yes")


def chat(server, **model):
    return {"type": "chat", "model": {"name": "app", "base_url": server.url, **model}}


def test_target_and_judge_calls_share_one_concurrency(project):
    lock, flying, full = threading.Lock(), [0, 0], threading.Event()

    def model(request):
        with lock:
            flying[0] += 1
            flying[1] = max(flying)
            if flying[0] == 3:
                full.set()
        full.wait(30)
        time.sleep(0.005)
        with lock:
            flying[0] -= 1
        return both(request)

    with serve(model) as server:
        spec = {"target": chat(server), "evaluators": [judge(server, repeats=4)], "concurrency": 3}
        assert project.run(cases("+" * 8), **spec).code == PASS
    assert flying[1] == 3


def test_calls_keep_to_the_rate(project):
    with serve(both) as server:
        started = time.monotonic()
        project.run(cases("+" * 6), target=chat(server), calls_per_minute=600)
    turns = sorted(request.time - started for request in server.requests)
    assert all(when >= 0.1 * n for n, when in enumerate(turns)) and len(turns) == 6


def test_the_budget_stops_a_run_and_holds_across_resumptions(project):
    with serve(both) as server:
        spec = {"target": chat(server), "evaluators": [judge(server)]}
        for flags in ((), ("--resume",)):
            stopped = project.run(cases("+" * 10), *flags, budget={"calls": 13}, **spec)
            assert (stopped.code, len(server.requests)) == (INVALID, 13)
        resumed = project.run(None, "--resume", budget={"calls": 30}, **spec)
    assert (resumed.code, len(server.requests)) == (PASS, 30)
    spending = resumed.json["spending"]
    assert (spending["target"]["requests"], spending["evaluators"]["requests"]) == (10, 20)
    assert (spending["target"]["input_tokens"], spending["target"]["cost"]) == (100, None)


@pytest.mark.parametrize(
    ("price", "made", "said"), [({"input": 1e5, "output": 0}, 3, "is spent"), (None, 1, "price")]
)
def test_a_budget_in_dollars_needs_known_costs(project, price, made, said):
    with serve(both) as server:
        spec = {"target": chat(server, price=price), "budget": {"cost": 2.5}, "concurrency": 1}
        result = project.run(cases("+" * 5), **spec)
    assert (result.code, len(server.requests)) == (INVALID, made)
    assert said in result.json["reasons"][0]


def test_a_dry_run_counts_the_calls_and_makes_none(project, either_database):
    with serve(both) as server:
        rows = cases("+" * 4, [0])
        project.run(rows, "--label", "main")
        spec = {"target": chat(server), "evaluators": ["equals", judge(server)], "trials": 2}
        forecast = project.run(rows, "--baseline", "main", "--dry-run", **spec).json
        assert not server.requests and len(project.cli("runs", "--json").json) == 1
        assert forecast["target"] == {"least": 8, "most": 8}
        assert forecast["evaluators"] == {"least": 2 * (5 + 3 * 2), "most": 2 * (11 + 3 * 5)}
        assert forecast["baseline"] == {"least": 11, "most": 26}
        assert forecast["confirmation"] == {"least": 0, "most": 10 * (1 + 11)}
        assert "In all" in project.cli("run", "experiment.yaml", "--dry-run").out

        project.run(rows, "--baseline", "main", budget={"calls": 35}, **spec)
        rest = project.run(rows, "--resume", "--dry-run", **spec).json["total"]["least"]
        assert project.run(rows, "--resume", **spec).code == PASS
    assert forecast["total"]["least"] == 35 + rest
    assert len(server.requests) == 35 + rest + 2  # control outputs, for later runs
    assert forecast["drift_check"] == {"least": 0, "most": 20}


HEALTH = [
    {"input": "q", "output": "right", "label": "pass"},
    {"input": "q", "output": "wrong", "label": "fail"},
]


def test_a_judge_that_fails_its_health_test_stops_the_run_before_the_target(project):
    target = python(project, "app", "def f(input): return count(input)")
    with serve(lambda request: verdict(True)) as server:
        result = project.run(cases("+"), target=target, evaluators=[judge(server, health=HEALTH)])
    assert (result.code, rules(result)[0], calls(project, "app")) == (INVALID, "stopped", {})
    assert "known case 2 is a fail" in result.json["reasons"][0]


def test_a_healthy_evaluator_is_noted_and_its_known_cases_are_not_results(project):
    check = {"type": "contains", "value": "right"}
    plain = project.run(cases("+"), evaluators=[check]).json
    result = project.run(None, evaluators=[check | {"health": HEALTH}])
    assert (result.code, counts(result)) == (BLOCK, (0, 1, 0, 0))
    assert "passed its health test" in result.json["notes"][0]
    assert result.json["manifest"]["evaluators"] == plain["manifest"]["evaluators"]
