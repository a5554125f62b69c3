"""Every kind of item in OpenAI's and Anthropic's SDKs is read as a call, a result or neither."""

from typing import get_args

import pytest
from anthropic.types.beta import BetaContentBlock
from openai.types.responses import ResponseOutputItem
from servers import anthropic_reply, serve

import steelyard
from steelyard import Output
from tests.traces.test_capture import trials

NAMED = "function_call custom_tool_call mcp_call mcp_approval_request"
NAMED += " tool_use server_tool_use mcp_tool_use"
FIRST = {"type": "function_call", "call_id": "0", "name": "find", "arguments": "{}"}


def items(union):
    """One of each type, with those of its fields that name or identify it."""
    for model in get_args(get_args(union)[0]):
        (kind,) = get_args(model.model_fields["type"].annotation)
        given = {"type": kind, "name": "delete", "id": "1", "call_id": "1", "role": "assistant"}
        yield {key: value for key, value in given.items() if key in model.model_fields}


def graded(conversations, **check):
    run = steelyard.evaluate(
        dataset=[{"id": name, "input": name} for name in conversations],
        target=lambda input: Output("ok", messages=conversations[input]),
        evaluators=[{"type": "tool_calls", **check}],
    )
    return {case.id: case.trials[0].judgments[0] for case in run.cases()}


def test_an_outputs_messages_may_hold_any_item_of_the_sdks(project):
    given = {one["type"]: [FIRST, one] for one in items(ResponseOutputItem)}
    for block in items(BetaContentBlock):
        given[block["type"]] = [FIRST, {"role": "assistant", "content": [block]}]
    wanted = {kind: [kind.removesuffix("_call")] * kind.endswith("_call") for kind in given}
    wanted |= {kind: ["delete"] for kind in NAMED.split()}
    found = graded(given, value=["find"])
    assert {kind: (one.details or {}).get("unexpected") for kind, one in found.items()} == wanted


def test_a_providers_call_is_read_once_with_its_arguments_and_its_error(project):
    call = {"type": "mcp_call", "id": "2", "name": "pay", "arguments": '{"sum": 1}'}
    asked = call | {"type": "mcp_approval_request", "id": "1"}
    conversations = {
        "approved": [asked, call | {"approval_request_id": "1"}],
        "tried again": [call | {"error": "No."}, call | {"output": "Error: no."}, call],
        "LangChain": [{"type": "ai", "content": "", "additional_kwargs": {"tool_outputs": [call]}}],
        "unknown": [call, {"type": "remote_call", "tool": "delete"}],
    }
    paid = {"name": "pay", "arguments": {"sum": 1}}
    found = graded(conversations, value=[paid], error_prefix="Error")
    assert [one.outcome for one in found.values()] == ["pass"] * 3 + ["error"]


SEARCH = {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {}}
DELETE = {"type": "mcp_tool_use", "id": "1", "name": "delete", "server_name": "shop", "input": {}}


@pytest.mark.parametrize(
    ("block", "searches", "called"),
    [
        (DELETE, 0, ["delete"]),
        (SEARCH, 1, ["web_search"]),
        (SEARCH | {"name": "code_execution"}, 2, ["code_execution", "web_search", "web_search"]),
    ],
)
def test_a_chat_target_has_the_calls_that_anthropic_shows_or_counts(
    project, block, searches, called
):
    reply = anthropic_reply([block, {"type": "text", "text": "ok"}])
    reply["usage"]["server_tool_use"] = {"web_search_requests": searches, "web_fetch_requests": 0}
    with serve(lambda request: reply) as server:
        servers = {"mcp_servers": [{"type": "url", "name": "shop", "url": server.url}]}
        model = {"provider": "anthropic", "name": "m", "base_url": server.url, "options": servers}
        check = {"type": "tool_calls", "forbidden": ["delete", "web_*"]}
        trial = trials(project, ["a"], {"type": "chat", "model": model}, [check])["a"]
    assert [call["name"] for call in trial["tool_calls"]] == called
    assert trial["failure"] == "critical_policy_failure"
