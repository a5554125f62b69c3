"""Correcting one's own verdict, and what a review does to a release exception."""

import pytest
from curation_pages import SCALED, Visitor, run
from serving import assert_accessible, visiting

from tests.reviews.test_review import graded, history, review, rows, submit


@pytest.fixture
def shop(site):
    return site.project()


def decision(project):
    return project.cli("show", "latest", "--json").json["decision"]


def release(project, owner="ann"):
    return project.cli("exception", "latest", "--owner", owner, "--reason", "A hotfix.")


def test_typing_after_a_verdict_is_its_reason_and_a_slip_is_corrected(chromium, site, shop):
    made = run(shop, ["One"])
    (item,) = shop.workspace.reviews.find()
    with visiting(chromium, site, shop.token("reviewer")) as page:
        page.goto(f"{shop.url}/review/items/{item.id}")
        page.keyboard.type("fpoor answer\n")
        page.get_by_role("heading", name="The run is now BLOCK").wait_for()
        page.get_by_role("link", name="Correct my verdict").click()
        page.get_by_role("heading", name="Correct your verdict").wait_for()
        assert page.get_by_label("Reason").input_value() == "poor answer"
        assert_accessible(page)
        page.locator("label.good").click()
        page.keyboard.type("fine after all\n")
        page.get_by_role("heading", name="The run is now PASS").wait_for()
        page.get_by_text("reviewer, before the correction").wait_for()
    sheet = shop.workspace.reviews.get(item.id)
    assert [(one.outcome, one.reason) for one in (*sheet.corrected, *sheet.records)] == [
        ("fail", "poor answer"),
        ("pass", "fine after all"),
    ]
    assert shop.workspace.get(made.id).decision == "PASS"


def test_a_word_after_the_last_score_is_the_reason(chromium, site, shop):
    run(shop, ["One"], [SCALED])
    (item,) = shop.workspace.reviews.find()
    with visiting(chromium, site, shop.token("reviewer")) as page:
        page.goto(f"{shop.url}/review/items/{item.id}")
        page.keyboard.type("2\n1poor answer\n")
        page.get_by_role("link", name="Correct my verdict").click()
        page.get_by_role("heading", name="Correct your verdict").wait_for()
        assert page.locator("[name='score:tone']").input_value() == "1"
    assert shop.workspace.reviews.get(item.id).records[0].reason == "poor answer"


def test_a_corrected_pass_is_withdrawn_from_every_run_that_took_it(project, either_database):
    first = graded(project, rows("hm")).json["run"]
    item = review(project, "list").json[0]["id"]
    assert "no verdict of ann's" in submit(project, item, "fail", "--correct").err
    submit(project, item, "pass")
    assert graded(project, rows("hm")).code == 0
    assert "--correct" in submit(project, item, "fail").err
    assert "no verdict of bo's" in submit(project, item, "fail", "--correct", by="bo").err
    assert set(submit(project, item, "fail", "--correct").json["decisions"].values()) == {"BLOCK"}
    assert "your verdict already" in submit(project, item, "fail", "--correct").err
    assert decision(project) == "BLOCK"
    assert history(project, first) == [
        ("ended", "REVIEW"),
        ("settled", "PASS"),
        ("settled", "BLOCK"),
    ]
    assert [one["outcome"] for one in review(project, "verdicts").json] == ["fail"]
    submit(project, review(project, "add", first, "c0").json["id"], "fail", by="bo")
    assert "another review" in submit(project, item, "pass", "--correct").err


def test_a_correction_that_parts_two_reviewers_is_a_fail_until_adjudicated(
    project, either_database
):
    graded(project, rows("hm"), policy={"reviewers": 2})
    item = review(project, "list").json[0]["id"]
    submit(project, item, "fail")
    assert submit(project, item, "pass", "--correct").json["reviews"] == 1
    assert review(project, "show", item, "--by", "bo").json["corrected"] == []
    submit(project, item, "pass", by="bo")
    assert decision(project) == "PASS"
    assert submit(project, item, "fail", "--correct", by="bo").json["status"] == "conflict"
    assert decision(project) == "BLOCK"
    assert review(project, "next", "--by", "cy").json["id"] == item
    assert submit(project, item, "pass", by="cy").json["status"] == "settled"
    assert decision(project) == "PASS"
    assert "adjudicated" in submit(project, item, "fail", "--correct").err


def test_a_corrected_random_label_corrects_the_calibration(project):
    graded(project, rows("ok", "ok", "no"))
    items = {one["case"]: one["id"] for one in review(project, "sample", "latest").json}
    for item in items.values():
        submit(project, item, "pass")
    submit(project, items["c2"], "fail", "--correct")
    report = project.cli("show", "latest", "--json").json
    assert report["calibrations"]["g"]["table"]["false_fail"] == 0
    assert report["corrected"]["score"]["value"] == pytest.approx(20 / 3, abs=0.01)


def test_a_run_is_released_once_and_keeps_that_until_review_makes_it_worse(project):
    graded(project, rows("ok", "no", "no"))
    assert release(project).code == 0
    second = release(project, "bo")
    assert second.code == 2 and "its owner is ann" in second.err

    better = submit(project, review(project, "add", "latest", "c1").json["id"], "pass").json
    assert (list(better["decisions"].values()), better["warnings"]) == (["PASS"], [])
    report = review(project, "decide", "latest").json
    assert "Owner: ann." in report["reasons"][0]
    assert report["cases"]["failed"] == 1 and "exception" not in str(report["notes"])

    item = review(project, "add", "latest", "c0").json["id"]
    assert "is released by exception" in project.cli("review", "show", item).out
    worse = project.cli("review", "submit", item, "fail", "--reason", "Wrong.")
    assert "Warning: The release exception owned by ann has ended" in worse.err
    assert decision(project) == "BLOCK"
    assert "release exception" in project.cli("show", "latest").out
    assert "has ended" in project.cli("show", "latest", "--history", "--json").json[-1]["note"]
    assert release(project, "bo").code == 0


def test_the_pages_warn_before_and_after_an_exception_ends(shop):
    made, editor = run(shop, ["One"]), Visitor(shop, "editor")
    address = f"/review/items/{shop.workspace.reviews.find()[0].id}"
    editor.post(f"/runs/{made.id}/exception", owner="ann", reason="A hotfix.")
    assert "already" in editor.post(f"/runs/{made.id}/exception", 400, owner="bo", reason="Mine.")
    assert "is released by exception" in editor.get(address)
    assert "has ended" in editor.post(address, verdict="fail", reason="Rude.")
