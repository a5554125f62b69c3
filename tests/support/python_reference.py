"""Writes docs/python-reference.md and docs/options.md from the docstrings: `make docs`."""

import inspect
from importlib.metadata import entry_points
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints

from msgspec import NODEFAULT, UNSET, Struct, UnsetType, structs

import steelyard
from steelyard import evaluators, targets
from steelyard.core.plugins import Application, Evaluator
from steelyard.service.runs.arguments import CommonArguments, RunArguments
from steelyard.spec.schema_docs import field_docs

DOCS = Path(__file__).parents[2] / "docs"
PYTHON = """# Python reference

`make docs` writes this page from the source. Begin with [the tutorial](tutorial.md) and
[the Python API](python.md). The evaluators and targets are in [the options reference](options.md).
"""
OPTIONS = """# Options reference

`make docs` writes this page from the source. It has every option of the built-in
[evaluators](#evaluators), [targets](#targets), [scenarios](#scenarios), [sources](#sources) and
[miners](#miners), and the [types of their options](#types-of-options).
"""
TYPED_FOR_EDITORS = {
    "scenario": "Scenario | str | dict",
    "dataset": "list[Case] | str | Path | dict | list",
    "target": "Callable | Target | Recording | str | dict",
    "baseline_target": "Callable | Target | str | dict",
    "evaluators": "Sequence[Callable | Evaluator | str | dict]",
}
"""Arguments of `evaluate` whose types only a type checker sees."""
KINDS = {
    "evaluator": Evaluator,
    "target": Application,
    "scenario": None,
    "source": None,
    "miner": None,
}
"""Each kind of plugin, with the class whose options they all take."""
FEATURES = (
    "candidates", "datasets", "exchange", "golden", "groups", "holdouts", "insights", "issues",
    "jobs", "judges", "library", "online", "pushes", "results", "reviews", "triggers", "upkeep",
)  # fmt: skip


def shown(kind):
    """A type without its modules and its bounds."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return shown(inner[0])
    if origin in (Union, UnionType):
        return " | ".join(shown(one) for one in inner if one is not UnsetType)
    if origin is Literal:
        return " | ".join(map(repr, inner))
    if origin:
        return f"{origin.__name__}[{', '.join(map(shown, inner))}]"
    return {NoneType: "None", ...: "..."}.get(kind) or kind.__name__


def default(field):
    if field.default_factory in (str, list, dict):
        return f"`{field.default_factory()!r}`"
    if isinstance(value := field.default, Struct):
        return f"`{type(value).__name__}()`"
    return "required" if value is NODEFAULT else "" if value is UNSET else f"`{value!r}`"


def grid(head, rows):
    lines = ["| " + " | ".join(c.replace("|", r"\|") for c in row) + " |\n" for row in rows]
    return f"\n| {' | '.join(head)} |\n{'|---' * len(head)}|\n{''.join(lines)}" if lines else ""


def options(cls):
    docs = field_docs(cls)
    for field in structs.fields(cls):
        key = "" if field.encode_name == field.name else f" In YAML, `{field.encode_name}`."
        meaning = docs.get(field.name, "") + key
        yield f"`{field.name}`", f"`{shown(field.type)}`", default(field), meaning


def table(cls, shared=None):
    common = set(options(shared)) if shared else ()
    own = [row for row in options(cls) if row not in common]
    return grid(("Name", "Type", "Default", "Meaning"), own)


def arguments():
    docs = field_docs(CommonArguments) | field_docs(RunArguments)
    rows = [
        (f"`{name}`", f"`{TYPED_FOR_EDITORS.get(name) or shown(kind)}`", docs[name])
        for name, kind in get_type_hints(RunArguments).items()
    ]
    return grid(("Name", "Type", "Meaning"), rows)


def docstring(of):
    return inspect.cleandoc(vars(of).get("__doc__") or "")


def section(title, cls, shared=None, also=""):
    first, _, rest = docstring(cls).partition("\n\n")
    said = f"{' '.join(first.split())} {also}".strip()
    return (
        f"### {title}\n"
        + f"\n{said}\n" * bool(said)
        + table(cls, shared)
        + f"\n{rest}\n" * bool(rest)
    )


def within(kinds, found):
    """Adds to `found` each struct that these types are or hold."""
    for kind in kinds:
        if not (isinstance(kind, type) and issubclass(kind, Struct)):
            within(get_args(kind), found)
        elif kind not in found:
            found.append(kind)
            within([field.type for field in structs.fields(kind)], found)
    return found


def methods(title, cls):
    rows = []
    for name, member in inspect.getmembers(cls):
        if name.startswith("_") or not (said := " ".join((inspect.getdoc(member) or "").split())):
            continue
        if inspect.isfunction(member):
            _, *given = inspect.signature(member).parameters.values()
            bare = inspect.Signature([one.replace(annotation=one.empty) for one in given])
            name += str(bare)
        rows.append((f"`{name}`", said))
    return f"### {title}\n" + grid(("Member", "Does"), rows)


def members():
    workspace = steelyard.Workspace(DOCS / "never-opened")
    yield from (methods(cls.__name__, cls) for cls in (steelyard.Run, steelyard.VariantGroup))
    yield methods("Workspace", steelyard.Workspace)
    yield from (methods(f"workspace.{name}", type(getattr(workspace, name))) for name in FEATURES)


def keys(cls):
    docs = field_docs(cls)
    rows = [
        (f"`{field.encode_name}`", f"`{shown(field.type)}`", docs.get(field.name, ""))
        for field in structs.fields(cls)
    ]
    said = docstring(cls)
    return (
        f"### {cls.__name__}\n"
        + f"\n{said}\n" * bool(said)
        + grid(("Key", "Type", "Meaning"), rows)
    )


def python_page():
    values = [getattr(steelyard, name) for name in ("Case", "Output", "Score", "Abstain", "Policy")]
    shapes = within([steelyard.Report, steelyard.CaseView], [])
    return "\n".join(
        [
            PYTHON,
            "## steelyard\n",
            "### evaluate\n\n`evaluate(experiment=None, /, **arguments)` returns a `Run`."
            f" `aevaluate` takes the same. Each argument is optional.\n{arguments()}",
            *(section(cls.__name__, cls) for cls in values),
            "## Runs and the workspace\n",
            *members(),
            "## Reports and exports\n\n`Report` is also the JSON report, and `CaseView` a line of"
            " an export.\n",
            *(keys(cls) for cls in shapes if cls not in values),
        ]
    )


def options_page():
    classes = {
        getattr(module, name): f"In Python, `{module.__name__}.{name}`."
        for module in (targets, evaluators)
        for name in module.__all__
    }
    parts, listed = [OPTIONS], {}
    for kind, shared in KINDS.items():
        every = f"\nEvery {kind} takes these:\n{table(shared)}" if shared else ""
        parts.append(f"## {kind.capitalize()}s\n{every}")
        for point in sorted(entry_points(group=f"steelyard.{kind}s")):
            if point.dist.name == "steelyard":
                listed[cls := point.load()] = f"{kind}: {point.name}"
                parts.append(section(listed[cls], cls, shared, classes.get(cls, "")))
    parts.append("## Types of options\n")
    for cls in sorted(within(listed, []), key=lambda cls: cls.__name__):
        if cls not in listed:
            users = [title for plugin, title in listed.items() if cls in within([plugin], [])]
            used = f"For the {users[0].replace(':', '')}." * (len(users) == 1)
            parts.append(section(cls.__name__, cls, also=f"{used} {classes.get(cls, '')}".strip()))
    return "\n".join(parts)


def pages():
    return {DOCS / "python-reference.md": python_page(), DOCS / "options.md": options_page()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
