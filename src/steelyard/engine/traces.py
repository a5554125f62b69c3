"""How many of a run's outputs have a whole trace, and what the others lack."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from steelyard.analysis.wording import counted, listed, percent
from steelyard.core.records import FORBIDDEN_BY_CASE, FORBIDDEN_TOOLS, Manifest
from steelyard.core.taxonomy import TARGET_ERROR
from steelyard.core.values import CALLS_ASSUMED, Case, Finding, Trace, TraceGap, as_text
from steelyard.core.views import CaseView, Check
from steelyard.formats.templates import EVALUATOR_NAMES, Template, evaluator_variables
from steelyard.formats.traces.parts import named
from steelyard.store.db.database import Database
from steelyard.store.runs import evidence
from steelyard.store.runs.runs import StoredRun

MOST_NOTES = 5
_TOOL = re.compile(r"""[^\s,'"\\\[\]()]+""")
"""A name in a list, also in one that a cell holds as text."""
_ASSUMED = f'"{CALLS_ASSUMED}":true'.encode()


class _Trace(Struct, gc=False):
    complete: bool = True
    gaps: list[TraceGap] = []


class _Output(Struct, gc=False):
    """Without its texts and steps, which the decoder then skips."""

    trace: _Trace | None = None
    fault: Finding | None = None
    tool_calls: list[msgspec.Raw] | None = None


class _Failed(Struct, gc=False):
    trace: Trace | None = None


_decode = msgspec.json.Decoder(_Output).decode
_decode_failed = msgspec.json.Decoder(_Failed).decode


class Tally(Struct, frozen=True):
    share: float | None
    """Of the live outputs that were graded, those whose trace lacks nothing."""
    gaps: Counter[str]
    """The number of outputs with each gap."""
    calls_assumed: bool
    """Streams were read as making no tool call, and no output shows that they would report one."""
    before_failing: set[str]
    """The tools in the traces of calls that failed, which no evaluator is shown."""

    def forbidden(self, manifest: Manifest, crashed: Iterable[CaseView]) -> Iterator[Check]:
        """`crashed` is read only if some list of forbidden tools depends on the case."""
        facts = [manifest.facts.get(rule.name, {}) for rule in manifest.evaluators if rule.required]
        patterns = [pattern for own in facts for pattern in own.get(FORBIDDEN_TOOLS, ())]
        found = {tool for tool in self.before_failing if named(tool, patterns)}
        sources = [own[FORBIDDEN_BY_CASE] for own in facts if FORBIDDEN_BY_CASE in own]
        if sources and self.before_failing:
            template = Template(sources, EVALUATOR_NAMES, "forbidden")
            found.update(tool for case in crashed for tool in _forbidden_in(case, template))
        if tools := sorted(found):
            reason = (
                f"Trials that then crashed or timed out called forbidden tools: {listed(tools)}."
            )
            yield Check("forbidden_in_failed_call", "REVIEW", reason)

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
    before_failing: set[str] = set()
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
        elif output.fault.failure == TARGET_ERROR and (failed := _decode_failed(body).trace):
            before_failing.update(step.name for step in failed.steps if step.kind == "tool")
    return Tally(whole / graded if graded else None, gaps, assumed and not called, before_failing)


def _forbidden_in(view: CaseView, template: Template) -> Iterator[str]:
    case = Case(view.id, view.input, view.context, view.expected, metadata=view.metadata)
    patterns = _TOOL.findall(as_text(template.render(evaluator_variables(case))))
    for trial in view.trials:
        if trial.failure == TARGET_ERROR and trial.trace:
            tools = (step.name for step in trial.trace.steps if step.kind == "tool")
            yield from (tool for tool in tools if named(tool, patterns))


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
