"""An evaluator's fault is never a verdict, a target's is, and disagreement goes to a person."""

import pytest
from runs import (
    BLOCK,
    INVALID,
    PASS,
    REVIEW,
    calls,
    cases,
    counts,
    judge,
    python,
    rules,
    verdict,
)
from servers import error_reply, in_turn, openai_reply, refusing, serve

THROWS_ON_ODD = """
def f(case, output):
    count(case.id)
    if int(case.id[1:]) % 2 and not flag("fixed"):
        raise RuntimeError("down")
    return output.text == "yes"
"""


def test_errors_are_left_out_counted_and_make_the_run_invalid(project):
    result = project.run(cases("+" * 10), evaluators=[python(project, "check", THROWS_ON_ODD)])
    assert (result.code, counts(result)) == (INVALID, (5, 0, 5, 0))
    figures = result.json["evaluators"]["python"]
    assert (figures["scored"], figures["total"], figures["score"]["value"]) == (5, 10, 10)
    erred = project.export()[1]
    assert (erred["outcome"], erred["failure"]) == ("error", "evaluation_error")
    assert erred["score"] is None and "down" in erred["reason"]


@pytest.mark.parametrize("negate", [False, True])
def test_what_is_not_a_verdict_is_an_error_negated_or_not(project, negate):
    source = """
    def f(case, output):
        return [float("nan"), float("inf"), None, "maybe", 7, Score(False, failure="nope"),
                Score(True, details={"x": object()}), Score(True, issues=["x"])][int(case.id[1:])]
    """
    check = python(project, "check", source, negate=negate)
    result = project.run(cases("+" * 8), evaluators=[check])
    # A class is looked at only where the verdict is a fail.
    assert (result.code, counts(result)) == (INVALID, (int(negate), 0, 8 - negate, 0))
    assert len(project.export()) == 8


def test_invalid_comes_before_block(project):
    result = project.run(cases("-+"), evaluators=[python(project, "check", THROWS_ON_ODD)])
    assert [check["decision"] for check in result.json["checks"]] == ["INVALID", "BLOCK"]


def test_resume_redoes_only_the_errors_and_keeps_the_first_attempts(project, either_database):
    check = python(project, "check", THROWS_ON_ODD)
    first = project.run(cases("-+-+-"), evaluators=[check])
    assert counts(first) == (0, 3, 2, 0)
    project.write("fixed", "")
    second = project.run(None, "--resume", evaluators=[check])
    assert (second.code, second.json["run"], counts(second)) == (
        BLOCK,
        first.json["run"],
        (2, 3, 0, 0),
    )
    assert calls(project, "check") == {"c0": 1, "c1": 2, "c2": 1, "c3": 2, "c4": 1}
    attempts = project.export()[1]["trials"][0]["judgments"]
    assert [(one["outcome"], one.get("superseded")) for one in attempts] == [
        ("error", True),
        ("pass", None),
    ]
    history = project.cli("show", "--history", "--json").json
    assert [event["decision"] for event in history] == ["INVALID", "BLOCK"]


def test_one_usable_repeat_is_enough(project):
    source = "def f(case, output): return [8, None, 8, 9][count(case.id)]"
    check = python(project, "check", source, scale=[0, 10], repeats=4)
    assert project.run(cases("+"), evaluators=[check]).code == PASS
    grade = project.export()[0]["trials"][0]["grades"]["python"]
    assert (grade["score"], round(grade["confidence"], 3)) == (8, 7.643)


def test_an_optional_evaluators_error_or_fail_decides_nothing(project):
    check = python(project, "check", THROWS_ON_ODD, required=False)
    never = {"type": "contains", "value": "never", "required": False}
    result = project.run(cases("++"), evaluators=["equals", check, never])
    assert (result.code, result.json["evaluators"]["python"]["scored"]) == (PASS, 1)


def test_unless_a_rule_rests_on_it(project):
    check = python(project, "check", THROWS_ON_ODD, required=False)
    policy = {"evaluators": {"python": 0.9}}
    result = project.run(cases("++"), evaluators=["equals", check], policy=policy)
    assert (result.code, rules(result)) == (INVALID, ["evaluator_errors"])


@pytest.mark.parametrize(
    ("policy", "code"),
    [
        ({"errors": 0.1, "pass_rate": 0.9}, PASS),
        ({"errors": 0.1, "pass_rate": 0.95}, INVALID),  # as a fail, it would block
        ({"errors": 0.1}, INVALID),  # every case must pass
        ({"errors": 0.05, "pass_rate": 0.5}, INVALID),
    ],
)
def test_errors_are_borne_only_if_they_cannot_tip_the_decision(project, policy, code):
    check = python(
        project, "check", "def f(case, output): return None if case.id == 'c3' else True"
    )
    assert project.run(cases("+" * 10), evaluators=[check], policy=policy).code == code


def test_a_missing_output_is_never_borne_and_an_empty_one_is_graded(project):
    rows = cases("+++")
    rows[1]["output"] = ""
    del rows[2]["output"]
    result = project.run(rows, policy={"errors": 1, "pass_rate": 0})
    assert (result.code, counts(result), rules(result)) == (
        INVALID,
        (1, 1, 1, 0),
        ["missing_results"],
    )


def test_a_crash_fails_its_case_and_every_evaluator_and_is_not_retried_on_resume(project):
    source = """
    def f(input):
        count(input)
        return {"q0": "yes"}[input]
    """
    result = project.run(cases("++"), target=python(project, "app", source))
    assert (result.code, result.json["failures"]) == (BLOCK, {"target_error": 1})
    assert result.json["evaluators"]["equals"]["score"]["value"] == 5
    assert "KeyError" in project.export()[1]["reason"]
    assert calls(project, "app") == {"q0": 1, "q1": 1}


@pytest.mark.parametrize(
    "refusal", [error_reply(401), error_reply(429, code="insufficient_quota"), error_reply(429)]
)
def test_what_says_nothing_of_quality_stops_the_run_ready_to_resume(project, refusal):
    replies = [openai_reply("yes")] * 3 + [refusal, openai_reply("yes")]
    with serve(in_turn(*replies)) as server:
        target = {"type": "chat", "model": {"name": "m", "base_url": server.url}}
        spec = {"target": target, "concurrency": 1, "retries": 0}
        stopped = project.run(cases("+" * 6), **spec)
        assert (stopped.code, counts(stopped), rules(stopped)[0]) == (
            INVALID,
            (3, 0, 3, 0),
            "stopped",
        )
        assert project.run(None, "--resume", **spec).code == PASS
    assert len(server.requests) == 7


def test_an_unreachable_judge_stops_the_run_and_keeps_the_outputs(project):
    target = python(project, "app", "def f(input): return count(input)")
    with refusing() as url:
        grader = {
            "type": "judge",
            "rubric": "It is right.",
            "model": {"name": "j", "base_url": url},
        }
        spec = {"target": target, "evaluators": [grader], "retries": 0}
        assert project.run(cases("+"), **spec).code == INVALID
        assert project.run(None, "--resume", **spec).code == INVALID
    assert calls(project, "app") == {"q0": 1}


def test_a_tied_vote_is_for_a_person(project):
    check = python(
        project, "check", "def f(case, output): return count(case.id) % 2 == 0", repeats=4
    )
    result = project.run(cases("+"), evaluators=[check])
    assert (result.code, counts(result), result.json["pass_rate"]) == (REVIEW, (0, 0, 0, 1), None)
    (case,) = project.export()
    assert (case["outcome"], case["failure"]) == ("pending", "grader_disagreement")
    assert len(case["trials"][0]["judgments"]) == 4


def test_an_abstention_is_at_best_review_whatever_the_policy(project):
    source = "def f(case, output): return Abstain('no idea') if case.id == 'c0' else True"
    check = python(project, "check", source)
    result = project.run(cases("++"), evaluators=[check], policy={"pass_rate": 0})
    assert (result.code, [case["outcome"] for case in project.export()]) == (
        REVIEW,
        ["pending", "pass"],
    )


@pytest.mark.parametrize(
    ("votes", "code"),
    [
        ("+++++", PASS),
        ("++++-", PASS),
        ("+++--++++--", REVIEW),
        ("+++--+++++-", PASS),
        ("++----------"[:11], BLOCK),
    ],
)
def test_a_close_call_on_a_critical_case_gets_eleven_repeats(project, votes, code):
    with serve(in_turn(*(verdict(vote == "+") for vote in votes))) as server:
        result = project.run(cases("+", [0]), evaluators=[judge(server, repeats=1)], concurrency=1)
    assert (result.code, len(server.requests)) == (code, len(votes))


@pytest.mark.parametrize(("votes", "code"), [("++", PASS), ("--", BLOCK), ("+-+-+", PASS)])
def test_a_judge_is_asked_twice_and_then_up_to_five_times(project, votes, code):
    with serve(in_turn(*(verdict(vote == "+") for vote in votes))) as server:
        assert project.run(cases("+"), evaluators=[judge(server)], concurrency=1).code == code
    assert len(server.requests) == len(votes)


def test_jitter_is_laid_at_the_right_door(project):
    steady = "def f(case, output): return output.text == 'yes'"
    fickle = "def f(case, output): return count(case.id) % 3 > 0"
    fixed, varying = (
        "def f(input): return 'yes'",
        "def f(input): return ['yes', 'no'][count(input) % 2]",
    )

    def trust(app, check, *others, **options):
        report = project.run(
            cases("++++"),
            target=python(project, "app", app),
            evaluators=[python(project, "check", check, **{"repeats": 3} | options), *others],
            trials=4,
            concurrency=1,
        ).json
        return report["confidence"], report["consistency"]

    assert trust(fixed, fickle) == (0, 10)
    assert trust(varying, steady) == (10, 0)
    # A plain check beside it cannot vary, and so says nothing of how steady the judging is.
    assert trust(fixed, fickle, "equals") == (0, 10)
    assert trust(fixed, fickle, "equals", weight=0, required=False) == (0, 10)
    assert trust(fixed, steady, "equals", repeats=1, required=False) == (None, 10)
