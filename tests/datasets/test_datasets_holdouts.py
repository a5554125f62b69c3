"""A holdout through every door, and what is counted. Whatever must not leak holds `zq`."""

import io
import itertools
import json

import msgspec
import pytest
from servers import serve

from steelyard import BadInput, Evidence, Issue, Score, Workspace
from steelyard.service.access.actors import Actor, Forbidden
from steelyard.service.team.api import Team

SPEC = {
    "name": "gate",
    "dataset": "held",
    "target": {"type": "recorded", "field": "output"},
    "evaluators": ["equals"],
}
OPEN = [{"id": "open", "input": "public", "expected": "x", "output": "x"}]


def held(failing, size=6):
    return [
        {"id": f"zq{n}", "input": f"zq question {n * 111111}", "expected": f"zq answer {n}"}
        | {"output": "zq wrong" if n in failing else f"zq answer {n}", "zq column": "zq value"}
        | {"slice": "billing", "critical": n < 2}
        for n in range(size)
    ]


def finder(case, output):
    issue = Issue(f"{case.id} is off", "major", "facts", [Evidence(case.input)])
    return Score(True, case.input, issues=[issue], files={f"{case.id}.md": case.input})


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("holdouts")
    admin = Workspace(folder / "home", actor=Actor("ada", "admin"))
    admin.datasets.import_(OPEN, "dev")
    admin.datasets.import_(held({1}, 7), "held", use="release", readers=["rita"], note="zq0 is new")
    admin.evaluate(SPEC, label="base")
    admin.approve("base", "zq1 is known")
    admin.datasets.import_(held({0, 1, 3}), "held")
    forbid = {"forbid": ["invalid_output"]}
    admin.evaluate(
        SPEC, label="full", baseline="base", evaluators=["equals", finder], policy=forbid
    )
    admin.evaluate(SPEC, label="plain")
    admin.evaluate(SPEC, label="one", cases=["zq0"])
    admin.evaluate(SPEC, label="dev", dataset="dev")
    admin.evaluate(SPEC, label="against", dataset="dev", baseline="base")
    admin.evaluate(SPEC, label="mixed", dataset=["dev", "held"])
    admin.evaluate(SPEC, label="copy", dataset=held({0, 1, 3}))
    admin.regrade("plain", label="regraded")
    (folder / "out.jsonl").write_text(json.dumps({"id": "zq0", "output": "x"}))
    admin.evaluate(
        SPEC, label="gaps", target={"type": "recorded", "path": str(folder / "out.jsonl")}
    )
    admin.save("base", folder / "saved.gz")
    admin.golden.create("gold", "support")
    admin.groups.add("g", "held")
    return folder


def written(run, format):
    run.write(format, text := io.StringIO())
    return text.getvalue()


def downloaded(workspace):
    workspace.datasets.download("held", "held.csv", file := io.BytesIO())
    return file.getvalue().decode()


def checked_by(value):
    return [{"type": "contains", "value": value}]


TOTALS = {
    **{
        f"report of {label}": lambda w, label=label: w.get(label).report
        for label in ("base", "full", "plain", "against", "mixed", "copy", "regraded", "gaps")
    },
    **{
        format: lambda w, format=format: written(w.get("full"), format)
        for format in ("json", "markdown", "junit", "html")
    },
    "terminal": lambda w: str(w.get("full")),
    "repr": lambda w: repr(w.get("plain")),
    "reasons": lambda w: w.get("full").reasons,
    "approvals": lambda w: w.history("base"),
    "versions": lambda w: w.datasets.history("held"),
    "about": lambda w: w.datasets.get("held@1"),
    "run": lambda w: w.evaluate(SPEC, baseline="base").report,
    "run of a group": lambda w: w.evaluate(SPEC, dataset="group:g").report,
    "regrade": lambda w: w.regrade("plain", evaluators=checked_by("{{ input }}")).report,
    "compare": lambda w: w.compare("base", "plain").report,
    "decide": lambda w: w.decide("plain", {"forbid": ["invalid_output"]}).report,
    "tracked issues": lambda w: w.issues.find(),
}
ERRORS = {
    "a check": lambda w: w.evaluate(SPEC, evaluators=checked_by("{{ metadata.absent }}")),
    "a dry run": lambda w: w.dry_run(SPEC, evaluators=checked_by("{{ context }}")),
    "a regrade": lambda w: w.regrade("plain", evaluators=checked_by("{{ context }}")),
    "a target": lambda w: w.evaluate(SPEC, target={"type": "recorded", "field": "absent"}),
    "group_by": lambda w: w.evaluate(SPEC, group_by="absent"),
    "a near id in a history": lambda w: w.insights.history("zq", experiment="gate"),
    "a near id in labels": lambda w: w.judges.calibrate("plain", [{"id": "zq", "label": "pass"}]),
    "a repeated id": lambda w: w.evaluate(SPEC, dataset=["held@1", "held"]),
    "a near id": lambda w: w.get("full").case("zq"),
    "a near id in the dataset": lambda w: w.datasets.case("held", "zq"),
    "a near id in a subset": lambda w: w.evaluate(SPEC, cases=["zq"]),
    "a near id in an edit": lambda w: w.datasets.edit("held", remove=["zq"]),
    "a near id in a rotation": lambda w: w.holdouts.rotate("held", "dev", cases=["zq"]),
}
CASES = {
    **{
        f"export of {label}": lambda w, label=label: list(w.get(label).cases())
        for label in ("full", "mixed", "copy", "regraded")
    },
    "one case": lambda w: w.get("full").case("zq0"),
    "issues": lambda w: w.get("full").issues(),
    "files": lambda w: list(w.get("full").files()),
    "a sample to label": lambda w: w.judges.sample("plain"),
    "an analysis": lambda w: w.insights.analyze("full"),
    "an analysis by a column": lambda w: w.insights.analyze("mixed", by="zq column"),
    "a case's history": lambda w: w.insights.history("zq0", experiment="gate"),
    "a run's tracked issues": lambda w: w.issues.find("full"),
    "a calibration": lambda w: w.judges.calibrate("plain", [{"id": "zq0", "label": "pass"}]),
    "dataset export": lambda w: list(w.datasets.cases("held")),
    "an old version": lambda w: list(w.datasets.cases("held@1", limit=1)),
    "download": downloaded,
    "dataset case": lambda w: w.datasets.case("held", "zq0"),
    "provenance": lambda w: w.datasets.provenance("held"),
    "diff": lambda w: w.datasets.diff("held"),
    "diff from an open set": lambda w: w.datasets.diff("dev", "held"),
    "a subset": lambda w: w.evaluate(SPEC, cases=["zq0"]).report,
    "a limit": lambda w: w.evaluate(SPEC, limit=1).report,
    "a slice": lambda w: w.evaluate(SPEC, slices=["billing"], sample=5).report,
    "another's subset": lambda w: w.get("one").report,
    "a subset regraded": lambda w: w.regrade("one").report,
    "a subset decided": lambda w: w.decide("one", {}).report,
    "as a baseline": lambda w: w.evaluate(SPEC, dataset="dev", baseline="base").report,
    "as a baseline to compare": lambda w: w.compare("base", "dev").report,
    "as a baseline to regrade": lambda w: w.regrade("dev", baseline="base").report,
}
CHANGES = {
    "promote a dataset": lambda w, _: w.golden.promote("gold", dataset="held"),
    "promote a case": lambda w, _: w.golden.promote("gold", dataset="held", cases=["zq0"]),
    "promote a run": lambda w, _: w.golden.promote("gold", run="full"),
    "recommend a dataset": lambda w, _: w.candidates.recommend("gold", dataset="held"),
    "recommend a run": lambda w, _: w.candidates.recommend("gold", run="full", cases=["zq2"]),
    "approve": lambda w, _: w.approve("plain", "unseen"),
    "import over it": lambda w, _: w.datasets.import_(OPEN, "held"),
    "open it": lambda w, _: w.datasets.configure("held", use="development"),
    "become a reader": lambda w, _: w.datasets.configure("held", readers=["ed"]),
    "rotate": lambda w, _: w.holdouts.rotate("held", "dev", viewed=1),
    "save": lambda w, folder: w.save("base", folder / "mine.gz"),
    "export": lambda w, folder: w.datasets.export("held", folder / "mine.csv"),
}


def of(world, name):
    return Workspace(world / "home", actor=Actor(name, "editor"))


def leaks(value):
    return b"zq" in msgspec.json.encode(value)


@pytest.mark.parametrize("door", TOTALS)
def test_totals_come_without_cases(world, door):
    assert leaks(TOTALS[door](of(world, "rita")))
    assert not leaks(TOTALS[door](of(world, "ed")))


@pytest.mark.parametrize("door", ERRORS)
def test_a_refusal_names_no_case(world, door):
    for name in ("rita", "ed"):
        with pytest.raises(BadInput) as refusal:
            ERRORS[door](of(world, name))
        assert leaks(str(refusal.value)) == (name == "rita")


@pytest.mark.parametrize("door", CASES)
def test_cases_are_refused_and_each_viewing_is_counted(world, door):
    reader = of(world, "rita")
    before = reader.holdouts.usage("held")
    with pytest.raises(Forbidden, match="is a holdout") as refusal:
        CASES[door](of(world, "ed"))
    assert not leaks(str(refusal.value))
    assert reader.holdouts.usage("held").cases_viewed == before.cases_viewed
    assert leaks(CASES[door](reader))
    assert reader.holdouts.usage("held").cases_viewed > before.cases_viewed


@pytest.mark.parametrize("door", CHANGES)
def test_nothing_carries_cases_out(world, door):
    with pytest.raises(Forbidden):
        CHANGES[door](of(world, "ed"), world)
    assert of(world, "ed").datasets.get("gold").version is None


def test_what_is_left_is_the_totals_slices_and_decision(world):
    whole, totals = (of(world, name).get("full").report for name in ("rita", "ed"))
    for field in ("decision", "cases", "pass_rate", "score", "slices", "failures"):
        assert getattr(totals, field) == getattr(whole, field)
    assert [(c.rule, c.decision) for c in totals.checks] == [
        (c.rule, c.decision) for c in whole.checks
    ]
    assert len(totals.comparison.gone) == len(whole.comparison.gone) == 1
    outsider = of(world, "ed")
    assert "one" not in [run.label for run in outsider.runs(limit=None)]
    assert not leaks([outsider.datasets.coverage("held"), outsider.holdouts.usage("held")])
    assert [case.id for case in outsider.get("dev").cases()] == ["open"]
    with pytest.raises(BadInput, match="is not a run's id"):
        outsider.get(world / "saved.gz")


def test_a_new_name_is_not_told_that_its_inputs_are_a_holdouts(tmp_path):
    admin, editor = Workspace(tmp_path), Workspace(tmp_path, actor=Actor("ed", "editor"))
    admin.datasets.import_(held(()), "held", use="release")
    base = admin.evaluate(SPEC, label="main")
    guess = [OPEN[0] | {"input": held(())[0]["input"]}]
    assert editor.evaluate(SPEC, name="guess", dataset=guess, label="main").decision == "PASS"
    assert editor.evaluate(SPEC, name="new", label="main").report.comparison.baseline == base.id


def test_a_small_slice_would_give_its_cases_results(tmp_path):
    admin, viewer = Workspace(tmp_path), Workspace(tmp_path, actor=Actor("vic", "viewer"))
    rows = [row | {"slice": "zq alone"} if row["id"] == "zq3" else row for row in held({3})]
    admin.datasets.import_(rows, "held", use="release")
    base = admin.evaluate(SPEC)
    run = admin.evaluate(SPEC, baseline=base.id, policy={"slices": {"zq alone": 1.0}})
    report = viewer.get(run.id).report
    assert set(report.slices) == set(report.comparison.slices) == {"billing"}
    assert report.decision == "BLOCK" and not leaks(report.reasons)
    assert set(viewer.insights.trend("gate").points[-1].slices) == {"billing"}


def test_nor_does_a_small_slice_show_when_many_trials_find_that_it_fell(tmp_path):
    admin, viewer = Workspace(tmp_path), Workspace(tmp_path, actor=Actor("vic", "viewer"))
    rows = [row | {"slice": "zq alone"} if row["id"] == "zq3" else row for row in held(())]
    admin.datasets.import_(rows, "held", use="release")
    answers = {row["input"]: row["expected"] for row in rows}
    spec = SPEC | {"target": lambda input: answers[input], "trials": 12}
    base = admin.evaluate(spec)
    answers[rows[3]["input"]] = "no"
    run = admin.evaluate(spec, baseline=base.id)
    assert leaks(run.reasons) and leaks(admin.insights.trend("gate").alerts)
    assert not leaks(viewer.get(run.id).report) and not leaks(viewer.insights.trend("gate"))


def test_figures_across_runs_name_no_case(world):
    outsider = of(world, "ed")
    trend = outsider.insights.trend("gate")
    assert trend.points
    assert not leaks([trend, outsider.insights.alerts("gate"), outsider.get("plain").report])
    assert not leaks(outsider.insights.history("open", experiment="gate"))


def test_a_closed_page_does_not_point_to_the_export(world):
    page = written(of(world, "ed").get("full"), "html")
    assert "The 6 cases are withheld." in page
    assert "steelyard export" not in page


def test_consistency_gives_the_figures_that_it_paid_for_and_refuses_a_part_unpaid(world):
    replies = itertools.cycle(["zq answer 0", "zq answer 1", "zq answer 2", "no", "no"])
    with serve(lambda request: next(replies)) as server:
        Team(Workspace(world / "home").location).addresses.allow(server.url)
        target = {"type": "http", "url": server.url, "body": {"q": "{{ input }}"}}
        spec, judges = SPEC | {"target": target, "concurrency": 1}, of(world, "ed").judges
        with pytest.raises(Forbidden, match="is a holdout"):
            judges.consistency(spec, sample=2)
        assert not server.requests
        figures = judges.consistency(spec)
        assert (figures.valid, len(server.requests)) == (True, 18)
        assert figures.consistency < 10
        assert not leaks(figures)
        assert leaks(of(world, "rita").judges.consistency(spec))


@pytest.mark.usefixtures("either_database")
def test_counting_overlap_and_rotation(project):
    def holdout(*args):
        return project.cli("holdout", *args, "--json").json

    admin, outsider = Workspace(), Workspace(actor=Actor("ed", "editor"))
    admin.datasets.import_(held({0}), "held", use="release")
    outsider.evaluate(SPEC)
    outsider.get("latest")
    usage = holdout("usage", "held")
    assert [usage[key] for key in ("runs", "totals_viewed", "exposed")] == [1, 1, 0]
    project.cli("show")  # its highlights name the failing case
    assert holdout("usage", "held")["exposed"] == 1

    near = [{"id": "mine", "input": "ZQ question 333333?"}, *OPEN]
    (warning,) = outsider.datasets.import_(near, "dev").notes
    assert 'shares 1 case, exactly or nearly, with the holdout "held"' in warning
    assert [(one.cases, one.pairs) for one in outsider.holdouts.overlap("dev")] == [(1, None)]

    moved = holdout("rotate", "held", "--into", "dev", "--viewed", 1, "--overlapping")
    assert (moved["release"]["removed"], moved["development"]["added"]) == (2, 2)
    assert [case.id for case in outsider.datasets.cases("dev")] == ["mine", "open", "zq0", "zq3"]
    assert outsider.datasets.provenance("dev")[-1].source == "held@1"
    assert holdout("overlap", "held") == [] and holdout("usage", "held")["exposed"] == 0

    project.cli("dataset", "export", "held")
    assert "no cases" in project.cli("holdout", "rotate", "held", "--into", "x", "--viewed", 1).err
    assert [one.name for one in admin.datasets.all()] == ["dev", "held"]


def test_earlier_runs_close_and_open_with_their_dataset(project):
    admin, outsider = Workspace(), Workspace(actor=Actor("ed", "editor"))
    admin.datasets.import_(held({0}), "held")
    outsider.evaluate(SPEC)
    for use in ("release", "development"):
        admin.datasets.configure("held", use=use)
        assert leaks(outsider.get("latest").report) == (use == "development")
