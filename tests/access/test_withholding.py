"""What no route may give away: a verdict that awaits a blind review, and a key in a query."""

import gzip
import json

import pytest
from least_roles import TABLE
from servers import Response, serve
from visiting import holding

from steelyard import Issue, Score, Workspace
from steelyard.clients.http import credentials
from steelyard.core.errors import BadInput
from steelyard.core.typed_keys import is_key, possible_keys
from steelyard.service.access.actors import Forbidden
from tests.access.test_routes import request, values

KEY = "Qx7Lm2Vr9Tz4Kp8Wn3Hd=="
FORMATS = ("json", "markdown", "junit", "html", "export")
LOOKING = (
    "/api/runs/{run}/analysis",
    "/api/runs/{run}/samples",
    "/api/runs/{run}/calibrations",
    "/api/reviews",
)
"""What a reviewer may post that answers with something of a run."""


def judge(case, output):
    said = f"verdict-on-{case.id}"
    issue = Issue(said, "minor", "style")
    return Score(output.text == "good", said, issues=[issue], files={"said.txt": said})


def showing(client, marker, *each, among=None):
    """The routes whose answer holds the marker, for any of these arguments."""
    routes = [route for route, least in TABLE.items() if route[0] == "GET" and least == "viewer"]
    routes = [one for one in routes if not one[1].endswith("/events")]
    routes = [one for one in routes if among is None or one[1] in among]
    found = set()
    for given in each:
        asked = [(*route, given) for route in (*routes, *(("POST", path) for path in LOOKING))]
        if given is not each[0]:  # only those whose answer can differ
            differing = [key for key in given if given[key] != each[0][key]]
            asked = [one for one in asked if any(f"{{{key}}}" in one[1] for key in differing)]
        found |= {one[1] for one in asked if marker in request(client, *one)[1]}
    run = each[0]["run"]
    for format in FORMATS:
        page = client.get(f"/p/{each[0]['project']}/runs/{run}/download/{format}")
        report = client.get(f"/api/runs/{run}/report", params={"format": format})
        found |= {format} if marker in page.text + report.text else set()
    for end in ("archive", "evidence"):
        answer = client.get(f"/api/runs/{run}/{end}")
        found |= (
            {end}
            if answer.is_success and marker.encode() in gzip.decompress(answer.content)
            else set()
        )
    return found


def arguments(site, project, run, base, case, name, **more):
    names = dict.fromkeys(("name", "reference", "dataset", "experiment", "spec"), name)
    ids = {"run": run, "runs": [base, run], "id": case, "case": case, "job": "j", "issue": "abcdef"}
    return values(site, project) | names | ids | {"item": "i", "rule": "r", "group": run} | more


@pytest.fixture
def drawn(site):
    """A run in which every case has regressed but the last two, and a draw of two that have."""
    project = site.project()

    def run(outputs, **more):
        rows = [
            {"id": f"c{n}", "input": n, "output": one, "slice": f"s{n}", "critical": True}
            for n, one in enumerate(outputs)
        ]
        spec = {"name": "bot", "dataset": rows, "target": {"type": "recorded"}, "trials": 1}
        return project.workspace.evaluate(**spec, evaluators=[judge], **more).id

    base = run(["good"] * 5)
    made = run(["bad"] * 5, baseline=base)
    own = project.workspace
    own.insights.analyze(made)
    item, other = own.reviews.sample(made, 2)
    return project, base, made, item, other


def test_no_route_gives_a_reviewer_the_verdict_on_a_blind_case(site, drawn):
    project, base, run, item, other = drawn
    own, marker = project.workspace, f"verdict-on-{item.case}"
    (doubted,) = [one for one in own.reviews.find(run) if one.case == item.case]
    asked = own.reviews.add(run, item.case)
    issue = next(one.id for one in own.issues.find() if one.case == item.case)
    labels = [{"id": item.case, "label": "pass"}]
    given = arguments(
        site, project, run, base, item.case, "bot", item=item.id, issue=issue, labels=labels
    )
    each = [given, given | {"run": base}, given | {"item": doubted.id}, given | {"item": asked.id}]
    reviewer = project.client("reviewer")
    assert showing(reviewer, marker, *each) == set()
    known = {"/api/runs/{run}/export", "/api/issues", "html", "evidence"}
    assert known <= showing(project.client("viewer"), marker, given, among=known)

    report = reviewer.get(f"/api/runs/{run}").json()
    assert report["decision"] == "BLOCK" and "2 cases left to grade" in report["notes"][0]
    for path in (f"runs/{run}", f"runs/{run}/summary", "overview", "reviews?settled=true"):
        text = reviewer.get(f"/api/{path}").text.replace(
            json.dumps(asked.case), "", "reviews" in path
        )
        assert f'"{item.case}' not in text and f" {item.case}" not in text, path
    assert f"s{item.case[1]}" not in reviewer.get("/api/trends").json()["points"][-1]["slices"]
    assert "blind review" in reviewer.get(f"/api/runs/{run}/export").json()["error"]

    for one in (item, other):
        verdict = {"verdict": "fail", "reason": "Bad."}
        receipt = reviewer.post(f"/api/reviews/{one.id}/verdicts", json=verdict).json()
        assert receipt["judge"]["reason"] == f"verdict-on-{one.case}"
    assert marker in reviewer.get(f"/api/runs/{run}/export").text


def test_no_count_or_gap_in_a_list_tells_a_blind_verdict(drawn):
    project, base, run, item, other = drawn
    reviewer = project.client("reviewer")

    def cases(**query):
        return reviewer.get(f"/api/runs/{run}/cases", params=query).json()

    assert cases(outcome="fail", slice=f"s{item.case[1]}")["total"] == 0
    for more in ({}, {"cluster": 1}):
        assert cases(**more)["facets"]["outcome"] == {"fail": 3}
        paged = [one["id"] for n in range(3) for one in cases(offset=n, limit=1, **more)["cases"]]
        assert len(paged) == 3 and not {item.case, other.case} & set(paged)
    assert reviewer.get("/api/matrix", params={"runs": [base, run]}).json()["total"] == 3


def test_the_commands_and_a_viewing_token_are_blind_too(site, drawn, project, monkeypatch):
    shop, _, run, item, _ = drawn
    monkeypatch.setenv("STEELYARD_URL", site.url)
    monkeypatch.setenv("STEELYARD_PROJECT", shop.name)
    shop.token("reviewer")
    monkeypatch.setenv(
        "STEELYARD_TOKEN", site.team.tokens.create("reviewer", "x", role="viewer").secret
    )
    shown, exported = project.cli("show", run), project.cli("export", run)
    assert "left to grade blind" in shown.out and item.case not in shown.out.split()
    assert exported.code == 2 and "blind review" in exported.err and not exported.out


def test_an_editor_is_blind_while_grading_and_their_pipeline_still_runs(site, drawn):
    project, base, run, _, _ = drawn
    editor = project.client("editor")
    assert editor.get(f"/api/runs/{run}/export").is_success
    item = editor.post("/api/reservations", json={"random": True}).json()["id"]
    assert editor.get(f"/api/runs/{run}/export").status_code == 403
    editor.post(f"/api/reviews/{item}/verdicts", json={"verdict": "fail", "reason": "Bad."})
    remote = Workspace(server=site.url, token=project.token("editor"), project=project.name)
    with pytest.raises(Forbidden, match="1 case left"):
        list(remote.get(run).cases())
    rows = [
        {"id": f"c{n}", "input": n, "output": "good", "slice": f"s{n}", "critical": True}
        for n in range(5)
    ]
    spec = {"name": "bot", "dataset": rows, "target": {"type": "recorded"}, "evaluators": [judge]}
    assert remote.evaluate(**spec, baseline=base, trials=1).decision == "PASS"


@pytest.fixture
def app():
    """It fails on one case, and repeats the address as a web framework's error page does."""

    def answer(sent):
        return Response(f"Cannot POST {sent.path}", 500) if "one" in str(sent.json) else "fine"

    with serve(answer) as server:
        yield server


def calling(url, **more):
    rows = [{"id": id, "input": id, "expected": "fine"} for id in ("one", "two")]
    target = {"type": "http", "url": url, "body": {"q": "{{ input }}"}, **more}
    spec = {"name": "bot", "dataset": rows, "target": target, "evaluators": ["equals"]}
    return spec | {"trials": 1, "retries": 0}


@pytest.mark.parametrize("place", ["url", "query"])
def test_a_key_in_a_query_is_sent_and_never_stored(project, app, place):
    spec = calling(f"{app.url}/ask?lang=english&code={KEY}")
    if place == "query":
        spec = calling(f"{app.url}/ask?lang=english", query={"code": KEY})
    run = Workspace().evaluate(spec)
    assert KEY[:-2] in app.requests[0].path
    assert "lang=english&code=[secret:code]" in run.case("one").reason
    files = (project.folder / ".steelyard").rglob("*.db*")
    assert not any(KEY[:-2].encode() in file.read_bytes() for file in files)
    with pytest.raises(BadInput, match="never stored"):
        Workspace().library.save("target", "app", spec["target"])


def test_a_key_that_was_stored_reaches_no_viewer(site, app, monkeypatch):
    project, spec = site.project(), calling(f"{app.url}/ask?lang=english&code={KEY}")
    own = project.workspace
    with monkeypatch.context() as earlier:
        earlier.setattr(credentials, "is_key", lambda name, value: False)  # as under any name
        own.library.save("experiment", "bot", spec)
        own.triggers.add("bot", "bot", arguments={"target": spec["target"]})
        judged = {"type": "http", "url": spec["target"]["url"]}
        own.online.save_rule("r", {"evaluators": [judged]})
        base = own.evaluate(spec).id
        run = own.evaluate(spec, baseline=base).id
    own.insights.analyze(run)
    given = arguments(
        site, project, run, base, "one", "bot", labels=[{"id": "one", "label": "pass"}]
    )
    known = {"/api/runs/{run}", "/api/runs/{run}/export", "/api/library", "/api/triggers"}
    assert known <= showing(project.client("editor"), KEY[:-2], given, among=known)
    assert showing(project.client("reviewer"), KEY[:-2], given) == set()
    viewer = holding(site, project.token("viewer"))
    manifest = viewer.get(f"/api/runs/{run}?project={project.name}").json()["manifest"]
    assert manifest["experiment"]["target"]["url"].endswith("?lang=english&code=[secret:code]")


@pytest.mark.parametrize(
    ("pair", "never_stored", "masked"),
    [
        (f"code={KEY}", True, True),
        (f"accessKey={KEY}", True, True),
        (f"k={KEY}", False, True),
        ("code=python", False, True),
        ("code=${env:FUNCTION_KEY}", False, False),
        ("code={{ input.a_long_name }}", False, False),
        ("api-version=2024-02-15-preview", False, False),
        ("model=gpt-4o-mini-2024-07-18", False, False),
    ],
)
def test_what_counts_as_a_key(pair, never_stored, masked):
    assert is_key(*pair.split("=", 1)) == never_stored
    assert bool(possible_keys({"url": f"https://app.test/ask?{pair}"})) == masked
