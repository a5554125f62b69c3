"""People's part in a decision: the review queue, and release exceptions."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import get_args

from msgspec import Struct, structs

from steelyard.analysis.judges.subjects import Subject
from steelyard.core.errors import BadInput
from steelyard.core.hints import hint
from steelyard.core.records import Decision, Remedy, Settlement
from steelyard.service import paging
from steelyard.service.context import UseCases
from steelyard.service.judges import samples
from steelyard.service.judges.calibration import Assessment
from steelyard.service.reviews import verdicts, views
from steelyard.service.reviews.blind import person
from steelyard.service.reviews.decisions import make_exception, require_valid, settle
from steelyard.service.reviews.items import Finder, crashed, separate_item
from steelyard.service.reviews.queue import Queue
from steelyard.service.reviews.views import Entry, Sheet, obstacle
from steelyard.service.runs import references
from steelyard.service.runs.references import Reference, no_runs
from steelyard.service.runs.run import Listed, Run, cases_called, unblinded, unmasked
from steelyard.store.judges import calibrations
from steelyard.store.reviews import reviews, settlements
from steelyard.store.reviews.reviews import Lane, Record
from steelyard.store.runs import runs
from steelyard.store.runs.runs import Revision, RunInfo

__all__ = ["MINUTES", "SAMPLE", "Backlog", "Entry", "Receipt", "Reviews", "Sheet"]

MINUTES, MOST_MINUTES = 30.0, 24 * 60
SAMPLE = 100
LONGEST_TEXT = 10_000


class Receipt(Sheet, frozen=True, kw_only=True):
    decisions: dict[str, Decision]
    """The runs that this verdict had decided again."""
    warnings: list[str] = []
    """Of each release exception that has ended with it, and each run that it cannot reach."""


class Backlog(Struct, frozen=True):
    """A run's open items. One that several runs wait for counts in each."""

    run: Listed
    open: int
    random: int


class Reviews(UseCases):
    """`by` lets an admin act under a reviewer's name. Random items come only with `random`."""

    def find(
        self,
        run: Reference | Run | None = None,
        *,
        random: bool = False,
        settled: bool = False,
        previews: bool = False,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[Entry]:
        """The open items, most pressing first, and with `settled` the others too."""
        paging.require_not_negative(offset, limit)
        if run is None and not self._context.location.exists():
            return []
        with self._open(run) as (queue, info):
            queue.fill(info)
            items = islice(
                islice(queue.items(_lanes(random), info, not settled), offset, None), limit
            )
            found = views.entries(queue.db, list(items))
            for id in {one.run for one in found}:
                cases = sorted({one.case for one in found if one.run == id})
                queue.visibility(id).unblinded().show(
                    queue.db, f"the review items of the run {id}", cases
                )
                if previews:
                    found = views.previewed(found, unblinded(self._context.get(id)))
            return found

    def backlog(self, run: Reference | Run | None = None) -> list[Backlog]:
        """The runs that have open items, newest first; or this one, even if it has none."""
        if run is None and not self._context.location.exists():
            return []
        with self._open(run) as (queue, info):
            queue.fill(info)
            counts = reviews.count_open(queue.db, info)
            return [
                Backlog(Listed.of(runs.get(queue.db, id)), *counts.get(id, (0, 0)))
                for id in ([info.id] if info else counts)
                if not queue.visibility(id).closed
            ]

    def get(self, item: str, *, by: str | None = None) -> Sheet:
        """One item, as this reviewer may see it."""
        viewer = self._acting(by)
        with self._open() as (queue, _):
            return queue.sheet(queue.item(item), viewer)

    def next(
        self,
        run: Reference | Run | None = None,
        *,
        random: bool = False,
        minutes: float = MINUTES,
        skip: Sequence[str] = (),
        by: str | None = None,
    ) -> Sheet | None:
        """Reserve a turn, or renew the one that is held. None if no item needs this person.

        The items in `skip` are passed over.
        """
        reviewer = self._reviewer(by)
        if not 0 < minutes <= MOST_MINUTES:
            raise BadInput(f"A reservation lasts up to {MOST_MINUTES:,} minutes, not {minutes:g}.")
        with self._open(run) as (queue, info):
            db, lanes = queue.db, _lanes(random)
            queue.fill(info)
            with db.lock(settlements.LOCK, wait=True):
                held = (
                    item
                    for id in reviews.held_by(db, person(reviewer), time.time())
                    for item in reviews.named(db, id)
                    if item.lane in lanes and (not info or item.run == info.id)
                    if queue.may_see(item)
                )
                items = (i for i in chain(held, queue.items(lanes, info, True)) if i.id not in skip)
                if not (item := next((i for i in items if not obstacle(db, i, reviewer)), None)):
                    return None
                reviews.reserve(db, item, person(reviewer), time.time() + 60 * minutes)
            return queue.sheet(item, reviewer)

    def release(self, item: str, *, by: str | None = None) -> None:
        """Give a reserved turn back."""
        reviewer = self._reviewer(by)
        with self._open() as (queue, _):
            reviews.release(queue.db, queue.item(item), person(reviewer))

    def submit(
        self,
        item: str,
        verdict: str | None = None,
        *,
        reason: str,
        scores: verdicts.Scores = None,
        failure: str | None = None,
        changes: Remedy = "label",
        correct: bool = False,
        by: str | None = None,
    ) -> Receipt:
        """Give pass or fail, or `scores` where the evaluator has a scale.

        With `correct`, it stands in place of one's own earlier verdict, which stays on record.
        """
        reviewer, reason = self._reviewer(by), _text(reason, "A verdict needs a reason")
        if changes not in get_args(Remedy):
            raise BadInput(
                f"A review changes one of {', '.join(get_args(Remedy))}, not {changes!r}."
            )
        with self._open() as (queue, _):
            found = queue.item(item)
            manifest = self._context.get(found.run).manifest
            outcome, score, given = verdicts.read(found, manifest, verdict, scores, failure)
            queue.fill(None)  # so that every run that waits for this output is known
            record = Record(
                reviewer=reviewer,
                role=self._actor.role if reviewer == self._actor.name else "reviewer",
                turn="review",
                entered_by=self._actor.name,
                created=runs.now(),
                rubric_version=found.version,
                outcome=outcome,
                score=score,
                scores=given,
                failure=failure,
                reason=reason,
                changes=changes,
            )
            again = settlements.of_item(queue.db, found.id) is not None
            settled = (queue.correct if correct else queue.record)(found, record)
            decisions = queue.follow(found, settled, again=again) if settled else {}
            sheet = queue.sheet(found, reviewer)
            return Receipt(**structs.asdict(sheet), decisions=decisions, warnings=queue.warnings)

    def add(
        self, run: Reference | Run, case: str, *, evaluator: str | None = None, trial: int = 1
    ) -> Entry:
        """Ask for a review of any grade. Its verdict succeeds an earlier one on that output."""
        self._actor.require("reviewer", "ask for a review")
        with self._run(run) as (queue, info):
            found = unmasked(self._context.get(info.id))
            view, subject = found.case(case), Subject(found.manifest.evaluators, evaluator)
            if not subject.rule:
                raise BadInput("The run has several evaluators.", hint=hint("name_evaluator"))
            if not 1 <= trial <= len(view.trials):
                raise BadInput(f"The case has no trial {trial}. Give 1 to {len(view.trials)}.")
            tried = view.trials[trial - 1]
            if crashed(tried) or tried.grades[subject.name].outcome == "error":
                reason = queue.visibility(info.id).masked(tried.grades[subject.name].reason)
                raise BadInput(
                    "No verdict can stand in for an evaluator's error or a target's fault:"
                    f" {reason}. Run the case again."
                )
            item = Finder(unblinded(found).report).item("request", view, trial - 1, subject.name)
            # One request at a time for each output, and a new one only after a new verdict.
            earlier = settlements.latest(queue.db, item.subject)
            item = separate_item(item, earlier.item if earlier else None)
            reviews.add(queue.db, info, [item])
            return views.entries(queue.db, [item])[0]

    def sample(
        self, run: Reference | Run, size: int = SAMPLE, *, evaluator: str | None = None
    ) -> list[Entry]:
        """Queue the run's random draw. Once all of it is settled, it corrects the score."""
        self._actor.require("reviewer", "draw a sample to review")
        with self._run(run) as (queue, info):
            found = unmasked(unblinded(self._context.get(info.id)))
            name, finder = Subject(found.manifest.evaluators, evaluator).name, Finder(found.report)
            chosen = samples.choose(queue.db, found, size)
            trials = {result.id: trial for result, trial in chosen}
            drawn = {
                view.id: finder.item("random", view, trials[view.id], name)
                for view in cases_called(found.as_judged(), trials)
            }
            items = [separate_item(drawn[id], info.id) for id in trials]
            with queue.db.transaction():
                calibrations.add_draw(queue.db, info, [(one.position, n) for one, n in chosen])
                reviews.add(queue.db, info, items)
            return views.entries(queue.db, items)

    def decide(self, run: Reference | Run) -> Run:
        """Decide with the verdicts so far, without waiting for the other items."""
        self._actor.require("reviewer", "decide a run after review")
        with self._run(run) as (queue, info):
            settle(queue.db, self._actor.name, info.id)
        return self._context.get(info.id)

    def calibrate(
        self, run: Reference | Run, *, evaluator: str | None = None, random: bool = False
    ) -> Assessment:
        """Hold an evaluator against the run's settled items, or only against the random ones."""
        self._actor.require("reviewer", "calibrate an evaluator")
        with self._run(run) as (queue, info):
            return queue.calibrate(self._context.get(info.id), evaluator, only_random=random)

    def verdicts(self, *, experiment: str | None = None) -> list[Settlement]:
        """What people have settled, beside what the evaluators said. Oldest first."""
        if not self._context.location.exists():
            return []
        with self._open() as (queue, _):
            db = queue.db
            # A saved run's verdicts may have been given in a run that is not here.
            found = settlements.find(db, experiment=experiment)
            here = {id for id in {one.run for one in found} if next(runs.find(db, id=id), None)}
            shown = {id for id in here if not queue.visibility(id).closed}
            found = [
                s for s in found if s.run in shown and s.case not in queue.visibility(s.run).blind
            ]
            for id in shown:
                cases = sorted({one.case for one in found if one.run == id})
                queue.visibility(id).show(db, f"the verdicts on the run {id}", cases)
            return [queue.visibility(one.run).masked(one) for one in found]

    def make_exception(
        self, run: Reference | Run, *, owner: str, reason: str, by: str | None = None
    ) -> Run:
        """Release a run that is BLOCK or REVIEW. That does not make it a baseline.

        It is refused while an earlier exception stands.
        """
        self._actor.require("editor", "make a release exception")
        owner = _text(owner, "An exception needs an owner")
        reason = _text(reason, "An exception needs a reason")
        with self._run(run, "be released by exception") as (queue, info):
            revision = Revision("exception", self._acting(by), owner, reason)
            make_exception(queue.db, info.id, revision)
        return self._context.get(info.id)

    def _acting(self, by: str | None) -> str:
        if by in (None, self._actor.name):
            return self._actor.name
        self._actor.require("admin", "act in another's name")
        if not (by and by.strip() and by.isprintable() and len(by) <= 200):
            raise BadInput(f"{by!r:.80} cannot be a person's name.")
        return by.strip()

    def _reviewer(self, by: str | None) -> str:
        self._actor.require("reviewer", "review")
        return self._acting(by)

    @contextmanager
    def _open(self, run: Reference | Run | None = None) -> Iterator[tuple[Queue, RunInfo | None]]:
        if run is not None:
            with self._run(run) as opened:
                yield opened
            return
        if not self._context.location.exists():
            raise no_runs()
        with self._context.location.connect() as db:
            yield Queue(self._context, db), None

    @contextmanager
    def _run(
        self, run: Reference | Run, purpose: str = "be reviewed"
    ) -> Iterator[tuple[Queue, RunInfo]]:
        name = run.id if isinstance(run, Run) else run
        references.require_reachable(self._context.location, name)
        with self._context.location.connect() as db:
            references.require_one_experiment(db, name)
            info = references.find(db, name, held_too=True, files=False)
            queue = Queue(self._context, db)
            queue.visibility(info.id).require("review its cases or release its runs")
            require_valid(info, purpose)
            yield queue, info


def _lanes(random: bool) -> list[Lane]:
    return [lane for lane in Lane if (lane == Lane.RANDOM) == random]


def _text(given: str, needs: str) -> str:
    if not given.strip() or len(given) > LONGEST_TEXT:
        raise BadInput(f"{needs}, of at most {LONGEST_TEXT:,} characters.")
    return given.strip().encode(errors="replace").decode()
