"""Pushes, to a real HTTP server and a real SMTP server on the loopback."""

import base64
import email
import email.policy
import hmac
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from functools import partial

import pytest
from servers import Response, serve

from steelyard import Actor, BadInput, Workspace
from steelyard.service.access.actors import Forbidden
from steelyard.service.pushes import delivery as sending
from steelyard.service.pushes.poll import look_for_news
from steelyard.service.team.api import Team

PATH = "/services/T000/B000/XXXXsecretXXXX"
QUOTE = "the customer's own words"
FINDER = f"""
from steelyard import Score
from steelyard.core.values import Issue

def grade(case, output):
    if output.text == "stop":
        raise RuntimeError({QUOTE!r})
    found = [Issue({QUOTE!r}, "critical", "safety")] if output.text == "bad" else []
    return Score(not found, reason={QUOTE!r}, issues=found)
"""


@pytest.fixture
def workspace(project):
    project.write("checks.py", FINDER)
    return Workspace()


@pytest.fixture
def slack(workspace):
    with serve(lambda _: "ok") as server:
        server.add = partial(
            workspace.pushes.add, sender={"type": "webhook", "url": server.url + PATH}
        )

        def heard(after=None):
            before = len(server.requests)
            workspace.pushes.deliver()
            return [request.json["steelyard"]["title"] for request in server.requests[before:]]

        server.heard = heard
        yield server


def run(workspace, *outputs, **keys):
    cases = [
        {"id": f"{QUOTE} {n}", "input": n, "expected": "ok", "output": output, "critical": True}
        for n, output in enumerate(outputs)
    ]
    target = {"type": "recorded", "field": "output"}
    spec = {"name": "bot", "dataset": cases, "target": target, "evaluators": ["equals"]}
    return workspace.evaluate(spec | keys)


FOUND = {"evaluators": [{"type": "python", "function": "checks.py:grade"}]}


def test_each_held_run_is_told_once_and_no_old_one(either_database, project, workspace, slack):
    run(workspace, "bad", name="old", **FOUND)
    slack.add("team", on=["BLOCK", "REVIEW", "INVALID", "issues"])
    run(workspace, "ok")
    blocked = project.run([{"input": 1, "expected": "a", "output": "b"}], "--label", "main").json
    run(workspace, "stop", **FOUND)
    run(workspace, "ok", evaluators=[{"type": "manual", "rubric": "Good?"}])
    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(lambda _: workspace.pushes.deliver(), range(3))) == 3
    news = [request.json["steelyard"] for request in slack.requests]
    assert [one["title"] for one in news] == ["BLOCK: test (main)", "INVALID: bot", "REVIEW: bot"]
    assert news[0]["lines"][0] == "0 of 1 case passed. The score is 0.00 (1/1 scored)."
    assert news[0]["url"].endswith(f"/p/default/runs/{blocked['run']}")
    assert all(QUOTE not in request.json["text"] for request in slack.requests)
    slack.add("late")
    with workspace.location.team.connect() as team:
        look_for_news(team)
        assert workspace.jobs.find(kind="push") == []
        run(workspace, "ok")
        look_for_news(team), look_for_news(team)
        assert len(workspace.jobs.find(kind="push")) == 1
    assert slack.heard() == []


def test_a_settled_review_is_news_and_a_trial_of_a_policy_is_not(project, workspace, slack):
    slack.add("team")
    held = run(workspace, "ok", evaluators=[{"type": "manual", "rubric": "Good?"}])
    assert slack.heard() == ["REVIEW: bot"]
    workspace.decide(run(workspace, "ok", name="other"), {"require": ["version"]})
    assert slack.heard() == []
    (item,) = workspace.reviews.find(held.id)
    workspace.reviews.submit(item.id, "fail", reason="It is rude.")
    assert slack.heard() == ["BLOCK: bot"]


def test_a_critical_issue_is_told_when_it_is_new_or_back(workspace, slack):
    slack.add("team", on=["issues"])
    heard = [slack.heard(run(workspace, one, **FOUND)) for one in ("bad", "bad", "ok", "bad")]
    assert heard == [["1 new critical issue: bot"], [], [], ["1 new critical issue: bot"]]


def test_drift_is_told_by_the_run_that_shows_it(workspace, slack):
    slack.add("team", on=["drift"], experiments=["bot"])
    for name in ("bot", "other"):
        run(workspace, *["ok"] * 30, name=name)
    heard = [
        slack.heard(run(workspace, *["no"] * 30, name=name)) for name in ("bot", "bot", "other")
    ]
    assert heard == [["Drift: bot"], [], []]
    assert "fell from 100" in slack.requests[0].json["text"]


def test_details_are_for_those_who_ask_and_never_of_a_release_set(workspace, slack):
    slack.add("team", details=True)
    run(workspace, "bad", **FOUND)
    assert slack.heard() == ["BLOCK: bot", "1 new critical issue: bot"]
    assert all(QUOTE in request.json["text"] for request in slack.requests)
    cases = [{"id": f"{QUOTE} {n}", "input": n, "output": "bad", "critical": True} for n in "xy"]
    workspace.datasets.import_(cases, name="held", use="release")
    run(workspace, name="release", dataset="held", **FOUND)
    assert slack.heard() == ["BLOCK: release", "2 new critical issues: release"]
    assert all(QUOTE not in request.body.decode() for request in slack.requests[2:])
    part = {"name": "release", "dataset": "held", "target": {"type": "recorded", "field": "output"}}
    workspace.evaluate(part | FOUND, limit=1)
    assert slack.heard() == []


def test_text_stays_text_in_slack_and_is_signed(workspace, slack):
    key = b"0123456789abcdef01234567"
    secret = f"whsec_{base64.b64encode(key).decode()}"
    workspace.pushes.add("team", {"type": "webhook", "url": slack.url, "secret": secret})
    run(workspace, "no", name="<!channel> <http://a.example|b> & c\nd")
    slack.heard()
    (request,) = slack.requests
    first = "BLOCK: &lt;!channel&gt; &lt;http://a.example|b&gt; &amp; c d\n"
    assert request.json["text"].startswith(first) and request.json["mrkdwn"] is False
    id, stamp, given = (request.headers[f"webhook-{n}"] for n in ("id", "timestamp", "signature"))
    wanted = hmac.digest(key, f"{id}.{stamp}.".encode() + request.body, "sha256")
    assert given == f"v1,{base64.b64encode(wanted).decode()}"


def test_a_failure_is_retried_ever_later_and_shows_no_secret(
    project, workspace, slack, monkeypatch
):
    slack.add("team")
    slack.handler = lambda request: Response(f"no {request.path}, nor XXXXsecretXXXX", 500)
    run(workspace, "no")
    waits = []
    for _ in range(len(sending.WAITS)):
        assert len(slack.heard()) == 1 and slack.heard() == []
        (delivery,) = workspace.pushes.deliveries()
        waits.append(
            datetime.fromisoformat(delivery.due) - datetime.fromisoformat(delivery.attempted)
        )
        monkeypatch.setattr(sending.runs, "now", lambda due=delivery.due: due)
    assert [wait.total_seconds() for wait in waits] == [10, 60, 300, 1800, 7200, 21600]
    slack.heard()
    (delivery,) = workspace.pushes.deliveries()
    assert (delivery.state, delivery.attempts, delivery.due) == ("failed", 7, None)
    assert "answered 500" in delivery.error
    assert len({request.headers["webhook-id"] for request in slack.requests}) == 1
    shown = project.cli("push", "log", "--json").out + project.cli("push", "list", "--json").out
    assert slack.url in shown and "secretXXXX" not in shown and "T000" not in shown
    slack.handler = lambda _: "ok"
    assert project.cli("push", "retry", delivery.id).out == "Sent to team.\n"


def test_an_address_named_by_a_variable_is_not_stored(project, slack, monkeypatch):
    monkeypatch.setenv("HOOK", slack.url + PATH)
    assert project.cli("push", "add", "team", "--webhook", "${env:HOOK}").code == 0
    assert project.cli("push", "test", "team").out == "Sent to team.\n"
    assert slack.requests[0].path == PATH and b"secretXXXX" not in project.stored()


def test_a_projects_admin_is_held_to_the_allowed_addresses(workspace, slack, monkeypatch):
    monkeypatch.setenv("HOOK", slack.url)
    pushes, team = Workspace(actor=Actor("pam", "admin", True)).pushes, Team(workspace.location)
    hook = {"type": "webhook", "url": slack.url + PATH}
    with pytest.raises(Forbidden, match="may not call"):
        pushes.add("team", hook)
    team.addresses.allow(slack.url)
    for naming in ({"url": "${env:HOOK}"}, {"secret": "${env:HOOK}"}):
        with pytest.raises(Forbidden, match="name a secret"):
            pushes.add("team", hook | naming)
    pushes.add("team", hook)
    assert pushes.test("team").state == "sent"
    team.addresses.remove(slack.url)
    assert "may not call" in pushes.test("team").error and len(slack.requests) == 1


def test_it_all_takes_an_admin(workspace, slack):
    slack.add("team")
    pushes = Workspace(actor=Actor("eve", "editor")).pushes
    for refused in [
        *(pushes.find, pushes.deliveries, pushes.deliver, partial(pushes.retry, 1)),
        *(partial(one, "team") for one in (pushes.remove, pushes.test)),
        partial(pushes.add, "x", {"type": "webhook", "url": slack.url}),
    ]:
        with pytest.raises(Forbidden):
            refused()


@pytest.mark.parametrize(
    ("sender", "options", "complaint"),
    [
        ({"type": "webhok"}, {}, '"webhook"'),
        ({"type": "webhook", "url": "ftp://x"}, {}, "not an http"),
        ({"type": "webhook", "url": "http://127.0.0.1:9", "secret": "short"}, {}, "16 to 256"),
        ({"type": "webhook", "url": "http://127.0.0.1:9"}, {"on": ["BLOK"]}, '"BLOCK"'),
        ({"type": "webhook", "url": "http://127.0.0.1:9"}, {"on": []}, "at least one event"),
        (
            {"type": "email", "to": ["a@example.com\nBcc: b@example.com"]},
            {},
            "not an e-mail address",
        ),
        ({"type": "email", "to": ["a@example.com"]}, {}, "STEELYARD_SMTP_HOST"),
    ],
)
def test_bad_input_adds_no_channel(workspace, sender, options, complaint):
    with pytest.raises(BadInput, match=complaint):
        workspace.pushes.add("team", sender, **options)
    assert workspace.pushes.find() == []


@contextmanager
def mail_server(monkeypatch, security, context):
    from aiosmtpd.controller import Controller
    from aiosmtpd.smtp import AuthResult

    class Inbox(list):
        async def handle_RCPT(self, server, session, envelope, address, options):
            if address.startswith("gone@"):
                return "550 No such user"
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_DATA(self, server, session, envelope):
            message = email.message_from_bytes(envelope.content, policy=email.policy.default)
            self.append((envelope.rcpt_tos, message))
            return "250 OK"

    def log_in(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password == b"open sesame", handled=False)

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    settings = {"HOST": "127.0.0.1", "PORT": port, "FROM": "ci@example.com", "SECURITY": security}
    options = {"ssl_context": context} if security == "tls" else {}
    if security == "starttls":
        settings |= {"USER": "ci", "PASSWORD": "open sesame"}
        options = {"tls_context": context, "auth_required": True, "authenticator": log_in}
    for name, value in settings.items():
        monkeypatch.setenv(f"STEELYARD_SMTP_{name}", str(value))
    server = Controller(inbox := Inbox(), "127.0.0.1", port, server_hostname="mail", **options)
    server.start()
    try:
        yield inbox
    finally:
        server.stop()


@pytest.mark.needs("openssl")
@pytest.mark.filterwarnings("ignore:Session.login_data")  # aiosmtpd's, about its own code
@pytest.mark.parametrize("security", ["starttls", "tls", "none"])
def test_mail_goes_only_to_a_server_that_is_verified(project, workspace, monkeypatch, security):
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    names = "-subj /CN=mail -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *make.split(), *names.split()], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert", "key")
    with mail_server(monkeypatch, security, context) as inbox:
        workspace.pushes.add("mail", {"type": "email", "to": ["a@example.com", "b@example.com"]})
        if security != "none":
            assert "CERTIFICATE_VERIFY_FAILED" in workspace.pushes.test("mail").error
            monkeypatch.setenv("SSL_CERT_FILE", str(project.folder / "cert"))
        run(workspace, "no", name="Größe\nBcc: c@example.com =?utf-8?q?=0ABcc:_d@example.com?=")
        assert workspace.pushes.deliver() == 1
    ((to, message),) = inbox
    assert to == ["a@example.com", "b@example.com"] and message["Bcc"] is None
    assert message["Subject"].startswith("[Steelyard] BLOCK: Größe Bcc: c@example.com")
    assert "0 of 1 case passed." in message.get_content() and QUOTE not in message.get_content()
    assert b"open sesame" not in project.stored()


def test_an_address_that_is_refused_is_logged_and_holds_up_no_other(workspace, monkeypatch, caplog):
    with mail_server(monkeypatch, "none", None) as inbox:
        workspace.pushes.add("mail", {"type": "email", "to": ["gone@example.com", "b@example.com"]})
        assert not workspace.pushes.test("mail").error
    assert [to for to, _ in inbox] == [["b@example.com"]]
    assert "refused gone@example.com with 550" in caplog.text
