"""A rule: checking it, finding it, and preparing its evaluators with its author's rights."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from steelyard.core.errors import BadInput, NotFound, closest
from steelyard.core.values import Case, excerpt
from steelyard.engine.prepared import PreparedExperiment
from steelyard.engine.redaction.rules import Redactor
from steelyard.service.access.actors import Actor
from steelyard.service.conflicts import require_seen
from steelyard.service.datasets import names
from steelyard.service.datasets.answers import COLUMN
from steelyard.service.jobs.records import Submitter
from steelyard.service.library.validation import as_data, refuse_credentials
from steelyard.service.runs import experiments, start
from steelyard.service.team.context import TeamContext
from steelyard.spec.experiment import Given, Spec
from steelyard.spec.origin import Origin
from steelyard.store.datasets.datasets import Version
from steelyard.store.db.database import Database, Location
from steelyard.store.online import inbox, rules
from steelyard.store.online.rules import OnlineRule, RuleSpec, StoredRule
from steelyard.store.runs import runs
from steelyard.store.team import accounts
from steelyard.store.upkeep import upkeep

MOST_RULES = 20
_SHARED = ("evaluators", "concurrency", "timeout", "retries", "taxonomy")
"""The keys that mean what they do in an experiment."""


def checked(db: Database, actor: Actor, name: str, given: Given, folder: Path) -> StoredRule:
    names.check(name, "rule")
    actor.require_for_path(given)
    keys, origin = (
        (given, Origin(folder)) if isinstance(given, Mapping) else Origin.read(Path(given))
    )
    spec = origin.convert(as_data(keys), RuleSpec)
    if len(rules.every(db).keys() | {name}) > MOST_RULES:
        raise BadInput(f"A project has up to {MOST_RULES} rules. Remove one first.")
    with origin.at("redact"):
        Redactor(spec.redact, b"")
    if spec.dataset:
        with origin.at("dataset"):
            offline(db, spec.dataset)
    prepared = _built(db.location, actor, _spec(db.location, actor, spec, origin))
    refuse_credentials(prepared.host.secrets, keys)
    typical = _typical(prepared)
    for part in prepared.parts:
        try:
            part.plugin.check(typical)
        except BadInput as error:
            said = "this cannot score a production trace, which has no expected answer"
            raise origin.error(
                part.steps, prepared.host.secrets.scrub(f"{said} ({error})")
            ) from None
    with db.location.team.connect() as team:
        account = actor != Actor.local() and accounts.get(team, actor.name) is not None
    rule = OnlineRule(name=name, spec=spec, by=actor.name, created=runs.now())
    return StoredRule(rule, Submitter(actor, account), str(origin.folder), sorted(typical.metadata))


def _typical(prepared: PreparedExperiment) -> Case:
    reads = {column for rule in prepared.rules for column in rule.reads} - {COLUMN}
    documents = [{"id": "1", "content": "A document."}]
    return Case("trace", "A question?", documents, metadata=dict.fromkeys(reads, "1"))


def refuses_traces(location: Location, actor: Actor, stored: str) -> bool:
    """Whether that stored evaluator is known to, without running anyone's code."""
    actor, rule = structs.replace(actor, confined=True), RuleSpec(evaluators=[{"use": stored}])
    try:
        prepared = _built(location, actor, _spec(location, actor, rule, Origin(Path.cwd())))
    except BadInput:
        return False
    try:
        for part in prepared.parts:
            part.plugin.check(_typical(prepared))
    except BadInput:
        return True
    return False


def require_replaceable(
    old: StoredRule | None, new: OnlineRule, replace: bool, seen: Mapping[str, Any] | None
) -> None:
    if old and not replace:
        raise BadInput(f'There is a rule called "{new.name}". Choose another name, or edit it.')
    if seen is not None:
        require_seen(f'the rule "{new.name}"', seen, old.rule.spec if old else {}, new.spec)


def find(db: Database, name: str) -> StoredRule:
    every = rules.every(db)
    if name not in every:
        raise NotFound(f"No rule is called {excerpt(name)}. {closest(name[:100], every)}")
    return every[name]


def offline(db: Database, reference: str) -> Version:
    dataset, version = names.version(db, reference)
    if dataset.settings.use == "release":
        raise BadInput(
            f'"{dataset.name}" is a holdout, and drift would show its words. Name another.'
        )
    return version


def prepared(location: Location, stored: StoredRule) -> PreparedExperiment:
    """With the rights that its author has now. A refusal is noted on the rule, until it ends."""
    actor, spec = _loaded(location, stored)
    try:
        built = _built(location, actor, spec)
    except BadInput as error:
        _note(location, stored, error.on_page)
        raise
    _note(location, stored, None)
    return built


def shown(location: Location, stored: StoredRule) -> OnlineRule:
    """With the problem that it has now, as far as that shows without running anyone's code."""
    try:
        actor, spec = _loaded(location, stored)
        with start.provide_host(spec, location, actor):  # screens the types
            return stored.rule
    except BadInput as error:
        return structs.replace(stored.rule, problem=error.on_page)


def taken_over(db: Database, actor: Actor, stored: StoredRule) -> StoredRule:
    """Taking a rule over vouches for nothing that its author was not trusted with."""
    if not msgspec.convert(stored.author, Submitter).actor.trusted and actor.trusted:
        actor = structs.replace(actor, confined=True)
    keys = msgspec.to_builtins(stored.rule.spec)
    return checked(db, actor, stored.rule.name, keys, Path(stored.folder))


def _loaded(location: Location, stored: StoredRule) -> tuple[Actor, Spec]:
    by = msgspec.convert(stored.author, Submitter)
    actor = by.actor
    if by.account:
        actor = TeamContext(location).actor(actor.name, location.project, actor)
    actor.require("editor", "have traces scored")
    return actor, _spec(location, actor, stored.rule.spec, Origin(Path(stored.folder)))


def _note(location: Location, stored: StoredRule, problem: str | None) -> None:
    if problem != stored.rule.problem:
        with location.connect() as db, inbox.changing(db):
            if rules.every(db).get(stored.rule.name) == stored:
                noted = structs.replace(stored.rule, problem=problem)
                rules.save(db, structs.replace(stored, rule=noted))


def _spec(location: Location, actor: Actor, rule: RuleSpec, origin: Origin) -> Spec:
    keys = {key: getattr(rule, key) for key in _SHARED}
    # An experiment must name a dataset and a target. Neither is looked at.
    keys |= {"dataset": [], "target": {}, "budget": {"calls": rule.calls_per_day}}
    return experiments.load(location, actor, keys, {}, origin)


def _built(location: Location, actor: Actor, spec: Spec) -> PreparedExperiment:
    with start.provide_host(spec, location, actor) as host:
        return PreparedExperiment.build(spec, host, targets=False)


def redaction(db: Database, every: Iterable[StoredRule]) -> Callable[[Any], Any]:
    """The project's and all its rules'. A span is stored before it is known which rules it fits."""
    wanted = [upkeep.read(db, upkeep.Redaction), *(one.rule.spec.redact for one in every)]
    key = upkeep.fingerprint_key(db)
    distinct = {msgspec.json.encode(one): one for one in wanted if one}
    redactors = [Redactor(one, key) for one in distinct.values()]

    def redacted(value: Any) -> Any:
        for redactor in redactors:
            value = redactor.value(value)
        return value

    return redacted
