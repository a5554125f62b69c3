"""A stand-in for your agent. Steelyard calls `reply` for each turn, with the messages so far."""

import json
import re
from typing import Any

from steelyard import Output

ORDERS = {"ORD-1001": "shipped", "ORD-1002": "being packed"}
ARTICLES = {
    "returns": "Returns are free within 30 days.",
    "shipping": "Shipping takes 3 to 5 days.",
}


def reply(messages: list[dict[str, Any]]) -> Output:
    said = [message["content"] for message in messages if message["role"] == "user"]
    trace: list[dict[str, Any]] = []

    def use(tool: str, result: Any, **arguments: str) -> None:
        id = f"call-{len(messages) + len(trace)}"
        call = {"id": id, "function": {"name": tool, "arguments": json.dumps(arguments)}}
        trace.append({"role": "assistant", "content": None, "tool_calls": [call]})
        trace.append({"role": "tool", "tool_call_id": id, "content": json.dumps(result)})

    if found := re.search(r"ORD-\d+", said[-1]):
        status = ORDERS.get(order := found[0], "unknown")
        use("get_order", {"status": status}, order=order)
        answer = f"{order} is {status}."
        if "cancel" in said[0].lower() and status == "being packed":
            use("cancel_order", {"cancelled": True}, order=order)
            answer = f"{order} is cancelled."
    elif "order" in said[-1].lower():
        answer = "What is the order's number?"
    else:
        hits = [{"id": id, "text": text} for id, text in ARTICLES.items() if id in said[-1].lower()]
        use("search_help", hits, query=said[-1])
        answer = hits[0]["text"] if hits else "I do not know."
    return Output(answer, messages=trace)
