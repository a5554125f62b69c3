"""Calling a target and grading outputs, within the limits on calls. Nothing is stored here."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, Protocol

import msgspec

from steelyard.core.errors import CallError, ProviderError, Stop
from steelyard.core.plugins import Plugin, Target
from steelyard.core.records import Judgment, Mark
from steelyard.core.simulation import EVALUATION_CALLS, SimulationError
from steelyard.core.taxonomy import EVALUATION_ERROR, TARGET_ERROR
from steelyard.core.values import Case, Finding, Output, Usage
from steelyard.engine.grader import Grader, Turn, describe
from steelyard.engine.host import TAB, RunHost
from steelyard.engine.spending import INTERRUPTED

QUICK = 0.005
"""Seconds. A free judgment this quick is cheaper to repeat after a crash than to wait for."""
MOST_WAITING = 256
"""Judgments that wait for a callback. They have no call in flight, so `concurrency` omits them."""
NOT_JSON = (TypeError, ValueError, OverflowError, RecursionError, msgspec.MsgspecError)

Missing = tuple[Iterable[Turn], list[Mark]]
"""The judgments to ask for first, and the earlier ones that still count."""
Keep = Callable[[list[Judgment]], list[Judgment]]


class Recorder(Protocol):
    """Whoever stores the results. A call counts as in flight until they are committed, so a crash
    repeats at most `concurrency` calls.
    """

    def require_sound(self) -> None:
        """Raise if a result could not be stored, before its call is paid for."""

    def record_call(self, side: str, plugin: Plugin, usage: Usage, requests: int) -> None: ...

    async def commit(self) -> None: ...


class Caller:
    def __init__(self, host: RunHost, concurrency: int, recorder: Recorder | None = None) -> None:
        self._host, self._recorder = host, recorder
        self.in_flight = asyncio.Semaphore(concurrency)
        """The variants of a group share one."""
        self._callbacks = asyncio.Semaphore(max(concurrency, MOST_WAITING))
        self.stop: Stop | None = None
        """Once it is set, no further call begins."""
        self.target_unavailable = False
        """The target itself raised `Stop`, as by being unreachable or refusing its key."""

    async def answer(self, target: Target, case: Case, keep: Callable[[Output], Output]) -> Output:
        """A crash of the target becomes an output with a fault."""
        async with self.in_flight:
            requests = await self._begin(paid=True)
            try:
                output = await self._call(target, case, requests)
            except asyncio.CancelledError:
                self._count(INTERRUPTED + "target", target, None, requests[0])
                raise
            except SimulationError as error:
                self._count("target", target, error.usage, requests[0])
                raise
            except Stop:
                self.target_unavailable = True
                raise
            except ProviderError as error:
                self.target_unavailable = True
                if error.usage:
                    self._count("target", target, error.usage, requests[0])
                raise Stop(str(error)) from None
            except Exception as error:
                from steelyard.formats.traces.evidence import with_trace

                known = error if isinstance(error, CallError) else CallError("")
                fault = Finding(TARGET_ERROR, describe(error))
                output = Output(None, usage=known.usage, details=known.details, fault=fault)
                output = with_trace(output, known.trace)
            output = keep(output)
            self._count("target", target, output.usage, requests[0])
            if self._recorder:
                await self._recorder.commit()
        return output

    async def grade(
        self, grader: Grader, case: Case, output: Output, missing: Missing, keep: Keep
    ) -> list[Judgment]:
        """With an evaluator that waits. Asks for the missing repeats, and returns those."""
        (turns, marks), made, evaluator = missing, list[Judgment](), grader.evaluator

        async def ask(voice: int, repeat: int) -> None:
            async with self._callbacks if evaluator.queue == "waiting" else self.in_flight:
                requests = await self._begin(evaluator.paid)
                started = time.monotonic()
                try:
                    judgment = await grader.ask_and_wait(case, output, voice, repeat)
                except asyncio.CancelledError:
                    if evaluator.paid:
                        self._count(INTERRUPTED + "evaluators", evaluator, None, requests[0])
                    raise
                made.extend(keep([judgment]))
                if evaluator.paid or judgment.usage:
                    self._count("evaluators", evaluator, judgment.usage, requests[0])
                if self._recorder and (evaluator.paid or time.monotonic() - started > QUICK):
                    await self._recorder.commit()

        while turns:
            await side_by_side([ask(voice, repeat) for voice, repeat in turns])
            turns = grader.further(case.critical, marks + made)
        return made

    async def judge(self, outputs: Iterable[tuple[Grader, Case, Output]]) -> list[list[Judgment]]:
        """All the judgments of each, for outputs that belong to no run."""

        async def one(grader: Grader, case: Case, output: Output, into: list[Judgment]) -> None:
            missing = grader.opening(case.critical, ())
            if grader.waits:
                into += await self.grade(grader, case, output, missing, lambda j: encoded(j)[0])
            else:
                into += grade_inline(grader, case, output, missing)

        jobs = [(given, list[Judgment]()) for given in outputs]
        await side_by_side([one(*given, into) for given, into in jobs])
        return [into for _, into in jobs]

    async def _call(self, target: Target, case: Case, requests: list[int]) -> Output:
        """Requests that serve the evaluation, as a simulated user's do, are the evaluators'."""
        EVALUATION_CALLS.set(others := list[tuple[Usage, int]]())
        try:
            return await target(case.input, case.context)
        finally:
            if others:
                requests[0] -= (made := sum(count for _, count in others))
                self._count("evaluators", target, Usage.total(one for one, _ in others), made)

    async def _begin(self, paid: bool) -> list[int]:
        """Returns the counter of this call's requests, retries included."""
        if self.stop:
            raise self.stop
        TAB.set(requests := [0])
        if paid:
            await self._host.pace()
        if self._recorder:
            self._recorder.require_sound()
        return requests

    def _count(self, side: str, plugin: Plugin, usage: Usage | None, requests: int) -> None:
        self._host.spent(usage := usage or Usage())
        if self._recorder:
            self._recorder.record_call(side, plugin, usage, requests)


def grade_inline(grader: Grader, case: Case, output: Output, missing: Missing) -> list[Judgment]:
    """With an evaluator that only computes."""
    (turns, marks), made = missing, list[Judgment]()
    while turns:
        made += [grader.ask(case, output, voice, repeat) for voice, repeat in turns]
        turns = grader.further(case.critical, marks + made)
    return made


def width(graders: Iterable[Grader], concurrency: int) -> int:
    """How many trials are in progress at once."""
    callbacks = any(grader.evaluator.queue == "waiting" for grader in graders)
    return max(concurrency, MOST_WAITING * callbacks)


def side_by_side(calls: list[Coroutine[Any, Any, None]]) -> Awaitable[None]:
    """If one raises, the others still finish what they have paid for."""
    return calls[0] if len(calls) == 1 else _gathered(calls)


async def _gathered(calls: list[Coroutine[Any, Any, None]]) -> None:
    for error in filter(None, await asyncio.gather(*calls, return_exceptions=True)):
        raise error


def encoded(judgments: list[Judgment]) -> tuple[list[Judgment], bytes]:
    """A judgment whose reason or details are not JSON becomes an evaluator error."""
    try:
        return judgments, msgspec.json.encode(judgments)
    except NOT_JSON as error:
        if len(judgments) > 1:
            return encoded([encoded([one])[0][0] for one in judgments])
        (one,) = judgments
        reason = f"its reason or details are not JSON: {describe(error)}"
        turn = (one.repeat, one.voice)
        return encoded([Judgment(one.key, "error", EVALUATION_ERROR, None, *turn, reason=reason)])
