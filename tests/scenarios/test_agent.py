import json
import threading
from collections import defaultdict
from itertools import count

import pytest
from servers import DROP, Response, error_reply, in_turn, openai_reply, serve

SCRIPTS = {
    "a": ['Say "hi"\nnow', "{{ 7*7 }} ${session}", "bye"],
    "b": ["back\\slash", "退货", "bye"],
}
CASES = [{"id": id, "input": turns} for id, turns in SCRIPTS.items()]
TWO_TURNS = [{"id": "a", "input": ["one", "two"]}]
ANY = [{"type": "length", "max": 10_000}]
NO_DROP = [{"type": "tool_calls", "forbidden": "drop"}]


def talk(project, handler, cases=TWO_TURNS, keys=None, **options):
    with serve(handler) as server:
        target = {"type": "agent", "url": server.url, **options}
        result = project.run(cases, target=target, **{"evaluators": ANY} | (keys or {}))
    return result, server.requests


def trial(project):
    return project.export()[0]["trials"][0]


def test_two_conversations_of_three_trials_at_once_keep_six_histories(project):
    together, histories = threading.Barrier(6, timeout=30), defaultdict(list)

    def agent(request):
        together.wait()
        body = request.json
        history = histories[body["session"]]
        history.append({"role": "user", "content": body["input"]})
        assert body["messages"] == history
        answer = f'"{body["session"]}"\nheard {body["input"]}'
        history.append({"role": "assistant", "content": answer})
        return answer

    result, _ = talk(project, agent, CASES, {"trials": 3})
    assert result.code == 0
    said = sorted([m["content"] for m in history[::2]] for history in histories.values())
    assert said == [SCRIPTS["a"]] * 3 + [SCRIPTS["b"]] * 3
    outputs = [one["output"] for case in project.export() for one in case["trials"]]
    assert sorted(outputs) == sorted([m["content"] for m in h[1::2]] for h in histories.values())


def test_a_session_is_new_in_each_trial_and_each_run(project):
    options = {"body": {"q": "{{ input }}"}, "headers": {"X-Session": "${session}"}}
    runs = [talk(project, in_turn("ok"), keys={"trials": 2}, **options)[1] for _ in range(2)]
    sessions = defaultdict(list)
    for request in runs[0] + runs[1]:
        sessions[request.headers["X-Session"]].append(request.json)
    assert list(sessions.values()) == [[{"q": "one"}, {"q": "two"}]] * 4


@pytest.mark.parametrize("attributes", ["Path=/", "Secure; HttpOnly; SameSite=Lax; Max-Age=60"])
def test_each_trial_has_its_own_cookies(project, attributes):
    together, heard, visits = threading.Barrier(6, timeout=30), defaultdict(list), count()

    def agent(request):
        together.wait()
        own, *visit = request.headers["Cookie"].split("; ")
        assert own == "login=mine"
        visit = visit[0] if visit else f"visit=a/{next(visits)}=="
        heard[visit].append(request.json["text"])
        return Response("ok", headers={"Set-Cookie": f"{visit}; {attributes}"})

    options = {"body": {"text": "{{ input }}"}, "headers": {"cookie": "login=mine"}}
    result, _ = talk(project, agent, CASES, {"trials": 3}, **options)
    assert result.code == 0
    assert sorted(heard.values()) == [SCRIPTS["a"]] * 3 + [SCRIPTS["b"]] * 3


def test_a_cookie_is_taken_from_a_redirect_and_kept_by_no_other_target(project):
    def agent(request):
        if request.path == "/":
            return Response(status=307, headers={"Location": "/chat", "Set-Cookie": "visit=1"})
        return request.headers.get("Cookie", "none")

    talk(project, agent, body={"text": "{{ input }}"})
    assert trial(project)["output"] == ["visit=1", "visit=1"]
    talk(project, agent, type="http")
    assert trial(project)["output"] == "none"


def test_an_agent_that_has_no_way_to_remember_gives_no_verdict(project):
    result, requests = talk(project, in_turn("ok"), keys={"trials": 1}, body={"q": "${input}"})
    assert (result.code, len(requests)) == (4, 1)
    assert "set no cookie, so it would forget each turn" in result.out


def test_a_function_gets_a_session_if_it_asks(project):
    project.write("bot.py", "def reply(messages, session):\n    return session\n")
    target = {"type": "agent", "function": "bot.py:reply"}
    assert project.run(TWO_TURNS, target=target, evaluators=ANY, trials=2).code == 0
    first, second = (one["output"] for one in project.export()[0]["trials"])
    assert first[0] == first[1] != second[0] == second[1]


def test_the_agent_may_name_the_session(project):
    options = {"body": {"q": "${input}", "id": "${session}"}, "output": "a", "session": "id"}
    replies = in_turn({"a": "x", "id": 7}, {"a": "y"})
    _, requests = talk(project, replies, replies="last", **options)
    assert [request.json["id"] for request in requests] == [None, 7]
    assert trial(project)["output"] == "y"
    talk(project, in_turn({"a": "x"}), **options)
    assert "no session id at $.id" in trial(project)["reason"]


def test_a_streamed_conversation_sums_its_turns(project):
    def agent(request):
        call = {"index": 0, "id": "c", "function": {"name": request.json["input"]}}
        chunk = {"choices": [{"delta": {"content": "ok", "tool_calls": [call]}}]}
        chunk["usage"] = {"prompt_tokens": 4}
        body = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()
        return Response(iter([body]), headers={"Content-Type": "text/event-stream"})

    check = {"value": ["one", "two"], "ordered": True}
    keys = {"evaluators": [], "scenario": {"type": "agent", "tools": check}}
    result, requests = talk(project, agent, keys=keys)
    assert result.code == 0
    assert [table["title"] for table in result.json["tables"]] == ["Tools", "Time to first token"]
    assert requests[1].json["messages"][1] == {"role": "assistant", "content": "ok"}
    kept = trial(project)
    assert (kept["output"], kept["usage"]["input_tokens"]) == (["ok", "ok"], 8)
    assert all(turn["first_token"] > 0 for turn in kept["details"]["turns"])


@pytest.mark.parametrize(
    "inputs, options, evaluators, code",
    [
        (["quiet"], {}, NO_DROP, 3),
        ([["quiet", "quiet"]], {}, NO_DROP, 3),
        (["quiet"], {}, ANY, 0),
        (["quiet"], {"sparse_trace": True}, NO_DROP, 0),
        (["quiet", "look"], {}, NO_DROP, 0),
        (["quiet", "drop"], {}, NO_DROP, 1),
    ],
)
def test_a_stream_proves_that_no_tool_was_called_only_if_it_reports_calls(
    project, inputs, options, evaluators, code
):
    def agent(request):
        name = request.json["input"]
        calls = [] if name == "quiet" else [{"index": 0, "function": {"name": name}}]
        chunk = {"choices": [{"delta": {"content": "Done.", "tool_calls": calls}}]}
        body = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()
        return Response(iter([body]), headers={"Content-Type": "text/event-stream"})

    cases = [{"input": one} for one in inputs]
    result, _ = talk(project, agent, cases, {"evaluators": evaluators}, **options)
    assert result.code == code
    assert ("sparse_trace" in str(result.json["reasons"])) == (code == 3)


@pytest.mark.parametrize("echoes", [False, True])
def test_the_agents_own_messages_join_the_history_once(project, echoes):
    new = [
        {"role": "assistant", "tool_calls": [{"id": "c", "name": "look"}]},
        {"role": "tool", "tool_call_id": "c", "content": "seen"},
        {"role": "assistant", "content": "ok"},
    ]

    def agent(request):
        thought = [new[0] | {"reasoning_content": "a private thought"}, *new[1:]]
        return {"a": "ok", "log": (request.json["messages"] if echoes else []) + thought}

    keys = {"evaluators": [{"type": "tool_calls", "value": ["look", "look"]}]}
    result, requests = talk(project, agent, keys=keys, output="a", messages="log")
    assert result.code == 0
    assert requests[1].json["messages"][1:-1] == new
    assert b"private thought" not in project.stored()


@pytest.mark.parametrize(
    ("replies", "options", "code"),
    [
        ([{"a": "x"}], {}, 4),
        ([{"a": "x"}], {"tool_calls": "calls"}, 4),
        ([{"a": "x"}], {"tool_calls": "calls", "sparse_trace": True}, 0),
        ([{"a": "x", "calls": []}], {"tool_calls": "calls"}, 0),
        ([{"a": "x", "calls": [{"name": "drop"}]}, {"a": "y"}], {"tool_calls": "calls"}, 1),
        ([{"a": {"tool_calls": [{"name": "drop"}]}}, {"a": {"tool_calls": []}}], {}, 1),
        ([{"a": "x", "log": [{"did": "drop"}]}, {"a": "y", "log": []}], {"messages": "log"}, 4),
    ],
)
def test_a_conversation_has_a_trace_only_if_the_agent_gave_one(project, replies, options, code):
    options |= {"output": "a", "replies": "last"}
    assert talk(project, in_turn(*replies), keys={"evaluators": NO_DROP}, **options)[0].code == code


def test_messages_that_the_case_answers_are_history(project):
    roles = ["system", "user", "assistant", "user", "user"]
    messages = [{"role": role, "content": str(n)} for n, role in enumerate(roles)]
    _, requests = talk(project, in_turn("ok"), [{"input": messages}])
    assert [r.json["messages"] for r in requests] == [
        messages[:4],
        [*messages[:4], {"role": "assistant", "content": "ok"}, messages[4]],
    ]


@pytest.mark.parametrize("fault", [error_reply(500), DROP])
def test_a_failed_turn_fails_the_case_and_is_not_said_twice(project, fault):
    result, requests = talk(project, in_turn("fine", fault, "fine"), CASES[:1])
    assert (result.code, len(requests)) == (1, 2)
    kept = trial(project)
    assert kept["failure"] == "target_error" and "in turn 2 of 3" in kept["reason"]
    assert kept["details"]["replies"] == ["fine"]


def test_each_turn_counts_against_the_budget(project):
    result, requests = talk(project, in_turn("ok"), CASES[:1], {"budget": {"calls": 2}})
    assert (result.code, len(requests)) == (4, 2)


@pytest.mark.parametrize(
    ("input", "options", "complaint"),
    [
        ("a", {"body": {"id": "${session}"}}, "never sends what the user says"),
        (
            [{"role": "system", "content": "s"}, {"role": "user", "content": "u"}],
            {"body": {"q": "${input}", "id": "${session}"}},
            "would be lost",
        ),
        ([{"role": "assistant", "content": "a"}], {}, "must be the user's"),
        ({"turns": ["a"], "user": 1}, {}, "Put the rest in `context`"),
        ({"turns": []}, {}, "Give 1 to 200"),
        ("a", {"function": "a.py:f"}, "not both"),
        ("a", {"stream": {"text": "$["}}, "not a JSON path"),
    ],
)
def test_a_conversation_that_cannot_be_held_is_refused(project, input, options, complaint):
    result, requests = talk(project, in_turn("ok"), [{"input": input}], **options)
    assert (result.code, requests) == (2, [])
    assert complaint in result.err


@pytest.mark.parametrize(
    ("weights", "value", "code"), [(None, 3.3, 1), ({"accuracy": 0.05}, 2.4 / 0.55, 0)]
)
def test_the_judge_weighs_three_dimensions(project, weights, value, code):
    scores = {"accuracy": 2, "completeness": 5, "resolved": 4}
    verdict = {"reason": "r", "dimensions": {n: {"score": s} for n, s in scores.items()}}
    with serve(in_turn(openai_reply(json.dumps(verdict)))) as model:
        judge = {"model": {"name": "m", "base_url": model.url}, "repeats": 1}
        keys = {"scenario": {"type": "agent", "judge": judge, "weights": weights}, "evaluators": []}
        result, _ = talk(project, in_turn("first reply", "last reply"), keys=keys)
    assert result.code == code
    assert trial(project)["judgments"][0]["value"] == pytest.approx(value)
    assert all(text in model.requests[0].prompt for text in ("one", "first reply", "last reply"))
    assert result.json["tables"][0]["rows"] == [[n, f"{s}.00", "1/1"] for n, s in scores.items()]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("tools: {orderd: true}", ':5: unknown key "orderd"'),
        ("tools: {forbidden: 'a b'}", ":5: `forbidden` holds"),
        ("weights: {accuracy: 1}", ":5: these weigh"),
        ("tools: false", "give this scenario"),
    ],
)
def test_a_mistake_in_the_scenario_is_given_its_line(project, options, complaint):
    head = "dataset: cases.jsonl\ntarget: recorded\nscenario:\n  type: agent\n"
    project.write("experiment.yaml", f"{head}  {options}\n")
    result = project.cli("run", "experiment.yaml")
    assert result.code == 2 and complaint in result.err


def test_the_template_runs_offline_and_catches_a_careless_agent(project):
    assert project.cli("init", "agent").code == 0
    assert project.cli("run", "experiment.yaml", "--label", "main").code == 0
    source = (project.folder / "app/agent.py").read_text()
    project.write("app/agent.py", source.replace(' and status == "being packed"', ""))
    assert project.cli("run", "experiment.yaml", "--baseline", "main").code == 1
    assert [case["id"] for case in project.export() if case["outcome"] == "fail"] == ["too-late"]
