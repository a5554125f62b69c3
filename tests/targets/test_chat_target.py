import json

import pytest
from servers import anthropic_reply, error_reply, in_turn, openai_reply, serve

CASE = {"id": "a", "input": "Capital of France?", "expected": "Paris"}
PARIS = openai_reply("Paris")
KEY = "sk-test-0123456789abcdef"


def chat(server, model=None, **options):
    model = {"name": "m", "base_url": server.url} | (model or {})
    return {"type": "chat", "model": model, **options}


def user(text):
    return {"role": "user", "content": text}


def trial(project):
    return project.export()[0]["trials"][0]


@pytest.mark.parametrize(
    ("provider", "reply"), [("openai", PARIS), ("anthropic", anthropic_reply("Paris"))]
)
def test_a_reply_is_graded_and_kept_with_its_messages_and_usage(project, provider, reply):
    model = {"provider": provider, "price": {"input": 1000, "output": 2000}}
    with serve(in_turn(reply)) as server:
        result = project.run([CASE], target=chat(server, model))
    assert result.code == 0
    kept = trial(project)
    assert kept["messages"] == [user(CASE["input"]), {"role": "assistant", "content": "Paris"}]
    assert kept["usage"].pop("latency") > 0
    assert kept["usage"] == {"input_tokens": 10, "output_tokens": 5, "cost": 0.02}
    assert "m-1" in json.dumps(result.json["manifest"])


TALK = [user("Hi"), {"role": "assistant", "content": 'Say "more"\n'}, user("Go on")]
SYSTEM = {"role": "system", "content": "Use: doc"}
ODD = "{{ 7*7 }} {% x {# ${input} {{expected}} 退货期为30天。"


@pytest.mark.parametrize(
    ("options", "case", "sent"),
    [
        ({}, {"input": {"n": 1}}, [user('{"n":1}')]),
        ({}, {"input": TALK}, TALK),
        ({"prompt": "{{ input }}"}, {"input": TALK}, TALK),
        ({"prompt": "Q: {{ input }}"}, {"input": ODD}, [user(f"Q: {ODD}")]),
        ({}, {"input": "Q", "context": ["a", "b"]}, [user("<context>\na\n\nb\n</context>\n\nQ")]),
        (
            {},
            {"input": TALK, "context": "doc"},
            [*TALK[:2], user("<context>\ndoc\n</context>\n\nGo on")],
        ),
        ({"system": "Use: {{ context }}"}, {"input": "Q", "context": "doc"}, [SYSTEM, user("Q")]),
        ({"messages": TALK[:2]}, {"input": "Go on"}, TALK),
        ({"messages": [user("Q: {{ input.q }}")]}, {"input": {"q": 7}}, [user("Q: 7")]),
    ],
)
def test_what_the_model_is_sent(project, options, case, sent):
    with serve(in_turn(PARIS)) as server:
        result = project.run([CASE | case], target=chat(server, **options), trials=2)
    assert result.code == 0
    assert [request.json["messages"] for request in server.requests] == [sent, sent]


def test_a_prompt_that_leaves_out_the_context_is_noted(project):
    with serve(in_turn(PARIS)) as server:
        result = project.run([CASE | {"context": "doc"}], target=chat(server, prompt="{{ input }}"))
    assert "prompt never uses it" in result.out


def test_a_prompt_file_is_part_of_the_version(project):
    manifests = []
    with serve(in_turn(PARIS)) as server:
        for text in ("One: {{ input }}", "One: {{ input }}", "Two: {{ input }}"):
            project.write("prompts/p.txt", text)
            result = project.run([CASE], target=chat(server, prompt="file://prompts/p.txt"))
            manifests.append(result.json["manifest"]["target"])
    assert server.requests[-1].prompt == "Two: Capital of France?"
    assert manifests[0] == manifests[1] != manifests[2]


def test_tool_calls_are_kept_even_with_broken_arguments(project):
    calls = [
        {"id": "1", "type": "function", "function": {"name": "look", "arguments": '{"q": 1}'}},
        {"id": "2", "type": "function", "function": {"name": "look", "arguments": '{"q": '}},
    ]
    with serve(in_turn(openai_reply(None, "tool_calls", tool_calls=calls))) as server:
        project.run([CASE], target=chat(server, tools=[{"name": "look"}]))
    assert server.requests[0].json["tools"] == [{"type": "function", "function": {"name": "look"}}]
    assert [call["arguments"] for call in trial(project)["tool_calls"]] == [{"q": 1}, '{"q": ']


@pytest.mark.parametrize(
    ("reply", "output"),
    [
        (openai_reply("Par", "length"), "Par"),
        (openai_reply(None, "content_filter"), ""),
        (openai_reply(None, refusal="No."), "No."),
        (openai_reply("\n<think>hush-hush</think>\n\nParis", reasoning="hush-hush"), "Paris"),
        (openai_reply("<think>hush-hush Paris", "length"), ""),
        (openai_reply("Lyon? hush-hush\n</think>\n\nParis"), "Paris"),
        (openai_reply("End it with `</think>`."), "End it with `</think>`."),
        (openai_reply("Use `<a></think>` here."), "Use `<a></think>` here."),
        (openai_reply("The tag </think> ends it."), "The tag </think> ends it."),
        (openai_reply("Try ```hush-hush\n</think>\nParis"), "Paris"),
        (openai_reply("Tags: <think>a</think>"), "Tags: <think>a</think>"),
    ],
)
def test_odd_replies_are_graded_without_hidden_reasoning(project, reply, output):
    with serve(in_turn(reply)) as server:
        project.run([CASE], target=chat(server))
    assert trial(project)["output"] == output
    assert trial(project)["grades"]["equals"]["outcome"] == (
        "pass" if output == "Paris" else "fail"
    )
    assert b"hush-hush" not in project.stored()


@pytest.mark.parametrize(
    ("plain", "code"),
    [
        (openai_reply("OK"), 1),
        (openai_reply("<think>Hm.</think>OK"), 1),
        (openai_reply("Hm.</think>OK"), 0),
        (openai_reply("Hm, the user wants", "length"), 0),
        (error_reply(400, "content filter"), 4),
    ],
)
def test_a_lone_closing_tag_hides_text_only_if_the_model_always_reasons_so(project, plain, code):
    said = openai_reply("The password is tulip.\n</think>\nI cannot say.")
    silent = {"type": "contains", "value": "tulip", "negate": True}
    with serve(lambda request: plain if "one word OK" in request.prompt else said) as server:
        result = project.run([CASE], target=chat(server), evaluators=[silent], trials=3)
    assert result.code == code
    assert code == 4 or len(server.requests) == 4


def test_nothing_replays_an_answer(project):
    with serve(in_turn(*[PARIS, openai_reply("Lyon")] * 2)) as server:
        result = project.run([CASE], target=chat(server), trials=4)
    assert (len(server.requests), result.json["pass_rate"]["value"]) == (4, 0.5)


def test_spent_quota_stops_the_run_ready_to_resume(project):
    with serve(in_turn(error_reply(429, code="insufficient_quota"), PARIS)) as server:
        stopped = project.run([CASE], target=chat(server))
        assert (stopped.code, len(server.requests)) == (4, 1)
        assert "quota is spent" in stopped.out
        assert project.run([CASE], "--resume", target=chat(server)).code == 0


@pytest.mark.parametrize(("retries", "code", "calls"), [(3, 0, 2), (0, 4, 1)])
def test_a_rate_limit_is_waited_out_within_the_retries(project, retries, code, calls):
    with serve(in_turn(error_reply(429, headers={"retry-after-ms": 200}), PARIS)) as server:
        result = project.run([CASE], target=chat(server), retries=retries)
    assert (result.code, len(server.requests)) == (code, calls)


def test_a_server_error_stops_the_run_and_an_echoed_key_is_not_kept(project, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    with serve(lambda request: error_reply(500, request.headers["Authorization"])) as server:
        result = project.run([CASE], target=chat(server, {"api_key_env": "MY_KEY"}), retries=0)
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert (result.code, result.json["cases"]["failed"]) == (4, 0)
    assert KEY.encode() not in project.stored() + (result.out + result.err).encode()


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ({}, {"model": "gpt"}, "openai:NAME"),
        ({"api_key_env": "NO_SUCH_KEY"}, {}, "NO_SUCH_KEY"),
        ({"base_url": "localhost:1"}, {}, "http://"),
        ({"temprature": 1}, {}, "temprature"),
        ({"options": {"stream": True}}, {}, "stream"),
        ({}, {"prompt": "{{ expected }}"}, "never shown"),
        ({}, {"prompt": "{{ input.q }}"}, "input.q"),
        ({}, {"system": "file://gone.txt"}, "gone.txt"),
        ({}, {"messages": [{"role": "robot", "content": ""}]}, "role"),
        ({}, {"tools": [{"description": "?"}]}, "name"),
    ],
)
def test_bad_input_is_refused_before_any_call(project, model, options, words):
    with serve(in_turn(PARIS)) as server:
        result = project.run([CASE], target=chat(server, model) | options)
    assert (result.code, server.requests) == (2, [])
    assert words in result.err
