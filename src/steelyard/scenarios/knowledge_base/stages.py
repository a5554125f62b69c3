"""The three stages. Each turns what was found about a node into issues, and those into a score."""

import re
from collections.abc import Iterable, Iterator, Sequence
from math import prod
from typing import Any

import msgspec

from steelyard.core.errors import CallError
from steelyard.core.plugins import Evaluator, Host
from steelyard.core.values import Case, Evidence, Issue, Output, Score, Severity, as_text, excerpt
from steelyard.scenarios.knowledge_base.manifest import Expected
from steelyard.scenarios.knowledge_base.nodes import Node, Survey
from steelyard.scenarios.knowledge_base.pages import Quotes

KEPT: dict[Severity, float] = {"critical": 0.0, "major": 0.7, "minor": 0.97}
"""Each issue multiplies the score by its severity's factor, so another major issue always lowers
it.
"""
PASS_MARK = 8.5

_NUMBERING = re.compile(r"^(\d+(\.\d+)*[.)]?\s+|\W+)")


def points(issues: Iterable[Issue]) -> float:
    return 10 * prod(KEPT[issue.severity] for issue in issues)


def scored(issues: Sequence[Issue], otherwise: str) -> Score:
    if not issues:
        return Score(10.0, otherwise)
    worst = min(issues, key=lambda issue: KEPT[issue.severity])
    more = f" (and {len(issues) - 1:,} more)" if len(issues) > 1 else ""
    return Score(points(issues), worst.title + more, issues=list(issues))


class Stage(Evaluator):
    def prepare(self, host: Host) -> None:
        self.scale = (0, 10)
        self.threshold = PASS_MARK if self.threshold is None else self.threshold

    def fingerprint(self) -> Any:
        return KEPT


def _parts(case: Case, output: Output) -> tuple[Node, Survey, Expected]:
    if "links" not in output.details:
        raise CallError("this evaluator judges only the nodes of a knowledge_base scenario.")
    survey = msgspec.convert(output.details, Survey)
    return Node.of(output), survey, msgspec.convert(case.expected or {}, Expected)


class Structure(Stage):
    """Checks that a required page exists, and that its links and their anchors resolve.

    | The manifest's `anchors` | `## 1. A & B` is | A repeat gets |
    |---|---|---|
    | `github` | `#1-a--b` | `-1` |
    | `mkdocs` | `#1-a-b` | `_1` |
    | `vitepress` | `#_1-a-b` | `-1` |
    | `jekyll` (kramdown's rule) | `#a--b` | `-1` |
    | `any` (the default) | Any of these | |

    `{#id}` and HTML's `id` and `name` always count. Except under `github`, a link may also use a
    site's address for a page: `guide`, `guide/`, `guide.html`, without a prefix such as `01-`, or
    by its `slug`, `id` or `permalink`. A link to another file in the repository is only seen to
    exist, and one to another site is not followed. A file that only the site's theme supplies is
    reported as missing.

    These are counted and listed, but are no issue: a template in an address, an address outside the
    docs that may be another part of the site, and an unknown anchor in a page that includes other
    files or generates its headings.
    """

    display_name = "Docs structure and links"
    category = "Documentation"
    default_failure = "invalid_evidence_reference"

    def __call__(self, case: Case, output: Output) -> Score:
        node, survey, expected = _parts(case, output)
        severity: Severity = "critical"
        if node.text is None:
            title = "The required node is missing"
        elif survey.unreadable:
            title = f"The node cannot be read: {survey.unreadable.rstrip('.')}"
        elif _is_empty(node.text, survey, expected):
            title, severity = "The node is empty", "critical" if expected.required else "minor"
        else:
            return scored(survey.links.broken, f"links checked: {survey.links.checked:,}")
        score = scored([Issue(title, severity, "structure", [Evidence(case.id, case.id)])], "")
        return msgspec.structs.replace(score, failure="missing_required_fact")


def _is_empty(text: str, survey: Survey, expected: Expected) -> bool:
    """A site may build a whole page from front matter, but a title does not fill a required one."""
    if any(map(str.strip, text.split("\n")[survey.body :])):
        return False
    return not survey.front_matter or (expected.required and "layout" not in survey.front_matter)


class Format(Stage):
    """Checks that a page's front matter is valid, and that it has the required keys
    and sections.
    """

    display_name = "Docs format"
    category = "Documentation"
    default_failure = "schema_failure"

    def __call__(self, case: Case, output: Output) -> Score:
        node, survey, expected = _parts(case, output)
        if node.text is None or survey.unreadable:
            return Score(0.0, "there is no text")
        quotes = Quotes(case.id, node.text)
        found = [
            *survey.faults,
            *_front_matter(survey, expected, quotes.lines),
            *_sections(survey, expected, quotes.lines),
        ]
        issues = [Issue(title, "major", "format", quotes.at(line)) for title, line in found]
        asked = len(expected.sections) + len(expected.front_matter)
        return scored(issues, f"keys and sections checked: {asked:,}")


class Content(Stage):
    """Checks that the signatures and calls shown on a page agree with the source code.

    **Signatures are read** from headings, code after a label such as "Signature:", code that leads
    a paragraph, list item or cell, fences of declarations, and typed signatures in bold or indented
    under their name. So are tables and lists of parameters, if they follow a signature or are
    introduced as the arguments or options of something and mostly name real ones; return types
    after "Returns"; the imports, calls, fields and builder chains of examples, where a variable
    keeps its meaning to later ones; and the name and keywords of a call in prose. Where several
    classes have a name, the qualifier, the headings, the file's name and the neighbouring
    signatures choose. Otherwise the signature must fit one of them.

    **These are no differences:**

    - An abbreviation of a parameter that is passed by position: `opts` and `options`.
    - A package qualifier, an alias, a type variable's name, part of a union, or `Optional[X]` for
      `X | None`.
    - A keyword that `**kwargs` takes, a field of an options object in the table of parameters, or a
      last callback on an asynchronous script function.
    - A parameter that a `.d.ts` file has otherwise, where the JavaScript agrees with the page.
    - A parameter list with `...`, `f()` as a way to write a name, or a short form beside the longer
      one.
    - An optional parameter that four or more of a page's signatures leave out, and none shows.
    - An omission from a list of "some", "common" or "additional" arguments, or of the first
      argument of a class that an example hands to a framework, such as a middleware's `app`.

    **These may mean something else, so they are unresolved and raise no issue:**

    - Standard and third-party names, and members that a class may have from a third-party base,
      Lombok, `__getattr__` or `setattr`. A signature is still missing if no code has its name and
      nearly all of its neighbours are in the source.
    - The parameters of a function under an unknown decorator, or of one that reads `arguments`.
    - An object whose class the page does not show. Where the class is only inferred, and in
      TypeScript and JavaScript always, a member is missing only if no code in the source has that
      word. Under a signature, a method that neither the source nor its tests have is missing if the
      object comes from the source, or is mostly used for what the page documents.
    - A bare call such as `connect(...)`, whose name is one plain word that the page never imports.
    - A Python module that the page lists under a comment such as `# robots.py`, or tells the reader
      to create.
    - In TypeScript and JavaScript, a signature that shares no parameter name with the source, if it
      is a method and the source has only an unexported function, or if overloads that fit equally
      well disagree on a name.
    - The parameters of a JavaScript hook: a function that declares none, and is empty, only throws
      or only returns null, undefined or a bool.
    - In an example, a name that a Go package lacks, if it imports a third party's of its own name.
    - A placeholder such as `foo`, or a name with over 64 definitions on a page that does not say
      which class it means.
    - Differences in change logs, migration guides, plans and proposals, in a `versions` or
      `archive` folder, under a heading such as "Deprecated" or "Planned", under a notice "Removed",
      and in an example marked "Before", "Wrong" or "not yet implemented".
    - A page on which under a third of four or more signatures are in the source, or whose examples
      are all in other languages.

    **The source.** Hidden folders, `vendor`, `third_party`, `node_modules`, `site-packages`,
    `venv`, `generated`, `testdata`, and a project's `build`, `dist`, `target` and `out` are
    skipped, and links are not followed. A name in tests, examples, or C, C++, Rust, Cython, Kotlin,
    Scala or Groovy files is not called missing, and is not compared. A file is parsed up to 4 MB;
    of a larger one only the words are kept, from its first 16 MB. A fence may have 200,000
    characters, and a signature 4,000. An import of `./client` is taken for the source's file of
    that name.
    """

    display_name = "Docs match the code"
    category = "Documentation"
    default_failure = "unsupported_claim"

    def __call__(self, case: Case, output: Output) -> Score:
        node, survey, _ = _parts(case, output)
        if survey.crash:
            raise CallError(f"the comparison with the source failed: {survey.crash}")
        if node.text is None or survey.unreadable:
            return Score(0.0, "there is no text")
        counts = f"mentions checked: {survey.checked:,}, unresolved: {len(survey.unresolved):,}"
        return scored(survey.drift, counts)


Fault = tuple[str, int]
"""A title and a line."""


def _front_matter(survey: Survey, expected: Expected, lines: list[str]) -> Iterator[Fault]:
    for key, allowed in expected.front_matter.items():
        if (value := survey.front_matter.get(key)) in (None, "", [], {}):
            yield f'The front matter lacks "{key}"', 1
            continue
        choices = [as_text(choice) for choice in allowed or ()]
        for one in value if isinstance(value, list) else [value]:
            if choices and as_text(one) not in choices:
                numbered = enumerate(lines[: survey.body], 1)
                line = next((n for n, text in numbered if text.startswith(key)), 1)
                yield f'"{key}" is {excerpt(one)}, not one of: {", ".join(choices)}', line


def _sections(survey: Survey, expected: Expected, lines: list[str]) -> Iterator[Fault]:
    headings = survey.headings
    first = {_plain(heading.words): n for n, heading in reversed(list(enumerate(headings)))}
    for title in expected.sections:
        if (index := first.get(_plain(title))) is None:
            yield f'The section "{title}" is missing', survey.body + 1
            continue
        heading = headings[index]
        ends = (later.line - 1 for later in headings[index + 1 :] if later.level <= heading.level)
        if not "".join(lines[heading.line : next(ends, None)]).strip(" \t=-"):
            yield f'The section "{title}" is empty', heading.line


def _plain(title: str) -> str:
    """A section title, normalised: ignores case, spacing, numbering and a final colon."""
    return " ".join(_NUMBERING.sub("", title.strip()).casefold().split()).rstrip(":：") or title
