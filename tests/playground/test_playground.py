"""The playground and the calibration page, as people use them. Only the model is scripted."""

import json
import re
import threading

import pytest
from servers import openai_reply, serve
from serving import assert_accessible, until, visiting

from steelyard import Actor, Workspace
from steelyard.core.errors import BadInput
from steelyard.service.connections.api import NewConnection
from steelyard.service.playground.api import Column, Draft, Playgrounds, TypedCase

MARKUP = "<b data-evil>{% raw %}"
WORDS = [{"id": word, "input": word, "expected": word.upper()} for word in "abcdefghijkl"]
KINDS = ("long", "short", "short", "wrong", "bluff")
ANSWERS = [
    {"id": f"c{n}", "input": f"Question {n} {MARKUP}", "output": f"{KINDS[n % 5]}#{n}"}
    for n in range(100)
]
LABELS = [
    {"id": one["id"], "label": "pass" if one["output"][0] in "ls" else "fail"} for one in ANSWERS
]
PHONE = {"viewport": {"width": 390, "height": 844}, "color_scheme": "dark"}
RELEASED = threading.Event()


def answer(request):
    """It shouts if told to. As a judge, it likes length until the rubric says otherwise."""
    said = " ".join(one["content"] for one in request.json["messages"])
    if judged := re.search(r"(\w+)#\d", said):
        liked = ("long", "short") if "Only truth" in said else ("long", "bluff")
        verdict = {"reason": f"It is {judged[1]}.", "pass": judged[1] in liked}
        return openai_reply(json.dumps(verdict))
    if (word := request.json["messages"][-1]["content"]) == "slow":
        RELEASED.wait(60)
    return openai_reply(word.upper() if "Shout" in said else word)


@pytest.fixture(scope="module")
def model(site):
    with serve(answer) as server:
        new = NewConnection(name="small", address=server.url, model="m", test=False)
        site.team.connections.add(new)
        site.start_worker()
        yield server
        RELEASED.set()


@pytest.fixture
def team(site, model):
    return site.project()


def editor(team):
    team.token("editor")
    return Workspace.at(team.workspace.location, Actor("editor", "editor", True))


def finished(playgrounds, id):
    playgrounds.run(id)
    until(lambda: not playgrounds.results(id).going)
    assert playgrounds.results(id).job.state == "done"
    return playgrounds.results(id).found


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fits(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("[data-evil]").count() == 0
    assert_accessible(page)


def test_prompts_are_edited_run_and_saved(team, chromium):
    with visiting(chromium, team.site, team.token("editor")) as page:
        page.goto(team.url)
        page.get_by_role("link", name="Playground", exact=True).click()
        press(page, "New playground")
        second = page.get_by_role("region", name="Prompt B", exact=True)
        system, results = second.get_by_label("System message"), page.locator("#results")
        system.fill("Shout {{ nothing }}")
        for number, word in enumerate(("<b data-evil>", "slow"), 1):
            page.get_by_label(f"Input {number}").fill(word)
            page.get_by_label(f"Expected {number}").fill(word.upper())
        page.get_by_label("Exact match").check()
        press(page, "Run")
        said = page.get_by_role("alert").inner_text()
        assert "Prompt B, system message" in said and "nothing" in said
        assert system.input_value() == "Shout {{ nothing }}"

        system.fill("Shout.")
        page.reload()  # at once, before any autosave
        until(lambda: system.input_value() == "Shout.")
        assert page.get_by_label("Exact match").is_checked()
        press(page, "Run")
        results.get_by_text("1 of 1 passed, 1 with no verdict yet").wait_for()
        assert results.get_by_text("Waiting…").count() == 2
        assert "Running now" not in team.client().get(f"{team.url}/waiting").text
        system.fill("Shout, please.")
        RELEASED.set()
        results.get_by_text("Save prompt B").wait_for()
        assert "2 of 2 passed" in results.inner_text()
        assert system.input_value() == "Shout, please."
        fits(page)

        results.get_by_role("link", name="Details of case-2, prompt B").click()
        page.wait_for_url("**/case?*")
        page.go_back()
        results.get_by_text("2 of 2 passed").wait_for()
        until(lambda: system.input_value() == "Shout, please.")
        second.get_by_role("button", name="Duplicate").click()
        third = page.get_by_role("region", name="Prompt C", exact=True)
        third.get_by_label("System message").fill("Whisper.")
        page.keyboard.press("Control+Enter")
        results.get_by_text("Save prompt C").wait_for()
        address = page.url
        results.get_by_role("link", name="Run 1").click()
        results.get_by_role("heading", name="Results of run 1").wait_for()
        results.get_by_text("Save prompt B").click()
        results.get_by_role("textbox", name="Name of the new experiment").fill("shouter")
        press(page, "Save as experiment")
        page.get_by_text("Saved as version 1 of the experiment shouter").wait_for()

    own = team.workspace
    assert (own.runs(), own.variants.find(), own.results.experiments()) == ([], [], [])
    assert own.library.get("experiment", "shouter").spec["target"]["system"] == "Shout."
    assert editor(team).evaluate({"use": "shouter"}).decision == "PASS"

    with visiting(chromium, team.site, team.token("admin"), **PHONE) as page:
        page.goto(address)
        assert page.get_by_label("System message").first.is_disabled()
        assert "2 of 2 passed" in page.locator("#results").inner_text()
        fits(page)
        press(page, "Make a copy")
        page.get_by_text("This copy is yours").wait_for()
        assert page.get_by_label("System message").last.input_value() == "Whisper."
        fits(page)
    assert team.client("admin").post(f"{address}/stop").status_code == 403


def test_a_calibration_is_kept_and_a_rubric_is_tried_against_it(team, chromium):
    own = editor(team)
    judge = {"type": "judge", "model": "connection:small", "rubric": "Be long.", "repeats": 1}
    own.library.save("evaluator", "quality", judge)
    given = {"name": "bot", "dataset": ANSWERS, "target": "recorded"}
    older = own.evaluate(given, evaluators=[{"use": "quality"}])
    latest = own.regrade(older)
    sheet = "id,label,rater\n" + "".join(f"{one['id']},{one['label']},Ada\n" for one in LABELS)
    with visiting(chromium, team.site, team.token("editor")) as page:
        page.goto(f"{team.url}/calibration/{latest.id}")
        page.get_by_role("combobox", name="Run").select_option(older.id)
        page.wait_for_url(f"**/calibration/{older.id}*")
        file = {"name": "l.csv", "mimeType": "text/csv", "buffer": sheet.encode()}
        page.get_by_label("File of labels").set_input_files(file)
        press(page, "Upload and calibrate")
        page.get_by_role("link", name="20 false passes").wait_for()
        address, rows = page.url, page.locator("#outputs tbody tr")
        first = " ".join(rows.first.inner_text().split())
        assert first == f"Question 4 {MARKUP} c4 bluff#4 pass It is bluff. fail Ada: fail"
        rows.first.get_by_role("link").click()
        page.wait_for_url("**/case?*")
        page.go_back()
        page.get_by_text("1 to 50 of 60").wait_for()
        seen = rows.locator("a.id").all_inner_texts()
        page.get_by_role("link", name="Next").click()
        page.get_by_text("51 to 60 of 60").wait_for()
        page.reload()
        seen += rows.locator("a.id").all_inner_texts()
        assert sorted(seen) == sorted(f"c{n}" for n in range(100) if n % 5 in (1, 2, 4))
        fits(page)

        press(page, "Try other rubrics")
        page.get_by_role("button", name="Duplicate").click()
        second = page.get_by_role("region", name="Rubric B", exact=True)
        second.get_by_role("textbox", name="Rubric").fill("Only truth counts.")
        page.get_by_label("Labelled cases").fill("10")
        press(page, "Run")
        page.get_by_text("Save rubric B").wait_for()
        original, same, better = (
            re.search(r"agrees on (\d+) of 10", one)[1]
            for one in page.get_by_role("region", name="Result of").all_inner_texts()
        )
        assert int(original) == int(same) < int(better) == 10
        page.set_viewport_size(PHONE["viewport"])
        fits(page)
        page.get_by_text("Save rubric B").click()
        press(page, "Save as next version")
        page.get_by_text("Saved as version 2 of the evaluator quality").wait_for()

    assert own.library.get("evaluator", "quality").spec == judge | {"rubric": "Only truth counts."}
    assert [one.run for one in own.runs()] == [latest.id, older.id]
    assert (own.get("latest").id, own.results.names()) == (latest.id, ["bot"])
    with visiting(chromium, team.site, team.token("viewer"), **PHONE) as page:
        page.goto(address)
        page.get_by_role("link", name="40 false fails").click()
        until(lambda: page.locator("#outputs tbody tr").count() == 40)
        fits(page)

    own.judges.calibrate(older, LABELS[:5])
    route = f"/api/runs/{older.id}/calibrations"
    asked = [team.client("viewer").get(route, params=one).json() for one in ({}, {"number": 1})]
    assert [(one["number"], one["total"]) for one in asked] == [(2, 3), (1, 60)]
    own.reviews.sample(older, 100)
    blind = team.client("reviewer").get(address).text
    assert "blind review" in blind and "It is bluff." not in blind


def test_an_experiment_is_tuned_and_keeps_its_history(team, model):
    own = editor(team)
    own.datasets.import_(WORDS, "words")
    target = {"type": "chat", "model": "connection:small", "system": "Repeat."}
    spec = {"dataset": "words", "target": target, "evaluators": ["equals"]}
    own.library.save("experiment", "bot", spec := spec | {"policy": {"pass_rate": 0.5}})
    run, playgrounds = own.evaluate({"use": "bot"}), Playgrounds(own.context)
    made = playgrounds.for_prompts("bot")
    loud = Column(connection="small", system="Shout.", temperature="0,5")
    draft = Draft(columns=[made.draft.columns[0], loud], dataset=made.draft.dataset, limit="10")
    playgrounds.edit(made.id, draft)
    before = len(model.requests)
    found = finished(playgrounds, made.id)
    assert len(model.requests) - before == 20
    assert [(one.name, one.status) for one in found.ranking.variants] == [
        ("B", "leader"),
        ("A", "behind"),
    ]
    assert [cell.output for cell in found.rows[0].cells] == ["a", "A"]
    assert ([one.run for one in own.runs()], own.get("latest").id) == ([run.id], run.id)
    assert own.variants.find(experiment="bot") == []
    target |= {"system": "Shout.", "model": {"connection": "small", "temperature": 0.5}}
    assert playgrounds.save(made.id, 1, "B", None).spec == spec
    with pytest.raises(BadInput, match="exists"):
        playgrounds.save(made.id, 1, "B", "bot")
    with pytest.raises(BadInput, match="another tab"):
        playgrounds.edit(made.id, made.draft, made.layout)


def test_a_run_is_not_started_twice_and_can_be_stopped_and_restored(team):
    RELEASED.clear()
    playgrounds = Playgrounds(editor(team).context)
    slow = Draft(columns=[Column(connection="small")], cases=[TypedCase("slow")])
    id = playgrounds.edit(playgrounds.for_prompts().id, slow).id
    playgrounds.run(id)
    playgrounds.run(id)
    assert playgrounds.results(id).attempts == 1
    address = f"{team.url}/playground/{id}"
    assert team.client().post(f"{address}/stop").status_code == 303
    until(lambda: not playgrounds.results(id).going)
    RELEASED.set()
    assert "This run was stopped" in team.client().get(address).text
    playgrounds.edit(id, Draft(columns=slow.columns, cases=[TypedCase('{"city": "Oslo"}')]))
    assert "Oslo" in finished(playgrounds, id).rows[0].cells[0].output
    team.client().post(f"{address}/restore", data={"number": "1"})
    assert playgrounds.get(id).draft == slow


def test_outputs_with_no_evaluator_are_not_scored_or_saved(team):
    team.workspace.datasets.import_(WORDS, "words")
    playgrounds = Playgrounds(editor(team).context)
    id = playgrounds.for_prompts().id
    playgrounds.edit(id, Draft(columns=[Column(connection="small")], dataset="words", limit="1"))
    finished(playgrounds, id)
    page = team.client().get(f"{team.url}/playground/{id}").text
    assert "Not scored" in page and "badge good" not in page
    with pytest.raises(BadInput, match="needs an evaluator"):
        playgrounds.save(id, 1, "A", "bot")
    playgrounds.remove(id)
    assert playgrounds.find() == []


@pytest.mark.parametrize(
    ("column", "changes", "said"),
    [
        ({"connection": ""}, {}, "Prompt A: choose a connection"),
        ({"temperature": "warm"}, {}, "Prompt A: the temperature must be a number"),
        ({"text": "file://own.txt"}, {}, "server admin"),
        ({}, {"limit": "101"}, "from 1 to 100"),
        ({}, {"dataset": ""}, "at least one case"),
        ({}, {"dataset": "held"}, "is a holdout"),
        ({}, {"evaluators": ["judge"]}, "needs a rubric"),
    ],
)
def test_bad_input_is_named_and_runs_nothing(team, model, column, changes, said):
    team.workspace.datasets.import_(WORDS, "words")
    team.workspace.datasets.import_([{"input": "z"}], "held", use="release")
    playgrounds, before = Playgrounds(team.workspace.context), len(model.requests)
    fields = {"dataset": "words", "limit": "2"} | changes
    draft = Draft(columns=[Column(**{"connection": "small"} | column)], **fields)
    id = playgrounds.edit(playgrounds.for_prompts().id, draft).id
    with pytest.raises(BadInput, match=said):
        playgrounds.run(id)
    assert (playgrounds.results(id), playgrounds.get(id).draft) == (None, draft)
    assert len(model.requests) == before
