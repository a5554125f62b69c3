"""What stands before every route."""

import asyncio
import json
import re
import socket

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from litestar import Litestar, get
from serving import application, served
from visiting import PASSWORD, csrf, holding, is_in, new_user, signed_in, submit

from steelyard.server.middleware import SecurityMiddleware

OPEN = r"/(api/openapi\.json|health|login|setup|invitation|static)(/.*)?"
SIGNED = ("/api/callbacks/", "/api/hooks/")
"""These check a signature in place of a login."""


@pytest.fixture(scope="module")
def member(site):
    """A browser's session."""
    return signed_in(site, new_user(site, PASSWORD))


@pytest.fixture(scope="module")
def administrator(site):
    return site.client("administrator")


def test_without_a_login_no_other_route_answers(site):
    client, tried = site.client(), 0
    with application(site.location) as app:
        routes = [(one.path, one.methods - {"OPTIONS"}) for one in app.routes]
    for pattern, methods in [*routes, ("/api/none", {"GET", "PUT"}), ("/none", {"GET", "POST"})]:
        if re.fullmatch(OPEN, pattern) or pattern.startswith(SIGNED):
            continue
        for method in methods:
            reply = client.request(method, path := re.sub(r"\{.*?\}", "1", pattern))
            if f"{path}/".startswith(("/api/", "/metrics/")):
                assert reply.status_code == 401, (method, pattern)
            else:
                assert reply.headers.get("Location", "").startswith("/login"), (method, pattern)
            assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
            tried += 1
    assert tried > 40
    assert client.get("/api/openapi.json").json()["paths"]["/api/me"]


def test_a_wrong_token_is_not_made_good_by_a_cookie(member):
    assert is_in(member)
    assert member.get("/api/me", headers={"Authorization": "Bearer sty_0"}).status_code == 401


def test_every_response_has_the_security_headers(site, administrator):
    for address in ("/patterns", "/api/me", "/api/none", "/none", "/static/team.js", "/a%00"):
        headers = administrator.get(address).headers
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
        assert headers["X-Content-Type-Options"] == "nosniff"
        assert (headers["Cache-Control"] == "no-store") != address.startswith("/static")
    assert "no such route" in administrator.get("/api/none").json()["error"]


def test_a_response_keeps_a_policy_of_its_own():
    @get("/", response_headers={"Content-Security-Policy": "sandbox"})
    async def report() -> str:
        return ""

    app = Litestar([report], logging_config=None)
    app.asgi_handler = SecurityMiddleware(app.asgi_handler)
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    assert asyncio.run(client.get("/")).headers.get_list("Content-Security-Policy") == ["sandbox"]


def test_a_login_leads_back_but_never_to_another_site(site, member):
    client = site.client()
    login = client.get("/p/default/runs?label=a%20b").headers["Location"]
    assert member.get(login).headers["Location"] == "/p/default/runs?label=a%20b"
    polling = {"HX-Request": "true", "HX-Current-URL": f"{site.url}/account"}
    reply = client.get("/patterns", headers=polling)
    assert (reply.status_code, reply.headers["HX-Redirect"]) == (401, "/login?next=%2Faccount")
    for away in (
        "//a.test",
        "/\\a.test",
        "https://a.test",
        "/\t/a.test",
        "javascript:1",
        "/\r\nA: b",
    ):
        assert member.get("/login", params={"next": away}).headers["Location"] == "/"


def test_a_cookie_changes_nothing_without_the_form_token(site, member):
    own, other = csrf(member, "/account"), csrf(site.client(), "/login")
    for headers in (
        {},
        {"X-CSRF-Token": other},
        {"X-CSRF-Token": own, "Sec-Fetch-Site": "same-site"},
    ):
        assert member.post("/api/tokens", json={"name": "x"}, headers=headers).status_code == 403
        assert member.post("/account", data={"name": "x"}, headers=headers).status_code == 403
    assert member.get("/api/tokens").json() == []
    assert member.post("/account", data={"name": "x", "_csrf": own}).status_code == 200
    assert member.post("/account", data={"name": "y"}, headers={"X-CSRF-Token": own}).is_success
    assert len(member.get("/api/tokens").json()) == 2
    # In an upload's form the token is found too, and the route then has its say.
    sent = member.post("/account/tokens/0/revoke", data={"_csrf": own}, files={"f": b"\0" * 9999})
    assert sent.status_code == 404
    assert site.client().post("/login", data={"name": "a", "_csrf": other}).status_code == 403


def test_signing_out_ends_the_session_on_the_server(site):
    client = site.client()
    reply = submit(client, "/login", name=new_user(site, PASSWORD), password=PASSWORD)
    cookie = reply.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    submit(client, "/logout", "/account")
    assert client.get("/api/me", headers={"Cookie": cookie.partition(";")[0]}).status_code == 401


def test_on_loopback_it_answers_only_to_its_own_names(administrator):
    for host, status in (("localhost:1", 200), ("[::1]:1", 200), ("127.0.0.1.a.test", 421)):
        assert administrator.get("/api/me", headers={"Host": host}).status_code == status


def test_forwarded_headers_count_only_from_a_trusted_proxy(site, tmp_path, monkeypatch):
    def origin(site, **headers):
        headers["X-Forwarded-For"] = "192.0.2.1, 192.0.2.2"
        site.client("administrator").post("/api/tokens", json={"name": "x"}, headers=headers)
        return site.team.audit.find(limit=1)[0].origin

    assert origin(site) == "127.0.0.1"
    monkeypatch.setenv("STEELYARD_TRUSTED_PROXIES", "127.0.0.1")
    monkeypatch.setenv("STEELYARD_PUBLIC_URL", "https://steelyard.test")
    with served(tmp_path) as proxied:
        assert origin(proxied, Host="steelyard.test") == "192.0.2.2"
        headers = proxied.client().get("/login").headers
        assert re.match(r"__Host-steelyard_visit=.*; Secure", headers["Set-Cookie"])
        assert "Strict-Transport-Security" in headers
        link = proxied.team.accounts.invite("administrator").link
        assert link.startswith("https://steelyard.test/invitation")


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 99999999999\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n" + b"10000\r\n%s\r\n" % (b" " * 65536) * 17,
    ],
    ids=["declared", "streamed"],
)
def test_an_oversized_request_is_refused_before_it_has_ended(site, rest):
    head = "POST /api/tokens HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Authorization: Bearer {site.token('administrator')}\r\n"
    with socket.create_connection(("127.0.0.1", int(site.url.rpartition(":")[2])), 30) as line:
        line.sendall(head.encode() + rest)
        assert line.recv(99).startswith(b"HTTP/1.1 413")


def test_deep_json_and_long_addresses_are_refused(administrator):
    for kind in ("application/json", "text/plain"):
        body = b'{"name":' + b"[" * 200_000
        reply = administrator.post("/api/tokens", content=body, headers={"Content-Type": kind})
        assert (reply.status_code, "nested" in reply.text) == (400, True)
    assert administrator.get("/api/me?" + "a" * 20_000).status_code == 414
    # Brackets and escapes inside a text are text.
    body = {"name": "ci", "project": '\\"' + "[" * 999 + "\\u0000"}
    assert administrator.post("/api/tokens", json=body).status_code == 404


@pytest.fixture(scope="module")
def on_postgres(postgres_server, tmp_path_factory):
    url = f"{postgres_server}/accounts_guard"
    import psycopg

    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute("CREATE DATABASE accounts_guard")
    with served(tmp_path_factory.mktemp("guard"), url) as site:
        yield site.client("administrator")


@settings(max_examples=12)
@given(st.lists(st.sampled_from(["\0", "\ud800", "a", "%", "é", "\n", "'", "9" * 30]), max_size=3))
def test_no_text_is_a_failure_of_the_server(on_postgres, pieces):
    text = "".join(pieces)
    quoted = "".join(f"%{byte:02X}" for byte in text.encode(errors="surrogatepass"))
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    for reply in (
        on_postgres.get(f"/api/users/{quoted}"),
        on_postgres.get(f"/api/audit?user={quoted}&project={quoted}"),
        on_postgres.get(f"/api/users?offset={quoted}"),
        on_postgres.get(f"/admin/audit?user={quoted}&page={quoted}"),
        on_postgres.post("/api/tokens", content=json.dumps({"name": "x", "user": text})),
        on_postgres.post(
            "/api/addresses", content=json.dumps({"address": f"http://a.test/{text}"})
        ),
        on_postgres.post("/p/default/settings/members", content=f"user={quoted}", headers=form),
    ):
        assert reply.status_code < 500, reply.request.url


ANYONE, MEMBERS = "outsider viewer editor admin administrator", "viewer editor admin administrator"
MAY = [
    ("GET /api/me", None, ANYONE),
    ("GET /api/projects", None, ANYONE),
    ("GET /api/tokens", None, ANYONE),
    ("POST /api/tokens", {"name": "x"}, ANYONE),
    ("GET /api/projects/{project}/members", None, MEMBERS),
    ("GET /p/{project}/settings/members", None, MEMBERS),
    ("PUT /api/projects/{project}/members/{user}", {"role": "viewer"}, "admin administrator"),
    ("GET /api/audit?project={project}", None, "admin administrator"),
    ("DELETE /api/projects/{project}/members/{user}", None, "admin"),
    *(
        (route, body, "administrator")
        for route, body in [
            ("GET /api/users", None),
            ("POST /api/users", {"name": "new"}),
            ("GET /api/users/{user}", None),
            ("PATCH /api/users/{user}", {"admin": False}),
            ("POST /api/users/{user}/invitations", None),
            ("POST /api/projects", {"name": "new"}),
            ("GET /api/tokens?user={user}", None),
            ("POST /api/tokens", {"name": "x", "user": "outsider"}),
            ("DELETE /api/tokens/{token}", None),
            ("GET /api/addresses", None),
            ("POST /api/addresses", {"address": "http://a.test"}),
            ("DELETE /api/addresses?address=http://a.test", None),
            ("GET /api/audit", None),
            *(
                (f"GET /admin/{page}", None)
                for page in ("", "projects", "tokens", "addresses", "audit")
            ),
        ]
    ),
]


def test_who_may_manage_the_team(site):
    project, user = site.project(), new_user(site)
    clients = {role: holding(site, project.token(role)) for role in MEMBERS.split()}
    clients = {"outsider": site.client("outsider")} | clients
    names = {"project": project.name, "user": user, "token": site.team.tokens.create(user, "x").id}
    for route, body, allowed in MAY:
        for role, client in clients.items():
            if role == "outsider" and body == {"name": "x", "user": "outsider"}:
                continue
            status = client.request(*route.format(**names).split(), json=body).status_code
            assert status < 300 if role in allowed.split() else status in (403, 404), (route, role)
