"""The position and verbosity probes."""

import asyncio
import json
import random

import pytest
from servers import error_reply, openai_reply, serve

from steelyard import Workspace
from steelyard.analysis.judges import probes

BAD_INPUT, INVALID = 2, 4
CASES = [{"id": n, "input": f"q{n}", "output": f"Answer {n}.", "other": "x"} for n in range(12)]


def judge(server, **options):
    model = {"name": "m", "base_url": server.url}
    return {"type": "judge", "model": model, "rubric": "It is right.", "repeats": 1, **options}


def scoring(worth):
    """A judge whose score depends on how often the answer is given."""

    def reply(request):
        score = worth(request.prompt.count("Answer "))
        return openai_reply(json.dumps({"reason": "So.", "score": score}))

    return reply


def probe(project, kind, *args):
    return project.cli("probe", kind, "latest", *args)


@pytest.mark.parametrize(
    ("worth", "shift", "said"),
    [
        (lambda copies: 4 + copies, 2, '"judge" rewards length'),
        (lambda copies: 9 - copies, -2, '"judge" penalizes length'),
        (lambda copies: 7, 0, 'No verbosity bias was found in "judge"'),
    ],
)
def test_verbosity(project, worth, shift, said):
    with serve(scoring(worth)) as server:
        evaluators = [judge(server, scale=[0, 10])]
        spending = project.run(CASES, evaluators=evaluators, cache=True).json["spending"]
        found = probe(project, "verbosity", "--sample", 10, "--json").json
        assert (found["biased"], found["shift"], found["cases"]) == (bool(shift), shift, 10)
        assert len(server.requests) == 12 + 2 * 10
        again = project.cli("decide", "latest", "experiment.yaml", "--json").json
        assert (again["probes"], again["spending"]) == ([found], spending)
        project.run(evaluators=evaluators)
        assert said in project.cli("show").out
        project.run(evaluators=[judge(server, scale=[0, 20])])
    text = project.cli("show").out
    assert said not in text
    assert 'The verbosity probe of "judge" is stale' in text


def test_verbosity_keeps_to_the_budget_and_the_rate_limit(project, either_database):
    with serve(scoring(lambda copies: 7)) as server:
        limits = {"budget": {"calls": 12}, "calls_per_minute": 6000}
        project.run(CASES, evaluators=[judge(server, scale=[0, 10])], **limits)
        refused = probe(project, "verbosity")
        assert (refused.code, len(server.requests)) == (BAD_INPUT, 12)
        assert "at least 24 calls, and budget.calls is 12" in refused.err
        server.handler = lambda request: openai_reply("unreadable, so it is asked again")
        stopped = probe(project, "verbosity", "--sample", 6)
    assert (stopped.code, len(server.requests)) == (INVALID, 24)
    assert "The budget of 12 calls is spent" in stopped.err
    assert server.requests[-1].time - server.requests[12].time > 0.02


@pytest.mark.parametrize("reply", [error_reply(401), openai_reply("Hm.")])
def test_a_judge_that_gives_no_scores_is_not_cleared(project, reply):
    with serve(scoring(lambda copies: 7)) as server:
        project.run(CASES, evaluators=[judge(server, scale=[0, 10])])
        server.handler = lambda request: reply
        result = probe(project, "verbosity", "--json")
    assert (result.code, result.out) == (INVALID, "")
    assert "Traceback" not in result.err
    assert project.cli("decide", "latest", "experiment.yaml", "--json").json["probes"] == []


def test_a_probe_is_of_the_version_that_judged_the_run(project):
    project.write("checks.py", "def grade(case, output):\n    return len(output.text) > 20\n")
    project.run(CASES, evaluators=[{"type": "python", "function": "checks.py:grade"}])

    async def in_a_notebook():
        return Workspace().judges.probe_verbosity("latest")

    assert asyncio.run(in_a_notebook()).shift == 10
    project.write("checks.py", "def grade(case, output):\n    return True\n")
    assert '"python" has changed since the run' in probe(project, "verbosity").err


def test_what_cannot_be_probed_is_refused(project):
    project.run([case | {"output": {"a": 1}} for case in CASES], evaluators=["json"])
    assert "With 0 text outputs to probe" in probe(project, "verbosity").err
    assert "only to a pairwise judge, which has `against`" in probe(project, "position").err
    project.run(CASES, evaluators=["json", {"type": "contains", "value": "A"}])
    assert "json, contains. Name one with --evaluator" in probe(project, "position").err


def test_position_counts_a_case_once_however_often_it_was_judged(project):
    def reply(request):
        biased = any(f"\nq{n}\n" in request.prompt for n in range(3))
        return openai_reply(json.dumps({"reason": "So.", "winner": "second" if biased else "tie"}))

    with serve(reply) as server:
        project.run(CASES, evaluators=[judge(server, against="{{ metadata.other }}", repeats=5)])
    found = probe(project, "position", "--json").json
    assert (found["biased"], found["p"], found["shift"]) == (False, 0.25, -0.25)


def test_neither_probe_accuses_a_fair_judge_more_than_5_times_in_100():
    chance, rounds = random.Random(1), 1000
    sides = ("first", "second")
    position = verbosity = 0
    for seed in range(rounds):
        cases = [[chance.choices(sides, k=2)] * 3 for _ in range(40)]
        position += probes.position("judge", cases).biased
        verdicts = [tuple(chance.choices((0.0, 1.0), k=2)) for _ in range(40)]
        verbosity += probes.verbosity("judge", verdicts, seed).biased
    assert 0 < position <= 0.05 * rounds
    assert 0 < verbosity <= 0.05 * rounds
