"""An output against its golden one."""

import re
from collections import Counter
from itertools import pairwise
from typing import Any, Literal

from steelyard.core.errors import BadInput
from steelyard.core.hints import hint
from steelyard.core.values import UNSPACED, Case, Output, Score, excerpt
from steelyard.evaluators.check import JsonCheck, Malformed, parsed, readable
from steelyard.evaluators.equality import folded, matches, same

COLUMN = "golden"

# A script without spaces counts each character as a word.
_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")


class Golden(JsonCheck, kw_only=True):
    """Compares with the case's `golden` column or, where it has none, with `expected`.

    `exact` compares as `equals` does. `similar` scores 0 to 1 by shared words and word pairs, so it
    does not notice an added "not".
    """

    match: Literal["exact", "similar"] = "exact"
    """Whether the two must be the same, or are scored by their likeness."""
    ignore: list[str] = []
    """Keys of a JSON output, at any depth, that change each time: an id, a time."""
    ignore_case: bool = False
    """Take upper and lower case as the same."""

    display_name = "Golden output"
    category = "Expected answer"
    needs_expected = True
    revision = 2
    needs_admin = False

    def check(self, case: Case) -> None:
        if self._golden(case) is None:
            raise BadInput(
                f"the case has neither a `{COLUMN}` column nor `expected`.", hint=hint("promote")
            )
        try:
            if self.ignore:
                parsed(self._golden(case))
        except Malformed:
            raise BadInput("the golden output is not JSON, so it has no keys.", "ignore") from None

    def reads(self) -> set[str]:
        return {COLUMN}

    def score(self, case: Case, output: Output) -> Score:
        got, wanted = self.whole(output), self._golden(case)
        if self.ignore:
            got, wanted = self._less(parsed(got)), self._less(parsed(wanted))
        if matches(got, wanted, self.ignore_case, typed=False):
            return Score(self.match == "exact" or 1.0, "the output equals the golden one")
        if self.match == "exact":
            return Score(False, self._difference(got, wanted, "the output"))
        ours, theirs = self._terms(got), self._terms(wanted)
        share = 2 * (ours & theirs).total() / max(1, ours.total() + theirs.total())
        return Score(share, f"{share:.0%} of the words and word pairs are those of the golden one")

    def _less(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._less(item) for key, item in value.items() if key not in self.ignore}
        return [self._less(item) for item in value] if isinstance(value, list) else value

    def _terms(self, value: Any) -> Counter[Any]:
        words = _WORD.findall(folded(readable(value), self.ignore_case))
        return Counter([*words, *pairwise(words)])

    def _difference(self, got: Any, wanted: Any, where: str) -> str:
        """The first place where they part."""
        if isinstance(got, dict) and isinstance(wanted, dict) and got.keys() == wanted.keys():
            key = next(key for key in wanted if not same(got[key], wanted[key], self.ignore_case))
            return self._difference(got[key], wanted[key], f"{where}[{excerpt(key)}]")
        if isinstance(got, str) and isinstance(wanted, str):
            pairs = enumerate(zip(got, wanted, strict=False))
            at = next((n for n, (a, b) in pairs if a != b), min(len(got), len(wanted)))
            if at > 60:
                got, wanted = f"…{got[at - 30 :]}", f"…{wanted[at - 30 :]}"
        return f"{where} is {excerpt(got)}, and the golden one is {excerpt(wanted)}"

    def _golden(self, case: Case) -> Any:
        """It was an output once, so it may be in a fence too."""
        golden = case.metadata.get(COLUMN)
        return self.whole(Output(case.expected if golden is None else golden))
