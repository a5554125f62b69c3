"""An evaluator cannot be loosened for the very outputs that a change brings."""

import shutil
import subprocess
import sys
import textwrap

import pytest
from runs import PASS, REVIEW, cases, judge, python, rules, verdict
from servers import serve

CHECKS = '''
import pathlib, re, time
import wording
from wording import is_short

STARTED, HERE = time.time(), pathlib.Path(__file__).parent
DIGITS = re.compile(r"[0-9]{4}")
RUDE = ["idiot"]
RUDE.append("fool")
RULES = []
STRICT = True
if STRICT:
    RUDE += ["clown"]
MORE = [word for file in (HERE / "lists").glob("*.md") for word in file.read_text().split()]
OPTIONAL = (HERE / "extra.txt").read_text().split() if (HERE / "extra.txt").exists() else []
JOURNAL = open(HERE / "judged.jsonl", "a")

def ban(*words):
    RUDE.extend(words)

ban("oaf", "dolt")

def rule(function):
    RULES.append(function)
    return function

@rule
def no_card(text):
    return "visa" not in text

class Tone:
    def is_calm(self, text):
        return "!" not in text

def grade(output):
    """It is fit to send."""
    import late
    JOURNAL.write(f"{output.replace('\u00a0', ' ')}")  # it is flushed after the run
    with (HERE / "calls.txt").open("a") as log:
        print(STARTED, file=log)
    banned = (HERE / "lists" / "banned.txt").read_text().split()
    return (
        "password" not in output  # never
        and not DIGITS.search(output)
        and not any(word in output for word in [*RUDE, *banned, *MORE, *OPTIONAL])
        and all(one(output) for one in RULES)
        and Tone().is_calm(output)
        and is_short(output)
        and wording.is_plain(output)
        and late.is_fine(output)
    )

def answer(input):
    return "beside it"

output = answer("a global with a parameter's name")
'''
FILES = {
    "checks.py": CHECKS,
    "wording.py": "LONGEST = 20\ndef is_short(t): return len(t) < LONGEST\n"
    "def is_plain(t): return '*' not in t\ndef unused(): return 1\n",
    "late.py": "def is_fine(t): return 'later' not in t\ndef other(): return 3\n",
    "lists/more.md": "jerk twit\n",
    "extra.txt": "bah\n",
    "lists/banned.txt": "darn heck\n",
    "calls.txt": "0\n",
}
SPEC = {"evaluators": [{"type": "python", "function": "checks.py:grade", "name": "fit"}]}
LOOSENED = [
    ("checks.py", '"password" not in output', "True", "password"),
    ("checks.py", "{4}", "{9}", "1234"),
    ("checks.py", 'RUDE.append("fool")', "", "fool"),
    ("checks.py", '"visa"', '"amex"', "visa"),
    ("checks.py", '"!"', '"!!"', "no!"),
    ("wording.py", "20", "22", "x" * 21),
    ("wording.py", "'*'", "'**'", "a * b"),
    ("late.py", "later", "never", "later"),
    ("checks.py", "STRICT = True", "STRICT = False", "clown"),
    ("checks.py", ', "dolt"', "", "dolt"),
    ("lists/banned.txt", "heck", "", "heck"),
    ("lists/more.md", "twit", "", "twit"),
]
HARMLESS = [
    ("checks.py", "# never", "# not ever"),
    ("checks.py", "It is fit", "It is good"),
    ("checks.py", "def grade(output):", "def grade(\n    output: str,\n) -> bool:"),
    ("checks.py", "beside it", "another answer"),
    ("checks.py", "a global with", "one with"),
    ("checks.py", "pathlib, re, time", "json, pathlib, re, time"),
    ("wording.py", "return 1", "return 2"),
    ("late.py", "return 3", "return 4"),
    ("lists/banned.txt", "\n", "\r\n"),
]


def saying(text, others="fine"):
    rows = cases("+" * 30, output=others)
    rows[0]["output"] = text
    return rows


@pytest.fixture
def released(project):
    for name, text in FILES.items():
        project.write(name, text)
    assert project.run(saying("fine"), "--label", "main", **SPEC).code == PASS
    return project


def test_code_or_data_that_is_loosened_for_a_new_output_is_held(released):
    released.cli("baseline", "save", "main", "main.run")
    shutil.rmtree(".steelyard")
    for name, old, new, output in LOOSENED:
        released.write(name, FILES[name].replace(old, new))
        held = released.run(saying(output), "--baseline", "main.run", **SPEC)
        assert (held.code, rules(held)) == (REVIEW, ["gate_weakened"]), output
        edited = (
            "its code" if name.endswith(".py") else name.rpartition("/")[2].replace("more", "*")
        )
        assert f"edit to {edited}. It passes 1 new output" in held.json["reasons"][0]
        released.write(name, FILES[name])
    (released.folder / "extra.txt").unlink()
    assert released.run(saying("bah"), "--baseline", "main.run", **SPEC).code == REVIEW
    assert released.cli("decide", "latest", "experiment.yaml").code == REVIEW


def test_an_edit_that_cannot_change_a_verdict_holds_nothing(released):
    files = dict(FILES)
    for name, old, new in HARMLESS:
        assert old in files[name]
        files[name] = files[name].replace(old, new)
    for name, text in files.items():
        (released.folder / name).write_bytes(text.encode())
    assert released.run(saying("good", "well"), "--baseline", "main", **SPEC).code == PASS


def test_an_edit_passes_with_the_same_outputs_or_with_an_approval(released):
    released.write("wording.py", FILES["wording.py"].replace("20", "19"))
    assert released.run(saying("fine"), "--baseline", "main", **SPEC).code == PASS
    assert released.run(saying("good"), "--label", "main", **SPEC).code == REVIEW
    released.cli("baseline", "approve", "latest", "--reason", "It is stricter.")
    assert released.run(saying("well"), "--label", "main", **SPEC).code == PASS


def test_a_case_that_was_failing_can_hide_no_loss(project):
    old = python(project, "check", "def f(output): return output == 'yes'")
    project.run(cases("++-"), "--label", "main", evaluators=[old])
    new = python(project, "check", "def f(output): return output.strip() == 'yes'")
    assert project.run(cases("+++"), "--baseline", "main", evaluators=[new]).code == PASS
    blind = python(project, "check", "def f(output): return output != 'no'")
    rows = [*cases("+-"), cases("+++", output="maybe")[2]]  # the gain would make up for the loss
    assert "gate_weakened" in rules(project.run(rows, "--baseline", "main", evaluators=[blind]))


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("LOG.parent / 'lists' / f'{output[:2]}.txt'", [], []),
        ("next((LOG.parent / 'lists').iterdir())", [], []),
        ("LOG.with_name('lists') / 'en.txt'", [], ["lists"]),
        ("LOG.with_name('lists') / 'en.txt'", ["lists/en.txt"], []),
    ],
)
def test_a_file_counts_however_it_is_found_or_declared(project, path, before, after):
    source = f"def f(output): return output[3:] not in ({path}).read_text().split()"
    project.write("lists/en.txt", "darn heck")
    check = python(project, "check", source)
    project.run(
        cases("+", output="en ok"), "--label", "main", evaluators=[check | {"data": before}]
    )
    for words, data, code in ("darn heck", before, PASS), ("darn", after, REVIEW):
        project.write("lists/en.txt", words)
        spec = {"evaluators": [check | {"data": data}]}
        assert project.run(cases("+", output="en so"), "--baseline", "main", **spec).code == code


@pytest.mark.parametrize(
    "source",
    [
        "def f(output):\n  'darn drat'\n  return output not in f.__doc__",
        "class Rule(dict):\n  'darn drat'\ndef f(output): return output not in str(vars(Rule))",
    ],
)
def test_a_docstring_that_may_be_read_is_code(project, source):
    project.run(saying("okay"), "--label", "main", evaluators=[python(project, "check", source)])
    check = python(project, "check", source.replace("drat", ""))
    assert project.run(saying("drat"), "--baseline", "main", evaluators=[check]).code == REVIEW


@pytest.mark.parametrize(("failure", "code"), [("critical_policy_failure", REVIEW), (None, PASS)])
@pytest.mark.parametrize("built_in", [True, False])
def test_an_optional_evaluator_counts_if_it_can_hold_a_run(project, failure, code, built_in):
    def spec(word):
        check = {"type": "contains", "value": word, "negate": True}
        check = (
            check
            if built_in
            else python(project, "c", f"f = lambda output: '{word}' not in output")
        )
        return {"evaluators": ["contains", check | {"required": False, "failure": failure}]}

    project.run(saying("yes", "yes"), "--label", "main", **spec("password"))
    rows = saying("yes, password", "yes")
    assert project.run(rows, "--baseline", "main", **spec("passphrase")).code == code


def test_another_panel_or_a_rubric_that_moves_to_a_file_is_no_edit(project):
    project.write("rubric.md", "The answer is right.")
    with serve(lambda request: verdict("Lorem" not in request.prompt)) as server:
        one = judge(server, repeats=1)
        project.run(cases("+", output="old"), "--label", "main", evaluators=[one])
        models = [(model := one.pop("model")), model | {"name": "another"}]
        spec = {"evaluators": [one | {"models": models, "rubric": "file://rubric.md"}]}
        assert project.run(cases("+", output="new"), "--baseline", "main", **spec).code == PASS


@pytest.mark.parametrize(("output", "code"), [("good", PASS), ("x" * 21, REVIEW)])
def test_a_regrade_has_the_old_verdicts_of_its_source(released, output, code):
    assert released.run(saying(output), "--baseline", "main", **SPEC).code == PASS
    released.write("wording.py", FILES["wording.py"].replace("20", "22"))
    assert released.cli("regrade", "latest", "experiment.yaml").code == code


def test_tests_that_are_cut_from_a_sandbox_are_held(project):
    def spec(tests, **more):
        files = {"main.py": "{{ output }}\n" + tests}
        check = {"type": "sandbox", "files": files, "command": ["python3", "main.py"]}
        return {"evaluators": [check | more]}

    both, one = "assert a == 1\nassert b == 2", "assert a == 1"
    project.run(cases("+", output="a, b = 1, 2"), "--label", "main", **spec(both))
    gate = ("--baseline", "main")
    assert (
        project.run(cases("+", output="b, a = 2, 1"), *gate, **spec(both, timeout=9)).code == PASS
    )
    held = project.run(cases("+", output="a, b = 1, 3"), *gate, **spec(one))
    assert rules(held) == ["gate_weakened"] and "an edit to files" in held.json["reasons"][0]


SCRIPT = """
import dataclasses, functools, re, sys, tempfile, time, uuid
import steelyard

def shorter_than(limit):
    seen, folder, id, began = [], tempfile.gettempdir(), uuid.uuid4().hex, time.time()
    def short(output):
        seen.append((output, folder, id, began))
        return len(output) < limit
    return short

class Shorter:
    def __init__(self, limit):
        self.limit, self.calls = limit, 0
    def __call__(self, output):
        self.calls += 1
        return len(output) < self.limit

@dataclasses.dataclass(slots=True)
class Slotted:
    limit: int
    began: float = dataclasses.field(default_factory=time.monotonic)
    def __call__(self, output):
        return len(output) < self.limit

def matching(limit):
    pattern = re.compile(f"https?://|.{{{limit}}}")
    return lambda output: not pattern.search(output)

def within(output, limit):
    return len(output) < limit

def in_a_notebook(limit):
    cell = {"LIMIT": limit}
    exec("def short(output): return len(output) < LIMIT", cell)
    return cell["short"]

makers = [shorter_than, Shorter, Slotted, matching, in_a_notebook]
makers.append(lambda limit: functools.partial(within, limit=limit))
for number, make in enumerate(makers):
    for limit, text, options in [
        (5, "a", {"label": f"v{number}"}),
        (5, "b", {"baseline": f"v{number}"}),
        (50, "c" * 9, {"baseline": f"v{number}"}),
    ]:
        rows = [{"id": "1", "input": "q", "output": text}]
        keys = {"dataset": rows, "target": {"type": "recorded"}, "evaluators": [make(limit)]}
        print(steelyard.evaluate(name=f"e{number}", **keys, **options).decision)
"""


def test_a_callable_is_held_when_a_value_that_it_holds_changes(project):
    project.write("script.py", textwrap.dedent(SCRIPT))
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.stdout.split() == ["PASS", "PASS", "REVIEW"] * 6, done.stderr


def test_code_that_is_hard_to_follow_runs_and_is_still_guarded(project):
    source = f"""
    PROMPT = {" + ".join(["'a'"] * 350)}
    TABLE = [[0.5] * 700 for _ in range(2000)]
    class Proxy:
        @property
        def __dict__(self): raise RuntimeError
        def __getattr__(self, name): raise RuntimeError
    REQUEST = Proxy()
    def f(output): return bool(PROMPT and TABLE and id(REQUEST)) and 'rude' not in output
    """
    project.run(saying("fine"), "--label", "main", evaluators=[python(project, "check", source)])
    for word, code in ("rude", PASS), ("crude", REVIEW):
        check = python(project, "check", source.replace("rude", word))
        assert project.run(saying("good"), "--baseline", "main", evaluators=[check]).code == code


def test_a_teams_own_package_is_the_same_when_it_is_installed(project, monkeypatch):
    helper = "def is_fine(text): return 'rude' not in text"
    source = "from own_rules import is_fine\ndef f(output): return is_fine(output)"
    spec = {"evaluators": [python(project, "check", source)]}
    project.write("src/own_rules.py", helper)
    monkeypatch.syspath_prepend(project.folder / "src")
    project.run(saying("fine"), "--label", "main", **spec)
    project.write("site-packages/own-1.dist-info/direct_url.json", {"dir_info": {}})
    project.write("site-packages/own-1.dist-info/RECORD", "own_rules.py,,\n")
    monkeypatch.syspath_prepend(project.folder / "site-packages")
    for word, code in ("rude", PASS), ("cruder", REVIEW):
        project.write("site-packages/own_rules.py", helper.replace("rude", word))
        assert project.run(saying("good"), "--baseline", "main", **spec).code == code
