"""PostgreSQL's disk fills up in mid-run: first that of its tables, then of its write-ahead log."""

import os
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import postgresql
import pytest
from needs import lacking
from runs import INVALID, PASS
from servers import serve
from serving import served, until

CASES, CONCURRENCY = 60, 2


class Disk:
    def __init__(self, folder):
        self.folder, self._ballast = folder, Path(folder, "ballast")

    def fill(self):
        with self._ballast.open("wb", buffering=0) as file, pytest.raises(OSError, match="space"):
            while True:
                file.write(bytes(1 << 20))

    def free(self):
        self._ballast.unlink(missing_ok=True)


@contextmanager
def disk(megabytes):
    if os.geteuid():
        lacking("mounting a file system takes root")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "t", folder], check=True
        )
        try:
            yield Disk(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture(scope="module")
def database():
    """Its write-ahead log has small files and keeps none spare, so it soon needs a new one."""
    with disk(96) as tables, disk(64) as wal:
        initdb = f"--waldir={wal.folder}/wal --wal-segsize=1"
        with postgresql.running("-c wal_recycle=off", initdb, tables.folder) as server:
            server.tables, server.wal = tables, wal
            server.workspace = f"{server.url}/postgres"
            yield server


@contextmanager
def application(disk):
    """The experiment, and the requests so far. The disk is full from the tenth request on."""
    numbers = count(1)

    def answer(request):
        if next(numbers) == 10:
            disk.fill()
        return {"answer": f"yes {os.urandom(20_000).hex()}"}

    with serve(answer) as server:
        target = {"type": "http", "url": server.url, "body": {"q": "{{ input }}"}}
        experiment = {
            "dataset": [{"input": f"q{n}"} for n in range(CASES)],
            "target": target | {"output": "$.answer"},
            "evaluators": [{"type": "contains", "value": "yes"}],
            "concurrency": CONCURRENCY,
        }
        try:
            yield experiment, server.requests
        finally:
            disk.free()


@pytest.mark.parametrize("which", ["tables", "wal"])
def test_a_run_is_invalid_and_resumes_once_there_is_room(project, database, monkeypatch, which):
    monkeypatch.setenv("STEELYARD_DATABASE_URL", database.workspace)
    with application(full := getattr(database, which)) as (experiment, requests):
        stopped = project.run(name=which, **experiment)
        assert stopped.code == INVALID and "The PostgreSQL workspace cannot be used" in stopped.err
        assert "Traceback" not in stopped.err and len(requests) < CASES
        full.free()
        if which == "tables":
            assert "No space left on device" in stopped.err
        else:  # PostgreSQL stops, and tells only its own log why
            assert "No space left on device" in database.said().rpartition("PANIC")[2]
            with suppress(subprocess.CalledProcessError):
                database.stop()
            database.start()
        resumed = project.cli("run", "experiment.yaml", "--resume", "--json")
        assert (resumed.code, resumed.json["cases"]["passed"]) == (PASS, CASES)
        assert CASES < len(requests) <= CASES + CONCURRENCY


def test_a_server_says_so_and_its_job_goes_on_once_there_is_room(database, tmp_path, caplog):
    with (
        served(tmp_path / ".steelyard", database.workspace) as site,
        application(database.tables) as (experiment, requests),
    ):
        project = site.project()
        client, jobs = project.client("admin"), project.workspace.jobs
        site.start_worker()
        job = jobs.submit(experiment)
        until(lambda: "No space left on device" in caplog.text)
        cases = [{"input": os.urandom(20_000).hex()} for _ in range(100)]
        refused = client.post("/api/datasets/new", json={"source": cases})
        assert refused.status_code == 503, refused.text
        assert client.get(f"{project.url}/runs").status_code == 200
        assert len(requests) < CASES and jobs.get(job.id).result is None
        database.tables.free()
        assert until(lambda: jobs.get(job.id).result, 120)["decision"] == "PASS"
        assert project.workspace.get(job.run).report.cases.passed == CASES
        assert client.get("/api/datasets/new").status_code == 404
