"""Approved rules, run over a run's outputs or a folder's files, and the drafting of new ones."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from msgspec import Struct, structs

from steelyard.clients.git import checkout
from steelyard.clients.models.chat import Chat, Model
from steelyard.core.errors import BadInput, CallError, about
from steelyard.core.miners import Found, Material, MiningRule, RuleMiner, Supply
from steelyard.core.plugins import Host, Seconds
from steelyard.core.quotes import Text, spaced
from steelyard.core.values import Issue, Severity, as_text, digest, excerpt
from steelyard.formats.patterns import NotAPattern, Pattern
from steelyard.formats.sizes import TooCostly
from steelyard.formats.text import MAX_BYTES
from steelyard.miners import trees
from steelyard.miners.asking import Listing

LONGEST_PATTERN, MOST_MATCHES = 500, 10_000
PHRASE_BYTES = range(6, 201)
"""A shorter quote is everywhere, and a longer one will not be seen again."""
MOST_SHOWN = 200_000
"""The characters of the issues that a model is shown."""


class _Draft(Struct):
    title: str
    severity: Severity
    dimension: str
    pattern: str


_DRAFTS = Listing(
    "rules",
    "People have confirmed the issues below, each with the words that show it. Write rules that"
    " would catch the same kinds of fault in other texts. A rule is a regular expression in"
    " Python's syntax for words that should not appear; it ignores case. It must match a quote of"
    " at least one issue, and should not match sound text. Write none for an issue that no pattern"
    " could tell.",
    _Draft,
    title="what is wrong with a text that matches",
    severity="critical, major or minor",
    dimension="that of its issues",
    pattern="the regular expression",
)


class Rules(RuleMiner, kw_only=True):
    """Each match of an approved rule is an issue. With a `folder` it reads that, and no outputs.

    A rule matches in any letter case. Without a `model`, each accepted issue's first quote of 6 to
    200 bytes is proposed as a phrase. A draft is refused if it matches no accepted issue's quote,
    does not compile, times out, has over 500 characters or passes the limits of cost. Later, a
    timeout or over 10,000 matches in one text is an error. No rule is drawn from a holdout, or
    tried on one.
    """

    folder: str | None = None
    """A folder or a git URL."""
    ref: str | None = None
    include: list[str] = []
    exclude: list[str] = []
    model: str | Model | None = None
    """Drafts the rules. It has no part in running them."""
    timeout: Seconds = 1.0
    """For one rule on one text."""

    needs_admin = False

    def prepare(self, host: Host) -> None:
        self._host, self._rules = host, list[MiningRule]()
        self._chat: Chat | None = None
        self._names: list[str] = []
        if self.folder is None:
            if self.ref or self.include or self.exclude:
                raise BadInput("`ref`, `include` and `exclude` choose files. Give their `folder`.")
            return
        with about("folder"):
            self._tree = tree = checkout(self.folder, self.ref, host)
            listed = trees.names(tree.path, self.include, self.exclude)
            self._names = [name for name in listed if trees.is_text(tree.path / name)]
            if not self._names:
                raise BadInput("it has no text file to read. Check `include` and `exclude`.")
            for name in self._names:
                if (tree.path / name).stat().st_size > MAX_BYTES:
                    raise BadInput(f"{name} is over the limit of {MAX_BYTES >> 20} MB. Exclude it.")

    def ready(self) -> list[str]:
        return [] if self._rules else ["No rule is approved, so nothing was checked."]

    def fingerprint(self) -> Any:
        return digest(self._rules)

    def models(self) -> list[dict[str, Any]]:
        return [self._chat.settings()] if self._chat else []

    def facts(self) -> dict[str, Any]:
        commit = self.folder and self._tree.commit
        return {"rules": len(self._rules)} | ({"commit": commit} if commit else {})

    def materials(self, supply: Supply) -> Iterable[Material]:
        self._rules = list(supply.rules)
        if self.folder is not None:
            return self._files()
        if supply.outputs is None:
            raise BadInput("the rules have nothing to read. Name a run, or give a `folder`.")
        return (structs.replace(m, texts={"output": m.texts["output"]}) for m in supply.outputs)

    def _files(self) -> Iterator[Material]:
        for name in self._names:
            shown = trees.shown(name)
            yield Material(shown, {shown: trees.text_of(self._tree.path / name)})

    def __call__(self, material: Material) -> Found:
        issues, errors = [], []
        for text in map(Text, material.texts, material.texts.values()):
            for rule in self._rules:
                try:
                    spans = self.matches(rule, text.text)
                except CallError as error:
                    errors.append(f"the rule {excerpt(rule.title)} failed: {error}")
                    continue
                for place in (text.at(*span) for span in spans):
                    # With the match in it, rejecting one match does not cover another.
                    title = f"{rule.title}: {excerpt(' '.join(place.quote.split()))}"
                    issues.append(Issue(title, rule.severity, rule.dimension, [place]))
        return Found(issues, error=" ".join(errors))

    def clears(self, issue: Issue, subject: str, read: bool) -> bool:
        """A rule that was withdrawn has not looked. A file that was deleted holds nothing."""
        deleted = self.folder is not None and not (self._tree.path / subject).exists()
        ran = any(issue.title.startswith(f"{rule.title}: ") for rule in self._rules)
        return ran if read else deleted

    def matches(self, rule: MiningRule, text: str) -> list[tuple[int, int]]:
        try:
            found = _compiled(rule).spans(text, self.timeout)
        except TooCostly as error:
            raise CallError(str(error)) from None
        except TimeoutError:
            raise CallError(f"its pattern took over {self.timeout:g} s on one text.") from None
        spans = [(start, end) for start, end in found if text[start:end].strip()]
        if len(spans) > MOST_MATCHES:
            raise CallError(f"its pattern matches one text over {MOST_MATCHES:,} times.")
        return spans

    async def draft(self, issues: Sequence[Issue]) -> list[MiningRule]:
        if self.model is None:
            return list(_phrases(issues))
        self._chat = Chat(self.model, self._host)
        if len(shown := "\n".join(map(as_text, issues))) > MOST_SHOWN:
            raise BadInput(
                f"the issues are over the limit of {MOST_SHOWN:,} characters. Name some."
            )
        await self._host.pace()
        drafts, _ = await _DRAFTS.ask(self._chat, self._host, {"issues": shown})
        return [
            MiningRule(
                one.title.strip() or "Matches",
                one.severity,
                one.dimension.strip() or "rule",
                one.pattern,
                True,
            )
            for one in drafts
        ]


def _phrases(issues: Sequence[Issue]) -> Iterable[MiningRule]:
    """The words of each issue's first quote, under the worst issue that has them."""
    rules: dict[str, MiningRule] = {}
    for issue in issues:
        phrase = " ".join(issue.evidence[0].quote.split()) if issue.evidence else ""
        if len(phrase.encode()) in PHRASE_BYTES and issue.title.strip() and issue.dimension.strip():
            rule = MiningRule(issue.title, issue.severity, issue.dimension, phrase, False)
            rules.setdefault(phrase.casefold(), rule)
    return rules.values()


@lru_cache(maxsize=1024)
def _compiled(rule: MiningRule) -> Pattern:
    if not rule.regex:
        # "port 80" is not in "port 8080".
        edge, phrase = "[A-Za-z0-9_]", rule.pattern
        start = f"(?<!{edge})" * bool(re.match(edge, phrase[0]))
        end = f"(?!{edge})" * bool(re.match(edge, phrase[-1]))
        return Pattern(start + spaced(phrase) + end, ignore_case=True)
    if len(rule.pattern) > LONGEST_PATTERN:
        raise CallError(f"its pattern is over the limit of {LONGEST_PATTERN} characters.")
    try:
        return Pattern(rule.pattern, ignore_case=True, multiline=True)
    except NotAPattern as error:
        raise CallError(f"its pattern is not a regular expression: {error}.") from None
