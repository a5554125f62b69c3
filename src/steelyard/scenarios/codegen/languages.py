"""Combines code and tests into one program that prints a token (the receipt) once the
tests finish.
"""

import ast
import re
import warnings
from functools import lru_cache

from steelyard.clients.harness.python.runners import is_called
from steelyard.core.errors import BadInput
from steelyard.scenarios.codegen.replies import definition

PROGRAMS = {"python": None, "javascript": "node", "c": "cc", "cpp": "c++"}
"""The languages that need no commands, and what each needs installed."""

_CAN_FAIL = re.compile(r"assert|raise|throw|abort|exit|return|expect|fail", re.IGNORECASE)
_MODULE = re.compile(r"^(import|export)\b(?!\()", re.MULTILINE)
_AS_COMMON_JS = (
    "import {createRequire as _require} from 'module'; globalThis.require ="
    " _require(import.meta.url); globalThis.module = {exports: globalThis.exports = {}}; "
)
RECEIPT_FILE = ".receipt"
"""Written after the build. A compiled program deletes it before any generated code runs."""
_C_END = f"""#include <stdio.h>
#ifdef __cplusplus
extern "C" {{
#endif
static char receipt[64];
__attribute__((constructor(101))) static void take_receipt(void) {{
    FILE *file = fopen("{RECEIPT_FILE}", "r");
    if (file && fgets(receipt, sizeof receipt, file)) fclose(file);
    remove("{RECEIPT_FILE}");
}}
int __real_main(int, char **);
int __wrap_main(int count, char **words) {{
    int status = __real_main(count, words);
    if (status == 0) printf("\\n%s\\n", receipt);
    else fprintf(stderr, "FAIL: the tests returned %d\\n", status);
    return status;
}}
#ifdef __cplusplus
}}
#endif
"""


def javascript(code: str, tests: str) -> tuple[str, str, str]:
    """The file's name, its text before the tests, and the remaining text."""
    is_module = bool(_MODULE.search(f"{code}\n{tests}"))
    if _MODULE.search(tests):
        tests = tests.replace("import.meta.main", "true")
    else:  # In a function the tests may `await`, and may declare a name that the code has too.
        tests = f"{'await' if is_module else 'return'} (async () => {{\n{tests}\n}})();"
    name, start = ("main.mjs", _AS_COMMON_JS) if is_module else ("main.cjs", "")
    return name, f"{start}{code}\n", f";{tests}\n"


def compiled(suffix: str, code: str, tests: str) -> tuple[dict[str, str], list[str]]:
    """The files, and the command that builds `./main` from them."""
    text = (
        f'#define main solution_main\n#line 1 "solution.{suffix}"\n{code}\n\n#undef main\n'
        f'#undef NDEBUG\n#include <assert.h>\n#line 1 "tests.{suffix}"\n{tests}\n'
    )
    files = {f"end.{suffix}": _C_END, f"main.{suffix}": text}
    build = [str(PROGRAMS[suffix]), "-O1", "-w", *files, "-Wl,--wrap=main", "-lm", "-o", "main"]
    return files, build


def helpers_in(prefix: str, code: str, entry_point: str) -> tuple[str, list[str]]:
    """The Python before the entry point, and its finished functions that `code` replaces."""
    start = prefix[: definition(prefix, entry_point) or 0]
    names = re.findall(r"^def (\w+)\(", start, re.MULTILINE)
    again = {n for n in names if re.search(rf"\bdef {n}\(|\b{n} *=[^=]|[\"']{n}[\"']", code)}
    try:
        body = ast.parse(start).body if again else []
    except SyntaxError:
        body = []
    functions = (one for one in body if isinstance(one, ast.FunctionDef) and one.name in again)
    finished = [
        one.name for one in functions if any(isinstance(n, ast.Return) for n in ast.walk(one))
    ]
    return start if finished else "", finished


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
    """Refuse assertions that Python would never execute."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple) and node.test.elts:
            problem = f"line {node.lineno} of the tests asserts a tuple, which is always true."
            raise BadInput(f"{problem} Remove its parentheses.", "tests")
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
