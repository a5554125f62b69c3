"""Cases from a JSON API, a page at a time."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, suppress
from typing import Annotated, Any, Literal, cast
from urllib.parse import quote, urlencode, urljoin, urlsplit

import msgspec
from msgspec import Meta

from steelyard.clients.http import credentials
from steelyard.clients.http.client import Client
from steelyard.clients.http.responses import Response
from steelyard.core.errors import BadInput, CallError, Stop
from steelyard.core.plugins import Host
from steelyard.core.values import Case, as_text, digest
from steelyard.formats.paths import JsonPath
from steelyard.sources.base import RowSource
from steelyard.sources.columns import listed
from steelyard.sources.paging import Pager, Paging
from steelyard.sources.values import Row, not_a_row, parse

Send = Callable[[str, bytes | None], Response]


class Http(RowSource):
    """Every page is read, or the import fails: a part of a dataset never passes for the whole.

    | `paging.by` | Sends | Ends at |
    |---|---|---|
    | `page` | The page's number, from `start` (1) | An empty page |
    | `offset` | The rows so far, from `start` (0) | An empty page |
    | `cursor` | What the reply has at `next` | A missing, null or empty cursor |
    | `link` | A request to the URL at `next`, or else in the `Link` header | No link |
    | `none` | One request | |

    `paging.param` names the parameter, by default as `by`, and `send_in: body` puts it in the body.
    `more` and `total` are the paths of a flag and of a count. Give them where the API has them,
    since they prove that nothing is missing.

    The import fails, and stores nothing, if a request or a page's rows repeat; there is more after
    `max_pages`; the rows do not add up to `total`; `more` is true with no way on; there is no
    `paging` and the reply points to a next page; a link leads to another origin; or a page is over
    32 MB or still fails after its retries.
    """

    url: str
    method: Literal["GET", "POST"] | None = None
    """By default GET, or POST with a body."""
    headers: dict[str, str] = {}
    query: dict[str, str | int | bool] = {}
    body: dict[str, Any] | None = None
    api_key_env: str | None = None
    """The environment variable whose value is sent as a bearer token."""
    items: str | None = None
    """Where a reply has its rows. By default the reply itself, or its one list."""
    paging: Paging | None = None
    max_pages: Annotated[int, Meta(ge=1)] = 10_000

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._pager = Pager(self.paging)
        self._items = JsonPath(self.items, "items") if self.items else None
        credentials.hide_typed([self.headers, self.query], host)
        credentials.hide_typed(self.body, host, sure=True)
        self._address = credentials.Address.parse(self.url, host, ("url",))
        self._query, self._body = self._filled(self.query, "query"), self._filled(self.body, "body")
        self._in_body = self.paging is not None and self.paging.send_in == "body"
        has_body = self.body is not None or self._in_body
        self._method = self.method or ("POST" if has_body else "GET")
        usual = {"Accept": "application/json"} | (
            {"Content-Type": "application/json"} if has_body else {}
        )
        if self.api_key_env is not None:
            key = credentials.secret(host, self.api_key_env, ("api_key_env",))
            usual["Authorization"] = f"Bearer {key}"
        own = self._filled(self.headers, "headers")
        self._headers = credentials.merge_headers(usual, self._address.headers, own)
        for name, value in self._headers.items():
            credentials.check_header(name, value, ("headers", name))

    def cases(self) -> Iterator[tuple[int, Case]]:
        return self.reader().read(enumerate(self._rows(), 1), self.place)

    def place(self, line: int) -> str:
        return f"row {line} of {self._address.origin}{self._address.path}"

    def ready(self) -> Sequence[str]:
        return [*self._pager.notes, *super().ready()]

    def _filled(self, value: Any, option: str) -> Any:
        if isinstance(value, dict):
            return {key: self._filled(item, option) for key, item in value.items()}
        if isinstance(value, str):
            return credentials.with_secrets(value, self._host, (option,))
        return value

    def _rows(self) -> Iterator[Row]:
        pager = self._pager = Pager(self.paging)
        asked: dict[str, int] = {}
        answered: dict[str, int] = {}
        path = ""
        with self._sender() as send:
            for page in range(1, self.max_pages + 1):
                try:
                    path, body = self._request(pager.position, path)
                    if (earlier := asked.setdefault(digest((path, body)), page)) != page:
                        raise BadInput(f"the paging loops: this is the request of page {earlier}.")
                    response = send(path, body)
                    rows = self._rows_of(response, content := parse(response.text()))
                    if rows and (earlier := answered.setdefault(digest(rows), page)) != page:
                        raise BadInput(
                            f"the paging loops: these are the rows of page {earlier}. Check that"
                            " paging.param is the name that the server reads."
                        )
                    more = pager.advance(response, content, len(rows))
                except (BadInput, CallError, Stop) as error:
                    raise BadInput(f"page {page} of {self._address.origin}: {error}") from None
                yield from rows
                if not more:
                    return
        message = f"there is still more after {self.max_pages:,} pages. If so, raise max_pages."
        raise BadInput(message, "max_pages")

    def _request(self, position: Any, last: str) -> tuple[str, bytes | None]:
        address, paging = self._address, self.paging
        query, body, typed = self._query, self._body, address.query.split("&")
        if paging and paging.by == "link" and position is not None:
            return self._linked(position, last), _encoded(body)
        if paging and position is not None:
            name = paging.param or paging.by
            if self._in_body:
                body = {**(body or {}), name: position}
            else:
                query = {**query, name: position}
                typed = [pair for pair in typed if pair.partition("=")[0] != name]
        added = urlencode({name: as_text(value) for name, value in query.items()}, quote_via=quote)
        text = "&".join(filter(None, [*map(credentials.tidy, typed), added]))
        path = credentials.tidy(address.path or "/") + (f"?{text}" if text else "")
        return path, _encoded({} if body is None and self._in_body else body)

    def _linked(self, link: str, last: str) -> str:
        """The key goes with each request, so a link may not lead elsewhere."""
        here = self._address.origin
        try:
            there = urlsplit(urljoin(here + last, link))
            same = _origin(there.geturl()) == _origin(here)
        except ValueError:
            raise BadInput("the next link is no URL.") from None
        if not same:
            raise BadInput(f"the next link leads to another origin, {there.hostname}.")
        return credentials.tidy((there.path or "/") + (f"?{there.query}" if there.query else ""))

    def _rows_of(self, response: Response, content: Any) -> list[Row]:
        rows = content
        if self._items:
            rows = response.required(self._items, content)
        elif isinstance(content, dict):
            lists = [key for key, value in content.items() if isinstance(value, list)]
            if len(lists) != 1:
                cure = f"Set items to its path; the reply's keys are {listed(content)}."
                raise BadInput(f"it is not clear which list holds the rows. {cure}")
            rows = content[lists[0]]
        if not isinstance(rows, list):
            raise BadInput("the rows must be a JSON list. Set items to its path.")
        for row in rows:
            if not isinstance(row, dict):
                raise BadInput(not_a_row(row))
        return rows

    @contextmanager
    def _sender(self) -> Iterator[Send]:
        """On a loop of its own: cases are read before a run's loop starts, or in a notebook's."""
        loop, host = asyncio.new_event_loop(), _Reading(self._host)
        cure = "Check the key in api_key_env or headers."
        client = Client(cast(Host, host), self._address.origin, cure, provider=True)
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()

        def send(path: str, body: bytes | None) -> Response:
            call = client.send(self._method, path, self._headers, body)
            reply = asyncio.run_coroutine_threadsafe(call, loop)
            try:
                return reply.result()
            finally:
                reply.cancel()

        try:
            yield send
        finally:
            with suppress(Exception):
                asyncio.run_coroutine_threadsafe(host.closing.aclose(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


class _Reading:
    """As much of a host as a client needs. Pages are not paid calls, and have their own pool."""

    def __init__(self, host: Host) -> None:
        self.timeout, self.retries = host.timeout, host.retries
        self.closing = AsyncExitStack()
        self._shared: dict[str, Any] = {}

    def admit(self, url: str) -> None:
        """Only a trusted author may use this source."""

    async def pace(self) -> None:
        pass

    async def shared(self, key: str, open: Callable[[], AbstractAsyncContextManager[Any]]) -> Any:
        if key not in self._shared:
            self._shared[key] = await self.closing.enter_async_context(open())
        return self._shared[key]


def _encoded(body: Any) -> bytes | None:
    return None if body is None else msgspec.json.encode(body)


def _origin(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or {"http": 80, "https": 443}.get(parts.scheme)
