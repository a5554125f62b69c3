"""The pages of datasets: uploads, cases, versions, groups, golden sets and holdouts."""

import io
import json
import os
from urllib.parse import quote

import pytest
from curation_pages import HOSTILE, Visitor, run
from serving import until

from steelyard import Actor, Case, Workspace
from steelyard.core.errors import NotFound
from steelyard.service.datasets import uploads
from steelyard.service.datasets.sources import Upload

ROWS = [
    {"id": "a", "input": "Where is my order?", "expected": "It ships today.", "slice": "orders"},
    {"id": "b", "input": "Refund the Straße set", "critical": True, "note": 'say "no"'},
    {"id": "c", "input": {"subject": "Late order"}, "slice": ["orders", "late"]},
]
TABS = ["", "/versions", "/provenance", "/coverage", "/overlap", "/settings"]
LISTS = ["", "/-/groups", "/-/golden", "/-/recommendations", "/-/holdouts"]


@pytest.fixture
def shop(site):
    project = site.project()
    project.workspace.datasets.import_(ROWS, "qa")
    return project


def cases(project, name="qa"):
    return list(project.workspace.datasets.cases(name))


def kept(project):
    return list((project.workspace.location.home / "uploads").glob("*/*/*"))


def test_empty_pages_say_what_to_do(site):
    editor = Visitor(site.project(), "editor")
    assert "Upload a spreadsheet" in editor.get("/datasets")
    for path in LISTS:
        assert " yet " in editor.get(f"/datasets{path}")
    editor.get("/datasets/nothing", 404)


def test_a_bad_row_is_named_and_nothing_is_stored(shop):
    editor = Visitor(shop, "editor")
    address = editor.upload("../../t.csv", b"input,expected\na,1\nb,2\nc,3,4\n")
    assert "t.csv:4: ragged row" in editor.get(address)
    assert "t.csv:4" in editor.post(address, 400, name="t")
    assert [one.name for one in shop.workspace.datasets.all()] == ["qa"]
    editor.post(address.partition("?")[0] + "/discard")
    assert kept(shop) == []
    editor.get(address, 303)


def test_a_column_of_the_last_row_and_a_near_miss_are_found(shop):
    rows = [{"question": f"q{n}", "expectd": "x"} for n in range(50)] + [
        {"question": "z", "critical": True}
    ]
    desk = shop.workspace.datasets.uploads
    found = desk.inspect(
        desk.keep("a.jsonl", io.BytesIO("\n".join(map(json.dumps, rows)).encode()))
    )
    assert found.fields == {"question": "input", "expectd": "expected", "critical": "critical"}
    assert found.preview.fields["critical"] == 1 and "expectd" in found.doubts[0]


def test_columns_are_joined_or_left_apart(shop):
    editor = Visitor(shop, "editor")
    address = editor.upload("t.csv", b"Subject,Body,answer\nHi,There,old\n")
    assert "Choose the column that holds the input" in editor.get(address)
    mapping = {"as:Subject": "input", "as:Body": "input", "as:answer": ""}
    assert "already a dataset" in editor.post(address, 400, name="qa", **mapping)
    editor.post(address, name="t", **mapping)
    (case,) = cases(shop, "t")
    assert (case.input, case.expected) == ({"Subject": "Hi", "Body": "There"}, None)
    assert case.metadata == {"answer": "old"}


@pytest.mark.parametrize(("how", "ids"), [("add", "abcd"), ("replace", "ad")])
def test_an_upload_makes_the_next_version(shop, how, ids):
    editor = Visitor(shop, "editor")
    address = editor.upload("t.csv", b"id,input\na,new\nd,more\n", into="qa")
    assert "Replace all the cases" in editor.get(address)
    assert "Stored qa@2" in editor.post(address, how=how)
    assert [one.id for one in cases(shop)] == list(ids)


def test_an_upload_is_its_owners_alone_and_does_not_last(shop, monkeypatch):
    editor, admin = Visitor(shop, "editor"), Visitor(shop, "admin")
    address = editor.upload("t.csv", b"input\nsecret\n")
    admin.get(address, 303)
    admin.post(address, 404, name="mine")
    admin.post(f"{address}/discard")
    assert "secret" in editor.get(address)
    os.utime(kept(shop)[0].parent, (0, 0))
    editor.get(address, 303)
    assert shop.workspace.datasets.uploads.sweep() == 1
    for _ in range(uploads.MOST_EACH + 1):
        editor.upload("t.csv", b"input\nq\n")
    monkeypatch.setattr(uploads, "MOST_BYTES", 4)
    assert "over the limit" in admin.post(
        "/datasets/-/upload", 400, {"file": ("t.csv", b"input\nq\n")}
    )
    assert len(kept(shop)) == uploads.MOST_EACH


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xlsx", b"PK\x03\x04 cut"),
        ("a.csv", b""),
        ("a.png", b"\x89PNG"),
        ("a.json", b"[1]"),
        ("é" * 300, b"x"),
    ],
    ids=range(5),
)
def test_a_file_that_cannot_be_read_says_so(shop, name, content):
    editor = Visitor(shop, "editor")
    assert "It cannot be imported yet" in editor.get(editor.upload(name, content))


@pytest.mark.parametrize(
    ("filters", "ids"),
    [
        ({"search": "ORDER"}, "ac"),
        ({"search": "order late"}, "c"),
        ({"search": "strasse"}, "b"),
        ({"search": '"no"'}, "b"),
        ({"search": "input"}, ""),
        ({"slice": "late"}, "c"),
        ({"critical": True}, "b"),
        ({"slice": "orders", "search": "ships"}, "a"),
    ],
    ids=str,
)
def test_cases_are_found(tmp_path, filters, ids):
    desk = Workspace(tmp_path).datasets
    desk.import_(ROWS, "qa")
    found = desk.browse("qa", **filters)
    assert ([one.id for one in found.cases], found.total) == (list(ids), len(ids))


def test_cases_are_paged(shop):
    shop.workspace.datasets.import_(
        [{"id": f"n{n}.", "input": f"q{n % 2}"} for n in range(120)], "big"
    )
    viewer = Visitor(shop, "viewer")
    text = viewer.get("/datasets/big", search="q1", page=2)
    assert "51 to 60 of 60" in text and "n101." in text and "n99." not in text
    assert "given rows, line 101" in viewer.get("/datasets/big/provenance", page=3)
    viewer.get("/datasets/big", 400, page=0)
    viewer.get("/datasets/big/case", 404, id="nothing")
    viewer.get("/datasets/big@2", 404)


def test_each_edit_is_a_version(shop):
    editor = Visitor(shop, "editor")
    changed = {"input": "one\r\ntwo", "expected": "[9007199254740993]", "expected_json": "true"}
    assert "1 changed" in editor.post("/datasets/qa@1/case?id=a", **changed, slices="orders")
    assert cases(shop)[0] == Case("a", "one\ntwo", None, [9007199254740993], "orders")
    assert "no longer the latest" in editor.post("/datasets/qa@1/case?id=a", 409, input="late")
    assert '"metadata" must be a JSON object' in editor.post(
        "/datasets/qa@2/add", 400, input="x", metadata="["
    )
    assert "already" in editor.post("/datasets/qa@2/add", 400, case="b", input="x")
    assert "New case" in editor.get("/datasets/qa/add") and "qa%402/add" in editor.html
    editor.post("/datasets/qa@2/add", case="d", input="Reruns", critical="true")
    editor.post("/datasets/qa@3/remove?id=b")
    assert [one.id for one in cases(shop)] == ["a", "c", "d"]
    text = editor.get("/datasets/qa/diff", old=1, new=4)
    assert "Changed 1 Added 1 Removed 1" in text and "It ships today. [9007199254740993]" in text
    assert "Reruns" in editor.get("/datasets/qa/diff", old=1, new=4, kind="added")
    assert "Edited" in editor.get("/datasets/qa/provenance")
    assert "Edit" not in editor.get("/datasets/qa@1/case", id="b")


@pytest.mark.parametrize("format", ["jsonl", "csv", "xlsx"])
def test_a_download_reads_back_the_same(shop, format):
    reply = shop.client("viewer").get(f"{shop.url}/datasets/qa/download?format={format}")
    assert f"qa-v1.{format}" in reply.headers["content-disposition"]
    again = shop.workspace.datasets.preview(Upload(f"a.{format}", io.BytesIO(reply.content)))
    assert again.hash == shop.workspace.datasets.get("qa").version.hash


def test_a_closed_release_set_shows_totals_and_why(shop):
    admin, editor = Visitor(shop, "admin"), Visitor(shop, "editor")
    assert "Readers" in admin.get("/datasets/qa/settings") and 'name="use"' in admin.html
    assert editor.get("/datasets/qa/settings") and 'name="use"' not in editor.html
    editor.post("/datasets/qa/settings", 403, use="release")
    admin.post("/datasets/qa/settings", use="release", readers="viewer\r\n")
    assert "You can see only this holdout's totals" in editor.get("/datasets/qa")
    for tab in [*TABS, "/exposure", "?search=order"]:
        text = editor.get(f"/datasets/qa{tab}")
        assert not any(word in text for word in ("Where is", "Download", "Upload cases", "Rotate"))
    for door in ("/case?id=a", "/case?id=nothing", "/download", "/diff?old=1&new=1"):
        assert "holdout" in editor.get(f"/datasets/qa{door}", 403)
    assert shop.workspace.holdouts.usage("qa").exposed == 0
    assert "Where is" in Visitor(shop, "viewer").get("/datasets/qa", search="ships")
    assert "Exposed cases 1 of 3" in admin.get("/datasets/qa/exposure")
    assert "totals only" in editor.get("/datasets/-/holdouts")

    shop.workspace.datasets.import_(ROWS[1:2], "open")
    assert "not listed" in editor.get("/datasets/qa/overlap")
    assert "b b Identical" in admin.get("/datasets/qa/overlap")
    editor.post("/datasets/qa/rotate", 403, into="open", viewed="1")
    admin.post("/datasets/qa/rotate", into="open", viewed="1")
    assert [[one.id for one in cases(shop, name)] for name in ("qa", "open")] == [["c"], ["b", "a"]]


def test_groups(shop):
    shop.workspace.datasets.import_(ROWS[:1], "edges")
    editor = Visitor(shop, "editor")
    editor.post("/datasets/-/groups/add", group="g", dataset="qa", dimension="normal")
    editor.post("/datasets/-/groups/add", group="g", dataset="edges", dimension="edge")
    editor.post("/datasets/-/groups/point", group="g", dataset="edges@1")
    assert "group:g run on edges@1." in editor.get("/datasets/-/groups")
    editor.post("/datasets/-/groups/remove", group="g", dataset="qa")
    assert shop.workspace.groups.all()[0].members == {"edges": "edge"}
    editor.post("/datasets/-/groups/point", 404, group="h", dataset="qa")


def test_recommendations_are_scored_and_decided_in_bulk(site, shop):
    reviewer, editor = Visitor(shop, "reviewer"), Visitor(shop, "editor")
    reviewer.post("/datasets/-/golden", name="gold", scenario="support")
    assert "No cases yet" in reviewer.get(reviewer.address)
    editor.get("/datasets/gold/add", 400)
    file = b"input,output\nalpha,yes\nbravo,yes\ncharlie,no\nALPHA,yes\n"
    upload = editor.upload("m.csv", file, into="gold")
    assert "makes none" in editor.post(upload, 400, how="recommend", note="From Monday")
    said = editor.post(upload, how="recommend")
    assert said.startswith("3 recommendations to review. Skipped: 1 duplicate")
    assert "3 pending" in reviewer.get("/datasets/-/golden")
    (day,) = shop.workspace.candidates.days()
    assert f"{day.day} gold 3 0 0 1 0" in reviewer.get("/datasets/-/recommendations")

    shop.workspace.library.save("evaluator", "agrees", {"type": "contains", "value": "yes"})
    site.start_worker()
    editor.post("/datasets/gold/score", evaluator="agrees")
    job = editor.address.removeprefix("/jobs/")
    until(lambda: shop.workspace.jobs.get(job).state not in ("queued", "running"))
    address = "/datasets/gold/recommendations"
    assert "0.00 fail" in reviewer.get(address, day=day.day)
    assert "No pending recommendations" in reviewer.get(address, day="2001-01-01")
    assert "needs a reason" in reviewer.post(address, 400, do="reject", ids="3")
    reviewer.post(address, do="reject", ids="3", reason="Wrong")
    assert "2 added" in reviewer.post(address, do="accept", ids=["1", "2"])
    assert "Rejected by reviewer: Wrong" in reviewer.get(address, status="rejected")
    reviewer.post(address, 404, do="accept", ids="99")

    passed = run(shop, ["yes", "no"], [{"type": "contains", "value": "yes"}])
    assert "From bot · " in reviewer.get("/datasets/gold/take") and passed.id in reviewer.html
    reviewer.post("/datasets/gold/take", source=f"run:{passed.id}", how="promote")
    assert [one.input for one in cases(shop, "gold")] == ["alpha", "bravo", "q0"]
    assert "3 recommendations" in editor.post(
        "/datasets/gold/take", source="dataset:qa", how="recommend"
    )


def test_a_role_is_offered_only_what_it_may_do(shop):
    shop.workspace.groups.add("g", "qa")
    shop.workspace.candidates.recommend("gold", dataset="qa", scenario="support")
    viewer, reviewer = Visitor(shop, "viewer"), Visitor(shop, "reviewer")
    for path in [*LISTS, *(f"/qa{tab}" for tab in TABS), "/qa/case?id=a", "/gold/recommendations"]:
        viewer.get(f"/datasets{path}")
        assert not any(
            sign in viewer.html for sign in ('method="post"', "/upload", "/add", "edit=")
        )
    for path in ("/-/upload", "/qa/add", "/qa/case?id=a&edit=true"):
        reviewer.get(f"/datasets{path}", 403)
    reviewer.post("/datasets/-/upload", 403, {"file": ("t.csv", b"input\nq\n")})
    edits = [
        "/qa/add",
        "/qa/case?id=a",
        "/qa/remove?id=a",
        "/qa/settings",
        "/qa/rotate",
        "/qa/sync",
    ]
    edits += ["/-/groups/add", "/-/groups/point", "/-/groups/remove", "/-/upload/0", "/gold/score"]
    for path in edits:
        reviewer.post(f"/datasets{path}", 403, input="x")
    for path in ("/-/golden", "/gold/take", "/gold/recommendations"):
        viewer.post(f"/datasets{path}", 403, ids="1", do="accept")


def test_hostile_text_stays_text(shop):
    desk, case = (
        shop.workspace.datasets,
        Case(HOSTILE, HOSTILE, HOSTILE, HOSTILE, HOSTILE, True, {HOSTILE: HOSTILE}),
    )
    desk.edit("qa", put=[case], update={"a": {"input": HOSTILE}}, note=HOSTILE)
    desk.configure("qa", owner=HOSTILE, readers=[HOSTILE])
    shop.workspace.candidates.recommend("gold", dataset="qa", scenario="support")
    admin, id = Visitor(shop, "admin"), quote(HOSTILE)
    pages = [*TABS, f"?search={id}&slice={id}", f"/case?id={id}", f"/case?id={id}&edit=true"]
    for path in [
        "",
        *(f"/qa{one}" for one in pages),
        "/qa/diff?old=1&new=2",
        "/gold/recommendations",
    ]:
        assert "</textarea></title><img" in admin.get(f"/datasets{path}")
    file = json.dumps({"input": HOSTILE, HOSTILE: HOSTILE})
    assert "<img src=x" in admin.get(admin.upload("<img src=x>.jsonl", file.encode()))


def test_the_use_cases_on_postgresql(tmp_path, postgres):
    workspace = Workspace(tmp_path, url=postgres, actor=Actor("ada", "admin"))
    workspace.datasets.import_(ROWS, "qa")
    assert workspace.datasets.browse("qa", search="late").total == 1
    assert workspace.datasets.browse("qa", slice="orders").total == 2
    assert workspace.datasets.browse("qa", id="b").provenance[0].line == 2
    with pytest.raises(NotFound):
        workspace.datasets.browse("qa", id="\0")
    workspace.evaluate(
        name="n",
        dataset="qa",
        target=lambda input: "a",
        evaluators=[{"type": "manual", "rubric": "r"}],
    )
    assert [(one.open, one.random) for one in workspace.reviews.backlog()] == [(3, 0)]
