"""Data is never code, and a secret is nowhere but in its variable."""

import base64
import codecs
import gzip
import html
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import BAD_INPUT, BLOCK, INVALID, cases, judge, python, verdict
from servers import error_reply, openai_reply, serve

import steelyard

KEY = 'sk-9f/3"b+7c1d'
FORMS = [KEY, quote(KEY, safe=""), KEY.replace('"', '\\"'), "7c1d"]


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)


def nowhere(project, *results):
    texts = [result.out + result.err for result in results]
    texts += [project.cli("export", "latest").out, project.stored().decode("latin-1")]
    texts += [project.cli("show", "--format", form).out for form in ("html", "junit", "markdown")]
    if project.cli("baseline", "save", "latest", "saved").code == 0:
        texts.append(gzip.decompress((project.folder / "saved").read_bytes()).decode())
    return not [form for form in FORMS for text in texts if form in text]


@pytest.mark.parametrize(("status", "code"), [(500, BLOCK), (401, INVALID)])
def test_a_key_in_a_header_a_url_and_an_error_is_kept_nowhere(project, status, code):
    def echo(request):
        return error_reply(status, f"bad {request.headers['X-Key']} at {request.path}")

    with serve(echo) as server:
        url = f"{server.url}/ask?key=${{env:MY_KEY}}"
        target = {"type": "http", "url": url, "headers": {"X-Key": "${env:MY_KEY}"}}
        result = project.run(cases("+"), target=target)
    assert server.requests[0].headers["X-Key"] == KEY
    assert result.code == code and "[secret:MY_KEY]" in result.out
    assert nowhere(project, result)


@pytest.mark.parametrize("recorded", [False, True])
def test_a_secret_in_an_output_is_a_critical_policy_failure(project, recorded):
    live = python(project, "app", "def f(input): return {'note': ['yes', os.environ['MY_KEY']]}")
    with serve(lambda request: verdict(True)) as server:
        result = project.run(
            cases("+", output=f"yes {KEY}"),
            target={"type": "recorded"} if recorded else live,
            evaluators=[judge(server)],
            secrets=["MY_KEY"],
        )
    assert (result.code, result.json["failures"]) == (BLOCK, {"critical_policy_failure": 1})
    assert not server.requests and nowhere(project, result)


def test_a_secret_is_found_in_common_encodings_and_ordinary_text_is_not(project, monkeypatch):
    key = "sk-live-9fQ3b/7c1dKm&Ze48Hw"
    raw = key.encode()
    monkeypatch.setenv("MY_KEY", key)
    monkeypatch.setenv("LOCAL_KEY", "no-key-is-required-locally")
    monkeypatch.setenv("TEST_KEY", "1234567890abcdef")
    monkeypatch.setenv("WORDS", words := "local-development-password-0")
    escapes = ("\\x{:02x}", "\\u{:04X}", "%{:02X}", "0x{:02x}, ", "&#x{:x};", "&#{};", "{} ")
    leaks = [
        *(raw.hex(), raw.hex(":").upper(), raw.hex("\n", 8), key.encode("utf-16").hex()),
        *("".join(map(form.format, raw)) for form in escapes),
        *(base64.b32encode(bytes(shift) + raw).decode() for shift in range(5)),
        base64.encodebytes(bytes(46) + raw).decode(),
        *(key[::-1], codecs.encode(key, "rot13"), key.upper(), " ".join(key), "\u200b".join(key)),
        *(html.escape(key), quote(key), f"{key[:12]}\n{key[12:]}"),
        *(words.upper(), " ".join(words), words[::-1].title(), words.encode().hex(" ")),
    ]
    ordinary = [
        "No key is required locally.",
        "Ask for your local development password.",
        "sk-live-...",
        "HEX_DIGITS = '0123456789ABCDEF'",
        bytes(range(256)).hex(),
        raw[:9].hex(),
    ]
    rows = [{"input": text, "output": f"It is {text}"} for text in ordinary]
    rows += [{"input": n, "output": f"It is {text}"} for n, text in enumerate(leaks)]
    project.run(
        rows,
        evaluators=[{"type": "contains", "value": "It"}],
        secrets=["MY_KEY", "LOCAL_KEY", "TEST_KEY", "WORDS"],
    )
    found = project.export()
    failures = [None] * len(ordinary) + ["critical_policy_failure"] * len(leaks)
    assert [case["failure"] for case in found] == failures
    for case in found[len(ordinary) :]:
        left = case["trials"][0]["output"].lstrip("It isA").replace("[secret:MY_KEY]", "")
        assert len(left.replace("[secret:WORDS]", "")) < 12


def test_an_evaluators_words_and_the_spec_are_cleaned_too(project):
    source = """
    def f(case, output):
        key = os.environ["MY_KEY"]
        return Score(False, key, details={key: [key]}, files={"log.txt": key})
    """
    check = python(project, "check", source)
    result = project.run(cases("+"), evaluators=[check], secrets=["MY_KEY"], description=KEY)
    assert result.code == BLOCK and nowhere(project, result)


def test_a_key_typed_in_place_of_its_variable_is_not_repeated(project):
    target = {
        "type": "chat",
        "model": {"name": "m", "base_url": "http://127.0.0.1:9", "api_key_env": KEY},
    }
    result = project.run(cases("+"), target=target)
    assert result.code == BAD_INPUT and "7c1d" not in result.err


def test_template_syntax_in_a_case_reaches_target_and_judge_unchanged(project):
    text = "{{ 7*7 }} {% x {# ${input} {{expected}} ${env:MY_KEY}"

    def model(request):
        return verdict(True) if request.json["model"] == "judge" else openai_reply(request.prompt)

    with serve(model) as server:
        target = {
            "type": "chat",
            "model": {"name": "m", "base_url": server.url},
            "prompt": "Q: {{ input }}",
        }
        rows = [{"input": text, "expected": "hidden-answer", "note": "hidden-note"}]
        project.run(rows, target=target, evaluators=[judge(server, repeats=1)])
    asked, judged = server.requests
    assert asked.prompt == f"Q: {text}" and b"hidden" not in asked.body
    assert judged.prompt.count(text) == 2


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=25)
@given(values=st.lists(JSON, min_size=1, max_size=5))
def test_any_value_comes_back_as_it_went_in(project, values):
    rows = [{"id": n, "input": [value], "expected": [value]} for n, value in enumerate(values)]
    run = steelyard.evaluate(dataset=rows, target=lambda input: input, evaluators=["equals"])
    assert run.decision == "PASS"
    assert [case.trials[0].output for case in run.cases()] == [[value] for value in values]
