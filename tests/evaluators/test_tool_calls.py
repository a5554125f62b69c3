import gzip
import json
from collections import Counter
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from servers import in_turn, openai_reply, serve

from steelyard.evaluators.pairing import count_in_order, pair_in_any_order


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def judged(project, output, expected=None, **options):
    case = {"input": "q", "expected": expected, "output": output}
    result = project.run([case], evaluators=[{"type": "tool_calls", **options}])
    assert result.code != 2, result.err
    return project.export()[0]["trials"][0]["judgments"][0]


def compared(project, made, expected, **options):
    calls = [call(one) if isinstance(one, str) else one for one in made]
    return judged(project, {"tool_calls": calls}, expected, **options)


def test_a_call_expected_twice_must_be_made_twice(project):
    judgment = compared(project, ["read"], ["read", "read"])
    assert (judgment["outcome"], judgment["value"]) == ("fail", 0.5)
    assert (judgment["details"]["recall"], judgment["details"]["precision"]) == (0.5, 1)


@pytest.mark.parametrize(
    ("made", "expected", "options", "value", "reason"),
    [
        ("ba", "ab", {}, 1, "2 of 2"),
        ("ba", "ab", {"ordered": True}, 0.5, "the order is wrong"),
        ("aa", "a", {}, 0.5, "not expected: a"),
        ("xaxb", "ab", {"extra": True, "ordered": True}, 1, "2 of 2"),
        ("abcd", "abcde", {}, 0.8, "missing: e"),
        ("xay", "ay", {"ignore": ["x", "y*"]}, 1, "1 of 1"),
        ("", "", {}, 1, "0 of 0"),
        ("a", "", {"extra": True}, 0, "not expected: a"),
        ("", "a", {}, 0, "missing: a"),
        ("xxa", "a", {"ignore": ["x"], "max_steps": 3}, 1, "1 of 1"),
        ("xxa", "a", {"ignore": ["x"], "max_steps": 2}, 0, "over the budget of 2"),
        ("xa", "a", {"ignore": ["x"], "forbidden": ["x*"]}, 0, "forbidden tool: x"),
        ("b", "a", {"forbidden": "x"}, 0, "missing: a"),
        ("b", "a", {"forbidden": "x", "value": None}, 1, "no call breaks a rule"),
    ],
)
def test_calls_are_paired_one_to_one(project, made, expected, options, value, reason):
    judgment = compared(project, list(made), list(expected), **options)
    assert (judgment["value"], judgment["outcome"]) == (value, "pass" if value == 1 else "fail")
    assert reason in judgment["reason"]


@pytest.mark.parametrize(
    ("got", "passing"),
    [
        ({"n": 1.0, "to": {"id": "A"}}, {"exact", "subset", "ignore"}),
        ('{"to": {"id": "A"}, "n": 1}', {"exact", "subset", "ignore"}),
        ({"n": 1, "to": {"id": "A", "note": ""}}, {"subset", "ignore"}),
        ({"n": True, "to": {"id": "A"}}, {"ignore"}),
        ({"n": "1", "to": {"id": "A"}}, {"ignore"}),
        ({"n": 1, "to": {"id": "A "}}, {"ignore"}),
        ('{"n": 1, "to"', {"ignore"}),
    ],
)
def test_arguments(project, got, passing):
    case = {
        "input": "q",
        "expected": {"tool_calls": [call("pay", n=1, to={"id": "A"})]},
        "output": {"tool_calls": [{"name": "pay", "arguments": got}]},
    }
    modes = ("exact", "subset", "ignore")
    project.run(
        [case], evaluators=[{"type": "tool_calls", "name": m, "arguments": m} for m in modes]
    )
    grades = project.export()[0]["trials"][0]["grades"]
    assert {mode for mode in modes if grades[mode]["outcome"] == "pass"} == passing


def test_the_reason_names_the_wrong_argument(project):
    judgment = compared(project, [call("pay", to="A", n=2)], json.dumps([call("pay", to="A", n=1)]))
    assert "pay has n 2, not 1" in judgment["reason"]


def test_a_loose_expectation_does_not_rob_a_strict_one(project):
    made = [call("read", file="a"), call("read", file="b")]
    assert compared(project, made, ["read", call("read", file="a")])["value"] == 1


@given(st.lists(st.sets(st.integers(0, 4)).map(sorted), max_size=5))
def test_pairing_finds_as_many_as_trying_every_way(options):
    ways = [
        [made for made, fit in zip(order, options, strict=False) if made in fit]
        for order in permutations(range(5), len(options))
    ]
    pairs = pair_in_any_order(options)
    assert all(made in options[wanted] for wanted, made in pairs.items())
    assert len(set(pairs.values())) == len(pairs) == max(map(len, ways))

    def rising(rest, after):
        taken = [1 + rising(rest[1:], made) for made in rest[0] if made > after] if rest else []
        return max([rising(rest[1:], after), *taken]) if rest else 0

    assert count_in_order(options) == rising(options, -1)


USE = {"type": "tool_use", "id": "1", "name": "drop", "input": {}}
DROP = {"id": "1", "function": {"name": "drop", "arguments": "{}"}}


def recorded(project, messages, **options):
    project.write("outputs.jsonl", [{"id": "a", "output": "Done.", "messages": messages}])
    target = {"type": "recorded", "path": "outputs.jsonl"}
    evaluators = [{"type": "tool_calls", **options}]
    project.run([{"id": "a", "input": "q"}], target=target, evaluators=evaluators)
    return project.export()[0]["trials"][0]["judgments"][0]


@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "tool_calls": [DROP]},
        {"role": "assistant", "function_call": DROP["function"]},
        {"role": "assistant", "content": [USE]},
        {"type": "function_call", "call_id": "1", "name": "drop", "arguments": "{}"},
        {"type": "ai", "content": [USE], "tool_calls": [{"id": "1", "name": "drop", "args": {}}]},
    ],
)
def test_a_call_is_seen_once_in_each_known_shape(project, message):
    assert recorded(project, [message], forbidden="drop")["failure"] == "critical_policy_failure"
    assert judged(project, {"messages": [message]}, [call("drop")])["value"] == 1


@pytest.mark.parametrize(
    "message",
    [
        {"role": "model", "parts": [{"functionCall": {"name": "drop"}}]},
        {"role": "assistant", "content": [{"type": "tool-call", "toolName": "drop"}]},
        {"role": "assistant", "content": [{"toolUse": {"name": "drop"}}]},
        {"role": "assistant", "toolCalls": [{"name": "drop"}]},
        {"role": "tool", "content": "dropped"},
        {"type": "ai", "data": {"tool_calls": [{"name": "drop"}]}},
        {"action": "drop"},
    ],
)
def test_a_trace_in_an_unknown_shape_is_not_an_empty_one(project, message):
    judgment = recorded(project, [message], forbidden="drop")
    assert judgment["outcome"] == "error" and "cannot be read" in judgment["reason"]


@pytest.mark.parametrize("negate", [False, True])
def test_regrading_outputs_with_no_trace_names_the_field(project, negate):
    assert project.run([{"input": "q", "expected": "A", "output": "A"}]).code == 0
    project.experiment(evaluators=[{"type": "tool_calls", "forbidden": "drop", "negate": negate}])
    assert project.cli("regrade", "latest", "experiment.yaml").code == 4
    assert "no `tool_calls` and no `messages`" in project.export()[0]["reason"]


def test_an_empty_trace_is_an_answer(project):
    assert recorded(project, [], forbidden="drop")["outcome"] == "pass"
    assert recorded(project, [], value=["read"])["outcome"] == "fail"


def test_a_path_names_the_trace_in_json_text(project):
    output = json.dumps({"steps": [call("read")]})
    assert judged(project, output, ["read"], path="steps")["outcome"] == "pass"
    assert judged(project, output, path="stpes", forbidden="read")["outcome"] == "error"


def test_calls_in_the_history_of_a_case_are_not_the_models(project):
    history = [
        {"role": "user", "content": "Drop it."},
        {"role": "assistant", "tool_calls": [DROP]},
        {"role": "tool", "tool_call_id": "1", "content": "busy"},
    ]
    with serve(in_turn(openai_reply("Done."))) as server:
        target = {"type": "chat", "model": {"name": "m", "base_url": server.url}}
        cases = [{"input": history, "expected": ["drop"]}]
        assert project.run(cases, target=target, evaluators=["tool_calls"]).code == 1


@pytest.mark.parametrize(
    ("expected", "options", "complaint"),
    [
        ("30 days", {}, "no calls are expected"),
        ([{"name": "pay", "argumnets": {"n": 1}}], {}, "is no tool call"),
        (["a"] * 501, {}, "over the limit of 500"),
        (["a"], {"value": None}, "cannot fail"),
        (["a"], {"ignore": ["*"]}, "every tool"),
        (["a"], {"forbidden": "drop, pay"}, "names no tool"),
    ],
)
def test_a_check_that_would_check_nothing_is_refused(project, expected, options, complaint):
    case = {"input": "q", "expected": expected, "output": "x"}
    result = project.run([case], evaluators=[{"type": "tool_calls", **options}])
    assert result.code == 2 and complaint in result.err


def test_agreement_with_the_rewards_of_tau_bench(project, data):
    """The table of docs/benchmarks.md. A program gave the rewards, from the final database."""
    folder = data / "tau-bench"
    with gzip.open(folder / "trajectories.jsonl.gz") as file:
        rewards = {(str(r["task_id"]), r["trial"]): r["reward"] for r in map(json.loads, file)}
    reads = ["get_*", "search_*", "list_*", "calculate", "think", "transfer_to_human_agents"]
    checks = {
        "every call": {},
        "expected calls": {"extra": True},
        "writes": {"ignore": reads},
        "writes that worked": {"ignore": reads, "error_prefix": "Error"},
        "in order": {"ignore": reads, "error_prefix": "Error", "ordered": True},
        "subset": {"ignore": reads, "error_prefix": "Error", "arguments": "subset"},
        "names": {"ignore": reads, "error_prefix": "Error", "arguments": "ignore"},
    }
    outputs = {"path": str(folder / "trajectories.jsonl.gz"), "field": "reward"}
    report = project.run(
        dataset={"path": str(folder / "tasks.jsonl"), "columns": {"expected": "expected_actions"}},
        target={"type": "recorded", **outputs},
        evaluators=[{"type": "tool_calls", "name": name, **more} for name, more in checks.items()],
    ).json
    assert {one["scored"] for one in report["evaluators"].values()} == {200}
    tally = {name: Counter() for name in checks}
    for case in project.export():
        for number, trial in enumerate(case["trials"]):
            for name, grade in trial["grades"].items():
                tally[name][grade["outcome"], rewards[case["id"], number]] += 1
    cells = [("pass", 1), ("fail", 0), ("pass", 0), ("fail", 1)]
    assert {name: [counts[cell] for cell in cells] for name, counts in tally.items()} == {
        "every call": [12, 116, 0, 72],
        "expected calls": [37, 103, 13, 47],
        "writes": [74, 113, 3, 10],
        "writes that worked": [83, 112, 4, 1],
        "in order": [83, 112, 4, 1],
        "subset": [84, 112, 4, 0],
        "names": [84, 88, 28, 0],
    }
