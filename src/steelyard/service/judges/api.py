"""How far the evaluators can be trusted."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from steelyard.analysis.judges.subjects import Subject
from steelyard.analysis.report import Probe
from steelyard.core.errors import BadInput
from steelyard.engine.intake import Selection
from steelyard.engine.judges import labels as label_files
from steelyard.engine.progress import Progress
from steelyard.service import paging
from steelyard.service.context import UseCases
from steelyard.service.datasets.sources import scratch
from steelyard.service.judges import (
    calibration,
    consistency,
    in_use,
    probes,
    samples,
    stored_labels,
)
from steelyard.service.judges.calibration import Assessment
from steelyard.service.judges.consistency import REPEATS, Steadiness
from steelyard.service.judges.in_use import InUse
from steelyard.service.judges.samples import Sample, bare_host
from steelyard.service.judges.stored_labels import Show, StoredCalibration
from steelyard.service.runs import experiments, preview
from steelyard.service.runs.pending import Pending
from steelyard.service.runs.preview import Example, Tried
from steelyard.service.runs.references import Reference
from steelyard.service.runs.run import Run
from steelyard.service.runs.start import Options
from steelyard.spec.experiment import Given, load
from steelyard.store.db.database import Database

if TYPE_CHECKING:
    from steelyard.service.judges.rubrics.api import Rubrics
    from steelyard.service.judges.rubrics.taxonomy import Taxonomy

SAMPLE, PROBED = 100, 50


class Judges(UseCases):
    """`evaluator` is by default the only model judge or evaluator, or else the whole verdict."""

    @property
    def rubrics(self) -> "Rubrics":
        """Rubrics that look wrong, and tested amendments to them."""
        from steelyard.service.judges.rubrics.api import Rubrics

        return Rubrics(self._context)

    @property
    def taxonomy(self) -> "Taxonomy":
        """New classes for failures that keep recurring as `other`."""
        from steelyard.service.judges.rubrics.taxonomy import Taxonomy

        return Taxonomy(self._context)

    def try_evaluator(
        self, evaluator: str | dict[str, Any], example: Example, *, timeout: float | None = None
    ) -> Tried:
        """Have an evaluator, or `{use: NAME}`, judge one typed example. Nothing is stored.

        With a `timeout`, each call gets that many seconds, and is not retried.
        """
        self._actor.require("editor", "try an evaluator")
        return preview.evaluator(self._context.location, self._actor, evaluator, example, timeout)

    def try_experiment(self, experiment: Given, *, cases: int = preview.CASES) -> Tried:
        """The outputs and verdicts of the first few cases, one trial each. It makes no run."""
        self._actor.require("editor", "try an experiment")
        self._actor.require_for_path(experiment)
        return preview.experiment(self._context.location, self._actor, experiment, cases)

    def in_use(self, run: Reference | Run | None = None) -> list[InUse]:
        """A run's evaluators with what is on record for each; by default, each experiment's."""
        self._actor.require("viewer", "see calibrations")
        named = None if run is None else self._context.get(run).id
        return in_use.find(self._context.location, self._actor, named)

    def calibrate(
        self,
        run: Reference | Run,
        labels: label_files.Given,
        *,
        evaluator: str | None = None,
        scale: tuple[float, float] | None = None,
    ) -> Assessment:
        """Hold a run's verdicts against labels, in a file or as rows. It is stored by version.

        Numbers are on `scale`, or else on the evaluator's own.
        """
        self._actor.require("reviewer", "calibrate an evaluator")
        self._actor.require_for_path(labels)
        return self._calibrate(run, labels, evaluator, scale)

    def calibrate_file(
        self,
        run: Reference | Run,
        filename: str,
        content: bytes,
        *,
        evaluator: str | None = None,
        scale: tuple[float, float] | None = None,
    ) -> Assessment:
        """`calibrate`, for someone who has no access to the workspace's machine."""
        self._actor.require("reviewer", "calibrate an evaluator")
        with scratch(filename) as path:
            path.write_bytes(content)
            try:
                return self._calibrate(run, path, evaluator, scale)
            except BadInput as error:
                raise error.edited(lambda text: text.replace(str(path), path.name)) from None

    def calibration(
        self,
        run: Reference | Run,
        *,
        evaluator: str | None = None,
        number: int | None = None,
        show: Show = "disagreements",
        offset: int = 0,
        limit: int = 50,
    ) -> StoredCalibration:
        """What a run's stored labels show, with a page of the outputs behind the figures.

        By default the latest set of labels, or else the one with this `number`.
        """
        self._actor.require("viewer", "see calibrations")
        paging.window(offset, limit)
        with self._open(run) as (db, found):
            subject = Subject(found.report.manifest.evaluators, evaluator)
            page = slice(offset, offset + limit)
            return stored_labels.read(db, found, subject, number, show, page)

    def sample(
        self, run: Reference | Run, out: str | PathLike[str] | None = None, size: int = SAMPLE
    ) -> Sample:
        """Draw outputs at random for people to label, into a file or as rows.

        A larger draw holds a smaller.
        """
        self._actor.require("reviewer", "draw a sample to label")
        self._actor.require_for_path(out)
        with self._open(run) as (db, found):
            return samples.draw(
                db,
                found,
                size,
                None if out is None else Path(out),
                bare_host(self._context.location),
            )

    def sample_file(self, run: Reference | Run, filename: str, size: int = SAMPLE) -> bytes:
        """`sample`, as the content of a file whose name gives its format."""
        self._actor.require("reviewer", "draw a sample to label")
        with self._open(run) as (db, found), scratch(filename) as path:
            samples.draw(db, found, size, path, bare_host(self._context.location))
            return path.read_bytes()

    def probe_position(self, run: Reference | Run, *, evaluator: str | None = None) -> Probe:
        """Whether a pairwise judge favours a position. Nothing is called."""
        self._actor.require("reviewer", "probe a judge")
        with self._open(run) as (db, found):
            return probes.position(db, found, evaluator)

    def probe_verbosity(
        self,
        run: Reference | Run,
        *,
        evaluator: str | None = None,
        sample: int = PROBED,
        experiment: Given | None = None,
        progress: Progress | None = None,
    ) -> Probe:
        """Whether padding moves a judge's score. Raises `Stop` if it could not be measured."""
        self._actor.require("editor", "make paid calls")
        self._actor.require_for_path(experiment)
        with self._open(run) as (db, found):
            prepared = probes.kit_of(db, found, experiment, self._actor)
            return probes.verbosity(db, found, prepared, evaluator, sample, progress)

    def consistency(
        self,
        experiment: Given,
        *,
        dataset: Any = None,
        trials: int | None = None,
        repeats: int = REPEATS,
        sample: int | None = None,
        resume: bool = False,
        progress: Progress | None = None,
    ) -> Steadiness:
        """Measure confidence and consistency afresh. A live target gets 3 trials by default."""
        self._actor.require("editor", "make paid calls")
        self._actor.require_for_path(experiment)
        location, actor = self._context.location, self._actor
        spec = experiments.load(location, actor, experiment, {})
        if dataset is not None:
            other = consistency.in_place_of(spec, dataset) if actor.trusted else dataset
            spec = experiments.load(location, actor, experiment, {"dataset": other})
        # Each part stays its own author's, as it would not if it were given again.
        measured = load(spec.given, consistency.overrides(spec, trials, repeats), spec.origin)
        spec = structs.replace(spec, experiment=measured.experiment, given=measured.given)
        options = Options(actor=actor, resume=resume, selection=Selection(sample=sample))
        run = Pending.start(location, spec, options, progress).wait()
        return consistency.summarize(run, repeats)

    def _calibrate(
        self,
        run: Reference | Run,
        labels: label_files.Given,
        evaluator: str | None,
        scale: tuple[float, float] | None,
    ) -> Assessment:
        with self._open(run) as (db, found):
            subject = Subject(found.report.manifest.evaluators, evaluator)
            name = label_files.name_of(labels)
            given = label_files.read(labels, bare_host(self._context.location))
            return calibration.calibrate(db, found, name, given, subject, scale, self._actor.name)

    @contextmanager
    def _open(self, run: Reference | Run) -> Iterator[tuple[Database, Run]]:
        found = self._context.get(run)
        with self._context.location.connect() as db:
            yield db, found
