"""A chat model and its prompt, as the application."""

from collections.abc import Sequence
from typing import Any

from steelyard.clients.models import chat as models
from steelyard.clients.models.chat import Model
from steelyard.clients.models.replies import assistant_message, field
from steelyard.core.errors import BadInput
from steelyard.core.plugins import Host, Target
from steelyard.core.values import Case, Output, as_text
from steelyard.formats.templates import TARGET_NAMES, Template, target_variables
from steelyard.formats.text import FILE, option_text

Message = dict[str, Any]

_ROLES = ("system", "developer", "user", "assistant", "tool")


class Chat(Target, kw_only=True):
    """Ask a `model` once, with a `system` message and a `prompt`.

    It is sent `system`, then `messages`, then `prompt`. With no `prompt`, the case's input and
    context take its place, unless a template has used them.

    Each text is a template over `input` and `context`. `file://PATH` reads it from a file, whose
    text is part of the target's version. The context goes before the input, between `<context>`
    tags. With a `prompt`, only what the templates name is sent, and the report notes an input or a
    context that none uses. An input that is a list of chat messages is sent as those messages.
    `messages` have the shape of Chat Completions for every provider, and their parts may be
    `image_url` or `file`.

    Its tool calls begin with those that the provider ran itself, such as `web_search`. One that
    Anthropic only counts in its usage, as with `response_inclusion: excluded`, has no arguments.
    `details.finish` is `stop`, `length`, `content_filter`, `refusal`, `tool_calls`, or the
    provider's own word. Hidden reasoning is neither stored nor graded: reasoning fields, thinking
    blocks, Gemini's thoughts, and a `<think>` block that opens the reply. Some chat templates open
    that tag in the prompt. So at the first lone `</think>`, the model is asked one plain question.
    Only if that reply has one too is the text before such a tag dropped. A tag in quotes, in code
    or in mid-sentence ends nothing.
    """

    display_name = "Model and prompt"

    model: str | Model
    """As in openai:MODEL or anthropic:MODEL."""
    prompt: str | None = None
    """The last user message, as in Answer briefly: {{ input }}. By default the case's input."""
    system: str | None = None
    """The system message."""
    messages: list[Message] = []
    """Turns between the system message and the prompt, each with a role and content."""
    tools: list[dict[str, Any]] = []
    """Functions that the model may call, each with a name, description and parameters."""

    needs_admin = False
    runs_elsewhere = True

    def prepare(self, host: Host) -> None:
        self._chat = models.Chat(self.model, host)
        self._host = host
        self._files: dict[str, str] = {}
        self._turns: list[tuple[Message, Template]] = []
        if self.system is not None:
            self._add({"role": "system", "content": self.system}, "system")
        for index, message in enumerate(self.messages):
            if not _is_message(message):
                cure = f"Give it `content`, and a `role` of {', '.join(_ROLES)}."
                raise BadInput(f"this is not a chat message. {cure}", ("messages", index))
            self._add(message, "messages")
        if self.prompt is not None:
            self._add({"role": "user", "content": self.prompt}, "prompt")
        used = {path.partition(".")[0] for _, content in self._turns for path in content.paths}
        self._unused = [name for name in TARGET_NAMES if name not in used]
        self._lost: set[str] = set()
        self._tools = [_as_tool(tool, index) for index, tool in enumerate(self.tools)]
        self._chat.usual_request = {"tools": self._tools} if self._tools else {}

    def check(self, case: Case) -> None:
        variables = target_variables(case.input, case.context)
        for _, content in self._turns:
            content.check(variables)
        if self.prompt is not None:
            self._lost.update(name for name in self._unused if name in variables)

    def ready(self) -> Sequence[str]:
        return [
            f"The cases have `{name}`, but the target's prompt never uses it. Add {{{{ {name} }}}}."
            for name in sorted(self._lost)
        ]

    def fingerprint(self) -> Any:
        return {"model": self._chat.identity(), "files": self._files}

    def models(self) -> list[dict[str, Any]]:
        return [self._chat.settings()]

    def request(self, input: Any, context: Any) -> Any:
        """The model's options too, since its price is in the cost that the cache keeps."""
        return [self._chat.identity(), self.model, self._conversation(input, context), self._tools]

    async def __call__(self, input: Any, context: Any) -> Output:
        messages = self._conversation(input, context)
        reply = await self._chat.complete(messages, tools=self._tools)
        text = await self._chat.shown(reply)
        messages.append(assistant_message(text, reply.tool_calls))
        calls = reply.hosted_calls + reply.tool_calls
        return Output(text, messages, calls, reply.usage, reply.details)

    def _conversation(self, input: Any, context: Any) -> list[Message]:
        variables = target_variables(input, context)
        messages: list[Message] = []
        for message, template in self._turns:
            content = template.render(variables)
            if not isinstance(message.get("content"), str):  # Parts, or none beside tool calls.
                messages.append(message | {"content": _with_text(content)})
            elif message["role"] == "user" and _is_conversation(content):
                messages += content
            else:
                messages.append(message | {"content": as_text(content)})
        if self.prompt is not None:
            return messages
        if "input" in self._unused:
            asked = [{"role": "user", "content": as_text(input)}]
            messages += input if _is_conversation(input) else asked
        if "context" in self._unused and context is not None:
            _insert_context(messages, context)
        return messages

    def _add(self, message: Message, option: str) -> None:
        content = message.get("content")
        if isinstance(content, str) and content.startswith(FILE):
            self._files[content] = content = option_text(content, self._host.folder, option)
        self._turns.append((message, Template(content, TARGET_NAMES, option)))


def _is_message(value: Any) -> bool:
    return field(value, "role") in _ROLES and ("content" in value or "tool_calls" in value)


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_message, value))


def _with_text(parts: Any) -> Any:
    """A template keeps its value's type, but a text part must hold text."""
    if not isinstance(parts, list):
        return parts
    return [p if field(p, "text") is None else p | {"text": as_text(p["text"])} for p in parts]


def _insert_context(messages: list[Message], context: Any) -> None:
    """Before the last question: many servers refuse two user turns in a row."""
    passages = context if isinstance(context, list) else [context]
    text = "<context>\n{}\n</context>\n\n".format("\n\n".join(map(as_text, passages)))
    for index, message in reversed(list(enumerate(messages))):
        if message["role"] == "user":
            content = message.get("content") or ""
            if isinstance(content, list):
                messages[index] = message | {"content": [{"type": "text", "text": text}, *content]}
            else:
                messages[index] = message | {"content": text + as_text(content)}
            return
    messages.append({"role": "user", "content": text})


def _as_tool(tool: dict[str, Any], index: int) -> dict[str, Any]:
    """A function may be written without OpenAI's wrapping. A tool with a `type` is sent as is."""
    if "type" in tool:
        return tool
    function = dict(tool.get("function", tool))
    if not isinstance(function.get("name"), str):
        raise BadInput("a tool needs a `name`, and often `parameters`.", ("tools", index))
    if "input_schema" in function:
        function["parameters"] = function.pop("input_schema")
    return {"type": "function", "function": function}
