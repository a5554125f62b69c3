"""compose.yaml: Compose reads it, and its services run, each in a network namespace of its own."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import postgresql
import psycopg
import pytest
from machines import network
from programs import ROOT, program
from servers import serve
from serving import until

from steelyard import Workspace
from steelyard.service.jobs.api import workers
from steelyard.service.team.api import Team
from steelyard.store.db.postgres import SESSIONS
from tests.jobs.test_workers import CONCURRENCY, Model

PASSWORD, KEY = "a/pass@word:with%signs", "a key that is long enough, and no secret"
SANDBOX = "deploy/compose.sandbox.yaml"


def compose(folder, *more, **variables):
    for name in ("compose.yaml", *more):
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    files = [f"--file={name}" for name in ("compose.yaml", *more)]
    command = [program("docker-compose"), *files, "config", "--format=json"]
    return subprocess.run(command, cwd=folder, env={}, capture_output=True, text=True)


def services(folder, *more):
    done = compose(folder, *more, POSTGRES_PASSWORD=PASSWORD, STEELYARD_SECRET_KEY=KEY)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("missing", ["POSTGRES_PASSWORD", "STEELYARD_SECRET_KEY"])
def test_no_secret_has_a_default(tmp_path, missing):
    done = compose(
        tmp_path, **{"POSTGRES_PASSWORD": PASSWORD, "STEELYARD_SECRET_KEY": KEY, missing: ""}
    )
    assert done.returncode and missing in done.stderr


def test_only_loopback_is_published_and_only_the_sandboxs_file_lifts_dockers_limits(tmp_path):
    plain, lifted = services(tmp_path), services(tmp_path, SANDBOX)
    assert [port["host_ip"] for one in plain.values() for port in one.get("ports", [])] == [
        "127.0.0.1"
    ]
    assert "unconfined" not in str(plain) and lifted["postgres"] == plain["postgres"]
    for name in ("server", "worker"):
        assert lifted[name]["cap_drop"] == ["ALL"]
        assert {"no-new-privileges:true", "seccomp=unconfined"} <= set(lifted[name]["security_opt"])


class Deployment:
    """What Docker would start, but from this environment, and with no folder in common."""

    def __init__(self, folder, net, held):
        self._folder, self._net, self._held = folder, net, held
        self._services = services(folder)
        database = held.enter_context(postgresql.running(f"-h 127.0.0.1,{net.address}"))
        own = self._services["postgres"]["environment"]
        user, password = own["POSTGRES_USER"], own["POSTGRES_PASSWORD"]
        with (database.data / "pg_hba.conf").open("a") as rules:
            rules.write("host all all samenet scram-sha-256\n")
        with psycopg.connect(f"{database.url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE ROLE {user} LOGIN PASSWORD '{password}'")
            connection.execute(f"CREATE DATABASE {user} OWNER {user}")
            connection.execute("SELECT pg_reload_conf()")
        held.callback(SESSIONS.close)
        self._database = f"@{net.address}:{database.port}/"
        self.url = f"postgresql://{user}@127.0.0.1:{database.port}/{user}"

    def start(self, name):
        service, machine = self._services[name], self._net.add()
        (home := self._folder / machine.address).mkdir()
        given = {
            k: v.replace("@postgres/", self._database) for k, v in service["environment"].items()
        }
        given |= {
            "HOME": home,
            "PATH": str(Path(sys.executable).parent),
            "STEELYARD_LEASE": "3",
            "STEELYARD_LOG_LEVEL": "warning",
        }
        with machine.entered():
            machine.service = subprocess.Popen(
                service["command"], cwd=home, env=given, stdout=subprocess.PIPE, text=True
            )
        self._held.enter_context(machine.service)
        self._held.callback(machine.service.kill)
        return machine


def is_healthy(machine):
    """By the image's own check."""
    check = (ROOT / "Dockerfile").read_text().partition("HEALTHCHECK")[2].partition("CMD")[2]
    _, *arguments = json.loads(check.splitlines()[0])
    with machine.entered():
        return subprocess.run([sys.executable, *arguments], capture_output=True).returncode == 0


def test_workers_on_other_machines_share_a_run_and_one_that_is_cut_off_comes_back(tmp_path):
    with network() as net, ExitStack() as held:
        deployment = Deployment(tmp_path, net, held)
        server, first, second = map(deployment.start, ("server", "worker", "worker"))
        assert "Steelyard is at" in server.service.stdout.readline()
        assert all("Working" in one.service.stdout.readline() for one in (first, second))
        assert is_healthy(server) and not is_healthy(first)

        location = Workspace(tmp_path / "own", url=deployment.url).location
        Team(location).accounts.create("ada", admin=True)
        token, url = (
            Team(location).tokens.create("ada", "tests").secret,
            f"http://{server.address}:8420",
        )
        provider = held.enter_context(serve(model := Model(), host=net.address))
        held.callback(model.allow)
        # The server encrypts this key, and the workers must read it.
        connection = {"name": "m", "kind": "model", "address": provider.url, "model": "target"}
        connection |= {"key": "key-of-all", "test": False}
        login = {"Authorization": f"Bearer {token}"}
        with httpx.Client(headers=login, trust_env=False, timeout=60) as client:
            assert (saved := client.post(f"{url}/api/connections", json=connection)).is_success, (
                saved.text
            )
        experiment = {
            "dataset": [{"input": f"q{n}?"} for n in range(48)],
            "target": {"type": "chat", "model": "connection:m", "prompt": "{{ input }}"},
            "evaluators": [{"type": "contains", "value": "answer"}],
            "concurrency": CONCURRENCY,
        }
        there = Workspace(server=url, token=token)

        def shared():
            model.asked.clear()
            model.allow(0)
            job = there.jobs.submit(experiment)
            until(lambda: model.stalled["all"] == 2 * CONCURRENCY)
            return job

        def decision(job):
            model.allow()
            return until(lambda: there.jobs.get(job.id).result, 120)["decision"]

        job = shared()
        net.cut_off(first)
        assert decision(job) == "PASS"
        assert (len(model.calls()), len(model.asked)) == (48, 48 + CONCURRENCY)

        net.join(first)
        until(lambda: sum(one.alive for one in workers(location)) == 2)
        assert decision(shared()) == "PASS"
        assert (len(model.calls()), len(model.asked)) == (48, 48)

        for one in (server, first, second):
            one.service.terminate()
        assert [one.service.wait(60) for one in (server, first, second)] == [0, 0, 0]


def test_each_end_of_a_connection_to_postgresql_gives_up_on_a_silent_one(tmp_path, postgres):
    with Workspace(tmp_path, url=postgres).location.connect() as db:
        settings = "SELECT setting FROM pg_settings WHERE name LIKE ? ORDER BY name"
        count, idle, interval = (int(one) for (one,) in db.query(settings, ["tcp_keepalives_%"]))
        assert idle + count * interval == 60
        with socket.socket(fileno=os.dup(db._connection.fileno())) as own:
            assert own.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT) == 60_000
            assert own.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 30
        assert db.parameters()["tcp_user_timeout"] == 60_000  # for the job queue's connections
