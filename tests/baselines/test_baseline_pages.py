"""Baselines, triggers, renames and kept choices in a browser: reload, Back, and a second user."""

import hmac
import json
import re
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from browsing import Visit
from playwright.sync_api import expect
from serving import assert_accessible, visiting
from stored_bot import TARGET, Bot

from steelyard import Score

PHONE = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def people(site, chromium):
    """Two users, the second on a phone."""
    site.start_worker()
    with (
        visiting(chromium, site, site.token("editor")) as first,
        visiting(chromium, site, site.token("admin"), viewport=PHONE) as second,
    ):
        yield Visit(first), Visit(second)


@pytest.fixture
def team(site):
    project = site.project()
    project.token("editor"), project.token("admin")
    return project


def shows(visit, text):
    expect(visit.page.locator("body")).to_contain_text(text, timeout=30_000)


def fits(visit):
    assert visit.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    for panel in visit.page.locator(".menu[open] > div").all():
        assert panel.bounding_box()["x"] >= 0
    assert_accessible(visit.page)


def menu(visit, name):
    visit.page.locator("summary", has_text=name).first.click()


def test_run_again_and_run_now_have_the_approved_baseline(team, people):
    (one, other), bot = people, Bot(team)
    good = bot.run()
    other.page.goto(f"{team.url}/experiments/bot")
    shows(other, "No baseline yet.")
    one.page.goto(f"{team.url}/runs/{good.run}/do/again")
    shows(one, "a drop in quality is not detected")
    expect(one.page.locator(f"[name=baseline] [value='{good.run}']")).to_contain_text("This run")
    one.follow("Cancel")
    shows(one, "This run has no baseline")
    menu(one, "Approve as baseline")
    one.fill("Reason", "It is live.")
    one.press("Approve")
    shows(one, "New runs are compared with it.")
    bot.fail(6)
    one.page.go_back()
    one.page.wait_for_load_state("networkidle")  # a page that came back may load itself anew
    one.page.goto(f"{team.url}/runs/{good.run}/do/again")
    expect(one.page.locator("[name=baseline]")).to_have_value(good.run)
    one.press("Run")
    shows(one, "See 6 regressions")
    other.page.reload()
    shows(other, "Runs are compared with the approved baseline")
    fits(other)
    other.press("Run now")
    shows(other, "See 6 regressions")
    assert [run.decision for run in bot.workspace.runs()] == ["BLOCK", "BLOCK", "PASS"]


def test_a_what_if_is_downloaded_as_shown_and_an_exception_reads_one_way(team, people):
    (one, other), workspace = people, Bot(team, 20).workspace
    run = workspace.evaluate({"use": "bot"}).id
    workspace.decide(run, {"policy": {"pass_rate": 0.5}})

    def downloaded(visit, format):
        menu(visit, "Download")
        with visit.page.expect_download() as started:
            visit.follow(format)
        visit.page.keyboard.press("Escape")
        return started.value.suggested_filename, Path(started.value.path()).read_text()

    one.page.goto(f"{team.url}/runs/{run}?decision=2")
    one.follow("See the official decision")
    expect(one.page.locator("h1")).to_contain_text("BLOCK")
    assert json.loads(downloaded(one, "JSON report")[1])["official_decision"] is None
    one.page.go_back()
    shows(one, "What-if result. The official decision is BLOCK.")
    name, text = downloaded(one, "JSON report")
    report = json.loads(text)
    assert (report["decision"], report["official_decision"]) == ("PASS", "BLOCK")
    assert name == f"{run}-what-if-2.json"
    other.page.goto(one.page.url)
    other.page.reload()
    for format in ("Markdown", "JUnit XML", "HTML page"):
        assert "What-if result. The official decision is BLOCK." in downloaded(other, format)[1]

    workspace.evaluate({"use": "bot"}, policy={"pass_rate": 0.5})
    one.page.goto(f"{team.url}/runs/{run}/do/exception")
    one.fill("Reason", "A hotfix.")
    one.press("Release")
    expect(one.page.locator("h1")).to_contain_text("PASS BY EXCEPTION")
    one.page.go_back()
    shows(one, "already released by exception")
    one.page.goto(f"{team.url}/runs")
    one.choose("Decision", "PASS BY EXCEPTION")
    rows = one.page.locator("main tbody tr")
    expect(rows).to_have_count(1)
    one.page.reload()
    expect(rows).to_contain_text(["PASS BY EXCEPTION"])
    one.page.go_back()
    expect(rows).to_have_count(2)
    expect(one.page.get_by_role("combobox", name="Decision")).to_have_value("")
    for address in (f"runs/{run}/manifest", "trends"):
        other.page.goto(f"{team.url}/{address}")
        expect(other.page.locator("td .badge", has_text="PASS BY EXCEPTION")).to_have_count(1)


def test_the_form_of_a_scheduled_experiment_shows_and_saves_what_is_true(team, people):
    (one, other), workspace = people, Bot(team).workspace
    workspace.evaluate({"use": "bot"}, label="main")
    triggers, address = workspace.triggers, f"{team.url}/experiments/new?edit=bot&step=3"
    triggers.schedule("night", "bot", "15 3 1 1 *", "Asia/Tokyo", baseline="night")
    triggers.pause("night")
    for visit in people:
        visit.page.goto(address)
    shows(one, "It is paused")
    expect(one.page.get_by_label("Cron expression")).to_have_value("15 3 1 1 *")
    expect(one.page.locator("[name=baseline]")).to_have_value("night")
    one.fill("Baseline", "main")
    one.press("Save without running")
    shows(one, "which stays paused")
    other.press("Save without running")  # opened earlier, and with no change to the schedule
    shows(other, "Saved bot@")
    (saved,) = triggers.find()
    assert (saved.baseline, saved.paused, saved.timezone) == ("main", True, "Asia/Tokyo")
    other.page.go_back()  # to what was typed, which is older than the schedule
    shows(other, "Replace the schedule that editor set")
    other.page.goto(f"{team.url}/experiments/bot")
    other.page.goto(address)
    other.page.reload()
    expect(other.page.locator("[name=baseline]")).to_have_value("main")
    other.choose("Schedule", "Off: remove the schedule")
    expect(other.page.get_by_label("Cron expression")).to_have_count(0)
    other.press("Save without running")
    shows(other, "removed its schedule")
    assert triggers.find() == []


def test_a_trigger_is_made_with_nothing_then_edited_and_its_secret_renewed(team, people):
    (one, other), bot = people, Bot(team, 1)
    triggers, body = bot.workspace.triggers, b"{}"

    def accepts(secret):
        signed = {
            "X-Hub-Signature-256": f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}"
        }
        hook = f"/api/hooks/{team.name}/rel"
        return team.site.client().post(hook, content=body, headers=signed).status_code == 202

    one.page.goto(f"{team.url}/triggers?new=webhook")
    one.fill("Name", "rel")
    one.fill("Label or run to compare with", "main")
    expect(one.page.get_by_role("radio", name="The label or run")).to_be_checked()
    one.page.get_by_label("Nothing: the policy alone decides").check()
    one.press("Create trigger")
    secret = one.page.locator("#secret").inner_text()
    one.page.reload()
    shows(one, "None: the policy alone decides")
    one.follow("Edit")
    expect(one.page.get_by_label("Label or run to compare with")).to_have_value("")
    one.page.go_back()
    shows(one, "None: the policy alone decides")
    first = bot.fire("rel")
    for visit in people:
        visit.page.goto(f"{team.url}/triggers/rel/edit")
    expect(other.page.get_by_label("Nothing: the policy alone decides")).to_be_checked()
    fits(other)
    other.page.get_by_label("Its last run that did not regress").check()
    other.press("Save")
    shows(other, "no baseline")
    one.press("Save")
    shows(one, "admin changed this trigger meanwhile")
    assert accepts(secret) and bot.fire("rel").baseline == first.run
    menu(other, "Renew secret")
    fits(other)
    other.press("Renew")
    renewed = other.page.locator("#secret").inner_text()
    assert accepts(renewed) and not accepts(secret) and len(triggers.history("rel")) == 2
    expect(other.page.locator("p:text('compared with') a")).to_have_attribute(
        "href", f"/p/{team.name}/runs/{first.run}"
    )
    other.page.reload()
    assert renewed not in other.page.content()


def test_a_schedule_with_a_case_that_always_fails_still_compares_its_runs(team, people):
    (one, other), bot = people, Bot(team, 1, policy={})
    one.page.goto(f"{team.url}/triggers?new=schedule")
    one.fill("Name", "night")
    one.choose("Schedule", "Every hour")
    expect(one.page.get_by_label("Cron expression")).to_have_value("0 * * * *")
    one.fill("Cron expression", "0 2 1 1 *")
    expect(one.page.locator("main option:checked").last).to_have_text("Custom…")
    one.press("Create trigger")
    shows(one, "Its last run that did not regress")
    one.press("Run now")
    shows(one, "no baseline")
    (first,) = bot.workspace.runs()
    second = bot.fire("night")
    one.page.reload()
    one.page.locator("p:text('compared with') a").click()
    one.page.wait_for_url(f"**/runs/{first.run}")
    one.page.go_back()
    expect(one.page.locator("#firings .badge")).to_have_text(["PASS", "BLOCK"])
    other.page.goto(one.page.url)
    shows(other, "compared with bot@1")
    fits(other)
    assert second.baseline == first.run
    bot.workspace.library.archive("experiment", "bot")
    other.page.reload()
    shows(other, 'The experiment "bot" is archived. Restore it')


def test_datasets_and_experiments_are_renamed_and_archived(team, people):
    (one, other), workspace = people, Bot(team).workspace
    workspace.approve(workspace.evaluate({"use": "bot"}), "It is live.")
    one.page.goto(f"{team.url}/datasets/cases/settings")
    for page, button, name in [
        ("experiments/bot", "Save name", "desk"),
        (None, "Rename", "tickets"),
    ]:
        other.page.goto(f"{team.url}/{page or 'datasets/cases/settings'}")
        if page:
            menu(other, "Rename")
        fits(other)
        other.fill("New name", name)
        other.press(button)
        shows(other, f"Renamed to {name}.")
    one.page.once("dialog", lambda dialog: dialog.accept())
    one.press("Archive")  # on a page from before the rename
    shows(one, "Every dataset is archived")
    one.follow("Show archived")
    one.follow("tickets")
    one.press("Restore")
    shows(one, "Restored tickets.")
    one.page.goto(f"{team.url}/experiments/bot")
    expect(one.page.locator("h1")).to_have_text("desk")
    shows(one, "Runs are compared with the approved baseline")


def test_figures_agree_and_choices_are_kept(team, people):
    (one, other), workspace = people, team.workspace
    scores = [[8.1, 9.45], [9.45, 9.45]]  # the first mean is 8.775
    rows = [
        [{"id": f"c{n}", "input": "q", "slice": f"s{n}", "output": s} for n, s in enumerate(own)]
        for own in scores
    ]
    graded = {
        "type": "python",
        "function": lambda case, output: Score(output.value),
        "scale": [0, 10],
    }
    spec = {"name": "bot", "target": TARGET, "evaluators": [graded]}
    runs = [workspace.evaluate(spec, dataset=rows[0]).id for _ in range(6)]
    runs.append(workspace.evaluate(spec, dataset=rows[1], baseline=runs[0]).id)
    other.page.goto(f"{team.url}/runs/{runs[-1]}/compare")
    text = other.page.locator("main").inner_text()
    assert sorted([text.count("8.77"), text.count("8.78")]) == [0, 2]
    other.page.goto(f"{team.url}/runs")
    assert set(re.findall(r"8\.7\d", other.page.text_content("tbody") + text)) in (
        {"8.77"},
        {"8.78"},
    )

    one.page.goto(f"{team.url}/trends")
    one.follow("s1")
    shows(one, "Pass rate of s1")
    one.choose("Metric", "Score")
    shows(one, "Score of s1")
    one.page.reload()
    shows(one, "Score of s1")
    other.page.goto(one.page.url)
    shows(other, "Score of s1")
    one.page.go_back()
    shows(one, "Pass rate of s1")

    one.page.goto(f"{team.url}/runs")
    ticked = one.page.locator("[name=run]:checked")
    for box in one.page.locator("[name=run]").all():
        box.check()
    one.page.reload()
    one.press("Compare selected")
    shows(one, "You selected 7.")
    one.follow("Change the selection")
    expect(ticked).to_have_count(7)
    one.page.locator(f"[value='{runs[0]}']").uncheck()
    one.choose("Decision", "BLOCK")
    shows(one, "No runs match these filters")
    one.follow("Clear")
    expect(ticked).to_have_count(6)
    one.press("Compare selected")
    shows(one, "Pass rate by slice")
    one.page.go_back()
    expect(ticked).to_have_count(6)
    other.page.goto(one.page.url)
    expect(other.page.locator("[name=run]:checked")).to_have_count(6)


def test_home_and_a_decision_are_read_at_a_glance_in_one_time_zone(site, chromium, team, people):
    one, other = people
    one.page.goto(team.url)
    one.see("Get started", "heading")
    bot = Bot(team)
    good = bot.run()
    bot.workspace.evaluate({"use": "bot"}, name="steady")
    bot.fail(6)
    bad = bot.run(baseline=good.run)
    one.page.reload()
    expect(one.page.locator("main h2")).to_have_text(["Needs attention", "Other experiments"])
    one.page.locator(".card").first.get_by_role("link", name="bot", exact=True).click()
    one.see("bot @1 BLOCK", "heading")
    assert good.run not in one.page.locator("main").inner_text()
    assert one.page.locator("main").bounding_box()["height"] < 1000
    expect(one.page.get_by_role("tooltip")).to_have_count(0)
    one.page.locator(".figure", has_text="Judge confidence").get_by_role("button").focus()
    expect(one.page.get_by_role("tooltip")).to_contain_text("It is not accuracy.")
    one.page.keyboard.press("Escape")
    expect(one.page.get_by_role("tooltip")).to_have_count(0)
    menu(one, "Failure analysis")
    one.follow("Poor or critical")
    shows(one, "None selected")
    bucket = one.page.get_by_role("combobox", name="Score bucket")
    expect(bucket).to_have_value("Critical Low")
    expect(bucket.locator(":checked")).to_contain_text("Poor or critical")
    one.page.go_back()
    expect(one.page.get_by_role("link", name="Poor or critical")).to_be_visible()

    other.page.goto(team.url)
    expect(other.page.get_by_role("navigation", name="Main")).to_be_hidden()
    other.press("Menu")
    other.follow("Runs")
    other.follow("bot @1")
    expect(other.page.get_by_role("link", name="See 6 regressions")).to_be_in_viewport()
    fits(other)

    there = datetime.fromisoformat(bad.created).astimezone(ZoneInfo("Pacific/Chatham"))
    with visiting(chromium, site, team.token("admin"), timezone_id="Pacific/Chatham") as page:
        page.goto(f"{site.url}/account")
        for address in (f"runs/{bad.run}/manifest", "trends?experiment=bot"):
            source = page.goto(f"{team.url}/{address}").text()
            assert f"{there:%H:%M:%S}" in source and "Times in Pacific/Chatham" in source
            assert not re.search(r"UTC|\+00:00", page.locator("main").text_content())
