"""What decides an evaluator's verdicts, as far as its user wrote it, and whether that was edited.

A version also changes with the model, a timeout, a comment or a release of Steelyard. Those leave
the criteria as they are.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from steelyard.core.plugins import Evaluator, is_built_in
from steelyard.core.records import CRITERIA, FILES_READ, Manifest
from steelyard.core.values import digest
from steelyard.formats.python.dependencies import Search
from steelyard.spec.experiment import plain

_NOT_CRITERIA = frozenset(
    (
        *("name", "weight", "required", "health", "repeats", "type"),
        *("threshold", "negate", "failure"),  # its rule shows which way these moved
        *("function", "data"),  # its sources stand for these
        *("model", "panel", "embeddings", "structured", "reasks", "abstain"),
        *("url", "connection", "method", "headers", "api_key_env"),
        *("timeout", "build_timeout", "deadline", "isolation", "limits", "python", "bounds"),
    )
)
_RUN_CODE = ("python", "python_snippet", "javascript", "remote")


def of(evaluator: Evaluator) -> dict[str, dict[str, str]]:
    sources = evaluator.criteria_hashes()
    if is_built_in(evaluator):
        files = evaluator.facts().get(FILES_READ, {})
        sources = sources | {name: digest(content) for name, content in files.items()}
    else:
        own = {
            "code": _code_of(type(evaluator)),
            "fingerprint": digest(plain(evaluator.fingerprint())),
        }
        sources = own | sources
    return {"options": _hashed(plain(evaluator)), "sources": sources}


@lru_cache(maxsize=64)
def _code_of(plugin: type[Evaluator]) -> str:
    return Search(plugin).found(whole=True).code


def edited(old: Manifest, before: int, new: Manifest, after: int) -> list[str]:
    """The options and sources in which two runs' evaluators differ. Each is given by its index."""
    was, now = old.evaluators[before], new.evaluators[after]
    if now.type == "manual":  # people judge each new output
        return []
    first = old.facts.get(CRITERIA, {}).get(was.name)
    second = new.facts.get(CRITERIA, {}).get(now.name)
    if first and second:
        shared = first["sources"].keys() & second["sources"].keys()
        names = [name for name in shared if first["sources"][name] != second["sources"][name]]
        return sorted({*names, *_differing(first["options"], second["options"])})
    if was.version == now.version:
        return []
    # A run of an earlier release has only its spec and its version.
    options = _differing(_as_given(old, before), _as_given(new, after))
    return options or ["code"] * (now.type in _RUN_CODE)


def _as_given(manifest: Manifest, index: int) -> dict[str, str]:
    given = (manifest.experiment.get("evaluators") or [])[index : index + 1]
    return _hashed(given[0]) if given and isinstance(given[0], Mapping) else {}


def _hashed(options: Mapping[str, Any]) -> dict[str, str]:
    return {key: digest(value) for key, value in options.items() if key not in _NOT_CRITERIA}


def _differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
