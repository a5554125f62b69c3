"""The command line and the Python API against a server."""

import asyncio
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from steelyard import Actor, BadInput, Forbidden, NotFound, StoreError, Workspace, evaluate
from steelyard.remote import connection
from tests.server.test_rest import BIG, experiment, rows

APP = """
import os, pathlib
def answer(input):
    with open("calls", "a") as calls:
        calls.write(f"{input}\\n")
    if os.path.exists(f"cut-off-{input}"):
        from steelyard import Stop
        raise Stop("the quota is spent")
    return "no" if str(input) in os.environ.get("WRONG", "").split() else "yes"
"""
LIVE = {"type": "python", "function": "app.py:answer"}
MARKER = "zebra-held-out"


@pytest.fixture(scope="module")
def working(site):
    site.start_worker()


@pytest.fixture
def team(site, working, project, monkeypatch):
    """A project on the server, which the command line uses as an editor."""
    team = site.project()
    monkeypatch.setenv("STEELYARD_URL", site.url)
    monkeypatch.setenv("STEELYARD_PROJECT", team.name)
    monkeypatch.setenv("STEELYARD_TOKEN", team.token("editor"))
    monkeypatch.setattr(connection, "PAUSES", (0,))
    project.write("app.py", APP)
    return team


def calls(project):
    found = (project.folder / "calls").read_text().split()
    (project.folder / "calls").write_text("")
    return found


def critical(count=4):
    return [row | {"critical": True} for row in rows(count)]


def test_a_local_target_runs_on_the_teams_dataset_against_the_teams_baseline(
    team, project, monkeypatch
):
    team.workspace.datasets.import_(critical(), "support")
    first = project.run(None, "--label", "main", dataset="support", target=LIVE)
    monkeypatch.setenv("WRONG", "2")
    options = ("--label", "main", "--baseline", "main", "--markdown", "r.md", "--html", "r.html")
    second = project.run(None, *options, dataset="support", target=LIVE)

    assert (first.code, second.code) == (0, 1)
    assert second.json["comparison"]["critical_regressions"] == ["c2"]
    assert calls(project).count("2") > 2  # it was confirmed, here
    assert "c2" in (project.folder / "r.html").read_text()
    assert not (project.folder / ".steelyard").exists()
    stored = team.workspace.get("latest")
    assert (stored.id, stored.decision) == (second.json["run"], "BLOCK")
    assert stored.reasons == second.json["reasons"]
    assert stored.manifest.facts["(dataset)"]["bound"][0]["name"] == "support"
    assert "uploaded by editor" in team.workspace.history(stored)[0].note
    assert team.workspace.get("main").id == first.json["run"]  # the held run took no label
    assert [one["outcome"] for one in project.export()] == ["pass", "pass", "fail", "pass"]

    assert project.cli("baseline", "approve", "latest", "--reason", "known").code == 0
    third = project.run(None, "--baseline", "main", dataset="support", target=LIVE)
    assert (third.code, third.json["comparison"]["baseline"]) == (0, stored.id)


def test_the_decision_is_that_of_a_run_on_the_server_itself(team, project):
    """With a group, a changed evaluator, and a verdict that only the server knows."""
    own = team.workspace
    own.datasets.import_(rows(6, wrong=[1]), "support")
    own.groups.add("all", "support")
    given = experiment("group:all")
    old = own.evaluate(given, label="main")
    own.reviews.submit(own.reviews.add(old, "c1").id, "pass", reason="Fine as it is.")
    assert evaluate(given).decision == "PASS"

    changed = given | {"evaluators": ["equals", {"type": "contains", "value": "e"}]}
    here, there = evaluate(changed, baseline="main"), own.evaluate(changed, baseline="main")
    for field in ("decision", "reasons", "cases", "comparison", "evaluators", "scope"):
        assert getattr(here.report, field) == getattr(there.report, field)
    assert here.report.comparison.unchanged_fail == 1
    graded = [run.case("c1").outcome for run in (Workspace().get(old), here.as_judged())]
    assert graded == ["pass", "fail"]
    steady = Workspace().judges.consistency(given | {"target": LIVE}, trials=2)
    assert (steady.consistency, own.get(steady.run).report.cases.total) == (10, 6)
    assert evaluate(given, limit=2).report.scope == "smoke"
    assert asyncio.run(Workspace().aevaluate(given)).decision == "PASS"


def test_early_stopping_and_a_judges_recheck_are_replayed_on_the_server(team):
    def judge(case, output):
        asked.append(case.id)
        return output.value == "yes"

    asked, policy = [], {"tolerance": 0.1}
    evaluators = [{"type": "python", "function": judge, "repeats": 2}]
    given = experiment(rows(300), evaluators=evaluators, policy=policy, early_stop=True)
    old = evaluate(given, target=lambda input: "yes", label="main")
    asked.clear()
    new = evaluate(given, target=lambda input: "no", baseline="main")
    assert new.decision == "BLOCK" and new.report.not_run > 200
    assert len(asked) < 2 * 300 + 100  # it is free, so it has judged the baseline again
    alone = Workspace("alone")
    alone.evaluate(given, target=lambda input: "yes", label="main")
    same = alone.evaluate(given, target=lambda input: "no", baseline="main").report
    assert (new.report.comparison.attribution, new.report.comparison.baseline) == (
        same.comparison.attribution,
        old.id,
    )
    regraded = Workspace().regrade(old, evaluators=["equals"])
    assert (regraded.decision, regraded.report.policy.tolerance) == ("PASS", 0.1)


def test_an_invalid_run_is_resumed_from_the_server(team, project):
    project.write("cut-off-2", "")
    stopped = project.run(rows(4), "--label", "main", target=LIVE, concurrency=1, trials=1)
    assert stopped.code == 4 and calls(project) == ["0", "1", "2"]
    (project.folder / "cut-off-2").unlink()
    done = project.run(None, "--resume", target=LIVE, concurrency=1, trials=1)
    assert (done.code, done.json["run"], calls(project)) == (0, stopped.json["run"], ["2", "3"])
    assert [(one.label, one.decision) for one in team.workspace.runs()] == [("main", "PASS")]


def test_a_run_that_could_not_be_uploaded_is_kept_and_held_to_its_code(team, project, monkeypatch):
    def demoting(input):
        team.site.team.projects.grant(team.name, "editor", "viewer")
        seen.append(input)
        return "yes"

    target = {"type": "python", "function": demoting, "version": "1"}
    seen, given = [], experiment(target=target, concurrency=1)
    with pytest.raises(StoreError, match=r"was not uploaded.*--resume"):
        evaluate(given)
    team.token("editor")
    with pytest.raises(BadInput, match="the target changed"):
        evaluate(given | {"target": LIVE}, resume=True)
    assert evaluate(given, resume=True).decision == "PASS" and seen == [0, 1, 2]
    assert len(team.workspace.runs()) == 1 and not (project.folder / ".steelyard").exists()


def test_a_release_set_stays_on_the_server(team, project):
    held = [row | {"input": MARKER, "id": f"{MARKER}{row['id']}"} for row in rows(wrong=[0])]
    team.workspace.datasets.import_(held, "final", use="release")
    team.workspace.evaluate(experiment("final"), label="main")
    for refused in (project.run(dataset="final"), project.run(rows(), "--baseline", "main")):
        assert refused.code == 2 and "--on-server" in refused.err
    assert not (project.folder / ".steelyard").exists()

    ran = project.run(None, "--on-server", "--html", "r.html", dataset="final")
    assert (ran.code, ran.json["cases"]["failed"]) == (1, 1)
    assert MARKER not in ran.out + ran.err + (project.folder / "r.html").read_text()
    assert project.cli("export", "latest").code == 2


def test_on_the_server_cases_go_along_and_other_files_are_refused(team, project, monkeypatch):
    monkeypatch.setenv("STEELYARD_TOKEN", team.token("administrator"))
    assert project.run(rows(wrong=[0]), "--on-server").json["cases"]["failed"] == 1
    refused = project.run(None, "--on-server", target=LIVE)
    assert refused.code == 2 and "app.py:answer is on this machine" in refused.err
    with pytest.raises(BadInput, match="Python object"):
        Workspace().on_server(experiment(target=lambda input: input))


def test_an_interrupt_cancels_the_job_and_gives_no_pass(team):
    class Impatient:
        def begin(self, what, cases):
            raise KeyboardInterrupt

    with socket.create_server(("127.0.0.1", 0)) as silent:
        team.site.team.addresses.allow(url := f"http://127.0.0.1:{silent.getsockname()[1]}")
        target = {"type": "http", "url": url, "body": {"q": "{{ input }}"}}
        run = Workspace().on_server(experiment(target=target), progress=Impatient())
    assert (run.decision, team.workspace.jobs.find()[0].state) == ("INVALID", "cancelled")


def test_stored_parts_are_fetched(team, project):
    team.workspace.library.save("evaluator", "polite", {"type": "contains", "value": "y"})
    ran = project.run(rows(), target=LIVE, evaluators=["equals", {"use": "polite"}])
    assert list(ran.json["evaluators"]) == ["equals", "polite"]
    team.workspace.datasets.import_(rows(), "support")
    team.workspace.library.save("experiment", "nightly", experiment("support"))
    assert evaluate({"use": "nightly"}, target=lambda input: "no").report.cases.failed == 3


def test_named_files_are_this_machines(team, project):
    project.write("up.csv", f"id,Question,expected,output\na/1,{BIG},yes,yes\n..,two,yes,no\n")
    steps = [
        ("dataset", "import", "up.csv", "--name", "d", "--column", "input=Question"),
        ("dataset", "export", "d", "--out", "down.jsonl"),
        ("dataset", "import", "down.jsonl", "--name", "copy"),
    ]
    for step in steps:
        assert project.cli(*step).code == 0, step
    first, second = (team.workspace.datasets.get(name).version.hash for name in ("d", "copy"))
    assert first == second and team.workspace.datasets.provenance("d")[0].source == "up.csv"

    old = project.run(None, "--label", "release/1", dataset="d").json["run"]
    project.write("labels.csv", "id,label\na/1,pass\n..,pass\n")
    project.write("policy.yaml", "pass_rate: 0.5")
    labelled = project.cli("calibrate", "release/1", "--labels", "labels.csv", "--json")
    assert labelled.json["false_fail"]["value"] == 0.5
    assert project.cli("sample", old, "--out", "sample.csv").code == 0
    assert "output_hash" in (project.folder / "sample.csv").read_text()
    assert project.cli("decide", old, "policy.yaml").code == 0
    assert project.cli("show", old, "--case", "..", "--json").json["outcome"] == "fail"
    assert project.cli("baseline", "save", old, "base.run").code == 0

    project.experiment(dataset="d", evaluators=[{"type": "regex", "pattern": "."}])
    new = project.cli("regrade", old, "experiment.yaml", "--json")
    assert (new.code, new.json["manifest"]["regraded_from"]) == (0, old)
    compared = project.run(None, "--baseline", "base.run", dataset="d")
    assert compared.json["comparison"]["baseline"] == old
    again = project.cli("compare", old, project.run(dataset="d").json["run"], "--json")
    assert (again.code, again.json["comparison"]["baseline"]) == (0, old)
    assert project.cli("compare", old, old).code == 2
    assert not (project.folder / ".steelyard").exists()


def test_a_saved_run_from_elsewhere_is_a_baseline(team, project, tmp_path):
    alone = Workspace(tmp_path / "alone")
    alone.save(old := alone.evaluate(experiment(), label="main"), "base.run")
    ran = project.run(rows(), "--baseline", "base.run")
    assert ran.json["comparison"]["baseline"] == old.id
    assert [one.label for one in team.workspace.runs()] == [None, None]


READING = """
runs; show; show latest --history; show latest --format junit; files latest; issues latest;
analyze latest; trend; history c1; dataset list; dataset show d; dataset history d;
dataset export d; dataset provenance d; dataset coverage d; dataset diff d; group list;
golden list; candidate list; issue list; rule list; review list; review verdicts; rubric list;
rubric flags; taxonomy list; taxonomy count latest; export latest; show nope; dataset show nope;
holdout usage d; run experiment.yaml --dry-run
"""


def test_commands_print_what_they_would_on_the_servers_machine(team, project, monkeypatch):
    for count in (2, 3):
        team.workspace.datasets.import_(rows(count, wrong=[1]), "d")
    monkeypatch.setenv("STEELYARD_TOKEN", team.token("administrator"))
    project.run(dataset="d")
    commands = [line.split() for line in READING.split(";")]
    remote = [project.cli(*command) for command in commands]
    monkeypatch.delenv("STEELYARD_URL")
    monkeypatch.setenv("STEELYARD_HOME", str(team.site.location.root))
    for command, there in zip(commands, remote, strict=True):
        assert there == project.cli(*command), command
    assert sum(one.code == 0 for one in remote) >= len(commands) - 3


def test_refusals_are_the_same_exceptions(team, project, monkeypatch):
    with pytest.raises(NotFound):
        Workspace().datasets.get("nope")
    with pytest.raises(BadInput, match="names a server"):
        _ = Workspace().location
    with pytest.raises(BadInput, match="the token says who acts"):
        Workspace(actor=Actor("rita", "viewer"))
    with pytest.raises(NotFound):
        Workspace(project="another").runs()
    with pytest.raises(Forbidden, match="viewer"):
        Workspace(token=team.token("viewer")).evaluate(experiment(target=LIVE))
    assert not (project.folder / "calls").exists()
    for command in (("backup", "all.tar"), ("user", "list"), ("project", "list")):
        assert "own machine" in project.cli(*command).err
    assert not (project.folder / ".steelyard").exists()
    for token in ("wrong-token-123", "", "wrong\ntoken-123"):
        monkeypatch.setenv("STEELYARD_TOKEN", token)
        refused = project.cli("runs")
        assert refused.code == 2 and "STEELYARD_TOKEN" in refused.err and "123" not in refused.err


def test_the_token_is_in_no_run(team, project):
    token = team.token("editor")
    run = evaluate(experiment(target=lambda input: token))
    assert run.decision == "BLOCK" and token not in str(list(team.workspace.get(run.id).cases()))


def test_an_unreachable_server_is_exit_4(team, project, monkeypatch):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))  # and never listens
        monkeypatch.setenv("STEELYARD_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        for refused in (project.run(rows()), project.cli("runs")):
            assert refused.code == 4 and "cannot be used" in refused.err
    assert not (project.folder / ".steelyard").exists()


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (b"307 Moved\r\nLocation: /elsewhere\r\n\r\n", 2),
        (b"200 OK\r\n\r\n<html>Sign in</html>", 4),
        (b"404 Not Found\r\n\r\n<html>", 4),
        (b"200 OK\r\nContent-Length: 900\r\n\r\n", 4),
        (b"200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", 4),
    ],
)
def test_something_else_at_that_address(team, project, monkeypatch, reply, code):
    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.wfile.write(b"HTTP/1.1 " + reply)

    asked = []
    with HTTPServer(("127.0.0.1", 0), Other) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("STEELYARD_URL", f"http://127.0.0.1:{server.server_port}")
        refused = project.cli("runs")
        server.shutdown()
    assert refused.code == code and all(path.startswith("/api/runs") for path in asked)


def test_under_ci_the_terminal_and_markdown_quote_no_case(project, monkeypatch):
    project.experiment([rows()[0] | {"output": MARKER}])
    monkeypatch.setenv("CI", "true")
    for options, quoted in (((), False), (("--case-text",), True)):
        ran = project.cli("run", "experiment.yaml", "--markdown", "r.md", *options)
        written = (project.folder / "r.md").read_text()
        assert (ran.code, MARKER in ran.out, MARKER in written) == (1, quoted, quoted)


def test_a_label_alone_is_gated_against_the_servers_with_as_many_trials_as_it_takes(
    team, project, monkeypatch
):
    project.write("app.py", APP.replace('else "yes"', 'else f"yes {os.urandom(4).hex()}"'))
    cases = [row | {"critical": number == 0} for number, row in enumerate(rows(12))]
    spec = {"target": LIVE, "evaluators": [{"type": "contains", "value": "yes"}]}
    first = project.run(cases, "--label", "main", **spec).json
    assert (first["decision"], len(calls(project))) == ("PASS", 20 + 11 * 3)
    assert project.run(None, "--baseline", "main", **spec).code == 0
    assert len(calls(project)) == 3 + 11

    monkeypatch.setenv("WRONG", "1 2")
    worse = project.run(None, "--label", "main", **spec).json
    assert (worse["decision"], worse["comparison"]["baseline"]) == ("BLOCK", first["run"])
    stored = team.workspace.get(worse["run"])
    assert (stored.reasons, stored.report.trials.least) == (worse["reasons"], 5)
    assert stored.report.trials.reasons == worse["trials"]["reasons"] != []
    assert team.workspace.get("main").id == first["run"]
    for how in ("--label", "--label", "--baseline"):
        renamed = project.run(None, how, "main", name="renamed", **spec).json
        assert (renamed["decision"], renamed["comparison"]["baseline"]) == ("BLOCK", first["run"])
        assert "a former name" in " ".join(renamed["notes"])

    monkeypatch.delenv("WRONG")
    mended = project.run(None, "--label", "main", **spec).json
    assert (mended["decision"], team.workspace.get("main").id) == ("PASS", mended["run"])


def test_a_file_that_is_run_on_the_server_keeps_its_label_under_a_new_name(team, project):
    options = ("--label", "main", "--on-server")
    first = project.run(rows(9), *options, name="old").json["run"]
    broken = [row | {"output": "no"} for row in rows(10)]
    edits = {"evaluators": ["contains"], "policy": {"pass_rate": 0}}
    renamed = project.run(broken, *options, name="new", **edits).json
    assert (renamed["decision"], renamed["comparison"]["baseline"]) == ("BLOCK", first)


def test_a_stored_experiment_that_is_run_here_has_its_approved_baseline(team):
    team.workspace.library.save("experiment", "bot", experiment() | {"name": "bot"})
    first = evaluate({"use": "bot"})
    assert first.report.comparison is None
    team.workspace.approve(first.id, "Released.")
    assert evaluate({"use": "bot"}).report.comparison.baseline == first.id
