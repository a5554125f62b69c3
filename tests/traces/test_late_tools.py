"""A tool that is called after the answer holds the run, whatever becomes of its process."""

import pytest

from tests.traces.test_capture import PYTHON, SAFE, write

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
