"""The pages of reviews and issues."""

import pytest
from curation_pages import HOSTILE, MANUAL, PORT, RECORDED, SCALED, TYPO, Visitor, faults, run
from serving import until

from steelyard import Score


def judge(case, output):
    return Score(False, reason="It dodges the question")


@pytest.fixture
def shop(site):
    return site.project()


def test_empty_pages_say_what_to_do(shop):
    reviewer = Visitor(shop, "reviewer")
    assert "Nothing to review" in reviewer.get("/review")
    assert "No issues yet" in reviewer.get("/issues")
    assert "No rules yet" in reviewer.get("/issues/rules")
    reviewer.get("/review/items/abc123", 404)
    reviewer.get("/issues/abc123", 404)
    reviewer.post("/issues/rules/abc123", 404, do="approve")


def test_only_a_post_claims_and_a_verdict_is_taken_once(shop):
    other, made = run(shop, ["Else"], name="other"), run(shop, ["One"])
    reviewer, editor, reviews = (
        Visitor(shop, "reviewer"),
        Visitor(shop, "editor"),
        shop.workspace.reviews,
    )
    assert "To review 2" in reviewer.get("/review")
    (item,) = reviews.find(made)
    address = f"/review/items/{item.id}"
    assert MANUAL["rubric"] in reviewer.get(address)
    reviewer.get("/review/next", 405)
    assert reviews.get(item.id).reserved == {}
    reviewer.post(f"/review/next?run={made.id}")
    assert reviewer.address == f"{address}?run={made.id}"
    assert "In review by reviewer" in editor.get(address) and "Submit" not in editor.html
    assert "reserved by reviewer" in editor.post(address, 400, verdict="fail", reason="x")
    reviewer.post(f"{address}/release")
    assert reviews.get(item.id).reserved == {}
    assert "needs a reason" in reviewer.post(address, 400, verdict="pass", reason=" ")
    reviewer.post(address, verdict="pass", reason="Fine")
    assert "The run is now PASS" in reviewer.get(reviewer.address)
    assert "has a final verdict already" in reviewer.post(
        address, 400, verdict="fail", reason="Again"
    )
    assert "PASS No review is blocking this run" in reviewer.get("/review", run=made.id)
    assert "is now REVIEW" in reviewer.post("/review/decide", run=other.id)


def test_a_calibration_item_hides_the_judge_until_it_is_submitted(shop):
    made, reviewer = run(shop, ["One", "Two"], [judge]), Visitor(shop, "reviewer")
    assert (
        reviewer.post("/review/sample", run=made.id, size="1")
        == "Queued a random sample of 1 output."
    )
    assert "Calibration sample 1" in reviewer.get(reviewer.address)
    reviewer.post(f"/review/next?run={made.id}&random=true")
    address = reviewer.address
    assert "hidden until you submit" in reviewer.get(address)
    assert not any(sign in reviewer.html for sign in ("dodges", "badge bad", "BLOCK", "/case?"))
    reviewer.post(address, verdict="pass", reason="Fine")
    text = reviewer.get(reviewer.address)
    assert (
        "The evaluator disagrees" in text
        and "The evaluator fail 0.00 of 10 It dodges the question" in text
    )


def test_a_third_person_adjudicates(shop):
    run(shop, ["One"], [SCALED], policy={"reviewers": 2})
    ann, bo, cy = (Visitor(shop, role) for role in ("reviewer", "editor", "admin"))
    address = f"/review/items/{shop.workspace.reviews.find()[0].id}"
    high, low = ({"score:facts": score, "score:tone": score} for score in ("5", "1"))
    assert "from 1 to 5" in ann.post(address, 400, reason="x", **high | {"score:tone": "nan"})
    ann.post(address, reason="Ann likes it", **high)
    assert "needs 1 more review" in ann.get(address)
    assert "Ann likes it" not in bo.get(address)
    bo.post(address, reason="Bo does not", **low)
    assert "needs a tie-break" in cy.get("/review")
    text = cy.get(address)
    assert all(words in text for words in ("Break the tie", "Ann likes it", "Bo does not"))
    cy.post(address, reason="Ann is right", **high)
    assert "The run is now PASS" in cy.get(cy.address)


def test_both_outputs_and_only_the_permitted_evidence_are_shown(shop):
    evaluators = [
        {"type": "contains", "value": "yes"},
        MANUAL | {"show": ["policy"], "required": False},
    ]
    row = {"id": "a", "input": "q", "context": "The handbook", "policy": "Rule 7", "hint": "Unseen"}
    base = run(shop, [], evaluators, dataset=[row | {"output": "yes, before"}])
    made = run(shop, [], evaluators, dataset=[row | {"output": "yes, after"}], baseline=base)
    text = Visitor(shop, "viewer").get(f"/review/items/{shop.workspace.reviews.find(made)[0].id}")
    assert "to review yes, after" in text and "for comparison yes, before" in text
    assert "The handbook" in text and "Rule 7" in text and "Unseen" not in text


def test_the_queue_is_paged(shop):
    run(shop, map(str, range(51)))
    viewer = Visitor(shop, "viewer")
    assert "c50" not in viewer.get("/review") and 'rel="next"' in viewer.html
    assert "c50" in viewer.get("/review", page=2) and 'rel="next"' not in viewer.html


def test_a_closed_release_set_has_no_items_and_no_issues(shop):
    shop.workspace.datasets.import_([{"input": "q", "output": PORT}], "held", use="release")
    made = shop.workspace.evaluate(
        name="n", dataset="held", target=RECORDED, evaluators=[MANUAL, faults]
    )
    (item,), (issue,) = shop.workspace.reviews.find(), shop.workspace.issues.find()
    reviewer = Visitor(shop, "reviewer")
    assert "To review 0" in reviewer.get("/review") and "No issues yet" in reviewer.get("/issues")
    for page in ("/review", "/issues"):
        assert "holdout" in reviewer.get(page, 403, run=made.id)
    reviewer.get(f"/review/items/{item.id}", 404)
    reviewer.get(f"/issues/{issue.id}", 404)


def test_issues_are_filtered_and_decided_in_bulk(shop):
    made, reviewer = run(shop, [PORT, TYPO], [faults]), Visitor(shop, "reviewer")
    port, typo = (one.id for one in shop.workspace.issues.find())
    for filters in (
        {"severity": "minor"},
        {"search": "TEH"},
        {"run": made.id, "dimension": "style"},
    ):
        text = reviewer.get("/issues", **filters)
        assert "Typo" in text and "Wrong port" not in text and "All 1 Pending 1" in text
    reviewer.get("/issues", 400, severity="huge")
    assert "Select at least one issue" in reviewer.post("/issues", 400, do="accept")
    assert "needs a reason" in reviewer.post("/issues", 400, do="reject", ids=typo)
    assert (
        reviewer.post("/issues?status=pending", do="accept", ids=[port, typo])
        == "Accepted 2 issues."
    )
    assert (
        "Pending 0 Accepted 2" in reviewer.get(reviewer.address)
        and "No issues match" in reviewer.html
    )
    reviewer.post("/issues", do="reset", ids=port)
    reviewer.post(f"/issues/{typo}", do="reject", reason="House style")
    assert [one.status for one in shop.workspace.issues.find()] == ["pending", "rejected"]
    text = reviewer.get(f"/issues/{typo}")
    assert "a.md:3 teh server" in text and "Rejected by reviewer House style" in text


def test_an_issue_becomes_a_regression_case_and_a_rule(site, shop):
    made, editor, issues = (
        run(shop, [PORT], [faults]),
        Visitor(shop, "editor"),
        shop.workspace.issues,
    )
    address = f"/issues/{issues.find()[0].id}"
    assert "Add to dataset" not in editor.get(address)
    editor.post(address, do="accept")
    assert "Add to dataset" in editor.get(address)
    assert "Add to dataset" not in Visitor(shop, "reviewer").get(address)
    assert "1 added" in editor.post(
        f"{address}/promote", dataset="regressions", expected="Port 8080"
    )
    (case,) = shop.workspace.datasets.cases("regressions")
    assert (case.input, case.expected, case.critical) == ("q0", "Port 8080", True)

    def finish(do):
        editor.post("/issues/rules", do=do, run=made.id)
        job = editor.address.removeprefix("/jobs/")
        until(lambda: shop.workspace.jobs.get(job).state not in ("queued", "running"))
        assert shop.workspace.jobs.get(job).state == "done"

    site.start_worker()
    finish("propose")
    assert "Phrase listens on port 80" in editor.get("/issues/rules")
    assert editor.post(f"/issues/rules/{issues.rules.find()[0].id}", do="approve").endswith(
        "approved."
    )
    finish("mine")
    assert len(issues.find(miner=["rules"])) == 1


def test_a_viewer_is_offered_nothing_and_hostile_text_stays_text(shop):
    row = {
        "id": HOSTILE,
        "input": HOSTILE,
        "context": HOSTILE,
        "output": f"major|{HOSTILE}|{HOSTILE}|<img src=x>",
    }
    manual = MANUAL | {"rubric": HOSTILE, "dimensions": [{"name": HOSTILE, "description": HOSTILE}]}
    made, issues = run(shop, [], [manual, faults], dataset=[row]), shop.workspace.issues
    (item,), (issue,) = shop.workspace.reviews.find(), issues.find()
    issues.accept([issue.id], HOSTILE)
    (rule,) = issues.rules.propose({"miners": ["rules"]}, made).rules
    work, story = f"/review/items/{item.id}", f"/issues/{issue.id}"
    viewer, editor = Visitor(shop, "viewer"), Visitor(shop, "editor")
    for path in ("/review", f"/review?run={made.id}", work, "/issues", story, "/issues/rules"):
        assert "<img src=x" in editor.get(path) and 'method="post"' in editor.html
        assert "<img src=x" in viewer.get(path) and 'method="post"' not in viewer.html
    actions = [
        "/review/next",
        "/review/sample",
        "/review/decide",
        work,
        f"{work}/skip",
        f"{work}/release",
    ]
    for path in [
        *actions,
        "/issues",
        story,
        f"{story}/promote",
        "/issues/rules",
        f"/issues/rules/{rule.id}",
    ]:
        viewer.post(path, 403, run=made.id, ids=issue.id, do="accept", reason="x")
