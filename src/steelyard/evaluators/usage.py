"""Checks of what an answer took: latency and cost."""

from typing import Annotated, ClassVar

from msgspec import Meta

from steelyard.core.errors import CallError
from steelyard.core.plugins import Evaluator, Host
from steelyard.core.values import CPU_CONTENTION, Abstain, Case, Output, Score


class _Budget(Evaluator, kw_only=True):
    max: Annotated[float, Meta(ge=0, le=1e9)]
    """The most that passes."""

    field: ClassVar[str]
    amount: ClassVar[str]
    cure: ClassVar[str]

    def __call__(self, case: Case, output: Output) -> Score | Abstain:
        used = getattr(output.usage, self.field, None)
        if used is None:
            raise CallError(f"this output has no usage.{self.field} to check. {self.cure}")
        passed = used <= self.max
        verdict = f"{'within' if passed else 'over'} the maximum of {self.amount.format(self.max)}"
        return Score(passed, f"the {self.field} is {self.amount.format(used)}, {verdict}")


class Latency(_Budget):
    """Pass when the answer took at most `max` seconds.

    An unknown latency is an evaluator error, never zero. A service or a command is measured under
    the load of `concurrency` calls: to time it alone, set `concurrency: 1`.

    Python functions share one interpreter, so calls that compute would slow each other down. With
    this check or `policy.latency_increase`, they overlap only while they mostly wait. If a call is
    over `max` and sharing the CPU could still explain it, the check abstains.
    """

    display_name = "Latency limit"
    category = "Cost and latency"
    field = "latency"
    amount = "{:.6g} s"
    cure = "Record it with the output, or run a live target."
    needs_admin = False

    def prepare(self, host: Host) -> None:
        host.judge_latency()

    def __call__(self, case: Case, output: Output) -> Score | Abstain:
        took = output.usage.latency if output.usage else None
        waited = output.details.get(CPU_CONTENTION)
        if took and isinstance(waited, float) and took - waited <= self.max < took:
            return Abstain(
                f"the latency is {self.amount.format(took)}, but the call shared the CPU with other"
                " calls of this run. To measure it alone, set concurrency: 1"
            )
        return super().__call__(case, output)


class Cost(_Budget):
    """Pass when the answer cost at most `max` US dollars. An unknown cost is an error, not zero."""

    display_name = "Cost limit"
    category = "Cost and latency"
    field = "cost"
    amount = "${:.6g}"
    cure = "Record it with the output, or give the model's prices."
    needs_admin = False
