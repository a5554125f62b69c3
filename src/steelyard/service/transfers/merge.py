"""Adding an upload's evidence to what is stored. Nothing that is there is replaced or outvoted."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from operator import attrgetter

from msgspec import Raw

from steelyard.core.records import Judgment, Mark, Rule
from steelyard.engine.baselines import sides
from steelyard.engine.redaction.secrets import Secrets
from steelyard.store.datasets.cases import encode
from steelyard.store.db.database import Database
from steelyard.store.runs import evidence, file_hashes
from steelyard.store.runs.archive import Arrivals, Line, Packed, Regraded
from steelyard.store.runs.evidence import JUDGMENTS, OUTPUTS, Arm, Batch, Bodies, Stored
from steelyard.store.runs.runs import StoredRun

_AT_ONCE = 64


def added_rules(run: StoredRun, baseline: StoredRun) -> dict[str, Rule]:
    """By key, those under which a run judges its baseline, less the baseline's own."""
    own = {rule.key for rule in baseline.manifest.evaluators}
    rules = [*run.manifest.evaluators, *sides.recheck_rules(run, baseline)]
    return {rule.key: rule for rule in rules if rule.key not in own}


def regraded(db: Database, run: StoredRun, baseline: StoredRun) -> Iterator[Regraded]:
    """What the machine that made a run sends of its baseline."""
    keys = added_rules(run, baseline)
    for stored in evidence.read(db, baseline, Arm.MAIN, baseline.positions) if keys else ():
        for trial, body in stored.judgments:
            if any(mark.key in keys for mark in evidence.decode_marks(body)):
                yield Regraded(stored.position, trial, Raw(body))


class Merger:
    def __init__(self, db: Database, packed: Packed, secrets: Secrets) -> None:
        self._db, self._packed, self._scrub = db, packed, secrets.scrub_json
        self._batch = Batch(db)

    def own(self, run: StoredRun, *, resumed: bool) -> None:
        rules, every = {rule.key: rule for rule in run.manifest.evaluators}, range(len(run.members))
        held = [evidence.read(self._db, run, arm, every) for arm in Arm if resumed]
        arrivals = Arrivals(self._db, self._packed, run.info)
        for position, line in enumerate(self._packed.lines()):
            arrivals.add(line)
            self._case(run, position, line, [next(arm) for arm in held], rules)
        self._batch.flush()
        if passage := self._packed.header.passage:
            known = sum(1 for _ in evidence.calls(self._db, run.info))
            calls = [(run.info.key, *call) for call in passage.calls[known:]]
            self._db.insert(evidence.CALLS, calls)
            file_hashes.put(self._db, run.info, passage.hashes)

    def baseline(self, run: StoredRun, baseline: StoredRun) -> None:
        rules, last = added_rules(run, baseline), -1
        cases = (
            (at, list(own)) for at, own in groupby(self._packed.regraded(), attrgetter("position"))
        )
        while some := list(islice(cases, _AT_ONCE)):
            for position, _ in some:
                if not last < (last := position) < len(baseline.members):
                    raise self._packed.damaged("it judges a case that its baseline lacks")
            held = evidence.read(self._db, baseline, Arm.MAIN, [at for at, _ in some])
            for (position, rows), stored in zip(some, held, strict=True):
                trials = {trial for trial, _ in stored.outputs}
                for one in (one for one in rows if one.trial in trials):
                    made = self._judgments(one.judgments, rules)
                    wanted = [judgment for judgment in made if judgment.key in rules]
                    if new := _unstored(wanted, one.trial, stored.judgments):
                        where = (baseline.info.key, int(Arm.MAIN), position, one.trial)
                        self._batch.add(JUDGMENTS, (*where, self._scrub(encode(new))))
        self._batch.flush()

    def _case(
        self,
        run: StoredRun,
        position: int,
        line: Line,
        held: Sequence[Stored],
        rules: Mapping[str, Rule],
    ) -> None:
        key, given = run.info.key, set()
        for arm, trial, body in line.outputs:
            evidence.decode_output(body)
            if (arm, trial) in given:
                raise self._packed.damaged("a trial has two outputs")
            given.add((arm, trial))
            clean, before = self._scrub(bytes(body)), held and dict(held[arm].outputs).get(trial)
            if not before:
                self._batch.add(OUTPUTS, (key, int(arm), position, trial, clean))
            elif before != clean:
                raise self._packed.damaged("an output is not the one that was uploaded before")
        for arm, trial, body in line.judgments:
            made = self._judgments(body, rules)
            # A simulated user's fault leaves errors, and nothing to judge.
            if (arm, trial) not in given and any(one.outcome != "error" for one in made):
                raise self._packed.damaged("a judgment has no output")
            if held:
                made = _unstored(made, trial, held[arm].judgments)
            if made:
                clean = self._scrub(encode(made) if held else bytes(body))
                self._batch.add(JUDGMENTS, (key, int(arm), position, trial, clean))

    def _judgments(self, body: Raw, rules: Mapping[str, Rule]) -> list[Judgment]:
        made = evidence.decode_judgments(body)
        for one in made:
            if (rule := rules.get(one.key)) and not _fits(one, rule):
                raise self._packed.damaged(f'"{rule.name}" cannot have made one of its judgments')
        return made


def _fits(mark: Mark, rule: Rule) -> bool:
    if not (0 <= mark.voice < rule.voices and mark.repeat >= 0):
        return False
    return mark.value is None or -1e-9 <= rule.share(mark.value) <= 1 + 1e-9


def _unstored(made: Iterable[Judgment], trial: int, held: Bodies) -> list[Judgment]:
    """Those that are not yet stored, for a turn that has nothing but errors so far."""
    old = [one for n, body in held if n == trial for one in evidence.decode_judgments(body)]
    taken = {(one.key, one.voice, one.repeat) for one in old if one.outcome != "error"}
    return [one for one in made if (one.key, one.voice, one.repeat) not in taken and one not in old]
