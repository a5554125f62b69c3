"""An item as one reviewer may see it."""

import time
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, structs

from steelyard.analysis.judges.subjects import Subject
from steelyard.core.errors import BadInput
from steelyard.core.hints import Hint, hint
from steelyard.core.records import Outcome, Settlement, timestamp
from steelyard.core.values import Form, ToolCall, as_text
from steelyard.core.views import CaseView
from steelyard.service.reviews import verdicts
from steelyard.service.reviews.blind import person
from steelyard.service.reviews.items import trials_of
from steelyard.service.runs.run import Run, cases_called
from steelyard.store.db.database import Database
from steelyard.store.reviews import reviews, settlements
from steelyard.store.reviews.reviews import Item, Kind, Record, Side
from steelyard.store.runs import runs

PREVIEWED = 200


class Preview(Struct, frozen=True):
    """The start of the input, and of the output to judge."""

    input: str
    output: str


class Entry(Struct, frozen=True, kw_only=True):
    """An item in a list. Until it is settled, nothing here tells anyone's verdict."""

    id: str
    kind: Kind
    run: str
    case: str
    side: Side
    trial: int
    evaluator: str
    status: Literal["open", "conflict", "settled"]
    reviews: int
    needed: int
    reserved: dict[str, str]
    """Who holds a turn, and until when."""
    outcome: Literal["pass", "fail"] | None
    preview: Preview | None = None
    """Only in a list that asked for previews."""


class Judged(Struct, frozen=True):
    outcome: Outcome
    score: float | None
    reason: str | None


class Other(Struct, frozen=True):
    """What the other side answered to the same case. It is shown for comparison, ungraded."""

    side: Literal["candidate", "baseline"]
    output: Any


class Sheet(Entry, frozen=True, kw_only=True):
    """All that a reviewer needs."""

    rubric_version: str
    form: Form
    scale: tuple[float, float] | None
    threshold: float | None
    negate: bool = False
    """A low value passes."""
    input: Any
    context: Any
    expected: Any
    metadata: dict[str, Any]
    output: Any
    messages: list[dict[str, Any]] | None
    tool_calls: list[ToolCall] | None
    judge: Judged | None
    """None on a case that is drawn at random, until the viewer has graded it or it is settled."""
    records: list[Record]
    """Only the viewer's own, until every reviewer has submitted."""
    corrected: list[Record] = []
    """Those reviewers' earlier records, which they have corrected."""
    other: Other | None
    """None if the run has no baseline, or the case is not in it."""
    classes: list[str]
    """The failure classes that a verdict may name."""
    free: bool
    """A turn is the viewer's, or is there to be taken."""
    submitted: bool
    correctable: bool = False
    """The viewer's verdict can still be corrected."""
    exceptions: list[str] = []
    """The runs whose release exception ends if this verdict gives a new reason against them."""


def obstacle(db: Database, item: Item, reviewer: str) -> BadInput | None:
    """Why this person cannot have a turn now. To act on it, ask under the lock."""
    if not reviews.is_open(db, item):
        step = "review_again" if obstacle_to_correcting(db, item, reviewer) else "correct_verdict"
        return _refusal(item, "has a final verdict already", hint(step))
    records = reviews.records(db, item)
    if any(person(one.reviewer) == person(reviewer) for one in records):
        return _refusal(item, f"has {reviewer}'s verdict already, and needs another person's")
    held = reviews.reservations(db, [item.id], time.time()).get(item.id, {})
    others = held.keys() - {person(reviewer)}
    if len(records) + len(others) >= verdicts.turns(item, records):
        return _refusal(item, f"is reserved by {', '.join(sorted(others))}. Take another one")
    return None


def obstacle_to_correcting(db: Database, item: Item, reviewer: str) -> BadInput | None:
    """Why this person cannot correct their verdict now. To act on it, ask under the lock."""
    names = [person(one.reviewer) for one in reviews.records(db, item)]
    if person(reviewer) not in names:
        return _refusal(item, f"has no verdict of {reviewer}'s to correct")
    again = hint("review_again")
    if names[item.reviewers :] not in ([], [person(reviewer)]):
        return _refusal(item, "has been adjudicated", again)
    own, latest = settlements.of_item(db, item.id), settlements.latest(db, item.subject)
    succeeded = own and own.subject and latest and latest.item != item.id
    if succeeded or not (own or reviews.is_open(db, item)):
        return _refusal(item, "has been settled by another review", again)
    return None


def _refusal(item: Item, why: str, hint: Hint | None = None) -> BadInput:
    return BadInput(f"The item {item.id} {why}.", hint=hint)


def entries(db: Database, items: Sequence[Item]) -> list[Entry]:
    ids = [item.id for item in items]
    records, waiting = reviews.records_of(db, ids), reviews.open_among(db, ids)
    own, held = settlements.of_items(db, ids), reviews.reservations(db, ids, time.time())

    def settled(item: Item) -> Settlement | None:
        if item.id in waiting:
            return None
        return own.get(item.id) or settlements.latest(db, item.subject, item.reviewers)

    return [_entry(i, records.get(i.id, []), settled(i), held.get(i.id, {})) for i in items]


def _entry(
    item: Item, records: list[Record], settled: Settlement | None, held: dict[str, float]
) -> Entry:
    conflict = verdicts.in_conflict(item, records)
    return Entry(
        id=item.id,
        kind=item.kind,
        run=item.run,
        case=item.case,
        side=item.side,
        trial=item.trial,
        evaluator=item.evaluator,
        status="settled" if settled else "conflict" if conflict else "open",
        reviews=len(records),
        needed=verdicts.turns(item, records),
        reserved={name: timestamp(until) for name, until in held.items() if not settled},
        outcome=settled.outcome if settled else None,
    )


def previewed(entries: list[Entry], run: Run) -> list[Entry]:
    """Those of this run get their previews."""
    ids = {one.case for one in entries if one.run == run.id}
    cases = {case.id: case for case in cases_called(run, ids)}

    def preview(one: Entry) -> Preview:
        case = cases[one.case]
        output = trials_of(case, one.side)[one.trial - 1].output
        return Preview(*(as_text(value)[:PREVIEWED] for value in (case.input, output)))

    return [
        structs.replace(one, preview=preview(one))
        if one.run == run.id and one.case in cases
        else one
        for one in entries
    ]


def sheet(db: Database, item: Item, run: Run, viewer: str, *, withheld: bool) -> Sheet:
    """`withheld` says that the viewer has a blind item on this case, which may be another."""
    manifest, case, head = run.manifest, run.case(item.case), entries(db, [item])[0]
    trial, graded = (
        trials_of(case, item.side)[item.trial - 1],
        Subject(manifest.evaluators, item.evaluator),
    )
    records = reviews.records(db, item)
    own = [one for one in records if person(one.reviewer) == person(viewer)]
    blind = withheld or (item.kind == "random" and not own and head.status != "settled")
    waiting = dict.fromkeys(one.run for one in reviews.about(db, item.subject))
    shown = own if head.status == "open" else records
    earlier = [one for one in reviews.all_records(db, item) if one not in records]
    columns = {column for rule in graded.parts for column in rule.reads}
    return Sheet(
        **structs.asdict(head),
        rubric_version=item.version,
        form=verdicts.form_of(manifest, item.evaluator),
        scale=item.scale,
        threshold=graded.rule.threshold if graded.rule and item.scale else None,
        negate=bool(graded.rule and graded.rule.negate),
        input=case.input,
        context=case.context,
        expected=case.expected,
        metadata={name: value for name, value in case.metadata.items() if name in columns},
        output=trial.output,
        messages=trial.messages,
        tool_calls=trial.tool_calls,
        judge=None if blind else Judged(item.judge, item.judge_score, item.judge_reason),
        records=shown,
        corrected=[one for one in earlier if one.reviewer in {r.reviewer for r in shown}],
        other=_other(case, item),
        classes=verdicts.classes_of(manifest),
        free=not obstacle(db, item, viewer),
        submitted=bool(own),
        correctable=not obstacle_to_correcting(db, item, viewer),
        exceptions=[id for id in waiting if runs.get(db, id).excepted],
    )


def _other(case: CaseView, item: Item) -> Other | None:
    side: Literal["candidate", "baseline"] = "candidate" if "baseline" in item.side else "baseline"
    trials = trials_of(case, side)
    return Other(side, trials[min(item.trial, len(trials)) - 1].output) if trials else None
