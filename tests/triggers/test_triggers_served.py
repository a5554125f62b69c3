"""Triggers and pushes on a real server with its worker: webhooks, the scheduler and the pages."""

import base64
import hmac
import json
import time
from datetime import timedelta
from urllib.parse import urlencode

import pytest
from servers import Response, in_turn, serve
from serving import assert_accessible, until, visiting

from steelyard.core.signatures import signature
from steelyard.service.triggers import poll
from steelyard.service.triggers.hooks import _is_genuine

CASES = [{"id": "a", "input": "q", "expected": "yes", "output": "no"}]
TARGET = {"type": "recorded", "field": "output"}
HOSTILE = '<img src=x onerror=alert(1) hx-get="/x"> [a](javascript:alert(1)) ' + "w" * 120


@pytest.fixture
def team(site, monkeypatch):
    monkeypatch.setenv("STEELYARD_LEASE", "3")  # the worker then looks twice a second
    site.start_worker()
    project = site.project()
    spec = {"dataset": CASES, "target": TARGET, "evaluators": ["equals"]}
    project.workspace.library.save("experiment", "plain", spec)
    yield project
    for trigger in project.workspace.triggers.find():
        project.workspace.triggers.remove(trigger.name)


def standard(secret, id, body, age=0):
    stamp, key = str(int(time.time()) - age), base64.b64decode(secret.removeprefix("whsec_"))
    signed = base64.b64encode(hmac.digest(key, f"{id}.{stamp}.".encode() + body, "sha256"))
    given = f"v1,b3RoZXI= v1,{signed.decode()}"
    return {"Webhook-Id": id, "Webhook-Timestamp": stamp, "Webhook-Signature": given}


def github(secret, body):
    return {
        "X-Hub-Signature-256": f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}"
    }


def sender(team, name):
    client = team.site.client()
    return lambda body, headers: client.post(
        f"/api/hooks/{team.name}/{name}", content=body, headers=headers
    )


def test_the_published_examples_of_both_schemes():
    secret, id = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek"
    made = signature(secret, id, "1614265330", b'{"test": 2432232314}')
    assert made == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
    given = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    headers = {"x-hub-signature-256": given}
    assert _is_genuine("github", "It's a Secret to Everybody", headers, b"Hello, World!")


def test_each_release_makes_one_run_which_is_pushed(team):
    triggers, post = team.workspace.triggers, sender(team, "rel")
    secret = triggers.webhook("rel", "plain").secret
    bodies = [json.dumps({"release": name}).encode() for name in ("{{ 7*7 }} ${env:HOME}", "v2")]
    with serve(lambda _: "ok") as slack:
        team.workspace.pushes.add("team", {"type": "webhook", "url": slack.url})
        sent = [("1", bodies[0], 0), ("1", bodies[0], 0), ("1", bodies[0], 60), ("2", bodies[1], 0)]
        replies = [post(body, standard(secret, id, body, age)) for id, body, age in sent]
        until(lambda: len(slack.requests) == 2)
    assert [reply.status_code for reply in replies] == [202] * 4
    assert len({reply.json()["firing"] for reply in replies}) == 2
    assert {request.json["steelyard"]["title"] for request in slack.requests} == {
        "BLOCK: plain (rel)"
    }
    made = [team.workspace.get(run.run).report.manifest.experiment for run in team.workspace.runs()]
    assert [one["library"]["release"] for one in made] == ["v2", "{{ 7*7 }} ${env:HOME}"]


def test_a_forged_stale_or_oversized_request_changes_nothing(team):
    triggers, post, body = team.workspace.triggers, sender(team, "rel"), b"{}"
    secret = triggers.webhook("rel", "plain").secret
    good = standard(secret, "1", body)
    refused = [
        post(body, {}),
        post(b'{"release": "v9"}', good),
        post(body, good | {"Webhook-Id": "2"}),
        post(body, standard(secret, "1", body, age=400)),
        post(body, standard(secret, "1", body, age=-400)),
        post(body, github(secret, body) | {"X-Gitlab-Token": secret}),
        sender(team, "other")(body, good),
    ]
    assert {(one.status_code, one.text) for one in refused} == {(403, refused[0].text)}
    for bad in (b"[1]", b"\xff", b'{"release": {"a": 1}}', b'{"release": "a\\u0000"}'):
        assert post(bad, standard(secret, "1", bad)).status_code == 400
    assert post(b" " * (2**23 + 1), good).status_code == 413
    assert triggers.history("rel") == []


def test_github_and_gitlab_fire_only_for_a_new_release(team):
    triggers = team.workspace.triggers
    hub, lab = (triggers.webhook(one, "plain", scheme=one).secret for one in ("github", "gitlab"))
    triggers.pause("github"), triggers.pause("gitlab")
    events = [{"zen": "Hello"}]
    events += [{"action": one, "release": {"tag_name": "v1"}} for one in ("created", "published")]
    bodies = [json.dumps(event).encode() for event in events]
    form = urlencode({"payload": bodies[2].replace(b"v1", b"v2")}).encode()
    for number, body in enumerate([*bodies, bodies[2], form]):
        headers = github(hub, body) | {"X-GitHub-Delivery": str(number)}
        assert sender(team, "github")(body, headers).status_code == 202
    for action, tag in [("update", "v0"), ("create", "v1"), ("create", "v1"), ("create", "v2")]:
        body = json.dumps({"object_kind": "release", "action": action, "tag": tag}).encode()
        headers = {"X-Gitlab-Token": lab} if tag == "v1" else standard(lab, tag, body)
        assert sender(team, "gitlab")(body, headers).status_code == 202
    assert sender(team, "gitlab")(body, {"X-Gitlab-Token": hub}).status_code == 403
    for name in ("github", "gitlab"):
        found = [(one.release, one.state) for one in triggers.history(name)]
        assert found == [("v2", "skipped"), ("v1", "skipped")]


def test_the_scheduler_runs_syncs_and_catches_up(team, tmp_path, monkeypatch):
    monkeypatch.setattr(poll, "MISSED", timedelta(days=1))  # only a tick can fire them
    workspace, soon = team.workspace, "*/2 * * * * *"
    (file := tmp_path / "cases.csv").write_text("input\none\n")
    workspace.datasets.import_(file, "live")
    file.write_text("input\none\ntwo\n")
    workspace.triggers.schedule("run", "plain", soon, "Asia/Kolkata")
    workspace.triggers.sync("sync", "live", soon)
    workspace.triggers.catch_up("score", soon)
    for name in ("run", "sync", "score"):
        until(lambda name=name: "done" in [one.state for one in workspace.triggers.history(name)])
        workspace.triggers.pause(name)
    until(lambda: not workspace.jobs.find(kind="trigger", state="running"))
    started = [one.run for one in workspace.triggers.history("run") if one.run]
    assert started == [run.run for run in workspace.runs()]
    assert workspace.triggers.history("run")[-1].decision == "BLOCK"
    assert [case.input for case in workspace.datasets.cases("live")] == ["one", "two"]


def test_pages_hold_each_role_to_its_own(team):
    team.workspace.triggers.add("go", "plain")
    viewer, editor = team.client("viewer"), team.client("editor")
    assert "Run now" not in viewer.get(f"{team.url}/triggers/go").text
    assert viewer.get(f"{team.url}/triggers?new=git").status_code == 403
    assert viewer.post(f"{team.url}/triggers/go/fire").status_code == 403
    assert editor.get(f"{team.url}/settings").status_code == 403
    assert editor.get(f"{team.url}/triggers/gone").status_code == 404
    for kind in ("schedule", "git", "webhook", "sync", "catch_up", "manual", HOSTILE):
        fields = ("subject", "cron", "timezone", "repository", "scheme", "arguments")
        form = {"type": kind, "name": "x"} | dict.fromkeys(fields, HOSTILE)
        assert editor.post(f"{team.url}/triggers", data=form).status_code in (400, 403)


def test_a_schedule_a_webhook_and_a_channel_in_the_browser(team, chromium):
    token = team.token("administrator")
    with visiting(chromium, team.site, token) as page, serve(lambda _: "ok") as slack:
        page.goto(f"{team.url}/settings")
        page.get_by_role("link", name="Add Slack or a webhook").click()
        page.locator("[name=name]").fill("team")
        page.get_by_role("textbox", name="URL").fill(f"{slack.url}/hush-hush")
        assert_accessible(page)
        page.get_by_role("button", name="Add channel").click()
        page.get_by_role("button", name="Send a test").click()
        page.get_by_text("Sent to team.").wait_for()
        assert len(slack.requests) == 1 and "hush-hush" not in page.content()

        page.goto(f"{team.url}/triggers")
        page.get_by_role("link", name="Set a schedule").click()
        page.locator("[name=name]").fill("nightly")
        page.get_by_label("Time zone").fill("Europe/Berln")
        page.get_by_text("Override the experiment's settings").click()
        page.get_by_label("Overrides, as YAML").fill(json.dumps({"name": HOSTILE}))
        page.get_by_role("button", name="Create trigger").click()
        page.get_by_text('The closest is "Europe/Berlin"').wait_for()
        page.get_by_label("Time zone").fill("Europe/Berlin")
        page.get_by_role("button", name="Create trigger").click()
        page.get_by_role("button", name="Run now").click()
        page.get_by_role("link", name="BLOCK").wait_for()
        page.get_by_role("button", name="Pause").click()
        page.get_by_text("The trigger nightly is paused.").wait_for()
        assert_accessible(page)

        page.goto(f"{team.url}/triggers?new=webhook")
        page.locator("[name=name]").fill("rel")
        page.get_by_role("button", name="Create trigger").click()
        secret = page.locator("#secret").inner_text()
        body = json.dumps({"action": "published", "release": {"tag_name": HOSTILE}}).encode()
        assert sender(team, "rel")(body, github(secret, body)).status_code == 202
        until(lambda: len(slack.requests) == 3)
        for address in ("triggers/rel", "settings"):
            page.goto(f"{team.url}/{address}")
            assert HOSTILE in page.locator("main").inner_text() and secret not in page.content()
            assert page.locator("main img").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    nightly = team.workspace.triggers.get("nightly")
    assert (nightly.timezone, nightly.baseline, nightly.paused) == (
        "Europe/Berlin",
        "nightly",
        True,
    )


def test_a_scheduled_catch_up_scores_what_an_outage_left(team):
    workspace = team.workspace
    workspace.golden.create("gold", "support")
    with serve(in_turn(Response("", 500), {"score": True})) as grader:
        scorer = [{"type": "http", "url": grader.url}]
        workspace.candidates.recommend("gold", [{"input": "q", "expected": "a"}], evaluators=scorer)
        assert [one.score for one in workspace.candidates.find("gold")] == [None]
        workspace.triggers.catch_up("score", "*/2 * * * * *")
        until(lambda: [one.score for one in workspace.candidates.find("gold")] == [10])
        workspace.triggers.pause("score")
    assert len(grader.requests) == 2
