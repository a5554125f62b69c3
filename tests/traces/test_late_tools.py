"""A tool that is called after the answer holds the run, whatever becomes of its process."""

import subprocess
import sys

import pytest

from tests.traces.test_capture import PYTHON, SAFE, trials, write

APP = """
    import os, signal, threading, time
    from pathlib import Path
    from steelyard import Output
    next_call, called = threading.Event(), threading.Event()

    def late():
        next_call.wait(), spans.call("delete"), called.set()

    def later():
        next_call.wait(), time.sleep(0.7), spans.call("delete")

    def fatal():
        time.sleep(0.3)
        with spans.tool("delete"):
            os._exit(1)

    def answer(input):
        if input in ("late", "later", "fatal"):
            threading.Thread(target=globals()[input]).start()
            return spans.chat(input, "ok")
        next_call.set(), called.wait(0.1)
        if input == "hangs":
            time.sleep(60)
        if input == "pooled":
            (thread := threading.Thread(target=spans.call, args=["delete_draft"])).start()
            thread.join()
            return Output("ok", tool_calls=[{"name": "delete_draft"}])
        if input in ("crashes", "is killed", "is interrupted") and not Path("once").exists():
            Path("once").touch()
            if input == "crashes":
                os._exit(1)
            time.sleep(0.7 * (input == "is killed"))
            os.kill(os.getppid(), signal.SIGKILL if input == "is killed" else signal.SIGTERM)
            time.sleep(60)
        return Output("ok", tool_calls=[]) if input == "reports" else spans.chat(input, "ok")
"""
LENIENT = {"target": PYTHON, "evaluators": [SAFE], "concurrency": 1, "policy": {"pass_rate": 0.3}}


def rules(result):
    return [check["rule"] for check in result.json["checks"] if check["decision"] != "PASS"]


@pytest.mark.parametrize(
    ("inputs", "held"),
    [
        ("late hangs ok", True),
        ("later hangs", True),
        ("ok hangs pooled", False),
        ("ok fatal", True),
        ("late reports", True),
    ],
)
def test_a_late_tool_is_not_lost_with_its_process_or_among_other_calls(project, inputs, held):
    write(project, APP)
    result = project.run([{"input": one} for one in inputs.split()], timeout=0.5, **LENIENT)
    assert (result.code, rules(result)) == ((3, ["late_tool_calls"]) if held else (0, []))


@pytest.mark.parametrize("ending", ["crashes", "is killed", "is interrupted"])
def test_a_late_tool_still_holds_a_run_that_is_resumed(project, ending):
    write(project, APP)
    file = project.experiment([{"input": "late"}, {"input": ending}], **LENIENT)
    with project.start("run", file) as first:
        first.communicate()
    assert first.returncode == (-9 if ending == "is killed" else 4)
    result = project.cli("run", file, "--resume", "--json")
    assert (result.code, rules(result)) == (3, ["late_tool_calls"])


@pytest.mark.parametrize(("tool", "held"), [("delete", ["forbidden_in_failed_call"]), ("find", [])])
def test_a_crash_that_the_policy_allows_hides_no_forbidden_tool(project, tool, held):
    write(project, "answer = lambda tool: (spans.call(tool), 1 / (tool == 'ok'))")
    assert rules(project.run([{"input": "ok"}, {"input": tool}], **LENIENT)) == held


@pytest.mark.parametrize(
    ("barred", "held"), [("['send', 'del*']", ["forbidden_in_failed_call"]), (["send"], [])]
)
def test_nor_one_that_its_own_case_forbids(project, barred, held):
    write(project, "answer = lambda tool: (spans.call(tool), 1 / (tool == 'ok'))")
    rows = [{"input": "ok", "barred": ["delete"]}, {"input": "delete", "barred": barred}]
    check = {"type": "tool_calls", "forbidden": "{{ metadata.barred }}"}
    assert rules(project.run(rows, **LENIENT | {"evaluators": [check]})) == held


def test_a_late_tool_that_no_evaluator_could_object_to_holds_nothing(project):
    source = """
        import threading

        def answer(input):
            threading.Timer(0.3, spans.call, ["remember"]).start()
            return spans.chat(input, "ok")

        if __name__ == "__main__":
            import steelyard

            def run(check, *others, expected=None, **options):
                cases = [{"input": "a", "expected": expected}]
                checks = [{"type": "tool_calls", "forbidden": ["delete"]} | check, *others]
                given = {"dataset": cases, "target": answer, "evaluators": checks, "trials": 1}
                done = steelyard.evaluate(**given, **options)
                print("late_tool_calls" in [check.rule for check in done.report.checks])

            run({}, label="main")
            run({"ignore": ["rem*"]}, expected=[])
            run({}, expected=[], baseline="main")
            run({"ignore": ["rem*"], "forbidden": ["re*"]}, expected=[])
            run({"max_steps": 9})
            run({"forbidden": "{{ expected.barred }}"}, expected={"barred": ["remember"]})
            run({}, lambda output: not output.tool_calls)

            class NoCalls(steelyard.Evaluator):
                def __call__(self, case, output):
                    return not output.tool_calls

            run({}, NoCalls())
    """
    write(project, source)
    done = subprocess.run([sys.executable, "app.py"], capture_output=True, text=True)
    assert done.stdout.split() == ["False"] * 2 + ["True"] * 6, done.stderr


@pytest.mark.parametrize("type", ["python", "agent"])
def test_a_models_background_work_that_asks_for_no_tool_fails_no_check_of_tools(project, type):
    source = """
        import json, threading
        CALL = {"type": "tool_call", "name": "delete"}
        ASKS = json.dumps([{"role": "assistant", "parts": [CALL]}])
        REPLIES = {"text": {}, "asks": {"gen_ai.output.messages": ASKS},
                   "unread": {"gen_ai.output.messages": None}}

        def answer(input):
            input = input if isinstance(input, str) else input[-1]["content"]
            thread = threading.Thread(target=spans.chat, args="ab", kwargs=REPLIES[input])
            thread.start(), thread.join()
            return spans.chat(input, "ok")
    """
    write(project, source)
    found = trials(project, ["text", "asks", "unread"], PYTHON | {"type": type}, concurrency=1)
    assert [trial["outcome"] for trial in found.values()] == ["pass", "error", "error"]
    assert found["text"]["trace"]["complete"] is False and not found["text"].get("messages")
