"""A decided run, as the Python API hands it out."""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any, Literal, TextIO

import msgspec
from msgspec import Struct, structs

from steelyard.analysis.report import Report, StepComparison
from steelyard.analysis.results import CaseResult
from steelyard.core.errors import NotFound, closest
from steelyard.core.records import Decision, Manifest, Variant
from steelyard.core.views import CaseView
from steelyard.engine.issues.attachments import of_run
from steelyard.engine.views import Viewer
from steelyard.service.access.visibility import Visibility
from steelyard.store.datasets.cases import all_heads
from steelyard.store.db.database import Location
from steelyard.store.issues.issues import TrackedIssue
from steelyard.store.runs import attachments, runs

Format = Literal["json", "markdown", "junit", "html"]
Choice = Callable[[Viewer], Sequence[CaseResult]]
EXIT_CODES: dict[Decision, int] = {"PASS": 0, "BLOCK": 1, "REVIEW": 3, "INVALID": 4}


class Listed(Struct, frozen=True, kw_only=True):
    """A run in a list. `decision` is None for one that is going, or was killed."""

    run: str
    experiment: str
    label: str | None
    created: str
    baseline: str | None
    approved: bool
    decision: Decision | None = None
    scope: str | None = None
    passed: int | None = None
    total: int | None = None
    score: float | None = None
    scored: int | None = None
    """The cases that `score` is the mean of."""
    exception_to: Decision | None = None
    """What the decision is without its release exception."""
    pruned: bool = False
    """Retention has removed its outputs, judgments and files."""
    regraded_from: str | None = None
    """The run whose outputs this one graded again."""
    variant: Variant | None = None
    """Its place in a group of variants, which were compared with one another and not gated."""
    version: str | None = None
    """The version that its target declares, or else that of its stored experiment, as in "@3"."""

    @property
    def shown_as(self) -> str:
        """What a list shows. A variant was not gated, and so is neither PASS nor BLOCK there."""
        ranked = self.variant and self.decision not in (None, "INVALID")
        return "variant" if ranked else self.decision or "unfinished"

    @classmethod
    def of(cls, info: runs.RunInfo) -> "Listed":
        fields = structs.asdict(info) | (structs.asdict(info.brief) if info.brief else {})
        if info.excepted:
            fields |= {"decision": "PASS", "exception_to": fields["decision"]}
        return msgspec.convert({"run": info.id, **fields}, cls)


class Event(Struct, frozen=True):
    """One entry in a run's history. None is ever changed or removed."""

    created: str
    kind: Literal["ended", "decided again", "settled", "exception", "approved"]
    decision: Decision | None
    note: str
    baseline: str | None = None

    @classmethod
    def of(
        cls, when: str, own: bool, brief: runs.Brief, note: str, visibility: Visibility
    ) -> "Event":
        if not (revision := brief.revision):
            return cls(
                when, "ended" if own else "decided again", brief.decision, note, brief.baseline
            )
        if revision.kind == "exception":
            note = (
                f"by {revision.by}, owned by {revision.owner}: {visibility.words(revision.reason)}"
            )
        elif revision.reason:
            note = f"{note}. {revision.reason}"
        return cls(when, revision.kind, brief.decision, note, brief.baseline)


class Run:
    """`report` has the figures. The cases stay in the workspace until they are asked for."""

    def __init__(
        self,
        location: Location,
        report: Report,
        positions: Sequence[int] | None,
        visibility: Visibility,
    ) -> None:
        self._location, self._positions, self._visibility = location, positions, visibility
        self._whole, self._report = report, visibility.report(report)

    @cached_property
    def report(self) -> Report:
        """For a holdout that is closed to the actor, only totals, slices and the decision."""
        named = [one.id for one in self._report.highlights]
        if against := self._report.comparison:
            named += [*against.critical_regressions, *against.new, *against.changed, *against.gone]
            causes = against.steps.causes if against.steps else ()
            named += [id for cause in causes for id in cause.cases]
        if regrade := self._report.regrade:
            named += [*regrade.now_failing, *regrade.now_passing]
        if named and not (self._visibility.closed or self._visibility.blind):
            self._show("the report", list(dict.fromkeys(named)))
        return self._report

    @property
    def id(self) -> str:
        return self._report.run

    @property
    def decision(self) -> Decision:
        return self._report.decision

    @property
    def steps(self) -> StepComparison | None:
        """The step behind its regressions, without the cases that show it: `report` has those."""
        if not (found := self._report.steps):
            return None
        causes = [structs.replace(one, cases=[], example=None) for one in found.causes]
        return structs.replace(found, causes=causes)

    @property
    def manifest(self) -> Manifest:
        return self._report.manifest

    @property
    def reasons(self) -> list[str]:
        return self.report.reasons

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.decision]

    def __bool__(self) -> bool:
        """True only for PASS, so that `assert evaluate(...)` is a gate."""
        return self.decision == "PASS"

    def __repr__(self) -> str:
        return f"<Run {self.id} {self.decision}: {self.reasons[0]}>"

    def __str__(self) -> str:
        from steelyard.reports import terminal

        return terminal.render(self.report)

    def _repr_html_(self) -> str:
        from steelyard.reports import html

        return html.for_notebook(self.report, self._shown(html.NOTEBOOK_CASES), self._media)

    def to_pandas(self, *, trials: bool = False) -> Any:
        """A pandas `DataFrame` with a row for each case, or with `trials` for each trial.

        A case's `output` and reasons are those of its worst trial, and its scores, `cost` and
        `latency` are means over its trials. What is unknown or was not scored is missing, never 0.
        With a baseline, `change` and the `baseline_` columns give the other side.
        """
        from steelyard.reports import frames

        return frames.data_frame(frames.rows(self.report, self.cases(), trials=trials))

    def cases(self, *, most_of_a_kind: int | None = None) -> Iterator[CaseView]:
        """Every case with its trials and judgments, streamed, in the dataset's order.

        With `most_of_a_kind`, the most pressing come first, and only so many of each kind.
        """
        self._visibility.require("see its cases")
        self._visibility.require_unblinded()  # at once, and not at the first case
        if most_of_a_kind:
            return cases_chosen(self, lambda viewer: viewer.pressing_first(most_of_a_kind))
        return cases_chosen(self, lambda viewer: viewer.results)

    def as_judged(self) -> "Run":
        """For measuring the evaluators: its cases have their grades, and none of people's."""
        report = structs.replace(
            self._whole, manifest=structs.replace(self._whole.manifest, reviews=None)
        )
        return Run(self._location, report, self._positions, self._visibility)

    def issues(self) -> list[TrackedIssue]:
        """What evaluators and miners found to fix, worst first, with its status as of now."""
        self._visibility.require("see its issues")
        with self._location.connect() as db:
            every = of_run(db, runs.get(db, self.id))
        issues = self._visibility.masked(
            [one for one in every if one.case not in self._visibility.blind]
        )
        self._show("the issues", sorted({issue.case for issue in issues} - {""}))
        return issues

    def files(self) -> Iterator[tuple[str, str]]:
        """The name and text of each report that the scenario or an evaluator wrote."""
        self._show("the files", None if self._whole.files else ())
        return (
            (name, self._visibility.masked(body.decode())) for name, body in self._attached("file")
        )

    def case(self, id: str) -> CaseView:
        """One case with its trials and judgments."""
        self._visibility.require("see its cases")
        with self._location.connect() as db:
            if not (viewer := Viewer.of_case(db, self._whole, id, self._positions)):
                run = runs.load(db, runs.get(db, self.id))
                some = [run.members[at] for at in (self._positions or run.positions)[:10_000]]
                ids = [head.id for head in all_heads(db, some)]
                raise NotFound(f'The run has no case "{id}". {closest(id, ids)}')
            self._show("a case", [id])
            return self._visibility.masked(next(viewer.views(viewer.results)))

    def write(self, format: Format, file: TextIO) -> None:
        """The report as JSON, Markdown, JUnit XML or one HTML page."""
        if format == "json":
            file.write(msgspec.json.format(msgspec.json.encode(self.report).decode()) + "\n")
        elif format == "html":
            from steelyard.reports import html

            html.write(self.report, self._shown(html.GROUP_CASES), file, self._media)
        else:
            import_module(f"steelyard.reports.{format}").write(self.report, self._shown(None), file)

    def _media(self, reference: str) -> bytes | None:
        from steelyard.service.datasets import media

        with self._location.connect() as db:
            return media.find(db, reference, self._visibility.opens)

    def _shown(self, most_of_a_kind: int | None) -> Iterator[CaseView]:
        withheld = self._visibility.closed or self._visibility.blind
        return iter(()) if withheld else self.cases(most_of_a_kind=most_of_a_kind)

    def _show(self, what: str, ids: Sequence[str] | None) -> None:
        self._visibility.require_unblinded(ids)
        if self._visibility.counts:
            with self._location.connect() as db:
                self._visibility.show(db, f"{what} of the run {self.id}", ids)

    def _cases(self, choose: Choice) -> Iterator[CaseView]:
        with self._location.connect() as db:
            viewer = Viewer.of_report(db, self._whole, self._positions)
            chosen = choose(viewer)
            if self._visibility.counts or self._visibility.blind:
                some = len(chosen) < self._report.manifest.dataset.cases
                self._show("the cases", [one.id for one in chosen] if some else None)
            yield from map(self._visibility.masked, viewer.views(chosen))

    def _attached(self, kind: attachments.Kind) -> Iterator[tuple[str, bytes]]:
        with self._location.connect() as db:
            yield from attachments.read(db, runs.get(db, self.id), kind)


def unblinded(run: Run) -> Run:
    """See `Visibility.unblinded`."""
    return Run(run._location, run._whole, run._positions, run._visibility.unblinded())


def unmasked(run: Run) -> Run:
    """See `Visibility.unmasked`."""
    return Run(run._location, run._whole, run._positions, run._visibility.unmasked())


def cases_chosen(run: Run, choose: Choice) -> Iterator[CaseView]:
    """Some cases of a run in this workspace. The others' texts are not read."""
    run._visibility.require("see its cases")  # at once, and not at the first case
    return run._cases(choose)


def cases_called(run: Run, ids: Container[str]) -> Iterator[CaseView]:
    """Those that it has of these, in the dataset's order."""
    return cases_chosen(run, lambda viewer: [one for one in viewer.results if one.id in ids])
