"""Characters that a reader cannot see, or cannot tell from a plain space, line break or hyphen."""

import re
from unicodedata import name

# Controls, and Unicode's Default_Ignorable_Code_Point.
_UNSEEN = (
    "\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_SPACES = (
    "\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f"
    "\u2800\u3000"
)
_PLAIN = {
    **dict.fromkeys(_SPACES, " "),
    **dict.fromkeys("\r\v\f\x85\u2028\u2029", "\n"),
    **dict.fromkeys("\u2010\u2011", "-"),
}
INVISIBLE = _UNSEEN + "".join(_PLAIN)
"""All of them, for a regex character class."""

_ONE = re.compile(f"[{INVISIBLE}]")
_IS_ONE = bytes(bool(_ONE.match(chr(code))) for code in range(256))
"""The same as a table, which is several times quicker for ASCII."""
_PLAIN_ASCII = bytes(code for code in range(128) if not _IS_ONE[code])
_PICTURE = "[\u2190-\u27ff\u2b00-\u2bff\U0001f300-\U0001faff]"
# In an emoji, a joiner or a flag's tags change the picture.
_ONE_OR_EMOJI = re.compile(
    f"(\U0001f3f4[\U000e0030-\U000e007a]{{3,6}}\U000e007f"
    f"|(?:(?<={_PICTURE})|(?<={_PICTURE}\ufe0f))\u200d(?={_PICTURE}))|\r\n|{_ONE.pattern}"
)


def visible(text: str) -> str:
    """The text without invisible characters, and with plain spaces, breaks and hyphens."""
    if not (1 in text.encode().translate(_IS_ONE) if text.isascii() else _ONE.search(_odd(text))):
        return text
    return _ONE_OR_EMOJI.sub(lambda found: found[1] or _PLAIN.get(found[0][0], ""), text)


def _odd(text: str) -> str:
    """Without its plain ASCII, which is often most of it, and quicker to delete than to search."""
    data = text.encode(errors="surrogatepass").translate(None, _PLAIN_ASCII)
    return data.decode(errors="surrogatepass")


def escaped(text: str) -> str:
    """With each invisible character written as its escape, such as \\u200b."""
    return _ONE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def first_invisible(text: str, start: int = 0) -> str | None:
    """The first invisible character's code, name and context, for a failure reason."""
    if not (found := _ONE.search(text, start)):
        return None
    around = text[max(found.start() - 20, 0) : found.end() + 20].replace("\n", "\\n")
    return f'U+{ord(found[0]):04X} ({name(found[0], "control").lower()}) in "{escaped(around)}"'
