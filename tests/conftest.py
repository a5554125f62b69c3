"""What every test may use: a project folder with its own workspace, and the public data."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from needs import lacking

pytest_plugins = ["serving"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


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
        """Every byte of the workspace, the write-ahead log included."""
        files = (self.folder / ".steelyard").rglob("*")
        return b"".join(path.read_bytes() for path in files if path.is_file())


@pytest.fixture
def project(tmp_path, monkeypatch, capfd):
    for name in list(os.environ):
        if name.startswith(("STEELYARD_", "OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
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
    folders = [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"))), os.environ["PATH"]]
    if not (initdb := shutil.which("initdb", path=os.pathsep.join(folders))):
        lacking("PostgreSQL's server programs are not installed")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        if user:
            shutil.chown(folder, user)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()

        def run(program, *args):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *args]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        run("pg_ctl", "-o", options, "-l", f"{folder}/log", "-w", "start")
        try:
            yield f"postgresql://test@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture
def postgres(postgres_server):
    """The URL of an empty database."""
    import psycopg

    name = f"test_{os.urandom(6).hex()}"
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server}/{name}"


@pytest.fixture(params=["sqlite", "postgres"])
def either_database(request, project, monkeypatch):
    """Runs a test of `project` once on each database."""
    if request.param == "postgres":
        monkeypatch.setenv("STEELYARD_DATABASE_URL", request.getfixturevalue("postgres"))
