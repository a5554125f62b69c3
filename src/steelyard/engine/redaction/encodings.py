"""The ways in which a text may spell a secret.

Most are searched for in a folded text, so that one search covers either case, any separator,
wrapped lines, and escapes: `6B:65`, `\\x6b\\x65` and `\\u006b\\u0065` all fold to `6b65`.
"""

import codecs
import html
import json
import re
from base64 import b32encode, b64encode, urlsafe_b64encode
from collections.abc import Callable, Iterator
from itertools import pairwise
from string import ascii_lowercase, ascii_uppercase
from urllib.parse import quote, quote_plus

SHORTEST_ENCODED = 8
SHORTEST_FOLDED = 14
"""A shorter form could turn up by chance."""
_FEWEST_JUMPS = 4
_KEPT = "123456789abcdefghijklmopqsvwyz"
"""Without 0, n, r, t, u and x, which escapes begin with."""
_LOWER = bytes.maketrans(ascii_uppercase.encode(), ascii_lowercase.encode())
_DROPPED = bytes(set(range(256)) - set((_KEPT + _KEPT.upper()).encode()))
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+|[0-9]++|[\W_])++", re.ASCII)


def folded(text: bytes) -> bytes:
    return text.translate(_LOWER, _DROPPED)


def unfolded(form: bytes) -> re.Pattern[str]:
    """Matches what folds as this does, and has those of its characters that folding drops."""
    text = form.decode()
    pattern = text[0] + "".join(f"[^{_KEPT}{one}]*+{one}" for one in text[1:])
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


def forms(value: str) -> tuple[set[str], set[bytes]]:
    """Those to find as they are, and those to find in a folded text."""
    raw = value.encode(errors="replace")
    escaped = json.dumps(value, ensure_ascii=False)[1:-1]
    exact = {value, escaped, escaped.replace("/", r"\/"), json.dumps(value)[1:-1]}
    exact |= {quote(raw), quote(raw, safe=""), quote_plus(raw), repr(value)[1:-1]}
    exact |= {html.escape(value), html.escape(value, quote=False)}
    disguised = [*exact, value[::-1], codecs.encode(value, "rot13")] if _is_random(value) else []
    # Words that lack a few characters, such as a final 0, may well be ordinary text.
    shorten = _spelled if _WORDS.fullmatch(value) else folded
    loose = {shorten(form.encode(errors="replace")) for form in disguised}
    for form in _encoded(raw) if len(raw) >= SHORTEST_ENCODED else ():
        loose.add(short := folded(form.encode()))
        if len(short) < SHORTEST_FOLDED:
            exact.add(form)
    return exact, {form for form in loose if len(folded(form)) >= SHORTEST_FOLDED}


def _spelled(text: bytes) -> bytes:
    """Its letters and digits, from the first that folding keeps, so that a search stays linear."""
    return re.sub(rb"[^a-z0-9]", b"", text.lower()).lstrip(_DROPPED)


def _is_random(value: str) -> bool:
    """A placeholder, of words or of runs such as 1234abcd, would match ordinary text if folded."""
    is_mixed = len(value) >= 32 or (re.search(r"\d", value) and re.search("[A-Za-z]", value))
    jumps = sum(abs(ord(a) - ord(b)) > 1 for a, b in pairwise(filter(str.isalnum, value)))
    return bool(is_mixed) and jumps >= _FEWEST_JUMPS


def _encoded(raw: bytes) -> Iterator[str]:
    yield raw.hex()
    yield " ".join(map(str, raw))
    yield from _in_groups(raw, b64encode, 6, 3)
    yield from _in_groups(raw, urlsafe_b64encode, 6, 3)
    yield from _in_groups(raw, b32encode, 5, 5)


def _in_groups(raw: bytes, encode: Callable[[bytes], bytes], bits: int, size: int) -> Iterator[str]:
    """The characters that depend on the value alone, at each place where it may begin in a text."""
    for shift in range(size):
        own = slice(-(-shift * 8 // bits), (shift + len(raw)) * 8 // bits)
        yield encode(bytes(shift) + raw).decode()[own]
