"""JavaScript or Python that takes `output` and `context`, as promptfoo's assertions do."""

from contextlib import suppress
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from steelyard.clients import node
from steelyard.clients.python.calls import LocalFunction
from steelyard.clients.python.functions import Function
from steelyard.clients.python.loading import Snippet
from steelyard.core.errors import BadInput, CallError
from steelyard.core.plugins import Evaluator, Host
from steelyard.core.values import Case, Output, Score, excerpt

SCORE = "score"
"""In a verdict's details: the number that the code gave, which need not be from 0 to 1."""


class _Graded(Struct):
    passed: bool = msgspec.field(name="pass")
    score: float
    reason: str


class Script(Evaluator, kw_only=True):
    code: str | None = None
    """One line that is an expression, or several that are the body of a function."""
    file: str | None = None
    """In place of code: a file beside the experiment, optionally with a function, as in FILE:NAME.
    """
    at_least: float | None = None
    """The minimum score that passes. By default, any score above 0 passes."""
    config: dict[str, Any] = {}
    """Given to the code as context.config."""

    steady = False

    def prepare(self, host: Host) -> None:
        if (self.code is None) == (self.file is None):
            raise BadInput("give `code` or `file`, and not both.")
        if self.threshold is not None or self.scale:
            raise BadInput("this gives pass or fail. For a minimum score, set `at_least`.")
        self._host = host

    async def run(self, case: Case, output: Output) -> Any:
        """Whatever the code returns."""
        given = case.input if isinstance(case.input, dict) else {"input": case.input}
        variables = given.get("vars", given)
        test = {"vars": variables, "metadata": case.metadata}
        context = {
            "prompt": output.details.get("prompt"),
            "vars": variables,
            "test": test | {"description": case.metadata.get("description")},
            "config": self.config,
        }
        return await self._call(*msgspec.to_builtins([output.value, context]))

    async def _call(self, value: Any, context: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _understood(self, result: Any) -> Any:
        return result

    async def __call__(self, case: Case, output: Output) -> Score:
        result = self._understood(await self.run(case, output))
        reason = f"the code returned {excerpt(result)}"
        if isinstance(result, bool):
            return Score(result, reason)
        if isinstance(result, int | float):
            passed = result > 0 if self.at_least is None else result >= self.at_least
            return Score(passed, reason, details={SCORE: result})
        try:
            graded = msgspec.convert(result, _Graded)
        except msgspec.ValidationError:
            raise CallError(f"{reason}, not a bool, a number or {{pass, score, reason}}") from None
        return Score(graded.passed, graded.reason, details={SCORE: graded.score})


class Javascript(Script):
    """Runs JavaScript in Node with `output` and `context`. It returns a bool, a number or a
    verdict.

    The code gets `context` as in promptfoo: `vars` (the case's input, or its `vars`), `prompt`,
    `config` and `test` (`vars`, `metadata`, `description`). A verdict is `{pass, score, reason}`,
    and a promise is awaited. Anything else, an exception or the experiment's `timeout` is an
    evaluator error. A `file` with no name gives its default export.

    It needs Node 20 or later on the `PATH`. Without it, or with a syntax error, the run is refused
    before any call. Up to four Node processes serve a run, and what they print is discarded. The
    code is not sandboxed, so on a server only a server admin may use it.
    """

    display_name = "JavaScript snippet"
    category = "Imported from promptfoo"

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._code = node.Code(host, self.code, self.file)

    def ready(self) -> list[str]:
        node.load_waiting(self._host)
        return []

    def fingerprint(self) -> Any:
        return self._code.fingerprint

    def criteria_hashes(self) -> dict[str, str]:
        return {"code": self._code.fingerprint}

    async def _call(self, value: Any, context: dict[str, Any]) -> Any:
        return await self._code(value, context)


class PythonSnippet(Script):
    """Runs Python with `output` and `context`. It returns a bool, a number or a verdict.

    It works as `javascript` does, and is not sandboxed either. `code` can use `json` and `math`. A
    `file` with no name gives its `get_assert`.
    """

    display_name = "Python snippet"
    category = "Imported from promptfoo"

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        if self.file is None:
            function: Snippet | str = Snippet(self.code or "")
        else:
            function = self.file if ":" in self.file else f"{self.file}:get_assert"
        self._function = Function(function, host, ("output", "context"))
        self._sources = cache(self._function.sources)

    def fingerprint(self) -> Any:
        return self.file and self._function.fingerprint

    def criteria_hashes(self) -> dict[str, str]:
        return self._sources().hashes() if self.file else {}

    async def _call(self, value: Any, context: dict[str, Any]) -> Any:
        return await self._function.run(_returned, value, context)

    def _understood(self, result: Any) -> Any:
        if isinstance(result, str):
            with suppress(ValueError):
                result = msgspec.json.decode(result if result[:1] == "{" else result.lower())
        if isinstance(result, dict):
            result = {"pass": result.get("pass_"), **result}
            if self.at_least is not None and isinstance(result.get("score"), int | float):
                result["pass"] = result["pass"] and result["score"] >= self.at_least
        return result


async def _returned(function: LocalFunction, value: Any, context: dict[str, Any]) -> Any:
    result, _ = await function(value, context)
    return function.plain(result)
