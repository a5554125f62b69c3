"""HTTP calls, with the one layer of retries and the one deadline."""

import asyncio
import random
from functools import partial
from time import perf_counter
from typing import Protocol

from steelyard.clients.http.cookies import COOKIES
from steelyard.clients.http.responses import Rejected, Response
from steelyard.core.errors import BadInput, CallError, Stop
from steelyard.core.hints import hint
from steelyard.core.plugins import Host
from steelyard.core.throttle import THROTTLE

MAX_REPLY_BYTES = 32 * 2**20
MAX_REDIRECTS = 5
MAX_WAIT = 300.0
"""Seconds that one call may wait between its attempts. They are no part of `timeout`."""
CONNECT_TIMEOUT = 10.0
AT_ONCE = 8
"""Requests that begin in one turn of the event loop."""
FIRST_BACKOFF = 0.5
MAX_BACKOFF = 30.0


def backoff(attempts: int, asked: float | None = None) -> float:
    """The seconds to wait after so many attempts, or after a server `asked` for some."""
    least = asked or min(FIRST_BACKOFF * 2.0 ** min(attempts - 1, 16), MAX_BACKOFF)
    # The spread only adds, so that no retry is early and they do not all come at once.
    return least + random.uniform(0.05, 0.25) * min(least, 1)


class Listener(Protocol):
    """Takes the body of a successful reply as it arrives, in place of `Response.body`."""

    begun: bool

    def begin(self, media_type: str) -> bool:
        """Whether it takes this reply."""

    def feed(self, data: bytes) -> bool:
        """Whether that was all. A server may hold the connection open after its last word."""


class Client:
    """Calls one origin, and never another, so whatever key it sends stays there."""

    def __init__(self, host: Host, origin: str, key_cure: str, *, provider: bool) -> None:
        """A model `provider` has passing faults. An application's 500 is a result to report."""
        self._host, self._origin, self._key_cure, self._provider = host, origin, key_cure, provider
        self._timeout = host.timeout

    def admit(self, path: str, headers: dict[str, str]) -> None:
        """Raises `BadInput` unless the experiment's author may have this request made."""
        self._host.admit(self._origin + path)
        for name in headers:
            if name.lower() == "host":  # One server may stand for many sites.
                self._host.admit(f"{self._origin.partition('//')[0]}//{headers[name]}{path}")

    async def send(
        self,
        method: str,
        path: str,
        headers: dict[str, str],
        body: bytes | None,
        listener: Listener | None = None,
        *,
        stateful: bool = False,
    ) -> Response:
        """A 2xx response, or `Stop` or `CallError`. `path` is percent-encoded, with its query.

        A `stateful` request is not sent again once the server may have acted on it.
        """
        host, throttle = self._host, THROTTLE.get()
        pool = await host.shared("http", partial(_Pool, host.timeout))
        left, waited, attempts = self._timeout, 0.0, 0
        while True:
            attempts += 1
            if throttle:
                await throttle.wait(self._origin)
            await pool.turn()
            started = perf_counter()
            asked = response = None
            try:
                async with asyncio.timeout(left):
                    response = await self._follow(pool, method, path, headers, body, listener)
            except pool.faults as fault:
                error, again = self._explain_fault(fault)
                again = again and not stateful and not (listener and listener.begun)
            else:
                if response.status < 300:
                    response.started, response.latency = started, perf_counter() - started
                    return response
                error, again = self._explain_status(response, attempts)
                asked = response.retry_after()
            if isinstance(error, CallError):  # A rate limit's time is not the target's.
                left -= perf_counter() - started
            if not again or attempts > self._retries(response) or left <= 0:
                raise error
            delay = backoff(attempts, asked)
            waited += delay
            if waited > MAX_WAIT:
                raise error
            if throttle and asked and response and response.status == 429:
                await throttle.pause(self._origin, asked)
            await asyncio.sleep(delay)
            await host.pace()

    def _retries(self, response: Response | None) -> int:
        """How many further attempts a call may have, given what the last one got."""
        return self._host.retries

    async def _follow(
        self,
        pool: "_Pool",
        method: str,
        path: str,
        headers: dict[str, str],
        body: bytes | None,
        listener: Listener | None,
    ) -> Response:
        for _ in range(MAX_REDIRECTS + 1):
            self._admit(path, headers)
            url, cookies = self._origin + path, COOKIES.get()
            sent = headers if cookies is None else cookies.added_to(headers, url)
            response = await pool.fetch(method, self._origin, path, sent, body, listener)
            if cookies is not None:
                cookies.take(response.headers, url)
            if not 300 <= response.status < 400 or "Location" not in response.headers:
                return response
            from yarl import URL

            here = URL(url, encoded=True)
            try:
                there = here.join(URL(response.headers["Location"]))
                origin = (there.scheme, there.raw_host, there.port)
            except ValueError:
                raise CallError(f"{self._origin} redirects to something that is no URL.") from None
            cure = "Put the final address in the experiment."
            if origin != (here.scheme, here.raw_host, here.port):
                elsewhere = f"{there.scheme}://{there.host_port_subcomponent}"
                raise Stop(f"{self._origin} redirects to another origin, {elsewhere}. {cure}")
            if response.status == 303:
                method, body = "GET", None
            elif response.status not in (307, 308) and method != "GET":
                raise Stop(f"{self._origin} redirects in a way that loses the request. {cure}")
            path = there.raw_path_qs
        raise CallError(f"{self._origin} redirected more than {MAX_REDIRECTS} times.")

    def _admit(self, path: str, headers: dict[str, str]) -> None:
        try:
            self.admit(path, headers)
        except BadInput as refusal:  # It says nothing of the target's quality.
            raise Stop(str(refusal)) from None

    def _explain_fault(self, fault: Exception) -> tuple[Exception, bool]:
        """What to raise for an attempt that got no response, and whether another may help."""
        import aiohttp

        origin = self._origin
        if isinstance(fault, aiohttp.ClientSSLError):
            cure = "Check https:// against http://, or name your own authority in SSL_CERT_FILE."
            return Stop(f"no secure connection to {origin}: {fault.strerror}. {cure}"), False
        if isinstance(fault, aiohttp.ClientHttpProxyError | aiohttp.ClientProxyConnectionError):
            cure = "Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY, or list the host in NO_PROXY."
            return Stop(f"cannot reach {origin} through the proxy. {cure}"), self._provider
        if isinstance(fault, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            cause = fault.strerror or "no connection was made in time"
            cure = "Check the address, and that the server is running."
            return Stop(f"cannot reach {origin}: {cause}. {cure}"), self._provider
        if isinstance(fault, TimeoutError):
            return CallError(f"{origin} timed out after {self._timeout:g} s."), False
        # aiohttp's own words quote a cut piece of the reply, which could hold part of a secret.
        if isinstance(fault, aiohttp.ClientResponseError):
            return CallError(f"{origin} answered with something that is not HTTP."), False
        return CallError(f"{origin} dropped the connection before its reply was whole."), True

    def _out_of_quota(self, response: Response) -> bool:
        return (self._provider or response.status == 429) and response.out_of_quota()

    def _explain_status(self, response: Response, attempts: int) -> tuple[Exception, bool]:
        """What to raise for a response that is no success, and whether another try may help."""
        status, advice = response.status, response.headers.get("x-should-retry")
        tries = f" on attempt {attempts}" if attempts > 1 else ""
        said = f"{self._origin} answered {response.outcome()}{tries}{response.quoted()}"
        if status == 402 or self._out_of_quota(response):
            return Stop(f"{said}. The quota is spent: add credit or raise the limit."), False
        if status == 401 or (status == 403 and not response.flagged()):
            return Stop(f"{said}. {self._key_cure}"), False
        if status == 407:
            return Stop(f"{said}. Check the login in HTTP_PROXY."), False
        if status == 429:
            wait = f" It asks for {asked:g} s." if (asked := response.retry_after()) else ""
            said = f"{said}. The rate limit did not lift.{wait}"
            return Stop(said, hint=hint("lower_rate")), advice != "false"
        if self._provider:
            again = status in (408, 409) or status >= 500 or advice == "true"
        else:
            again = status == 503
        return Rejected(f"{said}.", response), again and advice != "false"


class _Pool:
    """A run's connections. The runner limits the calls in flight, so this limits nothing."""

    def __init__(self, timeout: float) -> None:
        import aiohttp  # 200 ms, which a run without calls does without
        from yarl import URL

        self.faults = (aiohttp.ClientError, OSError)
        self._url, self._turns = URL, asyncio.Semaphore(AT_ONCE)
        self._proxies: dict[str, str | None] = {}
        # Connecting gives up before the deadline does, to tell an absent server from a slow one.
        connect = min(CONNECT_TIMEOUT, 0.9 * timeout)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=connect, ceil_threshold=float("inf")),
        )
        self._session._retry_connection = False  # Or it repeats a dropped GET, uncounted.

    async def __aenter__(self) -> "_Pool":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def turn(self) -> None:
        """Hundreds of requests that began together would leave together, and return together.

        The loop would then be idle and overloaded by turns, and each request's latency would
        include the making of all the others.
        """
        await self._turns.acquire()
        asyncio.get_running_loop().call_soon(self._turns.release)

    async def fetch(
        self,
        method: str,
        origin: str,
        path: str,
        headers: dict[str, str],
        body: bytes | None,
        listener: Listener | None,
    ) -> Response:
        if origin not in self._proxies:
            self._proxies[origin] = _proxy_for(origin)
        async with self._session.request(
            method,
            self._url(origin + path, encoded=True),
            headers=headers,
            data=body,
            proxy=self._proxies[origin],
            allow_redirects=False,
        ) as reply:
            if listener and not (reply.status < 300 and listener.begin(reply.content_type)):
                listener = None
            chunks, size = [], 0
            while chunk := await reply.content.readany():
                size += len(chunk)
                if size > MAX_REPLY_BYTES:
                    raise CallError(f"the reply of {origin} is over {MAX_REPLY_BYTES >> 20} MB.")
                if listener is None:
                    chunks.append(chunk)
                elif listener.feed(chunk):
                    break
            return Response(reply.status, reply.headers, b"".join(chunks), reply.charset)


def _proxy_for(origin: str) -> str | None:
    """Asked once for an origin: aiohttp's `trust_env` would use two threads on every request."""
    from steelyard.core.proxies import proxy_for

    return proxy_for(origin)
