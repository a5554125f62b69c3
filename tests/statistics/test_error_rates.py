"""How often the whole gate is wrong, in worlds whose truth is known."""

import numpy as np
import pytest
from simulations import (
    CHECK,
    COLUMNS,
    Bench,
    coin_flips,
    critical_regression,
    decisions,
    dropped,
    local_damage,
    unchanged,
)
from worlds import REPLICATIONS, slack, verdicts

from steelyard.core.policy import Policy

RUNS = {12: 100, 30: 100, 100: 60, 1000: 20}
"""Fewer where a run takes longer. benchmarks/simulation.py gives every column a thousand."""


@pytest.mark.parametrize("trials", [1, 3])
@pytest.mark.parametrize("cases", COLUMNS)
@pytest.mark.parametrize(
    ("world", "how"),
    [
        (unchanged, {}),
        (unchanged, {"policy": Policy(tolerance=0)}),
        (coin_flips, {}),
        (unchanged, {"rerun": ["candidate"]}),
    ],
    ids=["flaky", "no tolerance", "coin flips", "candidate alone"],
)
def test_the_same_system_twice_is_seldom_blocked(world, how, cases, trials):
    found = decisions(world, Bench(cases, *COLUMNS[cases], trials), RUNS[cases], **how)
    assert found["BLOCK"] <= 0.05 + slack(0.05, RUNS[cases])
    assert found["INVALID"] == 0


@pytest.mark.parametrize("trials", [1, 3])
def test_nor_is_it_often_sent_to_review(trials):
    found = decisions(unchanged, Bench(100, *COLUMNS[100], trials), 300)
    assert found["REVIEW"] <= 0.1 + slack(0.1, 300)


@pytest.mark.parametrize("rerun", [["candidate"], ["candidate", "baseline"]])
def test_a_deterministic_critical_regression_blocks(rerun):
    world = critical_regression(0)
    assert decisions(world, Bench(30, 3, judge=CHECK), 10, flips=0, rerun=rerun)["BLOCK"] == 1
    found = decisions(world, Bench(12, 2), REPLICATIONS, rerun=rerun)
    assert found["BLOCK"] >= 0.999 - slack(0.999)


@pytest.mark.parametrize(("trials", "held"), [(1, 0.5), (3, 0.875)])
def test_one_that_fails_half_the_time_is_held_whenever_it_shows(trials, held):
    found = decisions(critical_regression(0.5), Bench(100, 3, trials=trials, judge=CHECK), 300, 0)
    assert 1 - found["PASS"] >= held - slack(held, 300)


@pytest.mark.parametrize(
    ("cases", "trials", "blocked"),
    [(30, 1, 0.09), (30, 3, 0.55), (100, 1, 0.54), (100, 3, 0.94), (300, 1, 0.98), (300, 3, 0.996)],
)
def test_a_ten_point_drop_is_blocked(cases, trials, blocked):
    # Cases break at random, so some runs lose no more than the tolerance. No gate may block those.
    random = np.random.default_rng(0)
    old, new = (verdicts(random, rates, trials) for rates in dropped(10)(random, (4000, cases)))
    least = min(blocked, np.mean((old - new).mean(axis=(1, 2)) > 0.05 + 1e-9))
    found = decisions(dropped(10), Bench(cases, trials=trials), 100)
    assert found["BLOCK"] >= least - slack(least, 100)


def test_local_damage_is_blocked_though_the_mean_is_level():
    world = local_damage(0.5)
    assert decisions(world, Bench(200, 0, 10, 3), 200)["BLOCK"] >= 0.95 - slack(0.95, 200)
    assert decisions(world, Bench(200, 0, 0, 3), 50)["BLOCK"] <= 0.062 + slack(0.062, 50)
