"""Storing 10,000 spans, against Arize Phoenix.

    python -m venv FOLDER && FOLDER/bin/pip install arize-phoenix==20.24.0 \\
        opentelemetry-sdk==1.45.0 opentelemetry-exporter-otlp==1.45.0
    python benchmarks/spans.py FOLDER/bin/phoenix [SPANS]

Each is a server of its own on SQLite, and is sent the same OTLP requests of 500 spans, one after
another, after one to warm it up. The time runs until every span is committed, which Steelyard does
before it answers and Phoenix afterwards. Steelyard has a rule, so it reads and redacts the texts.
It joins the spans into traces later, which `online.py` measures. CPU is the server's, on Linux.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
from online import BATCH, requests
from workers import ENVIRONMENT, STEELYARD

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

from instrumented_app import POLITE, PROTOBUF, Application
from servers import free_port
from serving import until

from steelyard import Workspace
from steelyard.service.team.api import Team

LEAST, SPANS_A_TRACE = 30, 4


@contextmanager
def serving(command, port, variables, headers):
    """The process's id, and a client, once it answers."""
    with (
        subprocess.Popen(command, env=ENVIRONMENT | variables, stdout=subprocess.DEVNULL) as server,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=600, trust_env=False
        ) as client,
    ):

        def answers():
            assert server.poll() is None, f"{command[0]} has ended"
            with suppress(httpx.TransportError):
                return client.get("/health")

        try:
            until(answers, 600)
            yield server.pid, client
        finally:
            server.terminate()


def cpu(process):
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def timed(name, server, path, bodies, file, table):
    """Seconds by the clock, and of CPU."""
    (process, client), sent = server, 0

    def stored():
        with closing(sqlite3.connect(file, timeout=60)) as db:
            return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    for some in (bodies[:1], bodies[1:]):
        began, before = time.perf_counter(), cpu(process)
        for content in some:
            client.post(path, content=content, headers=PROTOBUF).raise_for_status()
        sent += len(some) * BATCH * SPANS_A_TRACE
        while stored() < sent:
            time.sleep((time.perf_counter() - began) / 100)
        taken = time.perf_counter() - began, cpu(process) - before
    print(f"{name}: {taken[0]:.2f} s, with {taken[1]:.2f} s of CPU", flush=True)
    return taken


def steelyard(folder, bodies):
    workspace, port = Workspace(folder), free_port()
    workspace.online.set_settings({"quiet": 3600})  # so that the spans can be counted
    workspace.online.save_rule("support", {"evaluators": [POLITE]})
    (team := Team(workspace.location)).accounts.create("sender", admin=True)
    headers = {"Authorization": f"Bearer {team.tokens.create('sender', 'spans').secret}"}
    variables = {"STEELYARD_HOME": str(folder), "STEELYARD_LOG_LEVEL": "warning"}
    with serving([*STEELYARD, "serve", "--port", str(port)], port, variables, headers) as server:
        path = "/api/otlp/default/v1/traces"
        return timed("Steelyard", server, path, bodies, folder / "steelyard.db", "online_spans")


def phoenix(program, folder, bodies):
    settings = {
        "WORKING_DIR": folder,
        "HOST": "127.0.0.1",
        "PORT": (port := free_port()),
        "GRPC_PORT": free_port(),
        "ALLOW_EXTERNAL_RESOURCES": False,
        "TELEMETRY_ENABLED": False,
        "DISABLE_AGENT_ASSISTANT": True,
    }
    variables = {f"PHOENIX_{name}": str(value) for name, value in settings.items()}
    with serving([program, "serve"], port, variables, {}) as server:
        return timed("Phoenix", server, "/v1/traces", bodies, folder / "phoenix.db", "spans")


def main(program, spans=10_000):
    bodies = list(requests(Application(), int(spans) // SPANS_A_TRACE + BATCH))
    with tempfile.TemporaryDirectory() as folder:
        ours = steelyard(Path(folder, "steelyard"), bodies)
        theirs = phoenix(program, Path(folder, "phoenix"), bodies)
    clock, processor = (slow / quick for quick, slow in zip(ours, theirs, strict=True))
    print(f"Steelyard is {clock:.1f} times as fast, and takes 1/{processor:.0f} of the CPU.")
    return clock < LEAST


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
