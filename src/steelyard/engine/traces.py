"""How many of a run's outputs have a whole trace, and what the others lack."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager

import msgspec
from msgspec import Struct

from steelyard.analysis.report import Spending
from steelyard.analysis.wording import counted, percent
from steelyard.core.errors import Stop
from steelyard.core.plugins import Target
from steelyard.core.records import Rule
from steelyard.core.values import CALLS_ASSUMED, Finding, TraceGap, Usage
from steelyard.core.views import CaseView, Check
from steelyard.engine.prepared import PreparedExperiment
from steelyard.engine.runner import Runner
from steelyard.store.db.database import Database
from steelyard.store.runs import evidence
from steelyard.store.runs.runs import StoredRun

MOST_NOTES = 5
_READ_CALLS = ("tool_calls", "judge", "python", "skill")
_ASSUMED = f'"{CALLS_ASSUMED}":true'.encode()


class _Trace(Struct, gc=False):
    complete: bool = True
    gaps: list[TraceGap] = []


class _Output(Struct, gc=False):
    """Without its texts and steps, which the decoder then skips."""

    trace: _Trace | None = None
    fault: Finding | None = None
    tool_calls: list[msgspec.Raw] | None = None


_decode = msgspec.json.Decoder(_Output).decode


class Tally(Struct, frozen=True):
    share: float | None
    """Of the live outputs that were graded, those whose trace lacks nothing."""
    gaps: Counter[str]
    """The number of outputs with each gap."""
    calls_assumed: bool
    """Streams were read as making no tool call, and no output shows that they would report one."""

    def checks(self, cases: Iterable[CaseView]) -> Iterator[Check]:
        trials = (trial for case in cases for trial in case.trials)
        judgments = (one for trial in trials for one in trial.judgments)
        if self.calls_assumed and any(CALLS_ASSUMED in (one.details or ()) for one in judgments):
            reason = (
                "No streamed reply showed a tool call, so the target may be calling tools without"
                " reporting them, and a verdict on its calls proves nothing. Give it"
                " `traces: true`, or `sparse_trace: true` if its stream does report every call."
            )
            yield Check("unreported_calls", "REVIEW", reason)

    def notes(self) -> Iterator[str]:
        for text, outputs in self.gaps.most_common(MOST_NOTES):
            yield f"The trace is incomplete in {counted(outputs, 'output')}. {text}"


def tally(db: Database, run: StoredRun) -> Tally:
    graded, whole, gaps = 0, 0, Counter[str]()
    assumed = called = False
    for body in () if run.manifest.target.recorded else evidence.output_bodies(db, run.info):
        assumed = assumed or _ASSUMED in body
        called = called or (b'"tool_calls":[{' in body and bool(_decode(body).tool_calls))
        if b'"trace":' not in body:
            graded += b'"fault":' not in body
        elif not (output := _decode(body)).fault:
            graded += 1
            if trace := output.trace:
                whole += trace.complete and not trace.gaps
                gaps.update({gap.text for gap in trace.gaps})
    return Tally(whole / graded if graded else None, gaps, assumed and not called)


@asynccontextmanager
async def noting_late_tools(runner: Runner, prepared: PreparedExperiment) -> AsyncIterator[None]:
    """They are stored among the run's calls, also if it stops, since it may be resumed."""

    async def note() -> None:
        if prepared.target and isinstance(target := prepared.target.plugin, Target):
            for name in await target.late_tools():
                side = evidence.LATE_TOOL + prepared.host.secrets.scrub(name)
                runner.record_call(side, None, Usage(), 0)
                await runner.commit()

    try:
        yield
    except Stop:
        await note()
        raise
    await note()


def late_tools(spending: dict[str, Spending], rules: Iterable[Rule]) -> Iterator[Check]:
    """It takes them out of `spending`."""
    sides = sorted(side for side in spending if side.startswith(evidence.LATE_TOOL))
    for side in sides:
        del spending[side]
    if sides and any(rule.required and rule.type in _READ_CALLS for rule in rules):
        names = ", ".join(side.removeprefix(evidence.LATE_TOOL) for side in sides[:10])
        reason = (
            f"The target called tools after it had answered, so no evaluator saw them: {names}."
            " Have it wait for its threads, tasks and processes before it answers, or for a service"
            " raise `traces.quiet`."
        )
        yield Check("late_tool_calls", "REVIEW", reason)


def lost(before: float, after: float) -> Iterator[str]:
    """A judge that no longer sees a tool's result passes the answer that contradicts it."""
    if after < before / 2:
        yield f"judges see less, since {_shares(before, after)}"


def gained(before: float, after: float) -> Iterator[str]:
    if before < after / 2:
        yield (
            f"Judges see more than they did, since {_shares(before, after)}. That alone can move"
            " the score, so make the baseline again."
        )


def _shares(before: float, after: float) -> str:
    return f"the outputs with a whole trace went from {percent(before)} to {percent(after)}"
