"""Checking every variant, and then storing all their runs at once. Bad input stores nothing."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from msgspec import Struct, structs

from steelyard.core.errors import BadInput
from steelyard.core.records import Variant
from steelyard.engine.forecast import Calls, Forecast, forecast
from steelyard.engine.run_plan import RunPlan
from steelyard.service.runs import resuming, start
from steelyard.service.runs.drafts import Draft
from steelyard.service.runs.references import NoBaseline
from steelyard.service.runs.start import Options
from steelyard.spec.experiment import Spec
from steelyard.spec.variants import Expanded, expand, run_name
from steelyard.store.datasets.cases import Snapshot
from steelyard.store.db.database import Database, Location
from steelyard.store.runs import runs, variants
from steelyard.store.runs.runs import RunInfo, StoredRun


class Started(Struct, frozen=True):
    group: str
    every: list[StoredRun]
    plans: list[RunPlan]
    """For those that still lack something."""


def lacks_something(info: RunInfo) -> bool:
    return info.brief is None or info.brief.decision == "INVALID"


def require_ungated(options: Options) -> None:
    """A pipeline that names a baseline expects a gate, and must not get exit 0 without one."""
    if options.label or not isinstance(options.baseline, NoBaseline | None):
        raise BadInput(
            "Variants are compared with one another and release nothing, so they take no label or"
            " baseline. To gate one of them, name it with --variant."
        )


@contextmanager
def drafting(
    location: Location, spec: Spec, options: Options, held: ExitStack
) -> Iterator[tuple[Database, Callable[[], Started]]]:
    """As `start.drafting`, for a whole group."""
    require_ungated(options)
    connect, group = cache(lambda: held.enter_context(location.connect())), os.urandom(6).hex()
    every, drafts = expand(spec), list[Draft]()
    with Snapshot() as snapshot:
        for place, one in enumerate(every):
            with ExitStack() as reading:
                into = reading.enter_context(Snapshot()) if drafts else snapshot
                draft = start.draft(location, connect, _seeded(one.spec), options, into)
            if draft.manifest.dataset.hash != snapshot.hash:
                raise spec.origin.error(
                    ("dataset",),
                    f'the variant "{one.name}" got other cases than "{every[0].name}". Variants'
                    " are compared on the same cases: import them as a dataset, and name that.",
                )
            draft.visibility.require_whole(spec.experiment.race)
            drafts.append(_as_member(draft, spec, one, group, place, len(every)))
        name = spec.experiment.name
        yield connect(), lambda: _store(connect(), name, drafts, options, snapshot, held)


def calls_to_come(location: Location, spec: Spec, options: Options) -> Forecast:
    """The sum over the variants. A race can only make fewer."""
    with (
        ExitStack() as held,
        drafting(location, spec, options, held) as (db, store),
        db.transaction(keep=False),
    ):
        started = store()
        each = [forecast(db, plan) for plan in started.plans]
    parts = {
        part: sum((getattr(one, part) for one in each), Calls())
        for part in ("target", "evaluators")
    }
    health = each[0].health  # the variants share their evaluators
    return structs.replace(
        each[0],
        cases=max(len(run.positions) for run in started.every),
        variants=[run.manifest.variant.name for run in started.every if run.manifest.variant],
        total=sum(parts.values(), health),
        **parts,
    )


def _seeded(spec: Spec) -> Spec:
    """One seed for all, and the same after an edit, so that a sample has the same cases."""
    seed = {"seed": spec.experiment.seed or 0}
    experiment = structs.replace(spec.experiment, **seed)
    return structs.replace(spec, experiment=experiment, given=spec.given | seed)


def _as_member(draft: Draft, whole: Spec, one: Expanded, group: str, place: int, of: int) -> Draft:
    scrub, spec = draft.prepared.host.secrets.scrub, draft.prepared.spec
    variant = Variant(
        group=group,
        experiment=whole.experiment.name,
        name=scrub(one.name),
        values={key: scrub(value) for key, value in one.values.items()},
        place=place,
        of=of,
        cases=len(draft.positions) if draft.positions else draft.manifest.dataset.cases,
        race=whole.experiment.race,
    )
    name = run_name(variant.experiment, variant.name)
    spec = structs.replace(
        spec,
        experiment=structs.replace(spec.experiment, name=name),
        given=spec.given | {"name": name},
    )
    keys = draft.manifest.experiment | {"name": name}
    return structs.replace(
        draft,
        prepared=structs.replace(draft.prepared, spec=spec),
        manifest=structs.replace(draft.manifest, variant=variant, experiment=keys),
    )


def _store(
    db: Database,
    experiment: str,
    drafts: list[Draft],
    options: Options,
    snapshot: Snapshot,
    held: ExitStack,
) -> Started:
    with db.transaction():
        olds = _to_resume(db, experiment, drafts) if options.resume else None
        if olds:
            every = [runs.load(db, old) for old in olds]
            plans = [
                start.store(db, draft, options, snapshot, held, old)
                for draft, old in zip(drafts, olds, strict=True)
                if lacks_something(old)
            ]
        else:
            plans = [start.store(db, draft, options, snapshot, held, None) for draft in drafts]
            every = [plan.run for plan in plans]
    assert every[0].manifest.variant
    return Started(every[0].manifest.variant.group, every, plans)


def _to_resume(db: Database, experiment: str, drafts: list[Draft]) -> list[RunInfo] | None:
    """The experiment's latest group, unless it is complete. Every variant must be unchanged."""
    made_here = (variants.members(db, id) for id in variants.groups(db, experiment=experiment))
    olds = next((members for members in made_here if members[0].folder), None)
    if not olds or not any(map(lacks_something, olds)):
        return None

    def shape(variant: Variant | None) -> object:
        return variant and (variant.name, variant.cases, variant.race)

    was = [runs.load(db, old) for old in olds]
    if [shape(run.info.variant) for run in was] != [shape(new.manifest.variant) for new in drafts]:
        raise resuming.Changed(
            "The latest group of variants cannot be resumed, since its variants, its number of"
            " cases or `race` changed. Undo that, or run without --resume to start afresh."
        )
    # A dropped run has fewer cases than it was asked for.
    asked = [
        structs.replace(new, positions=list(run.positions)) if run.dropped else new
        for new, run in zip(drafts, was, strict=True)
    ]
    same = [resuming.may_resume(db, old, new) for old, new in zip(olds, asked, strict=True)]
    return olds if all(same) else None
