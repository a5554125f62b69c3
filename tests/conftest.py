"""What every test may use: a project folder with its own workspace, and the public data."""

import gc
import json
import logging
import os
import shutil
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import postgresql
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from needs import lacking

pytest_plugins = ["blank_workspaces", "serving"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
# It would draw on the constants of whichever modules earlier tests in the process have imported,
# and then no seed would repeat a failure.
providers._get_local_constants = providers.Constants
gc.set_threshold(100_000, 50, 100)  # as the command line does
# DBOS's own handler would keep the standard error of one test, which is closed in the next.
logging.getLogger("dbos").addHandler(logging.lastResort)

# The matrices here are small, and idle threads of BLAS spin on the cores that other tests need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

SHARED = Path(__file__).resolve().parents[2] / "shared"
ON_POSTGRES = os.environ.get("TEST_DATABASE") == "postgres"
"""Then every test of `project` runs on PostgreSQL, and so does `site`."""
OF_THE_FOLDER = {
    "test_a_backup_makes_no_workspace_and_replaces_no_other_file",
    "test_a_damaged_file_is_refused_and_leaves_nothing",
    "test_a_damaged_workspace_is_never_a_pass_or_a_block",
    "test_a_full_disk_is_invalid_and_the_run_resumes",
    "test_a_kill_at_any_point_leaves_all_or_nothing",
    "test_a_move_takes_them_along",
    "test_a_newer_workspace_is_refused_untouched",
    "test_a_restore_without_the_key_says_what_to_enter",
    "test_a_saved_run_never_runs_code",
    "test_a_settled_pass_is_a_baseline_here_and_from_a_file",
    "test_a_slip_on_the_command_line",
    "test_a_small_run_loads_nothing_heavy",
    "test_format_1_keeps_no_plain_copy_in_free_pages_or_its_log",
    "test_in_a_folder_of_the_users_own_only_the_workspace_is_private",
    "test_init_writes_a_project_that_passes_and_then_catches_a_change",
    "test_it_names_a_bad_experiment_and_a_damaged_database",
    "test_the_released_formats_workspace_and_backup_end_up_encrypted",
    "test_the_workspace_can_be_elsewhere",
}
"""These look at the workspace's own files, and so stay on SQLite."""
LONG = """
    hostile_pages workers live_savings routes journey error_rates trends wizard jobs triggers_served
    rest_generated demo accounts_pages pages_curation_browser codegen kills file_store sandbox
    baseline_pages evaluator_pages rest_mutated pytest_plugin online_pages monotonic traced_agents
    python_processes remote backups capture dialects codegen_tampering nginx compose monitoring
    full_disk weakened_gates promptfoo auto_trials poolers stored_formats groups_served groups
"""
"""These modules start first, so that no process is left to finish one of them alone."""


def pytest_collection_modifyitems(items):
    ranks = {f"test_{name}": rank for rank, name in enumerate(LONG.split())}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture(autouse=True, scope="module")
def _small_heap():
    """A run looks through the heap for tracer providers, and here it holds every library."""
    gc.collect()
    gc.freeze()


def pytest_xdist_auto_num_workers():
    """One more than the cores, since the tests spend a quarter of their time waiting."""
    return min((os.cpu_count() or 1) + 1, 8)


def strict_json(text):
    def refuse(word):
        raise AssertionError(f"{word} is not strict JSON")

    return json.loads(text, parse_constant=refuse)


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, f"exit {self.code}: {self.err}"
        return strict_json(self.out)

    @property
    def lines(self):
        return [strict_json(line) for line in self.out.split("\n") if line]


class Project:
    """A user's folder, driven through the command line."""

    def __init__(self, folder, capfd):
        self.folder, self._capfd = folder, capfd

    def write(self, name, content):
        """Text and bytes as they are, a list as JSON Lines, and a dict as JSON (which is YAML)."""
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        elif isinstance(content, dict):
            content = json.dumps(content, indent=1, ensure_ascii=False)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def cli(self, *args):
        from steelyard.cli import main

        self._capfd.readouterr()
        with pytest.raises(SystemExit) as exit:
            main([str(arg) for arg in args])
        return Result(exit.value.code, *self._capfd.readouterr())

    def experiment(self, cases=None, **spec):
        """Write experiment.yaml. By default it grades the `output` column of `cases` by equals."""
        if cases is not None:
            self.write("cases.jsonl", cases)
        defaults = {
            "name": "test",
            "dataset": "cases.jsonl",
            "target": {"type": "recorded", "field": "output"},
            "evaluators": ["equals"],
        }
        return self.write("experiment.yaml", defaults | spec)

    def run(self, cases=None, *args, **spec):
        """Write an experiment, and run it with --json."""
        return self.cli("run", self.experiment(cases, **spec).name, "--json", *args)

    def export(self, run="latest"):
        result = self.cli("export", run)
        assert result.code == 0, result.err
        return result.lines

    def start(self, *args):
        """The command line as a process of its own, for a test that signals it."""
        command = [sys.executable, "-m", "steelyard", *map(str, args)]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, cwd=self.folder, stdout=pipe, stderr=pipe, text=True)

    def stored(self):
        """Every byte of the workspace, the write-ahead log included, and what is compressed."""
        from steelyard.store.db import layout
        from steelyard.store.db.database import Location
        from steelyard.store.upkeep import copy as copying

        files = [path for path in (self.folder / ".steelyard").rglob("*") if path.is_file()]
        # A reader leaves the log's index behind, which holds no data.
        found = [path.read_bytes() for path in files if not path.name.endswith("-shm")]
        location, cells = Location.find(), []
        if location.url:
            with copying.reading(location, layout.parts(location), files=False) as batches:
                cells = [cell for batch in batches for row in batch.rows for cell in row]
            found += [c if isinstance(c, bytes) else str(c).encode() for c in cells]
        for file in (file for file in files if file.name == "steelyard.db"):
            with closing(sqlite3.connect(f"file:{file}?mode=ro", uri=True)) as db:
                for table in ("judgment_blocks", "replays"):
                    with suppress(sqlite3.OperationalError):  # the team's has neither
                        cells += [body for (body,) in db.execute(f"SELECT body FROM {table}")]
        for cell in cells:
            with suppress(TypeError, zlib.error):
                found.append(zlib.decompress(cell))
        return b"".join(found)


@pytest.fixture
def project(request, tmp_path, monkeypatch, capfd):
    for name in list(os.environ):
        if name.startswith(("STEELYARD_", "OPENAI_", "ANTHROPIC_")) or name == "CI":
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    own = {"either_database", "postgres"} & set(request.fixturenames)
    if ON_POSTGRES and not own and request.node.originalname not in OF_THE_FOLDER:
        monkeypatch.setenv("STEELYARD_DATABASE_URL", request.getfixturevalue("postgres_workspace"))
    return Project(tmp_path, capfd)


@cache
def works(program):
    if program == "bwrap" and shutil.which(program):  # some systems install it, and forbid it
        trial = [program, "--unshare-all", "--ro-bind", "/", "/", "true"]
        return subprocess.run(trial, capture_output=True).returncode == 0
    return bool(shutil.which(program))


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        for program in mark.args:
            if not works(program):
                lacking(f"{program} is not installed, or does not work here")


@pytest.fixture(scope="session")
def data():
    """The folder of public data beside the checkout."""
    if not (SHARED / "data").is_dir():
        lacking("the public data (../shared/data) is not beside this checkout")
    return SHARED / "data"


@pytest.fixture(scope="session")
def postgres_server():
    """The URL of a PostgreSQL server of the tests' own, on loopback."""
    with postgresql.running() as server:
        yield server.url


@contextmanager
def new_database(server, template="template1"):
    import psycopg

    name = f"test_{os.urandom(6).hex()}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        yield f"{server}/{name}"
        connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture
def postgres(postgres_server):
    """The URL of an empty database."""
    with new_database(postgres_server) as url:
        yield url


@pytest.fixture(scope="session")
def postgres_template(postgres_server):
    """The name of a database with a workspace's tables, which is quicker to copy than to make."""
    from steelyard.store.db.database import Location
    from steelyard.store.db.postgres import SESSIONS

    with new_database(postgres_server) as url:
        Location(Path(), url).connect().close()
        SESSIONS.close()  # none can be copied while it is in use
        yield url.rpartition("/")[2]


@pytest.fixture
def postgres_workspace(postgres_server, postgres_template):
    """The URL of a workspace with no rows."""
    with new_database(postgres_server, postgres_template) as url:
        yield url


@pytest.fixture(params=["postgres"] if ON_POSTGRES else ["sqlite", "postgres"])
def either_database(request, project, monkeypatch):
    """Runs a test of `project` once on each database."""
    if request.param == "postgres":
        monkeypatch.setenv("STEELYARD_DATABASE_URL", request.getfixturevalue("postgres"))


if ON_POSTGRES:

    @pytest.fixture(scope="module")
    def site(tmp_path_factory, postgres_server):
        from serving import served

        home = tmp_path_factory.mktemp("site") / ".steelyard"
        with new_database(postgres_server) as url, served(home, url) as site:
            yield site
