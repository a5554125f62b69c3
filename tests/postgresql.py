"""A PostgreSQL server of one's own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

USER = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root


def programs():
    """Their folder, or None."""
    folders = [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"))), os.environ["PATH"]]
    initdb = shutil.which("initdb", path=os.pathsep.join(folders))
    return initdb and Path(initdb).parent


class Server:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._folder, self._port = folder, probe.getsockname()[1]
        self.url = f"postgresql://test@127.0.0.1:{self._port}"

    def run(self, program, *args):
        command = [programs() / program, "-D", f"{self._folder}/data", *args]
        subprocess.run(command, user=USER, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder} -F"
        self.run("pg_ctl", "-o", options, "-l", f"{self._folder}/log", "-w", "start")

    def stop(self):
        """As in a crash: it recovers from its log when it starts again."""
        self.run("pg_ctl", "-m", "immediate", "stop")

    def restart(self):
        self.stop()
        self.start()


@contextmanager
def running():
    with tempfile.TemporaryDirectory() as folder:
        if USER:
            shutil.chown(folder, USER)
        server = Server(folder)
        server.run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        server.start()
        try:
            yield server
        finally:
            server.stop()
