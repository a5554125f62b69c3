"""`steelyard mcp`, driven by the official client."""

import asyncio
import json
import os
import sys

import pytest

from steelyard import Workspace

APP = """
import os, subprocess
from steelyard import Output, Step, Trace

print("the application is loading")
ORDERS = {"A1": "shipped", "A2": "lost", "A3": "packed"}

def answer(input):
    print("{not a message of the protocol", end="")
    os.write(1, b"nor is this\\n")
    subprocess.run(["echo", "nor this"])
    order = input.split()[-1]ORDER
    status = ORDERS.get(order)
    error = None if status else f"no order {order}"
    step = Step("tool", "find_order", input={"order": order}, output=status, error=error)
    return Output(status or "Sorry.", trace=Trace([step]))
"""
CASES = [
    {"id": f"order-{n}", "input": f"Where is A{n}", "expected": status, "critical": n == 2}
    for n, status in enumerate(["shipped", "lost", "packed"], 1)
]
SECRET = [{"id": "hidden-id", "input": "hidden-input", "expected": "x", "output": "hidden-output"}]
HELD = [*SECRET, {"input": "hidden-too", "expected": "x", "output": "x"}]


class Agent:
    def __init__(self, client):
        self.client, self.heard = client, []

    async def __call__(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        self.heard.append(text := result.content[0].text)
        assert not result.is_error, text
        assert result.structured_content == json.loads(text)
        return result.structured_content

    async def refused(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result
        self.heard.append(text := result.content[0].text)
        return text


def converse(server, conversation):
    from mcp import Client  # not above, or each process that collects this would take a second

    faults = []

    async def note(message):
        faults.extend([message] if isinstance(message, Exception) else [])

    async def main():
        async with Client(server, message_handler=note) as client:
            await conversation(agent := Agent(client))
            return agent

    agent = asyncio.run(main())
    assert faults == []
    return agent


def process(project, **variables):
    from mcp import StdioServerParameters

    arguments = ["-m", "steelyard", "mcp", "--dir", str(project.folder)]
    env = {**os.environ, **variables}
    return StdioServerParameters(command=sys.executable, args=arguments, env=env, cwd="/")


def in_process(**where):
    from steelyard.cli.mcp_server.server import build

    return build(Workspace(**where, holdouts=False))


def test_from_a_broken_run_to_its_cause_and_its_fix(project):
    project.write("app.py", APP.replace("]ORDER", "]"))
    target = {"type": "python", "function": "app.py:answer"}
    main = project.run(CASES, "--label", "main", target=target, trials=1).json["run"]
    project.write("app.py", APP.replace("]ORDER", "].lower()"))

    async def conversation(agent):
        tools = (await agent.client.list_tools()).tools
        assert {tool.name: sorted(tool.input_schema["properties"]) for tool in tools} == {
            "check_experiment": ["baseline", "file", "variant"],
            "run_experiment": [
                *["baseline", "cache", "cases", "file", "limit", "on_server", "variant"]
            ],
            "compare_runs": ["baseline", "candidate"],
            "list_runs": ["experiment", "label", "limit"],
            "get_decision": ["run"],
            "list_regressions": ["against", "limit", "offset", "run", "show"],
            "get_case": ["against", "characters", "id", "run", "trial"],
        }
        same = {"file": "experiment.yaml", "baseline": "main"}
        assert (await agent("check_experiment", **same))["paid_calls"]["target"]["least"] == 3

        broken = await agent("run_experiment", **same)
        assert (broken["decision"], broken["comparison"]["regressed"]) == ("BLOCK", 3)
        assert await agent("get_decision") == broken
        listed = await agent("list_regressions", limit=1)
        (worst,) = listed["cases"]
        assert (listed["total"], worst["id"], worst["baseline_output"]) == (3, "order-2", "lost")
        case = await agent("get_case", id=worst["id"])
        (now,), (before,) = (case[side]["trace"]["steps"] for side in ("trial", "baseline_trial"))
        assert (now["input"], now["error"]) == ({"order": "a2"}, "no order a2")
        assert before["input"] == {"order": "A2"}

        project.write("app.py", APP.replace("]ORDER", "].upper()"))
        fixed = await agent("run_experiment", **same)
        assert (fixed["decision"], fixed["scope"]) == ("PASS", "full")
        compared = await agent("compare_runs", baseline=broken["run"], candidate=fixed["run"])
        assert compared["comparison"]["improved"] == 3
        improved = await agent("list_regressions", show="improved", against=broken["run"][:6])
        assert len(improved["cases"]) == 3
        assert [one["run"] for one in (await agent("list_runs", label="main"))["runs"]] == [main]

    converse(process(project), conversation)


def test_it_cannot_talk_a_change_through_the_gate(project):
    good = [{"id": n, "input": n, "expected": "a", "output": "a", "critical": True} for n in "xy"]
    main = project.run(good, "--label", "main").json["run"]
    bad = [good[0] | {"output": "b"}, good[1]]
    held = project.run(bad, "--label", "main").json
    assert held["decision"] == "BLOCK"
    project.cli("baseline", "save", main, "main.run")

    async def conversation(agent):
        own = await agent("run_experiment", file="experiment.yaml", label="main")
        assert "label" not in own
        what_if = await agent("compare_runs", baseline=own["run"], candidate=held["run"])
        assert what_if["official_decision"] == "BLOCK" != what_if["decision"]
        said = await agent.refused("run_experiment", file="experiment.yaml", baseline="main.run")
        assert "brings approvals" in said
        assert "Unknown tool" in await agent.refused("approve", run=held["run"])
        project.experiment(good[1:])
        fewer = await agent("run_experiment", file="experiment.yaml", baseline="main")
        assert fewer["decision"] == "REVIEW"
        assert "Only a person can accept this" in fewer["checks"][0]["reason"]

    agent = converse(in_process(), conversation)
    assert "baseline approve" not in "".join(agent.heard)
    assert Workspace().get("main").id == main


async def no_holdout(agent, run):
    assert (await agent("get_decision", run=run))["cases"]["failed"] == 1
    await agent.refused("list_regressions", run=run)
    await agent.refused("get_case", run=run, id="hidden" + "-id")
    await agent.refused("run_experiment", file="experiment.yaml", limit=1)
    assert "hidden-" not in "".join(agent.heard)


def test_a_holdout_shows_only_its_totals_even_to_its_owner(project):
    Workspace().datasets.import_(HELD, "held", use="release")
    part = project.run(None, "--limit", "1", dataset="held").json["run"]

    async def conversation(agent):
        made = await agent("run_experiment", file="experiment.yaml")
        assert made["decision"] == "BLOCK"
        await agent.refused("get_decision", run=part)
        await no_holdout(agent, made["run"])

    converse(in_process(), conversation)


def test_on_a_server_it_has_the_tokens_role_and_no_holdout(project, site):
    team = site.project()
    team.workspace.datasets.import_(HELD, "held", use="release")
    project.write("open.yaml", project.experiment(SECRET).read_text().replace("test", "open"))
    project.experiment(dataset="held")
    site.start_worker()

    def as_(role):
        where = {"server": site.url, "token": team.token(role), "project": team.name}
        return in_process(**where)

    async def administrator(agent):
        assert "on-server" in await agent.refused("run_experiment", file="experiment.yaml")
        made = await agent("run_experiment", file="experiment.yaml", on_server=True)
        await no_holdout(agent, made["run"])

    async def editor(agent):
        assert (await agent("run_experiment", file="open.yaml"))["decision"] == "BLOCK"

    async def viewer(agent):
        assert "takes editor" in await agent.refused("run_experiment", file="open.yaml")
        assert (await agent("list_regressions"))["cases"][0]["output"] == "hidden-output"
        assert (await agent("get_case", id="hidden-id"))["trial"]["outcome"] == "fail"

    for conversation in (administrator, editor, viewer):
        converse(as_(conversation.__name__), conversation)


def test_errors_name_their_cause_and_answers_stay_small(project):
    rows = [{"input": f"{n} " + "long " * 9999, "expected": "a", "output": "b"} for n in range(60)]

    async def conversation(agent):
        assert "no runs yet" in await agent.refused("get_decision")
        project.experiment(rows, evaluators=["equalz"])
        said = await agent.refused("check_experiment", file="experiment.yaml")
        assert "experiment.yaml:" in said and '"equals"' in said
        project.experiment(rows)
        await agent("run_experiment", file="experiment.yaml")
        pages = [await agent("list_regressions", offset=n, limit=30) for n in (0, 30, 60)]
        assert len({case["id"] for page in pages for case in page["cases"]}) == 60
        id = pages[0]["cases"][0]["id"]
        assert "more characters" in (await agent("get_case", id=id))["input"]
        assert "has no trial 2" in await agent.refused("get_case", id=id, trial=2)
        assert "has no baseline" in await agent.refused("list_regressions", show="regressed")

    assert max(map(len, converse(in_process(), conversation).heard)) < 25_000


def test_variants_give_their_ranking(project):
    rows = [{"input": n, "expected": "a", "old": "b", "new": "a"} for n in range(12)]
    project.experiment(rows, variants={"field": ["old", "new"]})

    async def conversation(agent):
        first, second = (await agent("run_experiment", file="experiment.yaml"))["variants"]
        assert (first["name"], first["best"], second["best"]) == ("new", True, False)
        assert (await agent("list_regressions", run=second["run"]))["total"] == 12
        alone = await agent("run_experiment", file="experiment.yaml", variant="new")
        assert alone["decision"] == "PASS"

    converse(in_process(), conversation)


def test_a_cancelled_run_stops_and_keeps_what_it_has(project):
    project.write("app.py", "import time\ndef answer(input): time.sleep(0.3); return 'a'")
    rows = [{"input": n, "expected": "a"} for n in range(200)]
    project.experiment(rows, target={"type": "python", "function": "app.py:answer"}, concurrency=1)

    async def conversation(agent):
        async def progressed(number, total, message):
            if " of 200" in message and ": 0 of" not in message:
                call.cancel()

        arguments = {"file": "experiment.yaml"}
        work = agent.client.call_tool("run_experiment", arguments, progress_callback=progressed)
        with pytest.raises(asyncio.CancelledError):
            await (call := asyncio.create_task(work))
        async with asyncio.timeout(30):
            while not (await agent("list_runs"))["runs"][0]["decision"]:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        stopped = await agent("get_decision")
        assert stopped["decision"] == "INVALID"
        assert 0 < stopped["cases"]["passed"] < 200

    converse(in_process(), conversation)
