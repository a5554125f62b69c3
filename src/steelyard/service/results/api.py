"""A run's figures and cases, filtered and a page at a time, at the same cost for any size."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, TypeVar

from msgspec import structs

from steelyard.core.briefing import Explanation
from steelyard.core.errors import BadInput, NotFound, closest
from steelyard.core.records import Outcome
from steelyard.core.values import excerpt
from steelyard.core.views import CaseView, Change
from steelyard.engine.flips import in_order_of_outputs
from steelyard.service.context import UseCases
from steelyard.service.issues.cluster_issues import Tracking
from steelyard.service.results import clusters, filters, overview
from steelyard.service.results import search as case_search
from steelyard.service.results.case_index import Dropped, Listing
from steelyard.service.results.clusters import ClusterBrief
from steelyard.service.results.decision import OpenRun, find
from steelyard.service.results.history import History, history
from steelyard.service.results.matrix import MOST_RUNS, Matrix, matrix
from steelyard.service.results.overview import Latest, Waiting
from steelyard.service.results.shapes import CasePage, Row, Summary
from steelyard.service.reviews.blind import Blind
from steelyard.service.runs import references
from steelyard.service.runs.run import Listed
from steelyard.store import insights
from steelyard.store.datasets import case_positions
from steelyard.store.db.database import Database
from steelyard.store.results import case_index
from steelyard.store.runs import baselines, decisions, runs

__all__ = [
    "Blind",
    "CasePage",
    "ClusterBrief",
    "Latest",
    "Matrix",
    "Results",
    "Row",
    "Summary",
    "Waiting",
]

T = TypeVar("T")
PAGE, LARGEST_PAGE = 50, 500


class Results(UseCases):
    """`decision` is one of a run's, counted from 1. By default it is the one that stands."""

    def listed(self, run: str) -> Listed:
        """The run as a list shows it, whether or not it has ended."""
        with self._connect(run) as db:
            return Listed.of(find(db, self._actor, run))

    def baseline(self, experiment: str) -> Listed | None:
        """The experiment's approved baseline, which its runs are compared with by default."""
        if not (experiment.isprintable() and self._location.exists()):
            return None
        with self._location.connect() as db:
            return Listed.of(info) if (info := baselines.approved(db, experiment)) else None

    def summary(self, run: str, *, decision: int | None = None) -> Summary:
        """The decision and its figures. Of a closed holdout, only the totals."""

        return self._read(run, decision, Summary.of)

    def cases(
        self,
        run: str,
        *,
        outcome: Outcome | None = None,
        change: Change | None = None,
        critical: bool | None = None,
        flaky: bool | None = None,
        failure: str | None = None,
        slice: str | None = None,
        bucket: str | None = None,
        cluster: int | None = None,
        search: str | None = None,
        sort: str | None = None,
        decision: int | None = None,
        offset: int = 0,
        limit: int = PAGE,
    ) -> CasePage:
        """The cases that fit every filter, most pressing first.

        Each word of `search` must be in the id, input, expected answer, an output or a reason.
        `sort` is id, outcome, input, output, score, latency, cost or `evaluator:NAME`, after a
        minus for descending order.
        """
        _check_page(offset, limit)
        given = (outcome, change, critical, flaky, failure, bucket, slice)
        facets = zip(filters.Facets.__struct_fields__, given, strict=True)
        wanted = {name: filters.word(value) for name, value in facets if value is not None}

        def read(opened: OpenRun) -> CasePage:
            listing, blind = opened.listing, opened.blind
            if query := case_search.query(opened, search, sort):
                found = case_search.places(opened, query)
                chosen = filters.among(listing, found, wanted, cluster, blind, offset, limit)
            else:
                chosen = filters.choose(listing, wanted, cluster, blind, offset, limit)
            rows = [Row.of(opened.visibility.masked(view)) for view in listing.views(chosen.places)]
            if rows or query.words:  # that a word is absent also says something of a holdout
                opened.show("the cases", [row.id for row in rows])
            return CasePage(
                cases=rows,
                total=chosen.total,
                facets=chosen.facets,
                more=offset + limit < chosen.total,
                blind=len(blind),
            )

        return self._read(run, decision, read)

    def case(self, run: str, id: str, *, decision: int | None = None) -> CaseView:
        """One case with all its evidence, and the baseline's beside it."""

        def read(opened: OpenRun) -> CaseView:
            opened.require_unblinded(id)
            if not (places := opened.listing.named([id])):
                opened.listing.require_kept()
                others = set(case_positions.some_ids(opened.db, opened.info.snapshot)) - {id}
                # A suggestion would show ids of a holdout, and nobody would count that.
                near = "" if opened.visibility.counts else f" {closest(id[:200], others)}"
                raise NotFound(f"The run has no case {excerpt(id)}.{near}")
            opened.show("a case", [id])
            return next(opened.listing.views(places))

        return self._read(run, decision, read)

    def history(self, run: str, id: str, *, limit: int = 20) -> History:
        """How the case went in the latest runs of this run's experiment."""
        _check_page(0, limit)

        def read(opened: OpenRun) -> History:
            opened.require_unblinded(id)
            name = opened.info.experiment
            own = (one for one in runs.find(opened.db, experiment=name) if not one.regraded_from)
            every = {one.id: one for one in (*islice(own, 2 * limit), opened.info)}
            newest = reversed(in_order_of_outputs(every.values()))
            return history(opened.db, self._actor, id, name, newest, max(1, limit))

        return self._read(run, None, read)

    def matrix(
        self, runs: Sequence[str], *, differing: bool = True, offset: int = 0, limit: int = 25
    ) -> Matrix:
        """Runs oldest first, with the cases on which they differ, or else all the last one's."""
        _check_page(offset, limit)
        if not 2 <= len(names := list(dict.fromkeys(runs))) <= MOST_RUNS:
            raise BadInput(f"Choose 2 to {MOST_RUNS} different runs, not {len(names)}.")

        def read(first: OpenRun) -> Matrix:
            every = [first, *(OpenRun(first.db, self._actor, name) for name in names[1:])]
            every.sort(key=lambda one: (one.info.created, one.info.key))
            return matrix(every, differing, offset, limit)

        return self._read(names[0], None, read)

    def experiments(self, *, offset: int = 0, limit: int = PAGE) -> list[Latest]:
        """Each experiment's latest decision and its recent scores, the last to have run first."""
        _check_page(offset, limit)
        with self._context.location.connect() as db:
            return list(islice(overview.latest(db, self._actor), offset, offset + limit))

    def names(self) -> list[str]:
        """The experiments that have runs, the last to have run first."""
        with self._context.location.connect() as db:
            return overview.names(db)

    def waiting(self) -> Waiting:
        """What the actor could take a turn at or rule on now."""
        with self._context.location.connect() as db:
            return overview.waiting(self._context, db)

    def clusters(
        self, run: str, *, decision: int | None = None, offset: int = 0, limit: int = PAGE
    ) -> list[ClusterBrief]:
        """The ways in which outputs fell short, largest first. `cases` gives a cluster's cases."""
        _check_page(offset, limit)

        def read(opened: OpenRun) -> list[ClusterBrief]:
            found = []
            every, blind = clusters.clusters(opened.listing), set(opened.blind)
            if blind:  # a cluster's name and explanation come from its cases' verdicts
                every = [one for one in every if {e.case for e in one.brief.examples} - blind]
            tracking = Tracking(opened, self._actor)
            for one in every[offset:][:limit]:
                examples = [own for own in one.brief.examples if own.case not in blind]
                said = insights.find(
                    opened.db, opened.info, "explanation", one.subject, Explanation
                )
                found.append(
                    structs.replace(
                        tracking.brief(one), examples=examples, explanation=None if blind else said
                    )
                )
            if found:
                opened.show("the clusters", [own.case for one in found for own in one.examples])
            return found

        return self._read(run, decision, read)

    def files(self, run: str, *, offset: int = 0, limit: int = PAGE) -> list[str]:
        """The names of the reports that the run's scenario and evaluators wrote."""
        _check_page(offset, limit)

        def read(opened: OpenRun) -> list[str]:
            opened.require("see its files")
            if found := decisions.file_names(opened.db, opened.info, offset, limit):
                opened.show("the files", None)
            return found

        return self._read(run, None, read)

    def file(self, run: str, name: str) -> str:
        """The text of one report."""

        def read(opened: OpenRun) -> str:
            opened.require("see its files")
            for id in opened.blind:
                if name.startswith(f"{id}/"):
                    opened.require_unblinded(id)
            if (body := decisions.file(opened.db, opened.info, name)) is None:
                raise NotFound(f"The run has no report {excerpt(name)}. List its files.")
            opened.show("a file", None)
            return body.decode()

        return self._read(run, None, read)

    def recipe(self, run: str) -> dict[str, Any]:
        """The run's experiment, as it can be submitted again. Cases given inline are not in it."""
        from steelyard.service.results.experiment import recipe

        found = self._context.get(run)
        with self._context.location.connect() as db:
            made_here = runs.get(db, found.id).folder is not None
        return recipe(found.manifest, self._context.actor, made_here=made_here)

    def prepare(self, run: str) -> None:
        """Derive now what the first request would. It shows nothing, and so is no exposure."""
        self._read(run, None, lambda opened: clusters.clusters(Listing(opened.decided)))

    def forget(self, run: str) -> None:
        """Drop what was derived from the run. The next request derives it again."""
        self._actor.require("admin", "drop what was derived from a run")
        with self._connect(run) as db:
            case_index.drop(db, find(db, self._actor, run))

    def _connect(self, run: str) -> Database:
        references.require_reachable(self._context.location, run)
        return self._context.location.connect()

    def _read(self, run: str, decision: int | None, read: Callable[[OpenRun], T]) -> T:
        with self._connect(run) as db:
            try:
                found = read(opened := OpenRun(db, self._actor, run, decision))
            except Dropped:
                found = read(opened := OpenRun(db, self._actor, run, decision))
            return opened.visibility.masked(found)


def _check_page(offset: int, limit: int) -> None:
    if not 0 <= offset < 2**31:
        raise BadInput(f"The offset is {offset}. Give 0 or more, up to the number of rows.")
    if not 0 <= limit <= LARGEST_PAGE:
        raise BadInput(f"The limit is {limit}. Give 0 to {LARGEST_PAGE}.")
