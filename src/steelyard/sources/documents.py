"""Rows from JSON Lines, JSON and YAML."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, Any

import msgspec

from steelyard.core.errors import BadInput, closest
from steelyard.formats import yaml
from steelyard.sources.columns import listed
from steelyard.sources.datafile import MAX_ROW, MAX_WHOLE, MB, ROW_TOO_LONG, DataFile
from steelyard.sources.values import TOO_DEEP, Row, explain, not_a_row, parse, parse_lines

MAX_YAML = 32 * MB

_SPACE = re.compile(r"[ \t\r\n]*")
_OPENING = re.compile(r'[ \t\r\n]*\{[ \t\r\n]*"[^"]{0,100}"')
_CHUNK = 1 << 16
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_scan = json.JSONDecoder().raw_decode


def _unicode(data: IO[bytes]) -> str:
    """These formats are Unicode by definition, and the first bytes tell which form."""
    return json.detect_encoding(data.read(4))


def read_lines(file: DataFile) -> Iterator[tuple[int, Row]]:
    with file.text(_unicode, newline=None) as stream:
        done, first = 0, True
        while block := stream.read(_CHUNK):
            block += stream.readline(MAX_ROW + 1)
            if len(block) <= MAX_ROW and (rows := parse_lines(block)):
                yield from enumerate(rows, done + 1)
                done, first = done + len(rows), False
                continue
            for text in io.StringIO(block):
                done += 1
                if len(text) > MAX_ROW:
                    raise file.refuse(ROW_TOO_LONG, done)
                if not text.isspace():
                    yield done, _row(file, text, done, first)
                    first = False


def _row(file: DataFile, text: str, line: int, first: bool) -> Row:
    try:
        # Files that were joined end to end have a byte-order mark at each seam.
        row = parse(text.removeprefix("\ufeff"))
        if type(row) is not dict:
            raise BadInput(not_a_row(row))
    except BadInput as error:
        whole = first and (text.strip() == "{" or text.lstrip().startswith("["))
        cure = " If the file is one JSON document, set format: json." if whole else ""
        raise file.refuse(f"{error}{cure}", line) from None
    return row


def read_json(file: DataFile) -> Iterator[tuple[int, Row]]:
    """A list of rows, rows one after another, or an object that holds the list."""
    with file.text(_unicode, newline=None) as stream:
        scanner = _Scanner(file, stream)
        while mark := scanner.peek():
            if mark == "[":
                yield from scanner.rows()
                continue
            line, text, value = scanner.value(MAX_WHOLE)
            if (key := _list_key(file, value, line)) is None:
                yield line, value
                continue
            inner = str(msgspec.json.decode(text, type=dict[str, msgspec.Raw])[key], "utf-8")
            line += text.count("\n", 0, text.index(inner))
            del text, value
            yield from _Scanner(file, io.StringIO(inner), line).rows()


def read_yaml(file: DataFile) -> Iterator[tuple[int, Row]]:
    with file.text(_unicode, newline=None) as stream:
        size = 0
        for chunk in iter(partial(stream.read, MB), ""):
            if (size := size + len(chunk)) > MAX_YAML:
                raise file.refuse(f"over the limit for YAML, {MAX_YAML // MB} MB. Use JSON Lines.")
        stream.seek(0)
        for line, value, lines in yaml.items(stream, file.name, size):
            key = _list_key(file, value, line) if lines else None
            rows = [(line, value)] if key is None else zip(lines[key], value[key], strict=True)
            for line, row in rows:
                if not isinstance(row, dict):
                    raise file.refuse(not_a_row(row), line)
                yield line, row


def _list_key(file: DataFile, value: Any, line: int) -> str | None:
    """The key that holds the rows, as in {"cases": [...]}; `None` if the object is itself a row."""
    if not isinstance(value, dict):
        raise file.refuse(not_a_row(value), line)
    lists = [key for key, rows in value.items() if isinstance(rows, list)]
    if (sheet := file.layout.sheet) is not None:
        if sheet not in lists:
            raise file.refuse(f'no list is called "{sheet}". {closest(str(sheet), lists)}', line)
        return str(sheet)
    lists = [key for key in lists if any(isinstance(row, dict) for row in value[key][:1])]
    named = [key for key in lists if file.columns.has(file.key, value[key][0])]
    if file.key in map(file.columns.field, value):
        if named and file.columns.field(named[0]) is None:
            raise file.refuse(
                f'this could be one row, or hold the rows in "{named[0]}". Set sheet: {named[0]},'
                " or put the row in a list.",
                line,
            )
        return None
    if not named and file.columns.has(file.key, value):
        return None
    if len(lists := named or lists) > 1:
        cure = f"Choose one, as in sheet: {lists[0]}."
        raise file.refuse(f"the lists {listed(lists)} could each hold the rows. {cure}", line)
    return lists[0] if lists else None


class _Scanner:
    """Takes JSON values off a stream one at a time, so that a long list is never held whole."""

    def __init__(self, file: DataFile, stream: IO[str], line: int = 1) -> None:
        self._file, self._stream, self._line = file, stream, line
        self._buffer, self._at = "", 0
        self._regular = True

    def peek(self) -> str:
        """The next character that is not a space. Empty at the end."""
        while True:
            space = _SPACE.match(self._buffer, self._at)
            self._advance(space.end() if space else self._at)
            if self._at < len(self._buffer) or not self._fill():
                return self._buffer[self._at : self._at + 1]

    def rows(self) -> Iterator[tuple[int, Row]]:
        self.peek()
        self._at += 1  # the opening bracket
        while self.peek() != "]":
            line, _, row = self.value(MAX_ROW)
            if not isinstance(row, dict):
                raise self._file.refuse(not_a_row(row), line)
            if (mark := self.peek()) not in (",", "]"):
                problem = "a comma is missing" if mark else "the file ends before its list does"
                raise self._file.refuse(f"not valid JSON: {problem}.", self._line)
            self._at += mark == ","
            yield line, row
            if mark == "," and self._regular:
                yield from self._many()
        self._at += 1

    def _many(self) -> Iterable[tuple[int, Row]]:
        """The next rows in one parse, up to the last place that looks like the start of one.

        If that is no such place, or a row is at fault, the rest are taken one at a time.
        """
        at, buffer = self._at, self._buffer
        opening = _OPENING.match(buffer, at)
        end = buffer.rfind("}," + opening[0], at, at + _CHUNK) + 1 if opening else 0
        if not end:
            return ()
        text = f"[{buffer[at:end]}]"
        try:
            rows = parse(text)
        except BadInput:
            rows = [None]
        if set(map(type, rows)) != {dict}:
            self._regular = False
            return ()
        lines = [self._line] * len(rows)
        if "\n" in text:
            data, line, start, after = text.encode(), self._line, 0, 0
            for index, raw in enumerate(_split(data)):
                line += data.count(b"\n", start, start := data.index(b"{", after))
                lines[index], after = line, start + len(raw)
        self._advance(end + 1)
        return zip(lines, rows, strict=True)

    def value(self, limit: int) -> tuple[int, str, Any]:
        """The next value, with its line and its text."""
        line = self._line
        try:
            end = self._end(limit)
            text = self._buffer[self._at : end]
            self._advance(end)
            return line, text, parse(text)
        except RecursionError:
            raise self._file.refuse(TOO_DEEP, line) from None
        except json.JSONDecodeError as error:
            self._advance(error.pos)
            near = self._buffer[error.pos : error.pos + 40].partition("\n")[0]
            problem = f"{error.msg.removesuffix(' at')} (byte 0)"
            raise self._file.refuse(explain(near, problem), self._line) from None
        except UnicodeError:
            raise
        except ValueError as error:
            raise self._file.refuse(error, line) from None

    def _end(self, limit: int) -> int:
        while True:
            try:
                end = _scan(self._buffer, self._at)[1]
            except json.JSONDecodeError as error:
                end = len(self._buffer)
                cut = error.msg.startswith("Unterminated") or error.pos > end - 16
                if end - self._at <= limit:
                    if cut and self._fill():
                        continue
                    raise
            if end - self._at > limit:
                raise BadInput(
                    f"this value is longer than the limit of {limit // MB} MB."
                    + " Save the rows as JSON Lines." * (limit > MAX_ROW)
                )
            return end

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        # Doubling keeps the rescans of one long value linear.
        more = self._stream.read(max(_CHUNK, len(self._buffer) - self._at + 1))
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
