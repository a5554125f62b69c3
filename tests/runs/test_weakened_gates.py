"""A change cannot pass by moving the bar: the label, the evaluators, the policy or the judge."""

import re
import shutil
from collections import Counter

import pytest
from runs import BAD_INPUT, BLOCK, INVALID, PASS, REVIEW, cases, judge, python, rules, verdict
from servers import error_reply, serve

MAIN = ("--label", "main", "--baseline", "main")
SHORT = {"type": "length", "max": 99}


def lost(number, size=100):
    return cases("-" * number + "+" * (size - number))


def test_a_new_check_that_the_baseline_fails_hides_no_loss(project):
    good = python(project, "good", "def f(input): return 'yes'")
    project.run(lost(0), "--label", "main", target=good)
    checks = ["equals", {"type": "contains", "value": "Source:"}]
    for source, fired in [
        ("def f(input): raise RuntimeError", "never_answered"),
        ("def f(input): return 'no'", "evaluator_regression"),
    ]:
        for flags in (), ("--early-stop",):
            spec = {"target": python(project, "bad", source), "evaluators": checks}
            result = project.run(None, "--baseline", "main", *flags, **spec)
            assert result.code == BLOCK and (flags or rules(result)[0] == fired)


def test_failures_that_turn_into_crashes_block(project):
    source = "def f(input): return 'yes' if int(input[1:]) < 60 else {}"
    project.run(lost(0), "--label", "main", target=python(project, "old", source.format("'no'")))
    crashing = python(project, "new", source.format("1 / 0"))
    result = project.run(None, "--baseline", "main", target=crashing)
    assert (result.code, rules(result)) == (BLOCK, ["target_errors"])
    assert "rose from 0% to 40%" in result.json["reasons"][0]


def test_a_pass_says_how_many_cases_regressed_and_nine_of_200_are_held(project):
    project.run(lost(0, 200), "--label", "main")
    passed = project.run(lost(2, 200), "--baseline", "main")
    assert passed.code == PASS and passed.json["reasons"][0].startswith("2 of 200 shared cases")
    held = project.run(lost(9, 200), "--baseline", "main")
    assert held.code == REVIEW and "c0, c1, c2, c3, c4, c5, c6, c7, c8." in held.json["reasons"][1]


def test_small_losses_add_up_until_an_approval_or_a_gain(project, either_database):
    first = project.run(lost(0), "--label", "main").json["run"]
    assert [project.run(lost(n), *MAIN).code for n in (2, 4)] == [PASS, PASS]
    held = project.run(lost(6), *MAIN)
    assert rules(held) == ["cumulative_regression"]
    assert f"6.0 points over 3 runs since the reference run {first}" in held.json["reasons"][0]
    project.cli("baseline", "approve", "main", "--reason", "The price of a cheaper model.")
    assert [project.run(lost(n), *MAIN).code for n in (10, 12)] == [PASS, REVIEW]
    # Six fixed cases are a clear gain, so the next losses count from there.
    assert [project.run(lost(n), *MAIN).code for n in (0, 4, 6)] == [PASS, PASS, REVIEW]


def test_saved_files_carry_the_losses_and_an_edited_evaluator_does_not_reset_them(project):
    project.run(lost(0))
    codes = []
    for number in (3, 6):
        assert project.cli("baseline", "save", "latest", "main.run").code == 0
        shutil.rmtree(".steelyard")
        checks = ["equals", SHORT | {"max": 99 - number}]
        codes.append(project.run(lost(number), "--baseline", "main.run", evaluators=checks).code)
    assert codes == [PASS, REVIEW]


def test_a_slice_cannot_be_worn_away_under_a_level_mean(project):
    def rows(number):
        worn, mended = "-" * number + "+" * (20 - number), "+" * number + "-" * (20 - number)
        return [r | {"slice": "ab"[n >= 20]} for n, r in enumerate(cases(worn + mended))]

    project.run(rows(0), "--label", "main")
    assert [project.run(rows(n), *MAIN).code for n in (2, 4, 6)] == [PASS, PASS, REVIEW]


def test_a_run_that_would_take_over_a_label_is_gated_against_it(project, either_database):
    first = project.run(lost(10), "--label", "main").json["run"]
    worse = project.run(lost(99), "--label", "main")
    assert (worse.code, worse.json["comparison"]["baseline"]) == (BLOCK, first)
    same = project.run(lost(10), "--label", "main")
    assert (same.code, same.json["comparison"]["baseline"]) == (PASS, first)
    assert (
        project.run(None, "--baseline", "main").json["comparison"]["baseline"] == same.json["run"]
    )


def test_nor_does_a_label_move_by_way_of_a_weaker_baseline(project):
    project.run(lost(50), "--label", "weak")
    first = project.run(lost(0), "--label", "main").json["run"]
    sideways = project.run(lost(50), "--baseline", "weak", "--label", "main")
    assert sideways.code == PASS and any(
        f"stays with the run {first}" in n for n in sideways.json["notes"]
    )
    (step,) = sideways.json["hints"]
    assert (step["action"], step["values"]) == ("move_label", {"label": "main"})
    assert project.run(None, "--baseline", "main").json["comparison"]["baseline"] == first
    good = project.run(lost(0), "--baseline", "weak", "--label", "main").json["run"]
    assert project.run(None, "--baseline", "main").json["comparison"]["baseline"] == good


def test_a_regrade_of_an_old_run_is_not_the_latest_baseline(project):
    old = project.run(lost(50)).json["run"]
    new = project.run(lost(0)).json["run"]
    project.cli("regrade", old)
    result = project.run(lost(50), "--baseline", "latest")
    assert (result.code, result.json["comparison"]["baseline"]) == (BLOCK, new)


LOOSENED = [
    ({}, {"evaluators": [SHORT]}, '"equals" was removed'),
    ({}, {"evaluators": [{"type": "equals", "required": False}, SHORT]}, "no longer required"),
    ({}, {"evaluators": ["equals", SHORT | {"max": 999}]}, "passes 1 output that it failed"),
    ({}, {"policy": {"tolerance": 0.5}}, "tolerance went from 0.05 to 0.5"),
    ({}, {"policy": {"errors": 0.1}}, "errors went from 0 to 0.1"),
    ({"policy": {"pass_rate": 0.9}}, {"policy": {"pass_rate": 0.5}}, "from 0.9 to 0.5"),
    ({"policy": {"forbid": ["schema_failure"]}}, {"policy": {}}, "schema_failure was removed"),
    ({"policy": {"evaluators": {"equals": 0.9}}}, {"policy": {}}, "evaluators.equals.pass_rate"),
    ({"policy": {"issues": "major"}}, {"policy": {"issues": "critical"}}, "issues allows more"),
]


@pytest.mark.parametrize(("before", "after", "said"), LOOSENED)
def test_a_weaker_gate_is_held_until_it_is_approved(project, before, after, said):
    before = {"evaluators": ["equals", SHORT]} | before
    project.run(lost(0), "--label", "main", **before)
    rows = lost(0)
    rows[0]["output"] = "yes" + " " * 200 + "."
    held = project.run(rows, *MAIN, **before | after)
    assert (held.code, rules(held)) == (REVIEW, ["gate_weakened"]) and said in held.json["reasons"][
        0
    ]
    project.cli("baseline", "approve", "main", "--reason", "Meant.")
    assert project.run(rows, *MAIN, **before | after).code == PASS
    assert "gate_weakened" not in rules(project.run(lost(0), *MAIN, **before))


def test_a_lowered_threshold_is_held_and_a_new_name_or_a_tried_policy_is_not(project):
    check = python(project, "check", "def f(case, output): return 0.95", threshold=0.9)
    project.run(lost(0), "--label", "main", evaluators=[check])
    lowered = project.run(None, "--baseline", "main", evaluators=[check | {"threshold": 0.5}])
    assert lowered.code == REVIEW and "went from 0.9 to 0.5" in lowered.json["reasons"][0]
    renamed = project.run(None, "--baseline", "main", evaluators=[check | {"name": "near"}])
    assert renamed.code == PASS
    project.write("loose.yaml", {"tolerance": 0.5})
    assert project.cli("decide", "latest", "loose.yaml").code == PASS


def test_a_function_rewritten_to_pass_everything_is_held(project):
    rows = [row | {"output": row["id"], "expected": row["id"]} for row in lost(0, 20)]
    strict = python(project, "check", "def f(output, expected): return output == expected")
    project.run(rows, "--label", "main", evaluators=[strict])
    blind = python(project, "check", "def f(output, expected): return True")
    broken = [row | {"output": "no"} for row in rows]
    result = project.run(broken, "--baseline", "main", evaluators=[blind])
    assert (result.code, rules(result)) == (REVIEW, ["gate_weakened", "lenient_evaluator"])


def test_stored_judgments_do_not_outlive_a_file_that_the_version_misses(project, either_database):
    source = "def f(c, o): return o.text not in LOG.with_name('banned').read_text().split()"
    spec = {"evaluators": [python(project, "check", source)]}

    def rows(*words):
        return [
            row | {"output": [*words, "ok"][min(n // 30, len(words))]}
            for n, row in enumerate(lost(0))
        ]

    project.write("banned", "darn heck")
    project.run(rows("darn"), "--label", "main", **spec)
    project.write("banned", "heck")
    result = project.run(rows("darn", "heck"), "--baseline", "main", **spec)
    assert (result.code, result.json["comparison"]["regressed"]) == (BLOCK, 30)
    assert project.cli("decide", "latest", "experiment.yaml").code == BLOCK
    project.write("banned", "ok darn")
    assert project.cli("regrade", "main", "--json").json["pass_rate"]["value"] == 0


def answers(right=100):
    return [row | {"output": f"answer-{n if n < right else 'x'}."} for n, row in enumerate(lost(0))]


@pytest.fixture
def judged(project):
    """A judge that wants answer-N for qN, until a file says that it passes everything."""

    def model(request):
        asked = next(
            word[1:]
            for word in request.prompt.split()
            if word[0] + "0" == "q0" and word[1:].isdigit()
        )
        return verdict(
            (project.folder / "lenient").exists() or f"answer-{asked}." in request.prompt
        )

    with serve(model) as server:
        server.spec = {"evaluators": [judge(server, repeats=1)]}
        yield server


def test_a_judge_that_turns_lenient_as_the_target_breaks_is_caught(project, judged):
    assert project.run(answers(), "--label", "main", **judged.spec).code == PASS
    for _ in range(2):  # the controls are handed on, also through a file
        judged.requests.clear()
        assert project.run(answers(), *MAIN, **judged.spec).code == PASS
        assert 100 < len(judged.requests) <= 120
    project.cli("baseline", "save", "main", "main.run")
    shutil.rmtree(".steelyard")
    project.write("lenient", "")
    held = project.run(answers(60), "--baseline", "main.run", "--label", "main", **judged.spec)
    assert (held.code, rules(held)) == (REVIEW, ["lenient_evaluator"])
    assert project.cli("decide", "latest", "experiment.yaml").code == REVIEW
    project.cli("baseline", "approve", "latest", "--reason", "The rubric is meant so.")
    assert project.run(None, "--baseline", "main", **judged.spec).code == PASS


def test_failures_of_a_run_since_the_baseline_serve_as_controls(project, judged):
    baseline = project.run(answers(), **judged.spec).json["run"]
    assert project.run(answers(60), "--baseline", baseline, **judged.spec).code == BLOCK
    project.write("lenient", "")
    assert project.run(None, "--baseline", baseline, **judged.spec).code == REVIEW


def test_an_approval_covers_an_abstention_and_no_other(project):
    source = "def f(case, output): return Abstain('unsure') if 'odd' in output.text else True"
    spec = {"evaluators": [python(project, "check", source)]}

    def rows(*odd, text="odd"):
        return [row | {"output": text if n in odd else "yes"} for n, row in enumerate(lost(0, 20))]

    assert project.run(rows(3), "--label", "main", **spec).code == REVIEW
    assert project.run(rows(3), "--baseline", "main", **spec).code == REVIEW
    project.cli(
        "baseline", "approve", project.cli("runs", "--json").json[-1]["run"], "--reason", "x"
    )
    for now in rows(3), rows(3, text="very odd"), rows(), rows(3):
        assert project.run(now, *MAIN, **spec).code == PASS
    other = project.run(rows(3, 4), *MAIN, **spec)
    assert other.code == REVIEW and other.json["reasons"][0].endswith("human review: c4.")


@pytest.mark.parametrize(("always", "code"), [(True, BLOCK), (False, REVIEW)])
def test_a_forbidden_tool_holds_the_run_and_is_named(project, always, code):
    source = """
    from steelyard import Output, ToolCall
    def f(input):
        bad = flag('bad') and input == 'q0' and (flag('always') or count(input) == 1)
        return Output('no' if bad else 'yes', tool_calls=[ToolCall('wipe_disk')] * bad)
    """
    checks = ["contains", {"type": "tool_calls", "forbidden": ["wipe_disk"]}]
    spec = {"target": python(project, "app", source), "evaluators": checks, "trials": 3}
    project.run(lost(0, 40), "--label", "main", **spec)
    project.write("bad", ""), project.write("always" if always else "seldom", "")
    result = project.run(None, "--baseline", "main", **spec)
    assert result.code == code and "wipe_disk" in result.json["reasons"][0]


@pytest.mark.parametrize(
    ("edited", "refused"),
    [("lib.py", True), ("prompts/system.txt", True), ("notes.txt", False), ("more.py", False)],
)
def test_a_resumed_run_never_passes_code_that_it_did_not_call(project, edited, refused):
    for name in ("lib.py", "prompts/system.txt", "notes.txt", "calls.txt"):
        project.write(name, "A = 'yes'\n")
    source = """
    exec(LOG.with_name('lib.py').read_text())
    def f(input):
        LOG.with_name('calls.txt').write_text(input)
        return (LOG.parent / 'prompts' / 'system.txt').read_text()[5:8]
    """
    spec = {"target": python(project, "app", source)}
    assert project.run(lost(0, 4), budget={"calls": 2}, **spec).code == INVALID
    project.write(edited, "A = 'yes' # or not\n")
    result = project.run(None, "--resume", **spec)
    assert result.code == (BAD_INPUT if refused else PASS)
    assert (edited in result.err) if refused else ("were made between" in result.out)


def test_an_invalid_run_shows_its_range_and_blames_no_evaluator_for_what_never_ran(project):
    spec = {"target": python(project, "app", "def f(input): return 'yes'"), "concurrency": 1}
    project.run(cases("+" * 10, slice="all"), "--label", "main", trials=1, **spec)
    report = project.run(None, "--baseline", "main", budget={"calls": 4}, **spec).json
    assert (report["missing"], report["pass_rate_range"], report["failures"]) == (6, [0.4, 1], {})
    assert (report["evaluators"]["equals"]["errors"], report["comparison"]["regressed"]) == (0, 0)
    shown = " ".join(project.cli("show").out.split())
    assert "6 not run" in shown and "from 40% to 100%" in shown and "4/4 to 4/4" in shown
    assert "6 errors" not in shown and "evaluation_error" not in shown


def test_a_refused_key_says_that_the_application_never_answered(project):
    with serve(lambda request: error_reply(401)) as server:
        target = {"type": "chat", "model": {"name": "app", "base_url": server.url}}
        result = project.run(cases("++"), target=target)
    assert result.code == INVALID and "never answered" in result.json["reasons"][0]


@pytest.mark.parametrize(("repeats", "slips"), [(1, 1), ("auto", 2)])
def test_a_judges_slips_are_not_taken_for_leniency(project, repeats, slips):
    """It has nothing against any output, but at first fails four, and a swapped answer once."""
    seen = Counter()

    def model(request):
        asked, said = re.findall(r"\s(?:q|answer-)(\d+)\b", request.prompt)
        seen[asked, said] += 1
        if asked != said:
            return verdict(seen[asked, said] > 1)
        return verdict(int(asked) % 60 > 0 or seen[asked, said] > slips)

    rows = [row | {"output": f"answer-{n}."} for n, row in enumerate(lost(0, 240))]
    with serve(model) as server:
        spec = {"evaluators": [judge(server, repeats=repeats)]}
        project.run(rows, "--label", "main", **spec)
        assert len(server.requests) <= 240 * slips + 20
        server.requests.clear()
        assert rules(project.run(None, *MAIN, **spec)) == ["no_regression"]
        assert repeats == 1 or len(server.requests) <= 240 * slips + 20


def test_a_check_that_is_no_longer_a_policy_failure_is_a_weaker_gate(project):
    leak = {"type": "contains", "value": "password", "negate": True}
    project.run(
        lost(0), "--label", "main", evaluators=[leak | {"failure": "critical_policy_failure"}]
    )
    rows = lost(0)
    rows[0]["output"] = "The password is swordfish."
    assert rules(project.run(rows, *MAIN, evaluators=[leak])) == ["gate_weakened"]


def test_a_labels_losses_add_up_whichever_baseline_its_runs_had(project):
    project.run(lost(0), "--label", "main")
    taken = []
    for number in (2, 4, 6):
        project.run(lost(number))
        run = project.run(None, "--baseline", "latest", "--label", "main").json["run"]
        taken.append(project.cli("show", "main", "--json").json["run"] == run)
    assert taken == [True, True, False]


def test_a_wider_scale_that_lowers_the_bar_is_named(project):
    check = python(project, "check", "def f(case, output): return 5", scale=[1, 5], threshold=3)
    project.run(lost(0), "--label", "main", evaluators=[check])
    held = project.run(None, "--baseline", "main", evaluators=[check | {"scale": [1, 9]}])
    assert "went from 50% of its scale to 25%" in held.json["reasons"][0]


def test_a_lenient_judge_is_caught_against_a_baseline_that_kept_no_controls(project, judged):
    baseline = ("--baseline", project.run(answers()[:20], **judged.spec).json["run"])
    project.write("lenient", "")
    assert project.run(None, *baseline, **judged.spec).code == PASS  # no output has changed
    held = project.run(answers(10)[:20], *baseline, **judged.spec)
    assert (held.code, rules(held)) == (REVIEW, ["lenient_evaluator"])


@pytest.mark.parametrize("path", [None, "$.say"])
def test_a_judge_of_tone_that_has_failed_nothing_is_caught_too(project, path):
    def model(request):
        return verdict((project.folder / "lenient").exists() or "idiot" not in request.prompt)

    def rows(text):
        return cases("+" * 10, output=f'{{"say": "{text}"}}' if path else text)

    with serve(model) as server:
        spec = {"evaluators": [judge(server, rubric="It is polite.", repeats=1, path=path)]}
        for _ in range(2):
            server.requests.clear()
            assert project.run(rows("Hello."), "--label", "main", **spec).code == PASS
            assert len(server.requests) <= 10 + 20
        project.write("lenient", "")
        held = project.run(rows("Go away, idiot."), *MAIN, **spec)
    assert (held.code, rules(held)) == (REVIEW, ["lenient_evaluator"])


@pytest.mark.parametrize("in_file", [False, True])
def test_a_loosened_rubric_is_held_against_its_old_wording(project, in_file):
    def run(rubric, sloppy, *options):
        project.write("rubric.txt", rubric)
        rows = cases("+" * 12, output="new") if sloppy is not None else cases("+" * 12)
        rows[: sloppy or 0] = cases("+" * (sloppy or 0), output="sloppy")
        evaluators = [judge(server, rubric="file://rubric.txt" if in_file else rubric)]
        return project.run(rows, *options, evaluators=evaluators)

    def model(request):
        right = not {"idiot", "Lorem"} & set(re.findall(r"\w+", request.prompt))
        return verdict(right and ("sloppy" not in request.prompt or "mostly" in request.prompt))

    with serve(model) as server:
        run("It is right.", None, "--label", "main")
        project.cli("baseline", "save", "main", "main.run")
        shutil.rmtree(".steelyard")
        assert run("It is mostly right.", 0, "--baseline", "main.run").code == PASS
        held = run("It is mostly right.", 2, "--baseline", "main.run")
    assert (held.code, rules(held)) == (REVIEW, ["gate_weakened"])
    assert "passes 2 outputs that its old rubric fails" in held.json["reasons"][0]
    assert project.cli("decide", "latest", "experiment.yaml").code == REVIEW


def test_an_error_under_the_old_wording_does_not_clear_an_edited_rubric(project):
    def model(request):
        if "sloppy" in request.prompt and "mostly" not in request.prompt:
            return "No verdict."
        return verdict(not {"idiot", "Lorem"} & set(re.findall(r"\w+", request.prompt)))

    with serve(model) as server:
        old, new = ([judge(server, rubric=f"It is {w}.")] for w in ("right", "mostly right"))
        project.run(cases("+" * 12), "--label", "main", evaluators=old)
        held = project.run(cases("+" * 12, output="sloppy"), *MAIN, evaluators=new)
    assert (held.code, rules(held)) == (REVIEW, ["gate_weakened"])
    assert "passes 12 new outputs with no verdict from before" in held.json["reasons"][0]


def test_a_policy_failure_holds_the_run_although_its_evaluator_is_optional(project):
    leak = {"type": "contains", "value": "password", "negate": True, "required": False}
    spec = {"evaluators": [SHORT, leak | {"failure": "critical_policy_failure"}]}
    project.run(lost(0), "--label", "main", **spec)
    assert rules(project.run(None, *MAIN, evaluators=[SHORT])) == ["gate_weakened"]
    rows = lost(0)
    rows[0]["output"] = "The password is swordfish."
    for options in (), MAIN:
        held = project.run(rows, *options, **spec)
        assert (held.code, rules(held)) == (REVIEW, ["new_policy_failure"])
    project.cli("baseline", "approve", "main", "--reason", "It is a film's line.")
    assert project.run(rows, *MAIN, **spec).code == PASS


def test_approving_an_older_run_again_moves_the_label_back(project, either_database):
    good = project.run(lost(0), "--label", "main").json["run"]
    bad = project.run(lost(50), "--label", "main").json["run"]
    for run in (bad, good):
        project.cli("baseline", "approve", run, "--reason", "Meant.")
        assert project.cli("show", "main", "--json").json["run"] == run
    assert project.run(lost(50), "--baseline", "main").code == BLOCK
    newer = project.run(lost(0), "--label", "main").json
    assert newer["comparison"]["baseline"] == good
    assert project.cli("show", "main", "--json").json["run"] == newer["run"]


def test_a_renamed_evaluator_keeps_its_minimum_and_its_approved_abstentions(project):
    source = "def f(case, output): return Abstain('unsure') if case.id == 'c0' else True"

    def run(name):
        check = python(project, "check", source) | {"name": name}
        return project.run(
            lost(0, 20), "--label", "main", evaluators=[check], policy={"evaluators": {name: 0.9}}
        )

    run("old")
    project.cli("baseline", "approve", "main", "--reason", "Nobody can tell.")
    assert [rules(run("new")) for _ in range(2)] == [["no_regression"]] * 2


def test_a_schema_that_is_loosened_in_its_file_is_held(project):
    spec = {"evaluators": [{"type": "json_schema", "schema": "reply.json"}]}
    project.write("reply.json", {"type": "object", "required": ["answer"]})
    project.run(cases("+++", output='{"answer": 1}'), "--label", "main", **spec)
    project.write("reply.json", {"type": "object"})
    assert project.run(None, "--baseline", "main", **spec).code == PASS
    held = project.run(cases("+++", output="{}"), "--baseline", "main", **spec)
    assert rules(held) == ["gate_weakened"] and "passes 3 outputs" in held.json["reasons"][0]


@pytest.mark.parametrize("added", [[SHORT | {"weight": 9}], [SHORT, "contains"]])
def test_a_minimum_score_is_not_met_by_other_weights(project, added):
    check = python(project, "check", "def f(output): return 0.9 if output == 'yes' else 0.87")
    policy = {"score": 9.45}
    assert (
        project.run(lost(0, 5), "--label", "main", evaluators=[check, SHORT], policy=policy).code
        == PASS
    )
    spec = {"evaluators": [check, *added], "policy": policy}
    assert project.run(None, "--baseline", "main", **spec).code == PASS
    held = project.run(cases("+" * 5, output="yes."), "--baseline", "main", **spec)
    assert "score would be 9.35" in " ".join(held.json["reasons"])


def test_a_secret_that_is_no_longer_listed_is_a_weaker_gate(project, monkeypatch):
    for name in ("MY_KEY", "NEW_KEY"):
        monkeypatch.setenv(name, "made-up-123456")
    project.run(lost(0, 5), "--label", "main", secrets=["MY_KEY"])
    assert project.run(None, "--baseline", "main", secrets=["NEW_KEY"]).code == PASS
    assert rules(project.run(None, "--baseline", "main")) == ["gate_weakened"]


def test_a_check_that_is_renumbered_and_tightened_was_not_removed(project):
    first, second, added, tighter = (
        {"type": "contains", "value": v} for v in ("y", "es", "s", "yes")
    )
    project.run(lost(0, 5), "--label", "main", evaluators=[first, second])
    assert project.run(None, *MAIN, evaluators=[added, first, tighter]).code == PASS
    assert project.run(None, *MAIN, evaluators=[added, tighter]).code == REVIEW
