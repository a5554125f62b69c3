"""The gallery, the flat forms and the jobs that pages start, in a real browser at phone width."""

import io
import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from browsing import Visit
from curation_pages import SCALED, Visitor, run
from servers import SILENCE, openai_reply, serve
from serving import visiting

from steelyard import Actor, Workspace
from steelyard.engine.progress import Silent
from steelyard.jobs.task import tasks
from steelyard.server.forms import stored_part
from steelyard.service.datasets import uploads
from steelyard.service.jobs import imports
from steelyard.store.db.database import Location
from steelyard.store.jobs import jobs

PHONE = {"viewport": {"width": 390, "height": 800}}
CASES = [{"id": f"c{n}", "input": f"q{n}", "reply": f"a{n}"} for n in range(4)]


class Phone(Visit):
    def see(self, text, role=None):
        super().see(text, role)
        assert self.page.evaluate("document.documentElement.scrollWidth") <= 390

    def wait(self, text):
        self.page.get_by_text(text).filter(visible=True).first.wait_for()

    def value(self, name):
        return self.page.get_by_role("textbox", name=name, exact=True).input_value()


@pytest.fixture
def team(site):
    site.start_worker()
    return site.project()


@pytest.fixture
def phone(chromium, team):
    @contextmanager
    def opened(role, path):
        with visiting(chromium, team.site, team.token(role), **PHONE) as page:
            page.goto(path if path.startswith("http") else team.url + path)
            yield Phone(page)

    return opened


def test_a_judge_is_found_given_a_connection_and_tried_without_holding_the_page(team, phone):
    answering = threading.Event()

    def reply(request):
        answering.wait(60)
        return openai_reply(json.dumps({"reason": "It is polite.", "pass": True}))

    team.workspace.datasets.import_(CASES, "support")
    with serve(reply) as model, phone("editor", "/experiments/new?dataset=support") as visit:
        new = {"name": "ours", "address": model.url, "model": "m", "projects": [team.name]}
        new["test"] = False
        team.client("administrator").post("/api/connections", json=new).raise_for_status()
        page = visit.page
        visit.choose("Target", "type:recorded")
        visit.fill("Field or column", "reply")
        visit.press("Next")
        visit.wait("Give the experiment a name.")
        visit.fill("Name", "bot")
        visit.press("Next")
        page.get_by_role("cell", name="q1").wait_for()
        visit.press("Next")
        visit.see("LLM judges", "heading")
        assert page.locator(".gallery h3").all_inner_texts()[:2] == ["LLM judges", "RAG"]
        page.get_by_label("Search evaluators").fill("no such thing")
        visit.wait("No evaluator matches.")
        page.get_by_label("Search evaluators").fill("LLM rubric")
        assert page.locator(".gallery button:visible b").all_inner_texts() == ["LLM-as-a-judge"]
        visit.press("Add LLM-as-a-judge")
        visit.fill("Rubric", "Be polite.")
        visit.fill("Pass rate", "87.5")
        visit.choose("Model", "connection:ours")
        assert page.locator(".builder details details").count() == 0
        page.reload()
        page.get_by_role("group", name="Evaluator 1").wait_for()
        visit.press("Try on three cases")
        visit.see("Calling the target and the evaluators")
        page.reload()
        visit.wait("Calling the target and the evaluators")
        answering.set()
        visit.see("It is polite.")
        (job,) = team.workspace.jobs.find(kind="trial")
        for role, shown in [("editor", True), ("admin", False), ("viewer", False)]:
            assert ("It is polite." in Visitor(team, role).get(f"/jobs/{job.id}")) == shown
        visit.press("Save without running")
        visit.wait("Saved bot@1")
        page.go_back()
        page.get_by_role("cell", name="q1").or_(page.get_by_label("Rubric")).first.wait_for(
            state="attached"
        )
    spec = team.workspace.library.get("experiment", "bot").spec
    judge = {"type": "judge", "model": "connection:ours", "rubric": "Be polite."}
    assert (spec["evaluators"], spec["policy"]) == ([judge], {"pass_rate": 0.875})


def test_a_rule_and_prices_are_typed_into_forms(team, phone):
    online = team.workspace.online
    with phone("admin", "/online/rules") as visit:
        visit.follow("Add a rule")
        visit.fill("Sample rate", "0.25")
        visit.fill("Name", "live")
        visit.press("Add Latency limit")
        visit.fill("At most", "3")
        visit.page.get_by_role("checkbox", name="phone").uncheck()
        visit.page.reload()
        visit.page.get_by_role("group", name="Evaluator 1").wait_for()
        visit.press("Save rule")
        visit.see("type 25 for 25%")
        visit.fill("Sample rate", "25")
        visit.press("Save rule")
        visit.wait("Saved live.")
        visit.fill("Days to keep a trace", "7")
        visit.fill("Model", "m-1")
        visit.page.get_by_label("Input price", exact=True).fill("2.5")
        visit.press("Save retention and prices")
        visit.wait('The price of "m-1": Output is required.')
        visit.page.get_by_label("Output price").fill("10")
        visit.press("Save retention and prices")
        visit.see("Saved the retention and prices.")
        assert "m-1 Input $2.5, output $10" in Visitor(team, "viewer").get("/online/rules")
        visit.follow("Edit")
        visit.wait("Edit live")
        assert visit.value("Sample rate") == "25"
        visit.page.go_back()
        visit.page.get_by_role("checkbox", name="Remove").check()
        visit.press("Save retention and prices")
        visit.wait("Saved the retention and prices.")
    (rule,) = online.rules()
    assert (rule.spec.sample, rule.spec.evaluators) == (0.25, [{"type": "latency", "max": 3}])
    assert set(rule.spec.redact.kinds) == {"email", "card", "iban", "ssn"}
    assert (online.settings().days, online.settings().prices) == (7, {})


def test_scoring_with_no_evaluator_says_why_nothing_was_scored(team, phone):
    team.workspace.golden.create("gold", "support")
    team.workspace.candidates.recommend("gold", [{"input": "q", "expected": "a"}])
    reason = 'No evaluator was chosen, and "gold" has never been scored.'
    with phone("editor", "/datasets/gold/recommendations") as visit:
        visit.page.get_by_text("Score 1 unscored").click()
        visit.press("Score them")
        visit.see("Nothing was scored", "heading")
        visit.page.reload()
        visit.follow("See the recommendations for gold")
        visit.wait("Score 1 unscored")
        visit.page.go_back()
        visit.wait(reason)
        address = visit.page.url
    with phone("admin", address) as visit:
        visit.wait(reason)


def test_a_tokens_instructions_work_in_a_project_that_is_not_the_default(
    team, chromium, phone, tmp_path
):
    team.workspace.datasets.import_(CASES, "only-here")
    team.site.token("newcomer")
    team.site.team.projects.grant(team.name, "newcomer", "editor")
    with visiting(chromium, team.site, team.site.token("newcomer"), **PHONE) as page:
        page.goto(f"{team.site.url}/account")
        visit = Phone(page)
        visit.fill("Name", "ci")
        visit.press("Create token")
        visit.wait("STEELYARD_PROJECT")
        told = page.locator(".callout", has_text="STEELYARD_PROJECT")
        *_, url_name, url, project_name, project = told.locator("p code").all_inner_texts()
        secret = told.locator(".secret code").inner_text()
        page.reload()
        assert secret not in page.content()
        visit.press("Menu")
        visit.follow("Datasets")
        page.get_by_role("link", name="only-here").wait_for()
        page.go_back()
        visit.wait("API tokens")
        assert secret not in page.content()
    with phone("viewer", f"{team.site.url}/account") as visit:
        assert visit.page.get_by_role("row").filter(has_text=team.name).count() == 0
    env = os.environ | {"STEELYARD_TOKEN": secret, url_name: url, project_name: project}
    command = [sys.executable, "-m", "steelyard", "dataset", "list"]
    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert "only-here" in done.stdout, done.stderr


def test_a_review_is_shown_on_its_own_scale_with_each_dimension(team, phone):
    run(team, ["It ships on Monday."], [SCALED])
    said = "4 on a scale of 1 to 5 (facts 5, tone 3)"
    with phone("reviewer", "/review") as visit:
        visit.page.get_by_role("button", name="Start reviewing").click()
        assert visit.page.locator(".judged").bounding_box()["width"] > 300
        visit.page.get_by_role("spinbutton", name="facts").fill("5")
        visit.page.get_by_role("spinbutton", name="tone").fill("3")
        visit.fill("Reason", "Right, but curt.")
        visit.page.get_by_role("button", name="Submit").click()
        visit.wait(said)
        visit.page.reload()
        visit.follow("Open the case")
        visit.page.wait_for_url("**/case?*")
        visit.page.go_back()
        visit.wait(said)
        address = visit.page.url
    with phone("viewer", address) as visit:
        visit.wait(said)
        assert "of 10" not in visit.page.inner_text("main")


def test_a_queued_sample_is_what_the_queue_opens_on(team, phone):
    made = run(team, [f"Answer {n}" for n in range(3)], [{"type": "contains", "value": "Answer"}])
    with phone("reviewer", f"/calibration/{made.id}") as visit:
        visit.page.get_by_label("Outputs to queue").fill("3")
        visit.press("Queue a sample")
        visit.wait("Queued a random sample of 3 outputs.")
        assert visit.page.get_by_label("Outputs to queue").input_value() == "3"
        visit.follow("Open the queue")
        visit.see("Answer 2")
        visit.page.reload()
        visit.follow("c1")
        visit.wait("Output to review")
        visit.page.go_back()
        visit.wait("Answer 2")
    with phone("viewer", "/review") as visit:
        assert "c0 q0 Answer 0" in " ".join(visit.page.inner_text("main").split())


def test_a_large_import_is_a_job_that_leads_to_its_dataset_or_says_why_not(
    team, phone, monkeypatch
):
    monkeypatch.setattr(imports, "AT_ONCE", 10)
    editor = Visitor(team, "editor")
    with phone("editor", editor.upload("faq.csv", b"id,input\na,One\nb,Two\n")) as visit:
        visit.press("Import")
        visit.wait("Stored faq@1: 2 added.")
    assert [job.state for job in team.workspace.jobs.find(kind="import")] == ["done"]
    address = editor.upload("faq.csv", b"id,input\na,One\na,Two\n")
    assert "already a dataset called" in editor.post(address, 400, name="faq")
    editor.post(address, name="twice")
    with phone("editor", editor.address) as visit:
        visit.see("Nothing was stored.")
    assert [one.name for one in team.workspace.datasets.all()] == ["faq"]


def test_a_file_that_is_slow_to_read_is_mapped_by_its_start_and_keeps_a_late_column(
    team, phone, monkeypatch
):
    monkeypatch.setattr(uploads, "PREVIEW_SECONDS", 0)
    rows = [{"id": f"c{n}", "input": f"q{n}"} for n in range(1100)]
    rows.append({"id": "last", "input": "Refund me", "critical": True, "team": "pay"})
    address = Visitor(team, "editor").upload("long.jsonl", "\n".join(map(json.dumps, rows)))
    with phone("editor", address) as visit:
        visit.wait("too large to preview")
        assert visit.page.get_by_label("critical", exact=True).count() == 0
        visit.press("Import")
        visit.wait("1,101 added.")
    assert [job.state for job in team.workspace.jobs.find(kind="import")] == ["done"]
    last = team.workspace.datasets.case("long", "last")
    assert (last.critical, last.metadata) == (True, {"team": "pay"})


def test_trying_an_evaluator_gives_up_on_a_silent_model(team, monkeypatch):
    monkeypatch.setattr(stored_part, "TRY_SECONDS", 0.2)
    with serve(lambda request: SILENCE) as model:
        judge = {"type": "judge", "rubric": "It is polite.", "repeats": 1}
        judge["model"] = {"name": "m", "base_url": model.url}
        team.workspace.library.save("evaluator", "polite", judge)
        example = {"example.input": "Hi", "example.output": "Hello", "do": "try"}
        said = Visitor(team, "administrator").post("/evaluators/polite", 200, **example)
    assert "0.2 s" in said and len(model.requests) == 1


def test_on_postgresql_a_worker_with_another_folder_gets_the_file(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(imports, "AT_ONCE", 10)
    monkeypatch.setenv("STEELYARD_SECRET_KEY", "k" * 40)
    web, worker = (
        Workspace.at(Location.find(tmp_path / name, postgres), Actor.local()) for name in "ab"
    )
    id = web.datasets.uploads.keep("faq.csv", io.BytesIO(b"input\nOne\nTwo\n"))
    job = imports.start(
        web.context, imports.Import(upload=id, how="create", dataset="faq", options={})
    )
    with web.location.team.connect() as db:
        payload = json.loads(jobs.payload(db, job.id))
    tasks()["import"].perform(worker, payload, Silent())
    assert [case.input for case in web.datasets.cases("faq")] == ["One", "Two"]
