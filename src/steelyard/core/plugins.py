"""The plugin protocols: source, target, evaluator. A plugin's fields are its YAML options.

Lifecycle: the options are validated against the fields, `prepare` runs once, `check` sees every
case, and `ready` runs last. Each may raise `BadInput`; none may make a paid call.
"""

from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Protocol, TypeVar

from msgspec import Meta, Struct

from steelyard.core.briefing import Briefing, Explanation
from steelyard.core.values import Abstain, Case, Output, Score
from steelyard.core.views import CaseView, Check, Table

if TYPE_CHECKING:
    from steelyard.core.connections import Connection, Credentials
    from steelyard.core.exchange import Exchange

T = TypeVar("T")
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Weight = Annotated[float, Meta(ge=0, le=1e9)]
Words = Annotated[str, Meta(pattern=r"\S")]


class Host(Protocol):
    """The services that the engine provides to a plugin."""

    folder: Path
    """The base of the experiment's relative paths."""
    cache: Path
    """A folder kept between runs, for slow downloads. It may not exist yet."""
    timeout: float
    """Seconds for one call. A plugin that waits on anything enforces this itself."""
    retries: int
    model_timeout: float
    """Seconds for one call to a model."""
    outage_retries: int
    """Takes the place of `retries` while a model's provider is overloaded or limits the rate."""
    processes: int
    """How many processes share the calls of the user's Python functions."""
    judges_latency: bool
    """A check or the policy reads the target's latency."""

    def judge_latency(self) -> None:
        """An evaluator that reads the latency says so, in `prepare`."""

    def secret(self, variable: str) -> str:
        """An environment variable's value, which is then redacted from everything stored."""

    def hide(self, value: str, name: str) -> None:
        """Redact a value that was written in the experiment itself, like any other secret."""

    def connection(self, name: str) -> "tuple[Connection, Credentials]":
        """A named connection. The caller must hide its key, and send it only to its address."""

    def read_media(self, reference: str) -> bytes:
        """The image or PDF that a `[media:...]` in a case or an output stands for."""

    def admit(self, url: str) -> None:
        """Raise `BadInput` unless the experiment's author is allowed to call this URL."""

    @property
    def exchange(self) -> "Exchange":
        """For remote evaluation, where the answer arrives later through the server."""

    async def pace(self) -> None:
        """Count one call against the rate limit and the spending cap, waiting if need be.

        The runner does so before it calls a plugin; a plugin does so before each further request.
        """

    async def shared(self, key: str, open: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """One resource for each key, such as a connection pool, closed when the run ends."""


class Plugin(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, dict=True):
    """`prepare` may keep what it builds in attributes that are not fields."""

    queue: ClassVar[Literal["evaluation", "waiting", "sandbox"]] = "evaluation"
    """The server queue for runs that use it. `waiting` is for those with no call in flight."""
    needs_admin: ClassVar[bool] = True
    """On a server, only a server admin may use it. A subclass never inherits `False`.

    Set `False` only if its options cannot run code or hold another plugin, and it reaches files,
    secrets and addresses through its host alone.
    """

    def prepare(self, host: Host) -> None:
        """Compile patterns, load files, look up secrets."""

    def check(self, case: Case) -> None:
        """Reject a case that this plugin cannot handle. The engine adds the case's location."""

    def checks_cases(self) -> bool:
        """Whether `check` has anything to do, now that it is prepared."""
        return type(self).check is not Plugin.check

    def ready(self) -> Sequence[str]:
        """Called once every case has been checked. Returns notes for the report."""
        return ()

    def is_stateless(self) -> bool:
        """Whether a copy that was only prepared gives the same results, and has no side effect.

        If a recording and all its evaluators are, a large run is graded in a second process.
        """
        return False

    def fingerprint(self) -> Any:
        """Plain data hashed into the version with the options: source code, a built-in prompt."""
        return None

    def models(self) -> list[dict[str, Any]]:
        """For the manifest: each model's `name` and the settings in effect, as known so far."""
        return []

    def facts(self) -> dict[str, Any]:
        """For the manifest: anything else needed to trust or reproduce the run."""
        return {}


def is_built_in(plugin: Plugin) -> bool:
    """An outside subclass may do more than its base promised."""
    return type(plugin).__module__.startswith("steelyard.")


class Source(Plugin):
    def cases(self) -> Iterator[tuple[int, Case]]:
        """Every case, streamed, with the line or row where it starts."""
        raise NotImplementedError

    def place(self, line: int) -> str:
        """That line's location for error messages, such as `cases.csv:4`."""
        raise NotImplementedError

    def media_folders(self) -> Sequence[Path] | None:
        """Where a case's `file://cat.png` may be, starting from the first. `None` keeps it text."""
        return None


class Application(Plugin, kw_only=True):
    """The base class of live and recorded targets."""

    version: str | None = None
    """Your own name for this version of the application."""
    components: dict[str, str] = {}
    """The version of each component of the application, as in prompt: p7."""


class Target(Application):
    """A live application. It never sees `expected` or `metadata`."""

    runs_elsewhere: ClassVar[bool] = False
    """The commit of the run's folder says nothing of its code. A subclass never inherits `True`."""

    async def __call__(self, input: Any, context: Any) -> Output:
        """Answer once. `Stop` ends the run; any other exception fails the case."""
        raise NotImplementedError

    async def late_tools(self) -> Sequence[str]:
        """After its last call: the tools that it called too late for any output to show them."""
        return ()

    def late_tools_so_far(self) -> Sequence[str]:
        """Those that would count if the run were killed now. It is asked ten times a second."""
        return ()

    def hashes_if_self_contained(self) -> dict[str, str] | None:
        """Those of the files and variables that it reads, if nothing else can change it unseen.

        With None it may be, or call, a service. A resumed run then checks for a redeployment.
        """
        return None

    def calls(self, input: Any) -> tuple[int, int]:
        """For the dry run: the least and the most requests for one answer, excluding retries."""
        return 1, 1

    def request(self, input: Any, context: Any) -> Any:
        """For the cache: plain data, if one request to a model is all that an answer rests on."""
        return None


class Recording(Application):
    """Outputs that an application gave earlier."""

    def outputs(self, case: Case) -> Sequence[Output]:
        """The case's trials, in order. With none, the run is INVALID."""
        raise NotImplementedError

    def trials(self) -> tuple[int, int] | None:
        """The minimum and maximum outputs per recorded case; `None` if there is always one."""
        return None


Verdict = bool | float | Score | Abstain


class Known(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """An example output with a known correct verdict, for an evaluator's health check."""

    input: Any
    output: Any
    label: Literal["pass", "fail"]
    context: Any = None
    expected: Any = None
    metadata: dict[str, Any] = {}
    retrieved: list[Any] | None = None
    """The passages that the application retrieved for this output."""


class Evaluator(Plugin, kw_only=True):
    """Judges one output. The engine applies the options below, so a plugin never does.

    Write `__call__` as a plain method if it only computes, and as `async` if it waits on anything.
    """

    name: str = ""
    """The name used in reports and policies. Defaults to its type."""
    weight: Weight = 1.0
    """Its weight in the overall score."""
    threshold: float | None = None
    """The minimum passing value, on its own scale. By default 70% of the way up the scale."""
    scale: tuple[float, float] | None = None
    """The lowest and highest score, as in 1, 5. With none, a plain LLM judge says pass or fail."""
    repeats: Annotated[int, Meta(ge=1, le=100)] | Literal["auto"] | None = None
    """How many times to judge each output: a number, or auto (the default for LLM judges)."""
    negate: bool = False
    """Swap pass and fail. An error stays an error."""
    failure: str | None = None
    """The failure class to report when it fails, such as missing_required_fact."""
    required: bool = True
    """Whether a case must pass it. An optional evaluator is scored and shown, but fails no case."""
    health: list[Known] = []
    """Labelled examples, judged before each run. One wrong verdict makes the run INVALID."""

    display_name: ClassVar[str] = ""
    """Its title in the gallery of evaluators. By default, its type's name."""
    category: ClassVar[str] = "Other"
    """The gallery's heading that it is listed under: an existing one, or its own."""
    needs_expected: ClassVar[bool] = False
    """By default it reads the case's expected answer, which a production trace lacks."""
    without_expected: ClassVar[dict[str, Any]] = {}
    """Options that take that answer's place, each with a value, or "" if the user must give it.
    With none, the form of a production rule does not offer it.
    """
    default_failure: ClassVar[str] = "other"
    steady: ClassVar[bool] = True
    """Deterministic: the same output always gets the same verdict, so one repeat is enough."""
    is_model: ClassVar[bool] = False
    """A model judge: its repeats default to `auto`, and a critical case gets at least five."""
    paid: ClassVar[bool] = False
    """Each call costs money or is remote: it is rate-limited, counted, and stored at once."""
    reusable: ClassVar[bool] = False
    """An earlier run's grade may be reused when the case and the output are unchanged."""

    def __call__(self, case: Case, output: Output) -> Verdict | Awaitable[Verdict]:
        """Judge once. `Stop` ends the run; any other exception is an evaluator error."""
        raise NotImplementedError

    def check_output(self, case: Case, output: Output) -> None:
        """Reject a recorded output that lacks what this evaluator needs, before the run starts."""

    def criteria_hashes(self) -> dict[str, str]:
        """A hash of each piece of code or data that sets its criteria, by a name for messages.

        If one is edited or gone, a gated run in which it passes new outputs is REVIEW.
        """
        return {}

    def split(self) -> "Sequence[Evaluator]":
        """One that gives several named scores returns a prepared evaluator for each."""
        return (self,)

    def voices(self) -> "Sequence[Evaluator]":
        """A panel's members. Each is called separately, and conflicting verdicts go to review."""
        return (self,)

    def calls(self) -> int:
        """The number of requests in one paid judgment, excluding retries."""
        return 1

    def reads(self) -> set[str]:
        """The metadata columns that the verdict depends on. Editing one changes the case."""
        return set()


class Analyst(Plugin):
    """Explains why some outputs failed, and suggests a fix. It never affects a decision."""

    async def __call__(self, briefing: Briefing) -> Explanation:
        """`Stop` ends the analysis; any other exception leaves only this group unexplained."""
        raise NotImplementedError


class Conclusion(Struct, frozen=True, kw_only=True):
    checks: list[Check] = []
    """Applied on top of the policy: the run's decision is at best that of each check."""
    tables: list[Table] = []
    files: dict[str, str] = {}
    notes: list[str] = []


class Scenario(Plugin):
    """A ready-made experiment for one kind of application."""

    def experiment(self) -> dict[str, Any]:
        """Any of `dataset`, `target`, `evaluators`, `policy`, `taxonomy`, `trials`, `concurrency`.

        A source, target or evaluator is its spec, or a plugin that the engine will prepare. The
        user's own evaluators, policy rules and classes are added; their other keys replace these.
        """
        raise NotImplementedError

    def conclude(self, cases: Iterator[CaseView]) -> Conclusion:
        """The scenario's own analysis of a run, which may be a subset or unfinished."""
        return Conclusion()

    def revise(
        self, cases: Iterator[CaseView], earlier: Conclusion, required: Collection[str]
    ) -> Conclusion:
        """The conclusion once people have changed grades. `required` names those evaluators that a
        case must pass.

        It is called on a copy that is not prepared, since the run's files may have changed or be on
        another machine. A class that does not define it is prepared again, and `conclude` is
        called. Where that cannot be done, a run in which people lowered a grade is at best REVIEW.
        """
        return self.conclude(cases)
