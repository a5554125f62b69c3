"""The backend of a workspace that is on a server."""

import asyncio
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NoReturn, TypeVar, cast

from msgspec import structs

from steelyard.core.errors import BadInput, NotFound
from steelyard.engine import scripts
from steelyard.engine.manifest import whereabouts
from steelyard.engine.progress import Progress
from steelyard.remote import staging
from steelyard.remote.client import Client
from steelyard.remote.connection import Connection
from steelyard.remote.local_files import Local
from steelyard.remote.routes import FEATURES, leading_to
from steelyard.remote.run import RemoteRun
from steelyard.remote.shapes import shape
from steelyard.remote.staging import Staging
from steelyard.service.access.actors import Actor
from steelyard.service.context import Context
from steelyard.service.datasets.api import Datasets
from steelyard.service.datasets.candidates import Candidates
from steelyard.service.datasets.export import export
from steelyard.service.datasets.generation import Generated, generate
from steelyard.service.datasets.sources import Upload, write
from steelyard.service.files.write import replacing
from steelyard.service.jobs.api import Jobs
from steelyard.service.judges import consistency
from steelyard.service.judges.api import SAMPLE, Judges
from steelyard.service.results.api import Results
from steelyard.service.runs import redecide, references
from steelyard.service.runs import start as starting
from steelyard.service.runs.api import Runs
from steelyard.service.runs.arguments import calls_to_come, cases_to_come, split
from steelyard.service.runs.pending import GroupInterrupted, Pending
from steelyard.service.runs.run import Run
from steelyard.service.transfers.api import Transfers
from steelyard.service.usecases import Parameter, UseCase, describe
from steelyard.service.variants import start as groups
from steelyard.service.variants.api import Variants
from steelyard.service.variants.group import VariantGroup
from steelyard.service.variants.pending import PendingGroup
from steelyard.spec.experiment import RESTRICTED, SENT_FROM, Given, Spec
from steelyard.spec.origin import Origin
from steelyard.store.db.database import Location
from steelyard.store.runs import archive

_PARTS = ("dataset", "target", "baseline_target", "evaluators", "scenario", "variants")
Feature = TypeVar("Feature")


class RemoteFeature:
    """Has the methods of the class that it stands for, and sends each call to its route."""

    def __init__(self, backend: "RemoteBackend", place: str) -> None:
        self._backend, self._place, self._feature = backend, place, FEATURES[place]

    def __dir__(self) -> list[str]:
        return [name for name in dir(self._feature) if not name.startswith("_")]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in dir(self):
            raise AttributeError(f"A workspace on a server has no attribute '{name}' here")
        if (place := f"{self._place}.{name}".lstrip(".")) in FEATURES:
            return RemoteFeature(self._backend, place)
        method = getattr(self._feature, name)
        if own := self._backend.done_here.get(method):
            return own
        use_case = describe(place, self._feature, method)
        return lambda *given, **named: self._backend.send(use_case, _bound(use_case, given, named))


class RemoteBackend:
    """Targets and evaluators that `evaluate` is given run here. All else is done by the server."""

    def __init__(
        self, server: str | None, token: str | None, project: str | None, *, holdouts: bool = True
    ) -> None:
        self._client = Client(Connection(server, token, project), holdouts=holdouts)
        self.done_here: dict[Callable[..., Any], Callable[..., Any]] = {
            Runs.evaluate: self.evaluate,
            Runs.aevaluate: self.aevaluate,
            Runs.on_server: self.on_server,
            Runs.dry_run: self.dry_run,
            Runs.case_ids: self.case_ids,
            Runs.regrade: self.regrade,
            Runs.save: self.save,
            Datasets.export: self._export,
            Datasets.generate: self._generate,
            Judges.consistency: self._consistency,
            Judges.sample: self._sample,
        }
        """Methods that need this machine's code or files, and what stands in for each."""

    def __str__(self) -> str:
        return f"{self._client.connection.project} at {self._client.connection.url}"

    def feature(self, kind: Callable[[Context], Feature]) -> Feature:
        (place,) = (place for place, one in FEATURES.items() if one is kind)
        return cast(Feature, RemoteFeature(self, place))

    @property
    def context(self) -> NoReturn:
        raise BadInput(
            "This works on a workspace's own files, and STEELYARD_URL names a server. Do it on that"
            " machine, or unset STEELYARD_URL."
        )

    def evaluate(self, experiment: Given | None = None, /, **arguments: Any) -> Run | VariantGroup:
        with ExitStack() as held:
            here, pending = self._start(experiment, arguments, held)
            if isinstance(pending, Pending):
                return here.finish(pending)
            try:
                pending.wait()
            except GroupInterrupted:
                raise GroupInterrupted(self._uploaded(here, pending)) from None
            return self._uploaded(here, pending)

    async def aevaluate(
        self, experiment: Given | None = None, /, **arguments: Any
    ) -> Run | VariantGroup:
        with ExitStack() as held:
            here, pending = await asyncio.to_thread(self._start, experiment, arguments, held)
            await pending.execute()
            if isinstance(pending, Pending):
                return await asyncio.to_thread(here.upload, pending.id)
            return await asyncio.to_thread(self._uploaded, here, pending)

    def on_server(self, experiment: Given | None = None, /, **arguments: Any) -> Run | VariantGroup:
        """Have the server's workers run it, and wait for them."""
        progress = arguments.pop("progress", None)
        job = self.feature(Jobs).submit(experiment, **arguments)
        result = self._client.result(job, Run, progress)
        return self._group(result) if isinstance(result, str) else RemoteRun(self._client, result)

    def dry_run(self, experiment: Given | None = None, /, **arguments: Any) -> Any:
        with self._prepared(experiment, arguments) as (here, spec, options, _):
            count = calls_to_come if spec.experiment.variants is None else groups.calls_to_come
            return count(here.location, spec, options)

    def case_ids(self, experiment: Given | None = None, /, **arguments: Any) -> list[str]:
        with self._prepared(experiment, arguments) as (here, spec, options, _):
            return cases_to_come(here.location, spec, options)

    def regrade(
        self, run: Any, experiment: Given | None = None, /, *, fresh: bool = False, **arguments: Any
    ) -> Run:
        """With evaluators given, it is done here. With the run's own, where the run was made."""
        if experiment is None and "evaluators" not in arguments:
            given = {"run": run, "fresh": fresh, **arguments}
            done: Run = self.send(leading_to(Runs.regrade)[0].use_case, given)
            return done
        options, progress, overrides = split(Actor.local(), self._with_baseline(arguments))
        source = self._client.call(Runs.get, run=self._reference(run))
        if experiment is None:
            stored = source.manifest.experiment
            if stored.get("scenario"):  # another's spec brings no code to this machine
                raise BadInput(f"The run {source.run} has a scenario. Name its experiment's file.")
            experiment = {key: stored[key] for key in stored.keys() - {"secrets", RESTRICTED}}
        whole, _ = redecide.completed(experiment, source.experiment, source.manifest.experiment)
        rest = dict(whole) if isinstance(whole, dict) and whole is not experiment else {}
        spec = staging.load(self._client, experiment, rest | overrides)
        with Staging(self._client, spec) as here, ExitStack() as held:
            db = held.enter_context(here.location.connect())
            info = here.fetch(db, source.run)
            options = structs.replace(options, server=here)
            run_plan = starting.regrade(db, spec, info, options, fresh, held)
            pending = Pending(db, options.actor, run_plan, held.pop_all(), progress)
            here.keep()
            return here.finish(pending)

    def save(self, run: Any, path: str | PathLike[str]) -> Any:
        with replacing(Path(path), "run") as file, TemporaryFile() as fetched:
            self._client.call(Transfers.saved, run=self._reference(run), into=fetched)
            with archive.Packed(fetched, "The server's run").checked() as header:
                fetched.seek(0)
                file.writelines(fetched)
        return self._client.call(Results.listed, run=header.id)

    def send(self, use_case: UseCase, arguments: dict[str, Any]) -> Any:
        progress = arguments.pop("progress", None)
        with ExitStack() as held:
            local = Local(held)
            if "target" in use_case.parameters:  # an experiment's keys may be arguments too
                arguments |= local.experiment({k: arguments[k] for k in _PARTS if k in arguments})
            sent = {
                name: self._sent(use_case, use_case.parameters.get(name), value, local)
                for name, value in arguments.items()
            }
            if use_case.function is Jobs.submit:  # so that it keeps its label under a new name
                given, keys = arguments.get("experiment", {}), sent.get("experiment") or {}
                is_file = isinstance(given, str | PathLike)
                origin = Origin.read(Path(given))[1] if is_file else Origin(Path())
                name = str(sent.get("name", keys.get("name", keys.get("use", "experiment"))))
                if where := whereabouts(origin, name, Location.find(), scripts.running()):
                    sent["experiment"] = keys | {SENT_FROM: where}
            result = self._client.call(
                use_case.function, use_case.feature, progress=progress, **sent
            )
        if use_case.returns is Run:
            return RemoteRun(self._client, result, as_judged=arguments.get("as_judged", False))
        return result

    def _sent(
        self, use_case: UseCase, parameter: Parameter | None, value: Any, local: Local
    ) -> Any:
        if parameter is None or value is None:
            return value
        if Run in parameter.options:
            return self._reference(value)
        if Upload in parameter.options:
            takes_a_file = any(shape(route).source for route in leading_to(use_case.function))
            return local.upload(value) if takes_a_file else local.cases(value)
        if parameter.name == "experiment" and parameter.names_a_file:
            return local.experiment(value)
        if not (isinstance(value, str | PathLike) and parameter.names_a_file):
            return value
        readers: dict[str, Callable[[Any], Any]] = {
            "labels": local.labels,
            "policy": local.policy,
            "buckets": lambda path: Origin.read(Path(path))[0].get("buckets"),
            "evaluators": lambda path: local.experiment(path, {"dataset": [], "target": {}}),
        }
        return readers[parameter.name](value) if parameter.name in readers else local.spec(value)

    def _reference(self, run: Any) -> str:
        """A saved run's file is this machine's, so the server is sent it first."""
        name = run.id if isinstance(run, Run) else os.fspath(run)
        if name == references.LATEST or not os.path.isfile(name):  # noqa: PTH113
            return name
        try:
            self._client.call(Results.listed, run=name)
            return name
        except NotFound:
            pass
        with Path(name).open("rb") as file, archive.Packed(file, name).checked() as header:
            try:
                return str(self._client.call(Results.listed, run=header.id).run)
            except NotFound:
                return str(self._client.call(Transfers.upload, file=file).run)

    def _with_baseline(self, arguments: Mapping[str, Any]) -> Any:
        given = arguments.get("baseline")
        return {**arguments, "baseline": None if given is None else self._reference(given)}

    @contextmanager
    def _prepared(
        self, experiment: Given | None, arguments: Mapping[str, Any]
    ) -> Iterator[tuple[Staging, Spec, starting.Options, Progress | None]]:
        options, progress, overrides = split(Actor.local(), self._with_baseline(arguments))
        spec = staging.load(self._client, experiment, overrides)
        with Staging(self._client, spec, resume=options.resume) as here:
            here.fetch_datasets()
            if spec.experiment.variants is not None:
                groups.require_ungated(options)
                if options.resume:
                    here.fetch_unfinished_variants()
                yield here, spec, options, progress
                return
            if options.resume:
                here.fetch_unfinished()
            yield here, spec, structs.replace(options, server=here), progress

    def _start(
        self, experiment: Given | None, arguments: Mapping[str, Any], held: ExitStack
    ) -> tuple[Staging, Pending | PendingGroup]:
        here, spec, options, progress = held.enter_context(self._prepared(experiment, arguments))
        pending = (
            Pending.start(here.location, spec, options, progress)
            if spec.experiment.variants is None
            else PendingGroup(Context(here.location, options.actor), spec, options, progress)
        )
        here.keep()
        return here, pending

    def _uploaded(self, here: Staging, pending: PendingGroup) -> VariantGroup:
        here.upload_all(pending.runs)
        return self._group(pending.id)

    def _group(self, id: str) -> VariantGroup:
        return VariantGroup(id, self.feature(Variants), self.feature(Runs).get)

    def _export(self, reference: str, path: str | PathLike[str], format: str | None = None) -> None:
        with ExitStack() as held:
            export(Local(held).nowhere(), self.feature(Datasets), reference, Path(path), format)

    def _generate(self, *given: Any, **named: Any) -> Generated:
        """The documents and the model's key are here. The server gets the questions."""
        with ExitStack() as held:
            here = Context(Local(held).nowhere(), Actor.local())
            return generate(here, self.feature(Datasets), self.feature(Candidates), *given, **named)

    def _sample(self, run: Any, out: str | PathLike[str] | None = None, size: int = SAMPLE) -> Any:
        if out is not None and Path(out).exists():
            raise BadInput(f"{out} exists, and may hold people's labels. Name a new file.")
        drawn = self._client.call(Judges.sample, run=self._reference(run), size=size)
        if out is None:
            return drawn
        with ExitStack() as held:
            write(Local(held).nowhere(), drawn.rows, Path(out), None)
        return structs.replace(drawn, file=os.fspath(out), rows=None)

    def _consistency(
        self,
        experiment: Given,
        dataset: Any = None,
        trials: int | None = None,
        repeats: int = consistency.REPEATS,
        **arguments: Any,
    ) -> consistency.Steadiness:
        """Its target and judges run here, as those of any run do."""
        spec = staging.load(self._client, experiment, {})
        keys = consistency.overrides(spec, trials, repeats)
        if dataset is not None:
            keys["dataset"] = consistency.in_place_of(spec, dataset)
        run = cast(Run, self.evaluate(experiment, **keys, **arguments))
        return consistency.summarize(run, repeats)


def _bound(use_case: UseCase, given: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
    """By name, and without those that are as they would be anyway."""
    signature = inspect.signature(use_case.function)
    arguments: dict[str, Any] = {}
    for name, value in list(signature.bind(None, *given, **named).arguments.items())[1:]:
        spread = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        arguments |= value if spread else {name: value}

    def is_usual(name: str, value: Any) -> bool:
        one = use_case.parameters.get(name)
        return one is not None and type(value) is type(one.default) and value == one.default

    return {name: value for name, value in arguments.items() if not is_usual(name, value)}
