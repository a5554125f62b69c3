"""A new user's first day, in a real browser, against a real `steelyard serve`."""

import os

from browsing import Visit, sign_in
from curation_pages import workbook
from servers import serve
from serving import started, visiting

from steelyard import Workspace

BOOK = {
    "Notes": [["Exported on Monday"]],
    "Questions": [
        ["Key", "Ticket", "Must say", "Vital"],
        ["returns", "How long do I have to return it?", "30 days", "yes"],
        ["shipping", "How quick is shipping?", "3 days", "no"],
        ["code", "What is my code?", "0042", "no"],
    ],
}
SPELLING = """
from steelyard import Evidence, Issue, Score

def check(case, output):
    typo = Issue("A typo", "minor", "style", [Evidence("teh", "the answer")])
    return Score(True, issues=[typo] if "teh" in output.text else [])
"""


def test_from_the_first_login_to_a_schedule(chromium, tmp_path):
    answers = {"return": "Within 30 days.", "shipping": "It takes 3 days.", "code": "teh code 0042"}

    def application(request):
        return {"answer": next(text for key, text in answers.items() if key in request.json["q"])}

    (tmp_path / "spelling.py").write_text(SPELLING)
    env = {name: value for name, value in os.environ.items() if not name.startswith("STEELYARD_")}
    with (
        serve(application) as app,
        started("serve", cwd=tmp_path, env=env) as server,
        visiting(chromium, server) as page,
    ):
        visit = Visit(page)
        sign_in(visit, server.link)
        upload(visit)
        build(visit, app.url)
        answers["return"] = "Within thirty days."
        meet_a_regression(visit)
        review_by_keyboard(visit)
        accept_an_issue(visit)
        promote(visit)
        schedule(visit)

    workspace = Workspace(tmp_path / ".steelyard")
    assert len(app.requests) >= 3 + 3 + 3  # a try and two runs
    assert [one.decision for one in workspace.history("latest")] == ["BLOCK", "PASS"]
    assert [(one.title, one.status) for one in workspace.issues.find()] == [("A typo", "accepted")]
    (golden,) = workspace.datasets.cases("answers")
    assert (golden.id, golden.metadata["golden"]) == ("returns", "Within thirty days.")
    (trigger,) = workspace.triggers.find()
    assert (trigger.subject, trigger.cron, trigger.paused) == ("help-desk", "0 7 * * 1-5", False)


def upload(visit):
    visit.follow("Datasets")
    visit.see("No datasets yet")
    visit.follow("Upload a file")
    visit.see("Preview", "button")
    file = {"name": "Tickets.xlsx", "mimeType": "application/zip", "buffer": workbook(**BOOK)}
    visit.page.get_by_label("File").set_input_files(file)
    visit.press("Preview")
    visit.choose("Sheet", "Questions")
    for column in [
        ("Key", "ID"),
        ("Ticket", "Input"),
        ("Must say", "Expected"),
        ("Vital", "Critical"),
    ]:
        visit.page.get_by_label(column[0]).select_option(column[1])
    visit.see("3 cases, all valid")
    visit.press("Import")
    visit.see("Stored tickets@1: 3 added.")


def build(visit, url):
    visit.follow("Use in an experiment")
    visit.see("New experiment", "heading")
    visit.fill("Name", "help-desk")
    visit.choose("Target", "type:http")
    visit.fill("URL", url)
    visit.fill("Body", '{"q": "{{ input }}"}')
    visit.fill("Output", "$.answer")
    visit.press("Next")
    visit.see("How quick is shipping?", "cell")
    visit.press("Next")
    for type, option, value in [
        ("Contains text", "Value", "{{ expected }}"),
        ("Python function", "Function", "spelling.py:check"),
    ]:
        if option == "Function":
            visit.page.get_by_text("Add another evaluator").click()
        visit.press(f"Add {type}")
        visit.page.get_by_role("group", name=type).get_by_role("textbox", name=option).fill(value)
    visit.fill("Label", "main")
    visit.press("Try on three cases")
    visit.see("It takes 3 days.")
    visit.press("Save and run")
    visit.see("Every case passed", "heading")


def meet_a_regression(visit):
    visit.follow("Experiments")
    visit.see("Latest run", "columnheader")
    visit.follow("help-desk")
    visit.see("Run now", "button")
    visit.fill("Baseline", "main")
    visit.press("Run now")
    visit.see("BLOCK Critical case returns regressed", "heading")
    visit.follow("See 1 regression")
    visit.see("Within thirty days.")
    visit.follow("returns")
    visit.follow("Open full page")
    visit.see("Trials of this run")
    assert visit.page.locator("ins").first.inner_text().strip() == "thirty"


def review_by_keyboard(visit):
    page = visit.page
    visit.follow("Review")
    visit.see("Regression")
    page.keyboard.press("n")
    page.locator("[data-start]:focus").wait_for()
    visit.see("Within 30 days.")
    page.keyboard.type("p\nIt says the same in words.\n")
    visit.see("The run is now PASS", "heading")
    page.get_by_role("link", name="Open the run").click()
    visit.see("help-desk @1 PASS", "heading")


def accept_an_issue(visit):
    visit.follow("Issues")
    visit.see("A typo", "link")
    visit.page.get_by_label("Select A typo").check()
    visit.press("Accept")
    visit.see("Accepted 1 issue.")


def promote(visit):
    visit.follow("Home")
    visit.see("Home", "heading")
    visit.follow("help-desk")
    visit.follow("Cases 3")
    visit.see("Search inputs, outputs and reasons", "searchbox")
    visit.follow("returns")
    visit.follow("Open full page")
    visit.page.get_by_role("heading", name="History").wait_for()
    visit.page.get_by_text("Add to golden set").click()
    visit.fill("Golden set", "answers")
    visit.fill("Scenario", "support")
    visit.press("Add")
    visit.see("Added the case to answers.")


def schedule(visit):
    visit.follow("Triggers")
    visit.see("Set a schedule", "link")
    visit.follow("Set a schedule")
    visit.see("New trigger", "heading")
    visit.fill("Name", "mornings")
    visit.choose("Schedule", "Weekdays at 07:00")
    visit.press("Create trigger")
    visit.see("Created the trigger mornings.")
    visit.follow("Triggers")
    visit.see("Weekdays at 07:00", "cell")
