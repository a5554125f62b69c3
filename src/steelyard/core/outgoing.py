"""Gives a `requests` session the proxies and certificate authorities of every other client."""

import ssl
from functools import cached_property
from typing import Any, TypeVar

from requests import PreparedRequest, Response, Session
from requests.adapters import HTTPAdapter

from steelyard.core.proxies import proxy_for

S = TypeVar("S", bound=Session)


class _Adapter(HTTPAdapter):
    @cached_property
    def _context(self) -> ssl.SSLContext:
        """It reads SSL_CERT_FILE, which takes 30 ms. A session seldom uses both of its adapters."""
        return ssl.create_default_context()

    def build_connection_pool_key_attributes(self, *given: Any, **named: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*given, **named)
        return host, {**pool, "ssl_context": self._context}

    def send(self, request: PreparedRequest, *given: Any, **named: Any) -> Response:
        proxy = proxy_for(request.url or "")
        named["proxies"] = {"all": proxy} if proxy else {}
        return super().send(request, *given, **named)


def configured(session: S) -> S:
    for scheme in ("http://", "https://"):
        session.mount(scheme, _Adapter())
    return session
