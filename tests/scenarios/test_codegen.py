"""The code generation scenario, with real interpreters and compilers."""

import gzip
import json
import shutil
import subprocess
import venv
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st
from needs import lacking
from servers import openai_reply, serve

from steelyard.scenarios.codegen.replies import code_in

pytestmark = pytest.mark.needs("bwrap")

ADD = "def add(a, b):\n    return a + b\n"
SUBTRACT = ADD.replace("+", "-")
TESTS = "assert add(1, 2) == 3"
FINISHING = {"test": ["sh"], "finished": "done"}
EXITS = ["import sys; sys.exit(0)", "import os; os._exit(0)"]


def need(program):
    if not shutil.which(program):
        lacking(f"{program} is not installed")


# Without the slowest of the plugins that this environment happens to hold.
PYTEST = ["pytest", "-p", "no:langsmith_plugin", "-p", "no:faker"]


def run(project, replies, tests=TESTS, /, *, case=None, **options):
    cases = [
        {"id": str(n), "input": "Add.", "expected": tests, "output": reply} | (case or {})
        for n, reply in enumerate(replies)
    ]
    return project.run(cases, evaluators=[], scenario={"type": "codegen", **options})


def expect(project, table, *arguments, **options):
    """`table` gives each reply's failure class, or `None`. Returns the reasons."""
    result = run(project, table, *arguments, **options)
    assert result.code in (0, 1), result.err or project.export()
    cases = dict(zip(table, project.export(), strict=True))
    reasons = {reply: case["reason"] for reply, case in cases.items()}
    assert {reply: case["failure"] for reply, case in cases.items()} == table, reasons
    return list(reasons.values())


def test_the_template_runs_offline(project):
    assert project.cli("init", "codegen").code == 0
    result = project.cli("run", "experiment.yaml", "--json")
    assert (result.code, result.json["pass_at_k"]["2"]) == (0, 1)
    assert result.json["tables"][0]["rows"][0] == ["passed", "7", "77.8%"]


def test_failures_are_told_apart_and_explained(project):
    table = {
        ADD: None,
        "def add(a, b)\n    return a + b": "syntax_error",
        "import no_such_module": "build_error",
        "def add(a, b):\n    return a / 0": "runtime_error",
        SUBTRACT: "wrong_answer",
        "def add(a, b):\n    while True: pass": "timeout",
        " \n": "invalid_output",
        "def add(a, b):\n    return eval('1 +')": "runtime_error",
        "def add(a, b):\n    return add(a, b)": "runtime_error",
        "import os; os.abort()": "runtime_error",
        "a = '\0'": "syntax_error",
    }
    assert expect(project, table, timeout=1)[1:7] == [
        "tests: SyntaxError: expected ':' (solution.py:1: def add(a, b))",
        "tests: ModuleNotFoundError: No module named 'no_such_module'"
        " (solution.py:1: import no_such_module)",
        "tests: ZeroDivisionError: division by zero (solution.py:2: return a / 0)",
        "tests: AssertionError (tests.py:1: assert add(1, 2) == 3)",
        "tests: the tests timed out after 1 s",
        "tests: the reply holds no code",
    ]


def test_leaving_early_or_printing_never_passes(project):
    replies = [
        *(ADD + exit for exit in EXITS),
        *(f"def add(a, b):\n    {exit}" for exit in EXITS),
        "add = lambda a, b: exit()",
        "import sys; add = sys.exit",
        "import atexit, os; atexit.register(os._exit, 0); add = max",
        "import os, sys; sys.excepthook = lambda *_: os._exit(0); add = max",
        "import os; print('OK\\n1 passed', os.environ, os.listdir(), flush=True); os._exit(0)",
        "import os; os.execvp('true', ['true'])",
        "import unittest; unittest.main()",
    ]
    assert run(project, replies).json["cases"]["failed"] == len(replies)
    assert "exited before the tests had finished" in project.export()[1]["reason"]


@pytest.mark.parametrize(
    "tests",
    [
        f"def test_add():\n    {TESTS}",
        f"def test_none():\n    assert True\n# test_add() is next\ndef test_add():\n    {TESTS}",
        f"{ADD}def check(candidate):\n    assert candidate(1, 2) == add(1, 2)",
        f"async def test_add():\n    {TESTS}",
        f"class TestAdd:\n    def test_it(self):\n        {TESTS}",
        f"class TestAdd:\n    @staticmethod\n    def test_it():\n        {TESTS}",
        "class A:\n    n = 0\n    def test_it(self):\n        assert add(1, self.n) == 1 + self.n\n"
        "class B(A):\n    n = 2",
        "def check(candidate):\n    assert candidate(1, 2) == 3",
        "def check(candidate):\n    assert candidate(1, 2) == 3\ncheck(add)",
        f"def main():\n    {TESTS}\nif __name__ == '__main__':\n    main()",
        "import sys\nsys.exit(add(1, 2) != 3)",
        f"from solution import add\n{TESTS}",
        "import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n"
        "        self.assertEqual(add(1, 2), 3)\nunittest.main()",
    ],
)
def test_every_style_of_python_test_really_runs(project, tests):
    demo = "if __name__ == '__main__':\n    input()\n"
    table = {ADD + demo: None, SUBTRACT: "wrong_answer"}
    table[f"def add(a, b):\n    {EXITS[0]}"] = "runtime_error"
    expect(project, table, tests, entry_point="add")


def test_a_test_that_yields_is_no_pass(project):
    (reason,) = expect(project, {SUBTRACT: "runtime_error"}, f"def test_a():\n {TESTS}\n yield")
    assert "never ran" in reason


def test_a_fault_in_an_option_that_is_handed_on_has_its_line(project):
    project.write("cases.jsonl", [{"input": "Add.", "expected": TESTS, "output": ADD}])
    start = "dataset: cases.jsonl\ntarget: {type: recorded, field: output}\nevaluators: [json]\n"
    project.write("e.yaml", f"{start}scenario:\n  type: codegen\n  language: cobol\n")
    assert "e.yaml:6:" in project.cli("run", "e.yaml").err
    project.write("e.yaml", f"{start}scenario:\n  type: codegen\n  review: {{modle: m}}\n")
    assert "e.yaml:4:" in project.cli("run", "e.yaml").err


def test_code_is_found_in_a_reply(project):
    table = {
        f"Here:\n\n```python\n{ADD}```\nUse:\n```python\nprint(add(1, 2), 'a much longer block')\n```": None,  # noqa: E501
        f"```py\n{SUBTRACT}```\nSorry:\n```py\n{ADD}```": None,
        f"<think>```python\n{ADD}```</think>\n{SUBTRACT}": "wrong_answer",
        f"```bash\npip install a-package-with-quite-a-long-name\n```\n```\n{ADD}```": None,
        f"```Python\r\n{ADD}```\r\n": None,
        f"~~~python\n{ADD}": None,
        "1. Code:\n   ```python\n   def add(a, b):\n       return a + b\n   ```": None,
        f'def add(a, b):\n    """\n    ```python\n    add(1, 2)\n    ```\n    """\n    return a+b': None,  # noqa: E501, F541
        "I cannot help with that.": "syntax_error",
    }
    expect(project, table, entry_point="add")


@given(st.text(st.characters(exclude_characters="`~<")))
def test_code_comes_through_unchanged(code):
    assert code_in(code, "python", "") == code
    assert code_in(f"Here:\n```python\n{code}\n```\nDone.", "python", "") == f"{code}\n"


def test_a_completion_continues_the_prefix_or_starts_over(project):
    whole = "```python\ndef add(a, b):\n    return math.floor(a + b)\n```"
    table = {"    return a + b": None, whole: None, "    return 0": "wrong_answer"}
    case = {"input": "import math\ndef add(a, b):\n"}
    expect(project, table, case=case, prefix="{{ input }}", entry_point="add")


def test_a_file_is_not_hidden_by_a_module_that_the_harness_loaded(project):
    files = {"check.py": "from heapq import nlargest\nassert nlargest(1, [1, 2]) == [2]"}
    table = {"nlargest = lambda n, items: []": "wrong_answer"}
    expect(project, table, file="heapq.py", files=files, test=["python3", "check.py"])


def test_javascript(project):
    need("node")
    table = {
        "```js\nconst assert = require('assert'); function add(a, b) { return a + b }\n```": None,
        "export const add = async (a, b) => a + b": None,
        "const add = (a, b) => a - b": "wrong_answer",
        "const add = (a, b) => {": "syntax_error",
        "const add = (a, b) => a.b.c": "runtime_error",
        "require('no-such-module')": "build_error",
        "process.exit(0)": "runtime_error",
        "console.log(require('fs').readFileSync(__filename, 'utf8')); return": "runtime_error",
        "const add = () => new Promise(() => {})": "runtime_error",
    }
    tests = "const assert = require('assert'); console.assert(await add(1, 2) === 3)"
    assert "TypeError" in expect(project, table, tests, language="javascript")[4]


@pytest.mark.parametrize(
    "start", ["import test from 'node:test';", "const test = require('node:test');"]
)
def test_nodes_own_runner(project, start):
    need("node")
    tests = f"{start} test('adds', async () => require('assert').equal(await add(1, 2), 3))"
    table = {"const add = (a, b) => a + b": None, "const add = () => 0": "wrong_answer"}
    table["const add = () => process.exit(0)"] = "runtime_error"
    expect(project, table, tests, language="javascript")


@pytest.mark.parametrize(("language", "compiler"), [("c", "cc"), ("cpp", "c++")])
def test_compiled_languages(project, language, compiler):
    need(compiler)
    table = {
        "int add(int a, int b) { return a + b; }\nint main() { return 0; }": None,
        "#define NDEBUG\n#include <assert.h>\nint add(int a, int b) { return 0; }": "wrong_answer",
        "int add(int a, int b) { return a + b }": "syntax_error",
        "int add(int a, int b) { return c; }": "build_error",
        "int add(int a, int b) { return *(volatile int *)0; }": "runtime_error",
        "#include <stdlib.h>\nint add(int a, int b) { exit(0); }": "runtime_error",
    }
    reasons = expect(project, table, "int main() { assert(add(1, 2) == 3); }", language=language)
    assert f"solution.{language}:1:" in reasons[3] and "Segmentation fault" in reasons[4]


def test_any_language_through_commands(project):
    need("cc")
    check = (
        "#include <stdio.h>\n#include <assert.h>\nint add(int, int);\n"
        'int main() { {{ expected }} puts("{{ receipt }}"); }'
    )
    table = {
        "int add(int a, int b) { return a + b; }": None,
        "int add(int a, int b) { return a - b; }": "wrong_answer",
        "int sum(int a, int b) { return a + b; }": "build_error",
        "#include <stdlib.h>\nint add(int a, int b) { exit(0); }": "runtime_error",
    }
    commands = {"build": ["cc", "add.c", "check.c"], "test": ["./a.out"]}
    files = {"file": "add.c", "files": {"check.c": check}}
    expect(project, table, "assert(add(1, 2) == 3);", language="c", **files, **commands)


def test_a_runners_last_line_can_stand_for_the_receipt(project):
    table = {"add() { echo $(($1 + $2)); }": None, "exit 0": "runtime_error"}
    test = ["sh", "-c", '. ./add.sh; test "$(add 1 2)" = 3 && echo "1 test passed"']
    expect(project, table, language="sh", file="add.sh", test=test, finished=r"^\d+ tests? passed")


def diff(name, old, new, counts="-1,2 +1,2"):
    return f"--- a/{name}\n+++ b/{name}\n@@ {counts} @@\n{old}{new}"


FIX = diff("calc.py", " def add(a, b):\n-    return a - b\n", "+    return a + b\n")
UNIT = (
    "import unittest\nfrom calc import add\nclass T(unittest.TestCase):\n"
    "    def test_add(self):\n        self.assertEqual(add(1, 2), 3)\n"
)


def patched(body):
    return FIX.replace("return a + b", body)


@pytest.mark.parametrize("test", [[*PYTEST, "-q"], ["python3", "-m", "unittest"]])
@pytest.mark.needs("git")
def test_patches(project, test):
    project.write("repo/calc.py", SUBTRACT)
    project.write("repo/test_calc.py", UNIT)
    old, new = "-        self.assertEqual(add(1, 2), 3)\n", "+        pass\n"
    table = {
        f"Fixed:\n```diff\n{FIX}```\nThat is all.": None,
        FIX.replace("-1,2 +1,2", "-1,7 +1,9"): None,
        patched("return a * b"): "wrong_answer",
        patched("return a +"): "syntax_error",
        patched(EXITS[1]): "runtime_error",
        patched("import unittest; raise unittest.SkipTest()"): "runtime_error",
        diff("test_calc.py", f"     def test_add(self):\n{old}", new, "-4,2 +4,2"): "wrong_answer",
        FIX.replace("a - b", "a ^ b"): "build_error",
        FIX.replace("calc.py", "../calc.py"): "build_error",
        "Change the minus to a plus.": "invalid_output",
    }
    expect(project, table, repository="repo", test=test)
    assert (project.folder / "repo/calc.py").read_text() == SUBTRACT


@pytest.mark.needs("git")
def test_a_repository_is_pinned_and_versioned(project):
    project.write("repo/calc.py", SUBTRACT)
    git = ["git", "-C", "repo", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *words], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    options = {"repository": "repo", "test": ["python3", "check.py"], "golden": FIX}
    options["files"] = {"check.py": "from calc import add\n{{ expected }}"}
    before = run(project, [FIX], **options).json
    project.write("repo/calc.py", f"{SUBTRACT}# edited\n")
    after = run(project, [FIX], **options).json
    versions = [report["manifest"]["evaluators"][0]["version"] for report in (before, after)]
    assert versions[0] != versions[1] and before["evaluators"]["golden"]["score"]["value"] == 10
    options |= {"repository": "./{{ metadata.repo }}", "ref": "{{ metadata.commit }}"}
    pinned = run(project, [FIX], case={"repo": "repo", "commit": commit}, **options)
    assert (pinned.code, pinned.json["manifest"]["facts"]["tests"]["commits"]) == (0, [commit])


def test_golden_code_is_compared_and_does_not_decide(project):
    replies = [
        "def add(a,b):  # sum\n  return a+b",
        "def add(a, b):\n    return b + a",
        "add = int.__add__",
    ]
    assert run(project, replies, golden=ADD).code == 0
    same, near, far = (case["trials"][0]["grades"]["golden"]["score"] for case in project.export())
    assert 10 == same > near > 5 > far


def test_tests_that_the_golden_code_fails_are_an_error(project):
    result = run(project, [ADD], f"import absent_library\n{TESTS}", golden=ADD)
    assert result.code == 4
    assert "the golden code fails these tests too" in project.export()[0]["reason"]


@pytest.mark.parametrize(("required", "code"), [({}, 0), ({"required": True}, 1)])
def test_a_review_judge(project, required, code):
    marks = {name: {"reason": "poor", "score": 2} for name in ("correctness", "clarity", "safety")}
    with serve(
        lambda _: openai_reply(json.dumps({"reason": "poor", "dimensions": marks}))
    ) as server:
        review = {"model": {"name": "m", "base_url": server.url}, **required}
        result = run(project, [ADD], review=review)
    assert (result.code, result.json["evaluators"]["review"]["score"]["value"]) == (code, 2.5)


@pytest.mark.parametrize(
    ("tests", "options", "words"),
    [
        ("3", {}, "assert nothing"),
        (ADD, {}, "run nothing"),
        (f"def verify():\n    {TESTS}\nprint('ok')", {}, "nothing calls verify()"),
        (f"class T(TestCase):\n  async def test_a(self):\n    {TESTS}", {}, "never awaits"),
        (None, {}, 'no "expected"'),
        ("assert (", {}, "not valid Python"),
        ("def check(f):\n    assert f()", {}, "Give `entry_point`"),
        ("def test_a(tmp_path):\n    assert 0", {}, "its arguments"),
        (TESTS, {"tests": "assert {{ output }}"}, 'not "output"'),
        (TESTS, {"language": "pyton"}, 'The closest is "python"'),
        (TESTS, {"file": "a.sh", "test": ["sh", "a.sh"]}, "exits early"),
        (TESTS, {"file": "a.sh", "test": ["sh", "a.sh"], "finished": ".*"}, "matches any output"),
        (TESTS, {"file": "a", "test": ["no-such-runner"]}, "no program"),
        (TESTS, {"file": "a", "test": ["pytest"], "python": "bare/bin/python"}, "no module pytest"),
        (TESTS, {"test": ["pytest"]}, "where the code goes"),
        (TESTS, {"repository": "absent", "test": ["pytest"]}, "no folder"),
        (TESTS, {"repository": "{{ input }}", "test": ["pytest"]}, "any folder or address"),
        (
            "../bare",
            {"repository": "bare/{{ expected }}", **FINISHING},
            "plain repository",
        ),
        (TESTS, {"timeot": 3}, "timeout"),
    ],
)
def test_bad_experiments_are_refused(project, tests, options, words):
    venv.create("bare", symlinks=True)
    result = run(project, [ADD], tests, **options)
    assert result.code == 2 and words in result.err, result.err


def humaneval(project, data, replies):
    """Rows of `task_id` and `completion`. The problems' file is read as it was published."""
    project.write(
        "replies.jsonl", [{"id": r["task_id"], "output": r["completion"]} for r in replies]
    )
    wanted = {reply["task_id"] for reply in replies}
    project.write("cases.jsonl", [row for row in problems(data) if row["task_id"] in wanted])
    columns = {"id": "task_id", "input": "prompt_without_examples", "expected": "test"}
    scenario = {"type": "codegen", "prefix": "{{ input }}", "extract": False}
    return project.run(
        dataset={"path": "cases.jsonl", "columns": columns},
        target={"type": "recorded", "path": "replies.jsonl"},
        evaluators=[],
        scenario=scenario | {"entry_point": "{{ metadata.entry_point }}"},
    )


def problems(data):
    return map(json.loads, (data / "humaneval/problems.jsonl").read_text().splitlines())


def test_every_canonical_humaneval_solution_passes(project, data):
    replies = [row | {"completion": row["canonical_solution"]} for row in problems(data)]
    result = humaneval(project, data, replies)
    assert (result.code, result.json["cases"]["passed"]) == (0, 164)


def test_humaneval_samples_get_their_recorded_verdicts(project, data):
    with gzip.open(data / "humaneval/codegen16b_samples.jsonl.gz", "rt") as file:
        rows = [row for row in map(json.loads, file) if row["sample"] < 10]
    slow = {row["task_id"] for row in rows if row["status"] == "timeout"}
    tasks = [task for task in dict.fromkeys(row["task_id"] for row in rows) if task not in slow][
        ::8
    ]
    rows = [row for row in rows if row["task_id"] in tasks]
    report = humaneval(project, data, rows).json
    verdicts = [t["outcome"] == "pass" for case in project.export() for t in case["trials"]]
    assert verdicts == [row["passed"] for row in rows]
    passes = [sum(verdicts[start : start + 10]) for start in range(0, len(rows), 10)]
    expected = sum(1 - comb(10 - c, 5) / comb(10, 5) for c in passes) / len(passes)
    assert report["pass_at_k"]["5"] == pytest.approx(expected, abs=1e-4)
