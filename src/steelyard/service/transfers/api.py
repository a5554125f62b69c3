"""Runs that are made on another machine: what it fetches first, and what it brings back."""

from collections.abc import Mapping
from typing import IO, Any

from msgspec import Struct, structs

from steelyard.core.errors import NotFound
from steelyard.service.context import UseCases
from steelyard.service.datasets.bindings import GROUP, Binding
from steelyard.service.datasets.catalog import Catalog
from steelyard.service.runs import baselines, experiments, labels, references
from steelyard.service.runs.labels import Holder
from steelyard.service.runs.references import Reference
from steelyard.service.runs.run import Listed, Run
from steelyard.spec.experiment import plain
from steelyard.store import query_keys
from steelyard.store.datasets import groups
from steelyard.store.datasets.datasets import Settings, Version
from steelyard.store.datasets.groups import Group
from steelyard.store.runs import archive, runs, variants

__all__ = ["Bound", "Holder", "Transfers"]


class Bound(Struct, frozen=True):
    """What one entry of an experiment's `dataset` means."""

    versions: list[tuple[Settings, Version]]
    group: Group | None


class Transfers(UseCases):
    def saved(self, run: Reference | Run, into: IO[bytes]) -> None:
        """A run, with its evidence and approvals, as one file that can be a baseline."""
        with self._context.open(run) as db:
            info = self._context.find(db, run)
            self._context.visibility(db, info).require_unmasked("save it")
            baselines.save(self._context, db, run, into)

    def fetch(self, run: Reference | Run, into: IO[bytes]) -> None:
        """Any ended run, with all that it takes to compare with it, re-grade it or resume it."""
        with self._context.open(run) as db:
            info = self._context.find(db, run)
            references.require_ended(info, "be fetched")
            visibility = self._context.visibility(db, info)
            visibility.require_unmasked("fetch it")
            # An editor's pipeline needs its baseline, even while the editor is grading a sample.
            visibility = visibility.unblinded() if self._actor.has("editor") else visibility
            visibility.show(db, f"the run {info.id}, fetched")
            archive.save(db, runs.load(db, info), into, passing=True)

    def baseline(self, run: str, *, experiment: str = "", snapshot: str = "") -> Listed:
        """The run that this name means as the baseline of that experiment and dataset hash."""
        with self._context.open(run) as db:
            return Listed.of(references.find_baseline(db, run, experiment, snapshot, files=False))

    def holders(self, *, label: str | None = None, experiment: str) -> list[Holder]:
        """The label's runs, or else the approved ones, that may be this experiment's own."""
        self._actor.require("editor", "run an experiment")
        with self._context.location.connect() as db:
            return [
                structs.replace(one, inputs=[])
                if self._context.visibility(db, runs.get(db, one.run)).closed
                else one
                for one in labels.holders(db, label, experiment)
            ]

    def binding(self, dataset: str) -> Bound:
        """The stored versions that an experiment binds by NAME, NAME@3 or group:NAME."""
        with self._context.location.connect() as db:
            binding = Binding(lambda: db, None)
            if not binding(dataset, True):
                raise NotFound(f"{dataset[:100]!r} names no stored dataset.")
            name = dataset.removeprefix(GROUP).strip().partition("/")[0]
            group = groups.every(db)[name] if dataset.startswith(GROUP) else None
        shown = (Catalog(self._context).get(str(version)) for _, version in binding.bound)
        return Bound([(one.settings, one.version) for one in shown if one.version], group)

    def expand(self, experiment: Mapping[str, Any]) -> dict[str, Any]:
        """The experiment with what is stored in place of each `use`. Nothing is run."""
        self._actor.require("editor", "run an experiment")
        location = self._context.location
        given = plain(experiments.load(location, self._actor, experiment, {}).given)
        return dict(query_keys.restored(location, given))

    def resumable(self, experiment: str) -> Listed | None:
        """The latest run of this experiment that the caller uploaded, if it is INVALID."""
        self._actor.require("editor", "run an experiment")
        with self._context.location.connect() as db:
            for info in runs.find(db, experiment=experiment):
                if info.uploaded and info.brief and info.brief.uploaded_by == self._actor.name:
                    return Listed.of(info) if info.brief.decision == "INVALID" else None
        return None

    def resumable_variants(self, experiment: str) -> list[Listed]:
        """The runs of the latest group that the caller uploaded, if one of them is INVALID."""
        self._actor.require("editor", "run an experiment")
        with self._context.location.connect() as db:
            for group in variants.groups(db, experiment=experiment):
                members = variants.members(db, group)
                if all(one.brief and one.brief.uploaded_by == self._actor.name for one in members):
                    invalid = any(one.decision == "INVALID" for one in members)
                    return [Listed.of(one) for one in members if invalid]
        return []

    def upload(self, file: IO[bytes]) -> Run:
        """Store a run from another machine, and decide it here from its evidence.

        Its own decision, approvals and verdicts are ignored, and its spec is never run. Sending it
        again changes nothing, unless it was INVALID and has been resumed.
        """
        from steelyard.service.transfers.upload import receive

        self._actor.require("editor", "upload a run")
        return self._context.get(receive(self._context, file))
