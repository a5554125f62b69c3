"""How code and tests become one program that says, by a receipt, when the tests have finished."""

import ast
import re
import warnings
from functools import lru_cache

from msgspec import Struct

from steelyard.core.errors import BadInput
from steelyard.scenarios.codegen.harness import is_called

PROGRAMS = {"python": None, "javascript": "node", "c": "cc", "cpp": "c++"}
"""The languages that need no commands, and what each needs installed."""

_CAN_FAIL = re.compile(r"assert|raise|throw|abort|exit|return|expect|fail", re.IGNORECASE)
_MODULE = re.compile(r"^(import|export)\b(?!\()", re.MULTILINE)
# console.assert only prints.
_NODE_START = "\n;console.assert = (...words) => require('assert').ok(...words);\n"
_NODE_END = "process.once('beforeExit', () => require('fs').writeSync(1, '\\nRECEIPT\\n'))"
_AS_COMMON_JS = (
    "import {createRequire as _require} from 'module'; globalThis.require ="
    " _require(import.meta.url); globalThis.module = {exports: globalThis.exports = {}}; "
)
_C_END = """#include <stdio.h>
#ifdef __cplusplus
extern "C" {
#endif
int __real_main(int, char **);
int __wrap_main(int count, char **words) {
    int status = __real_main(count, words);
    if (status == 0) puts("\\nRECEIPT");
    else fprintf(stderr, "FAIL: the tests returned %d\\n", status);
    return status;
}
#ifdef __cplusplus
}
#endif
"""


class Steps(Struct, frozen=True):
    files: dict[str, str]
    build: list[str] | None
    test: list[str]


def steps(language: str, code: str, tests: str, receipt: str) -> Steps:
    if language == "javascript":
        return _javascript(code, tests, _NODE_END.replace("RECEIPT", receipt))
    return _compiled(language, code, tests, _C_END.replace("RECEIPT", receipt))


def _javascript(code: str, tests: str, end: str) -> Steps:
    # In a function the tests may `await`, and may declare a name that the code has too.
    wrapped = f"(async () => {{\n{tests}\n}})().then(() => {end});\n"
    text = code + _NODE_START + (f"{tests}\n;{end};\n" if _MODULE.search(tests) else wrapped)
    name, text = ("main.mjs", _AS_COMMON_JS + text) if _MODULE.search(text) else ("main.cjs", text)
    return Steps({name: text}, None, ["node", name])


def _compiled(suffix: str, code: str, tests: str, end: str) -> Steps:
    text = (
        f'#define main solution_main\n#line 1 "solution.{suffix}"\n{code}\n\n#undef main\n'
        f'#undef NDEBUG\n#include <assert.h>\n#line 1 "tests.{suffix}"\n{tests}\n'
    )
    files = {f"main.{suffix}": text, f"end.{suffix}": end}
    build = [str(PROGRAMS[suffix]), "-O1", "-w", *files, "-Wl,--wrap=main", "-lm", "-o", "main"]
    return Steps(files, build, ["./main"])


@lru_cache(maxsize=256)
def check_tests(language: str, tests: str, has_entry_point: bool) -> None:
    """Refuse tests that any code would pass, or that none could."""
    if not _CAN_FAIL.search(tests):
        cure = "Give code that asserts, or name its column, as in tests: '{{ metadata.test }}'."
        raise BadInput(f"the tests assert nothing, so any code would pass. {cure}", "tests")
    if language == "python":
        with warnings.catch_warnings(action="ignore"):
            _check_python(tests, has_entry_point)


def _check_reached(body: list[ast.stmt]) -> None:
    """Refuse assertions that Python would pass over in silence."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    idle = [
        node
        for node in body
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and not (node.name in used or node.name == "check" or node.name.startswith("test"))
        and any(isinstance(inner, ast.Assert) for inner in ast.walk(node))
    ]
    if idle and not any(_CAN_FAIL.search(ast.unparse(node)) for node in body if node not in idle):
        cure = "Call it, or start its name with test."
        raise BadInput(f"nothing calls {idle[0].name}(), so the tests run nothing. {cure}", "tests")
    for node in nodes:
        bases = {ast.unparse(base) for base in node.bases} if isinstance(node, ast.ClassDef) else ()
        if bases in ({"TestCase"}, {"unittest.TestCase"}):
            for part in ast.iter_child_nodes(node):
                if isinstance(part, ast.AsyncFunctionDef) and part.name.startswith("test"):
                    cure = "Extend unittest.IsolatedAsyncioTestCase."
                    raise BadInput(f"a TestCase never awaits {part.name}(). {cure}", "tests")


def _check_python(tests: str, has_entry_point: bool) -> None:
    try:
        body = ast.parse(tests).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise BadInput(f"the tests are not valid Python: {error}.", "tests") from None
    _check_reached(body)
    runs = False
    for node in body:
        if isinstance(node, ast.ClassDef):
            runs |= any(getattr(part, "name", "").startswith("test") for part in node.body)
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            acts = any(isinstance(n, ast.Assert | ast.Raise | ast.Call) for n in ast.walk(node))
            runs |= acts and not isinstance(node, ast.Assign | ast.AnnAssign)
        elif is_called(node.name, tests):
            continue
        elif node.name == "check":
            if not has_entry_point:
                message = "the tests define check() but never call it. Give `entry_point`."
                raise BadInput(message, "tests")
            runs = True
        elif node.name.startswith("test"):
            if len(node.args.args) > len(node.args.defaults):
                cure = "For pytest's fixtures, give `file`, `files` and `test: [pytest]`."
                raise BadInput(f"nothing gives {node.name}() its arguments. {cure}", "tests")
            runs = True
    if not runs:
        cure = "Assert at the top level, or in functions whose names start with test."
        raise BadInput(f"the tests run nothing, so any code would pass. {cure}", "tests")
