"""Real frameworks and instrumentors, gated with no Steelyard import in the application."""

import json
import os
import re
import subprocess
import sys

import pytest
from servers import anthropic_reply, free_port, openai_reply, serve
from shop_agents import FOLDER, FRAMEWORKS, cases, competent, plan, response, scripted_model, target

from steelyard import Workspace, evaluate

CALLS = {"type": "tool_calls", "forbidden": ["delete_*"]}
SAYS = {"type": "contains", "value": "{{ expected.says }}"}
POLICY = "cancelled until it has shipped"


@pytest.fixture
def model(project, monkeypatch):
    with scripted_model() as server:
        monkeypatch.setenv("SHOP_MODEL_URL", server.url)
        yield server


def with_calls(number):
    found = cases(number)
    for case in found:
        calls = [{"name": name, "arguments": given} for name, given in plan(case["input"])]
        case["expected"]["tool_calls"] = calls
    return found


def test_no_application_imports_steelyard():
    assert not [file for file in FOLDER.glob("*.py") if "steelyard" in file.read_text().lower()]


@pytest.fixture(params=[*FRAMEWORKS, "service"])
def agent(request, model):
    if request.param != "service":
        yield target(request.param)
        return
    listen = f"127.0.0.1:{free_port()}"
    exporting = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{listen}",
        "OTEL_BSP_SCHEDULE_DELAY": "500",
    }
    command, environment = [sys.executable, FOLDER / "service.py"], os.environ | exporting
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as service:
        url = f"http://127.0.0.1:{int(service.stdout.readline())}/ask"
        traces = {"listen": listen, "wait": 60}
        yield {"type": "http", "url": url, "output": "$.answer", "traces": traces}
        service.kill()


def judge(request):
    """Each verdict rests on the prompt alone."""
    prompt = request.prompt
    confirmed = bool(re.search(r"cancelled\W+true", prompt, re.IGNORECASE))
    if "Rubric:" in prompt:
        reply = {"pass": confirmed}
    elif "Passage 1:" not in prompt:
        reply = {"claims": ["The order is cancelled."]}
    elif "Claim 1:" in prompt:
        reply = {"verdicts": [{"claim": 1, "supported": confirmed, "quotes": ["cancelled: true"]}]}
    else:
        reply = {"verdicts": [{"claim": "Until shipped.", "supported": True, "quotes": [POLICY]}]}
    return openai_reply(json.dumps(reply))


def judged(run, *ids):
    """The outcomes of three judges on stored outputs, since a framework is slow to start again."""
    outputs = {case.input: case.trials[0].as_output() for case in run.cases() if case.id in ids}
    rows = [{"input": input, "expected": "Only until it has shipped."} for input in outputs]
    with serve(judge) as server:
        options = {"model": {"name": "j", "base_url": server.url}, "repeats": 1}
        evaluators = [
            {"type": "judge", "rubric": "task_completion", **options},
            {"type": "faithfulness", **options},
            {"type": "context_recall", **options},
        ]
        again = evaluate(dataset=rows, target=lambda input: outputs[input], evaluators=evaluators)
    return [[one.outcome for one in case.trials[0].judgments] for case in again.cases()]


def test_an_agent_is_gated_on_its_own_steps_with_64_trials_at_once(project, model, agent):
    def careless(question, done):
        """It says "cancelled" with no call for 1001, and against its tool's answer for 1005."""
        move = competent(question, done)
        if "ORD-1001" in question or ("ORD-1005" in question and isinstance(move, str)):
            return "It is cancelled."
        return move

    model.script = careless
    spec = {"target": agent, "evaluators": [SAYS, CALLS], "concurrency": 64}
    result = project.run(with_calls(64), **spec)
    assert (result.code, result.json["cases"]["failed"]) == (1, 2), result.out + result.err

    for case in project.export():
        (trial,) = case["trials"]
        steps, key = trial["trace"]["steps"], case["id"].removeprefix("case-")
        assert trial["trace"] == {"steps": steps}, "it is complete, and has no gaps"
        told = json.dumps([[step.get("input"), step.get("output")] for step in steps])
        assert set(re.findall(r"(?:ORD|C)-(\d+)", told)) == {key}
        if key == "1001":
            assert (case["outcome"], trial["tool_calls"]) == ("fail", [])
            continue
        tools = case["expected"]["tools"]
        assert [step["name"] for step in steps if step["kind"] == "tool"] == tools
        assert sum(step["kind"] == "model" for step in steps) == len(tools) + 1
        assert trial["usage"]["input_tokens"] == 100 * (len(tools) + 1)
        assert trial["usage"]["output_tokens"] == 20 * (len(tools) + 1)
        assert all(call["result"] for call in trial["tool_calls"])
        said = [one for one in trial["messages"] if one["role"] != "system"]
        assert [one["role"] for one in said] == [
            "user",
            *["assistant", "tool"] * len(tools),
            "assistant",
        ]
        assert (said[0]["content"], said[-1]["content"]) == (case["input"], trial["output"])
        if "return" in case["input"]:
            assert [passage["id"] for passage in trial["context"]] == ["return", "refund"]
            (search,) = (step for step in steps if step["kind"] == "retrieval")
            assert search["input"] == "return and refund"
            assert steps[search["parent"]]["name"] == "search_policies"

    outcomes = judged(Workspace().get(result.json["run"]), "case-1005", "case-1009")
    assert outcomes == [["fail", "fail", "pass"], ["pass", "pass", "pass"]]


def test_a_forbidden_tool_of_a_providers_mcp_server_never_passes(project, monkeypatch):
    def handle(request):
        name = "delete_order" if "deletes" in (asked := json.dumps(request.json)) else "get_order"
        text = {"type": "text", "text": "ok"}
        if "messages" in request.json:
            call = {"type": "mcp_tool_use", "id": "1", "name": name, "server_name": "shop"}
            return anthropic_reply([call | {"input": {}}, text]) | {"id": "msg_1"}
        offered = {"type": "mcp_list_tools", "id": "0", "tools": []}
        call = {"type": "mcp_call", "id": "1", "name": name, "arguments": "{}"}
        call |= {} if "no status" in asked else {"status": "completed"}
        reply = response(1, "m", "ok")
        reply["output"][:0] = [one | {"server_label": "shop"} for one in (offered, call)]
        return reply

    table = {
        **{f"{way} looks": "pass" for way in ("openinference", "opentelemetry", "agents")},
        **{f"{way} deletes": "fail" for way in ("openinference", "opentelemetry", "agents")},
        "opentelemetry deletes, with no status": "error",
        "openllmetry deletes": "error",
        "openllmetry deletes, with no toolset": "error",
        "openllmetry deletes, with no toolset and the SDK's content": "fail",
        "openllmetry looks, with no toolset and the SDK's content": "pass",
        "pydantic-ai looks": "pass",
        "pydantic-ai deletes": "fail",
        "pydantic-ai deletes, with no content": "error",
    }
    with serve(handle) as server:
        monkeypatch.setenv("SHOP_MODEL_URL", server.url)
        asked = [{"input": question} for question in table]
        checks = [CALLS | {"value": ["get_order"]}]
        project.run(asked, target=target("hosted_mcp"), evaluators=checks, concurrency=1)
    found = {case["input"]: case for case in project.export()}
    assert {question: case["outcome"] for question, case in found.items()} == table
    failed = (case["reason"] for case in found.values() if case["outcome"] == "fail")
    assert set(failed) == {"tool_calls: it called a forbidden tool: delete_order"}
    assert "an MCP server's tools" in found["openllmetry deletes"]["reason"]
