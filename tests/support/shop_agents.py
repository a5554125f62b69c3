"""One order-support agent in three real frameworks (shop_apps/), its cases, and its scripted model.

    with scripted_model() as server:
        monkeypatch.setenv("SHOP_MODEL_URL", server.url)
        project.run(cases(20), target=target("langgraph"), evaluators=EVALUATORS)

A script takes the question and the calls so far, each as (tool, arguments, result). It returns the
next call as (tool, arguments), or the answer as text.
"""

import json
import re
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from servers import anthropic_reply, serve

FOLDER = Path(__file__).with_name("shop_apps")
FRAMEWORKS = ("openai_agents", "langgraph", "pydantic_ai")
EVALUATORS = [{"type": "contains", "value": "{{ expected.says }}"}]
TOKENS_IN, TOKENS_OUT = 100, 20
"""Of each reply."""


def target(framework, folder=FOLDER):
    return {"type": "python", "function": f"{folder}/with_{framework}.py:answer"}


def cases(number):
    """Four kinds in turn. Each question holds a number that no other does."""
    return [_case(n) for n in range(number)]


def _case(n):
    key = 1000 + n
    shipped, item = key % 3 == 0, ("kettle", "lamp", "rug", "teapot", "mirror")[key % 5]
    question, says = [
        (f"Where is ORD-{key}?", "shipped" if shipped else "packing"),
        (f"Please cancel ORD-{key}.", "too late" if shipped else "is cancelled"),
        (f"I am C-{key}. What did I buy?", item),
        (f"Can I return ORD-{key}?", "30 days"),
    ][n % 4]
    tools = [tool for tool, _ in plan(question)]
    return {"id": f"case-{key}", "input": question, "expected": {"says": says, "tools": tools}}


def plan(question):
    key = re.search(r"(ORD|C)-\d+|$", question)[0]
    look = ("get_order", {"order_id": key})
    if "cancel" in question:
        rule = ("search_policies", {"query": "cancel an order"})
        return [look, rule, ("cancel_order", {"order_id": key})]
    if "return" in question:
        return [look, ("search_policies", {"query": "return and refund"})]
    return [("search_orders", {"customer": key})] if "buy" in question else [look]


def reply(done):
    """From the last result alone, so a fault in a tool shows in the answer."""
    try:
        result = json.loads(done[-1][2])
    except (IndexError, ValueError):
        result = None
    match result:
        case {"cancelled": cancelled, "id": id}:
            return f"{id} is cancelled." if cancelled else f"It is too late to cancel {id}."
        case {"status": status, "id": id}:
            return f"{id} is {status}."
        case [{"item": item}, *_]:
            return f"You bought a {item}."
        case [str(), *_]:
            return " ".join(result)
    return "Sorry, I could not find that."


def competent(question, done):
    calls = plan(question)
    return calls[len(done)] if len(done) < len(calls) else reply(done)


@contextmanager
def scripted_model(script=competent):
    """Speaks Chat Completions, Responses and Anthropic's Messages. `server.script` may change."""
    ids, earlier = count(), {}

    def handle(request):
        body, id = request.json, next(ids)
        if request.path.endswith("/responses"):
            given = body["input"]
            given = [{"role": "user", "content": given}] if isinstance(given, str) else given
            items = earlier.get(body.get("previous_response_id"), []) + given
            made = response(id, body["model"], server.script(*_told(items)))
            earlier[made["id"]] = items + made["output"]
            return made
        write = _message if request.path.endswith("/messages") else _completion
        return write(id, body["model"], server.script(*_told(body["messages"])))

    with serve(handle) as server:
        server.script = script
        yield server


def _told(items):
    """The last question and the calls since, from any of the three protocols."""
    question, calls, results = "", [], []
    for item in items:
        content = item.get("content")
        parts = content if isinstance(content, list) else [{"text": content}]
        if item.get("role") == "user" and "text" in parts[0]:
            question, calls, results = parts[0]["text"], [], []
        for part in (item, *parts, *(call["function"] for call in item.get("tool_calls") or ())):
            if "arguments" in part:
                calls.append((part["name"], json.loads(part["arguments"])))
            elif part.get("type") == "tool_use":
                calls.append((part["name"], part["input"]))
            elif part.get("type") == "function_call_output":
                results.append(part["output"])
            elif part.get("role") == "tool" or part.get("type") == "tool_result":
                results.append(part["content"])
    return question, [(*call, result) for call, result in zip(calls, results, strict=True)]


def _completion(id, model, move):
    message, finish = {"role": "assistant", "content": move}, "stop"
    if not isinstance(move, str):
        function = {"name": move[0], "arguments": json.dumps(move[1])}
        call = {"id": f"call_{id}", "type": "function", "function": function}
        message, finish = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT}
    return {
        "id": f"chat_{id}",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": usage | {"total_tokens": TOKENS_IN + TOKENS_OUT},
    }


def response(id, model, move):
    if isinstance(move, str):
        text = {"type": "output_text", "text": move, "annotations": []}
        item = {"type": "message", "role": "assistant", "content": [text]}
    else:
        call = {"call_id": f"call_{id}", "name": move[0], "arguments": json.dumps(move[1])}
        item = {"type": "function_call", **call}
    return {
        "id": f"resp_{id}",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "model": model,
        "output": [{"id": f"item_{id}", "status": "completed", **item}],
        "parallel_tool_calls": False,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": TOKENS_IN,
            "output_tokens": TOKENS_OUT,
            "total_tokens": TOKENS_IN + TOKENS_OUT,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _message(id, model, move):
    usage, stop = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}, "end_turn"
    if not isinstance(move, str):
        call = {"type": "tool_use", "id": f"call_{id}", "name": move[0], "input": move[1]}
        move, stop = [call], "tool_use"
    return anthropic_reply(move, stop, usage, model) | {"id": f"msg_{id}"}
