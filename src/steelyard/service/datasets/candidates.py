"""Recommendation and acceptance: candidates arrive in batches, and people decide on them."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from itertools import islice
from typing import Any, get_args

from msgspec import Struct

from steelyard.analysis.duplicates import SIMILARITY
from steelyard.analysis.wording import counted, listed
from steelyard.core.errors import BadInput, NotFound, closest
from steelyard.core.hints import hint
from steelyard.engine.progress import Progress
from steelyard.service.datasets import holdouts, versions
from steelyard.service.datasets.answers import COLUMN, Choice
from steelyard.service.datasets.candidate_scores import Evaluators, Scorer, score
from steelyard.service.datasets.cleanup import cleanse
from steelyard.service.datasets.golden import GoldenUseCases, Offer
from steelyard.service.datasets.sources import Cases, reading
from steelyard.service.datasets.versions import Incoming, Stored
from steelyard.service.runs.references import Reference
from steelyard.service.runs.run import Run
from steelyard.store.datasets import candidates, datasets
from steelyard.store.datasets.candidates import Batch, Candidate, Day, Origin, Review, Status
from steelyard.store.datasets.datasets import Arrival
from steelyard.store.db.database import Database
from steelyard.store.media import WAITING
from steelyard.store.runs import runs

STATUSES: tuple[Status, ...] = get_args(Status)


class Scoring(Struct, frozen=True):
    batch: int
    golden: str
    scored: int
    unscored: int
    problem: str = ""
    """Why some are unscored. An evaluator's fault is never a score."""


class Received(Struct, frozen=True):
    batch: int
    golden: str
    pending: int
    duplicate: int
    invalid: int
    scoring: Scoring | None
    notes: list[str]


class Candidates(GoldenUseCases):
    def recommend(
        self,
        golden: str,
        source: Cases | None = None,
        *,
        dataset: str | None = None,
        run: Reference | Run | None = None,
        cases: Sequence[str] = (),
        scenario: str | None = None,
        evaluators: Evaluators | None = None,
        similarity: float = SIMILARITY,
        expected: Any = None,
        approve_failed: bool = False,
        origin: str | None = None,
        progress: Progress | None = None,
    ) -> Received:
        """Take a batch from a source, a dataset or a run's passing outputs, and cleanse it.

        With `evaluators` it is scored at once; otherwise by the next `catch_up`. A run's case that
        failed is taken as by `golden.promote`. `origin` says where given rows came from.
        """
        actor = self._actor
        actor.require("editor", "recommend cases")
        if not 0.5 <= similarity <= 1:
            raise BadInput(f"similarity must be from 0.5 to 1, not {similarity}.")
        if sum(given is not None for given in (source, dataset, run)) != 1:
            raise BadInput("take the cases from one place: a source, a dataset or a run.")
        scorer = None if evaluators is None else Scorer.given(self._context, evaluators)
        choice = Choice(cases, expected, approve_failed)
        if source is None:
            offer = self._offer(golden, dataset, run, choice)
        else:
            offer = self._read(source, choice)
        with self._changing(first=scenario is not None) as db:
            golden = datasets.called(db, golden)
            rows = cleanse(db, self._golden(db, golden, scenario), offer.cases, similarity)
            whence = f"{offer.source}, {origin[:500]}" if origin else offer.source
            made = Origin(actor.name, runs.now(), whence)
            batch = candidates.add_batch(db, golden, made, rows)
        counts = Counter(status for _, status, _, _ in rows)
        pending = counts["pending"]
        scored = self._score(batch, pending, scorer, progress) if scorer and pending else None
        return Received(
            batch.id, golden, pending, counts["duplicate"], counts["invalid"], scored, offer.notes
        )

    def catch_up(
        self,
        golden: str | None = None,
        *,
        evaluators: Evaluators | None = None,
        progress: Progress | None = None,
    ) -> list[Scoring]:
        """Score the pending candidates that have no score, by default as their set's last were."""
        self._actor.require("editor", "score recommendations")
        given = None if evaluators is None else Scorer.given(self._context, evaluators)
        with self._open() as db:
            golden = self._check(db, golden)
            counts = candidates.unscored(db)
            sets = [golden] if golden else sorted({name for name, _ in counts.values()})
            batches = [one for name in sets for one in candidates.batches(db, name)]
            work = [(one, given or Scorer.last(db, one)) for one in batches if one.id in counts]
        return [self._score(one, counts[one.id][1], scorer, progress) for one, scorer in work]

    def days(self, golden: str | None = None) -> list[Day]:
        """Counts by the day of arrival, in UTC, newest first."""
        with self._open() as db:
            golden = self._check(db, golden)
            return candidates.days(db, golden)

    def find(
        self,
        golden: str | None = None,
        *,
        day: date | None = None,
        batch: int | None = None,
        status: Status | None = None,
        min_score: float | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[Candidate]:
        """In the order of their arrival."""
        if status is not None and status not in STATUSES:
            raise BadInput(f'"{status}" is no status. {closest(status, STATUSES)}')
        with self._open() as db:
            golden = self._check(db, golden)
            when = None if day is None else str(day)[:10]
            found = candidates.find(db, golden=golden, day=when, batch=batch, status=status)
            if min_score is not None:
                found = (one for one in found if one.score is not None and one.score >= min_score)
            return list(islice(islice(found, offset, None), limit))

    def accept(self, ids: Sequence[int], *, note: str = "", approve_failed: bool = False) -> Stored:
        """Write them to their golden set, as one version. A duplicate may be accepted anyway.

        One whose proposed output failed its scoring needs `approve_failed`.
        """
        actor = self._actor
        actor.require("reviewer", "accept a recommendation")
        with self._changing() as db:
            chosen = self._decide(db, ids, "accepted", note)
            name, *others = dict.fromkeys(one.golden for one in chosen)
            if others:
                raise BadInput(f'these are for "{name}" and "{others[0]}". Accept each set apart.')
            failed = [str(one.id) for one in chosen if _has_failed_output(one)]
            if failed and not approve_failed:
                raise BadInput(
                    "the proposed output failed its scoring in"
                    f" {counted(len(failed), 'recommendation')}: {listed(failed)}."
                    " Leave those out, or approve the failed outputs."
                )
            sources = {one.id: one.origin.source for one in candidates.batches(db, name)}
            now = runs.now()
            incoming = [
                Incoming(
                    one.case,
                    Arrival(
                        "accepted", actor.name, now, f"batch {one.batch}, {sources[one.batch]}"
                    ),
                    one.line,
                )
                for one in chosen
            ]
            golden = self._golden(db, name, None)
            stored = versions.merge(
                db, actor, golden, incoming, note or "Accepted recommendations."
            )
        return holdouts.warned(self._location, actor, stored)

    def reject(self, ids: Sequence[int], reason: str) -> int:
        """Returns how many."""
        self._actor.require("reviewer", "reject a recommendation")
        if not reason.strip():
            raise BadInput("A rejection needs a reason.")
        with self._changing() as db:
            return len(self._decide(db, ids, "rejected", reason))

    def _read(self, source: Cases, choice: Choice) -> Offer:
        choice.check(of_run=False)
        if choice.ids:
            raise BadInput("cases can be chosen from a dataset or a run, but not from a source.")
        with reading(self._location, self._actor, source) as found:
            if not (cases := found.cases()):
                raise BadInput(f"{found.label}: there are no cases.")
            if found.media.spool.places:
                with self._location.connect() as db, db.transaction():
                    found.media.spool.save_all(db, WAITING)
            return Offer(found.label, cases, found.notes())

    def _check(self, db: Database, golden: str | None) -> str | None:
        """Returns its name today."""
        return None if golden is None else self._golden(db, golden, None).name

    def _score(
        self, batch: Batch, waiting: int, scorer: Scorer | None, progress: Progress | None
    ) -> Scoring:
        if scorer is None:
            problem = f'No evaluator was chosen, and "{batch.golden}" has never been scored.'
            return Scoring(batch.id, batch.golden, 0, waiting, problem)
        problem = score(self._context, batch, scorer, progress)
        with self._open() as db:
            _, left = candidates.unscored(db).get(batch.id, ("", 0))
        return Scoring(batch.id, batch.golden, waiting - left, left, problem if left else "")

    def _decide(
        self, db: Database, ids: Sequence[int], status: Status, why: str
    ) -> list[Candidate]:
        if not ids:
            raise BadInput("Select at least one recommendation.")
        review, chosen = Review(self._actor.name, runs.now(), why), []
        for id in dict.fromkeys(ids):
            one = next(candidates.find(db, key=id), None) if 0 < id < 2**63 else None
            if one is None:
                raise NotFound(f"there is no recommendation {id}.", hint=hint("list_candidates"))
            if one.review:
                raise BadInput(f"recommendation {id} was already {one.status} by {one.review.by}.")
            if one.status == "invalid":
                raise BadInput(
                    f"recommendation {id} is invalid: {one.reason}."
                    " Correct it, and recommend it again."
                )
            candidates.decide(db, one, status, review)
            chosen.append(one)
        return chosen


def _has_failed_output(one: Candidate) -> bool:
    return one.rating is not None and not one.rating.passed and COLUMN in one.case.metadata
