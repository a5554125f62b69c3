"""What depends on a run, and pruning the evidence of a run that nothing depends on."""

import re
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from steelyard.store import insights, media
from steelyard.store.db.database import Database, Row
from steelyard.store.jobs.jobs import OPEN
from steelyard.store.results import case_index
from steelyard.store.runs import attachments, blocks, runs
from steelyard.store.runs.runs import Brief, RunInfo

_LEANING = (
    *("runs", "decisions", "approvals", "review_items"),
    *("labels", "draws", "calibrations", "improvements", "arrivals"),
)
# A run's id, or the start of one, as a whole text or at the end of one.
_NAMED = re.compile(rb'(?:^|"|the run )([0-9a-f]{4,12})(?="|$)')


def state(db: Database) -> Row:
    """A value that changes whenever a run may have gained a dependant."""
    return db.query("SELECT " + ", ".join(f"(SELECT max(key) FROM {one})" for one in _LEANING))[0]


def last_decided(db: Database) -> dict[int, str]:
    return dict(db.query("SELECT run, max(created) FROM decisions GROUP BY run"))


def baselines(db: Database) -> dict[int, set[str]]:
    """For each run, every baseline that any of its decisions used."""
    found = defaultdict(set)
    for run, body in db.stream("SELECT run, brief FROM decisions", []):
        if baseline := msgspec.json.decode(body, type=Brief).baseline:
            found[run].add(baseline)
    return found


def reviewed(db: Database) -> set[str]:
    return _ids(db, "review_items")


def calibrated(db: Database) -> set[str]:
    bodies = "SELECT body FROM calibrations UNION ALL SELECT body FROM improvements"
    return _ids(db, "labels") | _ids(db, "draws") | _named(db.stream(bodies, []))


def promoted(db: Database) -> set[str]:
    bodies = db.query("SELECT body FROM arrivals")
    return _named([*bodies, *db.query("SELECT run, body FROM candidate_batches")])


def awaited(db: Database) -> set[str]:
    """The runs that a trigger or an unfinished job refers to, possibly by id prefix."""
    if not db.location.team.exists():
        return set()
    sql = f"""
        SELECT run, payload FROM jobs WHERE project = ? AND {OPEN}
        UNION ALL SELECT NULL, body FROM triggers WHERE project = ?
    """
    with db.location.team.connect() as team:
        return _named(team.stream(sql, [db.location.project] * 2))


def prune(db: Database, run: RunInfo) -> None:
    """Call it in a transaction, with the locks of the run and of the files held."""
    db.erase_on_delete()
    db.insert("prunings", [(run.key, runs.now())])
    db.query("DELETE FROM outputs WHERE run = ?", [run.key])
    blocks.remove(db, run.key)
    attachments.remove_files(db, run)
    media.prune(db, run.key)
    case_index.drop(db, run)
    insights.drop(db, run, ["analysis", "explanation"])
    # The review queue would otherwise look for items among its outputs.
    own = "SELECT key FROM decisions WHERE run = ?"
    db.query(f"INSERT INTO review_fills {own} ON CONFLICT DO NOTHING", [run.key])


def _ids(db: Database, table: str) -> set[str]:
    return {id for (id,) in db.query(f"SELECT id FROM runs WHERE key IN (SELECT run FROM {table})")}


def _named(rows: Iterable[Row]) -> set[str]:
    cells = (cell.encode() if isinstance(cell, str) else cell for row in rows for cell in row)
    return {id.decode() for one in cells if isinstance(one, bytes) for id in _NAMED.findall(one)}
