"""What a miner is: a plugin that finds issues and gives no score."""

from collections.abc import Awaitable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct

from steelyard.core.plugins import Plugin, Words
from steelyard.core.values import Case, Issue, Output, Severity, Usage


class Material(Struct, frozen=True):
    """As much as a miner reads in one go."""

    subject: str
    """What it is, or is a part of, by a name that holds from one mining to the next."""
    texts: Mapping[str, str]
    """What its issues may quote, by name, beside the files of `Miner.folders`."""
    case: Case | None = None
    output: Output | None = None
    data: Any = None
    """For the miner's own use."""


class MiningRule(Struct, frozen=True):
    """Words that should not appear."""

    title: Words
    severity: Severity
    dimension: Words
    pattern: Words
    regex: bool
    """Otherwise the pattern is a phrase, found whatever its case and spacing."""


class Supply(Struct, frozen=True):
    """What the workspace has for a miner."""

    outputs: Iterable[Material] | None
    """One for each output of the run that is mined; `None` if there is no run."""
    rules: Sequence[MiningRule] = ()
    """Those that a person has approved."""


class Found(Struct, frozen=True):
    issues: Sequence[Issue] = ()
    usage: Usage | None = None
    error: str = ""
    """Why the material was only partly read."""


class Miner(Plugin, kw_only=True):
    """It is not trusted: each quote is looked up, and an issue with a false one is dropped."""

    name: Annotated[str, Meta(pattern=r"^([\w.-]{1,100})?\Z")] = ""

    steady: ClassVar[bool] = True
    """The same issue always gets the same title, as it does not from a model."""
    paid: ClassVar[bool] = False
    """Each material takes a call that is paced and counted."""

    def materials(self, supply: Supply) -> Iterable[Material]:
        """What there is to read. It may raise `BadInput`, and makes no paid call."""
        raise NotImplementedError

    def __call__(self, material: Material) -> Found | Awaitable[Found]:
        """`Stop` ends the miner's work; any other exception is an error of this material."""
        raise NotImplementedError

    def folders(self) -> Mapping[str, Path]:
        """Where quotes are looked up too. A file is `label/path`, or `path` under the label ""."""
        return {}

    def clears(self, issue: Issue, subject: str, read: bool) -> bool:
        """Whether an earlier issue that was not found again is fixed. Its subject may be unread."""
        return read


class RuleMiner(Miner):
    """The miner that runs rules, and drafts them."""

    async def draft(self, issues: Sequence[Issue]) -> list[MiningRule]:
        """Rules that might find these issues again."""
        raise NotImplementedError

    def matches(self, rule: MiningRule, text: str) -> list[tuple[int, int]]:
        """Where each match starts and ends. A rule that cannot be run raises `CallError`."""
        raise NotImplementedError
