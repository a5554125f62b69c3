"""promptfoo's tests, with their defaults, their scenarios and their variables worked out."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from math import prod
from mimetypes import guess_type
from pathlib import Path
from typing import Any

from steelyard.core.errors import BadInput
from steelyard.formats import nunjucks
from steelyard.formats.javascript import printed, stringified
from steelyard.formats.text import FILE, read_text
from steelyard.importers.promptfoo import sheets
from steelyard.importers.promptfoo.desk import (
    STRUCTURED,
    Desk,
    Untranslatable,
    language,
    listed,
    shaped,
)

Test = dict[str, Any]

MOST_CASES = 500_000
TOO_MANY = f"this makes over {MOST_CASES:,} cases. Split it."
_MOST_TEXT = 16 << 20
_MERGED = ("vars", "options", "metadata")
_INHERITED = ("threshold", "prompts", "providers")
_KEYS = (*_MERGED, *_INHERITED, "assert", "description", "providerOutput")
_OPTIONS = """prefix suffix transform postprocess provider disableVarExpansion disableDefaultAsserts
    runSerially"""
_KEY_NAME = re.compile(r"(api_?key|(access|auth|api|bearer)_?token)$", re.IGNORECASE)
_REFERENCE = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def read_tests(desk: Desk, config: dict[str, Any]) -> Iterator[tuple[str, Test]]:
    """Each with its place."""
    default = _test(desk, "defaultTest", {})
    with desk.trying("defaultTest"):
        given = desk.loaded(config.get("defaultTest"))
        default = _test(desk, "defaultTest", given)
        if default.pop("providerOutput", None):
            desk.skip("defaultTest", 'the key "providerOutput" is not translated.')
    tests = list(_each(desk, "tests", config.get("tests")))
    for place, scenario in _entries(desk, "scenarios", config.get("scenarios")):
        scenario = shaped(scenario, dict, place)
        desk.skip_others(place, scenario, ("description", "config", "tests"))
        own = list(_each(desk, f"{place}.tests", scenario.get("tests") or [{}]))
        for _, data in _each(desk, f"{place}.config", scenario.get("config")):
            tests += [(at, _merged(data, test)) for at, test in own]
            if len(tests) > MOST_CASES:
                raise BadInput(f"{place}: {TOO_MANY}")
    if not tests and not (config.get("tests") or config.get("scenarios")):
        tests = [("defaultTest", _test(desk, "defaultTest", {}))]
    for place, test in tests:
        whole: Test = _merged(default, test) | {"description": test.get("description")}
        if test["options"].get("disableDefaultAsserts") is True:
            whole["assert"] = test["assert"]
        for key in ("prefix", "suffix"):
            whole["options"][key] = test["options"].get(key) or default["options"].get(key)
        yield place, whole


def variable_sets(desk: Desk, place: str, test: Test) -> Iterator[dict[str, Any]]:
    """A list of texts, or a pattern of files, makes a test for each of its items."""
    choices = {}
    for name, value in test["vars"].items():
        values = [value]
        with desk.trying(f"{place}.vars.{name}"):
            if _KEY_NAME.search(name) and value and isinstance(value, str):
                values = [""]
                raise Untranslatable("a key is no variable of a case. Write ${env:NAME} for it.")
            if not test["options"].get("disableVarExpansion"):
                if isinstance(value, list) and value and isinstance(value[0], str):
                    values = value
                elif isinstance(value, str) and value.startswith(FILE) and not language(value):
                    values = [f"{FILE}{desk.name(path)}" for path in desk.required(value)]
            values = [_variable(desk, one) for one in values]
        choices[name] = values
    if prod(map(len, choices.values())) > MOST_CASES:
        raise BadInput(f"{place}: {TOO_MANY}")
    for chosen in product(*choices.values()):
        yield _linked(desk, place, dict(zip(choices, chosen, strict=True)))


def _entries(desk: Desk, place: str, given: Any) -> Iterator[tuple[str, Any]]:
    """What a list holds, with each file in it read."""
    for index, entry in enumerate(listed(given)):
        at = f"{place}[{index}]"
        if not isinstance(entry, str):
            yield at, entry
            continue
        found: list[tuple[str, Any]] = []
        with desk.trying(at):
            if language(entry) or "://" in entry.removeprefix(FILE):
                raise Untranslatable("tests from code or from a service are not translated.")
            for path in desk.required(entry.partition("#")[0]):
                found += _file(desk, path)
        yield from found


def _file(desk: Desk, path: Path) -> list[tuple[str, Any]]:
    name = desk.name(path)
    if path.suffix.lower() == ".csv":
        return list(sheets.read_tests(desk, path))
    if path.suffix.lower() not in (*STRUCTURED, ".jsonl"):
        raise Untranslatable(f"{name} is not read. Save it as CSV.")
    return [(f"{name}[{index}]", one) for index, one in enumerate(listed(desk.data(path)))]


def _each(desk: Desk, place: str, given: Any) -> Iterator[tuple[str, Test]]:
    for at, entry in _entries(desk, place, given):
        test = None
        with desk.trying(at):
            if isinstance(entry, dict) and "path" in entry:
                raise Untranslatable("tests from code or from a service are not translated.")
            test = _test(desk, at, entry)
        if test is not None:
            yield at, test


def _test(desk: Desk, place: str, given: Any) -> Test:
    test = {k: v for k, v in shaped(given, dict, "a test").items() if v is not None}
    desk.skip_others(place, test, _KEYS)
    if isinstance(files := test.get("vars"), str | list):
        test["vars"] = {}
        for file in listed(files):
            for path in desk.required(shaped(file, str, "a file of variables")):
                test["vars"] |= shaped(desk.data(path), dict, desk.name(path))
    test |= {key: shaped(test.get(key), dict, f"`{key}`") for key in _MERGED}
    desk.skip_others(f"{place}.options", test["options"], _OPTIONS.split())
    assertions = (listed(desk.loaded(one)) for one in listed(test.get("assert")))
    flat = (one for some in assertions for one in some)
    test["assert"] = [(f"{place}.assert[{index}]", one) for index, one in enumerate(flat)]
    return test


def _merged(base: Test, test: Test) -> Test:
    joined = {key: base[key] | test[key] for key in _MERGED}
    return base | test | joined | {"assert": base["assert"] + test["assert"]}


def _variable(desk: Desk, value: Any) -> Any:
    if not isinstance(value, str):
        if f"'{FILE}" in repr(value):
            raise Untranslatable("a file inside a list or a mapping is not read.")
        return value
    if value.startswith("package:") or (value.startswith(FILE) and language(value)):
        raise Untranslatable("a variable that code makes is not translated.")
    if not value.startswith(FILE):
        return value.removesuffix("\n")
    path = desk.path(value)
    if re.match("image/|audio/|video/|application/pdf", guess_type(path.name)[0] or ""):
        raise Untranslatable("an image, a recording or a PDF is not translated.")
    is_yaml = path.suffix in (".yaml", ".yml")
    return stringified(desk.data(path)) if is_yaml else read_text(path).strip()


def _linked(desk: Desk, place: str, variables: dict[str, Any]) -> dict[str, Any]:
    """A variable may quote another. Beyond that it is data, though promptfoo would run it."""
    templated = [n for n, value in variables.items() if isinstance(value, str) and "{" in value]

    room = _MOST_TEXT

    def quoted(match: re.Match[str]) -> str:
        nonlocal room
        text = printed(variables[match[1]]) if match[1] in variables else match[0]
        if (room := room - len(text)) < 0:
            raise BadInput(f"{place}: the variables quote one another without end.")
        return text

    for name in templated * 5:
        variables[name] = _REFERENCE.sub(quoted, variables[name])
    for name in templated:
        text, runs = variables[name], True
        with suppress(BadInput):
            known = nunjucks.names(text) <= variables.keys()
            runs = known and nunjucks.render(text, variables) != text
        if runs:
            desk.skip(f"{place}.vars.{name}", "a template in a variable stays as text here.")
    return variables
