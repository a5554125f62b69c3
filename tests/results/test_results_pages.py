"""The pages of runs, comparisons, cases, jobs and trends, on a real server."""

import html
import itertools
import json
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from results_world import erring, rows, spec
from serving import until, visiting

from steelyard import Score
from steelyard.core.values import Output, ToolCall
from steelyard.store.runs import runs
from steelyard.store.upkeep import retention

EVIL = (
    '<img src=x onerror=alert(1) hx-get="/x">"\'</pre>[a](javascript:alert(1)){{7*7}}' + "w" * 150
)
REPORT = f"""# Layer {EVIL}

| a | b |
|--:|:-:|
| 1 | 2 |

![pixel](https://example.com/p.png) [in](/p/default/runs) [out](https://example.com/)
<script>alert(1)</script>
"""


def text(response):
    assert response.status_code == 200, response.text
    main = response.text.partition("<main")[2] or response.text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


def post(client, address, **data):
    return client.post(address, data=data or {"_": ""}, follow_redirects=True)


@pytest.fixture
def gated(site):
    project = site.project()
    workspace = project.workspace
    workspace.datasets.import_(rows(12, lambda n: n in (3, 4)), "set")
    base = workspace.evaluate(spec("set"))
    workspace.datasets.import_(rows(12, lambda n: n in (0, 1, 4)), "set")
    run = workspace.evaluate(spec("set"), baseline=base)
    return project, base.id, run.id, f"{project.url}/runs/{run.id}"


@pytest.fixture(scope="module")
def hostile(site):
    """Every page of a run that has hostile text in every field."""
    values = itertools.cycle([2, 2, 2, 2, 5])

    def judge(case, output):
        details = {"prompt": [{"role": EVIL, "content": EVIL}], "reply": EVIL}
        files = {"layer.md": REPORT, "page.html": "<script>alert(1)</script>"}
        return Score(5 if output.text == "fine" else next(values), EVIL, None, details, files=files)

    def target(input):
        messages = [{"role": EVIL, "content": EVIL, "tool_calls": [{"function": {"name": EVIL}}]}]
        return Output(EVIL, [*messages, {"tool_calls": 3}], [ToolCall(EVIL, {EVIL: EVIL})])

    project = site.project()
    case = {"id": EVIL, "input": EVIL, "context": EVIL, "expected": EVIL, "slice": EVIL, EVIL: EVIL}
    evaluator = {"type": "python", "function": judge, "scale": [1, 5], "repeats": 5}
    given = spec([case | {"critical": True}], name=EVIL[:90], evaluators=[evaluator], trials=2)
    given |= {"policy": {"confirm": False}, "concurrency": 1}
    base = project.workspace.evaluate(given, target=lambda input: "fine", label=EVIL)
    run = project.workspace.evaluate(given, target=target, baseline=base)
    project.workspace.approve(base, EVIL)
    own, names = f"{project.url}/runs/{run.id}", project.workspace.results.files(run.id)
    tabs = ["", "/compare", "/cases", f"/case?id={quote(EVIL)}", "/clusters", "/manifest"]
    tabs += ["/files", *(f"/files?name={quote(name)}" for name in names[:2]), "/do/again"]
    others = ["", "/runs", "/trends", f"/compare?run={base.id}&run={run.id}", "/jobs"]
    return project, own, names, [own + tab for tab in tabs] + [project.url + one for one in others]


def test_each_page_has_its_json(hostile):
    project, *_, addresses = hostile
    client = project.client("admin")
    for address in addresses:
        page = client.get(address)
        assert page.status_code == 200, address
        link = html.unescape(re.search(r'href="([^"]+)" hx-boost="false">JSON', page.text)[1])
        assert client.get(link).headers["content-type"] == "application/json"
        assert client.get(link).status_code == 200, link


def test_a_case_shows_its_conversation_repeats_prompt_and_history(hostile):
    project, own, *_ = hostile
    said = text(project.client("viewer").get(f"{own}/case", params={"id": EVIL}))
    for part in ("Conversation", "1 tool call", "Trial 2", "dropped", "Prompt of repeat 1"):
        assert part in said
    assert "the target" in said.partition("History")[2]


def test_a_report_is_read_safely_and_downloaded_inert(hostile):
    project, own, (markdown, page, *_), _ = hostile
    client = project.client("viewer")
    prose = client.get(f"{own}/files", params={"name": markdown}).text.partition('class="prose"')[2]
    assert "<table>" in prose
    assert re.findall(r'<(?:a href|img src)="([^"]*)', prose) == ["https://example.com/"]
    saved = client.get(f"{own}/files/download", params={"name": page})
    assert saved.text == "<script>alert(1)</script>"
    assert "sandbox" in saved.headers["content-security-policy"]
    assert saved.headers["x-content-type-options"] == "nosniff"
    assert saved.headers["content-disposition"].startswith("attachment")
    assert "html" not in saved.headers["content-type"]
    assert client.get(f"{own}/files", params={"name": "../x"}).status_code == 404


def test_errors_are_never_a_pass_a_fail_or_a_zero(site):
    project = site.project()
    cases = [row | {"id": f"{n}-{9 * (n % 2)}"} for n, row in enumerate(rows(10, lambda n: False))]
    run = project.workspace.evaluate(spec(cases, evaluators=[erring])).id
    client, own = project.client(), f"{project.url}/runs/{run}"
    for address in (own, project.url, f"{project.url}/runs"):
        said = text(client.get(address))
        assert "INVALID" in said
        assert "5/10 scored" in said
    said = text(client.get(f"{own}/cases?outcome=error"))
    assert said.count("not scored") == 5
    assert "0.00" not in said + text(client.get(f"{own}/case?id=1-9"))
    assert "no full run that is valid" in text(client.get(f"{project.url}/trends"))


def test_the_decision_comes_first_and_counts_filter(gated):
    project, _, _, own = gated
    client = project.client("viewer")
    said = text(client.get(own))
    assert said.index("Critical case c0 regressed") < said.index("Rule critical_regression")
    assert said.index("Rule critical_regression") < said.index("95% interval")
    said = text(client.get(f"{own}/compare"))
    assert "Regressed 2 Improved 1 Still failing 1 Still passing 8 Errors 0" in said
    assert said.index("1 critical regression") < said.index("Why the score moved")
    improved = client.get(f"{own}/compare?change=improved&slice=").text
    assert re.findall(r"data-row [^>]*open=(\w+)", improved) == ["c3"]
    assert "<del>90 </del>" in improved
    for query in ("outcome=great", "page=0", "cluster=x", "page=999999999"):
        assert client.get(f"{own}/cases?{query}").status_code == 400
    assert "No cases on this page" in text(client.get(f"{own}/cases?page=9"))
    assert client.get(f"{project.url}/runs/nothing").status_code == 404


def test_what_a_role_may_not_do_is_neither_offered_nor_done(gated):
    project, base, _, own = gated
    least = {"Approve as": "reviewer", "Add to golden": "reviewer", "Send to review": "reviewer"}
    least |= dict.fromkeys(["Re-grade", "Run again", "Release by", "another policy"], "editor")
    for role, may in [("viewer", ()), ("reviewer", ["reviewer"]), ("editor", least.values())]:
        client = project.client(role)
        said = text(client.get(own)) + text(client.get(f"{own}/case?id=c0"))
        assert {name for name in least if name in said} == {n for n in least if least[n] in may}
    steps = "approve exception compare decide regrade again resume explain case/promote case/review"
    viewer, sent = project.client("viewer"), {"baseline": base, "golden": "g", "model": "openai:m"}
    for step in steps.split():
        answer = post(viewer, f"{own}/{step}?id=c0", **sent)
        assert answer.status_code == 403, step


def test_deciding_releasing_approving_promoting_and_downloading(gated):
    project, base, run, own = gated
    client, workspace = project.client(), project.workspace
    said = text(post(client, f"{own}/decide", do="submit", **{"policy.pass_rate": "99"}))
    assert "What-if result" in said
    assert "policy.pass_rate" in said
    assert "policy.pass_rate" not in text(client.get(own))
    assert "What-if result" in text(client.get(f"{own}/case?id=c0&decision=2"))
    refused = post(client, f"{own}/decide", do="submit", **{"policy.score": "11"})
    assert refused.status_code == 400
    assert re.search(r'name="policy.score"[^>]* aria-invalid="true" value="11"', refused.text)
    workspace.library.save("policy", "strict", {"score": 9.9})
    assert "policy.score" in text(post(client, f"{own}/decide", do="submit", policy="use:strict"))
    assert "PASS BY EXCEPTION" in text(post(client, f"{own}/exception", owner="o", reason="r"))
    post(client, f"{own}/approve", reason="Known.")
    assert workspace.runs()[0].approved
    assert "current baseline" in text(client.get(own))
    workspace.approve(base, "Rolled back.")
    said = text(client.get(own))
    assert "Approve as baseline" in said and "current baseline" not in said
    post(client, f"{own}/case/promote?id=c2", golden="gold")
    assert [case.metadata["golden"] for case in workspace.datasets.cases("gold")] == ["in 30 days"]
    post(client, f"{own}/case/review?id=c2", evaluator="equals")
    assert "request" in [item.kind for item in workspace.reviews.find(run)]
    for format in ("json", "markdown", "junit", "html", "export"):
        saved = client.get(f"{own}/download/{format}")
        assert "c0" in saved.text
        assert run in saved.headers["content-disposition"]
    assert len([json.loads(line) for line in saved.text.splitlines()]) == 12


def test_no_list_shows_an_exception_or_a_smoke_run_as_a_plain_pass(gated):
    project, base, run, _ = gated
    client, workspace = project.client(), project.workspace
    workspace.library.save("experiment", "bot", spec("set"))
    workspace.reviews.make_exception(run, owner="o", reason="r")
    lists = ["", "/runs", "/experiments", "/experiments/bot", f"/review?run={run}"]
    for address in [*lists, "/review", f"/runs/{base}/compare", f"/runs/{base}/do/compare"]:
        assert "PASS BY EXCEPTION" in text(client.get(project.url + address)), address
    assert "12/12 scored" in text(client.get(f"{project.url}/experiments/bot"))
    smoke = workspace.evaluate(spec("set"), limit=2)
    case = f"/runs/{smoke.id}/case?id={next(iter(smoke.cases())).id}"
    for address in [*lists[1:4], f"/review?run={smoke.id}", case]:
        assert "smoke" in text(client.get(project.url + address)), address


def test_a_closed_release_set_says_why_and_a_blind_case_waits(site):
    project = site.project()
    workspace, client = project.workspace, project.client()
    workspace.datasets.import_(rows(4, lambda n: n < 2, "zq"), "held", use="release")
    base = workspace.evaluate(spec("held")).id
    run = workspace.evaluate(spec("held"), baseline=base).id
    tabs = ("", "/compare", "/cases", "/clusters", "/files", "/case?id=any")
    for address in [*(f"/runs/{run}{tab}" for tab in tabs), f"/compare?run={base}&run={run}"]:
        page = client.get(project.url + address)
        assert '"held" is a holdout' in text(page)
        assert "zq" not in text(page)
    run = workspace.evaluate(spec(rows(2, lambda n: True), name="open")).id
    item, _ = workspace.reviews.sample(run, 2)
    said = text(client.get(f"{project.url}/runs/{run}/case?id={item.case}"))
    assert "waits for your review" in said
    assert "90 days" not in said
    assert "2 outputs to label for calibration" in text(client.get(f"{project.url}/waiting"))


def test_a_pruned_run_keeps_its_figures_and_says_where_its_cases_went(gated):
    project, base, run, own = gated
    client = project.client("viewer")
    assert "90 days" in text(client.get(f"{own}/clusters"))
    with project.workspace.location.connect() as db, db.transaction():
        retention.prune(db, runs.get(db, run))
    tabs = [own + tab for tab in ("", "/compare", "/cases", "/clusters", "/case?id=c0")]
    for address in [*tabs, f"{project.url}/compare?run={base}&run={run}"]:
        said = text(client.get(address))
        assert "no longer kept" in said
        assert "question 0" not in said
    assert run not in client.get(f"{project.url}/runs/{base}/case?id=c0").text
    assert client.get(f"/api/runs/{run}/clusters").is_client_error


def test_an_empty_project_says_what_to_do(site):
    project = site.project()
    for step in ("", "/runs", "/trends"):
        assert "Build an experiment" in text(project.client().get(project.url + step))
    assert "Choose 2 to 6 runs" in text(project.client().get(f"{project.url}/compare?run=a"))


def test_a_job_is_cancelled_resumed_and_leads_on_to_its_result(site, chromium, gated):
    """The last test, since it starts the worker."""
    project, base, run, own = gated
    with visiting(chromium, site, project.token("editor")) as page:
        page.goto(f"{own}/do/again")
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_text("Waiting for a free worker.").wait_for()
        assert "Running now" in text(project.client().get(f"{project.url}/waiting"))
        page.get_by_role("button", name="Cancel").click()
        page.get_by_role("button", name="Resume").click()
        page.get_by_text("Waiting for a free worker.").wait_for()
        with ThreadPoolExecutor(1) as pool:  # the browser has an event loop on this thread
            pool.submit(site.start_worker).result()
        page.get_by_role("link", name="See 2 regressions").click()
        page.locator("#cases").get_by_role("link", name="c0", exact=True).click()
        page.get_by_role("link", name="Open full page").click()
        page.get_by_role("heading", name="History").wait_for()

        page.goto(f"{own}/do/regrade")
        page.get_by_text("Add another evaluator").click()
        page.get_by_role("button", name="Add Regular expression").click()
        page.get_by_label("Pattern").fill("in")
        page.get_by_role("button", name="Remove evaluator 1").click()
        page.get_by_role("heading", name="1. Regular expression").wait_for()
        page.get_by_role("button", name="Re-grade").click()
        page.get_by_text("12 passed, 0 failed").wait_for()
    assert until(lambda: project.workspace.jobs.find(kind="listing", state="done"))

    client = project.client()

    def result(address, **data):
        job = client.post(address, data=data).headers["location"]
        until(lambda: project.workspace.jobs.get(job.rpartition("/")[2]).ended)
        return text(client.get(job, follow_redirects=True))

    assert "What-if result" in result(f"{project.url}/runs/{base}/compare", baseline=run)
    # An editor may not write a Python evaluator, but may leave a run's own as it is.
    evaluator = {"type": "python", "function": "results_world:erring", "required": False}
    coded = project.workspace.evaluate(spec("set", evaluators=["equals", evaluator]))
    own = f"{project.url}/runs/{coded.id}"
    sent = {"e0": "type:equals", "e1": "type:python", "do": "submit"}
    sent |= {f"e1.python.{key}": str(evaluator[key]).lower() for key in ("function", "required")}
    assert "9 passed, 3 failed" in result(f"{own}/regrade", **sent)
    assert post(client, f"{own}/regrade", **sent | {"e1.python.weight": "2"}).status_code == 403
