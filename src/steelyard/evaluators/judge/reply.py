"""The one reader of judges' replies. Whatever could be read in two ways is not read at all."""

import html
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec

from steelyard.core.values import canonical, excerpt
from steelyard.evaluators.judge.repair import repaired_object
from steelyard.formats.invisible import INVISIBLE, visible

T = TypeVar("T")
Fields = dict[str, Any]

_TAG = re.compile(r"<(/?)((?i:think|thinking))>")
_TAG_OR_OBJECT = re.compile(rf'{_TAG.pattern}|\{{[\s{INVISIBLE}]*(?:"|\Z)')
_ANY_TAG = re.compile(rf"<[/a-zA-Z{INVISIBLE}]+>")
_NO_PROSE = re.compile(r"(?:```(?:json)?\s*```)?", re.IGNORECASE)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])?")
_QUOTE_MARK = re.compile("['`‘’“”]")


class Unreadable(ValueError):
    """The reply holds no single, clear verdict of the judge's own."""


class JudgeReply:
    """A reply split into hidden reasoning, JSON objects and prose, in one pass."""

    def __init__(self, text: str) -> None:
        self._pieces: list[tuple[str, Fields | None]] = []
        self._fault = ""
        self._reasoned = False
        self._split(_ANY_TAG.sub(_plain_tag, text))
        self.visible = "".join(piece for piece, _ in self._pieces).strip()
        """The reply without its hidden reasoning."""
        self.beside = ""
        """What it says outside its verdict, once that has been read."""

    def verdict(
        self,
        key: str,
        judged: Sequence[str],
        read: Callable[[Fields], T],
        bare: Callable[[str], Fields | None],
    ) -> T:
        """The verdict under `key`, as `read` makes it out. `judged` is the data that was shown.

        `bare` gives the fields that a reply of nothing but a label stands for, if it is one.
        """
        if self._fault:
            raise Unreadable(self._fault)
        # A tag that was only quoted would pass the judge's own verdict off as reasoning.
        unsure = self._reasoned and any(_TAG.search(visible(text)) for text in judged)
        if not unsure and (fields := bare(visible(self.visible).strip())) is not None:
            return read(fields)

        verdicts, rest = [], []
        for piece, fields in self._pieces:
            if fields and (key in fields or fields.get("abstain") is True):
                verdicts.append((piece, fields))
            else:
                rest.append(piece)
        if not verdicts:
            raise Unreadable(f'it has no "{key}" verdict')
        prose = self.beside = visible("\n".join(rest)).strip()
        mention = re.compile(rf'["{{,](?:{key}|abstain)"?[:=]')
        if prose and mention.search(_squeezed(prose)):
            raise Unreadable(f'it gives "{key}" outside its verdict too')

        source, fields = verdicts[0]
        data = _squeezed("\n".join(judged))
        if mention.search(data):
            alone = len(verdicts) == 1 and not unsure and _NO_PROSE.fullmatch(prose)
            if not alone or _echoes(source, fields, key, data):
                raise Unreadable("its verdict may be a quotation of the judged text")
        if len(verdicts) > 1:
            if len({canonical((f.get(key), f.get("abstain") or None)) for _, f in verdicts}) > 1:
                raise Unreadable("it holds verdicts that disagree")
            for _, other in verdicts[1:]:
                read(other)
        return read(fields)

    def _split(self, text: str) -> None:
        pieces, at = self._pieces, 0
        # After a fault only tags are sought, so broken JSON is never scanned twice.
        while found := (_TAG if self._fault else _TAG_OR_OBJECT).search(text, at):
            pieces.append((text[at : found.start()], None))
            at = found.end()
            if not found[2]:
                at = self._take_object(text, found.start())
            elif found[1]:
                # Some servers put the opening tag in the prompt: all up to here was reasoning.
                pieces.clear()
                self._fault = "it closes its reasoning twice" if self._reasoned else ""
                self._reasoned = True
            else:
                self._reasoned = True
                closing = f"</{found[2]}>"
                if (end := text.find(closing, at)) < 0:
                    self._fault = "its reasoning never ends"
                    return
                at = end + len(closing)
        pieces.append((text[at:], None))

    def _take_object(self, text: str, start: int) -> int:
        try:
            source, end = repaired_object(text, start)
            fields = _decode(source)
            msgspec.json.decode(source)  # refuses NaN and half surrogates; json does not
        except Unreadable as error:
            self._fault = str(error)
        except (ValueError, RecursionError):
            self._fault = "its JSON is broken or cut short"
        else:
            self._pieces.append((text[start:end], fields))
            return end
        return start


def spelling(name: str) -> str:
    """Keys and labels are compared without regard to case or to invisible characters."""
    return visible(name).lower()


def _plain_tag(found: re.Match[str]) -> str:
    return tag if _TAG.fullmatch(tag := visible(found[0])) else found[0]


def _once_each(pairs: list[tuple[str, Any]]) -> Fields:
    """An object's fields, under the `spelling` of their keys."""
    fields: Fields = {}
    for key, value in pairs:
        if (name := spelling(key)) in fields:
            raise Unreadable(f"it gives {excerpt(key.encode(errors='replace').decode())} twice")
        fields[name] = value
    return fields


_decode = json.JSONDecoder(object_pairs_hook=_once_each).decode


def _squeezed(text: str) -> str:
    """Text without what a quotation may change: spacing, escapes, case and the style of quotes."""
    text = html.unescape(visible(text))
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "", text)
    # Joined again, a pair of escaped surrogates may be an invisible character.
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _QUOTE_MARK.sub('"', "".join(visible(text).split())).lower()


def _echoes(source: str, fields: Fields, key: str, data: str) -> bool:
    """Whether the data holds this object, or both its verdict and its reason."""
    data = data.replace('"', "")

    def held(text: str) -> bool:
        return _squeezed(text).replace('"', "") in data

    said = {name: canonical(fields[name]).decode() for name in (key, "reason") if name in fields}
    return held(source) or all(held(f"{n}:{text.removesuffix('.0')}") for n, text in said.items())
