"""Uploading, editing, reviewing by keyboard and deciding on issues, in a real browser."""

from urllib.parse import quote

import pytest
from curation_pages import HOSTILE, PORT, SCALED, TYPO, faults, run, workbook
from serving import assert_accessible, visiting

from steelyard import Case

BOOK = {
    "Notes": [["Exported on Monday"]],
    "Refunds": [
        ["Ticket", "Approved reply", "Area"],
        ["Refund me", "Done", "pay"],
        ["Why?", "0042", "pay"],
    ],
}


@pytest.fixture
def shop(site):
    return site.project()


def verdicts(project):
    return [
        (one.case, one.outcome, one.failure, one.reason)
        for one in project.workspace.reviews.verdicts()
    ]


def test_a_workbook_is_mapped_in_a_browser(chromium, site, shop):
    with visiting(chromium, site, shop.token("editor")) as page:
        page.goto(f"{shop.url}/datasets")
        page.get_by_role("link", name="Upload a file").click()
        file = {"name": "Help desk.xlsx", "mimeType": "application/zip", "buffer": workbook(**BOOK)}
        page.get_by_label("File").set_input_files(file)
        page.get_by_role("button", name="Preview").click()
        page.get_by_label("Note", exact=True).fill("First")
        page.get_by_role("combobox", name="Sheet").select_option("Refunds")
        page.get_by_label("Ticket").select_option("Input")
        page.get_by_text("2 cases, all valid").wait_for()
        assert_accessible(page)
        assert shop.workspace.datasets.all() == []
        page.get_by_label("Approved reply").select_option("Expected")
        page.get_by_role("button", name="Import").click()
        page.get_by_text("Stored help-desk@1: 2 added.").wait_for()
        assert_accessible(page)
        page.go_back()
        page.get_by_text("That upload was already imported").wait_for()
        page.reload()
        page.get_by_role("button", name="Preview").wait_for()
        page.go_forward()
        page.get_by_text("Refund me").wait_for()
    stored = [
        (one.input, one.expected, one.metadata)
        for one in shop.workspace.datasets.cases("help-desk")
    ]
    assert stored == [("Refund me", "Done", {"Area": "pay"}), ("Why?", "0042", {"Area": "pay"})]
    assert shop.workspace.datasets.get("help-desk").version.note == "First"
    assert list(shop.workspace.location.home.glob("uploads/*/*")) == []


def test_saving_an_untouched_case_changes_nothing(chromium, site, shop):
    odd = [
        Case(
            "x\ny",
            "\n a\r\nb\0",
            "",
            ["|a|b|", "x; y", 9007199254740993],
            [" s", "t\nu"],
            True,
            {"n": 1.0},
        ),
        Case(HOSTILE, "\n" + HOSTILE + "\n", "7", None, HOSTILE, False, {HOSTILE: "\r"}),
    ]
    shop.workspace.datasets.import_(odd, "odd")
    with visiting(chromium, site, shop.token("editor")) as page:
        for case in odd:
            page.goto(f"{shop.url}/datasets/odd/case?edit=true&id={quote(case.id)}")
            page.get_by_role("button", name="Save").click()
            assert "Nothing changed" in page.locator(".notice").inner_text()


def test_a_run_is_reviewed_by_keyboard(chromium, site, shop):
    made = run(shop, ["One", "Two"])
    with visiting(chromium, site, shop.token("reviewer")) as page:
        posted = []
        page.on("request", lambda sent: sent.method == "POST" and posted.append(sent.url))

        def press(*keys, until):
            for key in keys:
                page.keyboard.press(key)
            page.get_by_role("heading", name=until).wait_for()
            page.locator("[data-start]:focus").wait_for()

        page.goto(f"{shop.url}/review?run={made.id}")
        assert_accessible(page)
        press("n", until="Case c0")
        assert_accessible(page)
        press("s", "s", until="Case c1")
        press("f", "Escape", "c", "o", "Escape", until="Case c1")
        page.keyboard.press("r")
        page.keyboard.type("pass, skip, quit")
        press("Enter", "Enter", until="Your verdict is recorded")
        page.keyboard.press("Enter")
        assert verdicts(shop) == [("c1", "fail", "other", "pass, skip, quit")]
        assert len(posted) == 3

        page.keyboard.press("n")
        page.get_by_text("apart from what you skipped").wait_for()
        page.reload()
        press("n", until="Case c0")
        page.keyboard.press("p")
        page.keyboard.type("Fine")
        press("Enter", until="The run is now BLOCK")
        assert_accessible(page)
        link = page.get_by_role("link", name="Open the run")
        assert link.get_attribute("href").endswith(f"/runs/{made.id}")


def test_scores_are_typed(chromium, site, shop):
    run(shop, ["One"], [SCALED])
    (item,) = shop.workspace.reviews.find()
    with visiting(chromium, site, shop.token("reviewer")) as page:
        page.goto(f"{shop.url}/review/items/{item.id}")
        page.keyboard.type("5\n3.5\nGood enough\n")
        page.get_by_role("heading", name="The run is now PASS").wait_for()
    assert shop.workspace.reviews.get(item.id).records[0].scores == {"facts": 5, "tone": 3.5}


def test_ticked_issues_are_accepted_in_a_browser(chromium, site, shop):
    run(shop, [PORT, TYPO], [faults])
    with visiting(chromium, site, shop.token("reviewer")) as page:
        page.goto(f"{shop.url}/issues")
        assert_accessible(page)
        page.get_by_label("Select all on this page").check()
        page.get_by_label("Select Typo").uncheck()
        page.get_by_label("Reason").press("Enter")
        page.get_by_text("1 selected").wait_for()
        page.get_by_role("button", name="Accept").click()
        page.get_by_text("Accepted 1 issue.").wait_for()
    assert [one.status for one in shop.workspace.issues.find()] == ["accepted", "pending"]
