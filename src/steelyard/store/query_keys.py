"""Keys that format 1 stored in a URL's query, such as `?code=`. No later format accepts one.

Each is kept here, encrypted. Wherever it stood there is a marker, which a plugin never sees.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from steelyard.core.errors import BadInput
from steelyard.store.db import encryption
from steelyard.store.db.database import Location

_MARKER = re.compile(r"\[secret:([\w-]+-[0-9a-f]{8})\]")


def lacks_secret(spec: str) -> bool:
    """Whether a secret was taken out of this text for good, unlike the keys that are kept here."""
    return "[secret:" in _MARKER.sub("", spec)


def restored(location: Location, spec: Any, hide: Callable[[str, str], None] | None = None) -> Any:
    """The spec with each marker's key in its place. `hide` is told each key and its parameter."""

    def key(marker: re.Match[str]) -> str:
        with location.connect() as db:
            rows = db.query("SELECT value FROM query_keys WHERE name = ?", [marker[1]])
        if not rows:
            raise BadInput(
                f"{marker[0]} stands for a key that this project does not have."
                " Put ${env:NAME} in its place."
            )
        found = encryption.decrypt(location, str(rows[0][0]))
        if hide:
            hide(found, marker[1].rpartition("-")[0])
        return found

    return _replaced(spec, key)


def _replaced(value: Any, key: Callable[[re.Match[str]], str]) -> Any:
    if isinstance(value, str):
        return _MARKER.sub(key, value)
    if isinstance(value, Mapping):
        return {name: one if name == "rows" else _replaced(one, key) for name, one in value.items()}
    return [_replaced(one, key) for one in value] if type(value) is list else value
