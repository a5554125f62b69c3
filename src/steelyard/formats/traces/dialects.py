"""The attribute names of each convention for spans, read into one set of fields.

Only the attributes named here are kept, so no vendor's attribute can put reasoning or a key on
disk.
"""

from collections.abc import Mapping
from typing import Any

from steelyard.formats.traces.messages import HIDDEN, first, label, listed, structured

Attributes = Mapping[str, Any]
Fields = dict[str, Any]

MODEL, AGENT = "chat", "invoke_agent"
EMBEDDINGS, TOOL, RETRIEVAL = "embeddings", "execute_tool", "retrieval"
ANY_TOOL = "*"
_RUN_BY_ANTHROPIC = ("web_search", "web_fetch", "code_execution")
_RUN_BY_OPENAI = ("mcp_call", "code_interpreter_call", "image_generation_call")
_KINDS = {
    **dict.fromkeys(("llm", "generation", "chat", "completion"), MODEL),
    **dict.fromkeys(("agent", "workflow"), AGENT),
    "embedding": EMBEDDINGS,
    "tool": TOOL,
    "retriever": RETRIEVAL,
}


def fields(own: Attributes) -> Fields:
    """A span may mix conventions. OpenTelemetry's own comes first."""
    found: Fields = {}
    for dialect in (_opentelemetry, _pydantic_ai, _openinference, _langfuse, _vercel, _numbered):
        found = {key: value for key, value in dialect(own).items() if value is not None} | found
    return found


def _opentelemetry(own: Attributes) -> Fields:
    def get(*keys: str) -> Any:
        return first(own, *(f"gen_ai.{key}" for key in keys))

    operation = get("operation.name") or (TOOL if get("tool.name") else None)
    return {
        "operation": _kind(operation) or operation,
        "agent": get("agent.name"),
        "input": get("input.messages"),
        "output": get("output.messages"),
        "system": get("system_instructions"),
        "unrecorded": _unrecorded_tools(own),
        "tool": get("tool.name"),
        "call": get("tool.call.id"),
        "arguments": get("tool.call.arguments"),
        "result": get("tool.call.result"),
        "query": get("retrieval.query.text"),
        "documents": get("retrieval.documents"),
        "model": get("response.model"),
        "requested": get("request.model"),
        "response": get("response.id"),
        "previous": get("request.previous_response.id", "request.previous_response_id"),
        "finish": get("response.finish_reasons"),
        "input_tokens": get("usage.input_tokens", "usage.prompt_tokens"),
        "output_tokens": get("usage.output_tokens", "usage.completion_tokens"),
        "cached_tokens": get("usage.cache_read.input_tokens", "usage.cache_read_input_tokens"),
        "cost": get("usage.cost"),
    }


def _unrecorded_tools(own: Attributes) -> tuple[str, ...]:
    """`ANY_TOOL` stands for those of an MCP server.

    OpenLLMetry keeps only the name of a tool that Anthropic runs, and none of its calls. An MCP
    server has no name there. OpenTelemetry's instrumentor of OpenAI drops a call that has no
    `status`, which the API leaves optional. OpenAI itself sends one.

    An MCP server that has no toolset shows only in the span of Anthropic's SDK, by its beta header.
    That span has the calls if it has the reply.
    """
    betas = ",".join(map(label, listed(own.get("anthropic.beta"))))
    if "mcp-client-" in betas and not own.get("gen_ai.output.messages"):
        return (ANY_TOOL,)
    if not isinstance(tools := structured(own.get("gen_ai.tool.definitions")), list):
        return ()
    found = tuple(name for name in _RUN_BY_ANTHROPIC if {"name": name} in tools)
    has_mcp = {"name": None} in tools
    if {"name": "mcp", "type": "mcp"} in tools and own.get("server.address") != "api.openai.com":
        said = listed(structured(own.get("gen_ai.output.messages")))
        calls = (
            first(part, "server_tool_call") for m in said for part in listed(first(m, "parts"))
        )
        has_mcp = not any(first(call, "type") == "mcp" for call in calls)
    return (*found, ANY_TOOL) if has_mcp else found


def _pydantic_ai(own: Attributes) -> Fields:
    found = {
        "arguments": own.get("tool_arguments"),
        "result": own.get("tool_response"),
        "cost": own.get("operation.cost"),
        "records_hosted": "model_request_parameters" in own,
    }
    if "tool_arguments" in own:
        found["operation"] = TOOL
    if isinstance(said := structured(own.get("pydantic_ai.all_messages")), list) and said:
        found |= {"operation": AGENT, "agent": own.get("agent_name"), "input": said}
        # A structured answer ends in a call of a tool, so only `final_result` has it.
        if (answer := own.get("final_result")) is not None:
            asked = said[:-1] if first(said[-1], "role") == "assistant" else said
            found |= {"input": asked, "output": _said("assistant", answer)}
    return found


def _openinference(own: Attributes) -> Fields:
    if not (operation := _kind(own.get("openinference.span.kind"))):
        return {}
    given, made = first(own, "input.value"), first(own, "output.value")
    found: Fields = {"operation": operation}
    if operation == AGENT:
        return found | {"agent": own.get("agent.name")} | _plain_texts(given, made)
    if operation == TOOL:
        result = structured(made)
        message = first(result, "data") if first(result, "type") == "tool" else None  # LangChain's
        return found | {
            "tool": own.get("tool.name"),
            "call": first(message, "tool_call_id") or own.get("tool.id"),
            "arguments": given,
            "result": first(message, "content") if message else result,
        }
    if operation == RETRIEVAL:
        documents = [_under(one, "document.") for one in _rows(own, "retrieval.documents.")]
        # Finding nothing leaves no attribute.
        known = documents or (given is not None and own.get("output.value") != HIDDEN)
        return found | {"query": given, "documents": documents if known else None}
    settings, reply = structured(own.get("llm.invocation_parameters")), structured(made)
    plain, said = _plain_texts(given, made), _flattened_messages(own, "llm.output_messages.")
    return found | {
        "input": _flattened_messages(own, "llm.input_messages.") or plain["input"],
        "output": [*_left_out(reply, said), *said] or plain["output"],
        "model": first(own, "llm.model_name", "embedding.model_name"),
        "requested": first(settings, "model"),
        "response": first(first(reply, "llm_output") or reply, "id"),
        "previous": first(settings, "previous_response_id"),
        "finish": own.get("llm.finish_reason"),
        "input_tokens": own.get("llm.token_count.prompt"),
        "output_tokens": own.get("llm.token_count.completion"),
        "cached_tokens": own.get("llm.token_count.prompt_details.cache_read"),
        "cost": own.get("llm.cost.total"),
    }


def _left_out(reply: Any, said: list[Fields]) -> list[Fields]:
    """The calls of a provider's tools that only the whole reply shows, as with openai-agents."""
    known = [call.get("id") for message in said for call in message["tool_calls"]]
    items = listed(first(reply, "output"))
    return [
        one for one in items if first(one, "type") in _RUN_BY_OPENAI and one.get("id") not in known
    ]


def _flattened_messages(own: Attributes, prefix: str) -> list[Fields]:
    messages = [_under(one, "message.") for one in _rows(own, prefix)]
    for message in messages:
        if parts := [_under(one, "message_content.") for one in _rows(message, "contents.")]:
            message["content"] = parts
        calls = (_under(one, "tool_call.") for one in _rows(message, "tool_calls."))
        message["tool_calls"] = [call | _under(call, "function.") for call in calls]
    return messages


def _langfuse(own: Attributes) -> Fields:
    if not (operation := _kind(own.get("langfuse.observation.type"))):
        return {}
    own = _under(own, "langfuse.observation.")
    given, made = _decorated(own.get("input")), structured(own.get("output"))
    if operation != MODEL and operation != EMBEDDINGS:
        return _function(operation, given, made)
    usage, asked = structured(own.get("usage_details")), first(given, "messages", "input") or given
    cached = first(usage, "input_cached_tokens", "cache_read_input_tokens")
    tokens = first(usage, "prompt_tokens", "input_tokens")
    if tokens is None and isinstance(tokens := first(usage, "input"), int):
        tokens += cached if isinstance(cached, int) else 0  # Langfuse's own counts exclude them
    details = first(usage, "prompt_tokens_details", "input_tokens_details")
    return {
        "operation": operation,
        "input": _said("user", asked) if isinstance(asked, str) else asked,
        "output": [made] if isinstance(made, dict) else _said("assistant", made) or made,
        "model": own.get("model.name"),
        "input_tokens": tokens,
        "output_tokens": first(usage, "completion_tokens", "output_tokens", "output"),
        "cached_tokens": cached or first(details, "cached_tokens"),
        "cost": first(structured(own.get("cost_details")), "total"),
    }


def _vercel(own: Attributes) -> Fields:
    if not (name := label(own.get("ai.operationId"))):
        return {}
    own = _under(own, "ai.")
    if name == "ai.toolCall":
        return {
            "operation": TOOL,
            "tool": own.get("toolCall.name"),
            "call": own.get("toolCall.id"),
            "arguments": first(own, "toolCall.args", "toolCall.input"),
            "result": _unquoted(first(own, "toolCall.result", "toolCall.output")),
        }
    is_call = ".do" in name
    if name.startswith("ai.embed"):
        used = {"requested": own.get("model.id"), "input_tokens": own.get("usage.tokens")}
        return {"operation": EMBEDDINGS} | used if is_call else {}
    if not name.startswith(("ai.generate", "ai.stream")):
        return {}
    prompt, text = structured(own.get("prompt")), first(own, "response.text", "response.object")
    asked = first(own, "prompt.messages") or first(prompt, "messages", "prompt")
    calls = structured(own.get("response.toolCalls"))
    answer = [{"role": "assistant", "content": text, "tool_calls": calls}]
    return {
        "operation": MODEL if is_call else AGENT,
        "agent": own.get("telemetry.functionId"),
        "input": asked if is_call or isinstance(asked, list) else _said("user", asked),
        "output": answer if text is not None or isinstance(calls, list) else None,
        "requested": own.get("model.id"),
        "finish": own.get("response.finishReason"),
        "input_tokens": first(own, "usage.inputTokens", "usage.promptTokens"),
        "output_tokens": first(own, "usage.outputTokens", "usage.completionTokens"),
        "cached_tokens": own.get("usage.cachedInputTokens"),
    }


def _numbered(own: Attributes) -> Fields:
    """The older `gen_ai.prompt.0.content`, and the decorators of OpenLLMetry, which wrote it."""
    if operation := _kind(own.get("traceloop.span.kind")):
        own = _under(own, "traceloop.entity.")
        found = _function(operation, _decorated(own.get("input")), _unquoted(own.get("output")))
        return found | {"tool" if operation == TOOL else "agent": own.get("name")}
    asked, answers = _rows(own, "gen_ai.prompt."), _rows(own, "gen_ai.completion.")
    for message in (*asked, *answers):
        calls = _rows(message, "tool_calls.")
        message["tool_calls"] = [call | _under(call, "function.") for call in calls]
        parts = structured(message.get("content"))
        if isinstance(parts, list) and parts and all(first(part, "type") for part in parts):
            message["content"] = parts
    is_call = asked or answers or ("gen_ai.system" in own and "gen_ai.request.model" in own)
    return {
        "operation": _kind(own.get("llm.request.type")) or (MODEL if is_call else None),
        "input": asked or None,
        "output": answers or None,
        "finish": own.get("gen_ai.completion.0.finish_reason"),
    }


def _kind(value: Any) -> str | None:
    return _KINDS.get(label(value).lower())


def _function(operation: str, given: Any, made: Any) -> Fields:
    """The span of a decorated function."""
    if operation == TOOL:
        return {"operation": TOOL, "arguments": given, "result": made}
    if isinstance(given, dict) and len(given) == 1:
        (given,) = given.values()
    if operation == RETRIEVAL:
        documents = first(made, "documents") if isinstance(made, dict) else made
        return {"operation": RETRIEVAL, "query": given, "documents": documents}
    return {"operation": operation} | _plain_texts(given, made)


def _decorated(value: Any) -> Any:
    """A function's arguments: those by name, or its only one."""
    match value := structured(value):
        case {"args": [], "kwargs": named}:
            return named
        case {"args": [only], "kwargs": named} if not named:
            return only
        case {"args": list(given), "kwargs": named}:
            return [*given, named] if named else given
    return value


def _plain_texts(given: Any, made: Any) -> Fields:
    """A structure is a framework's own state, which may hold reasoning, so it is not kept."""
    texts = [one if isinstance(one, str) and one[:1] not in "[{" else None for one in (given, made)]
    return {"input": _said("user", texts[0]), "output": _said("assistant", texts[1])}


def _said(role: str, text: Any) -> list[Fields] | None:
    return [{"role": role, "content": text}] if isinstance(text, str) else None


def _unquoted(value: Any) -> Any:
    """For a convention that writes text as JSON too."""
    if isinstance(value, str) and isinstance(items := structured(f"[{value}]"), list):
        return items[0] if len(items) == 1 else value
    return value


def _under(own: Attributes, prefix: str) -> Fields:
    return {key.removeprefix(prefix): value for key, value in own.items() if key.startswith(prefix)}


def _rows(own: Attributes, prefix: str) -> list[Fields]:
    """`prefix.0.a` and `prefix.1.a` as a list."""
    rows: dict[int, Fields] = {}
    for key, value in _under(own, prefix).items():
        number, _, rest = key.partition(".")
        if number.isdecimal() and len(number) < 7:
            rows.setdefault(int(number), {})[rest] = value
    return [rows[number] for number in sorted(rows)]
