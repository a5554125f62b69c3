"""What an actor may see of a release set. Every door that shows a case or a report asks here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

from steelyard.analysis.report import Report
from steelyard.core.errors import BadInput
from steelyard.service.access import Actor, Forbidden
from steelyard.store import runs
from steelyard.store.cases import is_in_dataset
from steelyard.store.database import Database
from steelyard.store.runs import RunInfo

if TYPE_CHECKING:
    from steelyard.store.datasets import Dataset, Version

WITHHELD = "(withheld)"


class Sight:
    """The release sets that some cases belong to, and which of them are closed to the actor."""

    def __init__(self, actor: Actor, held: Iterable[tuple["Dataset", str]]) -> None:
        """Each set comes with the snapshot that is being looked at."""
        self._actor = actor
        self._held = {one.name: (one, at) for one, at in held if one.settings.use == "release"}
        self.closed = [name for name, (one, _) in self._held.items() if not may_read(actor, one)]

    @classmethod
    def of_version(cls, actor: Actor, dataset: "Dataset", version: "Version") -> "Sight":
        return cls(actor, [(dataset, version.hash)])

    @classmethod
    def of_run(cls, db: Database, actor: Actor, info: RunInfo, baseline: str | None) -> "Sight":
        """A report names cases of its baseline too."""
        both = [*(runs.find(db, id=baseline) if baseline else ()), info]
        if not (snapshots := [run.snapshot for run in both if is_in_dataset(db, run.snapshot)]):
            return cls(actor, ())
        from steelyard.store import holdouts

        return cls(actor, ((one, at) for at in snapshots for one in holdouts.release_sets(db, at)))

    @property
    def counts(self) -> bool:
        """Whether any release set is involved."""
        return bool(self._held)

    def require(self, to: str) -> None:
        if self.closed:
            raise Forbidden(
                f'"{self.closed[0]}" is a release set, and {self._actor.name} may not {to}.'
                " Its owner or an admin can add readers."
            )

    def require_whole(self, smoke: bool) -> None:
        """The totals of a few cases are those cases' results."""
        if smoke:
            self.require("run or see a part of it")

    def require_like(self, run: "Sight") -> None:
        """As a baseline, these cases would be judged and paired with any that the actor chose."""
        if not set(self.closed) <= set(run.closed):
            self.require("use its run as the baseline of other cases")

    def show(self, db: Database, what: str, ids: Sequence[str] | None = None) -> None:
        """Refuse, or count a viewing of these cases: by default, of all."""
        self.require("see its cases")
        self._record(db, "cases", what, ids)

    def count(self, db: Database, kind: Literal["run", "totals"], what: str) -> None:
        self._record(db, kind, what, ())

    def report(self, report: Report) -> Report:
        if not self.closed:
            return report
        from steelyard.service.totals import totals_only

        return totals_only(report, self.closed)

    def words(self, text: str) -> str:
        """What a person wrote about a release set may name its cases."""
        return WITHHELD if self.closed and text else text

    @contextmanager
    def discreet(self, db: Callable[[], Database], at: Callable[[str], BadInput]) -> Iterator[None]:
        """A complaint about a case would show it. `at` gives a message its place."""
        try:
            yield
        except BadInput:
            if not self.closed:
                raise
            self.count(db(), "totals", "a refused experiment")
            raise at(
                f'this does not suit the release set "{self.closed[0]}". The reason would show a'
                " case: try the experiment on a development set, or ask the set's owner."
            ) from None

    def _record(
        self,
        db: Database,
        kind: Literal["run", "totals", "cases"],
        what: str,
        ids: Sequence[str] | None,
    ) -> None:
        for dataset, snapshot in self._held.values():
            from steelyard.store import holdouts

            exposure = holdouts.Exposure(kind, self._actor.name, runs.now(), what)
            holdouts.record(db, dataset, exposure, snapshot, ids)


def closed_sets(db: Database, actor: Actor) -> list["Dataset"]:
    """The project's release sets that the actor may not read."""
    from steelyard.store import datasets

    return [one for one in datasets.every(db) if not may_read(actor, one)]


def may_read(actor: Actor, dataset: "Dataset") -> bool:
    settings = dataset.settings
    named = actor.name == settings.owner or actor.name in settings.readers
    return settings.use != "release" or named or actor.has("admin")
