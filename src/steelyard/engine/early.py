"""Early stopping: the order in which cases run, and when enough of them have."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, starmap
from math import fsum

from steelyard.analysis.comparison import Pairing, passes, scores
from steelyard.analysis.regression import Settled
from steelyard.analysis.results import CaseResult, mean
from steelyard.analysis.sequential import EarlyStop
from steelyard.core.policy import Policy
from steelyard.engine.sides import Sides, results
from steelyard.store.database import Database
from steelyard.store.runs import StoredRun

MEASURES = passes, scores


class Draw:
    """Critical and unpaired cases and the policy's slices always run; the rest, in seeded order.

    Results are consumed in that order, not as they finish, so the outcome depends on neither
    the concurrency nor on which cases are slow.
    """

    def __init__(self, pairing: Pairing, policy: Policy, seed: int) -> None:
        """Only the cases of `pairing` are read, not their results."""
        self.always = [case.position for case in pairing.new + pairing.changed]
        self.partner: dict[int, int] = {}
        """The baseline's position for each case in `order`."""
        self.critical: dict[int, int] = {}
        """And for each critical case that both runs share."""
        self._slices: dict[int, tuple[str, ...]] = {}
        for before, after in pairing:
            if after.critical:
                self.critical[after.position] = before.position
            else:
                self.partner[after.position] = before.position
                self._slices[after.position] = after.slices
            if after.critical or policy.slices.keys() & after.slices:
                self.always.append(after.position)
        self.always.sort()
        self.order = list(self.partner)
        random.Random(seed).shuffle(self.order)
        self.consumed = 0
        self.settled: Settled = None
        self._may_pass = not policy.needs_every_case()
        self._tolerance = policy.tolerance
        self._tests = [EarlyStop(max(1, len(self.order)), policy.tolerance) for _ in MEASURES]
        self._verdicts: list[Settled] = [None, None]
        self._scaled = False

    def charge(self, pairs: Iterable[tuple[CaseResult, CaseResult]]) -> None:
        """Take the `critical` cases, before any other. The overall rule counts them too, so what
        they lost beyond their own share of the tolerance comes off that of the rest.
        """
        drawn = max(1, len(self.order))
        for index, moves in enumerate(zip(*starmap(_moves, pairs), strict=True)):
            excess = -fsum(move + self._tolerance for move in moves if move is not None)
            left = self._tolerance - max(0.0, excess) / drawn
            self._may_pass = self._may_pass and left > 0
            self._tests[index] = EarlyStop(drawn, max(left, 1e-9))

    def next(self, size: int) -> list[int]:
        return self.order[self.consumed : self.consumed + size]

    def consume(self, pairs: Iterable[tuple[CaseResult, CaseResult]]) -> None:
        """Take the next cases of `order`, each as (baseline, candidate), until one settles it."""
        for before, after in pairs:
            self.consumed += 1
            self._scaled = self._scaled or before.graded.scaled or after.graded.scaled
            for index, move in enumerate(_moves(before, after)):
                if move is not None:
                    self._verdicts[index] = self._tests[index].add(move)
            verdicts = set(compress(self._verdicts, (True, self._scaled)))
            if self.consumed == len(self.order):
                return
            if "BLOCK" in verdicts or (verdicts == {"PASS"} and self._may_pass):
                self.settled = "BLOCK" if "BLOCK" in verdicts else "PASS"
                return

    def counted(self) -> Sequence[int]:
        return sorted({*self.always, *self.order[: self.consumed]})

    def unchecked(self) -> set[str]:
        """The slices with a case that did not run."""
        skipped = set(self.order[self.consumed :]).difference(self.always)
        return {name for position in skipped for name in self._slices[position]}


class Schedule(Draw):
    """The draw for a stored run. Its cases pair as they will in the gate, so no edit is skipped."""

    def __init__(self, db: Database, run: StoredRun, baseline: StoredRun, policy: Policy) -> None:
        pairing = Sides(db, run, results(db, run, run.positions), baseline).as_scored
        super().__init__(pairing, policy, run.manifest.seed)


def _moves(before: CaseResult, after: CaseResult) -> Iterator[float | None]:
    for measure in MEASURES:
        was, now = mean(measure(before.graded)), mean(measure(after.graded))
        yield None if was is None or now is None else now - was
