"""An application behind a URL."""

from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec.structs import replace

from steelyard.clients.http.endpoint import Endpoint, Request
from steelyard.clients.http.responses import Response, amount, count
from steelyard.clients.http.streams import Reading, Rules, Stream
from steelyard.clients.models.openai import read_tokens
from steelyard.clients.models.replies import field, read_tool_call
from steelyard.clients.traces import without_reasoning
from steelyard.clients.tracing.remote import ServiceTraces, Traces
from steelyard.core.errors import BadInput, CallError
from steelyard.core.plugins import Host, Target
from steelyard.core.values import CALLS_ASSUMED, CALLS_HIDDEN, Case, Output, Usage
from steelyard.formats.paths import JsonPath
from steelyard.formats.templates import TARGET_NAMES, Variables, target_variables
from steelyard.formats.traces.evidence import is_about_ai, unreported, with_evidence

_PATHS = ("output", "tool_calls", "messages", "input_tokens", "output_tokens", "cost")


class Http(Request, Target, kw_only=True):
    """Send each case to a `url` or `connection` in a `body`, and read the reply's `output`.

    **The request.** `${input}`, `${input.key}` and `{{ input }}` are placeholders. They may go in
    the URL's path and query, never in its host. There they are percent-encoded, and a path segment
    of `.` or `..` is refused. In `query`, a list repeats its name and a null is left out. A header
    with a line break is refused. With no `body`, the case is sent as JSON.

    A body that is a mapping, a list or JSON text is sent as JSON, and a placeholder that stands
    alone keeps its value's type. With `Content-Type: application/x-www-form-urlencoded`, a mapping
    is a form. Other text is sent as it is, so escape values in XML: `{{ input | e }}`.

    **The reply** is JSON if its `Content-Type` says so, and otherwise text. A path that can match
    several values gives a list; tokens and costs are summed. If `output` matches nothing, the case
    fails. Tool calls are in OpenAI's or Anthropic's shape, or `{name, arguments}`.

    **Streams.** A reply of type `text/event-stream` is read as OpenAI-style deltas, unless `stream`
    says otherwise. The paths look in every chunk. `tool_calls` and `messages` gather all that they
    find, so each chunk must hold only new ones. `output`, tokens and cost come from the last chunk
    that has them. `timeout` and the size limit cover the whole stream, and reading stops at `done`.
    `details.first_token` is the seconds to the first text or tool call. An agent may leave its tool
    calls out of its deltas. So if no reply of a run shows one, a verdict that rests on them makes
    the run at best REVIEW, unless `traces` or `sparse_trace` is set. With `traces`, the calls that
    only the spans show are added.

    **Credentials** that are typed into the experiment are treated as secrets. They are known by:

    - `user:password@` in the URL, which is sent as Basic authentication;
    - a header's or parameter's name that ends in `authorization`, `auth`, `key`, `token`, `secret`,
      `password`, `cookie`, `sig`, `signature` or `credential`, but not `sort_key`, `page_token`,
      `Idempotency-Key` and the like;
    - a query value of 12 characters or more under `code`, `appid`, `jwt`, `sas`, `ticket`, `pass`,
      `accesskey` and the like;
    - a name in the body that ends in `api_key`, `access_token`, `secret`, `password` and the like.
    """

    display_name = "HTTP endpoint"

    stream: Stream | bool | None = None
    """Whether the reply is a stream of events, and how to read them."""
    sparse_trace: bool = False
    """A reply in which the trace's path finds nothing, or a stream with no tool call, made none."""
    output: str | None = None
    """A path to the answer in the reply, as in $.answer. By default the whole reply."""
    tool_calls: str | None = None
    """A path to the tool calls in the reply."""
    messages: str | None = None
    """A path to the conversation in the reply."""
    input_tokens: str | None = None
    """A path to the count of tokens read."""
    output_tokens: str | None = None
    """A path to the count of tokens written."""
    cost: str | None = None
    """A path to the cost, in US dollars."""
    traces: Traces | bool = False
    """Send a `traceparent`, and receive the service's OpenTelemetry spans as the trial's trace."""

    names: ClassVar[tuple[str, ...]] = TARGET_NAMES
    needs_admin = False
    runs_elsewhere = True

    def prepare(self, host: Host) -> None:
        self._endpoint = Endpoint(self, host, self.names)
        plain = self.stream is False
        self._rules = None if plain else Rules(self.stream, has_output=bool(self.output))
        sources = {option: getattr(self, option) for option in _PATHS}
        if isinstance(self.stream, Stream) and self.stream.call:
            sources["tool_calls"] = self.tool_calls or "$"
        self._paths = {option: JsonPath(s, option) for option, s in sources.items() if s}
        self._traced = "tool_calls" in self._paths or "messages" in self._paths
        if self.sparse_trace and not (self._traced or (self._rules and self._rules.openai)):
            message = "this needs a path in `tool_calls` or `messages`, or an OpenAI-style stream."
            raise BadInput(message, "sparse_trace")
        self._given: set[str] = set()
        options = Traces() if self.traces is True else self.traces
        self._spans = ServiceTraces(options, host) if options else None

    def check(self, case: Case) -> None:
        variables = target_variables(case.input, case.context)
        self._given.update(variables)
        self._endpoint.check(variables)

    def ready(self) -> Sequence[str]:
        unsent = (n for n in TARGET_NAMES if n in self._given and not self._endpoint.reads(n))
        return [
            f"The cases have `{name}`, but the target's request never uses it." for name in unsent
        ]

    def fingerprint(self) -> Any:
        return self._endpoint.fingerprint()

    def facts(self) -> dict[str, Any]:
        return self._endpoint.facts()

    async def __call__(self, input: Any, context: Any) -> Output:
        output, _ = await self.ask(target_variables(input, context))
        return with_evidence(output)

    async def late_tools(self) -> Sequence[str]:
        return await self._spans.late_tools() if self._spans else ()

    def late_tools_so_far(self) -> Sequence[str]:
        return self._spans.late.names() if self._spans else ()

    async def ask(
        self, variables: Variables, *, stateful: bool = False
    ) -> tuple[Output, list[Any]]:
        """The output, and the JSON that it was read from: a stream's chunks, or the one reply."""
        if not self._spans:
            return await self._send(variables, stateful, None)
        documents: list[Any] = []

        async def send(traceparent: str) -> Output:
            output, documents[:] = await self._send(variables, stateful, traceparent)
            return output

        output = await self._spans.around(send, variables.get("messages", variables.get("input")))
        if "finish" in output.details and not (self._traced or self.sparse_trace):
            output = _with_traced_calls(output)
        return replace(output, usage=self._priced(output.usage or Usage())), documents

    async def _send(
        self, variables: Variables, stateful: bool, traceparent: str | None
    ) -> tuple[Output, list[Any]]:
        reading = Reading(self._rules) if self._rules else None
        response = await self._endpoint.call(
            variables, reading, stateful=stateful, traceparent=traceparent
        )
        if reading and reading.begun:
            return self._streamed(reading, response), reading.chunks
        if not self._paths:
            content = response.content()
            return Output(content, usage=Usage(response.latency)), [content]
        reply = response.json()
        path = self._paths.get("output")
        value = response.required(path, reply) if path else reply
        return self._output(value, [reply], [reply], response), [reply]

    def _streamed(self, reading: Reading, response: Response) -> Output:
        value: Any
        value, calls = reading.finish()
        if path := self._paths.get("output"):
            found = [values for chunk in reading.chunks if (values := path.find(chunk))]
            value = (found[-1][0] if path.singular else found[-1]) if found else None
        if value is None:
            option = "`output`" if path else "`stream.text`"
            raise CallError(f"no chunk of the stream has the answer. Check {option}.")
        output = self._output(value, reading.chunks, reading.call_chunks, response)
        details: dict[str, Any] = {}
        if reading.first_token is not None:
            details["first_token"] = reading.first_token - response.started
        usage = output.usage or Usage()
        if deltas := reading.deltas:
            details["finish"] = deltas.finish
            tokens, cost = read_tokens(deltas.usage), amount(field(deltas.usage, "cost"))
            stated = {"input_tokens": tokens.input, "output_tokens": tokens.output, "cost": cost}
            usage = replace(usage, **{k: v for k, v in stated.items() if k not in self._paths})
        if self._traced:
            calls = output.tool_calls
        elif deltas and deltas.hides_calls:
            calls, details[CALLS_HIDDEN] = None, True
        elif calls == [] and not self.sparse_trace:  # an agent may run its tools out of sight
            if self._spans:
                calls = None
            else:
                details[CALLS_ASSUMED] = True
        return Output(value, output.messages, calls, self._priced(usage), details)

    def _priced(self, usage: Usage) -> Usage:
        """By its connection's price, where the reply gives tokens and no cost."""
        connected, read, written = self._endpoint.connected, usage.input_tokens, usage.output_tokens
        price = connected and connected.connection.price
        if not price or usage.cost is not None or read is None or written is None:
            return usage
        return replace(usage, cost=(read * price["input"] + written * price["output"]) / 1e6)

    def _output(
        self, value: Any, replies: list[Any], calling: list[Any], response: Response
    ) -> Output:
        usage = Usage(
            response.latency,
            count(self._sum("input_tokens", replies)),
            count(self._sum("output_tokens", replies)),
            self._sum("cost", replies),
        )
        messages, calls = self._items("messages", replies), self._items("tool_calls", calling)
        if self.sparse_trace and self._traced and messages is None and calls is None:
            calls = []
        if messages and not all(isinstance(message, dict) for message in messages):
            raise response.unusable(f"{self.messages} holds something that is not a message.")
        try:
            tool_calls = None if calls is None else [read_tool_call(call) for call in calls]
        except TypeError:
            source = self._paths["tool_calls"].source
            raise response.unusable(f"{source} holds a tool call with no name.") from None
        messages = messages and without_reasoning(messages)
        return Output(value, messages, tool_calls, self._priced(usage))

    def _items(self, option: str, replies: list[Any]) -> list[Any] | None:
        """A path that finds nothing gives no trace, so that a mistyped one cannot pass a check."""
        path = self._paths.get(option)
        found = [value for reply in replies for value in path.find(reply)] if path else []
        lists = [value if isinstance(value, list) else [value] for value in found]
        return [item for items in lists for item in items if item is not None] if found else None

    def _sum(self, option: str, replies: list[Any]) -> float | None:
        """A stream's counts are running totals, so the last chunk that has any is the one."""
        each = (self._items(option, [reply]) for reply in reversed(replies))
        items = next(filter(None, each), ()) if option in self._paths else ()
        amounts = [amount(value) for value in items]
        return sum(filter(None, amounts), 0.0) if amounts and None not in amounts else None


def _with_traced_calls(output: Output) -> Output:
    """Deltas may show only some calls, such as those that the client is to make."""
    trace, calls = output.trace, output.tool_calls
    if not (calls and trace and is_about_ai(trace)):
        return output
    return replace(output, tool_calls=calls + unreported(trace, calls) if trace.complete else None)
