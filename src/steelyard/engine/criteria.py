"""What decides an evaluator's verdicts, as far as its user wrote it, and whether that was edited.

A version also changes with the model, a timeout, a comment or a release of Steelyard. Those leave
the criteria as they are.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import PurePath
from typing import Any

from steelyard.core.plugins import Evaluator, is_built_in
from steelyard.core.records import CRITERIA, FILES_READ, Manifest
from steelyard.core.values import as_text, digest
from steelyard.formats import nested
from steelyard.spec.experiment import plain

_IN_ANY = frozenset(
    (
        *("name", "weight", "required", "health", "repeats", "type", "model"),
        *("threshold", "negate", "failure"),  # its rule shows which way these moved
    )
)
_IN_BUILT_IN = _IN_ANY.union(
    ("function", "data", "checks", "transforms"),  # its `criteria_hashes` stand for these
    ("models", "embeddings", "structured", "reasks", "abstain"),
    ("url", "connection", "method", "headers", "api_key_env"),
    ("timeout", "build_timeout", "deadline", "isolation", "limits", "python", "bounds"),
)
"""The options that are no criteria."""
_RUN_CODE = ("python", "python_snippet", "javascript", "remote")


def of(evaluator: Evaluator) -> dict[str, dict[str, str]]:
    sources, options = evaluator.criteria_hashes(), plain(evaluator)
    if is_built_in(evaluator):
        files = evaluator.facts().get(FILES_READ, {})
        if files:  # their content counts, wherever it is kept
            options = nested.replaced(options, lambda text: files.get(text, text))
        return {"options": _hashed(options, _IN_BUILT_IN), "sources": sources}
    from steelyard.formats.python.settings import SECRET, spelled

    # Its fields may hold sets, keys and this checkout's paths.
    options = {key: spelled(value) for key, value in options.items() if not SECRET.fullmatch(key)}
    own = {"code": _code_of(type(evaluator)), "fingerprint": digest(plain(evaluator.fingerprint()))}
    return {"options": _hashed(options, _IN_ANY), "sources": own | sources}


@lru_cache(maxsize=64)
def _code_of(plugin: type[Evaluator]) -> str:
    from steelyard.formats.python.dependencies import Search

    return Search(plugin).found(whole=True).code


def edited(old: Manifest, before: int, new: Manifest, after: int) -> list[str]:
    """The options and sources in which two runs' evaluators differ. Each is given by its index."""
    was, now = old.evaluators[before], new.evaluators[after]
    if now.type == "manual":  # people judge each new output
        return []
    first = old.facts.get(CRITERIA, {}).get(was.name)
    second = new.facts.get(CRITERIA, {}).get(now.name)
    if first and second:
        had, has = first["sources"], second["sources"]
        names = {
            name
            for name, hash in had.items()
            if hash and (has[name] not in (hash, "") if name in has else hash not in has.values())
        } - _under_test(new)
        return sorted({*names, *_differing(first["options"], second["options"])})
    if was.version == now.version:
        return []
    # A run of an earlier release has only its spec and its version.
    given = _as_given(old, before), _as_given(new, after)
    options = _differing(*(_hashed(one, _IN_BUILT_IN) for one in given))
    is_callable = str(given[0].get("function", "<")).startswith("<") and now.type == "python"
    # A callable's version was computed otherwise, so it differs even with no edit.
    return options or ["code"] * (now.type in _RUN_CODE and not is_callable)


def _under_test(manifest: Manifest) -> set[str]:
    """The files of the dataset and of the target, whose edits the gate sees anyway."""
    named = (manifest.dataset.name, as_text(manifest.experiment.get("target")))
    dataset, target = (re.findall(r"[\w./-]+\.\w+", one.replace("file://", "")) for one in named)
    return {*dataset, *target, *(PurePath(path).name for path in dataset)}


def _as_given(manifest: Manifest, index: int) -> Mapping[str, Any]:
    given = (manifest.experiment.get("evaluators") or [])[index : index + 1]
    return given[0] if given and isinstance(given[0], Mapping) else {}


def _hashed(options: Mapping[str, Any], without: frozenset[str]) -> dict[str, str]:
    return {key: digest(value) for key, value in options.items() if key not in without}


def _differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
