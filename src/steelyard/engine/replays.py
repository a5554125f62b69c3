"""Results reused from earlier runs: the cache, and grades of unchanged outputs.

A reused result is marked `replayed`. The cache keeps each case's trials apart, each with all its
repeats, so what varied when it was paid for varies when it is replayed. Critical cases, re-runs and
the baseline's outputs never use it.
"""

from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any

from msgspec import Struct, structs

from steelyard.analysis.repeats import grade
from steelyard.analysis.wording import counted
from steelyard.core.errors import BadInput, CallError
from steelyard.core.plugins import Target
from steelyard.core.records import Judgment
from steelyard.core.values import Case, Output, canonical
from steelyard.core.views import Check
from steelyard.engine import code_state
from steelyard.engine.grader import Grader
from steelyard.engine.prepared import PreparedExperiment
from steelyard.spec.experiment import plain
from steelyard.store.db.database import Database
from steelyard.store.runs import evidence
from steelyard.store.runs.evidence import CACHED, CACHED_CRASH, CACHED_SERVICE, REUSED, Arm
from steelyard.store.runs.runs import StoredRun

Place = tuple[int, int, int, int]
"""Run, arm, position and trial."""

_CRASHED = "crashed_in_an_earlier_run"


class Answer(Struct, frozen=True):
    """What the cache knows of one trial."""

    key: bytes
    side: str
    """How a replay is recorded among the run's calls."""
    output: Output | None
    crashed: bool

    def to_keep(self, output: Output) -> Output:
        """A crash is tried again, since its cause may be gone. That it happened is remembered."""
        details = {**output.details, _CRASHED: True} if self.crashed else output.details
        return structs.replace(output, details=details)


class Verdicts(Struct, frozen=True):
    """What is known of one evaluator's judgments of one output."""

    key: bytes
    side: str
    judgments: list[Judgment]


class Replays:
    def __init__(
        self, db: Database, run: StoredRun, prepared: PreparedExperiment, on: bool
    ) -> None:
        self._db, self._own = db, (run.info.key, int(Arm.MAIN)) if on else None
        # What this run, or another variant beside it, adds is for later runs.
        self._before = evidence.last_replay(db) if on else 0
        self._application = _application(run, prepared) if on else None

    def answer(self, target: Target, case: Case, place: Place) -> Answer | None:
        """None if this trial is not for the cache."""
        if case.critical or place[:2] != self._own:
            return None
        try:
            request = target.request(case.input, case.context)
        except (BadInput, CallError):  # the call will report it
            return None
        asked = (self._application, case.input, case.context) if request is None else request
        key = _key(plain(asked), target.version, target.components, case.id, place[3])
        side = CACHED_SERVICE if request is None else CACHED
        if not (body := evidence.replay(self._db, key, self._before)):
            return Answer(key, side, None, False)
        if (output := evidence.decode_output(body)).fault:
            return Answer(key, side, None, True)
        replay = structs.replace(output, details={**output.details, "replayed": True})
        return Answer(key, side, replay, _CRASHED in output.details)

    def verdicts(
        self, grader: Grader, case: Case, output: Output, place: Place, alone: bool
    ) -> Verdicts | None:
        """`alone` says that the case has no other trial."""
        evaluator = grader.evaluator
        if case.critical or not (evaluator.reusable or self._own):
            return None
        parts = (grader.rule.key, case, *output.evidence)
        if evaluator.reusable and alone and grader.rule.repeats in (1, "auto"):
            key, side, before = _key(*parts), REUSED, None
        elif evaluator.paid and place[:2] == self._own:
            key, before = _key(*parts, {"trial": place[3]}), self._before
            side = CACHED if evaluator.is_model else CACHED_SERVICE
        else:
            return None
        stored = evidence.decode_judgments(evidence.replay(self._db, key, before) or b"[]")
        unpaid = {"usage": None} if side == REUSED else {}
        return Verdicts(key, side, [structs.replace(j, replayed=True, **unpaid) for j in stored])


def are_worth_keeping(grader: Grader, judgments: list[Judgment]) -> bool:
    """An error is asked about again. A disagreement is kept, or asking would make it go away."""
    found = grade(grader.rule, False, judgments)
    return found.outcome != "error" and (found.outcome != "pending" or bool(found.failure))


def checks(counts: Mapping[str, int], gated: bool) -> Iterator[Check]:
    """What keeps a run with so many replays of each side from passing."""
    cure = "To get a PASS, run it without the cache."
    cached = counts[CACHED] + counts[CACHED_SERVICE]
    if gated and cached:
        said = f"{counted(cached, 'answer')} came from the cache, and a gate needs new ones."
        yield Check("cache", "REVIEW", f"{said} {cure}")
    elif counts[CACHED_SERVICE]:
        said = f"{counted(counts[CACHED_SERVICE], 'answer')} came from the cache"
        unseen = "and what gave them may have changed in ways that the cache cannot see."
        yield Check("cache", "REVIEW", f"{said}, {unseen} {cure}")
    elif counts[CACHED_CRASH] and cached:
        yield Check("cache", "REVIEW", f"The cache replayed answers, and left out crashes. {cure}")


def notes(counts: Mapping[str, int]) -> Iterator[str]:
    if (crashed := counts[CACHED_CRASH]) and counts[CACHED] + counts[CACHED_SERVICE]:
        yield (
            f"{counted(crashed, 'trial')} crashed in an earlier run with the cache, and got another"
            " try. So the target may crash more often than this run shows."
        )


def _application(run: StoredRun, prepared: PreparedExperiment) -> Any:
    """Its version by content, so that a commit changes nothing and an uncommitted edit does."""
    if not (part := prepared.target) or not isinstance(part.plugin, Target):
        return None
    if vars(type(part.plugin)).get("runs_elsewhere"):
        return part.version()
    return part.version(also=code_state.of_target(run.manifest, prepared.spec.origin))


def _key(*parts: Any) -> bytes:
    return sha256(canonical(parts)).digest()[:16]
