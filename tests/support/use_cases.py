"""Every public method that a workspace leads to, found without the routes."""

import inspect
from pathlib import Path

from steelyard import Run, Workspace

THROUGH = {
    "evaluate": "jobs.submit",
    "aevaluate": "jobs.submit",
    "on_server": "jobs.submit",
    "save": "transfers.saved",
    "datasets.export": "datasets.download",
    "datasets.generate": "candidates.recommend",
    "get_variants": "variants.ranking",
    "datasets.uploads.path": "datasets.uploads.inspect",
    "datasets.uploads.has": "datasets.uploads.inspect",
    "datasets.uploads.all_fields": "datasets.uploads.inspect",
    "datasets.uploads.require_free": "datasets.uploads.create",
    "run.as_judged": "get",
    "run.to_pandas": "run.cases",
}
"""Those with no route, as they block, use a file or are a step of another, and that other."""


def use_case_names():
    of_a_run = (f"run.{name}" for name, one in _public(Run) if inspect.isfunction(one))
    return [*_names(Workspace(Path("never-made")), ""), *of_a_run]


def _names(feature, prefix):
    for name, one in _public(type(feature)):
        if inspect.isfunction(one):
            yield prefix + name
        elif isinstance(one, property) and name not in ("context", "location", "actor"):
            yield from _names(getattr(feature, name), f"{prefix}{name}.")


def _public(kind):
    return [(name, inspect.getattr_static(kind, name)) for name in dir(kind) if name[0] != "_"]
