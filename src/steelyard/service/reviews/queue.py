"""The queue as one actor has it: filling it, taking turns, and what follows a settlement."""

from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec
from msgspec.structs import replace

from steelyard.analysis.judges.subjects import WHOLE, Subject
from steelyard.analysis.report import Report
from steelyard.core.errors import BadInput, NotFound
from steelyard.core.hints import hint
from steelyard.core.records import Decision, Settlement
from steelyard.engine.judges.labels import Label
from steelyard.engine.views import Viewer
from steelyard.service.access.actors import Actor
from steelyard.service.access.visibility import Visibility
from steelyard.service.context import Context
from steelyard.service.judges import calibration
from steelyard.service.judges.calibration import Assessment
from steelyard.service.reviews import decisions, verdicts, views
from steelyard.service.reviews.blind import person
from steelyard.service.reviews.carried import resting_on_earlier
from steelyard.service.reviews.items import Finder
from steelyard.service.reviews.views import Sheet, obstacle, obstacle_to_correcting
from steelyard.service.runs import references
from steelyard.service.runs.run import Run, cases_chosen, unblinded
from steelyard.store.db.database import Database
from steelyard.store.reviews import reviews, settlements
from steelyard.store.reviews.reviews import Item, Lane, Record
from steelyard.store.runs import runs
from steelyard.store.runs.runs import RunInfo

RECENT = 200
"""The runs that are searched for items when none is named."""
_UNSEEN = Visibility(Actor("queue", "viewer"), ())
"""Finding items shows no case to anyone, so it is no viewing of a holdout."""


class Queue:
    def __init__(self, context: Context, db: Database) -> None:
        self._context, self._actor, self.db = context, context.actor, db
        self._visibilities: dict[str, Visibility] = {}
        self.warnings: list[str] = []
        """Of each release exception that a new decision has ended, and each run that got none."""

    def visibility(self, run: str) -> Visibility:
        if run not in self._visibilities:
            info = runs.get(self.db, run)
            self._visibilities[run] = Visibility.of_run(self.db, self._actor, info, info.baseline)
        return self._visibilities[run]

    def may_see(self, item: Item) -> bool:
        """That a case is queued as failing would tell its verdict."""
        visibility = self.visibility(item.run)
        return not (
            visibility.closed or (item.lane == Lane.DOUBTED and item.case in visibility.blind)
        )

    def sheet(self, item: Item, viewer: str) -> Sheet:
        self._visibilities.pop(item.run, None)  # the actor may just have graded it
        visibility, run = self.visibility(item.run), unblinded(self._context.get(item.run))
        withheld = item.case in visibility.blind
        return visibility.masked(views.sheet(self.db, item, run, viewer, withheld=withheld))

    def fill(self, run: RunInfo | None) -> None:
        """Items are found when the queue is read, so that no run waits for it."""
        recent = filter(_is_held, islice(runs.find(self.db), RECENT))
        for info in [run] if run else list(recent)[::-1]:
            if (decision := reviews.unfilled(self.db, info)) is None:
                continue
            body, positions = runs.ending(self.db, info)
            finder = Finder(report := msgspec.json.decode(body, type=Report))
            cases = cases_chosen(
                Run(self.db.location, report, positions, _UNSEEN), Viewer.blemished
            )
            found = finder.find(cases) if finder.may_find else []
            with self.db.transaction():
                reviews.add(self.db, info, found)
                reviews.mark_filled(self.db, decision)
            waited = any(item.lane == Lane.HOLDING for item in found)
            counted = report.manifest.reviews.upto if report.manifest.reviews else 0
            if waited and counted < settlements.count(self.db):  # perhaps settled while it ran
                self._decide_if_done(info.id, Lane.HOLDING)

    def items(self, lanes: Sequence[Lane], run: RunInfo | None, only_open: bool) -> Iterator[Item]:
        seen = set()
        for item in reviews.find(self.db, lanes, run, only_open=only_open):
            if item.id not in seen and self.may_see(item):
                seen.add(item.id)
                yield item

    def item(self, id: str) -> Item:
        found = reviews.named(self.db, id) if id.isalnum() else []
        if not (shown := list(filter(self.may_see, found))):
            raise NotFound(f"There is no item {id!r}.", hint=hint("list_reviews"))
        return shown[0]

    def record(self, item: Item, record: Record) -> Settlement | None:
        db = self.db
        with db.lock(settlements.LOCK, wait=True), db.transaction():
            if why := obstacle(db, item, record.reviewer):
                raise why
            records = reviews.records(db, item)
            if len(records) >= item.reviewers:
                record = replace(record, turn="adjudication")
            reviews.add_record(db, item, record)
            reviews.release(db, item, person(record.reviewer))
            return self._settle(item)

    def correct(self, item: Item, record: Record) -> Settlement | None:
        db, me = self.db, person(record.reviewer)
        with db.lock(settlements.LOCK, wait=True), db.transaction():
            if why := obstacle_to_correcting(db, item, record.reviewer):
                raise why
            was = next(one for one in reviews.records(db, item) if person(one.reviewer) == me)
            record = replace(record, reviewer=was.reviewer, turn=was.turn, corrects=True)
            if record == replace(was, created=record.created, corrects=True):
                raise BadInput("That is your verdict already. Change it, or leave it as it is.")
            reviews.add_record(db, item, record)
            return self._settle(item)

    def follow(self, item: Item, settled: Settlement, *, again: bool) -> dict[str, Decision]:
        """The new decisions. A run waits for the rest of its lane, unless a grade is overturned.

        `again` says that the item had been settled before.
        """
        if item.lane == Lane.RANDOM and not reviews.any_open(
            self.db, runs.get(self.db, item.run), [Lane.RANDOM]
        ):
            self.calibrate(unblinded(self._context.get(item.run)), item.evaluator, only_random=True)
        lanes: dict[str, Lane | None] = {}
        for one in reviews.about(self.db, item.subject) if settled.subject else [item]:
            changed = one.judge != "pending" and one.judge != settled.outcome
            if settled.subject and (changed or again or item.lane == Lane.REQUESTED):
                lanes[one.run] = None
            elif one.lane < Lane.REQUESTED or one.id == item.id:
                lanes.setdefault(one.run, one.lane)
        lanes |= dict.fromkeys(resting_on_earlier(self.db, settled))
        made = [(run, self._decide_if_done(run, lane)) for run, lane in lanes.items()]
        return {run: now for run, now in made if now and not self.visibility(run).closed}

    def calibrate(self, run: Run, evaluator: str | None, *, only_random: bool) -> Assessment:
        info = runs.get(self.db, run.id)
        subject = Subject(run.manifest.evaluators, evaluator)
        chosen: dict[tuple[str, int], tuple[Item, Settlement]] = {}
        # The random lane comes last, so its label is the one that is kept.
        lanes = [Lane.RANDOM] if only_random else list(Lane)
        for item in reviews.find(self.db, lanes, info, only_open=False):
            own = item.evaluator == subject.name and item.side == "candidate"
            if own and (settled := settlements.of_item(self.db, item.id)):
                chosen[item.case, item.trial] = item, settled
        if not chosen:
            which = "randomly sampled output" if only_random else "output"
            raise BadInput(
                f'No {which} of this run has been reviewed for "{subject.name}" yet. Queue a'
                " sample, and review it first."
            )
        scaled = all(one.score is not None for _, one in chosen.values())
        labels = [
            Label(n, case, [(one.score or 0) / 10 if scaled else one.outcome == "pass"], trial - 1)
            for n, ((case, trial), (_, one)) in enumerate(chosen.items(), 1)
        ]
        targeted = sum(item.lane != Lane.RANDOM for item, _ in chosen.values())
        scale, by = (0.0, 1.0) if scaled else None, self._actor.name
        return calibration.calibrate(self.db, run, "reviews", labels, subject, scale, by, targeted)

    def _settle(self, item: Item) -> Settlement | None:
        """What an earlier settlement of the item said never outlasts its correction."""
        db, records = self.db, reviews.records(self.db, item)
        lacking, earlier = (
            len(records) < verdicts.turns(item, records),
            settlements.of_item(db, item.id),
        )
        if lacking and not earlier:
            return None
        reviews.set_reopened(db, item, lacking)
        binding = bool(earlier.subject) if earlier else self._binds(item)
        settled = verdicts.settlement(
            item, runs.get(db, item.run).experiment, records, binding=binding
        )
        settlements.add(db, settled)
        return settled

    def _binds(self, item: Item) -> bool:
        """A random label fills in no error, and does not undo what people have settled."""
        if item.lane != Lane.RANDOM:
            return True
        earlier = settlements.latest(self.db, item.subject, item.reviewers)
        return item.evaluator != WHOLE and item.judge != "error" and not earlier

    def _decide_if_done(self, run: str, lane: Lane | None) -> Decision | None:
        info = runs.get(self.db, run)
        if not info.brief or info.brief.decision == "INVALID":
            return None
        if lane is not None and reviews.any_open(self.db, info, [lane]):
            return None
        try:
            warning, decided = decisions.settle(self.db, self._actor.name, run), True
        except BadInput as error:  # one run whose baseline is gone must not hold up the others
            warning, decided = f"The run {run} keeps its decision. {error}", False
        if warning and not self.visibility(run).closed:
            self.warnings.append(warning)
        return runs.get(self.db, run).decision if decided else None


def _is_held(info: RunInfo) -> bool:
    held = info.brief and info.brief.decision in ("REVIEW", "BLOCK")
    return bool(held) and references.gates(info) and not (info.approved or info.excepted)
