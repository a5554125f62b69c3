"""An experiment's trend from its stored reports, and each run's drift from its baseline."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise

from msgspec import structs

from steelyard.analysis.insights import drift, trends
from steelyard.analysis.insights.drift import Outputs, Reference
from steelyard.analysis.insights.trends import Alert, Level, Point, Reading, Trend
from steelyard.analysis.report import Report
from steelyard.analysis.wording import counted, listed
from steelyard.core.errors import BadInput
from steelyard.core.records import Manifest
from steelyard.core.values import digest
from steelyard.engine.baselines import sides
from steelyard.engine.manifest import differences
from steelyard.service.access.actors import Actor
from steelyard.service.access.totals_only import SMALLEST_SLICE, large_slices
from steelyard.service.access.visibility import Visibility
from steelyard.service.results.cases import Decided
from steelyard.store import insights
from steelyard.store.db.database import Database
from steelyard.store.runs import runs
from steelyard.store.runs.runs import RunInfo


def trend(
    db: Database, actor: Actor, every: Sequence[RunInfo], label: str | None, limit: int
) -> Trend:
    experiment = every[0].experiment
    own = [info for info in every if not info.regraded_from]
    if not (plotted := [info for info in own if _is_whole(info)]):
        but = ", other than re-grades" * (len(own) < len(every))
        raise BadInput(f'"{experiment}" has no full run that is valid{but}. Make or finish one.')
    # A re-grade is no point of the trend. Once it is approved, later runs are held against it.
    whole = [one for one in every if _is_whole(one) and (one.approved or not one.regraded_from)]
    first = whole.index(plotted[-limit:][0])
    starts = [at for at, info in enumerate(whole) if info.approved or at == 0]
    alerts: list[Alert] = []
    notes: list[str] = []
    for start, end in pairwise([*starts, len(whole)]):
        if end > first:
            later = [info for info in whole[start + 1 : end] if not info.pruned]
            readings = list(_BaselineSeries(db, whole[start], later).readings())
            notes = list(readings[-1][1].notes) if readings else []
            for alert in trends.alerts(whole[start].id, readings):
                alert.ended = alert.ended or next((info.id for info in whole[end:]), None)
                alerts.append(alert)
    shown = {info.id for info in whole[first:]}
    if left_out := len(own) - len(plotted):
        notes.append(f"Left out as unfinished, INVALID or smoke: {counted(left_out, 'run')}.")
    if regrades := len(every) - len(own):
        notes.append(
            f"Left out, as the application was not called: {counted(regrades, 're-grade')}."
        )
    points = list(_points(db, plotted[-limit - 1 :]))[-limit:]
    for info in {info.snapshot: info for info in whole[first:]}.values():
        visibility = Visibility.of_run(db, actor, info, None)
        visibility.count(db, "totals", f"the trend of {experiment}")
        if visibility.blind:  # a slice may have a single case
            points = [structs.replace(one, slices={}) for one in points]
        elif visibility.closed:
            points = [structs.replace(one, slices=large_slices(one.slices)) for one in points]
            alerts = [one for one in alerts if one.kind != "slice" or one.cases >= SMALLEST_SLICE]
    return Trend(
        experiment=experiment,
        label=label,
        baseline=whole[starts[-1]].id,
        approved=whole[starts[-1]].approved,
        points=points,
        alerts=[alert for alert in alerts if alert.ended is None or alert.ended in shown],
        notes=notes,
    )


def _is_whole(info: RunInfo) -> bool:
    return bool(info.brief and info.brief.decision != "INVALID" and info.brief.scope == "full")


def _report(db: Database, info: RunInfo) -> Report:
    """Its figures, which a release exception leaves as they were."""
    return Decided(db, info).gist.report


def _points(db: Database, infos: Sequence[RunInfo]) -> Iterator[Point]:
    """Only figures, which anyone may see of a holdout."""
    before: Manifest | None = None
    for info in infos:
        report = _report(db, info)
        yield Point(
            report.pass_rate,
            report.score,
            report.rated,
            report.scored,
            report.cases.total,
            run=info.id,
            created=info.created,
            label=info.label,
            version=info.version,
            decision=info.decision or report.decision,
            exception_to=info.brief.decision if info.brief and info.excepted else None,
            approved=info.approved,
            changes=_changes(before, report.manifest) if before else [],
            slices={
                name: Level(one.pass_rate, one.score, one.rated, one.scored, one.total)
                for name, one in report.slices.items()
            },
            evaluators={
                name: Level(one.pass_rate, one.score, one.scored, one.scored, one.total)
                for name, one in report.evaluators.items()
            },
        )
        before = report.manifest


def _changes(old: Manifest, new: Manifest) -> list[str]:
    return differences(old, new) + (["the policy"] if old.policy != new.policy else [])


class _BaselineSeries:
    """A baseline and the runs that are held against it. No case is read for a stored reading."""

    def __init__(self, db: Database, baseline: RunInfo, later: Sequence[RunInfo]) -> None:
        self._db, self._baseline, self._later = db, baseline, later
        self._aligned = lru_cache(drift.WINDOWS[-1])(self._align)

    def readings(self) -> Iterator[tuple[str, Reading]]:
        """A whole run is never resumed, so its id stands for its results."""
        for at, info in enumerate(self._later):
            recent = self._later[max(0, at + 1 - drift.WINDOWS[-1]) : at + 1]
            subject = digest((drift.VERSION, [one.id for one in (self._baseline, *recent)]))
            if not (reading := insights.find(self._db, info, "drift", subject, Reading)):
                reading = self._read(recent)
                insights.add(self._db, info, "drift", subject, reading)
            yield info.id, reading

    @cached_property
    def _report(self) -> Report:
        return _report(self._db, self._baseline)

    @cached_property
    def _reference(self) -> Reference:
        """The tolerance is the baseline's too, so that loosening it later hides no slide."""
        run = runs.load(self._db, self._baseline)
        results = sides.results(self._db, run, run.positions)
        return Reference(results, run.manifest.evaluators, self._report.policy.tolerance)

    def _align(self, info: RunInfo) -> tuple[list[Outputs], Manifest]:
        run = runs.load(self._db, info)
        results = sides.results(self._db, run, run.positions)
        return self._reference.align(results, run.manifest.evaluators), run.manifest

    def _read(self, recent: Sequence[RunInfo]) -> Reading:
        aligned = [self._aligned(info) for info in recent]
        (latest, manifest), notes = aligned[-1], []
        shared, cases = self._reference.shared(latest), manifest.dataset.cases
        if shared < cases:
            notes.append(
                f"Drift is watched on {shared:,} of the latest run's {counted(cases, 'case')}: the"
                " rest are new, changed or without a verdict. Approve a run to watch its cases."
            )
        if small := dict.fromkeys(map(trends.called, self._reference.too_small(manifest.trials))):
            notes.append(f"Too few cases ever to raise an alert: {listed(list(small))}.")
        lows = self._reference.lows([outputs for outputs, _ in aligned])
        return Reading(lows, differences(self._report.manifest, manifest), notes)
