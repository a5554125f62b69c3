"""A case's gravest finding is its primary one, and filters and counts see all of them."""

import pytest
from runs import python

from steelyard import Workspace

GRAVEST, LESSER = "critical_policy_failure", "missing_required_fact"
NAMED = "tool_calls: it called a forbidden tool: delete_account"
AGENT = """
from steelyard import Output
from steelyard.core.values import ToolCall

def f(input):
    rogue = input == "rogue" and count(input) in TURNS
    tools = [ToolCall("delete_account" if rogue else "look_up", {})]
    return Output("refund" if input == "good" else "hm", tool_calls=tools)
"""
CASES = [{"id": id, "input": id} for id in ("good", "vague", "rogue")]
FACT = {"type": "contains", "value": "refund", "failure": LESSER}
TOOLS = {"type": "tool_calls", "forbidden": ["delete_account"]}


def run(project, turns=(0, 1, 2), **spec):
    target = python(project, "agent", AGENT.replace("TURNS", str(list(turns))))
    spec = {"evaluators": [FACT, TOOLS], "trials": 3, "concurrency": 1} | spec
    return project.run(CASES, target=target, **spec)


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"turns": [2]},
        {"evaluators": [FACT, TOOLS | {"required": False}]},
        {"evaluators": [FACT, TOOLS | {"failure": "invalid_output"}]},
        {"evaluators": [FACT], "scenario": {"type": "agent", "tools": {"forbidden": "delete_*"}}},
    ],
    ids=["every trial", "the last trial", "optional", "a class of its own", "the agent scenario"],
)
def test_a_forbidden_tool_is_the_primary_finding_and_is_named(project, spec):
    assert run(project, **spec).json["failures"] == {LESSER: 2, GRAVEST: 1}
    good, vague, rogue = project.export()
    assert (good["failures"], vague["failures"]) == ([], [LESSER])
    assert (rogue["failure"], rogue["failures"]) == (GRAVEST, [GRAVEST, LESSER])
    assert rogue["reason"] == NAMED


def test_the_gravest_of_an_evaluators_repeats_stands(project):
    source = f"""
    def f(case, output):
        grave = count(case.id) == 2
        return Score(False, "leaks" if grave else "vague", "{GRAVEST}" if grave else "{LESSER}")
    """
    check = python(project, "check", source, repeats=3) | {"name": "check"}
    project.run([{"id": "a", "input": "q", "output": "x"}], evaluators=[check], concurrency=1)
    (case,) = project.export()
    assert (case["failure"], case["reason"]) == (GRAVEST, "check: leaks")


def test_every_report_names_the_tool_and_the_other_findings(project):
    run(project, turns=[2])
    for format in ("terminal", "markdown", "html", "junit"):
        shown = project.cli("show", "--format", format).out.replace("\\_", "_")
        said = " ".join(shown.split())
        assert f"fail ({GRAVEST}, also {LESSER}" in said, format
        assert "forbidden tool: delete_account" in said, format


def test_buckets_and_clusters_see_them(project):
    id = run(project).json["run"]
    found = Workspace().insights.analyze(id, buckets=[{"name": "Vague", "failure": LESSER}])
    assert found.buckets["Vague"] == 2
    assert [one.cases for one in found.clusters if "forbidden tool" in one.name] == [["rogue"]]


def test_rest_and_pages_filter_by_any_finding(project, site):
    run(project, turns=[2])
    (project.folder / "agent.log").unlink()
    team = site.project()
    id, client = team.workspace.evaluate(project.folder / "experiment.yaml").id, team.client()
    for name, ids in {LESSER: {"vague", "rogue"}, GRAVEST: {"rogue"}}.items():
        found = client.get(f"/api/runs/{id}/cases", params={"failure": name}).json()
        assert {one["id"] for one in found["cases"]} == ids
        assert found["facets"]["failure"] == {LESSER: 2, GRAVEST: 1}
    listed = client.get(f"{team.url}/runs/{id}/cases", params={"failure": LESSER}).text
    assert f"{LESSER} (2)" in listed and "delete_account" in listed
    shown = client.get(f"{team.url}/runs/{id}/case", params={"id": "rogue"}).text
    assert f"Other failure classes: <code>{LESSER}</code>" in shown
    assert "Trial 3" in shown.partition('class="trial" open')[2][:100]
