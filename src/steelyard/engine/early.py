"""Early stopping: the order in which cases run, and when enough of them have."""

import random
from collections.abc import Iterable, Sequence
from itertools import compress

from steelyard.analysis.comparison import passes, scores
from steelyard.analysis.regression import Settled
from steelyard.analysis.results import CaseResult, mean
from steelyard.analysis.sequential import EarlyStop
from steelyard.core.policy import Policy
from steelyard.store.cases import all_heads
from steelyard.store.database import Database
from steelyard.store.runs import StoredRun


class Schedule:
    """Critical cases and the policy's slices always run. The rest run in seeded random order.

    Results are consumed in that order, not as they finish, so the outcome depends on neither
    the concurrency nor on which cases are slow.
    """

    def __init__(self, db: Database, run: StoredRun, baseline: StoredRun, policy: Policy) -> None:
        theirs = {
            head.id: (n, head.content) for n, head in enumerate(all_heads(db, baseline.members))
        }
        heads = all_heads(db, [run.members[position] for position in run.positions])
        self.always: list[int] = []
        self.order: list[int] = []
        self.partner: dict[int, int] = {}
        """The baseline's position for each case in `order`."""
        self._slices: dict[int, tuple[str, ...]] = {}
        for position, head in zip(run.positions, heads, strict=True):
            partner, content = theirs.get(head.id, (0, None))
            drawn = content == head.content and not head.critical
            if drawn:
                self.order.append(position)
                self.partner[position], self._slices[position] = partner, head.slices
            if not drawn or policy.slices.keys() & head.slices:
                self.always.append(position)
        random.Random(run.manifest.seed).shuffle(self.order)
        self.consumed = 0
        self.settled: Settled = None
        self._may_pass = not policy.needs_every_case()
        self._tests = [EarlyStop(max(1, len(self.order)), policy.tolerance) for _ in range(2)]
        self._verdicts: list[Settled] = [None, None]
        self._scaled = False

    def next(self, size: int) -> list[int]:
        return self.order[self.consumed : self.consumed + size]

    def consume(self, pairs: Iterable[tuple[CaseResult, CaseResult]]) -> None:
        """Take the next cases of `order`, each as (baseline, candidate), until one settles it."""
        for before, after in pairs:
            self.consumed += 1
            grades = (grade for trial in after.graded.trials for grade in trial.grades)
            self._scaled = self._scaled or any(grade.scaled for grade in grades)
            for index, measure in enumerate((passes, scores)):
                was, now = mean(measure(before.graded)), mean(measure(after.graded))
                if was is not None and now is not None:
                    self._verdicts[index] = self._tests[index].add(now - was)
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
