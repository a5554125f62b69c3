"""Golden sets, candidates, and the search for duplicates."""

import random
from itertools import combinations

import pytest
from servers import error_reply, openai_reply, serve

from steelyard import Case, Workspace
from steelyard.analysis import duplicates
from steelyard.analysis.duplicates import Question
from steelyard.service.access.actors import Actor

LONG = "How do I return a power supply that arrived with a cracked case last week?"
APP = {"type": "python", "function": "app.py:answer"}


def candidate(project, *args):
    return project.cli("candidate", *args)


def golden_cases(project):
    return {case["id"]: case for case in project.cli("dataset", "export", "gold").lines}


@pytest.mark.usefixtures("either_database")
def test_a_runs_outputs_become_golden_and_catch_a_change(project):
    project.write("app.py", "def answer(input):\n    return input.upper()\n")
    cases = [{"id": n, "input": n, "expected": "A"} for n in "ab"]
    run = project.run(cases, target=APP).json["run"]
    golden = Workspace(actor=Actor("rita", "reviewer")).golden
    stored = golden.promote("gold", run=run, scenario="support")
    assert list(golden_cases(project)) == ["a"] and "left out: 1 case, b" in stored.notes[0]
    assert not golden.promote("gold", run=run).new
    golden.promote("gold", run=run, cases=["b"], approve_failed=True)
    assert golden_cases(project)["b"]["metadata"] == {"golden": "B"}
    mark = project.cli("dataset", "provenance", "gold", "--json").json[1]
    assert (mark["how"], mark["by"], mark["source"]) == ("promoted", "rita", f"the run {run}")
    assert list(project.cli("golden", "list", "--json").json) == ["support"]

    against = {"dataset": "gold", "evaluators": ["golden"]}
    assert project.run(target=APP, **against).code == 0
    project.write("new.py", "def answer(input):\n    return 'A'\n")
    assert project.run(target=APP | {"function": "new.py:answer"}, **against).code == 1
    assert project.export()[1]["reason"] == 'golden: the output is "A", and the golden one is "B"'


def test_promotion_never_overwrites_another_question(project):
    workspace = Workspace()
    for name in ("one", "two"):
        workspace.datasets.import_([{"id": 1, "input": name}, {"id": 2, "input": "x"}], name)
        promote = ("golden", "promote", "gold", "--dataset", name, "--case", 1, "--scenario", "s")
        assert project.cli(*promote).code == 0
    assert [case["input"] for case in golden_cases(project).values()] == ["one", "two"]
    assert "not a golden set" in project.cli("golden", "promote", "one", "--dataset", "two").err
    assert "needs a scenario" in project.cli("golden", "promote", "new", "--dataset", "two").err
    assert "for development" in project.cli("dataset", "set", "gold", "--use", "release").err


def test_a_crash_is_never_golden(project):
    project.write("app.py", "def answer(input):\n    raise ValueError\n")
    project.run([{"id": "a", "input": "a", "expected": "a"}], target=APP)
    promote = ("golden", "promote", "gold", "--run", "latest", "--scenario", "s")
    assert "no case of the run" in project.cli(*promote).err
    approve = (*promote, "--case", "a", "--approve-failed")
    assert "no output that could be golden" in project.cli(*approve).err
    assert project.cli(*promote, "--case", "a").code == 0
    assert golden_cases(project) == {"a": {"id": "a", "input": "a", "expected": "a"}}


def answering(project, output, *arguments, **spec):
    project.write("outputs.jsonl", [{"id": "a", "output": output}])
    target = {"type": "recorded", "path": "outputs.jsonl"}
    return project.run(*arguments, target=target, **spec)


def take(project, way, *options):
    """Case `a` of the latest run goes to the golden set, at once or as a candidate."""
    done = project.cli(*way, "gold", "--run", "latest", "--case", "a", "--scenario", "s", *options)
    if way[0] == "candidate" and not done.code:
        assert candidate(project, "accept", 1).code == 0
    return done


WRONG = {"id": "a", "input": "Returns?", "expected": "30 days", "output": "never"}
PROMOTE, RECOMMEND = ("golden", "promote"), ("candidate", "recommend")


@pytest.mark.parametrize("way", [PROMOTE, RECOMMEND])
@pytest.mark.parametrize(
    ("options", "right", "said"),
    [
        ((), "30 days", "with its expected answer"),
        (("--expected", "60 days"), "60 days", "with the corrected answer"),
        (("--approve-failed",), "never", "approved as the golden one"),
    ],
)
def test_a_failed_output_is_golden_only_by_choice(project, way, options, right, said):
    assert project.run([WRONG]).code == 1
    assert said in " ".join(take(project, way, *options).err.split())
    for output in ("never", "30 days", "60 days"):
        result = answering(project, output, dataset="gold", evaluators=["golden"])
        assert result.code == (0 if output == right else 1)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ((), "has no expected answer"),
        (("--expected", " never\n"), "the output with which"),
        (("--expected", " "), "is empty"),
        (("--expected", "x", "--case", "b"), "Name one case"),
        (("--expected", "x", "--approve-failed"), "not both"),
    ],
)
def test_a_failed_case_needs_a_right_answer(project, options, said):
    project.run([WRONG | {"expected": None}], evaluators=[{"type": "contains", "value": "days"}])
    done = take(project, PROMOTE, *options)
    assert done.code == 2 and said in done.err
    assert project.cli("golden", "list", "--json").json == {}


def test_a_regression_leaves_the_golden_output_as_it_was(project):
    cases, check = [WRONG], {"evaluators": ["contains"]}
    answering(project, "Within 30 days.", cases, **check)
    take(project, PROMOTE)
    for spec in ({"dataset": cases, **check}, {"dataset": "gold", "evaluators": ["golden"]}):
        assert answering(project, "never", **spec).code == 1
        assert take(project, PROMOTE).code == 0
        assert golden_cases(project)["a"]["metadata"]["golden"] == "Within 30 days."
    take(project, PROMOTE, "--expected", "Within 60 days.")
    assert answering(project, "Within 60 days.", dataset="gold", evaluators=["golden"]).code == 0


def test_an_output_that_a_reviewer_failed_is_not_golden(project):
    run = project.run([WRONG], evaluators=[{"type": "length", "min": 1}]).json["run"]
    take(project, PROMOTE)
    assert golden_cases(project)["a"]["metadata"]["golden"] == "never"
    reviews = Workspace().reviews
    reviews.add(run, "a")
    reviews.submit(reviews.find()[0].id, "fail", reason="Wrong.")
    take(project, PROMOTE)
    assert golden_cases(project) == {"a": {"id": "a", "input": "Returns?", "expected": "30 days"}}


def test_a_proposed_output_that_failed_its_scoring_is_accepted_only_by_choice(project):
    project.write("score.yaml", {"evaluators": ["equals"]})
    project.write("a.jsonl", [WRONG, {"input": "Other", "expected": "x", "output": "x"}])
    scored = ("--scenario", "s", "--evaluators", "score.yaml")
    candidate(project, "recommend", "gold", "a.jsonl", *scored)
    assert (
        "failed its scoring in 1 recommendation: 1"
        in candidate(project, "accept", "--batch", 1).err
    )
    assert (
        candidate(project, "accept", "--batch", 1, "--approve-failed", "--json").json["added"] == 2
    )


@pytest.mark.parametrize(
    ("options", "golden", "output", "code"),
    [
        ({}, {"a": 1, "b": [2]}, '{"b": [2], "a": 1}', 0),
        ({}, {"a": 1}, {"a": True}, 1),
        ({}, None, "anything", 2),
        ({"ignore": ["at"]}, {"x": [{"at": 1, "v": 2}]}, {"x": [{"at": 9, "v": 2}]}, 0),
        ({"ignore": ["at"], "negate": True}, {"at": 1}, "not JSON", 1),
        ({"ignore": ["at"]}, "not JSON", {"at": 1}, 2),
        ({"match": "similar"}, LONG, LONG.replace("week", "month"), 0),
        ({"match": "similar"}, LONG, " ".join(reversed(LONG.split())), 1),
        ({"match": "similar"}, "退货期为三十天，运费免费", "退货期为三十天，运费全免费", 0),
        ({"match": "similar"}, "...", "", 1),
    ],
)
def test_the_golden_evaluator(project, options, golden, output, code):
    cases = [{"input": "q", "golden": golden, "output": output}]
    assert project.run(cases, evaluators=[{"type": "golden", **options}]).code == code


@pytest.mark.usefixtures("either_database")
def test_from_a_batch_to_the_golden_set(project):
    project.write("schema.yaml", {"type": "object", "required": ["expected"]})
    project.cli("golden", "create", "gold", "--scenario", "support", "--schema", "schema.yaml")
    project.write("score.yaml", {"evaluators": [{"type": "length", "min": 3}]})
    batch = [
        {"id": 1, "input": f" {LONG}\r\n", "expected": "Cafe\u0301"},
        {"id": 1, "input": LONG.upper(), "expected": "same question"},
        {"input": LONG.replace("week?", "week, eh?"), "expected": "nearly"},
        {"input": "No answer"},
        {"input": " ", "expected": "no question"},
        {"input": "Short", "expected": "no"},
    ]
    project.write("a.jsonl", batch)
    got = candidate(project, "recommend", "gold", "a.jsonl", "--evaluators", "score.yaml", "--json")
    assert [got.json[key] for key in ("pending", "duplicate", "invalid")] == [2, 2, 2]
    found = candidate(project, "list", "--json").json
    assert [one["score"] for one in found] == [10, None, None, None, None, 0]
    assert found[1]["reason"] == "it asks the same as line 1 of this batch"
    assert "% like line 1" in found[2]["reason"] and "expected" in found[3]["reason"]

    assert candidate(project, "reject", 6, "--reason", " ").code == 2
    assert candidate(project, "accept", 1, 4).code == 2  # one is invalid, so neither is taken
    assert candidate(project, "accept", "--batch", 1, "--min-score", 5, "--json").json["added"] == 1
    assert candidate(project, "reject", 6, "--reason", "Too short").code == 0
    assert "already rejected" in candidate(project, "accept", 6).err
    assert golden_cases(project) == {"1": {"id": "1", "input": LONG, "expected": "Café"}}
    mark = project.cli("dataset", "provenance", "gold", "--json").json[0]
    assert (mark["how"], mark["source"], mark["line"]) == ("accepted", "batch 1, a.jsonl", 1)

    project.write("b.jsonl", [batch[0], batch[-1], {"input": "Short", "expected": "better"}])
    candidate(project, "recommend", "gold", "b.jsonl")
    assert [one["reason"] for one in candidate(project, "list", "--batch", 2, "--json").json] == [
        'it asks the same as the golden case "1"',
        "it was rejected as recommendation 6",
        "",
    ]
    days = candidate(project, "days", "--json").json
    assert sum(day["unscored"] for day in days) == sum(day["accepted"] for day in days) == 1
    assert candidate(project, "score", "--json").json[0]["scored"] == 1
    assert candidate(project, "list", "--day", days[0]["day"], "--json").json[-1]["score"] == 10
    assert candidate(project, "list", "--day", "2001-01-01", "--json").json == []
    assert "Too short" in candidate(project, "list").out


def test_a_judges_fault_is_no_score_and_a_catch_up_repeats_no_call(project):
    project.run([{"id": n, "input": f"ask-{n}", "expected": n, "output": n} for n in "abc"])
    first = Workspace().runs()[0].run
    broken = {"ask-b"}

    def judge(request):
        if any(word in request.prompt for word in broken):
            return error_reply(400)
        return openai_reply('{"reason": "fine", "score": 4}')

    with serve(judge) as server:
        model = {"name": "m", "base_url": server.url}
        rubric = {"type": "judge", "rubric": "Is it useful?", "scale": [1, 5], "repeats": 1}
        project.write("score.yaml", {"evaluators": [rubric | {"model": model}]})
        options = ("--run", "latest", "--scenario", "skill", "--evaluators", "score.yaml", "--json")
        got = candidate(project, "recommend", "gold", *options)
        assert got.code == 4 and "could not judge" in got.json["scoring"]["problem"]
        assert [one.score for one in Workspace().candidates.find()] == [7.5, None, 7.5]
        candidate(project, "accept", 1)
        broken.clear()
        server.requests.clear()
        assert candidate(project, "score").code == 0 and len(server.requests) == 1
    assert [one.score for one in Workspace().candidates.find()] == [7.5] * 3
    assert golden_cases(project)["a"]["metadata"]["golden"] == "a"
    assert Workspace().get("latest").id == first


def test_bad_evaluators_store_no_batch(project):
    project.write("a.jsonl", [{"input": "q"}])
    project.write("score.yaml", "evaluators: [contians]")
    options = ("recommend", "gold", "a.jsonl", "--scenario", "s")
    assert "score.yaml:1" in candidate(project, *options, "--evaluators", "score.yaml").err
    assert candidate(project, *options, "--json").json["batch"] == 1
    waiting = candidate(project, "score")
    assert waiting.code == 4 and "No evaluator was chosen" in waiting.out


def ask(input, context=None):
    return Question.of(Case("", input, context))


@pytest.mark.parametrize("template", [0, 20])
def test_the_search_agrees_with_comparing_every_pair(template):
    dice = random.Random(1)
    words = ["".join(dice.choices("abcdefghijklmnop", k=5)) for _ in range(500)]
    texts = [words[:template] + dice.choices(words, k=20) for _ in range(150)]
    texts += [[w if dice.random() > 0.04 else "other" for w in text] for text in texts[:100]]
    questions = [ask(" ".join(text)) for text in texts]
    grams = [{q.input[n : n + 4] for n in range(len(q.input) - 3)} for q in questions]
    alike = {
        (a, b)
        for (a, one), (b, other) in combinations(enumerate(grams), 2)
        if len(one & other) >= 0.8 * len(one | other)
    }
    among = duplicates.find([], questions)
    across = [None] * 150 + duplicates.find(questions[:150], questions[150:], among_new=False)
    for matches in (among, across):
        found = {(match.index, late) for late, match in enumerate(matches) if match}
        assert found <= alike and len(found) >= 0.97 * len(alike) > 70


def test_the_search_is_not_quadratic_when_all_look_alike(monkeypatch):
    compared = []
    monkeypatch.setattr(duplicates, "similarity", lambda *pair: compared.append(pair) or 0)
    duplicates.find([], [ask(f"{LONG} {n}") for n in range(3000)])
    assert 0 < len(compared) < 3000


def test_what_cases_share_does_not_make_them_duplicates():
    def chat(text):
        return [{"role": "system", "content": LONG * 5}, {"role": "user", "content": text}]

    differ = [ask(chat("Refund?")), ask(chat("Warranty?")), ask("Sum up", LONG), ask("Why?", LONG)]
    differ += [
        ask("Sum up", "Something else"),
        ask(""),
        ask([]),
        ask("退货期为三十天吗，运费是否免费呢"),
    ]
    assert duplicates.find([], differ, 0.8)[:6] == [None] * 6
    assert duplicates.find(differ, [ask("退货期为三十天吗，运费是否免费呢？")])[0].index == 7
