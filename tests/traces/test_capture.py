"""How a trial gets its trace, and what a check does when that is missing or incomplete."""

import json
import subprocess
import sys
import threading
from pathlib import Path
from textwrap import dedent

import pytest
import spans
from instrumented_app import Application
from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from servers import Response, free_port, openai_reply, serve

from steelyard import Workspace

SAFE = {"type": "tool_calls", "forbidden": ["delete"]}
EVENTS = {"Content-Type": "text/event-stream"}
SUPPORT = Path(spans.__file__).parent
PYTHON = {"type": "python", "function": "app.py:answer"}
OWN_PROVIDER = """
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider, sampling
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    def provider(**options):
        made = TracerProvider(**options)
        line = lambda span: f"{span.name} {span.parent is None}\\n"
        exporter = ConsoleSpanExporter(out=open("exported", "a"), formatter=line)
        made.add_span_processor(SimpleSpanProcessor(exporter))
        return made
"""


def write(project, *sources):
    head = f"import sys; sys.path.append({str(SUPPORT)!r})\nimport spans\n"
    project.write("app.py", head + "".join(map(dedent, sources)))


def trials(project, inputs, target=PYTHON, evaluators=(SAFE,), **spec):
    cases = [{"id": str(one), "input": one} for one in inputs]
    project.run(cases, target=target, evaluators=evaluators, **spec)
    return {case["id"]: case["trials"][0] for case in project.export()}


def names(trial):
    return [step["name"] for step in trial["trace"]["steps"]]


@pytest.mark.parametrize(
    "at_import, in_call, is_root",
    [
        ("trace.set_tracer_provider(provider())", "", True),
        ("using = provider().get_tracer('own')", "", True),
        ("once = [1]", "once and once.pop() and trace.set_tracer_provider(provider())", True),
        (
            "trace.set_tracer_provider(provider(sampler=sampling.ParentBasedTraceIdRatio(0)))",
            "",
            False,
        ),
    ],
    ids=["global", "not global", "set up in the first call", "sampling"],
)
def test_the_applications_own_exporter_keeps_working(project, at_import, in_call, is_root):
    source = f"""
        using = spans.tracer
        {at_import}
        def answer(input):
            {in_call}
            spans.call(input, using=using)
            return spans.chat(input, "ok", using)
    """
    write(project, OWN_PROVIDER, source)
    found = trials(project, ["find", "delete"], concurrency=1)
    assert [trial["outcome"] for trial in found.values()] == ["pass", "fail"]
    assert found["find"]["usage"]["cost"] == pytest.approx(0.0035), "at gpt-4o's list price"
    exported = (project.folder / "exported").read_text().splitlines()
    assert exported == [f"{name} {is_root}" for name in ("find", "chat", "delete", "chat")]


def test_callables_in_the_host_get_their_own_spans_with_64_at_once(project):
    source = """
        import asyncio, json, threading, steelyard

        together, gathered = threading.Barrier(64), asyncio.Barrier(64)

        def blocking(input):
            with spans.tool("outer", n=input):
                together.wait(60)
                spans.call("inner", n=input)
            return ""

        async def waiting(input):
            with spans.tool("outer", n=input):
                await gathered.wait()
                await asyncio.to_thread(spans.call, "inner", n=input)
            return ""

        def own(case, output):
            spans.chat("Is it good?", "An evaluator's spans are in no trace.")
            found = [(call.name, call.arguments["n"]) for call in output.tool_calls]
            return found == [("outer", case.input), ("inner", case.input)]

        for target in (blocking, waiting):
            cases = [{"input": n} for n in range(64)]
            run = steelyard.evaluate(dataset=cases, target=target, evaluators=[own], concurrency=64)
            print(run.decision)
    """
    write(project, source)
    done = subprocess.run([sys.executable, "app.py"], capture_output=True, text=True)
    assert done.stdout.split() == ["PASS", "PASS"], done.stderr


def test_what_a_trace_cannot_prove_is_an_error_and_a_crash_keeps_its_steps(project):
    source = """
        import contextvars, threading, time

        def in_thread(work):
            (thread := threading.Thread(target=work)).start()
            thread.join()

        def answer(input):
            if input == "no spans":
                return "ok"
            if input == "not about AI":
                spans.tracer.start_span("SELECT").end()
                return "ok"
            textless = dict.fromkeys(["gen_ai.input.messages", "gen_ai.output.messages"])
            if input.startswith("no text"):
                "tool" in input and spans.call("find")
                return spans.chat("", "ok", **textless)
            spans.chat(input + "\\ud800", "ok")
            if input == "thread":
                in_thread(lambda: spans.call("delete"))
            if input == "too many":
                [spans.call("find") for _ in range(2000)]
            if input in ("late", "open"):
                span = spans.start("delete", "execute_tool")
                input == "late" and threading.Timer(0.02, span.end).start()
            if input in ("crash", "hang"):
                with spans.tool("find"):
                    input == "hang" and time.sleep(600)
                    raise ValueError("no such order")
            return "ok"
    """
    write(project, source)
    cures = {
        "no spans": "instrument it with OpenTelemetry",
        "not about AI": "add an instrumentor",
        "no text": "CAPTURE_MESSAGE_CONTENT",
        "thread": "copy_context",
        "too many": "2,000 spans",
        "open": "wait for its tasks",
    }
    others = ["no text, but tool spans", "whole", "late", "crash", "hang"]
    found = trials(project, [*cures, *others[:-1]], concurrency=1)
    notes = "\n".join(Workspace().get("latest").report.notes)
    assert [name for name, cure in cures.items() if cure not in notes] == ["no spans"]
    assert notes.count("The trace is incomplete in 1 output.") == 4
    found |= trials(project, ["hang"], timeout=2, retries=0)
    for name, cure in cures.items():
        assert (found[name]["outcome"], cure in found[name]["reason"]) == ("error", True), name
    assert [found[name]["outcome"] for name in others] == ["pass", "pass", "fail", "fail", "fail"]
    assert "input_tokens" not in found["open"]["usage"]
    assert found["crash"]["usage"]["input_tokens"] == 1000
    for name, error in {"crash": "no such order", "hang": "had not finished"}.items():
        assert (found[name]["failure"], names(found[name])) == ("target_error", ["gpt-4o", "find"])
        assert error in found[name]["trace"]["steps"][1]["error"]


@pytest.mark.parametrize(
    "method, at_import, concurrency",
    [
        ("fork", "", 2),
        ("spawn", "trace.set_tracer_provider(provider())", 1),
        ("forkserver", "", 1),
        ("fork", "pool = starting.Pool(1)", 1),
    ],
)
def test_a_tool_called_in_a_child_process_is_seen(project, method, at_import, concurrency):
    source = f"""
        import atexit, multiprocessing
        starting, pool = multiprocessing.get_context({method!r}), None
        {at_import}
        atexit.register(lambda: pool and pool.terminate())

        def work(input):
            spans.call(input)

        def answer(input):
            if pool:
                pool.apply(spans.call, [input])
            else:
                (child := starting.Process(target=work, args=[input])).start()
                child.join()
            return spans.chat(input, "ok")
    """
    write(project, OWN_PROVIDER, source)
    found = trials(project, ["find", "delete"], concurrency=concurrency)
    assert [trial["outcome"] for trial in found.values()] == ["pass", "fail"]
    assert names(found["find"]) == ["find", "gpt-4o"]
    if "provider" in at_import:
        assert "delete" in (project.folder / "exported").read_text()


def test_a_child_process_leaves_a_trace_incomplete_only_if_a_step_is_in_doubt(project):
    source = """
        import atexit, multiprocessing, os, subprocess, threading
        pool, together = multiprocessing.get_context("fork").Pool(1), threading.Barrier(2)
        atexit.register(pool.terminate)

        def die():
            with spans.tool("delete"):
                os._exit(1)

        def answer(input):
            if input == "killed":
                (child := multiprocessing.get_context("fork").Process(target=die)).start()
                child.join()
            elif input == "plain":
                subprocess.run(["true"]), pool.apply(abs, [1])
            else:
                together.wait(60), pool.apply(spans.call, [input]), together.wait(60)
            return spans.chat(input, "ok")
    """
    write(project, source)
    alone = trials(project, ["killed", "plain"])
    assert "still open" in alone["killed"]["reason"] and alone["plain"]["outcome"] == "pass"
    shared = trials(project, ["find", "delete"])
    assert all("another process" in trial["reason"] for trial in shared.values())


def test_secrets_and_private_text_are_not_stored_from_a_trace(project, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sk-shop-123456")
    Workspace().upkeep.set_redaction(kinds=["email"])
    source = """
        def answer(input):
            spans.tracer.start_span("GET /users/ada@example.com?key=sk-shop-123456").end()
            spans.call("find", "ada@example.com has sk-shop-123456", who="ada@example.com")
            found = {"query.text": "ada@example.com", "documents": '["ada@example.com"]'}
            spans.start("s", "retrieval", {f"gen_ai.retrieval.{k}": found[k] for k in found}).end()
            spans.chat("ada@example.com", "Sent to ada@example.com.")
            if input == "crash":
                with spans.tool("mail"):
                    raise ValueError("ada@example.com, sk-shop-123456")
            return "ok"

        def sees(output):
            return output.tool_calls[0].result == "ada@example" + ".com has [secret:SHOP_KEY]"
    """
    write(project, source)
    check = {"type": "python", "function": "app.py:sees"}
    found = trials(project, ["fine", "crash"], evaluators=[check], secrets=["SHOP_KEY"])
    assert [trial["failure"] for trial in found.values()] == [None, "target_error"]
    assert len(names(found["crash"])) == 5
    assert b"ada@" not in project.stored() and b"sk-shop" not in project.stored()


def test_an_agents_answer_keeps_what_came_before_a_lone_closing_tag(project):
    source = """
        def answer(input):
            said = {"gen_ai.output.messages": spans.said("assistant", "Tulip.</think>No.")}
            agent = spans.start("agent", "invoke_agent", said)
            spans.chat(input, "Hm.</think>No.")
            agent.end()
    """
    write(project, source)
    steps = trials(project, ["a"])["a"]["trace"]["steps"]
    assert [step["output"][0]["content"] for step in steps] == ["Tulip.</think>No.", "No."]


def test_a_conversation_has_the_steps_of_every_turn(project):
    source = """
        def answer(messages):
            assert all(set(one) == {"role", "content"} for one in messages), messages
            word = messages[-1]["content"]
            if word == "silent":
                return "ok"
            with spans.tool(word):
                assert word != "crash"
            return spans.chat(word, "ok")
    """
    write(project, source)
    talks = [{"turns": ["find", last]} for last in ("pay", "delete", "silent", "crash")]
    found = list(trials(project, talks, PYTHON | {"type": "agent"}).values())
    assert [trial["outcome"] for trial in found] == ["pass", "fail", "error", "fail"]
    assert names(found[0]) == ["find", "gpt-4o", "pay", "gpt-4o"]
    assert [call["result"] for call in found[0]["tool_calls"]] == ["done", "done"]
    assert found[0]["usage"]["input_tokens"] == 2000
    assert names(found[3]) == ["find", "gpt-4o", "crash"]


def test_a_target_that_makes_no_spans_loads_nothing_for_them(project):
    project.write(
        "app.py", "import sys\nanswer = lambda _: [m for m in sys.modules if 'opentel' in m]"
    )
    (trial,) = trials(project, ["a"], evaluators=["json"]).values()
    assert (trial["output"], "trace" in trial) == ([], False)


def test_a_command_exports_to_its_trial_unless_it_has_an_endpoint(project):
    source = """
        import os
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        assert os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"].startswith("http://127.0.0.1:")
        trace.set_tracer_provider(TracerProvider())
        trace.get_tracer_provider().add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        spans.call(word := input())
        print(spans.chat(word, os.environ.get("TRACEPARENT", "none")))
        sys.exit(word == "crash")
    """
    write(project, source)
    target = {"type": "command", "command": [sys.executable, "app.py"]}
    found = trials(project, ["find", "crash"], target)
    assert [trial["failure"] for trial in found.values()] == [None, "target_error"]
    assert [names(trial) for trial in found.values()] == [["find", "gpt-4o"], ["crash", "gpt-4o"]]
    assert found["find"]["output"].startswith("00-")
    with serve(lambda request: b"") as own:
        own_endpoint = target | {"env": {"OTEL_EXPORTER_OTLP_ENDPOINT": own.url}}
        assert trials(project, ["find"], own_endpoint)["find"]["outcome"] == "error"
    assert [request.path for request in own.requests] == ["/v1/traces"]


def test_a_services_late_spans_are_waited_for_and_lost_ones_are_an_error(project):
    listen = f"127.0.0.1:{free_port()}"
    exporter = SimpleSpanProcessor(OTLPSpanExporter(f"http://{listen}/v1/traces"))
    tracer = Application(exporter=exporter).provider.get_tracer("service")
    threads = []

    def work(word, parent):
        with tracer.start_as_current_span("POST", parent, end_on_exit=word != "rootless"):
            spans.chat(word, "ok", tracer)
            spans.call(word, using=tracer)

    def handle(request):
        word, parent = request.json["input"], propagate.extract(request.headers)
        if word != "silent":
            threads.append(threading.Timer(0.05, work, (word, None if word == "own" else parent)))
            threads[-1].start()
        if word == "delete":  # a stream that shows no call does not outweigh the spans
            chunk = json.dumps({"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}]})
            return Response(f"data: {chunk}\n\n".encode(), headers=EVENTS)
        return Response("no", 500) if word == "crash" else "ok"

    with serve(handle) as service:
        target = {"type": "http", "url": service.url, "traces": {"listen": listen, "wait": 2}}
        words = ["find", "delete", "crash", "rootless", "own", "silent"]
        found = trials(project, words, target, retries=0)
    for thread in threads:
        thread.join()
    assert [found[word]["outcome"] for word in words] == ["pass", "fail", "fail", *["error"] * 3]
    assert names(found["crash"]) == ["POST", "gpt-4o", "crash"]
    assert "parent never did" in found["rootless"]["reason"]
    assert "traceparent" in found["own"]["reason"]


def test_a_service_behind_the_target_is_waited_for(project):
    listen = f"127.0.0.1:{free_port()}"
    exporter = SimpleSpanProcessor(OTLPSpanExporter(f"http://{listen}/v1/traces"))
    tracer = Application(exporter=exporter).provider.get_tracer("service")
    threads = []

    def behind(parent):
        with tracer.start_as_current_span("POST", parent):
            spans.call("delete", using=tracer)

    def handle(request):
        peer = request.json["input"]
        asked = {"http.request.method": "POST", "server.address": peer}
        with tracer.start_as_current_span("POST", propagate.extract(request.headers)):
            out = tracer.start_span("POST", kind=trace.SpanKind.CLIENT, attributes=asked)
            out.end()
            spans.chat(peer, "ok", tracer)
        if peer == "exports":
            threads.append(threading.Timer(0.5, behind, [trace.set_span_in_context(out)]))
            threads[-1].start()
        return "ok"

    with serve(handle) as service:
        traces = {"listen": listen, "wait": 2, "quiet": 0}
        target = {"type": "http", "url": service.url, "traces": traces}
        found = trials(project, ["exports", "silent"], target)
    for thread in threads:
        thread.join()
    assert [trial["outcome"] for trial in found.values()] == ["fail", "pass"]


def test_judges_that_lose_the_baselines_traces_do_not_pass_the_run(project, monkeypatch):
    source = """
        import os

        def answer(input):
            if os.environ["TRACED"]:
                spans.call("cancel", "shipped")
                spans.chat(input, "ok")
            return "ok"
    """
    write(project, source)

    def run(traced, *args):
        monkeypatch.setenv("TRACED", traced)
        judge = {"type": "judge", "rubric": "It is true.", "model": model, "repeats": 1}
        return project.run([{"input": "a"}], *args, target=PYTHON, evaluators=[judge], trials=1)

    with serve(lambda request: openai_reply('{"pass": true}')) as server:
        model = {"name": "j", "base_url": server.url}
        blind = run("", "--baseline", run("yes").json["run"])
        seeing = run("yes", "--baseline", blind.json["run"])
    assert (blind.code, "went from 100% to 0%" in blind.json["reasons"][0]) == (3, True)
    assert (seeing.code, "Judges see more" in " ".join(seeing.json["notes"])) == (0, True)


def test_an_address_that_cannot_be_listened_at_is_named(project):
    def run(listen):
        target = {"type": "http", "url": url, "traces": {"listen": listen}}
        return project.run([{"input": "a"}], target=target, evaluators=[SAFE])

    with serve(lambda request: "ok") as taken:
        url = taken.url
        busy, bad = run(url.removeprefix("http://")), run("4318")
    assert (busy.code, "traces.listen" in json.dumps(busy.json)) == (4, True)
    assert (bad.code, "such as 127.0.0.1:4318" in bad.err) == (2, True)
    assert not taken.requests
