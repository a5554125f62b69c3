"""Token-level similarity between a reply's code and golden code."""

import re
from collections import Counter
from difflib import unified_diff

from steelyard.core.errors import BadInput
from steelyard.core.plugins import Host
from steelyard.core.values import Case, Output, Score, as_text
from steelyard.evaluators.check import Check
from steelyard.scenarios.codegen.replies import code_in, completed, patch_in

_TEXT = r""""(?:[^"\\\n]|\\.){0,2000}"|'(?:[^'\\\n]|\\.){0,2000}'"""
_HASH_TOKENS = re.compile(rf"#.*|({_TEXT}|\w+|\S)")
_SLASH_TOKENS = re.compile(rf"//.*|/\*(?s:.*?)(?:\*/|\Z)|({_TEXT}|\w+|\S)")
_HASH_LANGUAGES = ("python", "ruby", "bash", "sh", "r", "perl", "julia")
_LONGEST_RUN = 4
_MOST_LINES = 300


class GoldenCode(Check, kw_only=True):
    """Similarity to golden code, from 0 to 1: the F1 score over token n-grams of length 1 to 4.

    Comments, layout and the prefix do not count. The judgment keeps the diff.
    """

    golden: str = "{{ expected }}"
    """The code to compare with."""
    language: str = "python"
    """The language of the code."""
    prefix: str = ""
    """Code that comes before the output, such as a function's signature."""
    entry_point: str = ""
    """The name of the function under test."""
    extract: bool = True
    """Extract the code from the reply's prose and Markdown code blocks."""
    patch: bool = False
    """The output and the golden code are both patches."""

    display_name = "Similarity to golden code"
    category = "Generated code"
    needs_expected = True

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._golden = self.option(self.golden, "golden", _not_empty)
        self._prefix = self.option(self.prefix, "prefix", as_text)
        self._entry_point = self.option(self.entry_point, "entry_point", as_text)
        self._tokens = _HASH_TOKENS if self.language in _HASH_LANGUAGES else _SLASH_TOKENS

    def score(self, case: Case, output: Output) -> Score:
        golden, code = self._own(case, self._golden(case)), self._own(case, output.text)
        wanted, given = self._runs(golden), self._runs(code)
        share = 2 * (wanted & given).total() / (wanted.total() + given.total() or 1)
        if share == 1:
            return Score(1.0, "the same as the golden code, comments and layout aside")
        sides = (text.splitlines()[:_MOST_LINES] for text in (golden, code))
        diff = "\n".join(unified_diff(next(sides), next(sides), "golden", "output", lineterm=""))
        return Score(share, f"{share:.0%} like the golden code", details={"diff": diff[:20_000]})

    def _own(self, case: Case, reply: str) -> str:
        """The code without the prefix or a patch's context lines, which both sides always share."""
        if self.patch:
            changes = re.findall(r"^(?!\+\+\+ |--- )[+-].*\n", patch_in(reply), re.MULTILINE)
            return "".join(changes)
        prefix, entry_point = self._prefix(case), self._entry_point(case)
        code = code_in(reply, self.language, entry_point) if self.extract else reply
        given = set(prefix.splitlines())
        lines = completed(prefix, code, entry_point).splitlines()
        return "\n".join(line for line in lines if line not in given)

    def _runs(self, code: str) -> Counter[tuple[str, ...]]:
        tokens = [token for token in self._tokens.findall(code) if token]
        return Counter(
            tuple(tokens[start : start + size])
            for size in range(1, _LONGEST_RUN + 1)
            for start in range(len(tokens) - size + 1)
        )


def _not_empty(value: object) -> str:
    if not (text := as_text(value)).strip():
        raise BadInput("is empty. Give the golden code.")
    return text
