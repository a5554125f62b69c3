"""A model reads a requirement beside the git diff that is meant to meet it."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from steelyard.clients.git import checkout
from steelyard.clients.models.chat import Chat, Model
from steelyard.core.errors import BadInput, about
from steelyard.core.miners import Found, Material, Miner, Supply
from steelyard.core.plugins import Host, Words
from steelyard.core.quotes import Text
from steelyard.core.values import Evidence, Issue, Severity, digest
from steelyard.formats.text import read_text
from steelyard.miners import trees
from steelyard.miners.asking import Listing
from steelyard.miners.changes import Change, Part

INLINE = "requirement"


class _Gap(Struct):
    title: str
    severity: Severity
    dimension: Literal["missing", "contradicts", "unrequested"]
    requirement: str
    file: str
    code: str


_GAPS = Listing(
    "gaps",
    "You are reviewing a change to a program against its requirement. List each place where they"
    " part: `missing` if the requirement asks for something that the diff does not do,"
    " `contradicts` if the diff does something else, and `unrequested` if the diff changes"
    " behaviour of which the requirement says nothing. Leave style alone. Severity is critical if"
    " shipping it breaks or harms something, major if it is wrong, and minor if it is incomplete."
    " Copy each quote exactly, and do not mix added and removed lines in one.",
    _Gap,
    title="the gap in one sentence",
    severity="critical, major or minor",
    dimension="missing, contradicts or unrequested",
    requirement="the requirement's exact words, or empty if unrequested",
    file="the file's name, or empty if missing",
    code="the code's exact words, or empty if missing",
)
_IN_PARTS = "This is only a part of the diff, so report nothing as `missing`."
_MARKS = re.compile(r"^[-+]", re.MULTILINE)


class Requirement(Miner, kw_only=True):
    """Finds where the change from `base` to `head` parts from a requirement.

    The dimension of an issue is `missing`, `contradicts` or `unrequested`. A removed line is quoted
    from `FILE@base`. Only a file's issues outlast an edit of the requirement. The refs are compared
    directly, so for a branch give its merge base. Uncommitted work is not read. In `include` and
    `exclude`, `*` crosses folders.

    A diff over `max_parts` times `part_size`, or a requirement or a line over `part_size`, is
    refused. A diff in several parts is not checked for `missing`, since no call sees all of it. A
    note says so, and lists the binary files and links that were not read.
    """

    base: str
    """The branch, tag or commit that the change starts from."""
    model: str | Model
    requirement: str | None = None
    """A file."""
    text: Words | None = None
    """The requirement itself, in place of a file."""
    repository: str = "."
    """A folder or a git URL."""
    head: str = "HEAD"
    include: list[str] = []
    """Patterns of the files to read, as in src/*.py. By default, all."""
    exclude: list[str] = []
    part_size: Annotated[int, Meta(ge=1000, le=4_000_000)] = 60_000
    """Characters of diff in one call."""
    max_parts: Annotated[int, Meta(ge=1, le=1000)] = 20
    """The maximum number of calls."""

    steady = False
    paid = True
    needs_admin = False

    def prepare(self, host: Host) -> None:
        self._host, self._chat = host, Chat(self.model, host)
        self._requirement = self._read(host)
        with about("base"):
            self._base = checkout(self.repository, self.base, host)
        with about("head"):
            self._head = checkout(self.repository, self.head, host)
        roots = (self._base.path, self._head.path)
        self._change = change = Change(*roots, host.timeout, self.part_size, self.max_parts)
        listed = (trees.names(root, self.include, self.exclude) for root in roots)
        for name in sorted({name for names in listed for name in names}):
            change.add(name)
        if not change.parts:
            message = f'no text file differs between "{self.base}" and "{self.head}".'
            raise BadInput(f"{message} Commit the change, or name other refs.", "base")

    def _read(self, host: Host) -> Text:
        if (self.requirement is None) == (self.text is None):
            raise BadInput("give the requirement once: as a file in `requirement`, or as `text`.")
        with about("text" if self.requirement is None else "requirement"):
            text = self.text or read_text(host.folder / (self.requirement or ""))
            if not text.strip():
                raise BadInput("the requirement is empty. Say what the change should do.")
            if len(text) > self.part_size:
                limit = f"the limit of {self.part_size:,} characters"
                raise BadInput(f"the requirement is over {limit}. Split it, or raise `part_size`.")
        return Text(self.requirement or INLINE, text)

    def ready(self) -> list[str]:
        notes, change = [], self._change
        if len(change.parts) > 1:
            notes.append(
                f"The diff was read in {len(change.parts)} parts, so nothing was checked for being"
                " missing. Raise `part_size`, or narrow the diff."
            )
        if change.unread:
            notes.append(f"Not read, as binary files or links: {', '.join(change.unread)}.")
        return notes

    def fingerprint(self) -> Any:
        return [self._chat.identity(), _GAPS.words(), self._requirement.text]

    def models(self) -> list[dict[str, Any]]:
        return [self._chat.settings()]

    def facts(self) -> dict[str, Any]:
        return {"base commit": self._base.commit, "head commit": self._head.commit}

    def folders(self) -> Mapping[str, Path]:
        return {"": self._head.path}

    def materials(self, supply: Supply) -> Iterable[Material]:
        wanted = self._requirement
        # Another text under the same key is another requirement, and clears nothing of this one.
        subject = self.requirement or f"the requirement {digest(wanted.text.split(), 8)}"
        return [
            Material(subject, part.texts | {wanted.name: wanted.text}, data=part)
            for part in self._change.parts
        ]

    async def __call__(self, material: Material) -> Found:
        whole = len(self._change.parts) == 1
        parts = {"requirement": self._requirement.text, "diff": material.data.diff}
        gaps, usage = await _GAPS.ask(self._chat, self._host, parts, "" if whole else _IN_PARTS)
        kept = (gap for gap in gaps if whole or gap.dimension != "missing")
        return Found([self._issue(gap, material.data) for gap in kept], usage)

    def clears(self, issue: Issue, subject: str, read: bool) -> bool:
        """Code that has left the diff only because `base` moved on was not read."""
        if not read or issue.dimension == "missing":
            return read and len(self._change.parts) == 1
        code = issue.evidence[-1]
        name = (code.file or "").removesuffix("@base")
        if any({name, f"{name}@base"} & part.texts.keys() for part in self._change.parts):
            return True
        path = self._head.path / name
        there = trees.is_text(path) and Text(name, trees.text_of(path)).find(code.quote)
        # Removed code is the fault for as long as it is gone.
        return bool(there) == (name != code.file)

    def _issue(self, gap: _Gap, part: Part) -> Issue:
        evidence = []
        if gap.requirement.strip() or gap.dimension != "unrequested":
            evidence.append(Evidence(gap.requirement, self._requirement.name))
        if gap.code.strip() or gap.dimension != "missing":
            evidence.append(_code(gap, part))
        return Issue(" ".join(gap.title.split()), gap.severity, gap.dimension, evidence)


def _code(gap: _Gap, part: Part) -> Evidence:
    """A quote of code may have kept the diff's marks, and may be of a line that was removed."""
    names = dict.fromkeys([gap.file, f"{gap.file}@base", *part.texts])
    for quote in (gap.code, _MARKS.sub("", gap.code)):
        for name in names:
            line = _line(quote, name, part)
            if found := Text(name, part.texts.get(name, "")).find(quote, line):
                return found
    return Evidence("")  # in no file of the diff, whatever else holds these words


def _line(quote: str, name: str, part: Part) -> int | None:
    """Near where the diff shows it, since the same words may stand elsewhere in the file."""
    before = name.endswith("@base")
    _, _, diff = part.diff.partition(f"File {name.removesuffix('@base')} (")
    shown, _, _ = diff.partition("\nFile ")
    earlier, found, _ = shown.partition(quote.strip().partition("\n")[0] or "\0")
    starts = list(re.finditer(r"^@@ -(\d+)\S* \+(\d+)", earlier, re.MULTILINE))
    if not (found and starts):
        return None
    lines = earlier[starts[-1].end() :].split("\n")[1:-1]
    return int(starts[-1][2 - before]) + sum(line[:1] != "-+"[before] for line in lines)
