"""A target that holds a multi-turn conversation with an agent."""

from collections.abc import AsyncIterator, Sequence
from contextlib import nullcontext
from typing import Any, Literal
from uuid import uuid4

from steelyard.clients.http.cookies import Cookies, keeping_cookies
from steelyard.clients.traces import Message
from steelyard.core.errors import BadInput, CallError, Stop
from steelyard.core.plugins import Application, Host
from steelyard.core.simulation import SimulationError
from steelyard.core.values import Case, Output
from steelyard.formats.paths import JsonPath
from steelyard.formats.templates import TARGET_NAMES, Variables, target_variables
from steelyard.scenarios.agent.conversation import Conversation
from steelyard.scenarios.agent.script import Script, Turn
from steelyard.scenarios.agent.user import SimulatedUser, Simulation, User
from steelyard.targets.http import Http
from steelyard.targets.python import Python

_CURE = 'Send "{{ messages }}" or "{{ session }}".'


class _Function(Python):
    optional = ("context", "session")


class Agent(Http, kw_only=True):
    """Holds a conversation with an agent at a `url` or `connection`, or in a Python function.
    Each turn sends a `body` and reads the reply's `output`.

    It takes the options of the `http` target. Its templates see `input` (this turn), `messages` (so
    far), `session` (a UUID for each trial) and `context`. With no `body`, all four are sent as
    JSON. A `function` also gets `context` and `session`, if it has parameters of those names. With
    the option `session`, `{{ session }}` is null in the first turn: in a header, write
    `{{ session or '' }}`.

    `messages` holds the agent's replies, and its own messages where it returns them. If it returns
    the whole history, only what follows this turn's question is taken. Tool calls are gathered over
    the turns. Latency, tokens and cost are summed, and `details.turns` has each turn's own.

    Each turn has the experiment's `timeout`, and counts against `calls_per_minute` and `budget`. A
    turn that fails, fails the case. A request that relies on a session is not sent again after a
    dropped connection, since the agent might hear it twice. Each trial has its own cookies, which
    start empty. If the request sends neither `messages` nor `session`, and the agent sets no
    cookie, the run is INVALID.

    A conversation has up to 200 turns, and is stored when it ends. One that was interrupted starts
    again, in a new session. With `replies: last`, only judges see the earlier replies, and a secret
    in one is removed but fails nothing.

    With a `user`, `details.turns` has each `user` message, and `details.ended` is `done` or
    `max_turns`. If the user's model fails, or its reply cannot be read twice, each evaluator has an
    error for that trial, and `--resume` holds those conversations again. Its requests count
    against `budget` and are reported as the evaluators', not as the agent's. The dry run counts
    both sides' turns under the target. A secret that the user says fails the case as a leak.
    """

    display_name = "Multi-turn agent"

    url: str = ""
    """The agent's URL. With a connection, a path after its address."""
    function: Any = None
    """In place of a URL: a Python function of the messages so far, as in agent.py:reply."""
    session: str | None = None
    """The path to the session id in the agent's reply. By default Steelyard generates an id."""
    replies: Literal["all", "last"] = "all"
    """Whether the output is every reply, or only the last."""
    user: str | SimulatedUser | None = None
    """A model that plays the user, as in openai:MODEL. Each case's input is then its goal."""

    names = (*TARGET_NAMES, "messages", "session")

    def prepare(self, host: Host) -> None:
        self._host, self._local, self._needs_cookie = host, None, False
        self._user = None if self.user is None else User(self.user, host)
        remote = bool(self.url or self.connection)
        if remote == (self.function is not None):
            raise BadInput("an agent needs `url` or `function`, and not both.", "url")
        if remote:
            super().prepare(host)
            self._session = JsonPath(self.session, "session") if self.session else None
            self._remembers = self._endpoint.reads("session")
            self._sees_history = self._endpoint.reads("messages")
            if not (self._sees_history or self._endpoint.reads("input")):
                cure = 'Add "{{ input }}" or "{{ messages }}".'
                raise BadInput(f"the request never sends what the user says. {cure}", "body")
            return
        blank = Agent()
        for option in (*Http.__struct_fields__, "session"):
            shared = option in Application.__struct_fields__
            if not shared and getattr(self, option) != getattr(blank, option):
                raise BadInput(f"`{option}` is for an agent with a `url`. Remove it.", option)
        self._local = _Function(function=self.function)
        self._local.prepare(host)

    def check(self, case: Case) -> None:
        # What a simulated user says is not known yet, so its goal stands in for that.
        user = self._user
        brief = user and user.brief(case.input)
        given = [brief.goal] * min(2, user.max_turns(brief)) if user and brief else case.input
        turns = Script.of(given).turns
        if self._local:
            return
        if not self._sees_history:
            if any(len(turn.messages) > 1 for turn in turns):
                message = 'the earlier messages would be lost. Send "{{ messages }}".'
                raise BadInput(message, "body")
            if len(turns) > 1 and not self._remembers:
                self._needs_cookie = True
        if case.context is not None:
            self._given.add("context")
        for turn in turns:
            self._endpoint.check(_variables(turn.input, case.context, turn.messages, "session"))

    def ready(self) -> Sequence[str]:
        if self._local:
            return ()
        cookie = (
            "The request sends neither `messages` nor `session`, so the agent must keep each"
            " conversation under a cookie."
        )
        return [*super().ready(), *[cookie] * self._needs_cookie]

    def fingerprint(self) -> Any:
        own = self._local.fingerprint() if self._local else super().fingerprint()
        return [own, self._user.fingerprint()] if self._user else own

    def facts(self) -> dict[str, Any]:
        own = {} if self._local else super().facts()
        return own | (self._user.facts() if self._user else {})

    def hashes_if_self_contained(self) -> dict[str, str] | None:
        return self._local.hashes_if_self_contained() if self._local else None

    def calls(self, input: Any) -> tuple[int, int]:
        if self._user is None:
            return (count := len(Script.of(input).turns)), count
        brief = self._user.brief(input)
        written = brief.first_message is not None
        return 2 - written, 2 * self._user.max_turns(brief) - written

    async def __call__(self, input: Any, context: Any) -> Output:
        async with self._local.same_process() if self._local else nullcontext():
            with keeping_cookies() as cookies:
                talk = Conversation()
                if self._user is None:
                    script = Script.of(input)
                    count = f" of {len(script.turns)}" if script.scripted else None
                    return await self._converse(talk, _each(script.turns), count, context, cookies)
                simulation = Simulation(self._user, input)
                turns = simulation.turns(talk.replies)
                try:
                    output = await self._converse(talk, turns, "", context, cookies)
                except SimulationError as error:
                    error.details["messages"], error.usage = talk.history, talk.usage()
                    raise
                return simulation.recorded(output, talk.replies)

    async def late_tools(self) -> Sequence[str]:
        return await (self._local.late_tools() if self._local else super().late_tools())

    def late_tools_so_far(self) -> Sequence[str]:
        return self._local.late_tools_so_far() if self._local else super().late_tools_so_far()

    async def _converse(
        self,
        talk: Conversation,
        turns: AsyncIterator[Turn],
        count: str | None,
        context: Any,
        cookies: Cookies,
    ) -> Output:
        """`count` follows the turn's number in an error. It is `None` for a single question."""
        session = None if self.session else str(uuid4())
        documents: list[Any] = []
        async for turn in turns:
            if (number := len(talk.replies) + 1) > 1:
                await self._host.pace()
            talk.say(turn)
            try:
                if self._local:
                    talk.hear(await self._local.ask(talk.history, context=context, session=session))
                    continue
                if number > 1:
                    session = self._next_session(session, documents)
                variables = _variables(turn.input, context, talk.history, session)
                by_cookie = number > 1 and not (self._remembers or self._sees_history)
                if by_cookie and not cookies:
                    raise Stop(f"the agent set no cookie, so it would forget each turn. {_CURE}")
                reply, documents = await self.ask(variables, stateful=self._remembers or by_cookie)
                talk.hear(reply)
            except CallError as error:
                if count is None:
                    raise
                failure = CallError(
                    f"in turn {number}{count}, {error}",
                    details=error.details | {"replies": [reply.value for reply in talk.replies]},
                    usage=talk.usage(),
                )
                failure.trace = talk.trace(error.trace)
                raise failure from None
        values = [reply.value for reply in talk.replies]
        return talk.output(values if count is not None and self.replies == "all" else values[-1])

    def _next_session(self, session: Any, documents: list[Any]) -> Any:
        if self._session is None:
            return session
        found = [id for one in documents for id in self._session.find(one) if id not in (None, "")]
        if not found and session is None:
            raise CallError(f"the reply has no session id at {self._session.source}.")
        return found[-1] if found else session


async def _each(turns: list[Turn]) -> AsyncIterator[Turn]:
    for turn in turns:
        yield turn


def _variables(input: Any, context: Any, messages: list[Message], session: Any) -> Variables:
    """`input` holds only the current turn, so the agent never sees the user's later messages."""
    return target_variables(input, context) | {"messages": messages, "session": session}
