"""Removes secrets and redacted text from everything that is stored or shown."""

import os
import re
from typing import TYPE_CHECKING, Any, AnyStr

import msgspec

from steelyard.core.errors import BadInput
from steelyard.engine.redaction.encodings import folded, forms, unfolded
from steelyard.engine.redaction.markers import MARKER, REDACTED
from steelyard.store.db.database import Location
from steelyard.store.upkeep import upkeep

if TYPE_CHECKING:
    from steelyard.engine.redaction.originals import Originals

SHORTEST = 6
"""A shorter value, such as the "none" given to a local server, would match ordinary text."""
_find_marker = re.compile(MARKER.encode()).search


def has_marker(body: bytes) -> bool:
    """Matches the full form, since an application's own masking may look similar."""
    # One byte is found far more quickly than several.
    return REDACTED[0] in body and bool(_find_marker(body))


class Secrets:
    def __init__(self, originals: "Originals | None" = None) -> None:
        self._originals = originals
        self._names: dict[str, str] = {}
        """Each encoded form of each secret, with the secret's name."""
        self._spellings: list[bytes] = []
        self._folded: dict[bytes, str] = {}
        self._shortest: list[bytes] = []
        self._values: set[str] = set()

    @classmethod
    def of(cls, location: Location) -> "Secrets":
        """With the project's rules of redaction as they are now."""
        secrets = cls(_originals(location) if location.exists() else None)
        # A local target that prints its environment would otherwise send this to the server.
        secrets.hide(os.environ.get("STEELYARD_TOKEN", "").strip(), "STEELYARD_TOKEN")
        return secrets

    @property
    def redacts(self) -> bool:
        return self._originals is not None

    def read(self, variable: str) -> str:
        if not (value := os.environ.get(variable, "").strip()):
            if not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,63}|[a-z_]{1,32}", variable):
                # What was typed is probably the key itself, so it is not repeated.
                raise BadInput("this must name an environment variable, and none has that name.")
            raise BadInput(f"the environment variable {variable} is not set.")
        self.hide(value, variable)
        return value

    def hide(self, value: str, name: str) -> None:
        if len(value) < SHORTEST or value in self._values:
            return
        exact, loose = forms(value)
        self._names = _longest_first(dict.fromkeys(exact, name) | self._names)
        self._folded = _longest_first(dict.fromkeys(loose, name) | self._folded)
        self._spellings = [_inside_json(form).encode() for form in self._names]
        self._shortest = list(map(folded, self._folded))
        self._values.add(value)

    def scrub(self, text: str) -> str:
        text = self._hidden(text)
        return self._originals.text(text) if self._originals else text

    def scrub_json(self, body: bytes) -> bytes:
        """The same object, if there is nothing to remove."""
        if self._spellings:
            body = self.hide_json(body)
        return self.redact_json(body) if self._originals else body

    def redact_json(self, body: bytes) -> bytes:
        if not self._originals:
            return body
        value = msgspec.json.decode(body)
        clean = self._originals.record(value)
        return body if clean == value else msgspec.json.encode(clean)

    def restore(self, body: bytes) -> bytes:
        """With the originals of what this run has redacted. Secrets are never restored."""
        if not self._originals or REDACTED not in body:
            return body
        return msgspec.json.encode(self._originals.restored(msgspec.json.decode(body)))

    def hide_json(self, body: bytes) -> bytes:
        """Without the secrets, and not yet redacted."""
        if not self._spellings:
            return body
        if any(map(body.__contains__, self._spellings)) or (
            self._folded and any(map(folded(body).__contains__, self._shortest))
        ):
            return msgspec.json.encode(self.scrub_value(msgspec.json.decode(body)))
        return body

    def scrub_value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._hidden(value)
        if isinstance(value, int) and str(value) in self._names:
            return self._hidden(str(value))
        if isinstance(value, dict):
            return {self.scrub_value(key): self.scrub_value(item) for key, item in value.items()}
        if isinstance(value, msgspec.Struct):
            fields = msgspec.structs.asdict(value).items()
            return msgspec.structs.replace(value, **{n: self.scrub_value(v) for n, v in fields})
        if isinstance(value, list | tuple):
            return [self.scrub_value(item) for item in value]
        return value

    def found_in(self, scrubbed: bytes) -> list[str]:
        """The names of the secrets that were removed from this."""
        if not self._names or b"[secret:" not in scrubbed:
            return []
        names = set(self._names.values())
        return sorted(name for name in names if _inside_json(_marker(name)).encode() in scrubbed)

    def _hidden(self, text: str) -> str:
        for form, name in self._names.items():
            text = text.replace(form, _marker(name))
        short = folded(text.encode(errors="replace")) if self._folded else b""
        for shortest, (loose, name) in zip(self._shortest, self._folded.items(), strict=True):
            if shortest in short:
                text = _marker(name).join(unfolded(loose).split(text))
        return text


def _originals(location: Location) -> "Originals | None":
    with location.connect() as db:
        if not upkeep.read(db, upkeep.Redaction):
            return None
        from steelyard.engine.redaction.originals import Originals

        return Originals.of(db)


def _longest_first(names: dict[AnyStr, str]) -> dict[AnyStr, str]:
    """In case one secret holds another."""
    return dict(sorted(names.items(), key=lambda item: (-len(item[0]), item[0])))


def _marker(name: str) -> str:
    return f"[secret:{name}]"


def _inside_json(text: str) -> str:
    return msgspec.json.encode(text).decode()[1:-1]
