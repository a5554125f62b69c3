"""Detects API keys in a URL's query under a name that does not say so, such as `code`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote, unquote_plus

SHORTEST_KEY = 12
"""A shorter `code`, such as a language's name, could appear in an ordinary output."""

_KEY_NAME = re.compile(
    r"code|app_?id|jwt|bearer|sas|ticket|pwd|pass(wd|code|phrase)?|.*(access|auth|client)_?(key|code)"
)
_PLACEHOLDER = re.compile(r"\$\{|\{[{%]|<\d+>|\[secret:")
_RANDOM = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{12}|[a-z\d]{20}", re.IGNORECASE)
_CASE_FIELDS = ("input", "context", "expected", "metadata")
_URL = re.compile(r"\s*(?:https?://|\$\{env:)[^?#]*\?([^#]*)")


def is_key(name: str, value: str) -> bool:
    """Whether to treat it as a secret: never stored, and a failure if an output contains it."""
    return len(value) >= SHORTEST_KEY and _has_key_name(name) and not _PLACEHOLDER.search(value)


def looks_random(value: str) -> bool:
    return len(value) >= SHORTEST_KEY and bool(_RANDOM.search(value))


def possible_keys(spec: Any) -> dict[str, str]:
    """Each value in a spec's URL queries that could be a key, with its parameter's name."""
    found: dict[str, str] = {}
    for name, value in _parameters(spec):
        if _PLACEHOLDER.search(value):
            continue
        if is_key(name, value) or looks_random(value):
            found |= dict.fromkeys((value, unquote(value), unquote_plus(value)), name)
        elif value and _has_key_name(name):
            found[f"{name}={value}"] = name
    return found


def known_keys(spec: Any) -> Iterator[tuple[str, str]]:
    """The name and value of each key in the addresses that a spec's plugins call."""
    if isinstance(spec, list):
        for item in spec:
            yield from known_keys(item)
    elif isinstance(spec, Mapping):
        own = ("url", "query", "base_url") if "type" in spec else ("base_url",)
        addresses = {key: spec[key] for key in own if key in spec}
        yield from (pair for pair in _parameters(addresses) if is_key(*pair))
        yield from known_keys([spec[key] for key in spec if key not in _CASE_FIELDS])


def _has_key_name(name: str) -> bool:
    return bool(_KEY_NAME.fullmatch(name.lower().replace("-", "_")))


def _parameters(spec: Any) -> Iterator[tuple[str, str]]:
    if isinstance(spec, str) and (url := _URL.match(spec)):
        yield from (pair.partition("=")[::2] for pair in url[1].strip().split("&"))
    elif isinstance(spec, list | tuple):
        for item in spec:
            yield from _parameters(item)
    elif isinstance(spec, Mapping):
        for key, value in spec.items():
            if key == "query" and isinstance(value, Mapping):
                yield from ((str(n), one) for n, one in value.items() if isinstance(one, str))
            else:
                yield from _parameters(value)
