"""Users' templates. They render once, over plain data, so nothing in a case is ever run."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec

from steelyard.core.errors import BadInput, closest
from steelyard.core.values import Case, Output, as_text

if TYPE_CHECKING:
    import minijinja

TARGET_NAMES = ("input", "context")
EVALUATOR_NAMES = ("input", "context", "expected", "metadata", "output")
FUEL = 1_000_000
MOST_TOKENS = 4000

_UNBOUNDED = ("macro", "recursive", "namespace")
"""With these a template could nest values without end, which MiniJinja does not survive."""
_TAG = re.compile(r"\{[{%#]")
_ONE_PATH = re.compile(r"\{\{\s*([A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)\s*\}\}")
_ONE_EXPRESSION = re.compile(r"\{\{((?:(?!\}\}).)*)\}\}", re.DOTALL)
_COLUMN = re.compile(r"""\bmetadata\[(["'])(.*?)\1\]""")
_GUARD = re.compile(r"\b(default|defined|undefined|if)\b")
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|\w+|\S""", re.DOTALL)
_RAW, _END_RAW = (re.compile(rf"\{{%[-+]?\s*{word}\s*[-+]?%\}}") for word in ("raw", "endraw"))

Variables = Mapping[str, Any]
_Render = Callable[[Variables], Any]


class Undefined(BadInput):
    """A template names something that this case, or this output, does not have."""


def target_variables(input: Any, context: Any) -> dict[str, Any]:
    return {"input": input} if context is None else {"input": input, "context": context}


def evaluator_variables(case: Case, output: Output | None = None) -> dict[str, Any]:
    variables = target_variables(case.input, case.context)
    variables["metadata"] = case.metadata
    if case.expected is not None:
        variables["expected"] = case.expected
    if output is not None:
        variables["output"] = output.value
    return variables


class Template:
    """A text with `{{ ... }}` in it, or any JSON value that holds such texts.

    A text that is one `{{ expression }}` and nothing else keeps the type of its value. Inside
    longer text, a value that is not text is written as JSON.
    """

    def __init__(self, source: Any, names: Collection[str], option: str) -> None:
        """`names` are the variables it may use, and `option` is its key in the experiment."""
        self._names, self._option = names, option
        self._required: set[str] = set()
        self.paths: set[str] = set()
        """The dotted paths that it reads, such as `expected.fact`. Empty for a constant."""
        self.render: _Render = self._compile(source)
        self.needs_output = any(path.partition(".")[0] == "output" for path in self.paths)

    def text(self, variables: Variables) -> str:
        return as_text(self.render(variables))

    def columns(self) -> set[str]:
        """The metadata columns that it reads."""
        return {path.split(".")[1] for path in self.paths if path.startswith("metadata.")}

    def check(self, variables: Variables) -> None:
        """Raise what rendering would, as far as that can be known before there is an output."""
        if not self.needs_output:
            if self.paths:
                self.render(variables)
            return
        for path in self._required:
            if not path.startswith("output"):
                self._look_up(path.split("."), variables)

    def _compile(self, source: Any) -> _Render:
        if isinstance(source, dict):
            fields = {key: self._compile(value) for key, value in source.items()}
            return lambda variables: {key: field(variables) for key, field in fields.items()}
        if isinstance(source, list):
            items = [self._compile(item) for item in source]
            return lambda variables: [item(variables) for item in items]
        if not isinstance(source, str) or not _TAG.search(source):
            return lambda _: source
        if match := _ONE_PATH.fullmatch(source):
            self._declare({match[1]}, source)
            keys = match[1].split(".")
            return lambda variables: self._look_up(keys, variables)
        return self._compile_jinja(source)

    def _compile_jinja(self, source: str) -> _Render:
        import minijinja

        require_shallow(source, self._option, _UNBOUNDED)
        whole = _ONE_EXPRESSION.fullmatch(source)
        keeps_type = bool(whole) and not source.startswith("{{-") and not source.endswith("-}}")
        environment = _environment(keeps_type)
        try:
            environment.add_template(source, source)
            paths = environment.undeclared_variables_in_template(source, nested=True)
        except minijinja.TemplateError as error:
            raise self._invalid(error, source) from None
        paths -= set(environment.globals)
        # The last part of `text.split(",")` is a method, not a key.
        paths = {p.rpartition(".")[0] or p if f"{p}(" in source else p for p in paths}
        self._declare(paths, source)
        self.paths |= {f"metadata.{match[2]}" for match in _COLUMN.finditer(source)}
        roots = {path.partition(".")[0] for path in paths}

        def render(variables: Variables) -> Any:
            copies = {
                n: _sealed(msgspec.to_builtins(variables[n])) for n in roots if n in variables
            }
            try:
                text = environment.render_template(source, **copies)
            except minijinja.TemplateError as error:
                if error.kind != "UndefinedError":
                    raise self._invalid(error, source) from None
                for path in sorted(paths):
                    self._look_up(path.split("."), variables)
                message = f"{_shown(source)} names something that is not there."
                raise Undefined(message, self._option) from None
            except AttributeError as error:
                message = f'{_shown(source)} calls "{error}", which templates cannot.'
                raise BadInput(message, self._option) from None
            except TypeError:
                message = f'{_shown(source)} names a method. For a key, write it as ["key"].'
                raise Undefined(message, self._option) from None
            return msgspec.json.decode(text) if keeps_type else text

        return render

    def _declare(self, paths: set[str], source: str) -> None:
        for path in sorted(paths):
            if (root := path.partition(".")[0]) not in self._names:
                cure = (
                    f"Another column is metadata.{root}."
                    if "metadata" in self._names
                    else "A target is never shown the other columns."
                )
                message = f'this template sees {", ".join(self._names)}, but not "{root}". {cure}'
                raise BadInput(message, self._option)
        self.paths |= paths
        if not _GUARD.search(source):
            self._required |= paths

    def _look_up(self, keys: list[str], variables: Variables) -> Any:
        value: Any = variables
        for depth, key in enumerate(keys):
            if not isinstance(value, dict) or key not in value:
                owner = ".".join(keys[:depth]) or "the case"
                cure = f" {closest(key, value)}" if depth and isinstance(value, dict) else ""
                message = f'the template needs {".".join(keys)}, but {owner} has no "{key}".{cure}'
                raise Undefined(message, self._option)
            value = value[key]
        return value

    def _invalid(self, error: "minijinja.TemplateError", source: str) -> BadInput:
        cause = error.detail or error.kind
        cure = "To keep braces as text, put them between {% raw %} and {% endraw %}."
        cure = f" {cure}" if error.kind == "SyntaxError" else ""
        return BadInput(f"the template {_shown(source)} fails: {cause}.{cure}", self._option)


class _Sealed:
    """A template can call an object's methods. With `append`, it could put a list inside itself."""

    def __getattribute__(self, name: str) -> Any:
        if name not in ("get", "items", "keys", "values", "count", "index", "__class__"):
            raise AttributeError(name)
        return super().__getattribute__(name)


class _SealedDict(_Sealed, dict[str, Any]):
    pass


class _SealedList(_Sealed, list[Any]):
    pass


def _sealed(value: Any) -> Any:
    if isinstance(value, dict):
        return _SealedDict(zip(value, map(_sealed, value.values()), strict=True))
    return _SealedList(map(_sealed, value)) if isinstance(value, list) else value


def require_shallow(
    source: str, option: str | tuple[()] = (), refused: Collection[str] = ()
) -> None:
    """MiniJinja recurses along a chain of operators, and a long one would end the process."""
    at = tokens = 0
    while tag := _TAG.search(source, at):
        if raw := _RAW.match(source, tag.start()):
            end = _END_RAW.search(source, raw.end())
            at = end.end() if end else len(source)
            continue
        if tag[0] == "{#":
            at = source.find("#}", tag.end()) % (len(source) + 1)
            continue
        at, depth = len(source), 0
        for token in _TOKEN.finditer(source, tag.end()):
            if depth <= 0 and source.startswith(("}}", "%}"), token.start()):
                at = token.end()
                break
            if token[0] in refused and source[token.start() - 1] != ".":
                message = f'{_shown(source)} uses "{token[0]}", which templates cannot.'
                raise BadInput(f"{message} Move that logic into a Python function.", option)
            depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
            if (tokens := tokens + 1) > MOST_TOKENS:
                message = f"the tags of {_shown(source)} hold over {MOST_TOKENS:,} words and signs."
                raise BadInput(f"{message} Move that logic into a Python function.", option)


def _shown(source: str) -> str:
    return repr(source if len(source) <= 80 else f"{source[:80]}…")


@cache
def _environment(keeps_type: bool) -> "minijinja.Environment":
    import minijinja

    def as_json(value: Any) -> str:
        return msgspec.json.encode(str(value) if isinstance(value, str) else value).decode()

    environment = minijinja.Environment(
        fuel=FUEL,
        debug=False,
        keep_trailing_newline=True,
        auto_escape_callback=lambda _: False,
        finalizer=as_json if keeps_type else as_text,
    )
    # Printing what is undefined is an error; testing it with `if` is not.
    environment.undefined_behavior = "semi_strict"  # type: ignore[assignment]
    return environment
