"""Tools that a target called after it had answered, which hold a run until they are approved."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from msgspec import Struct

from steelyard.analysis.report import Spending
from steelyard.analysis.wording import listed
from steelyard.core.errors import Stop
from steelyard.core.plugins import Target
from steelyard.core.records import FORBIDDEN_TOOLS, IGNORED_TOOLS, OUTSIDE, Manifest
from steelyard.core.values import Usage
from steelyard.core.views import Check
from steelyard.engine.baselines.baseline import Baseline
from steelyard.engine.prepared import PreparedExperiment
from steelyard.engine.runner import Runner
from steelyard.formats.traces.parts import named
from steelyard.store.runs import evidence

_READ_CALLS = ("tool_calls", "judge", "python", "remote", "skill")
_INTERVAL = 0.1


@asynccontextmanager
async def noting_late_tools(runner: Runner, prepared: PreparedExperiment) -> AsyncIterator[None]:
    """They are stored among the run's calls as they come, since it may be killed and resumed."""
    if not (prepared.target and isinstance(target := prepared.target.plugin, Target)):
        yield
        return
    noted: set[str] = set()

    def note(names: Iterable[str]) -> None:
        for name in sorted(noted.symmetric_difference(names)):
            side = evidence.NOT_LATE if name in noted else evidence.LATE_TOOL
            runner.record_call(side + prepared.host.secrets.scrub(name), None, Usage(), 0)
            noted.symmetric_difference_update([name])

    async def follow() -> None:
        while True:
            await asyncio.sleep(_INTERVAL)
            note(target.late_tools_so_far())

    following, last = asyncio.create_task(follow()), list[str]()
    try:
        yield
        last += await target.late_tools()
    except Stop:
        last += await target.late_tools()
        raise
    finally:
        following.cancel()
        note([*last, *target.late_tools_so_far()])
    await runner.commit()


class Late(Struct, frozen=True):
    """The tools that were called after the answer, if an evaluator can read tool calls."""

    called: list[str]
    approved: list[str]
    ignored: list[str] = []
    """No evaluator could object to them. They are not approved, since a new case might."""

    @classmethod
    def taken_from(
        cls, spending: dict[str, Spending], manifest: Manifest, baseline: Baseline | None
    ) -> "Late":
        """An approval lasts while the evaluators do, since a new one may forbid the tool."""
        called = _taken(spending, evidence.LATE_TOOL) - _taken(spending, evidence.NOT_LATE)
        if not (readers := _readers(manifest)):
            return cls([], [])
        approved = []
        if baseline and readers <= _readers(baseline.run.manifest):
            info = baseline.run.info
            if info.approved or (info.brief and info.brief.decision == "PASS"):
                approved = baseline.inherited.late_tools
        facts = [
            manifest.facts.get(one.name, {}) for one in manifest.evaluators if one.key in readers
        ]
        ignored = {name for name in called if all(_ignores(one, name) for one in facts)}
        return cls(sorted(called.keys() - ignored), approved, sorted(ignored))

    def checks(self) -> Iterator[Check]:
        if names := [name for name in self.called if name not in self.approved]:
            reason = (
                "The target called tools after it had answered, so no evaluator saw them:"
                f" {', '.join(names[:10])}. Have it wait for its threads, tasks and processes"
                " before it answers, or for a service raise `traces.quiet`. If the calls are"
                " intended, approve this run."
            )
            yield Check("late_tool_calls", "REVIEW", reason)

    def notes(self) -> Iterator[str]:
        if names := [name for name in self.called if name in self.approved]:
            yield f"Tools were called after the answer, as was approved: {listed(names)}."
        if self.ignored:
            tools = listed(self.ignored)
            yield f"Tools that no check forbids or compares were called after the answer: {tools}."


def _ignores(facts: Mapping[str, Any], tool: str) -> bool:
    ignored, forbidden = (facts.get(key, ()) for key in (IGNORED_TOOLS, FORBIDDEN_TOOLS))
    return named(tool, ignored) and not named(tool, forbidden)


def _taken(spending: dict[str, Spending], prefix: str) -> Counter[str]:
    sides = [side for side in spending if side.startswith(prefix)]
    return Counter({side.removeprefix(prefix): spending.pop(side).calls for side in sides})


def _readers(manifest: Manifest) -> set[str]:
    """An outside plugin may read anything."""
    outside = manifest.facts.get(OUTSIDE, {})
    required = (rule for rule in manifest.evaluators if rule.required)
    return {rule.key for rule in required if rule.type in _READ_CALLS or rule.name in outside}
