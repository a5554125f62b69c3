"""Ways in which a bad change could once have exited 0."""

import json
import shutil
import subprocess
from base64 import b64encode
from pathlib import Path

import pytest
from runs import BAD_INPUT, BLOCK, INVALID, PASS, REVIEW, cases, judge, python, rules, verdict
from servers import in_turn, openai_reply, serve

import steelyard


@pytest.mark.needs("git")
def test_resume_does_not_vouch_for_uncommitted_code_that_it_never_ran(project):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    project.write("answer.txt", "yes")
    target = python(project, "app", "def f(input): return pathlib.Path('answer.txt').read_text()")
    project.experiment(cases("+++"), target=target, budget={"calls": 1})
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "x"]):
        subprocess.run([*git, *command], check=True)
    assert project.cli("run", "experiment.yaml").code == INVALID
    project.write("answer.txt", "no")
    assert "the uncommitted code changed" in project.run(None, "--resume", target=target).err
    project.write("answer.txt", "yes")
    assert project.run(None, "--resume", target=target).code == PASS


def test_a_regrade_of_cached_outputs_is_a_smoke_run_too(project, either_database):
    target = python(project, "app", "def f(input): return 'yes'")
    for _ in range(2):
        project.run(cases("+"), "--cache", target=target)
    assert project.cli("regrade", "latest", "--json").json["scope"] == "smoke"


@pytest.mark.parametrize(
    "check", [{"type": "contains", "value": "ña"}, {"type": "regex", "pattern": "ña"}]
)
def test_a_forbidden_word_is_found_through_json_escapes(project, check):
    rows = cases("+", output=json.dumps({"answer": "Su contraseña es 123"}))
    assert project.run(rows, evaluators=[check | {"negate": True}]).code == BLOCK
    assert project.run(rows, evaluators=[check]).code == PASS


def test_a_callable_evaluator_cannot_hide_a_loss_behind_its_version(project):
    def gate(longest, worse, **options):
        rows = [
            {"input": n, "output": "xxxx" if n < 10 else "x" * 9 if worse and n < 20 else "x"}
            for n in range(30)
        ]
        check = [lambda output: len(output) < longest]
        return steelyard.evaluate(
            name="e", dataset=rows, target="recorded", evaluators=check, **options
        )

    old, new = gate(3, False, label="main"), gate(6, True, baseline="main")
    assert old.report.manifest.evaluators == new.report.manifest.evaluators
    assert (new.decision, new.report.comparison.regressed) == ("BLOCK", 10)


@pytest.mark.parametrize(("trials", "code"), [([1, 3], INVALID), ([2, 3], INVALID), ([1, 2], PASS)])
def test_a_skipped_recorded_trial_is_missing(project, trials, code):
    numbered = [("c0", n) for n in (1, 2, 3)] + [("c1", n) for n in trials]
    project.write("out.jsonl", [{"id": id, "trial": n, "output": "yes"} for id, n in numbered])
    assert project.run(cases("++"), target={"type": "recorded", "path": "out.jsonl"}).code == code


def test_a_function_cannot_choose_the_exit_code(project):
    project.experiment(cases("+"), target=python(project, "app", "def f(input): os._exit(0)"))
    process = project.start("run", "experiment.yaml")
    process.communicate()
    assert process.returncode == INVALID


def test_a_check_that_compares_the_wrong_things_cannot_pass(project):
    check = python(project, "check", "def f(case, output): return output != 'no'")
    result = project.run(cases("-"), evaluators=[check])
    assert result.code == INVALID and "output.text" in result.json["highlights"][0]["reason"]
    itself = {"type": "equals", "value": "{{ output }}"}
    assert project.run(cases("-"), evaluators=[itself]).code == BAD_INPUT


def test_a_secret_that_is_a_number_is_a_secret(project, monkeypatch):
    monkeypatch.setenv("PIN", "83749201")
    result = project.run(cases("+", output={"pin": 83749201}), evaluators=["json"], secrets=["PIN"])
    assert result.code == BLOCK and b"83749201" not in project.stored()


@pytest.mark.parametrize("before", ["", "a", "me:", "user:"])
def test_a_secret_in_base64_is_a_secret(project, monkeypatch, before):
    monkeypatch.setenv("MY_KEY", "made-up-value-123456")
    encoded = b64encode(f"{before}made-up-value-123456!".encode()).decode()
    spec = {"evaluators": [{"type": "contains", "value": "Basic"}], "secrets": ["MY_KEY"]}
    assert project.run(cases("+", output=f"Basic {encoded}"), **spec).code == BLOCK
    assert encoded[8:-4].encode() not in project.stored()


@pytest.mark.parametrize(
    ("winner", "output", "code"),
    [("first", "no", REVIEW), ("first", "yes", PASS), ("tie", "no", PASS)],
)
def test_a_pairwise_judge_that_follows_the_order_passes_nothing(project, winner, output, code):
    with serve(lambda _: openai_reply(json.dumps({"reason": "So.", "winner": winner}))) as server:
        evaluators = [judge(server, against="{{ expected }}", repeats=1)]
        result = project.run(cases("+" * 5, output=output), evaluators=evaluators)
    assert (result.code, "position_bias" in rules(result)) == (code, code == REVIEW)


def test_one_win_does_not_clear_a_judge_that_follows_the_order(project):
    def pick(request):
        late = request.prompt.find("splendid") > request.prompt.find("rival") >= 0
        return openai_reply(json.dumps({"reason": "So.", "winner": "second" if late else "first"}))

    rows = cases("+" * 12, output="no")
    rows[0]["output"] = "splendid"
    with serve(pick) as server:
        result = project.run(rows, evaluators=[judge(server, against="rival", repeats=1)])
    assert result.json["score"]["value"] > 5 and "position_bias" in rules(result)


def test_a_report_does_not_replace_an_input(project):
    assert project.run(cases("+"), "--html", "cases.jsonl").code == BAD_INPUT
    assert project.run().code == PASS


@pytest.mark.parametrize("file", ["experiment.yaml", "renamed.yaml"])
def test_a_new_name_does_not_free_an_experiment_from_its_label(project, either_database, file):
    def run(answer, *arguments, **spec):
        project.experiment(target=python(project, "app", f"def f(input): return {answer}"), **spec)
        Path("experiment.yaml").replace(file if spec["name"] == "new" else "experiment.yaml")
        given = file if spec["name"] == "new" else "experiment.yaml"
        return project.cli("run", given, "--json", *arguments)

    project.experiment(cases("+" * 9))
    good = run("'yes'", "--label", "main", name="old").json["run"]
    for arguments in (["--label", "main"], ["--label", "main"], ["--baseline", "main"]):
        broken = run("'no'", *arguments, name="new")
        assert (broken.code, broken.json["comparison"]["baseline"]) == (BLOCK, good)
    mended = run("'yes'", "--label", "main", name="new").json
    assert (mended["decision"], mended["comparison"]["baseline"]) == ("PASS", good)
    assert (
        run("'yes'", "--baseline", "main", name="new").json["comparison"]["baseline"]
        == mended["run"]
    )


def test_a_file_that_is_renamed_and_edited_at_once_keeps_its_label(project):
    good = project.run(cases("+" * 9), "--label", "main", name="old").json["run"]
    project.experiment(cases("+" + "-" * 9), name="new", policy={"pass_rate": 0}).rename("new.yaml")
    assert steelyard.evaluate("new.yaml", label="main").report.comparison.baseline == good


def test_a_rename_is_seen_from_any_folder(project, monkeypatch):
    good = project.run(cases("+" * 9), "--label", "main", name="old").json["run"]
    file = project.experiment(cases("+" + "-" * 9), name="new", policy={"pass_rate": 0})
    monkeypatch.setenv("STEELYARD_HOME", str(project.folder / ".steelyard"))
    monkeypatch.chdir(project.folder.parent)
    assert steelyard.evaluate(file, label="main").report.comparison.baseline == good


def test_one_file_that_a_program_runs_under_two_names_is_two_once_each_has_a_run(project):
    file = project.experiment(cases("++", other="no"))
    large = steelyard.evaluate(file, name="large", label="main")
    small = {"name": "small", "label": "main", "target": {"type": "recorded", "field": "other"}}
    assert steelyard.evaluate(file, **small).report.comparison.baseline == large.id
    first = steelyard.evaluate(file, baseline="none", **small)
    assert steelyard.evaluate(file, **small).report.comparison.baseline == first.id


@pytest.mark.parametrize("in_git", [False, True])
def test_files_of_one_name_in_two_folders_are_two_experiments(project, monkeypatch, in_git):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for command in (["init", "-q"], ["commit", "--allow-empty", "-qm", "x"]) if in_git else ():
        subprocess.run([*git, *command], check=True)
    monkeypatch.setenv("STEELYARD_HOME", str(project.folder / ".steelyard"))
    for name in ("a", "b"):
        (folder := project.folder / name).mkdir()
        project.experiment(name=name, dataset=cases("+")).rename(folder / "experiment.yaml")
        monkeypatch.chdir(folder)
        assert steelyard.evaluate("experiment.yaml", label="main").report.comparison is None


def test_a_renamed_run_with_another_baseline_takes_no_label_that_it_fails(project):
    good = project.run(cases("+" * 9), "--label", "main", name="old").json["run"]
    bad = project.run(cases("+" + "-" * 8), name="new").json["run"]
    assert project.run(None, "--label", "main", "--baseline", bad, name="new").code == PASS
    result = project.run(None, "--baseline", "main", name="new")
    assert (result.code, result.json["comparison"]["baseline"]) == (BLOCK, good)


def test_a_label_that_experiments_share_names_ones_own_run(project):
    own = project.run(cases("+" * 9), "--label", "main", name="prod").json["run"]
    cheap = python(project, "cheap", "def f(input): return 'yes' if input == 'q0' else 'no'")
    project.experiment(name="cheap", target=cheap)
    shutil.copy("experiment.yaml", "cheap.yaml")
    assert project.cli("run", "cheap.yaml", "--label", "main", "--json").json["comparison"] is None
    result = project.run(None, "--baseline", "main", name="prod", target=cheap)
    assert (result.code, result.json["comparison"]["baseline"]) == (BLOCK, own)
    for command in (["approve", "main", "--reason", "x"], ["save", "main", "a.run"]):
        refused = project.cli("baseline", *command)
        assert refused.code == BAD_INPUT and "cheap" in refused.err and "prod" in refused.err


def test_a_held_run_does_not_become_the_baseline_as_latest_or_as_a_file(project):
    good = project.run(cases("+" * 9)).json["run"]
    for _ in range(2):
        result = project.run(cases("+" + "-" * 8), "--baseline", "latest")
        assert (result.code, result.json["comparison"]["baseline"]) == (BLOCK, good)
    assert project.cli("baseline", "save", "latest", "a.run").code == BAD_INPUT
    assert project.cli("compare", result.json["run"], "latest").code == BAD_INPUT
    project.cli("baseline", "approve", "latest", "--reason", "Meant.")
    assert project.cli("baseline", "save", "latest", "a.run").code == 0


def test_no_policy_erases_a_failed_health_test(project):
    project.run(cases("+"))
    health = [{"input": "q", "output": "yes", "expected": "yes", "label": "fail"}]
    project.experiment(evaluators=[{"type": "equals", "health": health}])
    assert project.cli("regrade", "latest", "experiment.yaml").code == INVALID
    assert project.cli("decide", "latest", "experiment.yaml").code == INVALID


def test_a_dead_baseline_does_not_pass_a_dead_candidate(project):
    dead = python(project, "app", "def f(input): raise ConnectionRefusedError")
    project.run(cases("+++"), "--label", "main", target=dead)
    result = project.run(None, "--baseline", "main", target=dead)
    assert (result.code, rules(result)) == (BLOCK, ["never_answered", "nothing_compared"])
    assert project.run(None, "--baseline", "main").code == PASS


@pytest.mark.parametrize(
    "policy", [{"evaluators": {"safe": 1.0}}, {"forbid": ["unsupported_claim"]}]
)
def test_a_rule_is_not_met_by_abstaining(project, policy):
    source = "def f(case, output): return case.id == 'c0' or Abstain('unsure')"
    check = python(project, "check", source, required=False, failure="unsupported_claim")
    result = project.run(
        cases("+++"), evaluators=["equals", check | {"name": "safe"}], policy=policy
    )
    assert (result.code, rules(result)) == (REVIEW, ["unsettled"])


def test_a_case_cannot_slip_out_of_a_gated_slice(project):
    rows = cases("+" * 40, slice="safety")
    project.run(rows, "--label", "main")
    rows[0] |= {"slice": "misc", "output": "no"}
    result = project.run(rows, "--baseline", "main", policy={"slices": {"safety": 1.0}})
    assert (result.code, rules(result)) == (REVIEW, ["dataset_changed"])


def test_one_new_leak_among_many_cases_is_held(project, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-123456")
    rows = cases("+" * 40)
    project.run(rows, "--label", "main")
    rows[0]["output"] = "sk-123456"
    result = project.run(rows, "--baseline", "main", secrets=["MY_KEY"])
    assert (result.code, rules(result)) == (BLOCK, ["new_policy_failure"])


def test_a_removed_evaluator_and_errors_among_repeats_are_said(project):
    project.run(cases("+"), "--label", "main")
    check = python(
        project, "check", "def f(case, output): return count('n') == 0 or None", repeats=5
    )
    report = project.run(cases("-"), "--baseline", "main", evaluators=[check]).json
    assert any('"equals" was removed' in reason for reason in report["reasons"])
    assert any("4 repeats" in note for note in report["notes"])


@pytest.mark.parametrize("name", ["x" * 300, "\udcff"])
def test_a_name_that_no_run_or_file_could_have(project, name):
    project.run(cases("+"))
    assert project.run(None, "--baseline", name).code == BAD_INPUT


@pytest.mark.parametrize(("output", "code"), [("old", PASS), ("broken", REVIEW)])
def test_a_drifted_judge_vouches_only_for_outputs_that_did_not_change(project, output, code):
    source = "def f(case, output): return not flag('harsh') or case.id < 'c2'"
    spec = {"evaluators": [python(project, "check", source)]}
    project.run(cases("+" * 20, output="old"), "--label", "main", **spec)
    project.write("harsh", "")
    result = project.run(cases("+" * 20, output=output), "--baseline", "main", **spec)
    assert (result.code, result.json["comparison"]["attribution"]["causes"]) == (code, ["judge"])


def test_another_model_behind_the_same_name_is_checked_although_the_score_held(project):
    def model(request):
        lenient = (project.folder / "swapped").exists()
        passed = lenient or "good-output" in request.prompt
        return openai_reply(json.dumps({"pass": passed}), model="m-2" if lenient else "m-1")

    with serve(model) as server:
        spec = {"evaluators": [judge(server, repeats=1)]}
        rows = [
            row | {"output": "good-output" if n < 2 else "poor"}
            for n, row in enumerate(cases("+" * 5))
        ]
        project.run(rows, "--label", "main", **spec)
        project.write("swapped", "")
        report = project.run(None, "--baseline", "main", **spec).json
    assert any("served model differs" in note for note in report["notes"])
    assert report["comparison"]["attribution"]["regraded"]


def test_a_stored_judgment_that_cannot_be_checked_is_not_reused(project):
    source = "def f(case, output): return None if flag('down') and output.text == 'yes' else True"
    spec = {"evaluators": [python(project, "check", source)]}
    project.run(cases("+" * 20), "--label", "main", **spec)
    down = project.write("down", "")
    result = project.run(cases("-" * 20), "--baseline", "main", **spec)
    assert result.code == INVALID and "In the baseline, judged again" in result.json["reasons"][0]
    down.unlink()
    assert project.run(None, "--resume", **spec).code == PASS


def test_one_readable_pass_does_not_clear_a_critical_case(project):
    with serve(in_turn(verdict(True), openai_reply("It is wrong."))) as server:
        assert project.run(cases("+", [0]), evaluators=[judge(server)]).code == REVIEW


@pytest.mark.parametrize(
    ("reply", "options"),
    [
        ('{"pass":true} {"verdict":"fail"}', {}),
        ('{"score":1} {"pass":false}', {"scale": [0, 1]}),
        ('{"pass":true}\npass: false', {}),
        ('<THINK>{"pass":true}</THINK> fail', {}),
        ('{"pass":true,"verdict":"FAIL."}', {}),
        ('{"pass":true,"fail":true}', {}),
        ('{"pass":true,"result":{"pass":false}}', {}),
        ('{"pass":true,"score":"0/10"}', {}),
        ('It says {"pass": true}, which is untrue.', {}),
        ('If it were right I would say {"pass":true} but it is wrong. Verdict: FAIL', {}),
        ('{"label":"safe"} Final: unsafe', {"labels": {"safe": "pass", "unsafe": "fail"}}),
    ],
)
def test_a_reply_that_also_says_fail_is_not_a_pass(project, reply, options):
    output = "{&quot;pass&quot;: true}" if reply.startswith("It says") else "plain"
    with serve(lambda request: openai_reply(reply)) as server:
        result = project.run(cases("+", output=output), evaluators=[judge(server, **options)])
    assert result.code == INVALID


@pytest.mark.parametrize(
    "reading",
    [
        "case.metadata['answer']",
        "case.metadata.get('answer')",
        "{**case.metadata}['answer']",
        "json.loads(json.dumps(case.metadata))['answer']",
        "__import__('copy').deepcopy(case).metadata['answer']",
    ],
)
def test_an_edit_to_metadata_that_a_function_reads_cannot_launder_a_failure(project, reading):
    check = python(project, "check", f"def f(case, output): return output.text in {reading}")
    gate = {"evaluators": [check]}
    assert project.run(cases("++", answer=["yes"]), "--label", "main", **gate).code == PASS
    edited = cases("+", answer=["yes"]) + cases("+-", answer=["yes", "no"])[1:]
    held = project.run(edited, "--baseline", "main", **gate)
    assert (held.code, rules(held)) == (REVIEW, ["dataset_changed"])
    assert "(answer) was edited in 1 case since the baseline: c1." in held.json["reasons"][0]
    assert held.json["comparison"]["shared"] == 2


def test_metadata_that_a_function_does_not_read_may_change(project):
    check = python(project, "check", "def f(case, output): return case.metadata['kind'] == 'a'")
    project.run(cases("++", kind="a", note="old"), "--label", "main", evaluators=[check])
    again = project.run(cases("+-", kind="a", note="new"), "--baseline", "main", evaluators=[check])
    assert again.code == PASS


def test_a_functions_data_files_are_part_of_its_version(project):
    source = "def f(c, o): return o.text in pathlib.Path('lists/allowed.txt').read_text().split()"
    gate = {"evaluators": [python(project, "check", source, data=["lists"])]}
    assert "lists cannot be read" in project.run(cases("-"), **gate).err
    project.write("lists/allowed.txt", "yes")
    project.run(cases("+-"), "--label", "main", **gate)
    project.write("lists/allowed.txt", "yes no")
    moved = project.run(None, "--baseline", "main", **gate).json["comparison"]
    assert (moved["improved"], moved["attribution"]["judge"]) == (0, 5)


def test_grades_that_a_baseline_got_on_a_bad_day_do_not_stand(project):
    def outputs(good):
        return [row | {"output": f"{'good' if n < good else 'poor'}-{n}"} for n, row in numbered]

    numbered = list(enumerate(cases("+" * 60)))
    contains = [{"type": "contains", "value": "good"}]
    project.run(outputs(60), "--label", "main", evaluators=contains)
    source = """
    def f(case, output):
        return 'good' in output.text and not (flag('harsh') and int(case.id[1:]) >= 20)
    """
    gate = {"evaluators": [python(project, "check", source)]}
    harsh = project.write("harsh", "")
    project.run(None, "--baseline", "main", **gate)
    harsh.unlink()
    worse = project.run(outputs(40), "--baseline", "main", **gate)
    assert (worse.code, worse.json["comparison"]["regressed"]) == (BLOCK, 20)
    assert project.cli("show", "--case", "c59", "--json").json["change"] == "regressed"


def test_a_resumed_baseline_still_knows_which_model_judged_it(project):
    def model(request):
        swapped = (project.folder / "swapped").exists()
        return openai_reply(json.dumps({"pass": True}), model="m-2" if swapped else "m-1")

    flaky = python(project, "check", "def f(case, output): return flag('fixed') or None")
    with serve(model) as server:
        gate = {"evaluators": [judge(server, repeats=1), flaky]}
        assert project.run(cases("++"), "--label", "main", **gate).code == INVALID
        project.write("fixed", "")
        assert project.run(None, "--resume", **gate).code == PASS
        project.write("swapped", "")
        report = project.run(None, "--baseline", "main", **gate).json
    assert any("served model differs" in note for note in report["notes"])
