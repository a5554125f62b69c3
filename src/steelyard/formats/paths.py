"""JSON paths (RFC 9535), such as `$.choices[0].text`."""

import re
from typing import Any

from steelyard.core.errors import BadInput

_PLAIN = re.compile(r"\$(\.[^\W\d]\w*)*")


class JsonPath:
    """A compiled path. The leading `$.` may be left out."""

    def __init__(self, source: str, option: str) -> None:
        if not source.startswith("$"):
            source = f"${source}" if source.startswith(("[", ".")) else f"$.{source}"
        self.source = source
        self.singular = True
        """Whether it can match at most one value."""
        self._keys = source.split(".")[1:] if _PLAIN.fullmatch(source) else None
        if self._keys is None:
            import jsonpath_rfc9535  # 40 ms, which a path of plain keys does without

            try:
                self._query = jsonpath_rfc9535.compile(source)
            except jsonpath_rfc9535.JSONPathError as error:
                cure = "Write it like $.items[0].name, or $['odd key']."
                raise BadInput(f"{source} is not a JSON path: {error}. {cure}", option) from None
            self.singular = self._query.singular_query()

    def find(self, value: Any) -> list[Any]:
        """Every match, in document order."""
        if self._keys is None:
            return list(self._query.find(value).values())
        for key in self._keys:
            if not isinstance(value, dict) or key not in value:
                return []
            value = value[key]
        return [value]
