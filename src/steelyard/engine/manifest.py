"""Writing a run's manifest, and saying how two of them differ."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from steelyard.core import __version__, taxonomy
from steelyard.core.plugins import Recording, Target
from steelyard.core.records import DatasetVersion, Manifest, Rule, TargetVersion
from steelyard.core.values import digest
from steelyard.engine.scripts import Script
from steelyard.spec.experiment import SENT_FROM, Spec, plain
from steelyard.spec.origin import Origin
from steelyard.spec.parts import Part
from steelyard.store.db.database import Location
from steelyard.store.runs.runs import now

WHERE = FILE, REPOSITORY, BESIDE = "file", "repository", "beside"
"""Keys in a manifest's environment: the experiment's path, the name of the repository, and the
other experiments that its script was known to hold, one a line."""


def write(
    spec: Spec,
    dataset: DatasetVersion,
    target: TargetVersion,
    rules: list[Rule],
    trials: int,
    auto_trials: bool,
    location: Location,
    script: Script | None = None,
) -> Manifest:
    seed, given = spec.experiment.seed, dict(spec.given)
    name = spec.experiment.name
    file = given.pop(SENT_FROM, None) or whereabouts(spec.origin, name, location, script)
    return Manifest(
        created=now(),
        # The cases are in the snapshot; given inline, they could be most of a gigabyte.
        experiment=plain({**given, "dataset": dataset.name}),
        dataset=dataset,
        target=target,
        evaluators=rules,
        taxonomy={"version": taxonomy.VERSION, "added": spec.experiment.taxonomy},
        policy=digest(spec.experiment.policy),
        trials=trials,
        auto_trials=auto_trials,
        seed=int(digest((dataset.hash, target.hash), 7), 16) if seed is None else seed,
        environment={
            "steelyard": __version__,
            "python": platform.python_version(),
            "system": f"{platform.system()} {platform.machine()}",
            **{key: file[key] for key in WHERE if key in file},
        },
    )


def whereabouts(
    origin: Origin, experiment: str, location: Location, script: Script | None
) -> dict[str, str]:
    """The experiment's own file, or else the script, which is then known to hold it."""
    if file := origin.file_of(experiment):
        return _place(file, location)
    if not script:
        return {}
    script.names.add(experiment)
    others = "\n".join(sorted(script.names - {experiment}))
    return _place(script.file, location) | ({BESIDE: _text(others)} if others else {})


def _place(file: Path, location: Location) -> dict[str, str]:
    """In a repository it is the same for every clone, however shallow."""
    file = file.parent.resolve() / file.name
    if not (root := checkout(file.parent, location)):
        return {FILE: _text(file.as_posix())}
    url = b"" if _unpacked(root, location) else _git(root, "remote", "get-url", "origin")
    # Only the last part: the rest differs among forks and protocols, and may hold a token.
    name = re.split(rb"[/:\\]", url.strip().rstrip(b"/"))[-1].removesuffix(b".git").lower()
    path = _text(file.relative_to(root).as_posix())
    return {FILE: path, REPOSITORY: _text(name)} if name else {FILE: path}


def _text(name: str | bytes) -> str:
    return os.fsencode(name).decode(errors="replace")


def checkout(folder: Path, location: Location) -> Path | None:
    """The top folder of the repository that this one is in."""
    folder = folder.resolve()
    tops = (one for one in (folder, *folder.parents) if (one / ".git").exists())
    return _unpacked(folder, location) or next(tops, None)


def _unpacked(folder: Path, location: Location) -> Path | None:
    """The commit in the workspace's cache that the folder is in. It has no `.git`."""
    cache = (location.home / "cache" / "git").resolve()
    steps = folder.relative_to(cache).parts if folder.is_relative_to(cache) else ()
    return cache.joinpath(*steps[:2]) if len(steps) > 1 else None


def _git(folder: Path, *arguments: str) -> bytes:
    """Nothing if it fails, or is not installed."""
    if not (program := shutil.which("git")):
        return b""
    return subprocess.run(
        [program, *arguments],
        cwd=folder,
        env={**os.environ, "GIT_OPTIONAL_LOCKS": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    ).stdout


def target_version(part: Part[Target | Recording], git: dict[str, Any] | None) -> TargetVersion:
    """A live target is more than its own file, so its version includes the commit."""
    recorded = isinstance(part.plugin, Recording)
    return TargetVersion(
        type=part.type,
        hash=part.version(also=None if recorded or not git else git["commit"]),
        recorded=recorded,
        version=part.plugin.version,
        components=part.plugin.components,
    )


def git_state(origin: Origin, location: Location) -> dict[str, Any] | None:
    """The commit, and a hash of uncommitted edits to tracked files other than the experiment."""
    folder = origin.folder.resolve()
    if unpacked := _unpacked(folder, location):
        # The folder is named after its commit. Git would report a repository around the workspace.
        return {"commit": unpacked.name, "dirty": False}
    if not checkout(folder, location):
        return None
    git = partial(_git, folder)
    described = git("describe", "--always", "--dirty", "--abbrev=64", "--exclude=*")
    commit, _, dirty = described.decode().strip().partition("-")
    if not dirty:
        return {"commit": commit, "dirty": False} if commit else None
    own = [f":(exclude,literal){Path(origin.name).name}"] if origin.name else []
    edits = git("diff", "--no-ext-diff", "--no-textconv", "--full-index", "HEAD", "--", ":/", *own)
    return {
        "commit": commit,
        "dirty": True,
        "edits": sha256(edits).hexdigest()[:16] if edits else None,
    }


def differences(old: Manifest, new: Manifest) -> list[str]:
    """The changes that prevent mixing the two manifests' results in one run."""
    changes = {
        "the dataset": old.dataset.hash != new.dataset.hash,
        "the target": old.target != new.target,
        "the uncommitted code": not new.target.recorded
        and (old.git or {}).get("edits") != (new.git or {}).get("edits"),
        "the number of trials": old.trials != new.trials or old.auto_trials > new.auto_trials,
        "baseline_target": old.experiment.get("baseline_target")
        != new.experiment.get("baseline_target"),
    }
    named = [name for name, changed in changes.items() if changed]
    return named + [f'the evaluator "{n}"' for n in changed_rules(old.evaluators, new.evaluators)]


def changed_rules(old: Sequence[Rule], new: Sequence[Rule]) -> list[str]:
    """The names of those that were added, removed or altered."""
    return sorted({rule.name for rule in set(old) ^ set(new)})
