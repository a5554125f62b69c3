"""A PostgreSQL server of one's own, and a PgBouncer before it, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from needs import lacking

USER = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root


def programs():
    """Their folder, or None."""
    folders = [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"))), os.environ["PATH"]]
    initdb = shutil.which("initdb", path=os.pathsep.join(folders))
    return initdb and Path(initdb).parent


def pgbouncer():
    return shutil.which("pgbouncer", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    def __init__(self, folder, options):
        self._folder, self._options, self.port = folder, options, _free_port()
        self.url = f"postgresql://test@127.0.0.1:{self.port}"
        self.data = Path(folder, "data")

    def run(self, program, *args):
        command = [programs() / program, "-D", self.data, *args]
        subprocess.run(command, user=USER, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self._folder} -F {self._options}"
        self.run("pg_ctl", "-o", options, "-l", f"{self._folder}/log", "-w", "start")

    def stop(self):
        """As in a crash: it recovers from its log when it starts again."""
        self.run("pg_ctl", "-m", "immediate", "stop")

    def said(self):
        return Path(self._folder, "log").read_text()

    def restart(self):
        self.stop()
        self.start()


@contextmanager
def running(options="", initdb="", inside=None):
    """With more `options` for the server or for `initdb`, and in a folder `inside` another."""
    if not programs():
        lacking("PostgreSQL's server programs are not installed")
    with tempfile.TemporaryDirectory(dir=inside) as folder:
        if USER:
            shutil.chown(folder, USER)
        server = Server(folder, options)
        server.run("initdb", *f"-U test -A trust -E UTF8 --no-locale --no-sync {initdb}".split())
        server.start()
        try:
            yield server
        finally:
            server.stop()


class Pooler:
    def __init__(self, database):
        self.port = _free_port()
        self.url = f"postgresql://test@127.0.0.1:{self.port}{urlsplit(database).path}"

    def set(self, setting, value):
        import psycopg

        console = f"postgresql://test@127.0.0.1:{self.port}/pgbouncer"
        with psycopg.connect(console, autocommit=True) as connection:
            connection.execute(f"SET {setting} = '{value}'")


@contextmanager
def pooling(database, **settings):
    """PgBouncer, before the database with that URL."""
    pooler = Pooler(database)
    with tempfile.TemporaryDirectory() as folder:
        if USER:
            shutil.chown(folder, USER)
        Path(folder, "users").write_text('"test" ""\n')
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": pooler.port,
            "unix_socket_dir": "",
            "auth_type": "trust",
            "auth_file": f"{folder}/users",
            "admin_users": "test",
            "default_pool_size": 60,
            "log_connections": 0,
            "log_disconnections": 0,
        } | settings
        lines = ["[databases]", f"* = host=127.0.0.1 port={urlsplit(database).port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        Path(folder, "ini").write_text("\n".join(lines) + "\n")
        command = [pgbouncer(), f"{folder}/ini"]
        with subprocess.Popen(command, user=USER, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert any("process up" in line for line in process.stderr), "it did not start"
                yield pooler
            finally:
                process.terminate()
