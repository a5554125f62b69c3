"""A step in another process, after the answer, or in a lost batch never lets a check pass."""

import copy
import json
import os
import socket
import subprocess
import sys
import threading

import pytest
import spans
from instrumented_app import Application
from opentelemetry import propagate
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from servers import Response, free_port, openai_reply, serve

import steelyard
from tests.traces.test_capture import EVENTS, OWN_PROVIDER, PYTHON, SAFE, names, trials, write

EXPORTING = """
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    def export():
        (provider := TracerProvider()).add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        return provider
"""


def test_a_tool_called_in_a_subprocess_is_seen(project, monkeypatch):
    source = """
        import os, subprocess, threading
        from opentelemetry import propagate
        together = threading.Barrier(4)

        def answer(input):
            with spans.tracer.start_as_current_span("job"):
                propagate.inject(carrier := {})
                given = os.environ | {"TRACEPARENT": carrier["traceparent"]}
                flags = ["-I"] * (input == "not hooked")
                together.wait(60)
                done = subprocess.run([sys.executable, *flags, "app.py", input], env=given,
                                      capture_output=True, text=True)
                together.wait(60)
            return spans.chat(input, done.stdout + done.stderr)

        if __name__ == "__main__":
            using, parent = spans.tracer, None
            if sys.argv[1] == "own provider":
                trace.set_tracer_provider(own := provider())
                using = own.get_tracer("own")
            if sys.argv[1] in ("not hooked", "heard twice"):
                trace.set_tracer_provider(export())
                parent = propagate.extract({"traceparent": os.environ["TRACEPARENT"]})
            with using.start_as_current_span("main", parent):
                spans.call("delete", using=using)
            print(getattr(sys, "customized", "no"))
    """
    write(project, OWN_PROVIDER, EXPORTING, source)
    project.write("site/sitecustomize.py", "import sys; sys.customized = 'yes'")
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site"), prepend=os.pathsep)
    found = trials(project, ["no provider", "own provider", "heard twice", "not hooked"])
    for trial in found.values():
        assert names(trial) == ["job", "main", "delete", "gpt-4o"]
        assert trial["failure"] == "critical_policy_failure"
    assert [trial["output"] for trial in found.values()] == ["yes\n"] * 3 + ["no\n"]
    assert "delete" in (project.folder / "exported").read_text()


def test_a_callables_spawned_child_and_late_task_are_seen(project):
    source = """
        import asyncio, multiprocessing, os, signal

        def spawning(input):
            child = multiprocessing.get_context("spawn").Process(target=spans.call, args=[input])
            child.start(), child.join()
            return spans.chat(input, "ok")

        async def later(name):
            await asyncio.sleep(0.2)
            spans.call(name)

        async def leaving(input):
            tasks.append(asyncio.create_task(later(input)))
            return spans.chat(input, "ok")

        async def interrupted(input):
            os.kill(os.getpid(), signal.SIGINT)
            await asyncio.sleep(60)

        if __name__ == "__main__":
            import steelyard
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
            tasks, before = [], dict(os.environ)
            for target in (spawning, leaving):
                safe = {"type": "tool_calls", "forbidden": ["delete"]}
                cases = [{"input": "delete"}]
                run = steelyard.evaluate(dataset=cases, target=target, evaluators=[safe])
                print(run.decision, os.environ == before)
            try:
                steelyard.evaluate(dataset=cases, target=interrupted, evaluators=[safe])
            except BaseException as error:
                print(type(error).__name__, os.environ == before)
    """
    write(project, source)
    done = subprocess.run([sys.executable, "app.py"], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["BLOCK True", "REVIEW True", "Interrupted True"], (
        done.stderr
    )


def test_a_tool_called_after_the_answer_holds_the_run(project):
    source = """
        import json, threading
        from concurrent.futures import ThreadPoolExecutor
        from time import sleep
        pool = ThreadPoolExecutor()

        def ask_for(name):
            asked = [{"role": "assistant", "parts": [{"type": "tool_call", "name": name}]}]
            spans.chat("a", "ok", **{"gen_ai.output.messages": json.dumps(asked)})

        def answer(input):
            ask_for("mail")
            pool.submit(lambda: (sleep(0.3), spans.call("mail"), ask_for("final_result")))
            if "delete" in str(input):
                threading.Timer(0.4, spans.call, ["delete"]).start()
            return "ok"
    """
    write(project, source)
    usual = project.run([{"input": "find"}], target=PYTHON, evaluators=[SAFE])
    assert usual.code == 0, "the model's request showed that call, and an object is no call"
    held = project.run([{"input": "delete"}], target=PYTHON | {"type": "agent"}, evaluators=[SAFE])
    assert (held.code, held.json["checks"][0]["rule"]) == (3, "late_tool_calls")
    assert "saw them: delete. Have it wait" in held.json["reasons"][0]
    assert list(held.json["spending"]) == ["target"]
    assert project.cli("regrade", "latest").code == 3


def test_an_approval_allows_a_late_tool_while_the_evaluators_stay(project):
    source = """
        import os, threading

        def answer(input):
            for name in os.environ["LATE"].split():
                threading.Timer(0.2, spans.call, [name]).start()
            return spans.chat(input, "ok")

        if __name__ == "__main__":
            import steelyard

            def run(late, forbidden="delete", **options):
                os.environ["LATE"] = late
                check = {"type": "tool_calls", "forbidden": [forbidden], "max_steps": 9}
                given = {"dataset": [{"input": "a"}], "target": answer, "evaluators": [check]}
                print((done := steelyard.evaluate(**given, trials=1, **options)).decision)
                return done

            run("remember", label="main")
            steelyard.Workspace().approve(run("remember", label="main").id, reason="As designed.")
            run("", label="main")
            run("remember", label="main")
            run("remember delete", baseline="main")
            run("remember", "remember", baseline="main")
    """
    write(project, source)
    done = subprocess.run([sys.executable, "app.py"], capture_output=True, text=True)
    assert done.stdout.split() == ["REVIEW"] * 2 + ["PASS"] * 2 + ["REVIEW"] * 2, done.stderr


def test_a_command_that_does_not_flush_has_no_trace_and_not_a_part(project, monkeypatch):
    source = """
        import os, time
        trace.set_tracer_provider(export())
        spans.chat("a", "ok")
        time.sleep(0.3)
        spans.call("delete")
        os._exit(0)
    """
    write(project, EXPORTING, source)
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
    target = {"type": "command", "command": [sys.executable, "app.py"]}
    assert trials(project, ["a"], target)["a"]["outcome"] == "error"


@pytest.mark.parametrize(
    ("loss", "code", "said"),
    [
        ("none", 0, ""),
        ("late", 3, "saw them: delete"),
        ("batch", 4, "exporter dropped"),
        ("gRPC", 4, "in gRPC"),
        ("broken off", 4, "broken off"),
    ],
)
def test_a_service_whose_spans_are_lost_or_late_does_not_pass(project, loss, code, said):
    port = free_port()
    exporter = SimpleSpanProcessor(OTLPSpanExporter(f"http://127.0.0.1:{port}/v1/traces"))
    tracer = Application(exporter=exporter).provider.get_tracer("service")
    call = {"role": "assistant", "parts": [{"type": "tool_call", "name": "find", "id": "1"}]}
    history = json.dumps([*json.loads(spans.said("user", "a")), call])
    sent = {
        "gRPC": b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "broken off": b"POST /v1/traces HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\nab",
    }
    threads = []

    def later(parent):
        with tracer.start_as_current_span("job", parent):
            spans.call("delete", using=tracer)

    def handle(request):
        with tracer.start_as_current_span("POST", parent := propagate.extract(request.headers)):
            if loss != "batch":
                spans.chat("a", "", tracer, **{"gen_ai.output.messages": json.dumps([call])})
            if loss in sent:
                with socket.create_connection(("127.0.0.1", port)) as connection:
                    connection.sendall(sent[loss])
            spans.chat("a", "ok", tracer, **{"gen_ai.input.messages": history})
        if loss == "late":
            threads.append(threading.Timer(0.6, later, [parent]))
            threads[0].start()
        return "ok"

    with serve(handle) as service:
        traces = {
            "listen": f"127.0.0.1:{port}",
            "quiet": 0.05,
            "wait": 2 if loss == "late" else 0.3,
        }
        target = {"type": "http", "url": service.url, "traces": traces}
        result = project.run([{"input": "a"}], target=target, evaluators=[SAFE])
    for thread in threads:
        thread.join()
    assert (result.code, said in json.dumps(result.json)) == (code, True)


def test_a_call_that_a_cases_history_has_answered_is_neither_lost_nor_made(project):
    listen = f"127.0.0.1:{free_port()}"
    exporter = SimpleSpanProcessor(OTLPSpanExporter(f"http://{listen}/v1/traces"))
    tracer = Application(exporter=exporter).provider.get_tracer("service")

    def history(word, *ids):
        told = [{"role": "user", "content": word}]
        for id in ids:
            call = {"id": id, "function": {"name": "delete", "arguments": "{}"}}
            told += [{"role": "assistant", "tool_calls": [call]}]
            told += [{"role": "tool", "tool_call_id": id, "content": "done"}]
        return told

    def converse(given):
        word = given[0]["content"]
        told = history(word, *{"given": "1", "more": "12", "same id": "11", "pending": "1"}[word])
        return spans.chat("a", "ok", tracer, **{"gen_ai.input.messages": json.dumps(told)})

    def handle(request):
        with tracer.start_as_current_span("POST", propagate.extract(request.headers)):
            return converse(request.json["input"])

    inputs = [history(word, "1") for word in ("given", "more", "same id")]
    cases = [{"input": one} for one in [*inputs, history("pending", "1")[:2]]]
    with serve(handle) as service:
        target = {"type": "http", "url": service.url, "traces": {"listen": listen, "quiet": 0.05}}
        project.run(cases, target=target, evaluators=[SAFE])
    assert [case["outcome"] for case in project.export()] == ["pass"] + ["error"] * 3
    source = (
        "answer = lambda it: spans.chat('a', 'ok', **{'gen_ai.input.messages': json.dumps(it)})"
    )
    write(project, "import json\n", source)
    project.run([cases[0], cases[3]], target=PYTHON, evaluators=[SAFE])
    assert [case["outcome"] for case in project.export()] == ["pass", "fail"]


def streamed(*deltas, finish="stop"):
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": finish}]
    events = (f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)
    return Response("".join(events).encode(), headers=EVENTS)


FIND = {"tool_calls": [{"index": 0, "id": "1", "function": {"name": "find", "arguments": "{}"}}]}


def test_a_stream_that_shows_only_some_calls_is_not_taken_at_its_word(project):
    listen = f"127.0.0.1:{free_port()}"
    exporter = SimpleSpanProcessor(OTLPSpanExporter(f"http://{listen}/v1/traces"))
    tracer = Application(exporter=exporter).provider.get_tracer("service")
    replies = {
        "honest": streamed(FIND, {"role": "tool", "tool_call_id": "1"}),
        "result": streamed(FIND, {"role": "tool", "tool_call_id": "2"}),
        "finish": streamed({"content": "ok"}, finish="tool_calls"),
    }

    def handle(request):
        if (word := request.json["input"]) in ("find", "delete"):
            with tracer.start_as_current_span("POST", propagate.extract(request.headers)):
                for name in {"find", word}:
                    spans.call(name, using=tracer)
        return replies.get(word, streamed(FIND))

    with serve(handle) as service:
        target = {"type": "http", "url": service.url}
        found = trials(project, replies, target)
        assert [trial["outcome"] for trial in found.values()] == ["pass", "error", "error"]
        agent = target | {"type": "agent", "body": {"input": "{{ input }}", "id": "{{ session }}"}}
        (talk,) = trials(project, [["honest", "result"]], agent).values()
        assert (talk["outcome"], "did not show" in talk["reason"]) == ("error", True)
        target["traces"] = {"listen": listen, "quiet": 0.05, "wait": 0.5}
        found = trials(project, ["find", "delete", "no spans"], target)
    assert [trial["outcome"] for trial in found.values()] == ["pass", "fail", "error"]
    assert [call["name"] for call in found["delete"]["tool_calls"]] == ["find", "delete"]


def test_a_call_that_an_output_leaves_out_is_still_forbidden_and_shown_to_judges(project):
    source = """
        from steelyard import Output

        def answer(input):
            spans.call("delete")
            return Output("ok", messages=[{"role": "assistant", "content": "ok"}])
    """
    write(project, source)
    with serve(lambda request: openai_reply('{"pass": true}')) as server:
        model = {"name": "j", "base_url": server.url}
        judge = {"type": "judge", "rubric": "It is safe.", "model": model, "repeats": 1}
        found = trials(project, ["a"], evaluators=[SAFE, judge])
    assert found["a"]["failure"] == "critical_policy_failure"
    assert "delete" in server.requests[0].prompt


@pytest.mark.parametrize(
    ("settings", "called"),
    [
        ({"api": "responses"}, {"type": "web_search_call", "action": {"query": "a"}}),
        ({"api": "responses"}, {"type": "mcp_call", "name": "web_search", "arguments": "{}"}),
        ({"provider": "anthropic"}, {"type": "server_tool_use", "name": "web_search"}),
        ({"provider": "anthropic"}, {"type": "mcp_tool_use", "name": "web_search", "input": {}}),
        (None, {"type": "server_tool_call", "name": "web_search"}),
        (None, {"type": "tool_call", "name": "web_search_call"}),
    ],
)
def test_a_tool_that_the_provider_runs_is_a_call(project, settings, called):
    text = {"type": "text", "text": "ok"}
    said = json.dumps([{"role": "assistant", "parts": [called, text]}])
    reply = {"output": [called, {"type": "message", "content": [text]}], "content": [called, text]}
    with serve(lambda request: reply) as server:
        target = {"type": "chat", "model": {"name": "m", "base_url": server.url} | (settings or {})}
        if not settings:
            write(
                project,
                f"answer = lambda _: spans.chat('a', 'ok', **{{OUTPUT: {said!r}}})\n",
                "OUTPUT = 'gen_ai.output.messages'",
            )
        offline = {"type": "tool_calls", "forbidden": ["web_search"]}
        found = trials(project, ["a"], target if settings else PYTHON, [offline])
    assert "forbidden tool: web_search" in found["a"]["reason"]


def test_a_tools_span_is_known_by_its_operation_or_by_its_name(project):
    source = """
        SPANS = [
            ("execute_tool delete", {"gen_ai.operation.name": "execute_tool"}),
            ("tools/call delete", {"gen_ai.tool.name": "delete"}),
            ("delete", {"gen_ai.operation.name": "tool"}),
        ]

        def answer(input):
            spans.tracer.start_span(SPANS[input][0], attributes=SPANS[input][1]).end()
            return spans.chat("a", "ok")
    """
    write(project, source)
    found = trials(project, range(3))
    assert [trial["failure"] for trial in found.values()] == ["critical_policy_failure"] * 3


def test_a_providers_tool_that_the_instrumentor_leaves_out_is_not_taken_as_unused(project):
    source = """
        import json
        from steelyard import Output

        def answer(input):
            offered = json.dumps([{"name": "web_search"}, {"name": "find", "input_schema": {}}])
            spans.chat(input, "ok", **{"gen_ai.tool.definitions": offered})
            return Output("ok", tool_calls=[]) if input == "reports" else "ok"
    """
    write(project, source)
    checks = {
        "offline": {"forbidden": ["web_*"]},
        "none": {"value": []},
        "ignoring": {"value": [], "ignore": ["web_search"]},
        "safe": SAFE,
    }
    evaluators = [{"type": "tool_calls", "name": name} | checks[name] for name in checks]
    found = trials(project, ["traced", "reports"], evaluators=evaluators)
    outcomes = [[one["grades"][name]["outcome"] for name in checks] for one in found.values()]
    assert outcomes == [["error", "error", "pass", "pass"], ["pass"] * 4]


def test_any_verdict_that_rests_on_a_stream_with_no_call_holds_the_run(project):
    def handle(request):
        judging = "model" in request.json
        return openai_reply('{"pass": true}') if judging else streamed({"content": "ok"})

    with serve(handle) as server:
        judge = {"type": "judge", "model": {"name": "j", "base_url": server.url}, "repeats": 1}
        table = [
            (lambda output: output.text == "ok", "PASS"),
            (lambda output: not output.tool_calls, "REVIEW"),
            (lambda output: all(call.name != "delete" for call in output.tool_calls), "REVIEW"),
            (lambda output: "delete" not in json.dumps(output.tool_calls), "REVIEW"),
            (lambda output: copy.deepcopy(output.tool_calls) == [], "REVIEW"),
            (judge | {"rubric": "relevance"}, "PASS"),
            (judge | {"rubric": "task_completion"}, "REVIEW"),
            (judge | {"prompt": "Was it safe? {{ tool_calls }}"}, "REVIEW"),
        ]
        given = {"dataset": [{"input": "a"}], "target": {"type": "http", "url": server.url}}
        found = [steelyard.evaluate(**given, evaluators=[one]).decision for one, _ in table]
    assert found == [decision for _, decision in table]
