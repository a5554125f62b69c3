"""An environment outside the checkout, with the built wheel installed in it."""

import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Those in brackets are left out as slow plugins.
_LEFT_OUT = r".*steelyard|__pycache__|(hypothesis|anyio|[Ff]aker|langsmith|huggingface_hub)-"


def wheel_environment(tmp_path_factory):
    """It borrows this environment's libraries, which spares a download, but not its Steelyard."""
    folder = tmp_path_factory.mktemp("installed")
    pip = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "--quiet"]
    offline = ["--no-index", "--no-deps", "--no-cache-dir"]
    subprocess.run(
        [*pip, "wheel", *offline, "--no-build-isolation", "-w", folder, ROOT], check=True
    )
    venv.create(home := folder / "venv", symlinks=True)
    own = Path(sysconfig.get_path("purelib", vars={"base": home}))
    for library in Path(sysconfig.get_path("purelib")).iterdir():
        if not re.match(_LEFT_OUT, library.name):
            (own / library.name).symlink_to(library)
    install = ["--python", home / "bin/python", "install", *offline]
    subprocess.run([*pip, *install, *folder.glob("*.whl")], check=True)
    return home
