"""Which runs may be a baseline, which one a label names, and which is an experiment's own."""

from itertools import takewhile

from steelyard.store.db.database import Database
from steelyard.store.runs import runs
from steelyard.store.runs.runs import RunInfo


def is_accepted(info: RunInfo) -> bool:
    """Whether it is complete and passed whatever it was compared with, or has been approved."""
    brief = info.brief
    if brief is None or brief.decision == "INVALID" or brief.scope != "full":
        return False
    return brief.decision == "PASS" or brief.baseline is None or info.approved


def took_label(info: RunInfo) -> bool:
    return is_accepted(info) and (info.approved or not (info.brief and info.brief.label_stays))


def labelled(db: Database, label: str, experiment: str, before: int = 2**62) -> RunInfo | None:
    """The experiment's run that the label names, among those with a key below `before`.

    Until a renamed experiment takes the label, that is a run under its former name.
    """
    tried = (one for one in runs.find(db, label=label, experiment=experiment) if one.key <= before)
    last = next(tried, None)
    own = holder(db, label, experiment, before)
    if last and took_label(last):  # a later run under that name is then another experiment's
        before = last.key
    former = holder(db, label, last.formerly, before) if last and last.formerly else None
    return _later(db, own, former) if own and former else own or former


def holder(db: Database, label: str, experiment: str, before: int = 2**62) -> RunInfo | None:
    """The last run of this very name that took the label, or an older one approved since."""
    found = runs.find(db, label=label, experiment=experiment)
    newest = next((info for info in found if info.key < before and took_label(info)), None)
    sql = """
        SELECT id FROM approvals JOIN runs ON runs.key = run
        WHERE label = ? AND experiment = ? AND run < ? ORDER BY approvals.key DESC LIMIT 1
    """
    if newest is None:
        return None
    for (id,) in db.query(sql, [label, newest.experiment, newest.key]):
        if took_label(older := runs.get(db, id)):
            return _later(db, newest, older)
    return newest


def _later(db: Database, one: RunInfo, other: RunInfo) -> RunInfo:
    """The newer run, unless the older one was approved after that had ended and been approved."""
    old, new = sorted((one, other), key=lambda info: info.key)
    sql = "SELECT run FROM approvals WHERE run IN (?, ?) ORDER BY key DESC LIMIT 1"
    if not old.approved or db.query(sql, [old.key, new.key])[0][0] != old.key:
        return new
    ended = max(when for when, own, _ in runs.decisions(db, new) if own)
    return old if new.approved or runs.approvals(db, old)[-1].created > ended else new


def holders(db: Database, label: str) -> list[RunInfo]:
    """That of each name, newest first, less the names that another has taken the label from."""
    names: dict[str, bool] = {}
    for info in filter(took_label, runs.find(db, label=label)):
        names.setdefault(info.experiment, True)
        if info.formerly:
            names.setdefault(runs.called(db, info.formerly), False)
    found = (holder(db, label, name) for name, is_current in names.items() if is_current)
    return list(filter(None, found))


def successor(db: Database, info: RunInfo) -> RunInfo | None:
    """The run that has taken over its label since, under another name.

    An approval may have meant "this is another experiment", so it leads to no weaker baseline.
    """
    if not info.label:
        return None
    last, passed = info, True
    later = takewhile(lambda one: one.key > info.key, runs.find(db, label=info.label))
    for one in filter(took_label, reversed(list(later))):
        if last.experiment in (one.experiment, one.formerly and runs.called(db, one.formerly)):
            last, passed = one, passed and not one.approved
    if last.experiment == info.experiment:
        return None
    last = holder(db, info.label, last.experiment) or last
    as_strong = passed or _rate(last) >= _rate(info)
    return last if as_strong and _later(db, info, last) is last else None


def _rate(info: RunInfo) -> float:
    return info.brief.passed / max(1, info.brief.total) if info.brief else 0.0


def approved(db: Database, experiment: str) -> RunInfo | None:
    """The experiment's baseline: the run approved last, or a later one that took over its label."""
    sql = "SELECT id FROM approvals JOIN runs ON runs.key = run WHERE experiment = ?"
    rows = db.query(f"{sql} ORDER BY approvals.key DESC", [runs.called(db, experiment)])
    every = (runs.get(db, id) for (id,) in rows)
    last = next((info for info in every if is_accepted(info) and not info.foreign), None)
    newer = holder(db, last.label, experiment) if last and last.label else None
    return newer if last and newer and is_since(db, newer, last) else last


def every_approved(db: Database) -> list[RunInfo]:
    """Each experiment's baseline, or the run that has taken over its label under a new name."""
    sql = "SELECT DISTINCT experiment FROM approvals JOIN runs ON runs.key = run ORDER BY 1"
    found = filter(None, (approved(db, name) for (name,) in db.query(sql)))
    return [successor(db, info) or info for info in found]


def is_since(db: Database, info: RunInfo, baseline: RunInfo) -> bool:
    """Whether it began after the baseline did, and after the baseline's last approval."""
    approvals = runs.approvals(db, baseline)
    return info.key > baseline.key and all(info.created >= one.created for one in approvals)
