"""The manual evaluator, the review queue, and the decisions that follow."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from steelyard import Workspace
from steelyard.service.access.actors import Actor, Forbidden

MANUAL = {"type": "manual", "rubric": "It is polite."}
GRADER = {"type": "python", "name": "g", "function": "code.py:grade"}
CODE = """
from steelyard import Abstain, Score

def grade(case, output):
    if output.text == "boom":
        raise ValueError("boom")
    if output.text == "odd":
        return Score(False, "odd", failure="unsupported_claim")
    return Abstain("unsure") if output.text.startswith("hm") else output.text == "ok"
"""


def rows(*outputs, **more):
    return [{"id": f"c{n}", "input": f"q{n}", "output": o, **more} for n, o in enumerate(outputs)]


def graded(project, cases, *args, **spec):
    project.write("code.py", CODE)
    return project.run(cases, *args, evaluators=[GRADER], **spec)


def review(project, *args):
    return project.cli("review", *args, "--json")


def submit(project, item, *said, by="ann"):
    return review(project, "submit", item, *said, "--reason", f"{by} says so", "--by", by)


def settle_all(project, verdict, *where):
    return [
        submit(project, one["id"], verdict).json for one in review(project, "list", *where).json
    ]


def history(project, run="latest"):
    events = project.cli("show", run, "--history", "--json").json
    return [(event["kind"], event["decision"]) for event in events]


def test_two_reviewers_disagree_and_a_third_adjudicates(project, either_database):
    first = graded(project, rows("ok", "hm"), "--label", "main", policy={"reviewers": 2})
    assert first.code == 3
    item = review(project, "next", "--by", "ann").json["id"]
    assert submit(project, item, "pass").json["status"] == "open"
    assert submit(project, item, "pass", by=" ANN").code == 2
    assert review(project, "next", "--by", "ann").json is None
    blind = review(project, "next", "--by", "bo").json
    assert (blind["id"], blind["kind"], blind["records"]) == (item, "abstention", [])
    assert submit(project, item, "fail", by="bo").json["status"] == "conflict"
    assert submit(project, item, "pass", by="bo").code == 2
    assert history(project) == [("ended", "REVIEW")]

    assert "bo says so" in project.cli("review", "next", "--by", "cy").out
    last = submit(project, item, "pass", "--changes", "evaluator", by="cy").json
    assert last["decisions"] == {first.json["run"]: "PASS"}
    assert [one["turn"] for one in last["records"]] == ["review", "review", "adjudication"]
    assert history(project) == [("ended", "REVIEW"), ("settled", "PASS")]
    assert project.cli("show", "main", "--json").json["decision"] == "PASS"
    assert project.cli("runs", "--json").json[0]["decision"] == "PASS"
    (trial,) = project.export()[1]["trials"]
    assert (trial["outcome"], trial["judgments"][0]["outcome"]) == ("pass", "abstained")
    assert trial["grades"]["g"]["review"]["by"] == ["cy"]
    (verdict,) = review(project, "verdicts").json
    assert (verdict["judge"], verdict["changes"]) == ("pending", ["evaluator"])
    assert submit(project, item, "fail", by="di").code == 2


def test_dimensions_are_weighted(project):
    dimensions = [{"name": "facts", "weight": 3}, {"name": "tone"}]
    manual = MANUAL | {"dimensions": dimensions, "scale": [1, 5]}
    assert project.run(rows("a"), evaluators=[manual]).code == 3
    item = review(project, "list").json[0]["id"]
    assert "--score facts=N --score tone=N" in project.cli("review", "show", item).out
    whole = ["--score", "facts=5", "--score", "tone=1"]
    for bad in (["pass"], whole[:2], ["--score=facts=nan", *whole[2:]], ["fail", *whole]):
        assert submit(project, item, *bad).code == 2
    assert submit(project, item, *whole).json["outcome"] == "pass"
    assert project.cli("show", "--json").json["score"]["value"] == 7.5


@pytest.mark.parametrize(
    ("case", "spec", "code"),
    [
        ({"note": "unread"}, {}, 0),
        ({"output": "a "}, {}, 3),
        ({"input": "other"}, {}, 3),
        ({"expected": "x"}, {}, 3),
        ({"critical": True}, {}, 3),
        ({"id": "other"}, {}, 3),
        ({}, {"evaluators": [MANUAL | {"rubric": "It is short."}]}, 3),
        ({}, {"policy": {"reviewers": 2}}, 3),
    ],
    ids=str,
)
def test_a_verdict_carries_over_only_to_the_same_output(project, case, spec, code):
    project.run(rows("a"), evaluators=[MANUAL])
    settle_all(project, "pass")
    assert project.run([rows("a")[0] | case], **{"evaluators": [MANUAL]} | spec).code == code


def test_a_settled_pass_is_a_baseline_here_and_from_a_file(project):
    graded(project, rows("ok", "ok"), "--label", "main")
    held = graded(project, rows("ok", "hm"), "--label", "main", "--baseline", "main").json["run"]
    assert project.cli("baseline", "save", held, "main.run").code == 2
    settle_all(project, "pass")
    assert project.cli("baseline", "save", "main", "main.run").code == 0
    for baseline in ("main", "main.run"):
        again = graded(project, rows("ok", "hm"), "--baseline", baseline)
        assert (again.code, again.json["comparison"]["baseline"]) == (0, held)
        assert again.json["comparison"]["unchanged_pass"] == 2
        shutil.rmtree(".steelyard")


def test_a_regraded_baseline_takes_verdicts_and_may_need_its_own(project):
    graded(project, rows(*["ok"] * 12), "--label", "main")
    run = project.run(rows("ok", *["no"] * 11), "--baseline", "main", evaluators=[MANUAL]).json
    for one in review(project, "list").json:
        last = submit(project, one["id"], "pass" if one["case"] == "c0" else "fail").json
    assert last["decisions"] == {run["run"]: "REVIEW"}
    comparison = project.cli("show", "--json").json["comparison"]
    assert (comparison["unchanged_pass"], comparison["undecided"]) == (1, 11)
    done = settle_all(project, "pass")
    assert [one["side"] for one in done] == ["baseline"] * 11
    assert done[-1]["decisions"] == {run["run"]: "BLOCK"}


def test_a_blocking_regression_can_be_overturned_and_reviewed_again(project, either_database):
    graded(project, rows("ok", "ok", critical=True), "--label", "main")
    run = graded(project, rows("ok", "no", critical=True), "--baseline", "main").json["run"]
    (done,) = settle_all(project, "pass")
    assert (done["kind"], done["decisions"]) == ("regression", {run: "PASS"})
    assert Workspace().reviews.verdicts()[0].overturns
    again = review(project, "add", run, "c1").json["id"]
    assert submit(project, again, "fail").json["decisions"] == {run: "BLOCK"}
    assert [decision for _, decision in history(project)] == ["BLOCK", "PASS", "BLOCK"]


def test_a_new_failure_class_is_queued(project):
    graded(project, rows("no", "ok"), "--label", "main")
    run = graded(project, rows("odd", "ok"), "--baseline", "main").json["run"]
    assert [one["kind"] for one in review(project, "list", run).json] == ["new_failure_class"]


@pytest.mark.parametrize("broken", [{"output": "boom"}, {}], ids=["error", "missing"])
def test_no_review_revives_an_invalid_run(project, broken):
    cases = [*rows("hm"), {"id": "x", "input": "x", **broken}]
    run = graded(project, cases).json["run"]
    graded(project, rows("hm"))
    settle_all(project, "pass")
    for args in (["list", run], ["decide", run], ["add", run, "x"], ["sample", run]):
        assert "INVALID" in review(project, *args).err
    assert project.cli("exception", run, "--owner", "ann", "--reason", "late").code == 2
    assert history(project, run) == [("ended", "INVALID")]
    assert graded(project, cases).code == 4


def test_a_verdict_never_fills_in_an_error_on_the_same_output(project):
    verdict = "Path('say').read_text() == 'y'"
    project.write("code.py", f"from pathlib import Path\ndef grade(case, output): return {verdict}")
    project.write("say", "n")
    project.run(rows("a"), evaluators=[GRADER])
    submit(project, review(project, "add", "latest", "c0").json["id"], "pass")
    assert project.run(rows("a"), evaluators=[GRADER]).code == 0
    (project.folder / "say").unlink()
    assert project.run(rows("a"), evaluators=[GRADER]).code == 4


def test_settling_does_not_excuse_a_changed_dataset(project):
    graded(project, rows("ok", "ok", "ok"), "--label", "main")
    run = graded(project, rows("ok", "hm"), "--baseline", "main").json["run"]
    assert settle_all(project, "pass")[0]["decisions"] == {run: "REVIEW"}
    assert [c["rule"] for c in review(project, "decide", run).json["checks"]] == ["dataset_changed"]


def test_an_exception_is_marked_and_makes_no_baseline(project, either_database):
    good = graded(project, rows("ok", critical=True), "--label", "main").json["run"]
    bad = rows("no", critical=True)
    run = graded(project, bad, "--label", "main", "--baseline", "main").json["run"]
    assert project.cli("exception", good, "--owner", "ann", "--reason", "why").code == 2
    assert project.cli("exception", "main", "--owner", "ann", "--reason", " ").code == 2
    assert project.cli("exception", "main", "--owner", "ann", "--reason", "A hotfix.").code == 0
    for format in ("terminal", "markdown", "junit", "html"):
        assert "PASS BY EXCEPTION" in project.cli("show", run, "--format", format).out
    assert project.cli("show", run, "--json").json["checks"][0]["rule"] == "release_exception"
    assert project.cli("runs", "--json").json[0]["exception_to"] == "BLOCK"
    assert history(project, run) == [("ended", "BLOCK"), ("exception", "PASS")]
    assert project.cli("baseline", "save", run, "x.run").code == 2
    assert graded(project, bad, "--baseline", "main").json["comparison"]["baseline"] == good


def test_only_a_whole_random_draw_corrects_the_score(project, either_database):
    graded(project, rows("ok", "ok", "ok", "hm"))
    settle_all(project, "pass")
    targeted = review(project, "calibrate", "latest").json
    assert (targeted["targeted"], targeted["corrected"]) == (1, None)
    drawn = review(project, "sample", "latest", "--size", 4).json
    assert review(project, "list").json == []
    assert review(project, "next", "--random", "--by", "ann").json["judge"] is None
    for one in drawn:
        assert project.cli("show", "--json").json["corrected"] is None
        assert submit(project, one["id"], "fail" if one["case"] == "c0" else "pass").json["judge"]
    report = project.cli("show", "--json").json
    assert (report["decision"], report["corrected"]["labels"]) == ("BLOCK", 4)
    assert report["calibrations"]["g"]["table"]["false_pass"] == 1


def test_no_turn_is_given_twice_until_it_expires(project, either_database):
    project.run(rows(*"abc"), evaluators=[MANUAL])
    desks = [Workspace(actor=Actor(f"r{n}", "reviewer")).reviews for n in range(5)]
    with ThreadPoolExecutor(5) as pool:
        turns = list(pool.map(lambda desk: desk.next(), desks))
    assert sorted(one.case for one in turns if one) == ["c0", "c1", "c2"]
    holder, item = next((desk, one) for desk, one in zip(desks, turns, strict=True) if one)
    assert "reserved" in submit(project, item.id, "pass").err
    assert holder.next(minutes=1e-6).id == item.id
    time.sleep(0.01)
    assert review(project, "next", "--by", "ann").json["id"] == item.id


@pytest.mark.parametrize(
    ("check", "later", "code"),
    [
        ("Score(False, 'no')", {}, 0),
        ("Score(output.text == case.metadata['tier'], 'no')", {"tier": "gold"}, 1),
        ("Score(False, os.environ['TOOK'])", {}, 1),
    ],
)
def test_a_pass_carries_over_a_python_evaluator_only_on_what_people_saw(
    project, monkeypatch, check, later, code
):
    head = "import os\nfrom steelyard import Score\ndef grade(case, output):\n"
    project.write("code.py", f"{head}    return {check}")
    monkeypatch.setenv("TOOK", "a little long")
    assert project.run(rows("a", tier="free"), evaluators=[GRADER]).code == 1
    review(project, "add", "latest", "c0")
    assert list(settle_all(project, "pass")[0]["decisions"].values()) == ["PASS"]
    monkeypatch.setenv("TOOK", "far too long")
    assert project.run(rows("a", **{"tier": "free"} | later), evaluators=[GRADER]).code == code


def test_a_verdict_does_not_carry_over_to_other_delivered_files(project):
    def delivering(text):
        reply = f"Output('Done.', details={{'files': {{'a.md': {text!r}}}}})"
        head = "from steelyard.core.values import Output\ndef answer(input):\n"
        project.write("app.py", f"{head}    return {reply}")
        target = {"type": "python", "function": "app.py:answer"}
        return project.run([{"id": "a", "input": "q"}], target=target, evaluators=[MANUAL]).code

    assert delivering("good") == 3
    settle_all(project, "pass")
    assert (delivering("good"), delivering("something else")) == (0, 3)


def test_revising_a_pass_reaches_the_runs_that_carried_it_over(project, either_database):
    first = project.run(rows("a"), evaluators=[MANUAL]).json["run"]
    settle_all(project, "pass")
    carried = project.run(rows("a"), evaluators=[MANUAL]).json["run"]
    other = project.run(rows("a"), evaluators=[{"type": "regex", "pattern": "a"}])
    review(project, "add", first, "c0")
    (receipt,) = settle_all(project, "fail", first)
    assert receipt["decisions"] == {first: "BLOCK", carried: "BLOCK"}
    assert history(project, carried) == [("ended", "PASS"), ("settled", "BLOCK")]
    assert history(project, other.json["run"]) == [("ended", "PASS")]


def test_a_revision_reaches_a_run_however_old_and_in_either_direction(project, monkeypatch):
    monkeypatch.setattr("steelyard.service.reviews.queue.RECENT", 1)
    first = project.run(rows("a"), evaluators=[MANUAL]).json["run"]
    settle_all(project, "pass")
    carried = project.run(rows("a"), evaluators=[MANUAL]).json["run"]
    project.run(rows("b"), evaluators=[MANUAL])
    for verdict, decision in (("fail", "BLOCK"), ("pass", "PASS")):
        item = review(project, "add", first, "c0").json["id"]
        decisions = submit(project, item, verdict).json["decisions"]
        assert decisions == {first: decision, carried: decision}


def test_a_revision_reaches_a_run_whose_baseline_took_the_verdict(project):
    old = graded(project, rows("hm", critical=True)).json["run"]
    settle_all(project, "fail")
    new = graded(project, rows("bad", critical=True), "--baseline", old).json
    assert new["comparison"]["regressed"] == 0
    item = review(project, "add", old, "c0").json["id"]
    assert new["run"] in submit(project, item, "pass").json["decisions"]
    assert project.cli("show", new["run"], "--json").json["comparison"]["regressed"] == 1


ROLES = ("viewer", "reviewer", "editor", "admin")
USES = {
    "find": ("viewer", lambda desk, item: desk.find()),
    "get": ("viewer", lambda desk, item: desk.get(item)),
    "verdicts": ("viewer", lambda desk, item: desk.verdicts()),
    "backlog": ("viewer", lambda desk, item: desk.backlog()),
    "next": ("reviewer", lambda desk, item: desk.next()),
    "release": ("reviewer", lambda desk, item: desk.release(item)),
    "submit": ("reviewer", lambda desk, item: desk.submit(item, "pass", reason="x")),
    "add": ("reviewer", lambda desk, item: desk.add("latest", "c0")),
    "sample": ("reviewer", lambda desk, item: desk.sample("latest")),
    "decide": ("reviewer", lambda desk, item: desk.decide("latest")),
    "calibrate": ("reviewer", lambda desk, item: desk.calibrate("latest")),
    "make_exception": ("editor", lambda d, item: d.make_exception("latest", owner="o", reason="x")),
    "get: by": ("admin", lambda desk, item: desk.get(item, by="bo")),
    "next: by": ("admin", lambda desk, item: desk.next(by="bo")),
    "release: by": ("admin", lambda desk, item: desk.release(item, by="bo")),
    "submit: by": ("admin", lambda desk, item: desk.submit(item, "pass", reason="x", by="bo")),
    "make_exception: by": (
        "admin",
        lambda desk, item: desk.make_exception("latest", owner="o", reason="x", by="bo"),
    ),
}


@pytest.mark.parametrize("name", USES)
def test_the_least_role(project, name):
    graded(project, rows("hm", "hm?", "ok"))
    settled, item = (one.id for one in Workspace().reviews.find())
    Workspace().reviews.submit(settled, "pass", reason="x")
    (least, use), before = USES[name], project.stored()
    for role in ROLES[: ROLES.index(least)]:
        with pytest.raises(Forbidden):
            use(Workspace(actor=Actor("sam", role)).reviews, item)
    assert project.stored() == before
    use(Workspace(actor=Actor("sam", least)).reviews, item)


def test_the_table_has_every_use_case(project):
    public = {name for name in dir(Workspace().reviews) if not name.startswith("_")}
    assert public == {name.partition(":")[0] for name in USES}


def test_roles_and_release_sets(project):
    project.write("held.jsonl", rows("a"))
    assert project.cli("dataset", "import", "held.jsonl", "--name", "held").code == 0
    project.run(dataset="held", evaluators=[MANUAL])
    item = review(project, "list").json[0]["id"]
    viewer, reviewer = (Workspace(actor=Actor("v", r)).reviews for r in ("viewer", "reviewer"))
    for refused in (
        lambda: viewer.next(),
        lambda: viewer.submit(item, "pass", reason="x"),
        lambda: viewer.decide("latest"),
        lambda: reviewer.submit(item, "pass", reason="x", by="ann"),
        lambda: reviewer.make_exception("latest", owner="ann", reason="x"),
    ):
        with pytest.raises(Forbidden):
            refused()
    assert len(reviewer.find()) == 1
    assert project.cli("dataset", "set", "held", "--use", "release").code == 0
    assert (reviewer.find(), reviewer.next()) == ([], None)
    with pytest.raises(Exception, match="no item"):
        reviewer.get(item)
    with pytest.raises(Forbidden):
        reviewer.sample("latest")
    settle_all(project, "pass")
    assert reviewer.verdicts() == []


def test_a_tied_vote_is_queued(project):
    code = "votes = iter([True, False])\ndef grade(case, output): return next(votes)"
    project.write("code.py", code)
    run = project.run(rows("a"), evaluators=[GRADER | {"repeats": 2}]).json["run"]
    (done,) = settle_all(project, "fail")
    assert (done["kind"], done["decisions"]) == ("disagreement", {run: "BLOCK"})
    assert project.export()[0]["failure"] == "other"
