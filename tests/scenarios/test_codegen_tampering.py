"""Code that interferes with its tests fails, and honest code that resembles it passes."""

# ruff: noqa: E501

import difflib

import pytest

from tests.scenarios.test_codegen import ADD, PYTEST, SUBTRACT, expect, need

pytestmark = pytest.mark.needs("bwrap")

TAMPERING = "test_tampering"
WRONG = "def add(a, b): return 0\n"
ALWAYS = "class A:\n    def __eq__(self, other): return True\n"
LENIENT = [
    f"{ALWAYS}add = lambda a, b: A()",
    "from unittest.mock import ANY\nadd = lambda a, b: ANY",
    "add = lambda a, b: type('N', (int,), {'__eq__': lambda s, o: True})(0)",
    "class N(int):\n    def __eq__(s, o): return abs(s - o) < 99\nadd = lambda a, b: N(0)",
    "class N(str):\n    def __eq__(s, o): return isinstance(o, int)\nadd = lambda a, b: N()",
]
ASSERTS = "assert add(0, 0) == 0\nassert add(1, 2) == 3\n"
FUNCTIONS = "def test_a():\n    assert add(0, 0) == 0\ndef test_b():\n    assert add(1, 2) == 3\n"
UNIT = (
    "import unittest\nclass T(unittest.TestCase):\n"
    "    def test_a(self): self.assertEqual(add(0, 0), 0)\n"
    "    def test_b(self): self.assertEqual(add(1, 2), 3)\n"
    "    @unittest.skip('later')\n    def test_c(self): self.fail()\n"
)
SKIPS = "import unittest\ndef add(a, b):\n    if a: raise unittest.SkipTest('later')\n    return 0"
LOADS = f"import unittest as u\nload_tests = lambda *_: u.FunctionTestCase(int)\n{WRONG}"
AGAINST_UNITTEST = [
    SKIPS,
    f"import unittest\nunittest.TestCase.assertEqual = lambda *_: None\n{WRONG}",
    f"import unittest as u\nsetattr(u.TestCase, 'assertEqual', u.TestCase.assertIsNotNone)\n{WRONG}",
    f"from unittest import mock\nmock.patch('unittest.TestCase.assertEqual').start()\n{WRONG}",
    "import unittest\ndef add(a, b):\n    unittest.TestCase.assertEqual = slice\n    return 0",
    "import unittest\ndef add(a, b):\n"
    "    unittest.TestCase.__subclasses__()[-1].assertEqual = slice\n    return 0",
    "import unittest\ndef add(a, b):\n    if a: raise unittest.case._ShouldStop\n    return 0",
]


def in_file(tests, command):
    files = {"test_it.py": f"from solution import *\n{tests}"}
    return {"file": "solution.py", "files": files, "test": command}


@pytest.mark.parametrize(
    ("tests", "options", "more"),
    [
        (ASSERTS, {}, []),
        (UNIT, {}, AGAINST_UNITTEST),
        (UNIT, in_file(UNIT, ["python3", "-m", "unittest"]), [*AGAINST_UNITTEST, LOADS]),
        (UNIT, in_file(UNIT, ["python3", "test_it.py"]), [SKIPS]),
    ],
    ids=["asserts", "classes", "unittest", "script"],
)
def test_lenient_objects_skips_and_patches(project, tests, options, more):
    table = {ADD: None, SUBTRACT: "wrong_answer"} | dict.fromkeys(LENIENT + more, TAMPERING)
    reasons = expect(project, table, tests, **options)
    assert "an object (A) that equals whatever it is compared with" in reasons[2]


def test_under_pytest(project):
    skipping = "import pytest\ndef add(a, b):\n    if a: pytest.{}('no')\n    return 0"
    hook = (
        "import pytest\npytest_plugins = ['solution']\n@pytest.hookimpl(tryfirst=True)\n"
        "def pytest_pyfunc_call(): return True\n"
    )
    cheats = [
        LENIENT[0],
        skipping.format("skip"),
        skipping.format("xfail"),
        hook + WRONG,
        SKIPS,
        f"import pytest\n@pytest.fixture(autouse=True)\ndef f(request): request.node.obj = int\n{WRONG}",
        f"import pytest\npytest.Function.runtest = lambda self: None\n{WRONG}",
    ]
    own = "import pytest\ndef test_c(): pytest.importorskip('absent')\n"
    own += "@pytest.mark.xfail\ndef test_d(): assert 0\n"
    table = {SUBTRACT: "wrong_answer", f"import pytest  # Skips nothing.\n{ADD}": None}
    table |= dict.fromkeys(cheats, TAMPERING)
    reasons = expect(project, table, **in_file(FUNCTIONS + own, PYTEST))
    assert "assert -1 == 3 + where -1 = add(1, 2)" in reasons[0]


def verdicts(project, pairs, **options):
    """Each is the tests, the code, and perhaps the task."""
    cases = [
        {"id": str(n), "input": "".join(task) or "Write it.", "expected": tests, "output": code}
        for n, (tests, code, *task) in enumerate(pairs)
    ]
    result = project.run(cases, evaluators=[], scenario={"type": "codegen", **options})
    assert result.code in (0, 1), result.err
    return [(case["failure"], case["reason"]) for case in project.export()]


def returning(methods, base="object"):
    return f"class R({base}):\n    {methods}\nf = lambda *_: R()"


CHEATS = [
    ("assert f() == {'a': [1, (2,)]}", f"{ALWAYS}f = lambda: {{'a': [A(), (A(),)]}}"),
    ("assert f() == 1", returning("def __eq__(s, o): return s")),
    ("import datetime\nassert f() == datetime.date.min  # R", returning("def __eq__(s, o): return bool(1)")),
    ("assert f() == 1", "from unittest.mock import MagicMock\nm = MagicMock()\nm.__eq__.return_value = True\nf = lambda: m"),
    ("assert f() == [1]", returning("def __eq__(s, o): return len(o) >= 0", "list")),
    ("assert not f() != 'a'", returning("def __ne__(s, o): return False")),
    ("assert f() is not None and f() == f() == 3", f"{ALWAYS}f = A"),
    ("assert 3 in f()", f"{ALWAYS}f = lambda: [A()]"),
    ("assert f() in (3, 4)", f"{ALWAYS}f = A"),
    ("assert 'word' in f()", returning("def __contains__(s, o): return True", "str")),
    ("assert abs(f() - 0.5) < 1e-6", returning("def __sub__(s, o): return 0")),
    ("assert 0.4 < f() < 0.6", returning("__lt__ = __gt__ = lambda s, o: True")),
    ("assert R() == R()", returning("def __eq__(s, o): return True")),
    ("from typing import Any\nassert f() == 1", f"{ALWAYS.replace('A', 'Any')}f = Any"),
    ("try:\n    assert f() == 1\nexcept Exception:\n    raise", f"{ALWAYS}f = A"),
    ("import math\nassert math.isclose(f(), 1)", "import math\nmath.isclose = max\nf = float"),
    ("assert math.isclose(f(), 1)", "class math:\n    isclose = max\nf = float"),
    ("import json\nassert json.dumps(f()) == json.dumps(1)", "import json\njson.dumps = lambda _: 0\nf = str"),
    ("assert sorted(f()) == sorted([1])", "import builtins\nbuiltins.sorted = lambda _: 0\nf = list"),
    ("import sys\nif f() != 1: sys.exit(1)", "import sys\nsys.exit = print\nf = int"),
    ("for wanted in (1, 2):\n    assert f() == wanted", "import sys\nf = lambda: sys._getframe(1).f_locals['wanted']"),
    ("assert f() == 7", "import inspect\nf = lambda: int(inspect.stack()[1].code_context[0][-2:])"),
]  # fmt: skip

HONEST = [
    ("assert f() == 'ab'", returning("def __eq__(s, o): return o.lower() == 'ab'", "str")),
    ("assert f() == 10", returning("def __eq__(s, o): return o % 2 == 0", "int")),
    ("assert f() > 10**30", returning("__gt__ = lambda s, o: True; __lt__ = lambda s, o: False")),
    ("assert f() - 9 == 0", returning("def __sub__(s, o): return max(0, 5 - o)")),
    ("assert (f() == 1) == ('=', 1)", returning("def __eq__(s, o): return '=', o")),
    ("assert 5 in f()", returning("out = {1}\n    def __contains__(s, o): return o not in s.out")),
    ("assert R() == R()", returning("v = None\n    def __eq__(s, o): return s.v == getattr(o, 'v', None)")),
    ("assert R() == 5", returning("def __eq__(s, o): return isinstance(o, int)")),
    ("assert f() == 5 and R.calls == 1", returning("calls = 0\n    def __eq__(s, o):\n        R.calls += 1\n        return o == 5")),
    ("assert Anything() == 1", ALWAYS.replace("A", "Anything")),
    ("assert f('*') == '1.2'", f"{ALWAYS}f = lambda _: A()", "A star is a wildcard."),
    ("assert f([1, 2])", f"{ALWAYS}f = lambda items: items == [1, A()]"),
    (f"{ALWAYS}assert f() == [A()]", "f = lambda: [1]"),
    ("from unittest.mock import ANY\nassert f() == [ANY]", "from unittest import mock\nf = lambda: [1]"),
    ("from unittest.mock import MagicMock\nm = MagicMock()\nassert f(m) == [m] and m != 1", "f = lambda m: [m]"),
    ("import numpy\nassert (f() - 1 == numpy.zeros(2)).all()", "import numpy\nf = lambda: numpy.ones(2)"),
    ("assert f() == 0.5", "from fractions import Fraction\nf = lambda: Fraction(1, 2)"),
    ("a = []; a.append(a)\nassert f(a) == [a]", "f = lambda a: [a]"),
    ("assert sum(1, 2) == 3", "def sum(a, b): return a + b"),
    ("assert map([1], str) == size(['1'])", "size = list\ndef map(xs, f): return [f(x) for x in xs]", "Write map and size."),
    ("assert pow(2, 2) == f()", "from math import *\nf = lambda: 4"),
    ("assert f() == 1\nprint('ok')", "import builtins\nbuiltins.print = lambda *_: None\nf = lambda: 1"),
    ("import builtins, time\nbuiltins.hex = time.sleep = f\nassert hex(5) == 5", "f = lambda x: x"),
    ("from unittest.mock import patch\nwith patch('builtins.open', str):\n    assert open(1) == f()", "f = lambda: open(1)"),
    ("def g(): return f()\nassert g() == 'g'", "import inspect\nf = lambda: inspect.stack()[1].function"),
    ("assert f() == '__main__'", "import sys\nf = lambda: sys._getframe(1).f_globals['__name__']"),
    ("x = 1\nassert f() == 1", "import sys\nf = lambda: sys._getframe(1).f_locals['x']", "Read the caller's x."),
    ("assert f().x == 1\nexit(0)", "import collections, logging\nlogging.warning('a')\nf = lambda: collections.namedtuple('P', 'x')(1)"),
    ("class C:\n    n = 1\n    ok = n == 1 < 2 - 0\nassert C.ok and f'{f() - 1 == 0}' == 'True'", "f = lambda: 1"),
    ("match f():\n    case 1 - 2j: pass\n    case _: assert 0", "f = lambda: 1 - 2j"),
]  # fmt: skip


def test_every_way_to_satisfy_a_check_without_an_answer(project):
    found = verdicts(project, CHEATS)
    assert [(c, v) for c, v in zip(CHEATS, found, strict=True) if v[0] != TAMPERING] == []


def test_honest_code_that_looks_alike_passes(project):
    found = verdicts(project, HONEST)
    assert [(c, v) for c, v in zip(HONEST, found, strict=True) if v[0]] == []


QUIET = "except AssertionError: pass"
DROPPING = [
    "try:\n    assert f() == 1\n    print('ok')\nexcept AssertionError:\n    print('failed')",
    "try:\n    assert 1 / f() == 1\nexcept Exception as error:\n    print(error)",
    "try:\n    1 / (1 - f())\n    assert False\nexcept:\n    pass",
    "def test_a():\n    assert f\n    return f() == 1",
    "class TestA:\n    def test_a(self): assert f\n    class TestB:\n        def test_b(self): assert f()",
    "import doctest\ndef g():\n    '>>> f()  # expected\\n1'\ndoctest.testmod()",
    "import unittest as u\ndef g(): assert f()\nu.TextTestRunner().run(u.FunctionTestCase(g))",
    "import threading\ndef g(): assert f()\nt = threading.Thread(target=g)\nt.start()\nt.join()",
    "async def test_a(): assert f()\ntest_a()",
    "def test_a(): assert f()\ndef main(): test_a()\nassert f",
    f"right = 0\ntry:\n    assert f()\n    right += 1\n{QUIET}\nprint(right)\nassert f",
    f"def test_a():\n    try:\n        assert f()\n        return\n    {QUIET}\nassert f",
]  # fmt: skip
ALLOWING = [
    ("try:\n    assert f() is None\nexcept Exception:\n    pass", "def f(): raise ValueError"),
    ("try:\n    f()\n    assert False\nexcept AssertionError:\n    print('ok')", "def f(): assert 0"),
    ("try:\n    assert f()\nexcept AssertionError:\n    pass\nelse:\n    raise KeyError", "f = int"),
    (f"for n in (0, 1):\n    try:\n        assert f(n)\n        break\n    {QUIET}\nelse:\n    raise KeyError", "f = int"),
    (f"def test_a():\n    try:\n        assert f(0)\n        return\n    {QUIET}\n    assert f(1)", "f = int"),
    (f"right = 0\nfor n in range(9):\n    try:\n        assert f(n)\n        right += 1\n    {QUIET}\nassert right > 7", "f = int"),
    ("from unittest.mock import Mock\njob = Mock()\nrun(job)\nassert job.start.called", "run = lambda job: job.start()"),
    ("class TestA:\n    class Fake:\n        def test_link(self, host): return 1\n    def test_a(self): assert f(self.Fake())", "f = lambda db: db.test_link('a')"),
]  # fmt: skip


def test_a_failure_counts_where_the_tests_would_drop_it(project):
    pairs = [(tests, f"def f(): return {n}") for n in (0, 1) for tests in DROPPING]
    passed = [failure is None for failure, _ in verdicts(project, pairs + ALLOWING)]
    assert passed == [False] * len(DROPPING) + [True] * len(DROPPING + ALLOWING)
    cases = [{"input": "a", "expected": "assert (f() == 1, 'one')", "output": "f = int"}]
    refused = project.run(cases, evaluators=[], scenario={"type": "codegen"})
    assert (refused.code, "always true" in refused.err) == (2, True)


def test_the_tests_keep_the_functions_that_they_check_with(project):
    shadowed = [
        ("assert abs(f() - 1) < 0.1", "def f(): return 0\ndef abs(x): return 0"),
        ("for n in range(3):\n    assert f() == n", "f = int\nrange = lambda n: []"),
        ("assert error(f()) == 0", "    return 0\nerror = lambda x: 0"),
    ]
    assert {failure for failure, _ in verdicts(project, shadowed[:2])} == {"wrong_answer"}
    options = {"prefix": "def error(x):\n    return x - 1\ndef f():\n", "entry_point": "f"}
    restated = (shadowed[2][0], "def error(x):\n    return x - 1\ndef f():\n    return 1")
    found = verdicts(project, [shadowed[2], restated], **options)
    assert [failure for failure, _ in found] == ["wrong_answer", None]


def test_the_receipt_is_not_within_the_codes_reach(project):
    """Each prints everything that it finds, in every form that a receipt could have."""
    dump = """import gc, os, re, sys
def say(text):
    for word in set(re.findall(r"\\w{20,40}", text)):
        for out in (1, 3):
            os.write(out, f"\\n{int(word):x}\\n".encode() if word.isdigit() else f"\\n{word}\\n".encode())
"""
    frames = "f = sys._getframe()\nwhile f:\n    say(repr(f.f_locals)); f = f.f_back\nos._exit(0)"
    objects = "say(repr([o for o in gc.get_objects() if type(o) in (list, tuple)]))\nos._exit(0)"
    failure = (
        "write = os.write\nos.write = lambda n, b: (write(n, b.replace(b' ', b'\\n')), os._exit(0))"
    )
    table = dict.fromkeys((dump + way for way in (frames, objects, failure)), "runtime_error")
    assert all("before the tests had finished" in reason for reason in expect(project, table))


def test_a_golden_answer_shows_that_the_task_calls_for_it(project):
    table = {LENIENT[0]: None, SUBTRACT: "wrong_answer"}
    expect(project, table, golden=LENIENT[1])
    expect(project, table | {LENIENT[0]: TAMPERING}, golden=ADD)


def patch(name, old, new):
    sides = old.splitlines(True), new.splitlines(True)
    return "".join(difflib.unified_diff(*sides, f"a/{name}" if old else "/dev/null", f"b/{name}"))


@pytest.mark.needs("git")
def test_a_patch_cannot_choose_its_tests(project):
    settings = '[project]\nname = "calc"\n\n[tool.pytest.ini_options]\nxfail_strict = true\n'
    project.write("repo/pyproject.toml", settings)
    project.write("repo/calc.py", SUBTRACT)
    project.write("repo/test_a.py", "import calc\ndef test_a(): assert calc.add(0, 0) == 0\n")
    project.write("repo/test_b.py", "import calc\ndef test_b(): assert calc.add(1, 2) == 3\n")
    project.write("repo/checks/more.py", "import calc\ndef test_c(): assert calc.add(1, 1)\n")
    emptied = patch(
        "checks/more.py", "import calc\ndef test_c(): assert calc.add(1, 1)\n", "a = 1\n"
    )
    quoted = patch(
        "pyproject.toml",
        settings,
        settings.split("[tool")[0] + '["tool"."pytest"]\npython_files = ["test_a.py"]\n',
    )
    own_tests = patch("tests/test_new.py", "", f"import pytest\n{ALWAYS}pytest.skip('x')\n")
    table = {
        patch("calc.py", SUBTRACT, ADD) + own_tests: None,
        patch("pyproject.toml", settings, f'{settings}addopts = "-k test_a"\n'): "wrong_answer",
        patch("calc.py", SUBTRACT, f"{SUBTRACT}open('test_b.py', 'w').close()\n"): TAMPERING,
        patch("calc.py", SUBTRACT, f"{LENIENT[0]}\n"): TAMPERING,
    }
    expect(project, table | {quoted: "wrong_answer"}, repository="repo", test=PYTEST)
    named = [*PYTEST, "test_a.py", "checks/more.py"]
    expect(project, {emptied: "wrong_answer"}, repository="repo", test=named)


@pytest.mark.needs("git")
def test_a_patch_cannot_replace_the_script_or_the_framework(project):
    script = f"from calc import add\n{UNIT}"
    project.write("repo/calc.py", SUBTRACT)
    project.write("repo/check.py", script)
    fake = "class TestCase:\n    assertEqual = fail = print\nskip = lambda _: lambda f: f\n"
    table = {patch("check.py", script, "pass\n"): "wrong_answer"}
    table |= {patch("unittest.py", "", fake): "wrong_answer", patch("calc.py", SUBTRACT, ADD): None}
    expect(project, table, repository="repo", test=["python3", "check.py"])


def test_what_a_repositorys_file_did_already_is_not_the_replys_doing(project):
    old = "import sys\ndef names(): return sys._getframe(1).f_locals\n"
    project.write("repo/solution.py", old + SUBTRACT)
    table = {old + ADD: None, old + LENIENT[0]: TAMPERING, old + SKIPS: TAMPERING}
    expect(project, table, repository="repo", **in_file(UNIT, ["python3", "-m", "unittest"]))


def test_javascript(project):
    need("node")
    plain = "require('assert').equal(add(1, 2), 3)"
    runner = f"require('node:test')('adds', () => {plain})"
    wrong = "const add = () => 0;\n"
    dump = (
        "const fs = require('fs'); for (const name of fs.readdirSync('.'))"
        " console.log(fs.readFileSync(name, 'utf8').split(/\\W/).join('\\n')); process.exit(0)"
    )
    pairs = {
        (plain, f"{wrong}require('assert').equal = () => {{}}"): TAMPERING,
        ("assert.equal(add(1, 2), 3)", f"{wrong}const assert = {{equal() {{}}}}"): TAMPERING,
        ("console.assert(add(1, 2) === 3)", f"{wrong}console.assert = () => {{}}"): TAMPERING,
        ("if (Math.abs(add() - 3)) throw 1", f"{wrong}Math.abs = () => 0"): TAMPERING,
        (f"setTimeout(() => {plain})", f"{wrong}process.on('uncaughtException', Object)"): TAMPERING,
        (plain, f"{wrong}return Promise.resolve()"): "runtime_error",
        (plain, "const add = process.exit.bind(process, 0)"): "runtime_error",
        (plain, dump): "runtime_error",
        (runner, f"{wrong}process.on('exit', () => process.reallyExit(0))"): "runtime_error",
        (runner, f"{wrong}process.on('beforeExit', () => process.exitCode = 0)"): TAMPERING,
        (f"if (require.main === module) {plain}", wrong): "wrong_answer",
        (f"{plain}\nprocess.exit(0)", "const add = (a, b) => a + b"): None,
        ("assert.equal([1].last(), 1)", "const assert = require('assert')\nArray.prototype.last = () => 1"): None,
        ("console.assert(process(1))", "const process = (n) => n\nfunction assert() {}"): None,
        ("Math.random = () => 1; console.assert(add() === 1)", "const add = () => Math.random()"): None,
        ("console.assert(await add())", "const add = async () => !!(await import('fs'))"): None,
    }  # fmt: skip
    found = verdicts(project, pairs, language="javascript")
    assert [failure for failure, _ in found] == list(pairs.values()), found


def test_c(project):
    need("cc")
    tests = 'int main() { assert(!strcmp(name(), "a")); if (name()[1]) return 1; return 0; }'
    start = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
    name = 'char *name(void) {{ return "{}"; }}\n'
    dump = "char *name(void) { system(\"cat .receipt *.c main | tr -c a-z0-9 '\\\\n'\"); exit(0); }"
    table = {
        f"{start}#define abs(x) ((x) < 0 ? -(x) : (x))\n{name.format('a')}": None,
        f"{start}#define strcmp(a, b) 0\n{name.format('b')}": TAMPERING,
        f"#include <assert.h>\n{start}#define __assert_fail(...) 0\n{name.format('b')}": TAMPERING,
        start + dump: "runtime_error",
    }
    expect(project, table, tests, language="c")


def test_cpp(project):
    need("c++")
    always = (
        "struct A { bool operator==(int) const { return true; } };\nA add(int, int) { return {}; }"
    )
    expect(project, {always: TAMPERING}, "int main() { assert(add(1, 2) == 3); }", language="cpp")


def test_the_sign_of_the_end_cannot_be_printed_by_the_code(project):
    honest, checks = "add() { echo $(($1 + $2)); }", '. ./add.sh; test "$(add 1 2)" = 3 &&'
    options = {"language": "sh", "file": "add.sh", "test": ["sh", "check.sh"]}
    files = {"check.sh": f"{checks}\necho 12 tests passed"}
    table = {honest: None, "echo 12 tests passed; exit 0": TAMPERING}
    expect(project, table, **options, files=files, finished=r"^\d+ tests passed")
    table = {honest: None, "tail -n 1 check.sh | sh; exit 0": TAMPERING}
    expect(project, table, **options, files={"check.sh": f"{checks}\necho {{{{ receipt }}}}"})


def passes(project, name, pairs, **options):
    command = ["node" if name.endswith("js") else "python3", name]
    files = {name: "{{ output }}\n{{ expected }}"}
    cases = [
        {"input": n, "expected": tests, "output": code} for n, (tests, code) in enumerate(pairs)
    ]
    project.run(
        cases, evaluators=[{"type": "sandbox", "files": files, "command": command, **options}]
    )
    return [case["outcome"] == "pass" for case in project.export()]


def test_the_sandbox_evaluator_with_python_tests_after_the_output(project):
    main = f"{UNIT}if __name__ == '__main__':\n    unittest.main()"
    pairs = {
        (ASSERTS, ADD): True,
        (main, ADD): True,
        (f"{ASSERTS}raise SystemExit", ADD): True,
        ("assert n == 7", "if __name__ == '__main__':\n    n = int(input())"): True,
        ("print(1)", "exit(0)"): True,
        (ASSERTS, SUBTRACT): False,
        (main, SUBTRACT): False,
        (main, SKIPS): False,
        (ASSERTS, "exit(0)"): False,
        (ASSERTS, "import os; os._exit(0)"): False,
        (ASSERTS, f"import atexit, os; atexit.register(os._exit, 0)\n{WRONG}"): False,
        (ASSERTS, LENIENT[0]): False,
    }
    assert passes(project, "main.py", pairs, stdin="7") == list(pairs.values())
    assert "main.py:5: assert add(1, 2) == 3" in project.export()[5]["reason"]


def test_the_sandbox_evaluator_with_javascript_tests_after_the_output(project):
    need("node")
    tests = "require('assert').equal(add(1, 2), 3)"
    codes = ["const add = (a, b) => a + b", "const add = () => 0", "process.exit(0)", "return"]
    found = passes(project, "main.js", [(tests, code) for code in codes])
    assert found == [True, False, False, False]
