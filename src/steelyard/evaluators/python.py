"""A Python function as an evaluator."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from decimal import Decimal
from functools import cache, partial
from hashlib import sha256
from numbers import Real
from typing import Any

import msgspec
from msgspec import to_builtins as copied
from msgspec.structs import replace

from steelyard.clients.python.calls import LocalFunction
from steelyard.clients.python.functions import Function
from steelyard.clients.python.parameters import Binding, require
from steelyard.core.errors import BadInput, CallError
from steelyard.core.plugins import Evaluator, Host, Verdict
from steelyard.core.records import EVERY_COLUMN, METADATA_READ
from steelyard.core.values import CALLS_ASSUMED, Abstain, Case, Output, Score
from steelyard.evaluators.scores import Names, SharedCalls, Verdicts
from steelyard.formats.media import for_python, with_data_urls


class Python(Evaluator, kw_only=True):
    """Calls a `function`, such as `grade(output, expected)`, for a bool, a number or a `Score`.

    Two parameters with other names stand for `(case, output)` where their use shows it, as in
    `lambda c, o: o.text == c.expected`. `(actual, wanted)` is refused before the run.

    The `metadata` columns that it reads are noted in `details.metadata_read` (`*` for all). If one
    was edited since the baseline, the case is still compared, and the run is at best REVIEW.
    Calibrations and human verdicts go by the evaluator's version. The gate does not: it has the
    function judge the baseline again in every run.

    With `scores`, it is called once for each output and repeat, and each score takes one place of
    `concurrency` meanwhile. With `name: style`, the score `polite` is called `style.polite`. All
    scores but the first are listed after the other evaluators. A missing score is an error of that
    score, an undeclared key is an error of them all, and one `Abstain` in place of the dict
    abstains for all. Such a function cannot be a `remote` evaluator.
    """

    function: Any
    """A file or module and a name in it, as in checks.py:grade."""
    data: list[str] = []
    """Files or folders that it reads. An edit to one makes a new version."""
    version: str | None = None
    """What you call this version of the function. Change it when something that it uses changes."""
    scores: Names | None = None
    """The keys of the dict that it returns, or each with its options. Each is an evaluator."""

    display_name = "Python function"
    category = "Custom code"
    steady = False

    def prepare(self, host: Host) -> None:
        self._host, self._function = host, Function(self.function, host)
        self._binding = self._function.binding
        self._take_declared(self._function.options)
        self._shared: SharedCalls | None = None
        unnamed = not self.name and not self.scores
        if callable(self.function) and unnamed and self._function.name.isidentifier():
            self.name = self._function.name
        self._data = [_hashes(host, name, place) for place, name in enumerate(self.data)]
        guessed = partial(self._function.sources, self.data, values=not self.version)
        self._sources = cache(guessed)

    def _take_declared(self, options: dict[str, Any]) -> None:
        """The options of `@evaluator`, where the experiment gives none."""
        declared = msgspec.convert({"function": None, **options}, Python)
        # A threshold means nothing on another scale.
        for key in options.keys() - ({"threshold"} if self.scale else set()):
            if getattr(self, key) in (None, ""):
                setattr(self, key, getattr(declared, key))

    def split(self) -> Sequence[Evaluator]:
        if not self.scores:
            return (self,)
        names, evaluators = list(self.scores), []
        shared = SharedCalls(partial(self._ask_all, names), names)
        for name in names:
            own = self.scores[name].given() if isinstance(self.scores, dict) else {}
            one = replace(
                self,
                **own,
                name=f"{self.name}.{name}" if self.name else name,
                scores=[name],
            )
            vars(one).update(vars(self), _shared=shared)
            evaluators.append(one)
        return evaluators

    def fingerprint(self) -> Any:
        by_name = [] if self._binding == Binding() else [copied(self._binding)]
        return [self._function.fingerprint, self._data, *by_name]

    def criteria_hashes(self) -> dict[str, str]:
        return self._sources().hashes()

    @property
    def needs(self) -> tuple[str, ...]:
        """Which of `expected` and `context` every case must have."""
        return self._binding.needs

    def check(self, case: Case) -> None:
        require(self._binding.needs, case, self._function.name)

    async def __call__(self, case: Case, output: Output) -> Verdict:
        self.check(case)
        if self._shared and self.scores:
            return await self._shared.verdict(next(iter(self.scores)), case, output)
        given = with_data_urls(case, output, self._host)
        return await self._function.run(_grade, self._binding, *given)

    async def _ask_all(self, names: list[str], case: Case, output: Output) -> Verdicts:
        given = with_data_urls(case, output, self._host)
        return await self._function.run(_grade_all, self._binding, names, *given)


async def _grade(function: LocalFunction, binding: Binding, case: Case, output: Output) -> Verdict:
    returned, read = await _call(function, binding, case, output)
    if type(returned) is bool:
        return _noted(returned, read)
    if isinstance(returned, Mapping):
        raise CallError(
            f"{function.name} returned a dict. Return a bool, a number, a Score or an Abstain, or"
            f" declare several scores, as in @evaluator(scores={list(returned)!r:.200})."
        )
    return _noted(_verdict(function, returned), read)


async def _grade_all(
    function: LocalFunction, binding: Binding, names: list[str], case: Case, output: Output
) -> Verdicts:
    returned, read = await _call(function, binding, case, output)
    if isinstance(returned, Abstain):
        returned = dict.fromkeys(names, returned)
    if not isinstance(returned, Mapping):
        raise CallError(f"{function.name} must return a dict with the scores {names}.")
    for key in returned:
        if key not in names:  # it may be a failure, which nothing would count
            raise CallError(f"{function.name} gave {key!r:.80}, which is not among {names}.")
    verdicts: Verdicts = {name: f'{function.name} gave no score "{name}".' for name in names}
    for name in filter(returned.__contains__, names):
        try:
            verdicts[name] = _noted(_verdict(function, returned[name]), read)
        except CallError as error:
            verdicts[name] = str(error)
    return verdicts


async def _call(
    function: LocalFunction, binding: Binding, case: Case, output: Output
) -> tuple[Any, set[str]]:
    """What it returned, and the metadata columns that it read."""
    read: set[str] = set()
    given, named = binding.arguments(_copy_of_case(case, read), _copy_of_output(output, read))
    returned, _ = await function(*given, **named)
    return returned, read


def _noted(verdict: Verdict, read: set[str]) -> Verdict:
    if not read:
        return verdict
    noted = verdict if isinstance(verdict, Score | Abstain) else Score(verdict)
    details = dict(noted.details or {})
    if _NO_CALLS in read:
        details[CALLS_ASSUMED] = True
    if columns := sorted(read - {_NO_CALLS}):
        details[METADATA_READ] = columns
    return replace(noted, details=details)


def _verdict(function: LocalFunction, verdict: Any) -> Verdict:
    if not isinstance(verdict, Score | Abstain):
        return _number(function, verdict)
    try:
        if isinstance(verdict, Abstain):
            return msgspec.convert(function.plain(verdict), Abstain)
        # The value goes round JSON, so that NaN is refused as any evaluator's is.
        rest = msgspec.convert(function.plain(replace(verdict, value=False)), Score)
        return replace(rest, value=_number(function, verdict.value))
    except msgspec.ValidationError as error:
        kind = type(verdict).__name__
        raise CallError(f"{function.name} returned a malformed {kind}: {error}") from None


def _number(function: LocalFunction, value: Any) -> bool | float:
    if getattr(value, "shape", None) == ():  # One of NumPy's scalars.
        value = value.item()
    if isinstance(value, bool | int):
        return value if isinstance(value, bool) else int(value)
    if isinstance(value, Real | Decimal):
        return float(value)
    shown = repr(value[:80]) if isinstance(value, str) else f"a {type(value).__name__}"
    raise CallError(
        f"{function.name} returned {'None' if value is None else shown}."
        " Return a bool, a number, a Score or an Abstain."
    )


def _hashes(host: Host, name: str, place: int) -> dict[str, str]:
    path = host.folder / name
    try:
        files = [one for one in path.rglob("*") if one.is_file()] if path.is_dir() else [path]
        return {
            ascii(one.relative_to(path).as_posix()): sha256(one.read_bytes()).hexdigest()
            for one in files
        }
    except OSError as error:
        raise BadInput(f"{name} cannot be read: {error.strerror}.", ("data", place)) from None


class _Watched(dict[str, Any]):
    """A case's metadata, which notes in `read` the columns that are looked at."""

    __slots__ = ("read",)
    read: set[str]

    def __init__(self, *columns: Any) -> None:
        super().__init__(*columns)
        self.read = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)


def _watch(method: str, whole: bool) -> None:
    plain = getattr(dict, method)

    def watched(self: _Watched, *arguments: Any) -> Any:
        if read := EVERY_COLUMN if whole else isinstance(arguments[0], str) and arguments[0]:
            self.read.add(str(read))
        return plain(self, *arguments)

    setattr(_Watched, method, watched)


for _method in ("__getitem__", "__contains__", "get", "pop", "setdefault"):
    _watch(_method, whole=False)
for _method in (
    "__iter__",
    "__eq__",
    "__ne__",
    "__repr__",
    "keys",
    "values",
    "items",
    "copy",
    "__or__",
):
    _watch(_method, whole=True)


_NO_CALLS = ""
"""Stands among the columns that were read for an `_Assumed` list. No column is noted so."""


class _Assumed(list[Any]):
    """The tool calls of a stream that showed none, which notes in `read` that it is looked at."""

    __slots__ = ("read",)
    read: set[str]


def _watch_calls(method: str) -> None:
    def watched(self: _Assumed, *arguments: Any) -> Any:
        self.read.add(_NO_CALLS)
        return getattr(list(list.__iter__(self)), method)(*arguments)

    setattr(_Assumed, method, watched)


for _method in ("iter", "reversed", "len", "contains", "getitem", "eq", "ne", "repr", "reduce_ex"):
    _watch_calls(f"__{_method}__")


def _copy_of_case(case: Case, read: set[str]) -> Case:
    input, context, expected, slice, metadata = for_python(
        copied([case.input, case.context, case.expected, case.slice, case.metadata])
    )
    watched = _Watched(metadata)
    watched.read = read
    return Case(case.id, input, context, expected, slice, case.critical, watched)


def _copy_of_output(output: Output, read: set[str]) -> Output:
    value, messages, details = for_python(copied([output.value, output.messages, output.details]))
    held = output.tool_calls, output.context, output.trace
    calls, context, trace = held if held == (None, None, None) else deepcopy(held)
    if calls == [] and CALLS_ASSUMED in details:
        calls = _Assumed()
        calls.read = read
    return Output(value, messages, calls, output.usage, details, output.fault, context, trace)
