"""Health, metrics, logs, and the pages for upkeep."""

import json
import logging
import subprocess
import sys

import pytest
from aged_runs import RECORDED, age, run
from prometheus_client.parser import text_string_to_metric_families
from runs import cases
from serving import assert_accessible, served, until, visiting

from steelyard.server.request_log import JsonLines

HOSTILE = '<img src=x onerror=alert(1) hx-get="/x"> [a](javascript:alert(1)) ' + "w" * 300


def test_health_is_public_and_fails_with_the_database(tmp_path):
    with served(tmp_path / ".steelyard") as site:
        client = site.client()
        assert client.get("/health").json() == {"status": "ok"}
        (site.location.home / "steelyard.db").write_bytes(b"damaged" * 1000)
        answer = client.get("/health")
    assert (answer.status_code, answer.json()) == (503, {"status": "unavailable"})


def test_metrics_need_a_login_and_keep_to_ones_projects(site):
    ours, theirs = site.project(), site.project()
    made = run(ours.workspace, "+-")
    for one in (ours, theirs):
        one.workspace.jobs.submit(
            {"dataset": cases("+"), "target": RECORDED, "evaluators": ["equals"]}
        )
    assert site.client().get("/metrics").status_code == 401
    client = ours.client("viewer")
    client.get(f"{ours.url}/runs/{made.id}?private=1")
    text = client.get("/metrics").text
    samples = {
        (one.name, *sorted(one.labels.values())): one.value
        for family in text_string_to_metric_families(text)
        for one in family.samples
    }
    assert samples["steelyard_decisions_total", "BLOCK", ours.name] == 1
    assert samples["steelyard_jobs", "evaluation", ours.name, "queued"] == 1
    assert samples["steelyard_steps", "evaluation", "waiting"] == 1
    assert samples["steelyard_workers", "alive"] == 0
    assert samples["steelyard_requests_total", "/metrics", "401", "GET"] >= 1
    assert samples["steelyard_requests_total", "/p/{project}/runs/{run}", "200", "GET"] >= 1
    assert [word for word in (theirs.name, made.id, "private") if word in text] == []


def test_a_request_is_logged_by_its_route_alone(site, caplog):
    project = site.project()
    client = project.client("viewer")
    with caplog.at_level(logging.INFO, "steelyard.requests"):
        client.get(f"{project.url}/runs/one-time-word?id=case-text")
        until(lambda: any(one.name == "steelyard.requests" for one in caplog.records))
    (line,) = [JsonLines().format(one) for one in caplog.records if one.name.endswith("requests")]
    assert (
        json.loads(line).items() >= {"route": "/p/{project}/runs/{run}", "user": "viewer"}.items()
    )
    assert [w for w in ("one-time-word", "case-text", project.token("viewer")) if w in line] == []


def test_every_log_line_is_json_and_quotes_nothing_private(site, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "short-key")
    token = site.token("viewer")
    script = f"""
import logging, warnings
from steelyard.server.request_log import set_up_logs
set_up_logs()
case = "the " + "patient"
try:
    raise ValueError(case)
except ValueError:
    logging.getLogger("steelyard.server").exception("It failed.")
logging.getLogger("httpx").info("chatter")
logging.getLogger("dbos").error("On postgresql://me:hunter2@db/x?a=b with short-key, {token}")
logging.getLogger("x").warning("At https://host/setup/word and /a?code=word: %r\\n%s", case, case)
warnings.warn("Careful.")
"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    lines = [json.loads(line) for line in said.splitlines()]
    assert [line["level"] for line in lines] == ["error", "error", "warning", "warning"]
    assert lines[0]["error"] == "ValueError" and lines[0]["stack"]
    private = ("patient", "hunter2", "short-key", token, "word", "chatter")
    assert [word for word in private if word in said] == []


@pytest.mark.parametrize(
    "step", ["", "/redaction", "/redaction/try", "/retention", "/retention/preview"]
)
def test_upkeep_is_for_the_projects_admins(site, step):
    project = site.project()
    for role, allowed in (("editor", False), ("admin", True)):
        answer = project.client(role).request(
            "POST" if step else "GET", f"{project.url}/settings/upkeep{step}", data={"days": "9"}
        )
        assert answer.status_code in ((200, 303) if allowed else (403,))


def test_the_system_page_is_for_the_servers_administrators(site):
    assert site.project().client("admin").get("/admin/system").status_code == 403
    assert ("PostgreSQL" if site.location.url else "SQLite") in site.client("administrator").get(
        "/admin/system"
    ).text


@pytest.fixture(scope="module")
def worker(site):
    """It cannot start once the browser's event loop runs."""
    site.start_worker()


def test_an_admin_tries_and_saves_rules_in_a_browser(site, worker, chromium):
    project = site.project()
    upkeep = project.workspace.upkeep
    for _ in range(4):
        project.workspace.evaluate(
            name=HOSTILE[:90], dataset=cases("+-"), target=RECORDED, evaluators=["equals"]
        )
    age(project.workspace)
    with visiting(chromium, site, project.token("administrator")) as page:
        page.goto(f"{project.url}/settings/upkeep")
        page.get_by_label("E-mail addresses").check()
        page.get_by_label("Payment card").check()
        page.get_by_label("Your own patterns").fill("order=(")
        page.get_by_role("button", name="Save redaction").click()
        page.get_by_text("is not a regular expression").wait_for()
        page.get_by_label("Your own patterns").fill(r"order=ORD-\d+")
        page.get_by_label("Allowed values").fill(HOSTILE)
        page.get_by_label("Try it").fill(f"a@b.example ORD-1 {HOSTILE}")
        page.get_by_role("button", name="Test the rules").click()
        tried = page.locator("#tried pre").inner_text()
        assert page.locator("#notice").inner_text() == ""
        assert tried.count("[redacted:") == 2 and HOSTILE in tried and not upkeep.redaction()

        page.get_by_label("Days to keep").fill("30")
        page.get_by_label("Always keep").fill("1")
        page.get_by_role("button", name="Preview").click()
        page.get_by_text("2 runs would be pruned now").wait_for()
        assert upkeep.retention().days is None
        assert_accessible(page)
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Save retention").click()
        page.get_by_text("Retention is on.").wait_for()
        page.get_by_label("E-mail addresses").check()
        page.get_by_label("Payment card").check()
        page.get_by_label("Allowed values").fill(HOSTILE)
        page.get_by_role("button", name="Save redaction").click()
        page.get_by_text("Redaction applies from now on.").wait_for()
        assert page.get_by_label("Allowed values").input_value() == HOSTILE
        assert page.locator("main img").count() == 0

        page.goto(f"{site.url}/admin/system")
        page.get_by_text("Online", exact=True).wait_for()
        assert_accessible(page)
    assert (upkeep.redaction().kinds, upkeep.retention().days) == (["email", "card"], 30)


def test_a_worker_applies_retention_by_the_clock(site, worker):
    from dbos import DBOS

    project = site.project()
    old = [run(project.workspace) for _ in range(3)][1]
    age(project.workspace)
    project.workspace.upkeep.set_retention(30, keep_latest=1)
    DBOS.trigger_schedule("every upkeep")
    assert until(lambda: [one.run for one in project.workspace.runs() if one.pruned]) == [old.id]
