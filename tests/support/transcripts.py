"""Follows a page as its reader would. It needs only the standard library.

In a `console` block, each line after `$ ` is run in a shell, and must print the lines under it.
`...` stands for any lines, or for the rest of a line. Run ids may differ. A command that shows no
output must succeed.
"""

import re
import subprocess

_RUN_ID = re.compile(r"\b[0-9a-f]{12}\b")
_CODES = {"BLOCK": 1, "REVIEW": 3, "INVALID": 4}


def steps(page):
    for block in re.findall(r"```console\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, _, shown = step.partition("\n")
            yield command, shown


def fits(shown, printed):
    lines = (
        r"(?:.*\n)*" if line == "..." else re.escape(line).replace(r"\.\.\.", ".*") + r"\n"
        for line in _RUN_ID.sub("ID", shown).splitlines()
    )
    return re.fullmatch("".join(lines), _RUN_ID.sub("ID", printed)) is not None


def shell(command):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout, done.stderr


def follow(page, run=shell):
    """Returns how many commands there were. `run` gives a command's status, output and errors."""
    found = list(steps(page))
    for command, shown in found:
        code, out, err = run(command)
        said = f"{page.name}: `{command}` exits {code}:\n{out}{err}"
        decides = command.startswith("steelyard run ")
        assert code == (_CODES.get(shown.partition(" ")[0], 0) if decides else 0), said
        assert not shown or fits(shown, out), said
    return len(found)
