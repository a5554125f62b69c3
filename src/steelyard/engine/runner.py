"""The one runner. It asks the store what a run lacks, and does that.

A first run, a resumption, a retry, a re-grade and a re-run are all `Runner.fill`.
"""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any

from msgspec import Struct, structs

from steelyard.core.errors import Stop
from steelyard.core.plugins import Plugin, Recording, Target
from steelyard.core.records import Judgment
from steelyard.core.simulation import SimulationError
from steelyard.core.values import Output, Usage
from steelyard.engine.caller import Caller, side_by_side, width
from steelyard.engine.grader import Grader
from steelyard.engine.host import RunHost
from steelyard.engine.keeper import Keeper, Slot, missing
from steelyard.engine.redaction.secrets import Secrets, has_marker
from steelyard.engine.replays import Replays, Verdicts, are_worth_keeping
from steelyard.store.datasets.cases import decode_case, encode
from steelyard.store.db.database import Database
from steelyard.store.db.writer import Writer
from steelyard.store.runs import evidence
from steelyard.store.runs.evidence import CACHED_CRASH, CALLS, OUTPUTS, REPLAYS, Arm
from steelyard.store.runs.runs import StoredRun

_NOTHING: dict[int, Any] = {}


class Work(Struct, frozen=True):
    run: StoredRun
    positions: Sequence[int]
    graders: Sequence[Grader]
    target: Target | Recording | None = None
    """With none, only the outputs already stored are judged."""
    trials: int | Mapping[int, int] | None = None
    """For all cases, or by position. With none, as many as are recorded. Stored ones all count."""
    arm: Arm = Arm.MAIN
    since: int | None = None
    """An error that was written after this judgment stands, and is not paid for again."""
    only: Mapping[int, Collection[int]] | None = None
    """By position, the trials to do, if not all."""


def slots(db: Database, work: Work, secrets: Secrets | None = None) -> Iterator[Slot]:
    restore = (secrets or Secrets()).restore
    run, arm = work.run.info.key, int(work.arm)
    live, counts, only = not work.run.manifest.target.recorded, work.trials, work.only
    outputs_of = work.target.outputs if isinstance(work.target, Recording) else None
    for found in evidence.read(db, work.run, work.arm, work.positions):
        case, position = decode_case(body := restore(found.case)), found.position
        lacking = has_marker(body)
        recorded = outputs_of(case) if outputs_of else ()
        stored = dict(found.outputs) if found.outputs else _NOTHING
        marks = evidence.marks_by_trial(found.judgments) if found.judgments else _NOTHING
        count = counts if counts is None or isinstance(counts, int) else counts[position]
        last = max((count or len(recorded)) - 1, *stored, 0)
        for trial in range(last + 1) if only is None else only[position]:
            output = recorded[trial] if trial < len(recorded) else None
            redacted = lacking
            if is_stored := trial in stored:
                output = evidence.decode_output(body := restore(stored[trial]))
                redacted |= has_marker(body)
            place, known = (run, arm, position, trial), marks.get(trial, ())
            alone = work.arm == Arm.MAIN and not last
            slot = Slot(place, case, output, is_stored, known, trial == last, alone)
            if known and work.since is not None and any(one.outcome == "error" for one in known):
                slot.tried = {mark.key for mark in evidence.marks_since(db, place, work.since)}
            slot.redacted, slot.misled = redacted, lacking and live
            yield slot


class Runner:
    def __init__(
        self,
        db: Database,
        writer: Writer,
        host: RunHost,
        *,
        payer: int,
        concurrency: int,
        replays: Replays,
        advance: Callable[[], None],
        called: Callable[[Plugin], None],
    ) -> None:
        """`payer` is the key of the run whose budget the calls come out of."""
        self._called = called
        self._media, self._keeper = host.media, Keeper(writer, host)
        self._db, self._writer, self._secrets = db, writer, host.secrets
        self._payer, self._concurrency, self._advance = payer, concurrency, advance
        self._replays = replays
        self.caller = Caller(host, concurrency, self)
        self.require_sound, self.commit = writer.require_sound, writer.commit

    def record_call(self, side: str, plugin: Plugin | None, usage: Usage, requests: int) -> None:
        self._writer.add(CALLS, (self._payer, side, requests, *structs.astuple(usage)))
        if plugin is not None:
            self._called(plugin)

    async def fill(self, work: Work, *, silent: bool = False) -> None:
        """On `Stop`, the calls in flight finish and are stored before it is raised.

        What is `silent` does not count as progress.
        """
        self._keeper.take_up(work.run)
        pending = slots(self._db, work, self._secrets)
        instant = [grader for grader in work.graders if not grader.waits]
        waiting = [grader for grader in work.graders if grader.waits]
        live = work.target if isinstance(work.target, Target) else None

        async def worker() -> None:
            for slot in pending:
                if self.caller.stop:
                    return
                try:
                    await self._trial(slot, live, instant, waiting)
                except Stop as stop:
                    self.caller.stop = self.caller.stop or stop
                if slot.last and not silent:
                    self._advance()
                if self._writer.full:
                    await self._writer.drain()

        cases = width(waiting, self._concurrency) if live or waiting else 1
        await _together(worker() for _ in range(cases))
        await self._writer.commit()
        if self.caller.stop:
            raise self.caller.stop

    async def keep(
        self, run: StoredRun, arm: Arm, outputs: Iterable[tuple[int, int, Output]]
    ) -> None:
        """Store outputs that came from the store, each at a position and a trial."""
        self._keeper.take_up(run)
        for position, trial, output in outputs:
            body = encode(output)
            self._keeper.keep_media(run.info.key, body)
            self._writer.add(OUTPUTS, (run.info.key, int(arm), position, trial, body), len(body))
        await self._writer.commit()

    async def keep_rows(
        self, run: int, tables: Mapping[str, tuple[Sequence[int], Sequence[bytearray]]]
    ) -> None:
        """Store what a `Keeper` made elsewhere: by table, positions and first trials' bodies."""
        for into, (positions, bodies) in tables.items():
            if rows := list(zip(repeat(run), repeat(int(Arm.MAIN)), positions, repeat(0), bodies)):
                self._writer.extend(into, rows, sum(map(len, bodies)))
        if self._writer.full:
            await self._writer.drain()

    async def _trial(
        self, slot: Slot, live: Target | None, instant: list[Grader], waiting: list[Grader]
    ) -> None:
        output = slot.output
        if output is None:
            if live is None or slot.tried:
                return
            try:
                output = await self._answer(slot, live)
            except SimulationError as error:
                errors = (j for g in instant + waiting for j in g.errors(slot.case.critical, error))
                self._keeper.keep_judgments(slot.place, list(errors))
                return
        elif not slot.stored:
            output = self._keeper.keep_output(slot, output)

        if self._keeper.grade_at_once(slot, output, instant, waiting) and waiting:
            await side_by_side([self._grade_or_replay(grader, slot, output) for grader in waiting])

    async def _answer(self, slot: Slot, target: Target) -> Output:
        known = self._replays.answer(target, slot.case, slot.place)
        if known and known.output and self._media.has_all(known.output):
            for side in (known.side, *[CACHED_CRASH] * known.crashed):
                self.record_call(side, None, Usage(), 0)
            return self._keeper.keep_output(slot, known.output)

        def keep(answer: Output) -> Output:
            answer = self._keeper.keep_output(slot, answer)
            if known:
                self._keep_for_replay(known.key, known.to_keep(answer))
                if known.crashed and not answer.fault:
                    self.record_call(CACHED_CRASH, None, Usage(), 0)
            return answer

        return await self.caller.answer(target, slot.case, keep)

    async def _grade_or_replay(self, grader: Grader, slot: Slot, output: Output) -> None:
        known = known_verdicts(self._replays, grader, slot, output)
        if known and known.judgments:
            self.record_call(known.side, None, Usage(), 0)
            self._keeper.keep_judgments(slot.place, known.judgments)
            return
        keep = partial(self._keeper.keep_judgments, slot.place)
        judgments = await self.caller.grade(grader, slot.case, output, missing(grader, slot), keep)
        if known and are_worth_keeping(grader, judgments):
            self._keep_for_replay(known.key, judgments)

    def _keep_for_replay(self, key: bytes, value: Output | list[Judgment]) -> None:
        body = self._secrets.scrub_json(encode(value))
        self._writer.add(REPLAYS, (key, body), len(body))


def known_verdicts(replays: Replays, grader: Grader, slot: Slot, output: Output) -> Verdicts | None:
    if slot.marks and any(mark.key == grader.rule.key for mark in slot.marks):
        return None
    return replays.verdicts(grader, slot.case, output, slot.place, slot.alone)


async def _together(workers: Iterable[Coroutine[Any, Any, None]]) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            for worker in workers:
                group.create_task(worker)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
