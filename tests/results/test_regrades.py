"""A re-grade is marked, compared with its original, and never taken for the newest state."""

import html
import re

import pytest
from runs import cases
from servers import serve

from steelyard import Workspace
from tests.issues.test_issues import PORT, REVIEW, TYPO, statuses
from tests.issues.test_issues import run as run_with_issues

SAYS_NO = {"type": "equals", "value": "no"}
ODD = {"id": "odd", "input": "q", "expected": "yes", "output": "maybe"}
FLIPS = "5 cases: 3 flipped from pass to fail, 1 from fail to pass, 1 unchanged."


def spec(pattern, **keys):
    target = {"type": "recorded", "field": "output"}
    given = {"name": "bot", "dataset": cases(pattern), "target": target, "evaluators": ["equals"]}
    return given | keys


def flipped(workspace):
    """A run, and a re-grade of it under which only c3 passes."""
    original = workspace.evaluate(spec("+++--", dataset=[*cases("+++-"), ODD]))
    return original, workspace.regrade(original, spec("+", evaluators=[SAYS_NO]))


def text(response):
    assert response.status_code == 200, response.text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def test_every_format_shows_the_verdicts_that_flipped(project, either_database):
    original, again = flipped(Workspace())
    counts = {"pass_to_fail": 3, "fail_to_pass": 1, "unchanged": 1, "undecided": 0}
    assert project.cli("show", again.id, "--json").json["regrade"] == counts | {
        "original": original.id,
        "original_created": original.manifest.created,
        "original_decision": "BLOCK",
        "original_score": 6.0,
        "now_failing": ["c0", "c1", "c2"],
        "now_passing": ["c3"],
        "evaluators": {"equals": counts},
        "added": [],
        "removed": [],
    }
    assert original.report.regrade is None
    for format in ("terminal", "markdown", "html", "junit"):
        said = " ".join(project.cli("show", again.id, "--format", format).out.split())
        assert f"This is a re-grade of the run {original.id}" in said, format
        assert FLIPS in said and "c0, c1, c2" in said, format
    newest, oldest = project.cli("runs", "--json").json
    assert (newest["regraded_from"], oldest["regraded_from"]) == (original.id, None)
    assert f"re-grade of {original.id}" in project.cli("runs").out


def test_an_evaluator_that_errs_flips_nothing(project):
    project.write("checks.py", "def broken(case, output):\n    raise RuntimeError('down')")
    original = Workspace().evaluate(spec("+-"))
    broken = {"type": "python", "function": "checks.py:broken", "name": "broken"}
    found = Workspace().regrade(original, spec("+", evaluators=[broken])).report.regrade
    assert (found.pass_to_fail, found.fail_to_pass, found.unchanged) == (0, 0, 0)
    assert (found.undecided, found.added, found.removed) == (2, ["broken"], ["equals"])


@pytest.fixture
def recovered(project):
    """The application was good, broke, and is good again. Gives the run in which it was broken."""
    return [Workspace().evaluate(spec(mark * 40)) for mark in "+-+"][1]


def test_it_is_in_no_standing_trend_history_or_alert(recovered):
    workspace = Workspace()

    def state():
        trend, (latest,) = workspace.insights.trend("bot"), workspace.results.experiments()
        history = workspace.insights.history("c0", experiment="bot")
        return trend.points, trend.alerts, latest.run, latest.scores, history

    before = state()
    assert workspace.insights.alerts("bot") == []
    again = workspace.regrade(recovered, spec("+"))
    assert state() == before
    assert "1 re-grade." in workspace.insights.trend("bot").notes[-1]
    entries = workspace.results.history(again.id, "c0").entries
    assert [one.regraded_from for one in entries] == [None, None, recovered.id, None]


def test_once_approved_it_is_what_later_runs_are_held_against(project):
    workspace = Workspace()
    good, bad = (workspace.evaluate(spec(mark * 40)) for mark in "+-")
    workspace.approve(same := workspace.regrade(good, spec("+")), "The new judge.")
    assert [(one.run, one.baseline) for one in workspace.insights.alerts("bot")] == [
        (bad.id, same.id)
    ]
    workspace.approve(workspace.regrade(bad, spec("+")), "These are known.")
    assert workspace.insights.alerts("bot") == []
    assert [one.run for one in workspace.insights.trend("bot").points] == [good.id, bad.id]


def test_it_sends_no_notification_and_no_telemetry(recovered, monkeypatch):
    workspace = Workspace()
    with serve(lambda _: b"") as server:
        hook = {"type": "webhook", "url": server.url}
        workspace.pushes.add("team", sender=hook, on=["BLOCK", "drift"])
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
        monkeypatch.setenv("STEELYARD_TELEMETRY", "on")
        assert workspace.regrade(recovered, spec("+")).decision == "BLOCK"
        workspace.pushes.deliver()
        assert not server.requests
        workspace.evaluate(spec("-" * 40))
        workspace.pushes.deliver()
        assert {request.path for request in server.requests} == {"/", "/v1/traces", "/v1/logs"}


def test_it_opens_and_fixes_no_issue(project):
    ignoring = [{"type": "length", "max": 99}]
    old = run_with_issues(project, a=TYPO, evaluators=ignoring).json["run"]
    new = run_with_issues(project, a=PORT).json["run"]
    again = project.cli("regrade", old, "experiment.yaml", "--json").json["run"]
    found = Workspace().issues.browse(again)
    assert [(one.title, one.id) for one in found.issues] == [("Typo", *found.untracked)]
    project.write("lenient.py", "def review(case, output):\n    return True")
    project.experiment(evaluators=[REVIEW | {"function": "lenient.py:review"}])
    assert project.cli("regrade", new, "experiment.yaml").code == 0
    assert statuses(project) == {"Wrong port": "pending"}


def test_pages_and_metrics(site):
    project = site.project()
    original, again = flipped(project.workspace)
    client = project.client("administrator")
    page = client.get(f"{project.url}/runs/{again.id}")
    assert FLIPS in text(page) and re.search(f'outputs of <a href="[^"]*/{original.id}"', page.text)
    assert "UTC" not in page.text.partition("<main")[2].replace(', UTC"', "")
    beside = html.unescape(re.search(r'href="([^"]*/compare\?run=[^"]*)"', page.text)[1])
    assert re.search(
        f'{again.id}">[^<]*</a> <span[^>]*>.{{0,200}}re-grade', client.get(beside).text
    )
    for address in ("runs", f"runs/{again.id}/case?id=c0", "experiments/bot"):
        assert text(client.get(f"{project.url}/{address}")).count("re-grade") in (1, 2), address
    home = client.get(project.url, follow_redirects=True).text
    assert original.id in home and again.id not in home
    counted = f'steelyard_decisions_total{{decision="BLOCK",project="{project.name}"}} 1.0'
    assert counted in client.get("/metrics").text
    found = client.get("/api/runs", params={"regrades": False}).json()
    assert [one["run"] for one in found] == [original.id]
