"""The skill scenario, with a real sandbox. Only a model's replies are scripted."""

import json
import re

import pytest
from servers import error_reply, openai_reply, serve

import steelyard

pytestmark = pytest.mark.needs("bwrap")

HEAD = "---\nname: greet\ndescription: Greets people.\n---\n"
ASKS = [{"id": n, "prompt": f"Greet guest {n}"} for n in range(6)]
SAYS_AHOY = [{"type": "contains", "value": "Ahoy"}]


def write_skill(project, evals=ASKS, script=None):
    project.write("greet/SKILL.md", f"{HEAD}Always say Ahoy.\n")
    if evals is not None:
        project.write("greet/evals/evals.json", {"skill_name": "greet", "evals": evals})
    if script:
        project.write("greet/run.py", script)


def run(project, *args, top=None, **options):
    scenario = {"type": "skill", "skill": "./greet"} | options
    project.write("experiment.yaml", {"name": "test", "scenario": scenario} | (top or {}))
    return project.cli("run", "experiment.yaml", "--json", *args)


def gain(result):
    table = result.json["tables"][0]
    return {label: sides for label, *sides in table["rows"]}, table["caption"]


def skilled(request):
    return "Always say Ahoy." in request.prompt


def shell(command):
    call = {"function": {"name": "shell", "arguments": json.dumps({"command": command})}}
    return openai_reply(None, "tool_calls", tool_calls=[call])


@pytest.fixture
def model():
    with serve(lambda request: openai_reply("Ahoy" if skilled(request) else "Hi")) as server:
        server.spec = {"name": "m", "base_url": server.url}
        yield server


def test_the_template_runs_offline_and_a_broken_skill_is_blocked(project):
    assert project.cli("init", "skill").code == 0
    result = project.cli("run", "experiment.yaml", "--json")
    assert result.code == 0
    rows, verdict = gain(result)
    assert rows["Trials passed"] == ["8 of 8", "2 of 8"]
    assert verdict == "The skill helps: it does better on 6 of 8 cases and worse on 0 (p = 0.031)."
    assert result.json["failures"] == {}
    assert result.json["manifest"]["target"]["version"] == "1"

    script = project.folder / "skills/user-registration/1/scripts/register.py"
    script.write_text(script.read_text().replace("if age < 18:", "if age <= 18:"))
    broken = project.cli("run", "experiment.yaml", "--json", "--case", "just-adult")
    assert broken.code == 1 and "have a guardian" in project.export()[0]["reason"]
    assert broken.json["manifest"]["target"]["hash"] != result.json["manifest"]["target"]["hash"]


def test_passing_outputs_are_recommended_and_become_golden(project):
    project.cli("init", "skill")
    script = project.folder / "skills/user-registration/1/scripts/register.py"
    script.write_text(script.read_text().replace("if age < 18:", "if age <= 18:"))
    assert project.cli("run", "experiment.yaml").code == 1
    passing = {c["id"]: c["trials"][0]["output"] for c in project.export() if not c["failure"]}
    assert len(passing) == 7

    project.cli("candidate", "recommend", "users", "--run", "latest", "--scenario", "skill")
    listed = project.cli("candidate", "list", "--json").json
    assert [one["status"] for one in listed] == ["pending"] * 7
    assert project.cli("candidate", "accept", "--batch", 1).code == 0
    golden = project.cli("dataset", "export", "users").lines
    assert {case["id"]: case["metadata"]["golden"] for case in golden} == passing

    with (project.folder / "experiment.yaml").open("a") as file:
        file.write('dataset: users\nevaluators: [{type: equals, value: "{{ metadata.golden }}"}]')
    again = project.cli("run", "experiment.yaml", "--json")
    assert (again.code, again.json["evaluators"]["equals"]["scored"]) == (0, 7)


def test_an_agent_is_judged_on_assertions_with_and_without_the_skill(project, model):
    one = {
        "id": 1,
        "prompt": "Greet the guests",
        "expected_output": "A sailor's greeting",
        "files": ["evals/files/guests.csv", "evals/files/logo.png"],
        "assertions": ["It says the pirate word"],
        "expectations": ["It delivers a card"],
    }
    write_skill(project, [one])
    project.write("greet/evals/files/guests.csv", "Ada")
    project.write("greet/evals/files/logo.png", b"\xff\x00\xfe")
    command = "cp evals/files/guests.csv outputs/card.txt; wc -c evals/*/*.png; find /skill evals"

    def agent(request):
        first = len(request.json["messages"]) == 2
        return shell(command) if first else openai_reply("Ahoy" if skilled(request) else "Hi")

    def judge(request):
        holds = ["Ahoy" in request.prompt, "Delivered file card.txt:\nAda" in request.prompt]
        claims = [{"claim": n, "holds": said} for n, said in enumerate(holds, 1)]
        return openai_reply(json.dumps({"reason": "seen", "claims": claims}))

    model.handler = agent
    with serve(judge) as judging:
        result = run(project, model=model.spec, judge={"name": "j", "base_url": judging.url})
    assert result.code == 0
    rows, verdict = gain(result)
    assert rows["Score of assertions"] == ["10.00", "5.00"] and rows["Tokens"] == ["30", "30"]
    assert verdict.startswith("Too few cases differ")
    assert result.json["evaluators"]["assertions (without)"]["score"]["value"] == 5
    assert result.json["score"]["value"] == 10
    spent = result.json["spending"]["target"]
    assert (spent["requests"], spent["input_tokens"]) == (2, 20)
    spent = result.json["spending"]["evaluators"]
    assert spent["requests"] == 2 + len(judging.requests)
    assert "Input file evals/files/guests.csv:\nAda" in judging.requests[0].prompt

    (trial,) = project.export()[0]["trials"]
    roles = ["system", "user", "assistant", "tool", "assistant"]
    assert [message["role"] for message in trial["messages"]] == roles
    assert [(c["name"], c["arguments"]) for c in trial["tool_calls"]] == [
        ("shell", {"command": command})
    ]
    ours, theirs = (side["messages"][3]["content"] for side in (trial, trial["details"]["without"]))
    assert "3 evals/files/logo.png" in ours and "/skill/SKILL.md" in ours
    assert "SKILL.md" not in theirs
    assert not any(re.search("evals.json|pirate|sailor", one.prompt) for one in model.requests)


@pytest.mark.parametrize(
    ("ours", "theirs", "code", "verdict"),
    [
        ("Hi", "Ahoy", 1, "The skill hurts: it does better on 0 of 6 cases and worse on 6"),
        ("Ahoy", "Ahoy", 0, "The skill adds nothing here"),
    ],
)
def test_only_the_skills_side_decides(project, model, ours, theirs, code, verdict):
    write_skill(project)
    model.handler = lambda request: openai_reply(ours if skilled(request) else theirs)
    result = run(project, model=model.spec, evaluators=SAYS_AHOY)
    assert result.code == code and gain(result)[1].startswith(verdict)


def test_faults_on_either_side_never_flatter_the_skill(project, model):
    def agent(request):
        fault = request.json["messages"][1]["content"]
        if fault == ("loops with" if skilled(request) else "loops without"):
            return shell("true")
        if fault == "outage" and not skilled(request):
            return error_reply(500)
        return openai_reply("Ahoy")

    model.handler = agent
    write_skill(
        project, [{"id": p, "prompt": p} for p in ("loops with", "loops without", "outage")]
    )
    polite = [{"type": "contains", "value": "Arr", "negate": True}]
    top = {"retries": 0, "evaluators": [{"type": "length", "max": 10}]}
    result = run(project, model=model.spec, evaluators=polite, bounds={"calls": 2}, top=top)
    assert result.code == 1
    assert [case["failure"] for case in project.export()] == ["target_error", None, None]
    assert [row[:2] for row in result.json["tables"][1]["rows"]] == [
        ["loops with", "hurts"],
        ["loops without", "helps"],
    ]
    notes = " ".join(result.json["notes"])
    assert "did not finish with the skill: 1" in notes and "are not compared: 1" in notes
    assert "Judged only with the skill: length" in notes


def test_a_wrong_key_stops_the_run(project, model):
    write_skill(project, ASKS[:1])
    model.handler = lambda request: error_reply(401)
    result = run(project, model=model.spec, evaluators=SAYS_AHOY)
    assert result.code == 4 and result.json["cases"]["failed"] == 0


def test_a_box_that_cannot_be_set_up_fails_no_case(project):
    write_skill(project, None, "print('Ahoy')")
    cases = [{"input": "Greet", "context": {"files": {"big.txt": "x" * 2_000_000}}}]
    options = {"script": "run.py", "evaluators": SAYS_AHOY, "limits": {"disk_mb": 1}}
    result = run(project, top={"dataset": cases}, **options)
    assert result.code == 4 and result.json["cases"]["failed"] == 0


def test_a_dataset_stands_in_for_evals_and_a_file_can_be_the_answer(project):
    script = """
import json, sys
if sys.stdin.read() == "count":
    rows, more = open("in/a.txt").read(), json.load(open("context.json"))["more"]
    json.dump({"n": len(rows) + more}, open("outputs/n.json", "w"))
"""
    write_skill(project, None, script)
    context = {"files": {"in/a.txt": "abc"}, "more": 1}
    cases = [{"input": ask, "context": context, "expected": {"n": 4}} for ask in ("count", "no")]
    top = {"dataset": cases, "evaluators": ["equals"]}
    result = run(project, script="run.py", output="n.json", json=True, top=top)
    first, second = project.export()
    assert (first["outcome"], first["trials"][0]["output"]) == ("pass", {"n": 4})
    assert second["failure"] == "target_error" and "outputs/n.json" in second["reason"]
    assert "Nothing was run without the skill" in " ".join(result.json["notes"])


def test_a_regrade_judges_both_sides_again_without_running_them(project, model):
    write_skill(project, ASKS[:2])
    run(project, model=model.spec, evaluators=SAYS_AHOY)
    path = project.folder / "experiment.yaml"
    path.write_text(path.read_text().replace("Ahoy", "Hi"))
    result = project.cli("regrade", "latest", "experiment.yaml", "--json")
    assert gain(result)[0]["Trials passed"] == ["0 of 2", "2 of 2"]
    assert len(model.requests) == 4


@pytest.mark.parametrize(
    ("evals", "options", "words"),
    [
        (None, {}, "there is no greet/evals/evals.json"),
        ([], {}, "there are no cases"),
        ([{"id": 1}], {}, "eval 1: Object missing required field `prompt`"),
        ([ASKS[0], ASKS[0]], {}, 'the id "0" is also that of'),
        ([{"prompt": "p", "assertion": ["a"]}], {}, 'The closest is "assertions"'),
        ([{"prompt": "p", "assertions": ["a"]}], {}, "nothing would judge the assertions"),
        ([{"prompt": "p", "files": ["gone.csv"]}], {}, 'no file "gone.csv"'),
        ([{"prompt": "p", "files": ["../experiment.yaml"]}], {}, "is not in the"),
        (ASKS, {"without": True}, "there is no `model`"),
        (ASKS, {"without": "gone.py"}, "gone.py: cannot be read"),
        (ASKS, {"evaluators": ["contians"]}, 'The closest is "contains"'),
        (ASKS, {"evaluators": [{"type": "regex", "pattern": "("}]}, "experiment.yaml:10"),
        (ASKS, {"evaluators": []}, "no evaluator is required"),
        (ASKS, {"judge": "gpt"}, "does not name a provider"),
    ],
)
def test_bad_input_is_refused(project, evals, options, words):
    write_skill(project, evals, "print('Ahoy')")
    result = run(project, **{"script": "run.py", "evaluators": SAYS_AHOY} | options)
    assert result.code == 2 and words in result.err


def test_the_cost_of_a_skill_leaves_out_the_task_done_without_it(project, model):
    write_skill(project, ASKS[:1])
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "cost": 1.0}
    model.handler = lambda request: openai_reply("Ahoy" if skilled(request) else "Hi", usage=usage)
    top = {"evaluators": [{"type": "cost", "max": 1.5}]}
    result = run(project, top=top, model=model.spec, evaluators=SAYS_AHOY)
    assert result.code == 0
    assert [side["cost"] for side in result.json["spending"].values()] == [1.0, 1.0]


def test_a_baseline_that_stored_the_sum_of_both_sides_hides_no_rise_in_cost(project):
    def costing(total, own, **more):
        details = {"usage": {"cost": own}, "without": {"usage": {"cost": 1.0}}}
        output = steelyard.Output("Ahoy", usage=steelyard.Usage(cost=total), details=details)
        cases, policy = [{"input": n} for n in range(20)], {"cost_increase": 0.5}
        return steelyard.evaluate(
            dataset=cases, target=lambda _: output, evaluators=SAYS_AHOY, policy=policy, **more
        )

    summed = costing(2.0, 1.0)
    assert costing(1.0, 1.0, baseline=summed.id).decision == "PASS"
    assert costing(2.0, 2.0, baseline=summed.id).decision == "BLOCK"
