"""Indexing a run for its pages, on a new PostgreSQL database that nobody has analyzed.

    python benchmarks/indexing.py [SMALL [LARGE]]

Both runs are in one database, the small one first, as when a project grows. Ten times the cases may
take 12 times as long. The CPU time is that of Steelyard and PostgreSQL together, on Linux.
"""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

import postgresql
import psycopg

from steelyard import Workspace

MOST = 12


def sessions(url):
    """The CPU seconds of each process that serves a client of the server, so not of autovacuum."""
    with psycopg.connect(url) as db:
        sql = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'"
        processes = db.execute(f"{sql} AND pid != pg_backend_pid()").fetchall()
    found = {}
    for (process,) in processes:
        with suppress(OSError):  # it has just ended
            found[process] = int(Path(f"/proc/{process}/schedstat").read_text().split()[0]) / 1e9
    return found


def server_cpu(url, before):
    """The seconds since `sessions` gave `before`."""
    return sum(seconds - before.get(process, 0) for process, seconds in sessions(url).items())


def index(workspace, size):
    """The seconds, by the clock and of CPU."""
    cases = [
        {"id": str(n), "input": f"question {size + n} " * 10, "expected": f"answer {n} " * 10}
        | {"output": f"answer {n} " * (10 if n % 10 else 9), "slice": f"s{n % 7}"}
        for n in range(size)
    ]
    experiment = {"target": {"type": "recorded", "field": "output"}, "evaluators": ["equals"]}
    run = workspace.evaluate(experiment, name=f"of-{size}", dataset=cases)
    del cases
    server = sessions(url := workspace.location.url)
    own, began = time.process_time(), time.perf_counter()
    workspace.results.prepare(run.id)
    seconds, own = time.perf_counter() - began, time.process_time() - own
    server = server_cpu(url, server)
    print(f"{size:>9,} cases: {seconds:.2f} s. CPU: {own:.2f} s, and {server:.2f} s in PostgreSQL")
    return seconds, own + server


def main(small=10_000, large=100_000):
    with tempfile.TemporaryDirectory() as folder, postgresql.running() as server:
        index(Workspace(Path(folder, "imports"), url=f"{server.url}/template1"), 200)
        workspace = Workspace(Path(folder, "home"), url=f"{server.url}/postgres")
        few, many = index(workspace, small), index(workspace, large)
    clock, cpu = (more / less for less, more in zip(few, many, strict=True))
    print(f"{large / small:g} times the cases: {clock:.1f} times the time, {cpu:.1f} times the CPU")
    return max(clock, cpu) > MOST * large / small / 10


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
