"""A recorded call is never repeated, however a run ends."""

import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from runs import (
    BAD_INPUT,
    BLOCK,
    INVALID,
    PASS,
    calls,
    cases,
    counts,
    judge,
    python,
    timeless,
    verdict,
)
from servers import openai_reply, serve

import steelyard


def finish(process):
    out, err = process.communicate(timeout=120)
    return process.returncode, out, err


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_resumed_run_equals_a_clean_one(project, either_database, ending):
    halfway, release = threading.Event(), threading.Event()

    def model(request):
        if len(server.requests) > 60:
            halfway.set()
            release.wait()
        if request.json["model"] == "judge":
            return verdict(not re.search(r"answer-q\d?7\b", request.prompt))
        return openai_reply(f"answer-{request.prompt}")

    with serve(model) as server:
        target = {"type": "chat", "model": {"name": "app", "base_url": server.url}}
        project.experiment(
            cases("+" * 60), target=target, evaluators=[judge(server, repeats=1)], concurrency=4
        )
        process = project.start("run", "experiment.yaml", "--resume", "--json")
        assert halfway.wait(60)
        process.send_signal(ending)
        code, out, err = finish(process)
        release.set()
        if ending != signal.SIGKILL:
            assert (code, err) == (INVALID, "") and "interrupted" in out
        resumed = project.cli("run", "experiment.yaml", "--resume", "--json")
        assert 120 < len(server.requests) <= 120 + 4
        assert len(project.cli("runs", "--json").json) == 1
        clean = project.cli("run", "experiment.yaml", "--resume", "--json")
    assert (resumed.code, counts(resumed)) == (BLOCK, (54, 6, 0, 0))
    assert resumed.json["run"] != clean.json["run"]
    assert timeless(resumed.json) == timeless(clean.json)


def test_an_output_is_on_disk_before_it_is_judged(project):
    target = python(project, "app", "def f(input): return count(input)")
    source = "def f(case, output): return flag('fixed') or os.kill(os.getppid(), 9)"
    check = python(project, "check", source)
    project.experiment(cases("+"), target=target, evaluators=[check])
    assert finish(project.start("run", "experiment.yaml"))[0] == -9
    assert project.cli("runs", "--json").json[0]["decision"] is None
    project.write("fixed", "")
    assert project.cli("run", "experiment.yaml", "--resume").code == PASS
    assert calls(project, "app") == {"q0": 1}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"cases": cases("++++")}, "the dataset"),
        ({"trials": 2}, "the number of trials"),
        ({"evaluators": [{"type": "equals", "ignore_case": True}]}, 'the evaluator "equals"'),
        ({"evaluators": ["equals", "json"]}, 'the evaluator "json"'),
        ({"source": "def f(input): return 'no'"}, "the target"),
        ({"flags": ["--limit", 1]}, "the selection of cases"),
    ],
)
def test_a_changed_experiment_is_not_resumed(project, change, named):
    source = "def f(input): return 'yes'"
    project.run(cases("+++"), target=python(project, "app", source), budget={"calls": 1})
    change = dict(change)
    target = python(project, "app", change.pop("source", source))
    refused = project.run(
        change.pop("cases", None), "--resume", *change.pop("flags", ()), target=target, **change
    )
    assert refused.code == BAD_INPUT and f"since {named} changed" in refused.err


def test_two_resumptions_do_not_both_pay(project, either_database):
    source = (
        "def f(input):\n  count(input)\n  while not flag('go'): time.sleep(0.01)\n  return 'yes'"
    )
    project.experiment(cases("+"), target=python(project, "app", source))
    first = project.start("run", "experiment.yaml", "--resume")
    while not calls(project, "app"):
        assert first.poll() is None
        time.sleep(0.01)
    second = project.cli("run", "experiment.yaml", "--resume")
    project.write("go", "")
    assert second.code == BAD_INPUT and "still going" in second.err
    assert (finish(first)[0], calls(project, "app")) == (PASS, {"q0": 1})


def test_runs_and_a_reviewer_write_at_once_into_a_new_workspace(project, either_database):
    target = python(project, "app", "def f(input): return 'yes'")
    project.experiment(cases("+" * 300), target=target)
    processes = [project.start("run", "experiment.yaml") for _ in range(2)]
    own = project.cli("run", "experiment.yaml", "--json").json["run"]
    while any(process.poll() is None for process in processes):
        assert project.cli("baseline", "approve", own, "--reason", "Fine.").code == 0
    assert [finish(process)[::2] for process in processes] == [(PASS, "")] * 2
    for run in project.cli("runs", "--json").json:
        trials = [case["trials"] for case in project.export(run["run"])]
        assert [len(trial["judgments"]) for (trial,) in trials] == [1] * 300


def test_two_runs_judge_their_baseline_again_only_once(project):
    short = {"type": "length", "max": 9}
    project.run(cases("+" * 20, output="old"), "--label", "main", evaluators=[short])
    with serve(lambda request: verdict(True)) as server, ThreadPoolExecutor() as threads:
        path = project.experiment(cases("+" * 20), evaluators=[short, judge(server, repeats=1)])
        assert all(threads.map(lambda _: steelyard.evaluate(path, baseline="main"), range(2)))
    # Either may find the other's judgments, and then checks five of them against the judge.
    assert sum("old" in request.prompt.split() for request in server.requests) in (20, 25)


def test_the_same_recorded_inputs_give_the_same_bytes(project):
    source = "def f(case, output): return (int(case.id[1:]) * len(output.text)) % 11"
    check = python(project, "check", source, scale=[0, 10])
    before, after = cases("+-+" * 20, slice="a"), cases("++-" * 20, [1], slice="a")
    project.run(before, "--label", "main", evaluators=["equals", check])
    project.write("cases.jsonl", after)
    outcomes = []
    for seed in "12":
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONHASHSEED", seed)
            finish(project.start("run", "experiment.yaml", "--baseline", "main"))
        report = project.cli("show", "--json").json
        outcomes.append((timeless(report), project.cli("export", "latest").out))
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize(("answer", "code"), [("yes", PASS), ("no", BLOCK)])
def test_an_unfinished_regrade_does_not_stand_for_code_that_has_changed(project, answer, code):
    project.write("lib.py", "A = 'yes'")
    target = python(
        project, "app", "exec(LOG.with_name('lib.py').read_text())\ndef f(input): return A"
    )
    project.run(cases("+"), target=target)
    check = python(
        project, "check", "def f(output): return output == 'yes' if flag('up') else None"
    )
    project.experiment(target=target, evaluators=[check])
    regrade = project.cli("regrade", "latest", "experiment.yaml", "--json").json["run"]
    project.write("up", ""), project.write("lib.py", f"A = '{answer}'")
    resumed = project.cli("run", "experiment.yaml", "--resume", "--json")
    assert (resumed.code, resumed.json["run"] == regrade) == (code, code == PASS)


@pytest.mark.parametrize("file", ["banned.txt", "banned.csv"])
def test_judgments_are_not_resumed_once_their_evaluators_data_has_changed(project, file):
    source = f"""
    def f(case, output):
        if case.id == 'c0' or flag('up'):
            return output.text not in LOG.with_name('{file}').read_text()
    """
    project.write(file, "darn")
    spec = {"evaluators": [python(project, "check", source)]}
    assert project.run(cases("-+"), **spec).code == INVALID
    project.write("up", ""), project.write(file, "darn no")
    assert f"since {file} changed" in project.run(None, "--resume", **spec).err
