"""A resumed run does not pass an application on the answers of the one before it."""

import sys
from collections import Counter
from datetime import timedelta

import pytest
from runs import INVALID, PASS, calls, cases, python
from servers import Response, openai_reply, serve

from steelyard.engine import redeployment

OUTAGE = "def f(output): return 'yes' in output if flag('up') else None"


@pytest.mark.parametrize(
    ("version", "broken", "code", "asked"),
    [(None, 0, PASS, 30), (None, 1, INVALID, 40), (None, 30, INVALID, 30), ("7", 0, PASS, 0)],
)
def test_a_redeployed_application_is_not_passed_on_its_old_answers(
    project, version, broken, code, asked
):
    def application(request):
        fails = (project.folder / "up").exists() and int(request.json["input"][1:]) < broken
        return Response(f"{'no' if fails else 'yes'} {len(server.requests)}")

    check = "def f(output): return 'yes' in output if flag('up') else None"
    with serve(application) as server:
        target = {"type": "http", "url": server.url, "version": version}
        spec = {"target": target, "evaluators": [python(project, "check", check)]}
        assert project.run(cases("+" * 30), **spec).code == INVALID
        project.write("up", "")
        forecast = project.run(None, "--resume", "--dry-run", **spec).json["total"]
        resumed = project.run(None, "--resume", **spec)
    assert (resumed.code, len(server.requests) - 30) == (code, asked)
    assert forecast["least"] <= asked <= forecast["most"]
    assert ("has changed since" in resumed.json["reasons"][0]) == bool(broken)
    assert resumed.json["trials"]["most"] == 1


@pytest.mark.parametrize("answers", [["unreadable"], ["no", "unreadable"]])
def test_a_new_answer_that_cannot_be_judged_does_not_clear_a_redeployment(project, answers):
    seen = Counter()

    def application(request):
        seen[case := request.json["input"]] += 1
        changed = case == "q0" and seen[case] > 1
        return Response(answers[min(seen[case] - 2, len(answers) - 1)] if changed else "yes")

    check = "def f(output): return {'yes': True, 'no': False}[output] if flag('up') else None"
    with serve(application) as server:
        target = {"type": "http", "url": server.url}
        spec = {"target": target, "evaluators": [python(project, "check", check)]}
        assert project.run(cases("+" * 4), **spec).code == INVALID
        project.write("up", "")
        assert project.run(None, "--resume", **spec).code == INVALID


def test_a_flaky_application_is_resumed_and_a_crash_asks_nothing_again(project):
    seen = Counter()

    def application(request):
        seen[case := request.json["input"]] += 1
        return Response("no" if case < "q2" and seen[case] in (2, 3) else "yes")

    with serve(application) as server:
        spec = {"target": {"type": "http", "url": server.url}, "concurrency": 1}
        assert project.run(cases("+" * 8), budget={"calls": 4}, **spec).code == INVALID
        assert project.run(None, "--resume", **spec).code == PASS
        assert seen == {"q0": 4, "q1": 4, "q2": 2, "q3": 2, "q4": 1, "q5": 1, "q6": 1, "q7": 1}
        seen.clear()
        kill = (
            "def f(case, output): return case.id < 'c3' or flag('go') or os.kill(os.getppid(), 9)"
        )
        spec["evaluators"] = [python(project, "check", kill)]
        crashing = project.start("run", project.experiment(**spec))
        crashing.communicate()
        assert crashing.returncode == -9
        project.write("go", "")
        assert project.run(None, "--resume", **spec).code == PASS
        assert seen.total() == 8


CLIENT = """
import sys, urllib.request
def f(input):
    return urllib.request.urlopen(URL, input.encode()).read().decode()
if __name__ == "__main__":
    print(f(sys.stdin.read()))
"""


@pytest.mark.parametrize("kind", ["python", "lazy import", "command", "agent"])
@pytest.mark.parametrize(("answer", "code"), [("yes", PASS), ("no", INVALID)])
def test_a_service_behind_a_function_or_a_program_is_asked_again(project, kind, answer, code):
    def application(request):
        return Response(answer if (project.folder / "up").exists() else "yes")

    with serve(application) as server:
        project.write("client.py", CLIENT.replace("URL", repr(server.url)))
        project.write("app.py", "def f(input):\n  import client\n  return client.f(str(input))")
        target = {
            "python": {"type": "python", "function": "client.py:f"},
            "lazy import": {"type": "python", "function": "app.py:f"},
            "agent": {"type": "agent", "function": "app.py:f"},
            "command": {"type": "command", "command": [sys.executable, "-S", "client.py"]},
        }[kind]
        spec = {"target": target, "evaluators": [python(project, "check", OUTAGE)]}
        assert project.run(cases("+"), **spec).code == INVALID
        project.write("up", "")
        assert project.run(None, "--resume", **spec).code == code


SETTINGS = """
SAID = {"word": "yes"}
if "NEW_MODEL" in os.environ:
    SAID["word"] = "no"
def configure():
    SAID["word"] = os.getenv("ANSWER", SAID["word"])
configure()
def f(input): return count(input) * "" + SAID["word"]
"""


@pytest.mark.parametrize(
    ("variable", "code", "asked"),
    [("OTHER", PASS, 1), ("ANSWER", INVALID, 12), ("NEW_MODEL", INVALID, 12)],
)
def test_a_self_contained_function_is_asked_again_only_if_its_variables_changed(
    project, monkeypatch, variable, code, asked
):
    spec = {"target": python(project, "app", SETTINGS)}
    spec["evaluators"] = [python(project, "check", OUTAGE)]
    assert project.run(cases("+"), **spec).code == INVALID
    project.write("up", "")
    monkeypatch.setenv(variable, "no")
    assert project.run(None, "--resume", **spec).code == code
    assert calls(project, "app") == {"q0": asked}


def test_an_answer_on_which_the_evaluator_abstains_clears_nothing(project):
    check = "def f(output): return (output == 'yes' or Abstain('odd')) if flag('up') else None"
    with serve(lambda _: Response("odd" if (project.folder / "up").exists() else "yes")) as server:
        spec = {"target": {"type": "http", "url": server.url}}
        spec["evaluators"] = [python(project, "check", check)]
        assert project.run(cases("++"), **spec).code == INVALID
        project.write("up", "")
        assert (
            "no longer passes 2 cases" in project.run(None, "--resume", **spec).json["reasons"][0]
        )


@pytest.mark.parametrize(
    ("broken", "gated", "minutes", "code"),
    [
        (range(7, 200, 10), True, 10, INVALID),  # only 6 of the 20 are among those left
        (range(7, 200, 10), False, 10, INVALID),
        ([3], True, 10, INVALID),  # the critical case
        (range(100), True, 0, INVALID),  # none is among those left, but the crash was long ago
        ([], True, 10, PASS),
    ],
)
def test_a_redeployment_after_a_crash_is_noticed(
    project, monkeypatch, broken, gated, minutes, code
):
    def application(request):
        fails = (project.folder / "up").exists() and int(request.json["input"][1:]) in broken
        return Response("no" if fails else "yes")

    check = """
    def f(case, output):
        if case.id == 'c140' and flag('kill') and not flag('up'):
            os.kill(os.getppid(), 9)
        return output.text == 'yes'
    """
    monkeypatch.setattr(redeployment, "RECENT", timedelta(minutes=minutes))
    with serve(application) as server:
        spec = {"target": {"type": "http", "url": server.url}, "trials": 1, "concurrency": 1}
        spec |= {"evaluators": [python(project, "check", check)], "policy": {"pass_rate": 0.95}}
        assert project.run(cases("+" * 200, critical=[3]), "--label", "main", **spec).code == PASS
        project.write("kill", "")
        gate = ["--baseline", "main"] * gated
        crashing = project.start("run", project.experiment(**spec), *gate)
        crashing.communicate()
        assert crashing.returncode == -9
        project.write("up", "")
        assert project.run(None, "--resume", **spec).code == code
    assert broken or len(server.requests) <= 2 * 200 + 2  # one in flight, and the critical one


@pytest.mark.parametrize(("minutes", "code"), [(10, PASS), (0, INVALID)])
def test_a_chat_target_is_asked_again_unless_the_run_is_recent(project, monkeypatch, minutes, code):
    monkeypatch.setattr(redeployment, "RECENT", timedelta(minutes=minutes))
    with serve(lambda _: openai_reply("yes")) as server:
        spec = {"target": {"type": "chat", "model": {"name": "app", "base_url": server.url}}}
        spec["evaluators"] = [python(project, "check", OUTAGE)]
        assert project.run(cases("++"), **spec).code == INVALID
        project.write("up", "")
        server.handler = lambda _: openai_reply("no" if code == INVALID else "yes")
        assert project.run(None, "--resume", **spec).code == code
        assert code == INVALID or len(server.requests) == 2


@pytest.mark.parametrize("edited", ["answer.html", "docs/new.md"])
def test_a_self_contained_function_is_asked_again_if_its_files_changed(project, edited):
    source = """
    def f(input):
        pages = [LOG.with_name('answer.html'), *sorted((LOG.parent / 'docs').iterdir())]
        return min(page.read_text() for page in pages)
    """
    project.write("answer.html", "yes"), project.write("docs/old.md", "yes")
    spec = {"target": python(project, "app", source)}
    spec["evaluators"] = [python(project, "check", OUTAGE)]
    assert project.run(cases("+"), **spec).code == INVALID
    project.write("up", ""), project.write(edited, "no")
    assert "has changed since" in project.run(None, "--resume", **spec).json["reasons"][0]


@pytest.mark.parametrize(("lucky", "code"), [(2, PASS), (3, INVALID)])
def test_a_flaky_application_may_have_passed_a_hard_case_by_luck(project, lucky, code):
    seen = Counter()

    def application(request):
        seen[case := int(request.json["input"][1:])] += 1
        return Response("no" if seen[case] > 1 > case // lucky or seen[case] == 2 else "yes")

    with serve(application) as server:
        spec = {"target": {"type": "http", "url": server.url}}
        spec["evaluators"] = [python(project, "check", OUTAGE)]
        assert project.run(cases("+" * 5), **spec).code == INVALID
        project.write("up", "")
        assert project.run(None, "--resume", **spec).code == code


def test_a_self_contained_function_is_asked_again_if_its_file_is_gone(project):
    source = "def f(input): return 'yes' if flag('answer.html') else 'no'"
    project.write("answer.html", "yes")
    spec = {"target": python(project, "app", source)}
    spec["evaluators"] = [python(project, "check", OUTAGE)]
    assert project.run(cases("+"), **spec).code == INVALID
    project.write("up", "")
    (project.folder / "answer.html").unlink()
    assert "has changed since" in project.run(None, "--resume", **spec).json["reasons"][0]
