"""Simulated releases under `trials: auto`, through the product's own planner, grading and gate.

Outputs are only "good" or "bad", which is the hardest case for telling that a target varies.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np
from worlds import flaky_rates

from steelyard.analysis.gate import critical, gate
from steelyard.analysis.gate import trials as plan
from steelyard.analysis.gate.comparison import pair
from steelyard.analysis.results import CaseResult, Grading
from steelyard.core.policy import Policy
from steelyard.core.records import Mark, Rule

FLIPS = 0.002
DRAWN = 20


@cache
def rules_of(evaluators):
    names = [f"check-{n}" for n in range(evaluators)]
    return [Rule(name=n, type="python", version="1", key=n, steady=False) for n in names]


@cache
def grading(evaluators):
    return Grading(rules_of(evaluators), 1)


@cache
def graded(evaluators, faults):
    """Each trial is -1 if it passes, or else the place of the one evaluator that fails it."""

    def marks(fault):
        return tuple(
            Mark(rule.key, *(("fail", "other") if n == fault else ("pass",)))
            for n, rule in enumerate(rules_of(evaluators))
        )

    return grading(evaluators).case(False, tuple(enumerate(map(marks, faults))))


@dataclass(frozen=True)
class Layout:
    """The first cases are critical, and the slices take turns."""

    cases: int
    criticals: int = 0
    slices: int = 0
    evaluators: int = 1


class Run:
    """The planner's evidence. Every trial is drawn beforehand, and counted once it is taken."""

    def __init__(self, random, layout, rates, baseline=None, labelled=False):
        self.layout, self.baseline, self.rules = layout, baseline, rules_of(layout.evaluators)
        good = random.random((2, layout.cases, DRAWN)) < rates[:, None]
        passed = good ^ (random.random(good.shape) < FLIPS)
        faults = np.where(passed, -1, random.integers(layout.evaluators, size=good.shape))
        self._outputs, self._faults = good.tolist(), faults.tolist()
        cases = {at: at < layout.criticals for at in range(layout.cases)}
        self._taken = plan.first_step(cases, labelled=labelled, gated=baseline is not None)
        self._reruns, self._results, seed = {}, None, int(random.integers(1 << 32))
        planner = plan.Planner(self, self._taken, self.rules, Policy(), seed)
        if labelled:
            self._follow(planner.as_baseline(cases))
        self.known, self.carried = critical.approve(self.results, {}), {}
        if baseline:
            self._follow(planner.until_clear(baseline.deterministic))
            self._follow(planner.confirm_critical(extend=True))
            self._follow(planner.confirm_broken(baseline.deterministic))
            self.ruling = gate.decide(Policy(), self.rules, self.results, self.against(), seed)
            self.carried = self.ruling.comparison.total_losses
        self.deterministic = planner.deterministic
        self.calls = sum(self._taken.values()) + sum(self._reruns.values())

    def _follow(self, steps):
        for step in steps:
            (self._reruns if step.rerun else self._taken).update(step.trials)
            self._results = self._results if step.rerun else None

    def _graded(self, arm, at, number):
        return graded(self.layout.evaluators, tuple(self._faults[arm][at][:number]))

    @property
    def results(self):
        layout = self.layout
        self._results = self._results or [
            CaseResult(
                at,
                str(at),
                0,
                at < layout.criticals,
                (f"slice-{at % layout.slices}",) if layout.slices else (),
                self._graded(0, at, number),
            )
            for at, number in self._taken.items()
        ]
        return self._results

    def varies(self, trials, *, reruns=False):
        first, later = self._outputs[0], self._outputs[reruns]
        return any({first[at][0], *later[at][:n]} == {True, False} for at, n in trials.items())

    def against(self):
        reruns = self._reruns.items()
        return gate.Against(
            run="baseline",
            pairing=pair(self.baseline.results, self.results),
            fresh={str(at): critical.Reruns(self._graded(1, at, n)) for at, n in reruns},
            known=self.baseline.known,
            carried=self.baseline.carried,
            live=True,
            auto_trials=True,
        )


def unchanged(random, layout):
    rates = flaky_rates(random, layout.cases)
    return rates, rates


def nearly_steady(random, layout):
    rates = flaky_rates(random, layout.cases).clip(0.02, 0.99)
    return rates, rates


def coin_flips(random, layout):
    return np.full(layout.cases, 0.5), np.full(layout.cases, 0.5)


def shrunk(random, layout):
    rates = flaky_rates(random, layout.cases)
    return rates, rates * (1 - 0.1 / rates.mean())


def traded(broken, fixed):
    """So many steady cases break, and so many that always failed pass. None is critical."""

    def world(random, layout):
        old = flaky_rates(random, layout.cases)
        ordinary = np.arange(layout.cases) >= layout.criticals
        while ((old == 0) & ordinary).sum() < fixed:
            old = flaky_rates(random, layout.cases)
        new = old.copy()
        for was, number in (1, broken), (0, fixed):
            new[random.choice(np.flatnonzero((old == was) & ordinary), number, False)] = 1 - was
        return old, new

    return world


def critical_falls(rate):
    def world(random, layout):
        old = flaky_rates(random, layout.cases)
        old[0] = 1
        return old, np.where(np.arange(layout.cases), old, rate)

    return world


def half_a_slice(random, layout):
    """Half of the first slice's cases break, and failing ones elsewhere make up for it."""
    old = flaky_rates(random, layout.cases)
    inside = np.arange(layout.cases) % layout.slices == 0
    hit = np.flatnonzero(inside)[np.argsort(-old[inside], kind="stable")[: inside.sum() // 2]]
    new, owed = old.copy(), old[hit].sum()
    new[hit] = 0
    for at in random.permutation(np.flatnonzero(~inside)):
        gain = min(owed, 1 - old[at])
        new[at], owed = old[at] + gain, owed - gain
    return old, new


MUSTS = [
    # What changes, the world, its layout, and the bounds on the shares blocked, held and on calls.
    ("None", unchanged, Layout(12, 2, 3), {"most_held": 0.05}),
    ("None", unchanged, Layout(30, 3, 3), {"most_held": 0.05}),
    ("None", unchanged, Layout(100, 10, 5), {"most_held": 0.05, "most_calls": 2}),
    ("None", unchanged, Layout(1000, 50, 10), {"most_held": 0.05, "most_calls": 2}),
    ("None, with four evaluators", unchanged, Layout(30, 3, 3, 4), {"most_held": 0.05}),
    ("None, with four evaluators", unchanged, Layout(100, 10, 5, 4), {"most_held": 0.05}),
    ("None; steady cases at 0.99 and 0.02", nearly_steady, Layout(200, 20, 5), {"most_held": 0.05}),
    ("None; coin flips", coin_flips, Layout(100, 10, 5), {"most_blocked": 0.05, "most_held": 0.1}),
    ("10 cases break and 10 are fixed", traded(10, 10), Layout(200, 10, 1), {"most_held": 0.05}),
    ("All rates shrink by 10 points", shrunk, Layout(30, 3, 3), {"least_held": 0.65}),
    ("All rates shrink by 10 points", shrunk, Layout(100, 10, 5), {"least_blocked": 0.95}),
    ("6 steady cases break", traded(6, 0), Layout(200, 10, 5), {"least_held": 0.95}),
    ("A critical case always fails", critical_falls(0), Layout(100, 10, 5), {"least_blocked": 1}),
    ("It fails half the time", critical_falls(0.5), Layout(100, 10, 5), {"least_held": 0.8}),
    ("Half of one slice breaks", half_a_slice, Layout(100, 0, 10), {"least_blocked": 0.85}),
]


def releases(world, layout, runs, seed=0):
    """Gated runs, each against a labelled baseline whose known failures are approved."""
    random = np.random.default_rng(seed)
    for _ in range(runs):
        old, new = world(random, layout)
        run = Run(random, layout, new, Run(random, layout, old, labelled=True))
        run.truly_broken = {str(at) for at in np.flatnonzero(old - new == 1)}
        yield run


def figures(world, layout, runs, seed=0):
    """The shares of runs blocked and held, and the target's calls for a case."""
    decisions, calls = Counter(), 0
    for run in releases(world, layout, runs, seed):
        decisions[run.ruling.decision] += 1
        calls += run.calls
    held = 1 - decisions["PASS"] / runs
    return {
        "blocked": decisions["BLOCK"] / runs,
        "held": held,
        "calls": calls / runs / layout.cases,
    }


def share_named(runs):
    """Of the cases that broke in an even trade. One flipped verdict in 14 trials hides a case."""
    traded_runs = releases(traded(10, 10), Layout(200, 10, 1), runs)
    return sum(len(r.truly_broken & {*r.ruling.comparison.broken}) for r in traded_runs) / 10 / runs


def merges(layout, histories, length=20, breaking=0, seed=0):
    """For each history, the first merge that the reference run held, or None. A merge that passes
    takes the label. If each is `breaking` more steady cases, a hold by any rule counts.
    """
    random = np.random.default_rng(seed)
    for _ in range(histories):
        rates, tripped = flaky_rates(random, layout.cases), None
        baseline = Run(random, layout, rates, labelled=True)
        for number in range(1, length + 1):
            steady = np.flatnonzero((rates == 1) & (np.arange(layout.cases) >= layout.criticals))
            rates = np.where(np.isin(np.arange(layout.cases), steady[:breaking]), 0, rates)
            run = Run(random, layout, rates, baseline, labelled=True)
            fired = {check.rule for check in run.ruling.checks if check.decision != "PASS"}
            worn = any("less often than was" in check.reason for check in run.ruling.checks)
            if fired if breaking else worn or "cumulative_regression" in fired:
                tripped = number
                break
            baseline = run if run.ruling.decision == "PASS" else baseline
        yield tripped
