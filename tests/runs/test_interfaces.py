"""The command line and the Python API, as a new user meets them."""

import asyncio
import os
import pty
import resource
import subprocess
import sys
import tracemalloc

import pytest
from runs import BAD_INPUT, BLOCK, INVALID, PASS, cases, python

import steelyard
from steelyard import Evidence, Issue, Score

ROWS = [{"input": "a", "expected": "A"}, {"input": "b", "expected": "B"}]


def test_init_writes_a_project_that_passes_and_then_catches_a_change(project):
    assert project.cli("init", "--dir", "evals").code == 0
    assert project.cli("run", "evals/experiment.yaml", "--label", "main").code == PASS
    app = project.folder / "evals/app.py"
    app.write_text(app.read_text().replace("reset link", "new password"))
    assert project.cli("run", "evals/experiment.yaml", "--baseline", "main").code == BLOCK
    assert project.cli("init", "--dir", "evals").code == BAD_INPUT
    assert "new password" in app.read_text()
    assert (project.folder / ".steelyard/.gitignore").read_text() == "*\n"
    listing = project.cli("runs").out.splitlines()
    assert "BLOCK" in listing[1] and "main" in listing[2]


def test_the_report_has_the_shape_of_the_contract(project):
    project.run(cases("-----+++++++", slice="s"), "--label", "main")
    report = project.run(cases("+++++++++++-", slice="s"), "--baseline", "main").json
    assert report["cases"] == {"total": 12, "passed": 11, "failed": 1, "errors": 0, "pending": 0}
    assert report["pass_rate"] == pytest.approx(
        {"value": 0.9167, "low": 0.6152, "high": 0.9979}, abs=5e-5
    )
    assert report["score"] == pytest.approx({"value": 9.17, "low": 6.15, "high": 9.98}, abs=5e-3)
    assert (report["confidence"], report["consistency"], report["scope"]) == (10, None, "full")
    assert report["pass_at_k"] == report["pass_all_k"] == pytest.approx({"1": 11 / 12})
    assert report["evaluators"]["equals"]["score"] == report["score"]
    assert (report["slices"]["s"]["total"], report["slices"]["s"]["passed"]) == (12, 11)
    shifts = report["comparison"]["attribution"]
    assert (round(shifts["target"], 2), shifts["judge"], shifts["dataset"], shifts["causes"]) == (
        3.33,
        0,
        0,
        [],
    )


def test_json_is_alone_on_standard_output_whatever_the_target_does(project):
    source = """
    print("loading")
    def f(input):
        print("thinking")
        os.system("echo child")
        return "yes" if input == "q0" else __import__("sys").exit(0)
    """
    project.experiment(cases("++"), target=python(project, "app", source))
    process = project.start("run", "experiment.yaml", "--json")
    out, err = process.communicate()
    assert process.returncode == BLOCK and out.startswith("{") and out.endswith("}\n")
    assert {"loading", "child"} <= set(err.split()) and "thinking" not in out


def test_a_target_that_outlives_its_time_limit_cannot_print_into_the_json(project):
    source = "def f(input):\n  while True: print('late'); time.sleep(0.0005)"
    project.experiment(cases("+"), target=python(project, "app", source), timeout=0.05)
    process = project.start("run", "experiment.yaml", "--json")
    assert "late" not in process.communicate()[0].split() and process.returncode == BLOCK


def test_a_crash_exits_4(project, monkeypatch):
    monkeypatch.setattr("steelyard.analysis.gate.gate.decide", lambda *_: sys.exit(0))
    result = project.run(cases("+"))
    assert (result.code, result.out) == (INVALID, "") and "crashed" in result.err


def test_a_full_disk_is_invalid_and_the_run_resumes(project):
    target = python(project, "app", "def f(input): return 'yes' + ' ' * 50_000")
    project.experiment(cases("+" * 100), target=target)
    full = subprocess.run(
        [sys.executable, "-m", "steelyard", "run", "experiment.yaml"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, 2 << 20)),
        capture_output=True,
        text=True,
    )
    assert full.returncode == INVALID and "cannot be used" in full.stderr
    assert "Traceback" not in full.stderr
    assert project.cli("run", "experiment.yaml", "--resume").code == PASS
    assert len(project.cli("runs", "--json").json) == 1


def test_a_terminal_gets_a_progress_bar(project):
    source = (
        "def f(input):\n  while input == 'q2' and not flag('go'): time.sleep(0.01)\n  return 'yes'"
    )
    project.experiment(cases("+++"), target=python(project, "app", source), timeout=60)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "steelyard", "run", "experiment.yaml"]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=theirs, env={**os.environ, "TERM": "xterm"}
    ) as process:
        os.close(theirs)
        seen = b""
        while b"2/3" not in seen:
            seen += os.read(ours, 4096)
        project.write("go", "")
    os.close(ours)
    assert process.returncode == PASS


def test_a_small_run_loads_nothing_heavy(project):
    project.run(cases("+-"), "--label", "main")
    command = [sys.executable, "-X", "importtime", "-m", "steelyard", "run", "experiment.yaml"]
    imports = subprocess.run([*command, "--baseline", "main"], capture_output=True, text=True)
    loaded = {line.split("|")[-1].strip() for line in imports.stderr.splitlines()}
    assert imports.returncode == PASS and "click" in loaded
    assert not loaded & {"numpy", "aiohttp", "rich", "psycopg", "sqlalchemy", "chardet"}
    of_models = ("genai_prices", "botocore", "google.auth", "cryptography", "pydantic", "requests")
    ours = ("steelyard.clients.models", "steelyard.clients.http", "steelyard.service.connections")
    assert [name for name in loaded if name.startswith(of_models + ours)] == []


@pytest.mark.needs("git")
def test_the_manifest_has_the_commit(project):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    target = python(project, "app", "def f(input): return 'yes'")
    subprocess.run([*git, "init", "-q"], check=True)
    manifests = []
    for _ in range(2):
        subprocess.run([*git, "commit", "-qm", "x", "--allow-empty"], check=True)
        manifests.append(project.run(cases("+"), target=target).json["manifest"])
    head = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True).stdout
    assert manifests[1]["git"] == {"commit": head.strip(), "dirty": False}
    assert manifests[0]["target"]["hash"] != manifests[1]["target"]["hash"]


def test_the_workspace_can_be_elsewhere(project, monkeypatch):
    monkeypatch.setenv("STEELYARD_HOME", "there")
    project.run(cases("+"))
    assert not (project.folder / ".steelyard").exists()
    assert len(steelyard.Workspace("there").runs()) == 1


def test_evaluate_takes_functions_and_is_true_only_for_pass(project):
    def short(case, output):
        return Score(len(output.text) == 1, reason="counted")

    first = steelyard.evaluate(dataset=ROWS, target=str.upper, evaluators=["equals", short])
    assert (
        first and first.exit_code == PASS and list(first.report.evaluators) == ["equals", "short"]
    )
    second = steelyard.evaluate(
        dataset=ROWS, target=lambda input: "A", evaluators=["equals", short], baseline=first
    )
    assert (
        not second
        and second.decision in repr(second)
        and second.reasons[0] in " ".join(str(second).split())
    )
    assert [case.change for case in second.cases()] == ["unchanged_pass", "regressed"]
    assert steelyard.Workspace().get(second.id).report == second.report
    with pytest.raises(steelyard.BadInput, match='trails: unknown key "trails"'):
        steelyard.evaluate(dataset=ROWS, target=str.upper, evaluators=["equals"], trails=2)


def test_both_forms_work_inside_a_running_loop(project):
    loops = set()

    async def target(input):
        loops.add(asyncio.get_running_loop())
        return input.upper()

    async def cell():
        spec = {"dataset": ROWS, "target": target, "evaluators": ["equals"]}
        assert await steelyard.aevaluate(spec)
        assert loops == {asyncio.get_running_loop()}
        assert steelyard.evaluate(spec)

    asyncio.run(cell())


def test_a_cancelled_coroutine_leaves_a_run_to_resume(project):
    asked = []

    async def main():
        stuck = asyncio.Event()

        async def target(input):
            asked.append(input)
            if asked == ["a", "b"]:
                stuck.set()
                await asyncio.Event().wait()
            return input.upper()

        spec = {
            "dataset": ROWS,
            "target": {"type": "python", "function": target, "version": "1"},
            "evaluators": ["equals"],
            "concurrency": 1,
        }
        task = asyncio.create_task(steelyard.aevaluate(spec))
        await stuck.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert [run.decision for run in steelyard.Workspace().runs()] == ["INVALID"]
        assert await steelyard.aevaluate(spec, resume=True)

    asyncio.run(main())
    assert asked == ["a", "b", "b"]


def test_issues_and_files_are_stored_with_their_run(project, either_database):
    def review(case, output):
        issues = [
            Issue("Untidy", "minor", "style"),
            Issue("Wrong port", "critical", "content", [Evidence("port 80", "a.md", 3)]),
        ]
        return Score(True, issues=issues, files={"../../report.md": "# Found"})

    rows = [{"id": "../up", "input": "a"}]
    run = steelyard.evaluate(dataset=rows, target=str.upper, evaluators=[review], trials=2)
    assert run.report.issues == {"critical": 1, "minor": 1}
    worst, _ = project.cli("issues", run.id, "--json").json
    assert (worst["title"], worst["status"], worst["case"]) == ("Wrong port", "pending", "../up")
    assert worst["evidence"] == [{"quote": "port 80", "file": "a.md", "line": 3}]
    assert "a.md:3" in project.cli("issues", run.id, "--severity", "critical").out
    project.cli("files", run.id, "--out", "out/here")
    written = list((project.folder / "out").rglob("*.md"))
    assert len(written) == 2 and all("here" in path.parts for path in written)


def test_long_outputs_are_never_all_in_memory(project):
    rows = [{"id": n, "input": n} for n in range(5000)]
    tracemalloc.start()
    try:
        run = steelyard.evaluate(
            dataset=rows,
            target=lambda input: "x" * 100_000,
            evaluators=[{"type": "length", "min": 1}],
        )
        assert sum(len(case.trials[0].output) for case in run.cases()) == 500_000_000
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40_000_000


def test_every_public_name_can_be_imported():
    assert all(getattr(steelyard, name) for name in steelyard.__all__)
