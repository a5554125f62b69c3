"""The model client as a plugin uses it, against real servers."""

import gzip
import socket
import ssl
import subprocess
import threading
import time
from email.utils import formatdate
from itertools import pairwise

import pytest
from model_host import Host
from servers import (
    DROP,
    SILENCE,
    Response,
    anthropic_reply,
    error_reply,
    in_turn,
    openai_reply,
    refusing,
    serve,
)

from steelyard.clients.http import client as http
from steelyard.clients.models.chat import Chat, Model, Price
from steelyard.core.errors import BadInput, CallError, ProviderError, Stop
from steelyard.core.values import ToolCall

HELLO = [{"role": "user", "content": "Hello"}]
SCHEMA = {
    "type": "object",
    "properties": {"maximum": {"type": "number", "maximum": 5}},
    "required": ["maximum"],
    "additionalProperties": False,
}
OK = openai_reply("ok")


@pytest.fixture(autouse=True)
def clean_and_quick(project, monkeypatch):
    monkeypatch.setattr(http, "FIRST_BACKOFF", 0.001)


def ask(url, host=None, call=None, **model):
    host = host or Host()
    chat = Chat(Model(name="m", base_url=url, **model), host)
    return host.wait(chat.complete(**{"messages": HELLO} | (call or {})))[0]


def test_an_openai_request_and_its_reply():
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": 200,
        "prompt_tokens_details": {"cached_tokens": 400},
        "completion_tokens_details": {"reasoning_tokens": 150},
    }
    with serve(in_turn(openai_reply("Hi", usage=usage, reasoning_content="hush"))) as server:
        reply = ask(
            f"{server.url}/v1/?api-version=7",
            call={"schema": SCHEMA},
            temperature=0,
            max_tokens=9,
            options={"stop": ["\n"]},
            price=Price(input=2, output=10, cached=0.5),
        )
    [request] = server.requests
    assert request.path == "/v1/chat/completions?api-version=7"
    described = {"name": "reply", "schema": SCHEMA, "strict": True}
    assert request.json == {
        "model": "m",
        "messages": HELLO,
        "temperature": 0,
        "max_tokens": 9,
        "stop": ["\n"],
        "response_format": {"type": "json_schema", "json_schema": described},
    }
    assert (reply.text, reply.finish) == ("Hi", "stop")
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (1000, 200)
    assert reply.usage.cost == pytest.approx((600 * 2 + 400 * 0.5 + 200 * 10) / 1e6)
    assert "hush" not in repr(reply)


def test_an_anthropic_request_and_its_reply(monkeypatch):
    monkeypatch.setenv("MY_KEY", "key-123456789")
    call = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"q":1}'}}
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QQ=="}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [image]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "42"},
    ]
    tools = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
    blocks = [
        {"type": "thinking", "thinking": "hush"},
        {"type": "text", "text": "One "},
        {"type": "text", "text": "more."},
        {"type": "tool_use", "id": "c2", "name": "look", "input": {"q": 2}},
    ]
    usage = {
        "input_tokens": 100,
        "cache_read_input_tokens": 800,
        "cache_creation_input_tokens": 100,
        "output_tokens": 50,
    }
    with serve(in_turn(anthropic_reply(blocks, "tool_use", usage))) as server:
        reply = ask(
            server.url,
            call={"messages": messages, "tools": tools, "schema": SCHEMA},
            provider="anthropic",
            api_key_env="MY_KEY",
            seed=1,
            options={"output_config": {"effort": "low"}},
            price=Price(input=4, output=20, cached=1, cache_write=5),
        )
    [request] = server.requests
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", "key-123456789")
    assert request.headers["anthropic-version"] == "2023-06-01"
    source = {"type": "base64", "media_type": "image/png", "data": "QQ=="}
    use = {"type": "tool_use", "id": "c1", "name": "look", "input": {"q": 1}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "42"}
    schema = SCHEMA | {"properties": {"maximum": {"type": "number"}}}
    assert request.json == {
        "model": "m",
        "max_tokens": 20_000,
        "system": "Be brief.",
        "messages": [
            {"role": "user", "content": [{"type": "image", "source": source}]},
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [result]},
        ],
        "tools": [{"name": "look", "input_schema": {"type": "object"}}],
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": schema}},
    }
    assert (reply.text, reply.finish) == ("One more.", "tool_calls")
    assert reply.tool_calls == [ToolCall("look", {"q": 2}, "c2")]
    assert reply.usage.input_tokens == 1000
    assert reply.usage.cost == pytest.approx((100 * 4 + 800 * 1 + 100 * 5 + 50 * 20) / 1e6)
    assert "hush" not in repr(reply)


@pytest.mark.parametrize(
    ("provider", "body", "text", "finish"),
    [
        ("openai", openai_reply("Par", "length"), "Par", "length"),
        ("openai", openai_reply("Par", "model_length"), "Par", "length"),
        ("openai", openai_reply(None, "content_filter"), "", "content_filter"),
        ("openai", openai_reply(None, refusal="I will not."), "I will not.", "refusal"),
        (
            "openai",
            openai_reply([{"type": "thinking"}, {"type": "text", "text": "A"}]),
            "A",
            "stop",
        ),
        ("anthropic", anthropic_reply("Par", "max_tokens"), "Par", "length"),
        ("anthropic", anthropic_reply([], "refusal"), "", "refusal"),
        ("anthropic", anthropic_reply("A", "pause_turn"), "A", "pause_turn"),
    ],
)
def test_why_a_reply_ended_is_normalised(provider, body, text, finish):
    with serve(in_turn(body)) as server:
        reply = ask(server.url, provider=provider)
    assert (reply.text, reply.finish) == (text, finish)


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        ("openai", openai_reply("Yes", "error")),
        ("openai", openai_reply("Yes", "abort")),
        ("openai", openai_reply("Yes", "insufficient_system_resource")),
        ("openai", OK | {"choices": [{"message": {"content": "Yes"}, "error": {"code": 502}}]}),
        ("anthropic", anthropic_reply("Yes", "schema_enforcement_failed")),
    ],
)
def test_a_reply_that_the_server_gave_up_is_paid_for_but_never_graded(provider, body):
    with (
        serve(in_turn(body)) as server,
        pytest.raises(ProviderError, match="whole reply") as caught,
    ):
        ask(server.url, provider=provider)
    assert caught.value.usage.output_tokens == 5


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 100, "completion_tokens_details": {"reasoning_tokens": 90}},
        {"completion_tokens": 10, "completion_tokens_details": {"reasoning_tokens": 90}},
        {"completion_tokens": 10},
    ],
)
def test_reasoning_is_counted_once_wherever_the_server_puts_it(usage):
    body = openai_reply("A", usage=usage | {"prompt_tokens": 30, "total_tokens": 130})
    with serve(in_turn(body)) as server:
        reply = ask(server.url, price=Price(input=0, output=1e6))
    assert (reply.usage.output_tokens, reply.usage.cost) == (100, 100)
    assert reply.details["reasoning_tokens"] == 90


@pytest.mark.parametrize(
    ("usage", "price", "tokens", "cost"),
    [
        (None, None, 10, None),
        ({}, Price(input=1, output=1), None, None),
        ({"prompt_tokens": 3, "cost": 0.25}, None, 3, 0.25),
        ({"prompt_tokens": -1, "cost": "free"}, None, None, None),
    ],
)
def test_what_is_unknown_is_not_zero(usage, price, tokens, cost):
    with serve(in_turn(openai_reply("A", usage=usage))) as server:
        reply = ask(server.url, price=price)
    assert (reply.usage.input_tokens, reply.usage.cost) == (tokens, cost)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize(
    "body",
    [
        "<html>",
        [],
        {"choices": [], "content": None},
        {"choices": [{"message": {}}], "content": "text"},
        {"choices": [{"message": {"content": 7}}], "content": [{"type": "text", "text": 7}]},
        pytest.param("[" * 100_000, id="deep"),
    ],
)
def test_a_malformed_reply_is_an_error(provider, body):
    with serve(in_turn(body)) as server, pytest.raises(ProviderError, match="the reply"):
        ask(server.url, provider=provider)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("provider", "variable"), [("openai", "OPENAI_API_KEY"), ("anthropic", "ANTHROPIC_API_KEY")]
)
def test_the_usual_key_goes_only_to_its_provider(monkeypatch, provider, variable):
    with pytest.raises(BadInput, match=variable):
        Chat(f"{provider}:m", Host())
    monkeypatch.setenv(variable, "usual-key-123")
    home = Chat(f"{provider}:m:v2", host := Host()).settings()
    assert (home["name"], host.named) == ("m:v2", [variable])
    origin = f"https://api.{provider}.com"
    assert home["base_url"].startswith(origin)
    lookalikes = [f"{origin}.test", f"{origin}:8443", f"{origin}@x.test", origin[:-1]]
    for url in [*lookalikes, origin.replace("https", "http")]:
        Chat(Model(name="m", provider=provider, base_url=url), host := Host())
        assert host.named == []

    with serve(in_turn(error_reply(401))) as server:
        monkeypatch.setenv(f"{provider.upper()}_BASE_URL", server.url)
        chat = Chat(f"{provider}:m", host := Host())
        assert chat.identity()["base_url"] == server.url
        with pytest.raises(Stop, match="api_key_env"):
            host.wait(chat.complete(HELLO))
    assert "usual-key" not in str(server.requests[0].headers)


def test_typed_credentials_are_hidden():
    headers = {"api-key": "typed-in-header", "X-Max-Tokens": "100"}
    url = "http://me:p%40ssword@x.test/v1?key=typed-in-query&region=north"
    chat = Chat(Model(name="m", base_url=url, headers=headers), host := Host())
    assert {"typed-in-header", "typed-in-query", "p@ssword", "p%40ssword"} < host.hidden
    assert not {"100", "north"} & host.hidden
    assert chat.settings()["base_url"] == "http://x.test/v1?region=north"


def test_refused_settings_are_learned_once_with_many_calls_in_flight():
    all_sent = threading.Barrier(8, timeout=10)

    def fussy(request):
        body = request.json
        if "max_tokens" in body:
            all_sent.wait()
            words = "'max_tokens' is not supported. Use 'max_completion_tokens' instead."
            return error_reply(400, words)
        if "temperature" in body:
            return error_reply(400, "Unsupported value: 'temperature' does not support 0")
        return error_reply(400, "bad grammar") if "response_format" in body else OK

    with serve(fussy) as server:
        model = Model(name="m", base_url=server.url, max_tokens=9, temperature=0, seed=3)
        chat = Chat(model, host := Host(retries=0))
        before = chat.identity()
        replies = host.wait(*(chat.complete(HELLO, schema=SCHEMA) for _ in range(8)))
        assert [reply.text for reply in replies] == ["ok"] * 8
        assert host.paced == len(server.requests) - 8
        server.requests.clear()
        host.wait(chat.complete(HELLO, schema=SCHEMA))
    assert len(server.requests) == 1
    assert chat.identity() == before
    assert chat.settings() == {
        "name": "m",
        "provider": "openai",
        "base_url": server.url,
        "max_completion_tokens": 9,
        "seed": 3,
        "refused": ["max_tokens", "temperature"],
        "structured_output": False,
        "returned_model": "m-1",
        "system_fingerprint": "fp-1",
    }


@pytest.mark.parametrize(
    ("words", "calls"),
    [("max_tokens is too large", 2), ("Unsupported: max_tokens, max_completion_tokens", 3)],
)
def test_another_400_costs_neither_the_limit_nor_the_schema(words, calls):
    with serve(in_turn(*[error_reply(400, words)] * calls, OK)) as server:
        chat = Chat(Model(name="m", base_url=server.url, max_tokens=9), host := Host())
        with pytest.raises(CallError, match=words):
            host.wait(chat.complete(HELLO, schema=SCHEMA))
        host.wait(chat.complete(HELLO, schema=SCHEMA))
    last = server.requests[-1].json
    assert "response_format" in last
    assert last.get("max_tokens", last.get("max_completion_tokens")) == 9


@pytest.mark.parametrize(
    ("reply", "kind", "calls"),
    [
        *[(error_reply(status), CallError, 3) for status in (408, 409, 500, 503, 529)],
        *[(error_reply(status), Stop, 1) for status in (401, 402, 403, 404)],
        (DROP, CallError, 3),
        (Response("cut", 200, {"Content-Length": 99, "Connection": "close"}), CallError, 3),
        (error_reply(400, "too long: the case said insufficient_quota"), CallError, 1),
        (error_reply(400, "too long", {"x-should-retry": "true"}), CallError, 3),
        (error_reply(500, headers={"x-should-retry": "false"}), CallError, 1),
        (error_reply(403, metadata={"reasons": ["violence"], "flagged_input": "Hi"}), CallError, 1),
        (error_reply(429), Stop, 3),
        (error_reply(429, headers={"Retry-After": "nan"}), Stop, 3),
        (error_reply(429, headers={"Retry-After": "86400"}), Stop, 1),
        (error_reply(429, code="insufficient_quota"), Stop, 1),
        (error_reply(429, code="project_spend_limit_exceeded"), Stop, 1),
        (error_reply(429, details={"error_code": "enforced_spend_limit_reached"}), Stop, 1),
        (error_reply(400, "Your credit balance is too low."), Stop, 1),
    ],
)
def test_what_is_retried_and_what_stops_the_run(reply, kind, calls):
    with serve(in_turn(reply)) as server, pytest.raises(kind):
        ask(server.url, host := Host(retries=2))
    assert (len(server.requests), host.paced) == (calls, calls - 1)


@pytest.mark.parametrize("header", [{"retry-after-ms": "200"}, {"Retry-After": "0.2"}])
def test_a_wait_is_never_cut_short_and_is_no_part_of_the_timeout(header):
    limited = error_reply(429, headers=header)
    with serve(in_turn(limited, limited, limited, OK)) as server:
        reply = ask(server.url, Host(timeout=0.5))
    times = [request.time for request in server.requests]
    assert all(later - earlier >= 0.2 for earlier, later in pairwise(times))
    assert reply.usage.latency < times[-1] - times[0]


def test_a_wait_may_be_a_date():
    until = int(time.time()) + 1
    limited = error_reply(429, headers={"Retry-After": formatdate(until, usegmt=True)})
    with serve(lambda _: limited if time.time() < until else OK) as server:
        assert ask(server.url, Host(retries=1)).text == "ok"


def test_requests_begin_a_few_at_a_time_and_are_then_all_in_flight():
    calls = 3 * http.AT_ONCE
    together = threading.Barrier(calls, timeout=60)

    def once_all_have_come(request):
        together.wait()
        return OK

    with serve(once_all_have_come) as server:
        chat = Chat(Model(name="m", base_url=server.url), host := Host(timeout=60))
        replies = host.wait(*(chat.complete(HELLO) for _ in range(calls)))
    assert [reply.text for reply in replies] == ["ok"] * calls


def test_attempts_share_one_deadline():
    def slow_failure(request):
        time.sleep(0.1)
        return error_reply(500)

    with serve(slow_failure) as server, pytest.raises(CallError):
        ask(server.url, Host(timeout=0.25, retries=50))
    assert len(server.requests) <= 3


def test_silence_is_a_timeout_but_no_connection_stops_the_run():
    with serve(in_turn(SILENCE)) as server, pytest.raises(CallError, match="timed out"):
        ask(server.url, Host(timeout=0.2))
    with refusing() as url, pytest.raises(Stop, match="cannot reach"):
        ask(url)
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(Stop, match="in time"):
        ask(f"https://127.0.0.1:{mute.getsockname()[1]}", Host(timeout=0.2, retries=0))


@pytest.mark.needs("openssl")
def test_an_unknown_certificate_stops_the_run():
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout k.pem -out c.pem"
    subprocess.run(make.split(), check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("c.pem", "k.pem")
    with serve(in_turn(OK), tls) as server, pytest.raises(Stop, match="certificate verify failed"):
        ask(server.url)
    assert server.requests == []


def test_the_size_limit_holds_after_decompression():
    bomb = gzip.compress(bytes(http.MAX_REPLY_BYTES + 1), 1)
    reply = Response(bomb, headers={"Content-Encoding": "gzip"})
    with serve(in_turn(reply)) as server, pytest.raises(CallError, match="over 32 MB"):
        ask(server.url)


def test_a_redirect_is_followed_only_within_the_origin():
    with serve(in_turn(Response("", 307, {"Location": "/new"}), OK)) as server:
        assert ask(server.url).text == "ok"
    assert (server.requests[1].path, server.requests[1].body) == ("/new", server.requests[0].body)
    with serve(in_turn(OK)) as other:
        away = Response("", 307, {"Location": other.url})
        with serve(in_turn(away)) as server, pytest.raises(Stop, match="another origin"):
            ask(server.url, headers={"x-api-key": "key-123456789"})
    assert other.requests == []


def test_proxy_variables_are_honoured(monkeypatch):
    with serve(in_turn(openai_reply("proxy"))) as proxy, serve(in_turn(OK)) as server:
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:pw@"))
        monkeypatch.setenv("no_proxy", "other.test")
        assert ask(server.url).text == "proxy"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert ask(server.url).text == "ok"
    [request] = proxy.requests
    assert request.path == f"{server.url}/chat/completions"
    assert request.headers["Proxy-Authorization"] == "Basic bWU6cHc="
