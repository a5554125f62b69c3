"""An HTTP response, and what it says about waiting, quota and its own failure."""

import re
import time
from codecs import BOM_UTF8
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import UNSET, Struct

from steelyard.core.errors import CallError
from steelyard.core.media import data_url, kind_of
from steelyard.core.values import as_text
from steelyard.formats.paths import JsonPath

MAX_QUOTED = 500
MAX_KEPT = 20_000

_QUOTA_CODE = re.compile(
    r"insufficient_quota|(spend|usage|hard)_limit|credit_balance|billing_|Arrearage"
)
_QUOTA_WORDS = re.compile(r"credit balance is too low|reached your specified .*usage limits")


class Response(Struct, gc=False):
    """A body is shown or kept whole, or not at all.

    Secrets are removed by value, so one that a cut had split would be missed.
    """

    status: int
    headers: Mapping[str, str]
    body: bytes
    charset: str | None
    started: float = 0.0
    """By `perf_counter`, when the attempt that answered began."""
    latency: float = 0.0
    _json: Any = UNSET

    def outcome(self) -> str:
        """What the server answered, for a message."""
        return str(self.status)

    def text(self) -> str:
        if self.charset:
            return self.body.decode(self.charset, "replace")
        return self.body.removeprefix(BOM_UTF8).decode("utf-8", "replace")

    def json(self) -> Any:
        """The same object each time."""
        if self._json is UNSET:
            try:
                self._json = msgspec.json.decode(self.text())
            except (msgspec.DecodeError, RecursionError):
                raise self.unusable(f"the reply is not JSON{self.quoted()}.") from None
        return self._json

    def content(self) -> Any:
        """JSON if the server says so, a data URL for an image or a PDF, and otherwise text."""
        if kind_of(self.body):
            return data_url(self.body)
        kind = self.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        return self.json() if self.body and kind.endswith(("/json", "+json")) else self.text()

    def required(self, path: JsonPath, content: Any) -> Any:
        """What the path selects in the decoded body: a list, if it can match several values."""
        if found := path.find(content):
            return found[0] if path.singular else found
        keys = (
            f" Its keys are: {', '.join(list(content)[:20])}." if isinstance(content, dict) else ""
        )
        raise self.unusable(f"the reply has nothing at {path.source}.{keys if content else ''}")

    def unusable(self, why: str) -> CallError:
        return CallError(why, details=self.details())

    def details(self) -> dict[str, Any]:
        """Evidence of a failure. JSON is decoded, so that no escape disguises a secret."""
        kept = {"reply": self._decoded()} if 0 < len(self.body) <= MAX_KEPT else {}
        return {"status": self.status, **kept}

    def quoted(self) -> str:
        return explanation(self._decoded())

    def error(self) -> Any:
        """The error in the body, without its wrapping."""
        return _error(self._decoded())

    def out_of_quota(self) -> bool:
        error = self.error()
        if not isinstance(error, dict):
            return self.status == 429 and bool(_QUOTA_CODE.search(as_text(error)))
        # A message may echo the case, so codes are looked for only where codes go.
        codes = as_text([error.get(key) for key in ("code", "type", "error_code", "details")])
        message = as_text(error.get("message"))[:MAX_QUOTED]
        return bool(_QUOTA_CODE.search(codes) or _QUOTA_WORDS.search(message))

    def flagged(self) -> bool:
        """Whether moderation refused this one input. OpenRouter says so with a 403."""
        error = self.error()
        about = error.get("metadata") if isinstance(error, dict) else None
        return isinstance(about, dict) and "flagged_input" in about

    def retry_after(self) -> float | None:
        """The seconds that the server asks for, if it names any."""
        from email.utils import mktime_tz, parsedate_tz

        for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
            with suppress(KeyError, ValueError):
                if (seconds := float(self.headers[name]) * unit) > 0:
                    return seconds
        with suppress(ValueError, OverflowError):
            date = parsedate_tz(self.headers.get("retry-after", ""))
            if date and (seconds := mktime_tz(date) - time.time()) > 0:
                return seconds
        with suppress(LookupError, TypeError, AttributeError, ValueError):  # as Google says it
            for detail in self.error()["details"]:
                if (seconds := float(detail.get("retryDelay", "0").removesuffix("s"))) > 0:
                    return seconds
        return None

    def _decoded(self) -> Any:
        text = self.text()
        try:
            return msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError):
            return text


def _error(content: Any) -> Any:
    if isinstance(content, list) and len(content) == 1:  # as Gemini sends it
        content = content[0]
    return content.get("error") or content if isinstance(content, dict) else content


def explanation(content: Any) -> str:
    """The server's own words for an error, in brackets, if they fit on a line."""
    error = _error(content)
    if isinstance(error, dict):
        error = error.get("message") or error.get("detail") or error
    words = as_text(error).strip()
    return f" (“{words}”)" if 0 < len(words) <= MAX_QUOTED and words.isprintable() else ""


class Rejected(CallError):
    """The server answered with a status that is no success."""

    def __init__(self, message: str, response: Response) -> None:
        super().__init__(message, details=response.details())
        self.response = response


def amount(value: Any) -> float | None:
    """A cost that a reply states. Anything that could not be one is unknown."""
    return float(value) if type(value) in (int, float) and 0 <= value < 2**53 else None


def count(value: Any) -> int | None:
    """A number of tokens that a reply states."""
    if value is None:
        return None
    whole = type(value) is int or (type(value) is float and value.is_integer())
    return int(value) if whole and 0 <= value < 2**53 else None
