"""The tutorial's programs run and pass a strict type check, and the reference is current."""

import os
import re
import subprocess
import sys

import python_reference
from manual import ROOT
from servers import openai_reply, serve

PAGE = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"```(?:python|yaml)\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
PROGRAMS = [name for name in FILES if name.endswith(".py")]
MISTAKES = {
    'from steelyard.evaluators import Judge; Judge(rubrik="x")': '"rubrik" for "Judge"',
    'from steelyard.evaluators import Length; Length(max="9")': 'Argument "max" to "Length"',
    "from steelyard.evaluators import Contians": 'no attribute "Contians"',
    'from steelyard.targets import Chat; Chat(model="m", promt="x")': '"promt" for "Chat"',
    "import steelyard; steelyard.evaluate(trails=3)": 'did you mean "trials"?',
    "import steelyard; steelyard.evaluate(target=3)": '"evaluate" matches argument type "int"',
    "import steelyard; steelyard.evaluat()": 'no attribute "evaluat"',
    'import steelyard; steelyard.Case(input="x", expeted="y")': '"expeted" for "Case"',
    "import steelyard; steelyard.evaluator(treshold=4)": '"treshold" for overloaded',
}


def test_the_programs_print_what_is_shown(project):
    for name, text in FILES.items():
        project.write(name, text)
    shown = re.findall(r"```text\n(.*?)```", PAGE, re.DOTALL)
    assert len(PROGRAMS) == PAGE.count("```python")
    with serve(lambda _: openai_reply('{"reason": "It is polite.", "pass": true}')) as judge:
        for name, expected in zip(PROGRAMS, shown, strict=True):
            ran = subprocess.run(
                [sys.executable, "-W", "error", name],
                env=os.environ | {"JUDGE_URL": judge.url},
                capture_output=True,
                text=True,
            )
            assert (ran.stdout, ran.stderr, ran.returncode) == (expected, "", 0), name


def test_mypy_accepts_the_programs_and_rejects_each_mistake(project):
    """From a user's folder, where Steelyard is typed only because it ships py.typed."""
    for name in PROGRAMS:
        project.write(name, FILES[name])
    project.write("mistakes.py", "\n".join(MISTAKES))
    command = [sys.executable, "-m", "mypy", "--strict", *PROGRAMS, "mistakes.py"]
    command.append(f"--cache-dir={os.devnull}")
    said = subprocess.run(command, capture_output=True, text=True).stdout
    errors = re.findall(r"^(\S+): error: (.*)", said, re.MULTILINE)
    assert [at for at, _ in errors] == [f"mistakes.py:{n + 1}" for n in range(len(MISTAKES))], said
    for (_, error), expected in zip(errors, MISTAKES.values(), strict=True):
        assert expected in error


def test_the_references_are_current():
    for path, text in python_reference.pages().items():
        assert path.read_text(encoding="utf-8") == text, "run `make docs`"
