"""A run's results and its baseline's, loaded from the store and paired."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import fsum
from typing import Any

from msgspec import structs

from steelyard.analysis.gate.attribution import Triples, attribute, moved
from steelyard.analysis.gate.comparison import Pairing, pair
from steelyard.analysis.gate.critical import Reruns
from steelyard.analysis.report import Attribution
from steelyard.analysis.results import CaseResult, Graded, Grading, mean
from steelyard.core.records import Rule
from steelyard.core.values import Output, canonical
from steelyard.engine.manifest import changed_rules
from steelyard.store.datasets.cases import all_cases, all_heads
from steelyard.store.db.database import Database
from steelyard.store.reviews import settlements
from steelyard.store.runs import evidence
from steelyard.store.runs.evidence import Arm, Marked
from steelyard.store.runs.runs import StoredRun

JUDGED_BEFORE = "(baseline)"
"""Key of a manifest fact: the changed evaluators that judged the baseline for an earlier run."""
_ANSWERED = "returned_model"
Models = Mapping[str, Sequence[Mapping[str, Any]]]


def results(
    db: Database,
    run: StoredRun,
    positions: Sequence[int],
    rules: Sequence[Rule] | None = None,
    arm: Arm = Arm.MAIN,
    keys: set[str] | None = None,
    marked: Iterable[Marked] | None = None,
) -> list[CaseResult]:
    """The cases at `positions`, graded by `rules` (default: the run's own) and human reviews.

    `keys` collects the keys of all judgments found there, from any evaluator. `marked` is what
    the store holds for these cases, if the caller has it at hand.
    """
    trials = run.manifest.trials if arm == Arm.MAIN else 1
    grading = Grading(rules or run.manifest.evaluators, trials)
    graded = grading.case
    found = [
        CaseResult(
            at, head.id, head.content, head.critical, head.slices, graded(head.critical, marks)
        )
        for at, head, marks in marked or evidence.read_marks(db, run, arm, positions)
    ]
    if keys is not None:
        keys |= grading.keys
    cases = ((result.position, result.id) for result in found)
    if not (settled := dict(settlements.applying(db, run, grading.rules, arm, cases))):
        return found
    return [
        structs.replace(one, graded=grading.settle(one.graded, settled[one.position]))
        if one.position in settled
        else one
        for one in found
    ]


def reruns(db: Database, run: StoredRun, baseline: str | None) -> dict[str, Reruns]:
    """The run's re-runs. Those of `baseline_target` apply only to its own baseline."""

    def arm(which: Arm) -> dict[str, Graded]:
        found = results(db, run, evidence.positions_in(db, run.info, which), arm=which)
        return {result.id: result.graded for result in found}

    theirs = arm(Arm.CONFIRM_BASELINE) if baseline == run.info.baseline else {}
    return {id: Reruns(graded, theirs.get(id)) for id, graded in arm(Arm.CONFIRM).items()}


def judged_before(db: Database, rules: Sequence[Rule], baseline: StoredRun) -> dict[str, Any]:
    """Manifest facts for a new run. Such grades may be stale, like the baseline's own."""
    own = {rule.key for rule in baseline.manifest.evaluators}
    wanted, found = {rule.key for rule in rules} - own, set[str]()
    for _, _, rows in evidence.read_marks(
        db, baseline, Arm.MAIN, baseline.positions if wanted else ()
    ):
        found |= wanted & {one.key for _, marks in rows for one in marks if one.outcome != "error"}
        if found == wanted:
            break
    return {JUDGED_BEFORE: {baseline.info.id: sorted(found)}} if found else {}


def recheck_rules(run: StoredRun, baseline: StoredRun) -> list[Rule]:
    """The run's rules, with a new key for each that has judged the baseline before.

    Judgments under such a key are made again, and stored alongside the baseline's existing ones.
    """
    known = {rule.key for rule in baseline.manifest.evaluators}
    known.update(run.manifest.facts.get(JUDGED_BEFORE, {}).get(baseline.info.id, ()))
    return [
        structs.replace(rule, key=f"{rule.key}@{run.info.id}") if rule.key in known else rule
        for rule in run.manifest.evaluators
    ]


class PairedRuns:
    """The pairing starts with the baseline as it was scored; `under` reads it under other rules."""

    def __init__(
        self, db: Database, run: StoredRun, candidate: list[CaseResult], baseline: StoredRun
    ) -> None:
        self._db, self._run, self._candidate, self.baseline = db, run, candidate, baseline
        self._keys: set[str] = set()
        self.original = results(db, baseline, baseline.positions, keys=self._keys)
        if len(candidate) < len(run.members):
            # Left out of this run is not the same as gone from its dataset.
            skipped = {head.id for head in all_heads(db, run.members)}
            skipped.difference_update(result.id for result in candidate)
            self.original = [result for result in self.original if result.id not in skipped]
        self.as_scored = pair(self.original, candidate)
        if edited := self._edited(self.as_scored):
            self.as_scored = pair(self.original, candidate, edited)
        self.changed_evaluators = changed_rules(
            baseline.manifest.evaluators, run.manifest.evaluators
        )

    @property
    def shared(self) -> list[int]:
        """The positions of the paired cases in the baseline."""
        return [result.position for result in self.as_scored.before]

    def rules_in_force(self) -> list[Rule]:
        """The run's rules, with the new key of each that has re-graded the whole baseline."""
        today, again = self._run.manifest.evaluators, recheck_rules(self._run, self.baseline)
        begun = [
            new if new.key in self._keys else old for old, new in zip(today, again, strict=True)
        ]
        if begun == today:
            return today
        shapes = {result.graded for result in self.under(begun).before}
        grades = [trial.grades for graded in shapes for trial in graded.trials]
        return [
            old if any(own[index].unfinished for own in grades) else new
            for index, (old, new) in enumerate(zip(today, begun, strict=True))
        ]

    def under(self, rules: Sequence[Rule]) -> Pairing:
        if list(rules) == self.baseline.manifest.evaluators:
            return self.as_scored
        before = results(self._db, self.baseline, self.shared, rules)
        return structs.replace(self.as_scored, before=before)

    def triples(self, regraded: Pairing, first: Pairing | None = None) -> Triples:
        cases = zip((first or self.as_scored).before, regraded.before, regraded.after, strict=True)
        found: Counter[tuple[float, float, float]] = Counter()
        for graded, number in Counter((a.graded, b.graded, c.graded) for a, b, c in cases).items():
            a, b, c = (mean(one.scores) for one in graded)
            if a is not None and b is not None and c is not None:
                found[a, b, c] += number
        return found

    def attribution(self, regraded: Pairing, as_known: Pairing | None = None) -> Attribution | None:
        """`as_known` is the baseline before the drift check that produced `regraded`."""
        old, new = mean_score(self.original), mean_score(self._candidate)
        if not old[1] or not new[1]:
            return None
        seed = self._run.manifest.seed
        return attribute(
            self.triples(regraded),
            old,
            new,
            cases_changed=bool(regraded.new or regraded.changed or regraded.gone),
            drift=as_known is not None and moved(self.triples(regraded, as_known), 0, 1, seed),
            regraded=regraded is not self.as_scored,
            seed=seed,
        )

    def swapped_models(self, models: Models, before: Models) -> list[str]:
        """The unchanged evaluators that are served by a different model than in the baseline."""
        names = [rule.name for rule in self._run.manifest.evaluators if rule.name in models]
        names = [name for name in names if name not in self.changed_evaluators]
        return [
            name
            for name in names
            for was, now in zip(before.get(name, ()), models[name], strict=False)
            if len({was.get(_ANSWERED), now.get(_ANSWERED)} - {None}) > 1
        ]

    def obscured(self, known: Pairing, drifted: Pairing) -> float:
        """The share of cases whose output changed while judge drift flipped the old verdict.

        In those cases, the drift could be hiding a loss.
        """
        cases = zip(known.before, drifted.before, drifted.after, strict=True)
        moved = [(was, now) for was, again, now in cases if was.graded.share != again.graded.share]
        old = evidence.read(self._db, self.baseline, Arm.MAIN, [was.position for was, _ in moved])
        new = evidence.read(self._db, self._run, Arm.MAIN, [now.position for _, now in moved])
        changed = sum(answers(was) != answers(now) for was, now in zip(old, new, strict=True))
        return changed / max(1, len(known.before))

    def _edited(self, pairing: Pairing) -> set[str]:
        """Cases where a metadata column that an evaluator reads is no longer what it was."""
        columns = {column for rule in self._run.manifest.evaluators for column in rule.reads}
        if not columns:
            return set()
        keys = [
            (self.baseline.members[a.position], self._run.members[b.position]) for a, b in pairing
        ]
        old = all_cases(self._db, [was for was, now in keys if was != now])
        new = all_cases(self._db, [now for was, now in keys if was != now])
        return {
            now.id
            for was, now in zip(old, new, strict=True)
            if any(was.metadata.get(column) != now.metadata.get(column) for column in columns)
        }


def answer(output: Output) -> bytes:
    """The target's output and actions, without what differs in every call, such as ids."""
    calls = [(call.name, call.arguments) for call in output.tool_calls or ()]
    fault = output.fault and output.fault.failure
    return canonical((output.value, calls, fault, output.details.get("files"), output.context))


def answers(stored: evidence.Stored, trials: int | None = None) -> set[bytes]:
    """A case's distinct answers, among its first `trials` trials."""
    bodies = (body for number, body in stored.outputs if trials is None or number < trials)
    return {answer(evidence.decode_output(body)) for body in bodies}


def mean_score(cases: Sequence[CaseResult]) -> tuple[float, int]:
    tally = Counter(result.graded for result in cases if result.graded.scores)
    total = fsum((mean(graded.scores) or 0) * number for graded, number in tally.items())
    return total / max(1, tally.total()), tally.total()
