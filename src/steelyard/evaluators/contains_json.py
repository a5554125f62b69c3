"""An object somewhere in an output's text."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from steelyard.core.errors import BadInput, CallError
from steelyard.core.options import Structured
from steelyard.core.plugins import Host
from steelyard.core.values import Case, Output, Score
from steelyard.evaluators.check import Check
from steelyard.evaluators.structure import JsonSchema
from steelyard.formats.yaml import Document

MOST_MISREAD = 200_000
"""Characters that are no strict JSON, and so are read the slow way."""
_BRACE = re.compile(r"[{}]")
_COMMENT = re.compile(r"""("(?:\\.|[^"\\])*+")|(?<!:)//[^\n]*""")


class ContainsJson(Check, kw_only=True):
    """Pass when the output has a JSON object anywhere in it, which fits any `schema` given.

    An output with over 200,000 characters of braces that hold no JSON is an evaluator error.
    """

    schema: Structured[dict[str, Any] | str | None] = None
    """A JSON Schema, or the path of a file that holds one."""
    lenient: bool = False
    """Also take what YAML reads between braces, such as bare keys, and close what is left open."""

    display_name = "Contains JSON"
    category = "Text and JSON"
    default_failure = "schema_failure"
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._fits = None if self.schema is None else JsonSchema(schema=self.schema)
        if self._fits:
            self._fits.prepare(host)

    def fingerprint(self) -> Any:
        return self._fits and self._fits.fingerprint()

    def score(self, case: Case, output: Output) -> Score:
        verdict = Score(False, "the output holds no JSON object")
        for found in self._objects(output.text):
            if not self._fits:
                return Score(True, "the output holds a JSON object")
            if (verdict := self._fits.score(case, Output(found))).value:
                break
        return verdict

    def _objects(self, text: str) -> Iterator[Any]:
        decoder, end, left = json.JSONDecoder(parse_constant=int), 0, MOST_MISREAD
        while (start := text.find("{", end)) >= 0:
            try:
                found, end = decoder.raw_decode(text, start)
            except (ValueError, RecursionError):
                piece, found, end = _braced(text, start), None, start + 1
                if (left := left - len(piece) - 100) < 0:
                    raise CallError("the output has too many braces that hold no JSON.") from None
                if self.lenient:
                    with suppress(BadInput):
                        found = Document(_COMMENT.sub(r"\1", piece), "", foreign=True).value
                        end = start + len(piece)
            if found is not None:
                yield found


def _braced(text: str, start: int) -> str:
    depth = 0
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[start : brace.end()]
    return text[start:] + "}" * depth
