"""A policy: the data that turns results into a decision."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Share = Annotated[float, Meta(ge=0, le=1)]
Points = Annotated[float, Meta(ge=0, le=10)]


class Least(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass_rate: Share | None = None
    score: Points | None = None


class Policy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Rules that apply literally, on top of the default gate. A bare number is a pass rate."""

    pass_rate: Share | None = None
    score: Points | None = None
    slices: dict[str, Share | Least] = {}
    evaluators: dict[str, Share | Least] = {}
    forbid: list[str] = []
    tolerance: Share = 0.05
    """The loss against a baseline, as a share of the full range, that is not worth a block."""
    errors: Share = 0.0
    """The share of outputs with an evaluator error that is borne, if they cannot tip the gate."""
    confirm: bool = True
    """Give a critical suspect fresh trials before blocking."""
    scope: Literal["full"] | None = None
    require: list[str] = []
    """What the target must declare: `version`, or the name of a component."""
    confidence: Points | None = None
    consistency: Points | None = None

    def needs_every_case(self) -> bool:
        """Whether a rule could be broken by a case that early stopping would skip."""
        overall = self.pass_rate is not None or self.score is not None
        return overall or bool(self.evaluators or self.forbid or self.errors or self.scope)
