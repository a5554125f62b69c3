"""Other people's programs: where they are, and running one that serves."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from needs import lacking
from serving import until

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = [ROOT / ".venv/programs/bin", ROOT / ".venv/rotel/rotel", os.environ["PATH"], "/usr/sbin"]


def program(name):
    if not (found := shutil.which(name, path=os.pathsep.join(map(str, FOLDERS)))):
        lacking(f"{name} is not installed: see `make tools` and .ci/run")
    return found


@contextmanager
def listening(port, name, *args, **options):
    """The program's process, once it takes connections on that port of loopback."""

    def accepts():
        assert process.poll() is None, f"{name} has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program(name), *map(str, args)], **options) as process:
        try:
            until(accepts)
            yield process
        finally:
            process.terminate()
