"""People's verdicts reach a scenario's own checks, tables and files."""

import shutil
from importlib.metadata import EntryPoint, EntryPoints, distribution

import pytest
from knowledge_bases import PAGE, Docs, layers

from steelyard import Check, Conclusion, Scenario, Workspace
from steelyard.spec import registry
from tests.reviews.test_review import rows
from tests.transfers.test_remote_uploads import packed, upload

NODE = "api/refunds.md"


def grade(workspace, run, case, evaluator, verdict=None, score=None):
    item = workspace.reviews.add(run, case, evaluator=evaluator)
    said = workspace.reviews.submit(item.id, verdict, scores=score, reason="I read it.")
    return said.decisions[run]


def test_a_page_that_a_person_fails_holds_its_layer(project, either_database):
    docs, workspace = Docs(project), Workspace()
    first = docs.run()
    assert first.code == 0
    run = first.json["run"]
    assert grade(workspace, run, NODE, "content", score=8) == "REVIEW"
    assert docs.run().code == 3
    shutil.rmtree(project.folder / "docs")  # the run is decided on what it stored
    assert grade(workspace, run, NODE, "content", score=0) == "BLOCK"
    shown = project.cli("show", run, "--json")
    assert (layers(shown)["api"]["Verdict"], layers(shown)["api"]["Content"]) == ("FAIL", "0.00")
    assert set(first.json["notes"]) <= set(shown.json["notes"])
    assert "FAIL" in docs.reports()["api.md"] and "I read it." in docs.reports()["api.md"]
    assert grade(workspace, run, NODE, "content", score=10) == "PASS"
    assert project.cli("show", run, "--json").json["tables"] == first.json["tables"]


def test_a_false_issue_that_a_person_passes_holds_nothing(project):
    docs = Docs(project)
    docs.write({f"docs/{NODE}": PAGE.replace("order, share", "order, part")})
    held = docs.run()
    assert held.code in (1, 3)
    assert grade(Workspace(), held.json["run"], NODE, "content", score=10) == "PASS"
    assert docs.run().code == 0


def test_a_review_keeps_the_checks_that_no_grade_bears_on(project):
    docs = Docs(project)
    docs.write({f"docs/{NODE}": "# Refunds\n\nAsk us.\n"})
    held = docs.run(manifest={"layers": ["api", "guides"]})
    assert len(held.json["checks"]) == 2
    assert grade(Workspace(), held.json["run"], NODE, "format", score=9) == "BLOCK"
    assert project.cli("show", "latest", "--json").json["checks"] == held.json["checks"]


def test_a_server_applies_its_own_verdicts_to_an_uploaded_scenario(project):
    docs, here, server = Docs(project), Workspace(), Workspace(project="team")

    def send(run):
        return upload(server, packed(here, here.get(run)))

    first = send(docs.run().json["run"])
    assert (first.decision, grade(server, first.id, NODE, "content", score=0)) == ("PASS", "BLOCK")
    assert send(docs.run().json["run"]).decision == "BLOCK"


@pytest.mark.needs("bwrap")
def test_the_gain_of_a_skill_follows_a_verdict(project):
    project.cli("init", "skill")
    run = project.cli("run", "experiment.yaml", "--json").json
    workspace, name = Workspace(), next(iter(run["evaluators"]))
    grade(workspace, run["run"], "just-adult", name, "fail")
    assert workspace.get(run["run"]).report.tables[0].rows[0][:2] == ["Trials passed", "7 of 8"]


class Strict(Scenario):
    """An outside scenario whose conclusion needs what `prepare` read."""

    def prepare(self, host):
        self.most = int((host.folder / "most.txt").read_text())

    def experiment(self):
        return {"evaluators": [{"type": "regex", "pattern": "."}], "policy": {"pass_rate": 0}}

    def conclude(self, cases):
        failed = sum(case.outcome == "fail" for case in cases)
        return Conclusion(checks=[Check("few", "BLOCK", "Too many fail.")] * (failed > self.most))


def test_an_outside_scenario_is_prepared_again_or_else_holds_the_run(project, monkeypatch):
    point = EntryPoint("strict", f"{__name__}:Strict", "steelyard.scenarios")
    installed = EntryPoints([*distribution("steelyard").entry_points, point])
    monkeypatch.setattr(registry, "_installed", lambda: installed)
    project.write("most.txt", "1")
    workspace = Workspace()
    spec = {"scenario": "strict", "dataset": rows("a", "b"), "target": "recorded"}
    project.write("experiment.yaml", spec)
    run = project.cli("run", "experiment.yaml", "--json").json["run"]
    assert grade(workspace, run, "c0", "regex", "fail") == "PASS"
    assert grade(workspace, run, "c1", "regex", "fail") == "BLOCK"
    assert grade(workspace, run, "c1", "regex", "pass") == "PASS"
    (project.folder / "most.txt").unlink()
    assert grade(workspace, run, "c1", "regex", "fail") == "REVIEW"
