"""Worker processes that are killed, frozen and stopped, on a PostgreSQL that is restarted."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise

import msgspec
import postgresql
import pytest
from hypothesis import given
from hypothesis import strategies as st
from servers import error_reply, openai_reply, serve
from serving import SiteProject, served, until, visiting

from steelyard.core.errors import StoreError
from steelyard.engine.host import Handover, RunHost
from steelyard.jobs.worker import working
from steelyard.service.jobs.api import workers
from steelyard.service.jobs.claims import Revoked, StepClaim
from steelyard.service.jobs.run_steps import slices
from steelyard.spec.experiment import load
from steelyard.store.db.connection import LEASE as HELD
from steelyard.store.db.writer import Writer
from steelyard.store.jobs import jobs as rows
from steelyard.store.runs import evidence, runs
from steelyard.workspace import Workspace
from tests.traces.test_capture import PYTHON, write
from tests.traces.test_late_tools import APP as LATE_APP
from tests.traces.test_late_tools import LENIENT

CONCURRENCY = 4
LEASE = "3"


class Model:
    """Answers and judges. Past `allowed` calls it stalls, so a test knows what is in flight."""

    def __init__(self):
        self.asked, self.stalled, self.allowed = [], Counter(), 10**9
        self._changed = threading.Condition()

    def __call__(self, request):
        worker = request.headers["Authorization"].removeprefix("Bearer key-of-")
        with self._changed:
            self.asked.append((worker, request.json["model"], request.prompt))
            if len(self.asked) > self.allowed:
                self.stalled[worker] += 1
                self._changed.wait()
        if request.json["model"] == "target":
            return openai_reply(f"answer to {request.prompt}", model="target-1")
        if "q13?" in request.prompt:
            return openai_reply("No verdict.", model="judge-1")
        verdict = "false" if "7?" in request.prompt else "true"
        return openai_reply(f'{{"reason": "r", "pass": {verdict}}}', model="judge-1")

    def allow(self, more=10**9):
        with self._changed:
            self.allowed = len(self.asked) + more
            self.stalled.clear()
            self._changed.notify_all()

    def stall(self, *names):
        """Return once each of these workers has all its calls in flight."""
        until(lambda: all(self.stalled[name] >= CONCURRENCY for name in names))

    def calls(self):
        return Counter((model, prompt) for _, model, prompt in self.asked)


@pytest.fixture
def model():
    with serve(model := Model()) as server:
        model.url, model.requests = server.url, server.requests
        try:
            yield model
        finally:
            model.allow()


def experiment(model, cases, **keys):
    def named(name):
        price = {"input": 1000, "output": 0}  # a cent a call
        return {"name": name, "base_url": model.url, "api_key_env": "MODEL_KEY", "price": price}

    known = {"input": "q0?", "output": "a", "label": "pass"}
    judge = {"type": "judge", "rubric": "Good.", "model": named("judge"), "repeats": 1}
    return {
        "name": "e",
        "dataset": [{"id": f"c{n}", "input": f"q{n}?"} for n in range(cases)],
        "target": {"type": "chat", "model": named("target"), "prompt": "{{ input }}"},
        "evaluators": [judge | {"health": [known]}, {"type": "contains", "value": "answer"}],
        "policy": {"errors": 0.1},
        "concurrency": CONCURRENCY,
        "retries": 0,
    } | keys


class Fleet:
    def __init__(self, folder, url, held):
        self.workspace = Workspace(folder / ".steelyard", url=url)
        self.folder, self.processes, self._held = folder, {}, held
        own = {k: v for k, v in os.environ.items() if not k.startswith("STEELYARD_")}
        self.environment = own | {"STEELYARD_LEASE": LEASE, "STEELYARD_DATABASE_URL": url or ""}

    def start(self, name, *command):
        """Its calls carry its name, as their key."""
        process = self.processes[name] = subprocess.Popen(
            [sys.executable, "-m", "steelyard", *(command or ["worker"])],
            cwd=self.folder,
            env=self.environment | {"MODEL_KEY": f"key-of-{name}"},
            stdout=subprocess.PIPE,
            text=True,
        )
        self._held.enter_context(process)
        self._held.callback(process.kill)
        return process

    def muster(self, *names):
        for process in [self.start(name) for name in names]:
            assert "Working" in process.stdout.readline()

    def ended(self, job):
        def look():
            with suppress(StoreError):
                return (now := self.workspace.jobs.get(job.id)).ended and now

        return until(look, 120)

    def rows(self, run):
        """How often each output and each judgment is stored."""
        found = Counter()
        with self.workspace.location.connect() as db:
            stored = runs.load(db, runs.get(db, run))
            for case in evidence.read(db, stored, evidence.Arm.MAIN, stored.positions):
                found.update((case.position, trial) for trial, _ in case.outputs)
                for trial, marks in evidence.marks_by_trial(case.judgments).items():
                    found.update((case.position, trial, m.key, m.repeat) for m in marks)
        return found


@contextmanager
def fleet_of(folder, url):
    with ExitStack() as held, pytest.MonkeyPatch.context() as patch:
        patch.setenv("MODEL_KEY", "key-of-test")
        patch.chdir(folder)
        yield Fleet(folder, url, held)


@pytest.fixture(scope="module")
def database():
    with postgresql.running() as server:
        yield server


@pytest.fixture(scope="module")
def shared_fleet(database, tmp_path_factory):
    with fleet_of(tmp_path_factory.mktemp("fleet"), f"{database.url}/postgres") as fleet:
        yield fleet


@pytest.fixture
def fleet(shared_fleet):
    """Three workers, since a test may end some."""
    alive = [name for name, one in shared_fleet.processes.items() if one.poll() is None]
    new = [f"w{len(shared_fleet.processes) + n}" for n in range(3 - len(alive))]
    shared_fleet.muster(*new)
    shared_fleet.names = alive + new
    return shared_fleet


def comparable(run):
    """The report, without what names the run or times it, or the calls that were given up."""
    report = msgspec.to_builtins(run.report)
    del report["run"], report["manifest"]["created"]
    for side in report["spending"].values():
        del side["latency_median"], side["latency_p95"]
        given_up = side.pop("interrupted")
        side["calls"] -= given_up
        side["requests"] -= given_up
    return report


def test_a_run_outlives_a_kill_a_freeze_and_a_restart_of_postgresql(fleet, model, database):
    keys = experiment(model, 240)
    killed, frozen, last = fleet.names
    model.allow(1)  # the health test
    job = fleet.workspace.jobs.submit(keys)
    model.stall(killed, frozen, last)
    model.allow(60)
    model.stall(killed, frozen, last)
    assert 0 < until(lambda: fleet.workspace.jobs.get(job.id).done) < 240

    fleet.processes[killed].kill()
    fleet.processes[frozen].send_signal(signal.SIGSTOP)
    # More than any one shard holds, so the last worker must take over from another.
    model.allow(200)
    model.stall(last)
    until(lambda: sum(one.alive for one in workers(fleet.workspace.location)) == 1)
    paid = sum(worker == frozen for worker, *_ in model.asked)
    fleet.processes[frozen].send_signal(signal.SIGCONT)
    model.stall(frozen)  # on a shard that it is given anew
    assert sum(worker == frozen for worker, *_ in model.asked) == paid + CONCURRENCY

    database.restart()
    model.allow()
    job = fleet.ended(job)
    assert (job.state, job.done, job.total) == ("done", 240, 240)

    made = model.calls()
    model.asked.clear()
    clean = fleet.workspace.evaluate(keys)
    assert set(made) == set(model.calls())
    # Those of the killed worker, of the frozen one, and of the two that lost the database.
    assert 2 * CONCURRENCY <= (made - model.calls()).total() <= 4 * CONCURRENCY
    assert fleet.rows(job.run) == fleet.rows(clean.id)
    assert set(fleet.rows(job.run).values()) == {1}
    assert comparable(fleet.workspace.get(job.run)) == comparable(clean)
    assert [event.kind for event in fleet.workspace.history(job.run)] == ["ended"]


def test_a_rate_limit_and_a_budget_hold_across_workers(fleet, model):
    keys = experiment(model, 48, calls_per_minute=1800, budget={"calls": 60})
    model.allow(1)  # the health test
    job = fleet.workspace.jobs.submit(keys)
    model.stall(*fleet.names)  # or a quick worker could spend it all before the others begin
    left, began = 60 - len(model.asked), time.monotonic()
    model.allow()
    job = fleet.ended(job)
    assert len(model.asked) == 60
    assert len({worker for worker, *_ in model.asked[-left:]}) > 1
    # A call can be late, and never early.
    assert max(request.time for request in model.requests) - began >= (left - 1) / 30
    assert any("60 calls is spent" in reason for reason in fleet.workspace.get(job.run).reasons)

    model.asked.clear()
    job = fleet.ended(fleet.workspace.jobs.submit(keys, budget={"cost": 0.2}))
    assert (job.state, job.result["decision"]) == ("done", "INVALID")
    assert 20 <= len(model.asked) <= 21 + 3 * CONCURRENCY


def test_a_cancel_reaches_every_shard(fleet, model):
    model.allow(1)
    job = fleet.workspace.jobs.submit(experiment(model, 48))
    model.stall(*fleet.names)
    fleet.workspace.jobs.cancel(job.id)
    assert fleet.ended(job).state == "cancelled"
    assert len(model.asked) == 1 + 3 * CONCURRENCY
    model.allow()
    assert fleet.ended(fleet.workspace.jobs.resume(job.run)).result["decision"] == "BLOCK"


def test_a_wrong_key_on_one_worker_stops_all(fleet, model):
    with serve(
        lambda request: error_reply(401) if "q30?" in request.prompt else model(request)
    ) as gate:
        model.url = gate.url
        job = fleet.ended(fleet.workspace.jobs.submit(experiment(model, 48)))
    assert any("401" in reason for reason in fleet.workspace.get(job.run).reasons)


def test_a_worker_that_is_told_to_stop_repeats_no_call(fleet, model):
    model.allow(1)
    job = fleet.workspace.jobs.submit(experiment(model, 48))
    model.stall(*fleet.names)
    leaver = fleet.processes[fleet.names[0]]
    leaver.terminate()
    assert "Stopping" in leaver.stdout.readline()
    model.allow()
    assert leaver.wait(60) == 0
    assert fleet.ended(job).result["decision"] == "BLOCK"
    assert set(model.calls().values()) == {1}
    assert not [
        one for one in workers(fleet.workspace.location) if one.name.endswith(f":{leaver.pid}")
    ]


def test_on_sqlite_a_killed_server_finishes_its_runs_when_started_again(tmp_path, model):
    with fleet_of(tmp_path, None) as fleet:
        keys = experiment(model, 40)
        model.allow(50)  # past the judge's error on the 14th case, which is not paid for again
        first = fleet.start("first", "serve", "--port", "0")
        job = fleet.workspace.jobs.submit(keys)
        model.stall("first")
        second = fleet.start("second")
        assert second.wait(60) == 2  # SQLite takes one worker
        first.kill()
        first.wait()
        model.allow()
        fleet.start("again", "serve", "--port", "0")
        assert fleet.ended(job).state == "done"
        made = model.calls()
        model.asked.clear()
        clean = fleet.workspace.evaluate(keys)
        assert (made - model.calls()).total() == CONCURRENCY
        assert fleet.rows(job.run) == fleet.rows(clean.id)
        assert comparable(fleet.workspace.get(job.run)) == comparable(clean)


def test_work_waits_for_a_worker_of_its_queue_which_refuses_another_version(tmp_path, postgres):
    with fleet_of(tmp_path, postgres) as fleet:
        app = tmp_path / "app.py"
        app.write_text("def answer(input): return 'a'")
        keys = {
            "dataset": [{"input": "q", "expected": "a"}],
            "target": {"type": "python", "function": "app.py:answer"},
            "evaluators": ["equals"],
        }
        jobs, run = fleet.workspace.jobs, fleet.workspace.evaluate(keys)
        waiting, analysis = jobs.submit(keys), jobs.call("insights.analyze", {"run": run.id})
        fleet.start("analyst", "worker", "--queue", "analysis")
        assert fleet.ended(analysis).state == "done"
        assert jobs.get(waiting.id).state == "queued"
        assert jobs.get(waiting.id).what == "No worker serves the evaluation queue"
        app.write_text("def answer(input): return 'b'")
        fleet.start("evaluator", "worker", "--queue", "evaluation")
        job = fleet.ended(waiting)
        assert (job.state, job.result["decision"]) == ("failed", "INVALID")
        assert "the target would not be what the run" in job.error
        assert fleet.rows(job.run) == {}


def test_a_worker_that_has_lost_a_step_unawares_neither_pays_nor_writes(tmp_path, postgres):
    """With its connections intact, so that only the lease and the fence stand in its way."""
    workspace = Workspace(tmp_path, url=postgres)
    keys = {
        "dataset": [{"input": "q", "output": "{}"}],
        "target": "recorded",
        "evaluators": ["json"],
    }
    workspace.jobs.submit(keys)
    current = [True]

    async def wake(team, hold):
        HELD.set(hold)
        host = RunHost(load(keys, {}), workspace.location)
        async with Writer(workspace.location) as writer:
            await host.pace()
            writer.add(evidence.REPLAYS, (b"before", b"1"))
            await writer.commit()
            current.clear()
            rows.release(team, hold.step)
            call = asyncio.create_task(host.pace())
            assert not (await asyncio.wait([call], timeout=0.2))[0]
            writer.add(evidence.REPLAYS, (b"after", b"1"))
            with pytest.raises(Revoked):
                await writer.commit()
            with pytest.raises(Handover):
                await call

    with workspace.location.team.connect() as team, pytest.raises(Revoked):
        ((step, _),) = rows.waiting(team)
        asyncio.run(wake(team, StepClaim(step, lambda: bool(current))))
    with workspace.location.connect() as db:
        assert (evidence.replay(db, b"before"), evidence.replay(db, b"after")) == (b"1", None)


def test_a_worker_stays_alive_while_its_queue_is_slow_to_start(tmp_path, monkeypatch):
    location = Workspace(tmp_path).location

    def launch():
        time.sleep(0.6)
        until(lambda: workers(location)[0].alive, 20)
        raise StoreError("far enough")

    monkeypatch.setenv("STEELYARD_LEASE", "0.5")
    monkeypatch.setattr("dbos.DBOS.launch", launch)
    with pytest.raises(StoreError, match="far enough"), working(location):
        pass
    assert workers(location) == []


def test_a_connection_is_used_again_without_its_project_or_locks(tmp_path, postgres):
    location = Workspace(tmp_path, url=postgres).location
    with location.of_project("other").connect() as db:
        ((first,),) = db.query("SELECT pg_backend_pid()")
        db.insert(evidence.REPLAYS, [(bytes([n % 256]), b"\\N\t\n\0") for n in range(1500)])
        streamed = db.stream("SELECT body FROM replays", [])
        assert next(streamed) == (b"\\N\t\n\0",) and db.query("SELECT 1")
        assert len(list(streamed)) == 1499
    with location.connect() as db:
        assert db.query("SELECT pg_backend_pid(), count(*) FROM replays") == [(first, 0)]
        left = ExitStack()
        left.enter_context(db.lock("run", wait=False))
    with location.connect() as db, db.lock("run", wait=True):
        assert db.query("SELECT pg_backend_pid()") != [(first,)]
    with pytest.raises(StoreError, match="closed"):
        left.close()


@given(st.integers(1, 5000), st.integers(1, 9), st.integers(1, 300), st.integers(0, 20))
def test_shards_hold_every_case_once(cases, trials, concurrency, workers):
    shards = slices(cases, trials, concurrency, workers)
    assert all(a + size == b for (a, size), (b, _) in pairwise([(0, 0), *shards, (cases, 0)]))
    assert all(size > 0 for _, size in shards)


def test_shards_take_a_baselines_trials_and_a_label_alone_gates_the_next_run(fleet):
    asked, broken = [], set()

    def answer(request):
        asked.append(request.prompt)
        said = "no" if request.prompt in broken else "answer"
        return openai_reply(f"{said} {os.urandom(4).hex()}")

    def merge():
        asked.clear()
        job = fleet.ended(fleet.workspace.jobs.submit(keys, label="merged"))
        return fleet.workspace.get(job.run).report

    with serve(answer) as server:
        keys = experiment(server, 60, name="merges")
        keys["evaluators"] = keys["evaluators"][1:]
        keys["dataset"][0]["critical"] = True
        first = merge()
        assert Counter(asked) == {f"q{n}?": 3 if n else 20 for n in range(60)}
        assert (first.decision, first.trials.added) == ("PASS", 19 + 59 * 2)
        broken.update(["q1?", "q2?", "q3?"])
        held = merge()
        assert (held.decision, held.comparison.baseline) == ("REVIEW", first.run)
        assert held.comparison.broken == ["c1", "c2", "c3"] and held.trials.reruns == 30
        broken.clear()
        mended = merge()
        assert (mended.decision, mended.comparison.baseline) == ("PASS", first.run)
        assert fleet.workspace.get("merged").id == mended.run


def test_a_late_tool_in_one_shard_holds_the_run(fleet, project):
    write(project, LATE_APP)
    keys = LENIENT | {
        "name": "late",
        "target": PYTHON | {"function": f"{project.folder}/app.py:answer"},
    }
    cases = [{"input": one} for one in ["late", "reports", *map(str, range(14))]]
    job = fleet.ended(fleet.workspace.jobs.submit(keys | {"dataset": cases}))
    assert [check.rule for check in fleet.workspace.get(job.run).report.checks] == [
        "late_tool_calls"
    ]


# Last, since Playwright keeps an event loop running in this thread until the module ends.
def test_a_cancelled_and_resumed_run_shows_its_true_state_and_cost(
    fleet, model, database, chromium
):
    model.allow(9)
    job = fleet.workspace.jobs.submit(experiment(model, 48))
    model.stall(*fleet.names)
    with served(fleet.folder / ".steelyard", f"{database.url}/postgres") as site:
        project = SiteProject(site, fleet.workspace.location.project)
        run, in_flight = f"{project.url}/runs/{job.run}", sum(model.stalled.values())
        with (
            visiting(chromium, site, project.token("editor")) as page,
            visiting(chromium, site, project.token("admin")) as other,
        ):
            page.goto(run)
            page.get_by_role("button", name="Cancel").click()
            page.get_by_text("The job was cancelled.").wait_for()
            spent = fleet.workspace.get(job.run).report.spending.values()
            assert sum(one.requests for one in spent) == len(model.asked)
            assert sum(one.interrupted for one in spent) == in_flight
            other.goto(run)
            assert "cancelled in flight" in other.locator("main").inner_text()
            model.allow(0)
            page.get_by_role("button", name="Resume").click()
            page.get_by_text("The job continues").wait_for()
            page.go_back()
            page.get_by_text("editor has resumed this run.").wait_for()
            other.reload()
            other.get_by_role("progressbar").wait_for()
            for one in (page, other):
                assert one.get_by_role("button", name="Resume").count() == 0
            page.goto(f"{project.url}/runs")
            assert (
                "running"
                in page.locator("tr", has=page.locator(f"[href$='{job.run}']")).inner_text()
            )
            model.allow()
            other.locator("h1", has_text="BLOCK").wait_for(timeout=90_000)
    spent = fleet.workspace.get(job.run).report.spending.values()
    assert sum(one.requests for one in spent) == len(model.asked)
