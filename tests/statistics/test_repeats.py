"""One output: how many repeats it gets, and what they come to."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from simulations import CHECK, ask, mark, rule

from steelyard.analysis.repeats import most_repeats
from steelyard.analysis.results import Grading

SCALE = {"scale": (0, 10), "threshold": 7}


def graded(answers, critical=False, **options):
    judge = rule(**{"repeats": len(answers)} | options)
    marks = ask(judge, critical, answers)
    return Grading([judge], 1).case(critical, ((0, marks),)).trials[0].grades[0], len(marks)


def votes(pattern):
    return [{"+": True, "-": False, "e": "error", "?": "abstained"}[sign] for sign in pattern]


@pytest.mark.parametrize(
    ("repeats", "score", "confidence", "dropped"),
    [
        ([8, 8, 9, 8, 2], 8.25, 0, [4]),
        ([8, 8, 9], 8, 7.643, [2]),
        ([8, "error", 8, 9], 8, 7.643, [3]),
        ([4, 6, 8], 6, 1.835, []),
        ([2, 2, 8, 8, 8], 6.5, 0, [0]),
        ([7, 7, 7], 7, 10, []),
        ([8.5, 6.2], 7.35, 4.25, []),
        ([8], 8, None, []),
    ],
)
def test_worked_scores(repeats, score, confidence, dropped):
    grade, _ = graded(repeats, **SCALE)
    usable = [value for value in repeats if value != "error"]
    assert 10 * grade.score == approx(score)
    assert grade.confidence == approx(confidence, abs=5e-4)
    assert grade.outcome == ("pass" if score >= 7 else "fail")
    assert [repeat for _, repeat in grade.dropped] == dropped
    assert 10 * grade.plain_mean == approx(sum(usable) / len(usable))


def test_another_scale_is_rescaled_first():
    grade, _ = graded([4.2, 4.2, 4.6], scale=(1, 5), threshold=4)
    assert (10 * grade.score, grade.confidence) == approx((8, 7.643), abs=5e-4)


def test_only_errors_are_no_score():
    grade, _ = graded(votes("eee"))
    assert (grade.outcome, grade.failure) == ("error", "evaluation_error")
    assert (grade.score, grade.confidence) == (None, None)


@pytest.mark.parametrize(
    ("pattern", "outcome", "confidence"),
    [
        ("+++++", "pass", 10),
        ("++-++", "pass", 3.6),
        ("+-+-+", "pass", 0.4),
        ("--+--", "fail", 3.6),
        ("+-", "pending", 0),
        ("+e-", "pending", 0),
        ("+?", "pending", None),
    ],
)
def test_worked_votes(pattern, outcome, confidence):
    grade, _ = graded(votes(pattern))
    assert (grade.outcome, grade.confidence, grade.dropped) == (outcome, approx(confidence), ())


def test_nothing_is_dropped_across_trials():
    judge = rule(**SCALE)
    marks = tuple((trial, (mark(judge, score),)) for trial, score in enumerate([9, 9, 9, 9, 0]))
    case = Grading([judge], 5).case(False, marks)
    assert (case.outcome, case.flaky, sum(case.scores) / 5) == ("fail", True, approx(0.72))


@pytest.mark.parametrize(
    ("scores", "outcome", "score"), [((9, 9, 7), "pass", 25 / 30), ((9, 9, 2), "pending", None)]
)
def test_nothing_is_dropped_across_judges(scores, outcome, score):
    panel = rule(voices=3, **SCALE)
    marks = tuple(mark(panel, value, voice=voice) for voice, value in enumerate(scores))
    (trial,) = Grading([panel], 1).case(False, ((0, marks),)).trials
    assert (trial.outcome, trial.score) == (outcome, approx(score))


@pytest.mark.parametrize(
    ("answers", "asked"),
    [
        ([8, 9], 2),
        ([2, 3], 2),
        ([8, 9.1], 5),
        ([6.9, 7], 5),
        ([8, "error"], 5),
        (votes("++"), 2),
        (votes("--"), 2),
        (votes("+-"), 5),
    ],
)
def test_auto_asks_twice_and_goes_on_unless_they_agree(answers, asked):
    assert graded(answers + answers[:1] * 3, repeats="auto", **SCALE)[1] == asked


@pytest.mark.parametrize("repeats", [1, 3, "auto"])
def test_a_model_judges_a_critical_output_five_times(repeats):
    assert graded([True] * 5, critical=True, repeats=repeats)[1] == 5
    assert len(ask(CHECK, True, [True] * 5)) == 1


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(
    ("pattern", "outcome"),
    [
        ("++++-", "pass"),
        ("+++--+++++-", "pass"),
        ("+++--++++--", "pending"),
        ("++--------+", "fail"),
        ("++-------++", "pending"),
    ],
)
def test_a_critical_split_is_not_averaged_away(pattern, outcome, scaled):
    answers = [(10 if vote else 2) if scaled else vote for vote in votes(pattern)]
    grade, asked = graded(answers, critical=True, repeats="auto", **SCALE)
    assert (grade.outcome, asked) == (outcome, len(pattern))
    assert (grade.failure == "grader_disagreement") == (outcome == "pending")


ANSWERS = st.sampled_from([True, False, 0, 6, 7, 10, "error", "abstained"])


@given(
    st.lists(ANSWERS, min_size=11, max_size=11), st.booleans(), st.sampled_from([1, 2, 5, "auto"])
)
def test_a_pass_needs_a_passing_repeat_and_every_planned_one(answers, critical, repeats):
    judge = rule(repeats=repeats, **SCALE)
    marks, grading = ask(judge, critical, answers), Grading([judge], 1)
    assert len(marks) <= most_repeats(judge, critical)
    if (outcome := grading.case(critical, ((0, marks),)).outcome) in ("pass", "fail"):
        assert any(one.outcome == outcome for one in marks)
    assert grading.case(critical, ((0, marks[:-1]),)).outcome == "error"
