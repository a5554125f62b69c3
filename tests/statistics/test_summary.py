"""One run: its means, and where their variation comes from."""

from msgspec.structs import astuple
from pytest import approx
from simulations import CHECK, results, rule

from steelyard.analysis.summary import by_k, summarize

JUDGE = rule(scale=(0, 10), threshold=7, repeats=2)


def figures(judge, *cases):
    return summarize(results(judge, cases), [judge]).evaluators[judge.name]


def shares(*variances):
    return approx([part / sum(variances) for part in variances], abs=5e-5)


def test_worked_example():
    found = figures(JUDGE, [[8, 9], [6, 7]], [[4, 5], [5, 4]], [[9, 10], [7, 8]])
    assert (found.confidence, found.consistency) == approx((6.464, 4.796), abs=5e-4)
    assert found.judge_deviation**2 == approx(0.5)
    assert astuple(found.variance) == shares(3.6667, 1.0833, 0.5)


def test_worked_example_with_errors():
    lost = "error"
    found = figures(JUDGE, [[8, 9], [6, lost]], [[4, 5], [lost, lost]], [[9, 10], [7, 8]])
    assert (found.consistency, found.judge_deviation**2) == approx((2.5, 0.5))
    assert astuple(found.variance) == shares(2.5, 2.25, 0.5)
    assert (found.scored, found.errors, found.total) == (5, 1, 6)
    assert found.score.value == approx((7.25 + 4.5 + 8.5) / 3)


def test_confidence_takes_raw_repeats_and_only_the_first_two_of_auto():
    repeats = [[8, 6, 8, 8, 0]]
    five, auto = (figures(rule(scale=(0, 10), repeats=n), repeats) for n in (5, "auto"))
    assert (five.judge_deviation**2, auto.judge_deviation**2) == approx((12, 2))
    assert (five.score.value, five.plain_mean) == approx((7.5, 6))


def test_pass_fail_steadiness():
    steady, split = [[True, True]], [[True, False]]
    assert figures(rule(repeats=2), *[steady] * 9, split).confidence == approx(8)
    assert figures(CHECK, *[[True, True]] * 9, [True, False]).consistency == approx(8)


def test_what_cannot_be_estimated_is_null_with_a_reason():
    check, judge = figures(CHECK, [True], [False]), figures(rule(), [True, False])
    assert (check.confidence, check.consistency, [*check.unknown]) == (10, None, ["consistency"])
    assert (judge.confidence, judge.consistency, [*judge.unknown]) == (None, 0, ["confidence"])
    assert judge.includes_judge_noise and not check.includes_judge_noise


def test_worked_chances_in_k_trials():
    def chances(passes):
        trials = [n < passes for n in range(5)]
        return by_k(summarize(results(CHECK, [trials]), [CHECK]).tally, 6)

    assert (chances(2)[0]["3"], chances(4)[1]["3"], chances(4)[1]["6"]) == (0.9, 0.4, None)


def test_trials_do_not_count_as_cases():
    cases = [[n < 7] * 5 for n in range(12)]
    rate = summarize(results(CHECK, cases), [CHECK]).overall.pass_rate
    assert astuple(rate) == approx((7 / 12, 0.2767, 0.8483), abs=5e-5)
