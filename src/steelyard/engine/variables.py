"""The environment variables of a self-contained target, hashed so that a manifest shows none."""

import os
from collections.abc import Collection
from typing import Any

from steelyard.core.plugins import Target, is_built_in
from steelyard.core.records import VARIABLES, Manifest
from steelyard.core.values import digest


def facts(target: Target) -> dict[str, dict[str, Any]]:
    if not is_built_in(target) or (names := target.variables_if_self_contained()) is None:
        return {}
    hashed = sorted(map(_hashed, names))
    return {VARIABLES: {"names": hashed, "values": _values(hashed)}}


def is_unchanged(manifest: Manifest, *, here: bool) -> bool:
    """Whether the target is self-contained and, if it will run `here`, has the same variables."""
    if (was := manifest.facts.get(VARIABLES)) is None:
        return False
    return not was["names"] or (here and was["values"] == _values(was["names"]))


def _hashed(name: str) -> str:
    return digest(ascii(name), 8)


def _values(names: Collection[str]) -> str:
    """Too short to help in guessing a secret."""
    return digest(ascii(sorted(one for one in os.environ.items() if _hashed(one[0]) in names)), 4)
