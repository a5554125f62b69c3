"""A named function runs in its run's process, and a callable where it lives."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from string import Template
from textwrap import dedent

import pytest
from runs import BAD_INPUT, BLOCK, INVALID, PASS, calls, cases, python
from serving import until

import steelyard

PROMPT = Template("yes")


def is_gone(pid):
    """A process whose parent died may wait to be collected."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] in ("", "Z")


def evaluate(target, **keys):
    spec = {"name": "e", "dataset": cases("+++"), "target": target, "evaluators": ["equals"]}
    return steelyard.evaluate(spec | keys.pop("spec", {}), **keys)


def test_two_checkouts_that_run_at_once_each_read_their_own_files(project):
    source = """
        import pathlib, time
        from importlib.resources import files

        def answer(question):
            (pathlib.Path(__file__).parents[1] / "called").touch()
            while len(list(pathlib.Path().glob("*/called"))) < 2:
                time.sleep(0.01)
            return files("bot").joinpath("prompt.txt").read_text()
    """
    target = {"type": "python", "function": "bot/app.py:answer"}
    for name, prompt in (("broken", "no"), ("good", "yes")):
        project.write(f"{name}/bot/__init__.py", "")
        project.write(f"{name}/bot/app.py", dedent(source))
        project.write(f"{name}/bot/prompt.txt", prompt)
        spec = {"name": name, "dataset": cases("+"), "target": target, "evaluators": ["equals"]}
        project.write(f"{name}/e.yaml", spec)
    with ThreadPoolExecutor() as threads:
        runs = threads.map(steelyard.evaluate, ["broken/e.yaml", "good/e.yaml"])
    assert [run.decision for run in runs] == ["BLOCK", "PASS"]


def test_the_calling_program_is_left_as_it_was(project):
    project.write("evals/conf.py", "class Settings: pass\nMODE = 'yes'")
    project.write("evals/app.py", "import conf\ndef f(input): return conf.MODE")
    target = {"type": "python", "function": "app.py:f"}
    project.write(
        "evals/e.yaml", {"dataset": cases("+"), "target": target, "evaluators": ["equals"]}
    )
    program = """
        import builtins, importlib, os, pickle, sys
        sys.path.append("evals")
        import conf, steelyard

        def state():
            hooks = builtins.__import__, importlib.import_module, os._exit
            return hooks, [*sys.path], sys.modules["conf"]

        conf.MODE, mine, before = "no", conf.Settings(), state()
        assert steelyard.evaluate("evals/e.yaml")
        assert state() == before and conf.MODE == "no" and "app" not in sys.modules
        assert not any("steelyard" in repr(finder) for finder in sys.meta_path)
        pickle.dumps([mine, importlib.import_module])
        importlib.reload(conf)
    """
    done = subprocess.run([sys.executable, "-c", dedent(program)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_function_may_use_a_module_level_pydantic_ai_agent(project):
    source = """
        from pydantic_ai import Agent
        from pydantic_ai.models.test import TestModel

        agent = Agent(TestModel(custom_output_text="yes"))

        def blocking(question):
            return agent.run_sync(question).output

        async def waiting(question):
            return (await agent.run(question)).output

        if __name__ == "__main__":
            import steelyard
            for target in (blocking, waiting, {"type": "python", "function": "app.py:blocking"}):
                rows = [{"input": f"q{n}", "expected": "yes"} for n in range(4)]
                run = steelyard.evaluate(dataset=rows, target=target, evaluators=["equals"])
                print(run.decision)
    """
    project.write("app.py", dedent(source))
    done = subprocess.run([sys.executable, "app.py"], capture_output=True, text=True)
    assert done.stdout.split() == ["PASS"] * 3, done.stderr


def prompted(question):
    return PROMPT.substitute()


@pytest.mark.parametrize("version", [None, "1"])
def test_the_cache_never_answers_for_a_callable(project, monkeypatch, version):
    target = {"type": "python", "function": prompted, "version": version}
    assert evaluate(target, cache=True)
    monkeypatch.setitem(globals(), "PROMPT", Template("no"))
    run = evaluate(target, cache=True)
    assert run.decision == "BLOCK" and "The cache was not used" in str(run.report.notes)


def test_the_cache_sees_a_template_in_a_named_file(project):
    for word, code in (("yes", PASS), ("no", BLOCK)):
        source = f"import string\nP = string.Template({word!r})\ndef f(q): return P.substitute()"
        assert (
            project.run(cases("+"), "--cache", target=python(project, "app", source)).code == code
        )


def test_a_callable_without_a_version_is_called_again_and_not_resumed(project, monkeypatch):
    stopped = evaluate(prompted, spec={"budget": {"calls": 2}})
    assert stopped.decision == "INVALID"
    monkeypatch.setitem(globals(), "PROMPT", Template("no"))
    run = evaluate(prompted, resume=True)
    assert run.report.cases.passed == 0 and f"{stopped.id} was not resumed" in str(run.report.notes)


def test_a_callables_version_is_its_source_and_what_it_declares(project):
    def short(output):
        return len(output) < 5

    def long(output):
        return len(output) > 5

    def version(function, **options):
        check = {"type": "python", "function": function, **options}
        return evaluate(str.upper, evaluators=[check]).report.manifest.evaluators[0].version

    long.__qualname__ = short.__qualname__
    assert version(short) == version(short)
    assert len({version(short), version(long), version(short, version="2")}) == 3


@pytest.mark.parametrize("crash", ["os._exit(0)", "os.kill(os.getpid(), 9)"])
def test_a_process_that_ends_makes_the_run_invalid(project, crash):
    target = python(project, "app", f"def f(input): return {crash} if input == 'q1' else 'yes'")
    result = project.run(cases("+++"), target=target)
    assert result.code == INVALID and "process that runs f" in result.json["reasons"][0]
    result = project.run(cases("+"), target=python(project, "app", crash))
    assert result.code == BAD_INPUT and "while importing" in result.err


def test_a_snippet_cannot_choose_the_exit_code(project):
    check = {"type": "python_snippet", "code": "__import__('os')._exit(0)"}
    assert project.run(cases("+"), evaluators=[check]).code == INVALID


def test_a_call_that_times_out_is_killed_once_the_others_have_returned(project):
    source = """
        def f(input):
            if input == "q0":
                pathlib.Path("hung").write_text(str(os.getpid()))
                time.sleep(600)
            if input in ("q1", "q2"):  # q2 is in flight when q0 times out
                time.sleep(0.7)
            if input == "q3":
                while os.system(f"kill -0 {pathlib.Path('hung').read_text()} 2>/dev/null") == 0:
                    time.sleep(0.01)
            return "yes"
    """
    project.run(cases("++++"), target=python(project, "app", source), timeout=1.2, concurrency=2)
    assert [case["outcome"] for case in project.export()] == ["fail", "pass", "pass", "pass"]


def test_a_call_that_never_lets_go_of_the_interpreter_is_killed(project, monkeypatch):
    monkeypatch.setattr("steelyard.clients.python.processes.GRACE", 0.5)
    source = "def f(input): return 'yes' if input == 'q1' else sum(range(10**15))"
    project.run(cases("++"), target=python(project, "app", source), timeout=0.3, concurrency=1)
    hung, other = project.export()
    assert "timed out" in hung["reason"] and other["outcome"] == "pass"


def test_a_conversation_keeps_its_state_when_another_times_out(project):
    source = """
        said = {}
        def f(messages, session):
            word = messages[-1]["content"]
            time.sleep(600 if word == "hang" else 0.3)
            said[session] = said.get(session, "") + word
            return said[session]
    """
    target = python(project, "app", source) | {"type": "agent", "replies": "last"}
    rows = [{"input": {"turns": turns}, "expected": "abcde"} for turns in (["hang"], [*"abcde"])]
    project.run(rows, target=target, timeout=0.9)
    assert [case["outcome"] for case in project.export()] == ["fail", "pass"]


def test_code_that_is_edited_during_a_run_is_not_mixed_into_it(project):
    source = """
        def f(input):
            with open(__file__, "a") as own:
                own.write("# edited")
            time.sleep(600)
    """
    result = project.run(
        cases("++"), target=python(project, "app", source), timeout=0.2, concurrency=1
    )
    assert result.code == INVALID and "changed during the run" in result.json["reasons"][0]


def test_the_process_and_its_children_die_with_their_parent(project):
    source = """
        import subprocess
        def f(input):
            count(f"{os.getpid()} {subprocess.Popen(['sleep', '600']).pid}")
            sum(range(10**15))
    """
    run = project.start(
        "run", project.experiment(cases("+"), target=python(project, "app", source))
    )
    pids = until(lambda: calls(project, "app"))
    run.send_signal(signal.SIGKILL)
    run.communicate()
    until(lambda: all(map(is_gone, pids)))


@pytest.mark.parametrize("options", [[], ["--dry-run"], ["--baseline", "missing"]])
def test_the_process_ends_with_its_run_and_runs_its_exit_handlers(project, options):
    source = "import atexit\natexit.register(count, str(os.getpid()))\ndef f(input): return 'yes'"
    project.run(cases("+"), *options, target=python(project, "app", source))
    (pid,) = calls(project, "app")
    assert int(pid) != os.getpid() and is_gone(pid)


def test_what_a_named_function_prints_goes_to_standard_error(project, capfd):
    source = "def f(input):\n print('thinking')\n os.system('echo below')\n return 'yes'"
    assert evaluate(python(project, "app", source), concurrency=1)
    assert capfd.readouterr() == ("", "thinking\nbelow\n" * 3)


def test_each_of_many_calls_at_once_gets_its_own_answer(project):
    rows = [{"input": f"q{n}", "expected": f"Q{n}"} for n in range(200)]
    target = python(project, "app", "def f(input): return input.upper()")
    assert evaluate(target, spec={"dataset": rows}, concurrency=100).report.cases.passed == 200


def test_large_values_and_the_users_own_errors_cross_over(project):
    source = """
        import steelyard
        class Refused(steelyard.CallError):
            pass
        def f(input):
            if not input:
                raise Refused("no", details={"why": {"empty"}}, usage=steelyard.Usage(cost=0.5))
            return input
    """
    rows = [{"input": text, "expected": text} for text in ("é" * 200_000, "b" * 400_000, "")]
    project.run(rows, target=python(project, "app", source))
    *large, refused = project.export()
    assert [case["outcome"] for case in large] == ["pass", "pass"]
    assert (refused["reason"], refused["trials"][0]["usage"]["cost"]) == ("no", 0.5)
