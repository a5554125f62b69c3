"""The rules and the settings of online evaluation, and the paid calls of each day."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from steelyard.core.options import percentage
from steelyard.core.plugins import Seconds
from steelyard.store.datasets.cases import encode
from steelyard.store.db.database import Database
from steelyard.store.online import changes
from steelyard.store.upkeep.upkeep import Redaction

Dollars = Annotated[float, Meta(ge=0, le=1e6)]
Name = Annotated[str, Meta(min_length=1, max_length=200)]
_REPLACE = "ON CONFLICT (name) DO UPDATE SET body = excluded.body"


class Tariff(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """US dollars per million tokens. Cached input tokens cost the same as `input` unless set."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None


class OnlineSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    days: Annotated[int, Meta(ge=1, le=3650)] = 30
    """How many days a trace is kept."""
    most_traces: Annotated[int, Meta(ge=1, le=10**8)] = 500_000
    """The maximum number of traces. Beyond it, the oldest are deleted early."""
    backlog: Annotated[int, Meta(ge=1, le=10**6)] = 20_000
    """With this many traces waiting, senders are told to slow down."""
    quiet: Annotated[float, Meta(ge=0, le=3600)] = 10.0
    """Seconds without a new span, after which a trace that has its root span is complete."""
    patience: Annotated[float, Meta(ge=0, le=86_400)] = 120.0
    """Seconds without a new span, after which a trace with a missing root or parent is complete."""
    prices: Annotated[dict[Name, Tariff], Meta(max_length=1000)] = {}
    """Prices by model. Without one, a call's cost is unknown."""


def _usual_redaction() -> Redaction:
    return Redaction(kinds=["email", "phone", "card", "iban", "ssn"])


class RuleSpec(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    evaluators: list[Any]
    service: Name | None = None
    """Only traces of this service. By default, of any."""
    attributes: Annotated[dict[Name, str | int | bool], Meta(max_length=20)] = {}
    """Only traces where each of these attributes has this value, on a span or on its resource."""
    sample: Annotated[
        float,
        Meta(ge=0, le=1),
        percentage("Errors and traces with negative feedback are scored as well."),
    ] = 0.1
    """The share of traces sampled at random. Errors and negative feedback are scored as well."""
    redact: Redaction = msgspec.field(default_factory=_usual_redaction)
    judge_redacted: bool = False
    """Judge a trace in which something was redacted, although the verdict may then be wrong."""
    calls_per_day: Annotated[int, Meta(ge=0, le=10**9)] = 1000
    """The most calls to judges and other paid evaluators in one day."""
    feedback_minutes: Annotated[float, Meta(ge=0, le=43_200)] = 30.0
    """Minutes to keep the text of an unsampled trace, in case negative feedback arrives."""
    dataset: Name | None = None
    """The offline dataset that drift is measured from."""
    concurrency: Annotated[int, Meta(ge=1, le=256)] = 8
    """Evaluator calls in flight."""
    timeout: Seconds = 120.0
    """Seconds for one call."""
    retries: Annotated[int, Meta(ge=0, le=20)] = 3
    taxonomy: list[str] = []
    """Failure classes of your own."""


class OnlineRule(Struct, frozen=True, kw_only=True):
    name: str
    spec: RuleSpec
    by: str
    created: str
    problem: str | None = None
    """Why it scores nothing, such as that its author is no longer an editor."""


class StoredRule(Struct, frozen=True):
    rule: OnlineRule
    author: Any
    """Its evaluators run with this author's restrictions."""
    folder: str
    reads: list[str]
    """The attributes that its evaluators read."""


def settings(db: Database) -> OnlineSettings:
    rows = db.query("SELECT body FROM online_settings")
    return msgspec.json.decode(rows[0][0] if rows else b"{}", type=OnlineSettings)


def set_settings(db: Database, new: OnlineSettings) -> None:
    db.insert("online_settings", [("settings", encode(new))], _REPLACE)


def every(db: Database) -> dict[str, StoredRule]:
    rows = sorted(db.query("SELECT name, body FROM online_rules"))
    return {name: msgspec.json.decode(body, type=StoredRule) for name, body in rows}


def save(db: Database, stored: StoredRule) -> None:
    db.insert("online_rules", [(stored.rule.name, encode(stored))], _REPLACE)


def remove(db: Database, name: str) -> None:
    """Delete the rule, its verdicts, and the trace texts that only it kept."""
    db.query("DELETE FROM online_rules WHERE name = ?", [name])
    changes.note_rule(db, name)
    for table in ("online_matches", "online_findings"):
        db.query(f"DELETE FROM {table} WHERE rule = ?", [name])
    db.query("""
        DELETE FROM online_texts WHERE NOT EXISTS (
            SELECT 1 FROM online_matches AS m WHERE m.trace = online_texts.trace
            AND (m.kept IS NOT NULL OR online_texts.expires IS NOT NULL)
        )
    """)


def calls(db: Database, rule: str, day: str) -> int:
    rows = db.query("SELECT calls FROM online_calls WHERE rule = ? AND day = ?", [rule, day])
    return int(rows[0][0]) if rows else 0


def count_call(db: Database, rule: str, day: str) -> None:
    with db.transaction():
        db.query("DELETE FROM online_calls WHERE day < ?", [day])
        more = "ON CONFLICT (rule, day) DO UPDATE SET calls = online_calls.calls + 1"
        db.insert("online_calls", [(rule, day, 1)], more)


def projects(team: Database) -> list[str]:
    return [project for (project,) in team.query("SELECT project FROM online_projects")]


def enrol(team: Database, project: str) -> None:
    if not team.query("SELECT 1 FROM online_projects WHERE project = ?", [project]):
        team.insert("online_projects", [(project,)], "ON CONFLICT DO NOTHING")
