"""Promoting a failed case to a golden set, on the pages and over REST."""

import pytest
from curation_pages import Visitor, run
from serving import assert_accessible, visiting


@pytest.fixture
def failed(site):
    project = site.project()
    project.workspace.golden.create("gold", "support")
    rows = [{"id": "a", "input": "Returns?", "expected": "30 days", "output": "never"}]
    return project, run(project, [], ["equals"], dataset=rows).id


def answer(project):
    (case,) = project.workspace.datasets.cases("gold")
    return case.metadata.get("golden", case.expected)


def test_on_the_cases_page(chromium, site, failed):
    project, id = failed
    with visiting(chromium, site, project.token("reviewer")) as page:
        page.goto(f"{project.url}/runs/{id}/case?id=a")
        steps = [
            ("", False, "its expected answer", "30 days"),
            ("60 days", False, "the corrected answer", "60 days"),
            ("", True, "its output approved", "never"),
        ]
        for typed, approved, said, right in steps:
            page.get_by_text("Add to golden set").click()
            page.get_by_label("Golden set").fill("gold")
            page.get_by_role("textbox", name="Expected answer").fill(typed)
            page.get_by_label("Save the failed output").set_checked(approved)
            page.get_by_role("button", name="Add", exact=True).click()
            page.get_by_text(f"taken with {said}").wait_for()
            assert answer(project) == right
        page.get_by_text("Add to golden set").click()
        assert_accessible(page)


def test_on_the_golden_sets_pages(failed):
    project, id = failed
    editor, form = Visitor(project, "editor"), {"source": f"run:{id}", "how": "promote"}
    assert "name each case" in editor.post(
        "/datasets/gold/take", 400, **form, approve_failed="true"
    )
    editor.post(
        "/datasets/gold/take", **form | {"how": "recommend"}, cases="a", approve_failed="true"
    )
    project.workspace.candidates.catch_up("gold", evaluators=["equals"])
    address = "/datasets/gold/recommendations"
    assert "Also accept outputs that failed" in editor.get(address)
    assert "failed its scoring" in editor.post(address, 400, do="accept", ids="1")
    editor.post(address, do="accept", ids="1", approve_failed="true")
    assert answer(project) == "never"
    editor.post("/datasets/gold/take", **form, cases="a")
    assert answer(project) == "30 days"


def test_over_rest(site, failed):
    project, id = failed
    address = f"{site.url}/api/golden-sets/gold/promotions?project={project.name}"
    choices = [({}, "30 days"), ({"expected": [60]}, [60]), ({"approve_failed": True}, "never")]
    for choice, right in choices:
        reply = project.client("reviewer").post(address, json={"run": id, "cases": ["a"], **choice})
        assert reply.is_success, reply.text
        assert answer(project) == right
