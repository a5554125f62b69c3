"""A run's figures and cases, filtered and a page at a time, at the same cost for any size."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from msgspec import structs

from steelyard.core.errors import BadInput, NotFound, closest
from steelyard.core.records import Outcome
from steelyard.core.values import excerpt
from steelyard.core.views import CaseView, Change
from steelyard.service import references
from steelyard.service.results import choosing, clustering, opening
from steelyard.service.results.clustering import ClusterBrief
from steelyard.service.results.listing import Dropped
from steelyard.service.results.opening import Blind, Opened
from steelyard.service.results.shapes import CasePage, ReportFile, Row, Summary
from steelyard.service.run import Listed
from steelyard.store import decisions, listings, placings
from steelyard.store.database import Database

if TYPE_CHECKING:
    from steelyard.service.workspace import Workspace

__all__ = ["Blind", "CasePage", "ClusterBrief", "ReportFile", "Results", "Row", "Summary"]

T = TypeVar("T")
PAGE, LARGEST_PAGE = 50, 500


class Results:
    """`decision` is one of a run's, counted from 1. By default it is the one that stands."""

    def __init__(self, workspace: "Workspace") -> None:
        self._workspace, self._actor = workspace, workspace.actor

    def listed(self, run: str) -> Listed:
        """The run as a list shows it, whether or not it has ended."""
        with self._connect(run) as db:
            return Listed.of(opening.find(db, self._actor, run))

    def summary(self, run: str, *, decision: int | None = None) -> Summary:
        """The decision and its figures. Of a closed release set, only the totals."""

        def read(opened: Opened) -> Summary:
            gist, sight = opened.decided.gist, opened.sight
            sight.count(opened.db, "totals", f"the run {opened.info.id}")
            if gist.named and not sight.closed:
                opened.show("the report", gist.named)
            report = sight.report(gist.report)
            kept = {name: len(getattr(report, name)) for name in ("checks", "notes", "files")}
            return Summary(
                run=Listed.of(opened.info),
                decision=opened.number,
                standing=opened.standing,
                decisions=len(opened.every),
                report=report,
                sizes=gist.sizes | kept if sight.closed else gist.sizes,
                closed=sight.closed,
                counted=sight.counts,
            )

        return self._read(run, decision, read)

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
        decision: int | None = None,
        offset: int = 0,
        limit: int = PAGE,
    ) -> CasePage:
        """The cases that fit every filter, most pressing first. `search` is the start of an id."""
        _check_page(offset, limit)
        if search and cluster is not None:
            raise BadInput("A search looks at the whole run. Leave out the search or the cluster.")
        given = (outcome, change, critical, flaky, failure, bucket, slice)
        filters = zip(choosing.Facets.__struct_fields__, given, strict=True)
        wanted = {name: choosing.word(value) for name, value in filters if value is not None}

        def read(opened: Opened) -> CasePage:
            listing, blind = opened.listing, set(opened.blind)
            if search:
                chosen = choosing.search(listing, wanted, search, opened.blind, offset, limit)
            else:
                chosen = choosing.choose(listing, wanted, cluster, offset, limit)
            rows = [Row.of(view) for view in listing.views(chosen.places) if view.id not in blind]
            if rows:
                opened.show("the cases", [row.id for row in rows])
            return CasePage(
                cases=rows,
                total=chosen.total,
                facets=chosen.facets,
                more=chosen.more,
                blind=len(blind),
            )

        return self._read(run, decision, read)

    def case(self, run: str, id: str, *, decision: int | None = None) -> CaseView:
        """One case with all its evidence, and the baseline's beside it."""

        def read(opened: Opened) -> CaseView:
            opened.require_sighted(id)
            if not (places := opened.listing.named([id])):
                opened.listing.require_kept()
                others = set(placings.some_ids(opened.db, opened.info.snapshot)) - {id}
                # A suggestion would show ids of a release set, and nobody would count that.
                near = "" if opened.sight.counts else f" {closest(id[:200], others)}"
                raise NotFound(f"The run has no case {excerpt(id)}.{near}")
            opened.show("a case", [id])
            return next(opened.listing.views(places))

        return self._read(run, decision, read)

    def clusters(
        self, run: str, *, decision: int | None = None, offset: int = 0, limit: int = PAGE
    ) -> list[ClusterBrief]:
        """The ways in which outputs fell short, largest first. `cases` gives a cluster's cases."""
        _check_page(offset, limit)

        def read(opened: Opened) -> list[ClusterBrief]:
            found = []
            for one in clustering.clusters(opened.listing)[offset:][:limit]:
                examples = [own for own in one.brief.examples if own.case not in opened.blind]
                found.append(structs.replace(one.brief, examples=examples))
            if found:
                opened.show("the clusters", [own.case for one in found for own in one.examples])
            return found

        return self._read(run, decision, read)

    def files(self, run: str, *, offset: int = 0, limit: int = PAGE) -> list[ReportFile]:
        """The reports that the run's scenario and evaluators wrote."""
        _check_page(offset, limit)

        def read(opened: Opened) -> list[ReportFile]:
            opened.sight.require("see its files")
            if found := decisions.file_sizes(opened.db, opened.info, offset, limit):
                opened.show("the files", None)
            return [ReportFile(name, size) for name, size in found]

        return self._read(run, None, read)

    def file(self, run: str, name: str) -> str:
        """The text of one report."""

        def read(opened: Opened) -> str:
            opened.sight.require("see its files")
            for id in opened.blind:
                if name.startswith(f"{id}/"):
                    opened.require_sighted(id)
            if (body := decisions.file(opened.db, opened.info, name)) is None:
                raise NotFound(f"The run has no report {excerpt(name)}. List its files.")
            opened.show("a file", None)
            return body.decode()

        return self._read(run, None, read)

    def prepare(self, run: str) -> None:
        """Derive now what the first request would. It shows nothing, and so is no exposure."""
        from steelyard.service.results.listing import Listing

        self._read(run, None, lambda opened: clustering.clusters(Listing(opened.decided)))

    def forget(self, run: str) -> None:
        """Drop what was derived from the run. The next request derives it again."""
        self._actor.require("admin", "drop what was derived from a run")
        with self._connect(run) as db:
            listings.drop(db, opening.find(db, self._actor, run))

    def _connect(self, run: str) -> Database:
        references.require_reachable(self._workspace.location, run)
        return self._workspace.location.connect()

    def _read(self, run: str, decision: int | None, read: Callable[[Opened], T]) -> T:
        with self._connect(run) as db:
            try:
                return read(Opened(db, self._actor, run, decision))
            except Dropped:
                return read(Opened(db, self._actor, run, decision))


def _check_page(offset: int, limit: int) -> None:
    if not 0 <= offset < 2**31:
        raise BadInput(f"The offset is {offset}. Give 0 or more, up to the number of rows.")
    if not 0 <= limit <= LARGEST_PAGE:
        raise BadInput(f"The limit is {limit}. Give 0 to {LARGEST_PAGE}.")
