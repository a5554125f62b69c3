"""The figures of a window are the same from summaries as from the traces themselves."""

import random
from datetime import UTC, datetime

import msgspec
import pytest
from instrumented_app import POLITE

from steelyard import Workspace
from steelyard.store.online import inbox, summaries, traces

HOUR = 3_600_000


def arrive(workspace, chance, count, rate=0.5):
    """Most in the last two hours, and the rest over two days. Gives their keys."""
    now = inbox.now()

    def trace():
        started = now - chance.randrange(chance.choice([HOUR // 6, 2 * HOUR, 48 * HOUR]))
        usage = [chance.choice([None, chance.randrange(100)]) for _ in range(3)]
        counts = [chance.randrange(2) + 2 * (n % 2) for n in range(5)]
        draw, id = chance.random(), chance.randbytes(16).hex()
        rules = [("all", rate), *[("few", 1.0)] * (chance.random() < 0.02)]
        matches = [traces.Match(name, at, "sample" if draw < at else None) for name, at in rules]
        measures = (started, "shop", chance.lognormvariate(0, 1), *usage, *counts)
        return traces.Complete(id, measures, draw, [], [id], matches, None, {})

    with workspace.location.connect() as db, inbox.changing(db):
        return traces.add(db, [trace() for _ in range(count)])


def grade(workspace, chance, keys):
    def verdict(key):
        outcome, score = chance.choice([("pass", 10.0), ("fail", 2.5), ("error", None)])
        grades = msgspec.json.encode([("polite", "1", outcome, score)]).decode()
        return traces.Scored(key, outcome, score, grades, b"{}")

    with workspace.location.connect() as db:
        traces.decide(db, "all", [verdict(key) for key in keys])


def summarize(workspace):
    with workspace.location.connect() as db:
        while summaries.update(db):
            pass


def assert_exact(workspace, monkeypatch):
    until = datetime.now(UTC)
    for last, rule in [("30m", None), ("24h", None), ("7d", None), ("24h", "all"), ("3h", "few")]:
        quick = msgspec.to_builtins(workspace.online.summary(last=last, rule=rule, until=until))
        with monkeypatch.context() as patch:
            patch.setattr(summaries, "LENGTHS", ())
            slow = msgspec.to_builtins(workspace.online.summary(last=last, rule=rule, until=until))
        for name in ("latency_median", "latency_p95"):
            exact = slow.pop(name) or 0
            assert exact <= (quick.pop(name) or 0) <= 1.01 * exact
        assert quick == slow


def count(workspace, table):
    with workspace.location.connect() as db:
        return db.query(f"SELECT count(*) FROM online_{table}")[0][0]


def test_every_change_to_a_trace_shows_at_once(project, either_database, monkeypatch):
    workspace, chance = Workspace(), random.Random(0)
    online = workspace.online
    for name in ("all", "few"):
        online.save_rule(name, {"evaluators": [POLITE]})
    keys = arrive(workspace, chance, 1500)

    def dislike():
        for one in online.traces()[:5]:
            online.feedback(False, trace=one.id)

    def prune():
        with workspace.location.connect() as db, inbox.changing(db):
            assert traces.prune(db, inbox.now() - HOUR, 600) == 600

    for change in (
        lambda: grade(workspace, chance, keys),
        dislike,
        lambda: online.retry("all"),
        prune,
        lambda: arrive(workspace, chance, 50, rate=0.25),
        lambda: online.remove_rule("few") and online.save_rule("few", {"evaluators": [POLITE]}),
    ):
        summarize(workspace)
        assert count(workspace, "summaries") > 50 and not count(workspace, "changes")
        change()
        assert count(workspace, "changes")
        assert_exact(workspace, monkeypatch)
    summarize(workspace)
    assert_exact(workspace, monkeypatch)

    with workspace.location.connect() as db:
        latencies = sorted(one for (one,) in db.query("SELECT latency FROM online_traces"))
    whole = online.summary(last="7d")
    assert (whole.traces, whole.disliked.count, whole.rules[0].sample) == (950, 5, 0.25)
    assert whole.latency_median == pytest.approx(latencies[474], rel=0.01)

    online.set_settings({"most_traces": 1})
    online.catch_up()
    assert (count(workspace, "summaries"), count(workspace, "changes")) == (0, 0)
