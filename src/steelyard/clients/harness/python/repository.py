"""Copies a repository into the work folder, and applies a patch to it."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

_NOT_COPIED = (".git", ".steelyard", ".venv", ".env", "__pycache__")
_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
_PYTEST = re.compile(rb"\A\[\W*pytest\b|(?m:^)\W*tool\W+pytest\b|\b(ini_options|addopts)\b")


def copy(repository: str) -> int:
    import shutil

    ignored = shutil.ignore_patterns(*_NOT_COPIED)
    shutil.copytree(repository, ".", symlinks=True, ignore=ignored, dirs_exist_ok=True)
    return 0


def patch(diff: str, protected: list[str]) -> int:
    """Apply it, and put the protected files back: a patch must not pass by editing the tests."""
    import shutil
    import subprocess
    import tempfile

    def guarded() -> list[Path]:
        files = (path for path in Path().rglob("*") if path.is_symlink() or path.is_file())
        return [path for path in files if any(fnmatchcase(str(path), p) for p in protected)]

    kept, originals = Path(tempfile.mkdtemp()), guarded()
    for path in originals:
        (kept / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, kept / path, follow_symlinks=False)
    settings = {path: path.read_bytes() for path in _settings()}
    strip = "-p1" if re.search(r"^(diff --git|---|\+\+\+) \"?[ab]/", diff, re.M) else "-p0"
    for leniency in ([], ["--recount"]):  # Models often miscount a hunk's lines.
        command = ["git", "apply", "--whitespace=nowarn", strip, *leniency]
        done = subprocess.run(command, input=diff.encode(), stderr=subprocess.PIPE)
        if not done.returncode:
            break
    else:
        os.write(2, done.stderr)
        return 1
    for path in guarded():
        path.unlink()
    for path in originals:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(kept / path, path)
    for path in {*settings, *_settings()} if "*pytest.ini" in protected else ():
        now = path.read_bytes() if path.is_file() else b""
        if _for_pytest(now) != _for_pytest(settings.get(path, b"")):
            path.unlink(missing_ok=True)
            if path in settings:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(settings[path])
    return 0


def _settings() -> list[Path]:
    return [path for path in Path().rglob("*") if path.name in _SETTINGS and path.is_file()]


def _for_pytest(settings: bytes) -> list[bytes]:
    """The parts of a shared settings file that choose pytest's tests and plugins."""
    sections = re.split(rb"(?m)^[ \t]*(?=\[[^\]\n,]*\]+[ \t]*(?:#.*)?\r?$)", settings)
    return [section.strip() for section in sections if _PYTEST.search(section)]
