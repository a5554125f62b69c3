"""Jobs through the Python API, with one worker in this process, on SQLite."""

import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from dbos import DBOS
from runs import judge, verdict
from servers import SILENCE, Response, error_reply, openai_reply, serve
from serving import until

from steelyard.core.errors import BadInput, NotFound
from steelyard.jobs import Task
from steelyard.jobs.queues import AT_ONCE
from steelyard.jobs.task import tasks
from steelyard.jobs.worker import tidy, working
from steelyard.service.access.actors import Forbidden
from steelyard.service.jobs.api import counts, enqueue, workers
from steelyard.service.team.api import Team
from steelyard.service.team.links import remember_url
from steelyard.store.db.database import Location
from steelyard.workspace import Workspace

CASES = [{"id": f"c{n}", "input": f"q{n}", "expected": "a", "output": "a"} for n in range(12)]
RECORDED = {"name": "e", "dataset": CASES, "target": "recorded", "evaluators": ["equals"]}
CODE = {"type": "python", "function": "os:getcwd"}
TRIES, TICKS = [], []


def flaky(workspace, payload, progress):
    TRIES.append(payload)
    if TRIES.count(payload) <= payload["failures"]:
        raise (BadInput if payload.get("refuses") else OSError)("a case's own words")
    return {"by": workspace.actor.name, "role": workspace.actor.role}


def endless(workspace, payload, progress):
    progress.begin("Counting", 10**9)
    while not threading.Event().wait(0.01):
        progress.advance()


OWN_TASKS = {
    "flaky": Task(flaky, attempts=2),
    "endless": Task(endless, queue="analysis"),
    "after": Task(lambda workspace, payload, progress: payload, after_run=True),
    "tick": Task(
        lambda workspace, *_: TICKS.append(workspace.location.project), every="*/2 * * * * *"
    ),
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    location = Location.find(tmp_path_factory.mktemp("jobs") / ".steelyard")
    with pytest.MonkeyPatch.context() as patch:
        for kind, task in OWN_TASKS.items():
            patch.setitem(tasks(), kind, task)
        with working(location):
            DBOS.pause_schedule("every tick")  # with a job for each project, it would fill a core
            yield Team(location)


@pytest.fixture
def workspace(served):
    served.projects.create(name := f"p{os.urandom(4).hex()}")
    return served.workspace(name)


@pytest.fixture
def unserved(project):
    """With no worker, so that its jobs wait."""
    return Workspace()


def member(workspace, role):
    team, name = Team(workspace.location), f"{role}-{os.urandom(3).hex()}"
    team.accounts.create(name)
    team.projects.grant(workspace.location.project, name, role)
    return Workspace.at(workspace.location, team.actor(name, workspace.location.project))


def ended(workspace, job):
    return until(lambda: (now := workspace.jobs.get(job.id)).ended and now)


def live(server, **keys):
    target = {
        "type": "chat",
        "model": {"name": "m", "base_url": server.url},
        "prompt": "{{ input }}",
    }
    return RECORDED | {"target": target, "concurrency": 2} | keys


def test_a_submitted_run_is_decided_as_a_command_would_and_is_followed(workspace):
    job = workspace.jobs.submit(RECORDED, label="main")
    assert (job.kind, job.by) == ("run", workspace.actor.name)
    job = ended(workspace, job)
    assert (job.state, job.what, job.done, job.total) == ("done", "Cases", 12, 12)
    assert job.result == {"run": job.run, "decision": "PASS"}
    mine, direct = workspace.get("main").report, workspace.evaluate(RECORDED).report
    assert (mine.run, mine.cases, mine.score) == (job.run, direct.cases, direct.score)
    (after,) = until(lambda: workspace.jobs.find(kind="after", state="done"))
    assert after.result == {"run": job.run}
    assert [one.id for one in workspace.jobs.find()] == [job.id]
    assert workspace.jobs.find(run=job.run, offset=1) == []
    assert counts(workspace.location)["done"] >= 3


def test_one_key_makes_one_job_and_one_run_however_many_send_it(workspace):
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda _: workspace.jobs.submit(RECORDED, key="k"), range(6)))
    assert len({job.id for job in found}) == len(workspace.runs()) == 1
    assert workspace.jobs.submit(RECORDED, key="other").run != found[0].run


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"evaluators": ["equls"]}, "equals"),
        ({"baseline": "nothing"}, "nothing"),
        ({"key": "a\0"}, "cannot be a key"),
        ({"target": {"type": "python", "function": lambda input: "a"}}, "cannot be sent"),
    ],
)
def test_bad_input_is_refused_at_once_and_stores_nothing(workspace, change, complaint):
    with pytest.raises(BadInput, match=complaint):
        workspace.jobs.submit(RECORDED, **change)
    assert workspace.runs() == workspace.jobs.find() == []


def test_a_typed_key_is_refused_and_never_stored(unserved, project):
    headers = {"Authorization": "Bearer typed-key-123456"}
    model = {"name": "m", "base_url": "http://127.0.0.1:9", "headers": headers}
    judged = RECORDED | {"evaluators": [{"type": "judge", "rubric": "Good.", "model": model}]}
    run = unserved.evaluate(RECORDED).id
    for submit in (
        lambda: unserved.jobs.submit(judged),
        lambda: unserved.jobs.call("insights.analyze", {"run": run, "model": model}),
        lambda: unserved.jobs.call("regrade", {"run": run, "experiment": judged}),
        lambda: unserved.jobs.call(
            "compare", {"baseline": run, "candidate": run, "experiment": judged}
        ),
    ):
        with pytest.raises(BadInput, match="keys are never stored"):
            submit()
    assert b"typed-key" not in project.stored()
    assert len(unserved.runs()) == 1


def test_roles_and_projects(unserved):
    viewer, reviewer, editor = (member(unserved, role) for role in ("viewer", "reviewer", "editor"))
    job = editor.jobs.submit(RECORDED, key="k")
    assert viewer.jobs.get(job.id).state == "queued"
    for refused in (
        lambda: reviewer.jobs.submit(RECORDED, key="k"),
        lambda: reviewer.jobs.cancel(job.id),
        lambda: reviewer.jobs.resume(job.run),
        lambda: reviewer.jobs.call("regrade", {"run": job.run}),
        lambda: editor.jobs.submit(RECORDED, target=CODE),
        lambda: editor.jobs.call("candidates.catch_up", {"golden": "g", "evaluators": [CODE]}),
        lambda: editor.jobs.cancel(enqueue(unserved.context, "tick", {}, routine=True).id),
    ):
        with pytest.raises(Forbidden):
            refused()
    Team(unserved.location).projects.create("other")
    other = Team(unserved.location).workspace("other")
    assert other.jobs.find() == []
    with pytest.raises(NotFound):
        other.jobs.cancel(job.id)
    with pytest.raises(NotFound, match="cannot be a job"):
        editor.jobs.call("save", {"run": job.run})
    with pytest.raises(BadInput, match='"baseline" is missing'):
        editor.jobs.call("compare", {"candidate": job.run})


def test_a_waiting_run_is_cancelled_with_no_worker_and_shows_on_the_command_line(unserved, project):
    job = unserved.jobs.submit(RECORDED)
    for again in (
        lambda: unserved.jobs.resume(job.run),
        lambda: unserved.jobs.submit(RECORDED, resume=True),
    ):
        with pytest.raises(BadInput, match="still going"):
            again()
    assert "queued" in project.cli("job", "list").out
    assert project.cli("job", "cancel", job.id, "--json").json["state"] == "cancelled"
    assert "cancelled" in project.cli("job", "show", job.id).out
    assert "The run was cancelled." in unserved.get(job.run).reasons
    assert project.cli("job", "resume", job.run, "--json").json["run"] == job.run
    assert project.cli("job", "show", "nothing").code == 2


def test_a_cancelled_run_is_invalid_blocks_no_other_and_resumes_without_repeats(workspace):
    stalled = {"q4", "q5"}
    with serve(lambda asked: SILENCE if asked.prompt in stalled else openai_reply("a")) as server:
        job = workspace.jobs.submit(live(server))
        until(lambda: workspace.jobs.get(job.id).done == 4 and len(server.requests) == 6)
        assert workspace.jobs.get(job.id).state == "running"
        assert ended(workspace, workspace.jobs.submit(RECORDED)).state == "done"
        assert workspace.jobs.cancel(job.id).cancelling
        assert ended(workspace, job).state == "cancelled"
        assert workspace.jobs.get(job.id).done == 4
        assert workspace.get(job.run).decision == "INVALID"
        stalled.clear()
        assert ended(workspace, workspace.jobs.resume(job.run)).result["decision"] == "PASS"
        assert len(server.requests) == 12 + 2
    assert workspace.get(job.run).manifest.models["(target)"][0]["returned_model"] == "m-1"
    with pytest.raises(BadInput, match="lacks nothing"):
        workspace.jobs.resume(job.run)


def test_a_run_that_a_command_left_invalid_is_resumed_by_a_worker(workspace):
    replies = [error_reply(401)]
    with serve(lambda _: replies[-1]) as server:
        run = workspace.evaluate(live(server))
        replies.append(openai_reply("a"))
        assert run.decision == "INVALID"
        assert ended(workspace, workspace.jobs.resume(run.id)).result["decision"] == "PASS"


def test_recorded_outputs_reach_a_worker_that_lacks_their_file(workspace, project):
    rows = [{"id": case["id"], "output": output} for case in CASES for output in "ab"]
    file = project.write("outputs.jsonl", rows)
    with workspace.location.team.connect() as team, team.lock("runs", wait=True):
        pool = ThreadPoolExecutor(1)  # the lock holds its job back until the file is gone
        sent = pool.submit(
            workspace.jobs.submit, RECORDED, target={"type": "recorded", "path": file.name}
        )
        until(workspace.runs)
        file.unlink()
    with pool:
        report = workspace.get(ended(workspace, sent.result()).run).report
    assert (report.decision, report.flaky, report.manifest.trials) == ("BLOCK", 12, 2)


def test_regrade_and_compare_are_jobs(workspace):
    first = workspace.evaluate(RECORDED).id
    stricter = [{"type": "equals", "value": "b"}]
    again = ended(workspace, workspace.jobs.call("regrade", {"run": first, "evaluators": stricter}))
    assert (again.result["decision"], workspace.get(again.run).manifest.regraded_from) == (
        "BLOCK",
        first,
    )
    second = workspace.evaluate(RECORDED).id
    job = ended(workspace, workspace.jobs.call("compare", {"baseline": first, "candidate": second}))
    assert (job.run, job.result["decision"]) == (second, "PASS")
    assert job.result["baseline"] == first
    job = ended(workspace, workspace.jobs.call("compare", {"baseline": first, "candidate": first}))
    assert (job.state, "nothing could differ" in job.error) == ("failed", True)
    assert job.result == {"refusal": "BadInput"}


def test_attempts_and_what_a_failure_tells(workspace):
    editor = member(workspace, "editor")
    payloads = [{"failures": 1}, {"failures": 2}, {"failures": 1, "refuses": True}]
    queued = [enqueue(editor.context, "flaky", one) for one in payloads] + [
        enqueue(editor.context, "none", {})
    ]
    recovered, crashed, refused, unknown = (ended(editor, job) for job in queued)
    assert [TRIES.count(one) for one in payloads] == [2, 2, 1]
    assert recovered.result == {"by": editor.actor.name, "role": "editor"}
    assert crashed.error == "It crashed with OSError. The worker's log has the details."
    assert 'no task "none"' in unknown.error

    viewer = member(workspace, "viewer")
    assert viewer.jobs.get(refused.id).error == "a case's own words"
    workspace.datasets.import_(CASES, name="held")
    workspace.datasets.configure("held", use="release")
    assert "holdout" in viewer.jobs.get(refused.id).error
    assert viewer.jobs.get(recovered.id).result is None
    assert editor.jobs.get(refused.id).error == "a case's own words"


def test_work_is_done_with_the_role_that_its_submitter_has_by_then(workspace):
    editor = member(workspace, "editor")
    Team(workspace.location).projects.grant(workspace.location.project, editor.actor.name, "viewer")
    job = ended(workspace, editor.jobs.submit(RECORDED))
    assert (job.state, job.result["decision"]) == ("failed", "INVALID")
    assert "it takes editor" in job.error


def test_a_task_reports_progress_and_ends_when_cancelled(workspace):
    job = enqueue(workspace.context, "endless", {})
    assert until(lambda: (now := workspace.jobs.get(job.id)).done and now).what == "Counting"
    workspace.jobs.cancel(job.id)
    assert ended(workspace, job).state == "cancelled"


def test_a_periodic_task_is_done_for_each_project(workspace):
    DBOS.resume_schedule("every tick")
    until(lambda: {"default", workspace.location.project} <= set(TICKS))
    DBOS.pause_schedule("every tick")
    assert workspace.jobs.find() == []
    assert workspace.jobs.find(routine=True)


def test_workers_are_listed_and_their_settings_checked(served, monkeypatch):
    (worker,) = workers(served.location)
    assert worker.alive and {"evaluation", "sandbox", "analysis"} <= set(worker.queues)
    with (
        pytest.raises(BadInput, match='closest is "sandbox"'),
        working(served.location, ["sandox"]),
    ):
        pass
    monkeypatch.setenv("STEELYARD_LEASE", "soon")
    with pytest.raises(BadInput, match="LEASE must be seconds"), working(served.location):
        pass


def test_runs_that_wait_for_callbacks_leave_room_for_others(workspace):
    with serve(lambda _: Response("", 202)) as server:
        remember_url(workspace.location, server.url)
        keys = RECORDED | {"evaluators": [{"type": "callback", "url": server.url}], "limit": 1}
        waiting = [workspace.jobs.submit(RECORDED, **keys) for _ in range(AT_ONCE["evaluation"])]
        until(lambda: len(server.requests) == len(waiting))
        assert ended(workspace, workspace.jobs.submit(RECORDED)).state == "done"
        for job in waiting:
            assert workspace.jobs.cancel(job.id).started
        assert {ended(workspace, job).state for job in waiting} == {"cancelled"}


def test_old_routine_jobs_and_workflows_are_forgotten(workspace):
    asked = ended(workspace, enqueue(workspace.context, "after", {}))
    routine = ended(workspace, enqueue(workspace.context, "after", {}, routine=True))
    until(lambda: DBOS.list_workflows(workflow_id_prefix=routine.id, status="SUCCESS"))
    with workspace.location.team.connect() as team:
        tidy(team, datetime.now(UTC))
        assert len(workspace.jobs.find(kind="after")) == 2
        tidy(team, datetime.now(UTC) + timedelta(days=2))
    assert workspace.jobs.find(kind="after") == [asked]
    assert DBOS.list_workflows(workflow_id_prefix=routine.id) == []


def test_runs_with_code_from_different_folders_start_together(workspace, project):
    def submit(n):
        project.write(f"{n}/word.py", f"import time\ntime.sleep(0.02)\nWORD = 'w{n}'")
        project.write(f"{n}/app.py", "from word import WORD\ndef answer(input): return WORD")
        keys = {"dataset": [{"input": "q", "expected": f"w{n}"}], "evaluators": ["equals"]}
        target = {"type": "python", "function": "app.py:answer"}
        return workspace.jobs.submit(project.write(f"{n}/e.yaml", keys | {"target": target}))

    with ThreadPoolExecutor(6) as pool:
        jobs = list(pool.map(submit, range(6)))
    assert [ended(workspace, job).result["decision"] for job in jobs] == ["PASS"] * 6


@pytest.mark.parametrize(
    "importing",
    [
        "from words.own import WORD",
        "WORD = import_module('words.' + 'own').WORD",
        "import words.own; WORD = words.own.WORD",
    ],
)
def test_an_import_inside_a_function_gets_its_own_runs_module(workspace, project, importing):
    app = f"""
import urllib.request
from importlib import import_module
def answer(input):
    urllib.request.urlopen(input).close()
    {importing}
    return WORD
"""
    together = threading.Barrier(2, timeout=60)

    def submit(n):
        project.write(f"{n}/words/own.py", f"WORD = 'w{n}'")
        project.write(f"{n}/app.py", app)
        cases = [{"id": id, "input": server.url, "expected": f"w{n}"} for id in "ab"]
        keys = {"dataset": cases, "evaluators": ["equals"], "concurrency": 1}
        target = {"type": "python", "function": "app.py:answer"}
        return workspace.jobs.submit(project.write(f"{n}/e.yaml", keys | {"target": target}))

    with serve(lambda _: str(together.wait())) as server:
        jobs = [submit(0), submit(1)]
        assert [ended(workspace, job).result["decision"] for job in jobs] == ["PASS"] * 2


def test_a_target_that_refuses_a_marker_fails_no_case_and_so_passes_no_run(workspace):
    """As a failure on both sides, the case would be no regression, though it was never tried."""
    workspace.upkeep.set_redaction(kinds=["email"])
    cases = [*CASES, {"id": "private", "input": "ada@corp.example", "expected": "a"}]
    with serve(lambda r: error_reply(400) if "redacted" in r.prompt else openai_reply("a")) as app:
        first = ended(workspace, workspace.jobs.submit(live(app, dataset=cases)))
        second = workspace.jobs.submit(live(app, dataset=cases), baseline=first.run)
        assert ended(workspace, second).result["decision"] == "REVIEW"
    reasons = workspace.get(second.run).reasons
    assert any("could not judge redacted cases" in why and "private" in why for why in reasons)


@pytest.mark.needs("git")
def test_a_commit_that_lands_before_a_run_is_done_is_named(served, project):
    def git(*words):
        who = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        return subprocess.check_output(["git", *who, *words], text=True)

    project.write("app.py", "def answer(input): return 'a'")
    git("init", "-q")
    git("commit", "-qm", "first", "--allow-empty")
    began, workspace = git("rev-parse", "HEAD")[:12], served.workspace("default")
    stopped = RECORDED | {"target": CODE | {"function": "app.py:answer"}, "budget": {"calls": 0}}
    run = ended(workspace, workspace.jobs.submit(stopped)).run
    git("commit", "-qm", "second", "--allow-empty")
    with pytest.raises(BadInput, match=f"began at the git commit {began}"):
        workspace.jobs.resume(run)


def test_an_admins_stored_parts_stay_usable_and_the_rest_stays_fenced(workspace, project):
    project.write("app.py", "def answer(input): return 'a'\ndef check(case, output): return True")
    stored = {"target": CODE | {"function": "app.py:answer"}}
    stored["evaluators"] = [CODE | {"function": "app.py:check"}]
    workspace.library.save("experiment", "e", RECORDED | stored)
    editor = member(workspace, "editor")

    def decision(job):
        job = ended(editor, job)
        return job.error or job.result["decision"]

    first = editor.library.run("experiment", "e")
    assert decision(first) == "PASS"
    short = editor.library.run("experiment", "e", budget={"calls": 3})
    assert decision(short) == decision(editor.jobs.resume(short.run)) == "INVALID"
    assert decision(editor.library.run("experiment", "e", resume=True)) == "PASS"
    admins = ended(workspace, workspace.library.run("experiment", "e", evaluators=["equals"]))
    for name, arguments in [
        ("regrade", {"run": first.run, "fresh": True}),
        ("regrade", {"run": first.run, "policy": {"pass_rate": 0.5}}),
        ("regrade", {"run": first.run, "evaluators": ["equals"]}),
        ("regrade", {"run": admins.run, "evaluators": ["equals"]}),
    ]:
        assert decision(editor.jobs.call(name, arguments)) == "PASS", arguments
    without_equals = editor.jobs.call("compare", {"baseline": admins.run, "candidate": first.run})
    assert decision(without_equals) == "REVIEW"
    for run in (first.run, admins.run):
        with pytest.raises(Forbidden):
            editor.jobs.call("regrade", {"run": run, "evaluators": stored["evaluators"]})


def test_an_editor_runs_an_admins_stored_scenario(workspace, project):
    project.write("docs/a.md", "# A\n\nText.\n")
    keys = {"scenario": {"type": "knowledge_base", "docs": "./docs", "source": []}}
    workspace.library.save("experiment", "kb", keys)
    editor, direct = member(workspace, "editor"), workspace.evaluate(keys).report
    job = ended(editor, editor.library.run("experiment", "kb"))
    again = ended(editor, editor.jobs.call("regrade", {"run": job.run, "fresh": True}))
    for report in (workspace.get(job.run).report, workspace.get(again.run).report):
        assert (report.decision, report.score) == (direct.decision, direct.score)


def test_a_worker_asks_a_redeployed_application_again(workspace):
    deployed = []

    def model(request):
        return verdict("wrong-answer" not in request.prompt) if deployed else error_reply(401)

    def application(_):
        return Response("wrong-answer" if deployed else "yes")

    with serve(application) as app, serve(model) as at:
        parts = {"target": {"type": "http", "url": app.url}, "evaluators": [judge(at, repeats=1)]}
        job = ended(workspace, workspace.jobs.submit({"dataset": CASES[:1]} | parts))
        deployed.append(True)
        assert ended(workspace, workspace.jobs.resume(job.run)).result["decision"] == "INVALID"
    assert "The application has changed" in workspace.get(job.run).reasons[0]
