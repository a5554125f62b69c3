"""Keys that format 1 stored in a URL's query, such as `?code=`. No later format accepts one.

Each is kept here, encrypted. Wherever it stood there is a marker, which a plugin never sees.
"""

import re
from collections.abc import Mapping
from typing import Any

from steelyard.core.errors import BadInput
from steelyard.store.db import encryption
from steelyard.store.db.database import Location

_MARKER = re.compile(r"\[secret:([\w-]+-[0-9a-f]{8})\]")


def restored(location: Location, spec: Any) -> Any:
    """The spec with each marker's key in its place."""

    def key(marker: re.Match[str]) -> str:
        with location.connect() as db:
            rows = db.query("SELECT value FROM query_keys WHERE name = ?", [marker[1]])
        if not rows:
            raise BadInput(
                f"{marker[0]} stands for a key that this project does not have."
                " Put ${env:NAME} in its place."
            )
        return encryption.decrypt(location, str(rows[0][0]))

    def walk(value: Any) -> Any:
        if isinstance(value, str):
            return _MARKER.sub(key, value)
        if isinstance(value, Mapping):
            return {name: one if name == "rows" else walk(one) for name, one in value.items()}
        return [walk(one) for one in value] if type(value) is list else value

    return walk(spec)
