"""Registering, trying, calibrating and amending evaluators in the pages. Models are scripted."""

import io
import json
import re

import pytest
from forms import HOSTILE, Screen, post
from servers import openai_reply, serve
from serving import assert_accessible, chromium, site, until, visiting  # noqa: F401

from steelyard import Actor, Workspace
from steelyard.core.errors import NotFound
from steelyard.core.exchange import Function
from steelyard.core.values import digest
from steelyard.server.pages.evaluators_calibration import place_of
from steelyard.service.access.actors import Forbidden
from steelyard.service.datasets.sources import Upload
from steelyard.service.exchange import FunctionConnection
from steelyard.service.runs.preview import Example

FIX = f"Brevity is no fault. {HOSTILE.partition('{{')[0]}"
KINDS = ("long", "short", "wrong", "wrong")
CASES = [
    {"id": f"c{n}", "input": digest(n, 30), "output": f"{KINDS[n % 4]}#{n}", "slice": HOSTILE}
    for n in range(48)
]
LABELS = "id,label\n" + "".join(
    f"{case['id']},{'fail' if 'wrong' in case['output'] else 'pass'}\n" for case in CASES
)


def answer(request):
    """The judge fails short answers until its rubric has FIX."""
    if request.path == "/grade":
        return {"score": request.json["answer"] == "007", "why": HOSTILE}
    if "people disagree" in request.prompt:
        return openai_reply(json.dumps({"cause": HOSTILE, "fix": FIX}))
    kind = re.search(r"(\w+)#\d", request.prompt)[1]
    passes = kind == "long" or (kind == "short" and "Brevity" in request.prompt)
    return openai_reply(json.dumps({"reason": f"It is {kind}.", "pass": passes}))


@pytest.fixture(scope="module")
def model(site):  # noqa: F811
    with serve(answer) as server:
        site.team.addresses.allow(server.url)
        yield server


@pytest.fixture
def team(site):  # noqa: F811
    return site.project()


def judged(team, model, *, stored=True):
    """The address of a run's calibration page."""
    editor = Workspace.at(team.workspace.location, Actor("editor", "editor", True))
    judge = {"type": "judge", "model": {"name": "m", "base_url": model.url}, "repeats": 1}
    judge["rubric"] = "The answer is right, and long."
    editor.datasets.import_(CASES, "answers")
    editor.library.save("evaluator", "judge", judge)
    evaluators = [{"use": "judge"} if stored else judge]
    spec = {"dataset": "answers", "target": "recorded", "evaluators": evaluators}
    editor.library.save("experiment", "bot", spec)
    return f"{team.url}/calibration/{editor.evaluate({'use': 'bot'}).id}"


def upload(team, address, labels=LABELS, role="reviewer", **data):
    return post(team.client(role), address, files={"labels": ("mine.csv", labels)}, **data)


def measured(team, address, what, **data):
    team.site.start_worker()
    sent = team.client().post(f"{address}/measure?what={what}", data={"size": "8"} | data)
    assert sent.status_code == 303, sent.text
    id = sent.headers["location"].rpartition("/jobs/")[2]
    until(lambda: team.workspace.jobs.get(id).ended)
    job = team.workspace.jobs.get(id)
    assert job.state == "done", job.error
    return job.result


def new(team, type, role="editor"):
    return Screen.at(team.client(role), f"{team.url}/evaluators/new", type=type)


def test_a_judge_is_tried_stored_and_given_versions(team, model):
    screen = new(team, "judge").fill(Model="m", Base_URL=model.url, Rubric="Be long.")
    tried = screen.fill(Input=HOSTILE, Output="short#1").press("Try it")
    assert all(words in tried.text for words in ("fail judge", "It is short.", '"pass": false'))
    assert "Be long." in tried.text.partition("Judge's prompt")[2]
    assert (team.workspace.library.find(), team.workspace.runs()) == ([], [])
    shown = tried.press("Save evaluator", name="length")
    assert "It is long." in shown.fill(Input="q", Output="long#1").press("Try it").text
    assert shown.fill(Input="").press("Try it").invalid == ["example.input"]
    edit = Screen.at(team.client(), shown.links["Edit"]).fill(Rubric=HOSTILE, Version_note=HOSTILE)
    assert "− rubric: Be long." in edit.press("Save evaluator").text
    assert "length" in Screen.at(team.client("viewer"), f"{team.url}/evaluators").links


def test_a_service_is_tried_only_at_an_allowed_address(team, model):
    screen = new(team, "http").fill(Body='{"answer": "{{ output }}"}', Reason="$.why")
    screen.fill(Input="q", Output="007", URL=f"{model.url}/grade")
    assert f"pass http {HOSTILE}" in screen.press("Try it").text
    with serve(answer) as unlisted:
        assert screen.fill(URL=f"{unlisted.url}/grade").press("Try it").status == 403
        assert unlisted.requests == []
    keyed = screen.fill(URL=f"{model.url}/grade", API_key_variable="HOME").press("Try it")
    assert keyed.status == 403


def test_a_manual_evaluator_is_pending_and_queues_nothing(team):
    screen = new(team, "manual").fill(Name="people", Rubric="Is it kind?", Input="q", Output="a")
    assert "pending manual" in screen.press("Try it").text
    assert "type: manual" in screen.press("Save evaluator").text
    assert team.workspace.runs() == []


def test_an_optional_check_with_a_class_of_its_own_can_be_tried(team):
    check = {"type": "equals", "required": False, "weight": 0, "failure": "wrong_code"}
    team.workspace.library.save("evaluator", "code", check)
    example = Example(input="q", output="7", expected="007")
    (case,) = team.workspace.judges.try_evaluator({"use": "code"}, example).cases
    assert (case.outcome, case.failure) == ("fail", "wrong_code")


def test_uploaded_labels_calibrate_with_intervals(team, model):
    address = judged(team, model)
    assert "Not calibrated" in Screen.at(team.client("viewer"), f"{team.url}/calibration").text
    sheet = team.client("reviewer").post(f"{address}/sample", data={"size": "5"}).content
    drawn = team.workspace.datasets.preview(Upload("labels.xlsx", io.BytesIO(sheet)))
    assert (drawn.cases, "metadata.output_hash" in drawn.fields) == (5, True)
    refused = upload(team, address, "id,label\nc0,perhaps\n")
    assert (refused.status, " mine.csv:2: the label" in refused.text) == (400, True)
    assert upload(team, address, scale="1").status == 400
    made = upload(team, address)
    assert all(
        words in made.text for words in ("is chance. 0.50", "12 false fails", "It is short.")
    )
    assert re.search(r"False fails The share[^.]+\. 50(\.0)?% 29\S* to 7", made.text)
    for page in ("calibration", "evaluators/judge"):
        assert "0.50" in Screen.at(team.client("viewer"), f"{team.url}/{page}").text
    assert "overturned verdicts" in Screen.at(team.client("viewer"), f"{team.url}/flags").text


def test_the_review_queue_calibrates(team, model):
    address, client = judged(team, model), team.client("reviewer")
    assert "sample of 4 outputs" in post(client, f"{address}/measure?what=queue", size="4").text
    reviews = team.workspace.reviews
    for entry in reviews.sample("latest", 4):
        reviews.submit(entry.id, "pass", reason="It is right.")
    made = post(client, f"{address}/measure?what=reviews", random="true")
    assert "Of 4 cases labelled pass" in made.text


def test_probes_and_consistency_run_as_jobs(team, model):
    address = judged(team, model)
    assert measured(team, address, "verbosity")["biased"] is False
    (job,) = team.workspace.jobs.find(kind="call")
    assert "/calibration/" in team.client().get(f"{team.url}/jobs/{job.id}").headers["location"]
    assert measured(team, address, "consistency")["confidence"] == 10
    shown = Screen.at(team.client("viewer"), address)
    assert all(words in shown.text for words in ("none found", "Measured"))
    assert "compared no pair" in post(team.client(), f"{address}/measure?what=position", a="").text
    assert [one.experiment for one in team.workspace.judges.in_use()] == ["bot"]


@pytest.mark.parametrize("kind", ["evaluator", "experiment"])
def test_an_approved_amendment_is_the_next_version(team, model, kind):
    address = judged(team, model, stored=kind == "evaluator")
    upload(team, address)
    page = place_of(team.name, measured(team, address, "amend"))
    assert (
        "Revise the rubric of judge"
        in Screen.at(team.client("viewer"), f"{team.url}/proposals").links
    )
    assert Screen.at(team.client("reviewer"), page).buttons.keys() == {"Reject"}
    assert post(team.client("reviewer"), page, do="approve").status == 403
    name = "judge" if kind == "evaluator" else "bot"
    approved = post(team.client("administrator"), page, do="approve", reason=HOSTILE)
    assert f"The {kind} {name}@2 was stored" in approved.text
    assert not team.workspace.library.get(kind, name).vetted
    assert team.workspace.evaluate({"use": "bot"}).report.cases.passed == 24
    assert "stale" in Screen.at(team.client(), f"{team.url}/calibration").text


def test_an_amendment_does_not_overwrite_a_later_edit(team, model):
    upload(team, judged(team, model))
    rubrics, library = team.workspace.judges.rubrics, team.workspace.library
    made = rubrics.propose("latest")
    library.save("evaluator", "judge", library.get("evaluator", "judge").spec | {"rubric": "Own."})
    assert "Brevity" in rubrics.approve(made.id).ruling.paste
    assert library.get("evaluator", "judge").spec["rubric"] == "Own."


def test_a_proposed_class_is_shown_and_rejected(team, model):
    first, *_ = measured(team, judged(team, model), "classes")["classes"]
    client, page = team.client("reviewer"), f"{team.url}/proposals/class/{first['id']}"
    assert f"New failure class {first['name']}" in Screen.at(client, f"{team.url}/proposals").links
    assert post(client, page, do="reject", reason="").status == 400
    assert "rejected by reviewer" in post(client, page, do="reject", reason=HOSTILE).text


def test_applications_functions_are_listed_and_removed(team):
    FunctionConnection(
        team.workspace.context, Function(name="tone", version="1", description=HOSTILE)
    ).register()
    screen = Screen.at(team.client("admin"), f"{team.url}/evaluators", tab="applications")
    assert re.search(r"tone (online|offline)", screen.text)
    form = Screen.at(team.client(), screen.links["Try or save"])
    assert "function: tone" in form.press("Save evaluator").text
    assert post(team.client(), f"{team.url}/functions/forget", name="tone").status == 403
    assert "Removed" in post(team.client("admin"), f"{team.url}/functions/forget", name="tone").text


def test_roles_and_missing_names(team, model):
    viewer = team.client("viewer")
    for page in ("evaluators", "evaluators?tab=applications", "calibration", "flags", "proposals"):
        screen = Screen.at(viewer, f"{team.url}/{page}")
        assert (screen.status, "New evaluator" in screen.links) == (200, False)
    address = judged(team, model)
    for page in (address, f"{team.url}/evaluators/judge"):
        assert Screen.at(viewer, page).buttons.keys() <= {"Show"}  # which only picks a run
    assert "Test for length bias" not in Screen.at(team.client("reviewer"), address).buttons
    refused = {
        "viewer": "queue reviews position",
        "reviewer": "verbosity consistency amend classes",
    }
    for role, measures in refused.items():
        for what in measures.split():
            assert post(team.client(role), f"{address}/measure?what={what}", size="5").status == 403
        for page in ("new", "judge"):
            assert post(team.client(role), f"{team.url}/evaluators/{page}", do="try").status == 403
    assert upload(team, address, role="viewer").status == 403
    assert post(viewer, f"{address}/sample", size="5").status == 403
    with pytest.raises(Forbidden):
        reviewer = Workspace.at(team.workspace.location, Actor("a", "reviewer"))
        reviewer.judges.try_evaluator("json", Example(input="q", output="1"))
    for page in ("evaluators/none", "proposals/class/none", "calibration/none", "experiments/none"):
        assert Screen.at(viewer, f"{team.url}/{page}").status == 404
    assert Screen.at(viewer, address, evaluator=HOSTILE).status == 404
    for asked in ({"experiments": ["none"]}, {"evaluator": "none"}):
        with pytest.raises(NotFound):
            team.workspace.judges.rubrics.flags(**asked)


def test_in_a_browser_a_judge_is_registered_and_calibrated(team, model, chromium):  # noqa: F811
    address = judged(team, model)
    with visiting(chromium, team.site, team.token("editor"), color_scheme="dark") as page:
        page.goto(f"{team.url}/evaluators/new")
        page.get_by_role("button", name="Choose LLM-as-a-judge").click()
        page.get_by_role("textbox", name="Model", exact=True).fill("m")
        page.get_by_text("More options").click()
        typed = {"Base URL": model.url, "Rubric": "Be long.", "Input": "q", "Output": "long#1"}
        for label, text in typed.items():
            page.get_by_role("textbox", name=label, exact=True).fill(text)
        page.get_by_role("button", name="Try it").click()
        page.get_by_role("region", name="Verdict").get_by_text("It is long.").first.wait_for()
        assert_accessible(page)
        page.goto(address)
        labels = {"name": "l.csv", "mimeType": "text/csv", "buffer": LABELS.encode()}
        page.get_by_label("File of labels").set_input_files(labels)
        page.get_by_role("button", name="Upload and calibrate").click()
        page.get_by_role("link", name="12 false fails").wait_for()
        assert_accessible(page)
