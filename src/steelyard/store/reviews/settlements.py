"""Final human verdicts (settlements), and the outputs that each applies to."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from steelyard.core.records import Judgment, Rule, Settlement
from steelyard.core.values import Case, Output, digest
from steelyard.core.views import CaseView, JudgmentView
from steelyard.store.datasets.cases import decode_case, encode
from steelyard.store.db.database import Database, marks
from steelyard.store.runs import evidence
from steelyard.store.runs.evidence import Arm
from steelyard.store.runs.runs import StoredRun

LOCK = "reviews"
"""Held while one is added, so that keys are committed in order on either database."""

Applying = dict[tuple[int, int], Settlement]
"""One case's settlements, by trial and evaluator index."""

_decode = msgspec.json.Decoder(Settlement).decode


def subject_of(rule: Rule, case: Case | CaseView, output: Output) -> str:
    """A hash of this output, case and rubric. Any change gives another hash."""
    content = (case.id, case.input, case.context, case.expected, case.critical)
    read = [case.metadata.get(column) for column in rule.reads]
    if not (rule.steady or rule.is_model):  # the user's own code may read any column
        read = [case.metadata, case.slice]
    answer = output.evidence
    if delivered := output.details.get("files"):
        answer += (delivered,)
    return digest((rule.version, content, read, answer), 32)


def objection_of(judgments: Iterable[Judgment | JudgmentView]) -> str | None:
    """Identifies an evaluator's reasons for failing an output, if it has any."""
    reasons = sorted({one.reason for one in judgments if one.outcome == "fail"})
    return digest(reasons) if reasons else None


def add(db: Database, one: Settlement) -> None:
    into = "settlements (item, subject, version, experiment, case_id, reviewers, body)"
    head = (one.item, one.subject, one.version, one.experiment, _id(one.case), one.reviewers)
    db.insert(into, [(*head, encode(one))])


def count(db: Database) -> int:
    """The number of the latest. A decision counts those up to some number."""
    return int(db.query("SELECT coalesce(max(key), 0) FROM settlements")[0][0])


def find(
    db: Database, *, experiment: str | None = None, version: str | None = None
) -> list[Settlement]:
    """Those in force, oldest first. The caller withholds those of a closed holdout."""
    sql = """
        SELECT body FROM settlements AS own
        WHERE experiment = coalesce(?, experiment) AND version = coalesce(?, version)
        AND NOT EXISTS (SELECT 1 FROM settlements WHERE subject = own.subject AND key > own.key)
        AND NOT EXISTS (SELECT 1 FROM settlements WHERE item = own.item AND key > own.key)
        ORDER BY key
    """
    return [_decode(body) for (body,) in db.query(sql, [experiment, version])]


def of_item(db: Database, item: str) -> Settlement | None:
    return of_items(db, [item]).get(item)


def of_items(db: Database, items: Sequence[str]) -> dict[str, Settlement]:
    """The latest of each that has one."""
    rows = db.query(*db.among("SELECT key, item, body FROM settlements WHERE item", [], items))
    return {item: _decode(body) for _, item, body in sorted(rows)}


def latest(db: Database, subject: str, reviewers: int = 1, upto: int = 2**62) -> Settlement | None:
    sql = """
        SELECT body FROM settlements WHERE subject = ? AND reviewers >= ? AND key <= ?
        ORDER BY key DESC LIMIT 1
    """
    rows = db.query(sql, [subject, reviewers, upto])
    return _decode(rows[0][0]) if rows else None


def about(db: Database, subject: str | None) -> list[Settlement]:
    """All that were ever made of it, oldest first."""
    rows = db.query("SELECT body FROM settlements WHERE subject = ? ORDER BY key", [subject])
    return [_decode(body) for (body,) in rows]


def applying(
    db: Database, run: StoredRun, rules: Sequence[Rule], arm: Arm, cases: Iterable[tuple[int, str]]
) -> Iterator[tuple[int, Applying]]:
    """Those that the run's manifest counts, for the cases with these positions and ids."""
    if not (counted := run.manifest.reviews):
        return
    versions = [rule.version for rule in rules]
    sql = f"SELECT case_id FROM settlements WHERE version IN ({marks(versions)}) AND key <= ?"
    if not (ids := {id for (id,) in db.query(sql, [*versions, counted.upto])}):
        return
    for stored in evidence.read(db, run, arm, [at for at, id in cases if _id(id) in ids]):
        case, found = decode_case(stored.case), {}
        for trial, body in stored.outputs:
            if (output := evidence.decode_output(body)).fault:
                continue
            bodies = (body for number, body in stored.judgments if number == trial)
            judgments = [one for body in bodies for one in evidence.decode_judgments(body)]
            for index, rule in enumerate(rules):
                one = latest(db, subject_of(rule, case, output), counted.reviewers, counted.upto)
                if one and _answers(one, rule, judgments):
                    found[trial, index] = one
        if found:
            yield stored.position, found


def _answers(one: Settlement, rule: Rule, judgments: Iterable[Judgment]) -> bool:
    """A review does not cover a deterministic check's new reason to fail, such as latency."""
    steady = rule.steady or (rule.type == "python" and rule.repeats == 1)
    if one.outcome == "fail" or not steady:
        return True
    return objection_of(own for own in judgments if own.key == rule.key) in (None, one.objection)


def _id(case: str) -> str:
    return case.replace("\0", "")  # PostgreSQL's text cannot hold it
