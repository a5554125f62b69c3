"""An evaluator whose judgments are people's."""

from typing import Any

import msgspec

from steelyard.core.errors import BadInput
from steelyard.core.plugins import Evaluator, Host
from steelyard.core.values import FORM, Abstain, Case, Dimension, Form, Output

_WAITING = Abstain("it waits for a person's review")


class Manual(Evaluator, kw_only=True):
    """People judge by a `rubric`, in the review queue: pass or fail, or a score for each
    dimension.

    With `dimensions` or a `threshold`, the scale is 0 to 10 unless it is given, and every dimension
    must be scored. With no scale, people say pass or fail. Editing a column in `show` changes the
    case. `negate`, `repeats` and `health` are refused.
    """

    rubric: str
    """The question that the reviewer is asked."""
    dimensions: list[Dimension] = []
    """Things to score apart on the scale, each with a name."""
    version: str | None = None
    """A name for this edition of the rubric. Any edit makes a new version, named or not."""
    show: list[str] = []
    """Metadata columns that the reviewer needs."""

    display_name = "Human review"
    category = "Human review"
    needs_admin = False

    def prepare(self, host: Host) -> None:
        if not self.rubric.strip():
            raise BadInput("the rubric is empty. Say what a reviewer should look for.")
        if self.negate or self.health or self.repeats not in (None, 1):
            raise BadInput(
                "negate, health and repeats do not apply to people. For a second opinion, set"
                " policy.reviewers to 2."
            )
        names = [one.name for one in self.dimensions]
        if twice := [name for name in names if names.count(name) > 1]:
            raise BadInput(f'two dimensions are called "{twice[0]}". Give each its own name.')
        if self.scale is None and (self.dimensions or self.threshold is not None):
            self.scale = (0.0, 10.0)

    def check(self, case: Case) -> None:
        if missing := [column for column in self.show if column not in case.metadata]:
            raise BadInput(f'this case has no column "{missing[0]}" to show. Add it, even empty.')

    def reads(self) -> set[str]:
        return set(self.show)

    def facts(self) -> dict[str, Any]:
        return {FORM: msgspec.to_builtins(Form(self.rubric, self.dimensions, self.version))}

    def __call__(self, case: Case, output: Output) -> Abstain:
        return _WAITING
