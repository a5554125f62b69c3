"""Writing a run's manifest, and saying how two of them differ."""

import os
import platform
import shutil
import subprocess
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from steelyard.core import __version__, taxonomy
from steelyard.core.plugins import Recording, Target
from steelyard.core.records import DatasetVersion, Manifest, Rule, TargetVersion
from steelyard.core.values import digest
from steelyard.spec.experiment import Spec, plain
from steelyard.spec.origin import Origin
from steelyard.spec.parts import Part
from steelyard.store.db.database import Location
from steelyard.store.runs.baselines import FILE
from steelyard.store.runs.runs import now


def write(
    spec: Spec,
    dataset: DatasetVersion,
    target: TargetVersion,
    rules: list[Rule],
    trials: int,
    auto_trials: bool,
) -> Manifest:
    seed, file = spec.experiment.seed, spec.origin.file_of(spec.experiment.name)
    return Manifest(
        created=now(),
        # The cases are in the snapshot; given inline, they could be most of a gigabyte.
        experiment=plain({**spec.given, "dataset": dataset.name}),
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
            **({FILE: _in_repository(file)} if file else {}),
        },
    )


def _repository(folder: Path) -> Path | None:
    return next((one for one in (folder, *folder.parents) if (one / ".git").exists()), None)


def _in_repository(file: Path) -> str:
    """The same in every checkout, and from whichever folder it is run."""
    folder = file.parent.resolve()
    return (folder / file.name).relative_to(_repository(folder) or folder).as_posix()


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
    folder, unpacked = origin.folder.resolve(), (location.home / "cache" / "git").resolve()
    if folder.is_relative_to(unpacked) and len(steps := folder.relative_to(unpacked).parts) > 1:
        # The folder is named after its commit. Git would report a repository around the workspace.
        return {"commit": steps[1], "dirty": False}
    if not _repository(folder):
        return None
    if not (program := shutil.which("git")):
        return None

    def git(*arguments: str) -> bytes:
        return subprocess.run(
            [program, *arguments],
            cwd=folder,
            env={**os.environ, "GIT_OPTIONAL_LOCKS": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        ).stdout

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
