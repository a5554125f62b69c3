"""What each parameter of a user's evaluator function is given."""

import dis
import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from inspect import Parameter, Signature
from itertools import pairwise
from types import CodeType
from typing import Any

from msgspec import Struct, structs

from steelyard.core.errors import BadInput
from steelyard.core.values import Case, Output

NAMES = ("input", "output", "expected", "context", "metadata", "case")
_MAY_BE_ABSENT = ("expected", "context")
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_ATTRIBUTES: dict[type, set[str]] = {
    Case: {*Case.__struct_fields__, "slices"},
    Output: {*Output.__struct_fields__, "text"},
}


class Binding(Struct, frozen=True):
    """By default, `function(case, output)`."""

    positional: tuple[str, ...] = ("case", "output")
    keywords: tuple[str, ...] = ()
    whole_output: bool = True
    """`output` is the `Output`, and not just its value."""
    needs: tuple[str, ...] = ()
    """What each case must have, since the parameter has no default."""

    def arguments(self, case: Case, output: Output) -> tuple[list[Any], dict[str, Any]]:
        """What the case lacks is left to the parameter's default."""
        values = structs.asdict(case)
        values["case"], values["output"] = case, output if self.whole_output else output.value
        named = {}
        for name in self.keywords:
            if name not in _MAY_BE_ABSENT or values[name] is not None:
                named[name] = values[name]
        return list(map(values.__getitem__, self.positional)), named


def bind(function: Callable[..., Any]) -> Binding:
    """Raises `BadInput` where it is unclear what the author meant."""
    inner, fixed = function, set[str]()
    while isinstance(inner, partial):
        fixed.update(inner.keywords)
        inner = inner.func
    try:
        signature, code = _declared(function, inner)
    except ValueError:  # Some built-in functions do not tell.
        return Binding()
    every, uses = list(signature.parameters.values()), _uses(code)
    free = [one for one in every if one.kind not in _VARIADIC and one.name not in fixed]
    if _takes_case_and_output(every, uses):
        rest = [one for one in free if one not in every[:2] and not _has_own_value(one)]
        more = [one.name for one in _named(rest) if one.name not in ("case", "output")]
        return Binding(keywords=tuple(more), needs=_needs(rest))
    named = _named(free)
    for one in filter(_has_own_value, named):
        raise BadInput(
            f"`{one.name}` has a value of its own, so it is unclear whether it should get the"
            " case's. Rename it, or remove its default."
        )
    names = [one.name for one in named]
    if any(one.kind is Parameter.VAR_KEYWORD for one in every):
        names += [name for name in NAMES if name not in signature.parameters and name not in fixed]
    if "output" not in names:
        raise BadInput("it has no parameter `output`, so it never sees what it should judge.")
    count = sum(one.kind in _POSITIONAL and one.default is Parameter.empty for one in named)
    if any(one.kind is Parameter.POSITIONAL_ONLY for one in named[count:]):
        raise BadInput("a parameter with a default is given by name. Remove the `/`.")
    whole = any(one.name == "output" and _is_used_as(Output, one, uses) for one in named)
    return Binding(tuple(names[:count]), tuple(names[count:]), whole, _needs(named))


def require(needs: Collection[str], case: Case, function: str) -> None:
    for name in _MAY_BE_ABSENT:
        if name in needs and getattr(case, name) is None:
            raise BadInput(
                f'{function} takes `{name}`, but the case has no "{name}". Add it, or give the'
                f" parameter a default, as in {name}=None."
            )


def _declared(function: Any, inner: Any) -> tuple[Signature, CodeType | None]:
    """A decorator that names its own parameters counts. One that only hands them on does not."""
    body = inner if inspect.isroutine(inner) else type(inner).__call__
    with suppress(ValueError):
        outer = inspect.signature(function, follow_wrapped=False)
        if any(one.kind not in _VARIADIC for one in outer.parameters.values()):
            return outer, getattr(body, "__code__", None)
    body = inspect.unwrap(inner if hasattr(inner, "__wrapped__") else body)
    return inspect.signature(function), getattr(body, "__code__", None)


def _takes_case_and_output(every: list[Parameter], uses: dict[str, set[str]] | None) -> bool:
    """Under other names too, if the function plainly uses them as such, or not at all."""
    if every and every[0].kind is Parameter.VAR_POSITIONAL:
        return not any(one.name == "output" for one in every)
    if len(every) < 2 or every[0].kind not in _POSITIONAL:
        return False

    def is_ignored(one: Parameter) -> bool:
        return one.name not in NAMES and uses is not None and one.name not in uses

    first, second = every[:2]
    if not (first.name == "case" or _is_used_as(Case, first, uses) or is_ignored(first)):
        return False
    if second.kind not in _POSITIONAL:
        return second.kind is Parameter.VAR_POSITIONAL
    if second.name == "output" or _is_used_as(Output, second, uses) or is_ignored(second):
        return True
    later = any(one.name == "output" for one in every[2:])
    return first.name == "case" and second.name not in NAMES and not later


def _is_used_as(kind: type, one: Parameter, uses: dict[str, set[str]] | None) -> bool:
    """No JSON value has any attribute of a `Case` or an `Output`."""
    annotated = one.annotation is kind or str(one.annotation).split(".")[-1] == kind.__name__
    return annotated or bool((uses or {}).get(one.name, set()) & _ATTRIBUTES[kind])


def _named(parameters: list[Parameter]) -> list[Parameter]:
    for one in parameters:
        if one.name not in NAMES and one.default is Parameter.empty:
            raise BadInput(
                f"it is unclear what `{one.name}` should get. Parameters are filled by name:"
                f" {', '.join(NAMES)}. Write it as (output, expected), or as (case, output)."
            )
    return [one for one in parameters if one.name in NAMES]


def _has_own_value(one: Parameter) -> bool:
    """As in `lambda output, expected=word: ...`. An empty default is only a fallback."""
    empty = isinstance(one.default, str | tuple | list | dict) and not one.default
    return not (one.default is Parameter.empty or one.default is None or empty)


def _needs(parameters: list[Parameter]) -> tuple[str, ...]:
    required = (one.name for one in parameters if one.default is Parameter.empty)
    return tuple(name for name in required if name in _MAY_BE_ABSENT)


def _uses(code: CodeType | None) -> dict[str, set[str]] | None:
    """Each variable that the code reads, with the attributes that it reads of it."""
    if code is None:
        return None
    found: dict[str, set[str]] = {}
    for name, attribute in _reads(code):
        found.setdefault(name, set()).add(attribute)
    return found


def _reads(code: CodeType) -> Iterator[tuple[str, str]]:
    replaced = set()
    for one, after in pairwise(dis.get_instructions(code)):
        # From Python 3.13, one instruction can be about two variables.
        names = one.argval if isinstance(one.argval, tuple) else (one.argval,)
        if one.opname.startswith(("STORE_FAST", "STORE_DEREF")):
            replaced.add(names[0])
        if "LOAD_FAST" in one.opname or one.opname == "LOAD_DEREF":
            yield from ((name, "") for name in names)
            if after.opname in ("LOAD_ATTR", "LOAD_METHOD") and names[-1] not in replaced:
                yield names[-1], after.argval
        elif isinstance(one.argval, CodeType):
            yield from (read for read in _reads(one.argval) if read[0] not in replaced)
