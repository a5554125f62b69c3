"""Reading an experiment's cases, each checked against the plugins before anything is stored."""

import random
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from steelyard.core.errors import BadInput, closest
from steelyard.core.hints import Hint, hint
from steelyard.core.lines import Lines
from steelyard.core.plugins import Evaluator, Recording, Source
from steelyard.core.values import Case, derived_id, excerpt
from steelyard.engine.host import RunHost
from steelyard.engine.media import case_may_hold
from steelyard.spec.origin import Origin, Steps
from steelyard.spec.parts import Part
from steelyard.store.datasets.cases import Head, Snapshot, case_body, decode_case

_LINE_BITS = 40


class Selection(Struct, frozen=True, kw_only=True):
    """A subset of the dataset. A run on one is a smoke run."""

    cases: tuple[str, ...] = ()
    slices: tuple[str, ...] = ()
    limit: int | None = None
    """The first so many."""
    sample: int | None = None
    """So many at random, by the run's seed."""


class Inspection:
    """Shows each case to the plugins, and notes the slices that a policy may name."""

    def __init__(self, origin: Origin, parts: Sequence[Part[Any]], group_by: str | None) -> None:
        self._origin, self._parts, self._group_by = origin, parts, group_by
        self._checks = [(p.plugin.check, p) for p in parts if p.plugin.checks_cases()]
        self._checks += [
            (partial(_check_recorded, one.plugin, part.plugin), part)
            for one in parts
            if isinstance(one.plugin, Recording)
            for part in parts
            if isinstance(part.plugin, Evaluator)
            and type(part.plugin).check_output is not Evaluator.check_output
        ]
        self.slices: set[str] = set()
        self.checking = bool(self._checks or group_by)
        """If not, a case need be seen only for a new slice."""
        self._complainant: Steps = ("dataset",)

    def cases_of(self, source: Part[Source]) -> Iterator[tuple[int, Case]]:
        """A complaint about an option gets the experiment's line; any other has its own place."""
        try:
            yield from source.plugin.cases()
        except BadInput as error:
            if not error.option:
                raise
            steps = (*source.steps, *error.option)
            raise self._origin.error(steps, error.message, error.hint) from None

    def see(self, case: Case) -> None:
        for check, part in self._checks:
            try:
                check(case)
            except BadInput as error:
                steps = (*part.steps, *error.option)
                raise self._unfit(
                    steps, f'in the case "{case.id}", {error.message}', error.hint
                ) from None
        if type(case.slice) is str:
            self.slices.add(case.slice)
        elif case.slice:
            self.slices.update(case.slice)
        if self._group_by and self._group_by not in case.metadata:
            near = closest(self._group_by, case.metadata)
            message = f'the case "{case.id}" has no column "{self._group_by}". {near}'
            raise self._unfit(("group_by",), message)

    def finish(self) -> list[str]:
        notes: list[str] = []
        for part in self._parts:
            try:
                notes += part.plugin.ready()
            except BadInput as error:
                raise self._unfit((*part.steps, *error.option), str(error)) from None
        return notes

    def complaint(self, message: str) -> BadInput:
        """Other words for the last refusal, at the part of the experiment that made it."""
        return self._origin.error(self._complainant, message)

    def _unfit(self, steps: Steps, message: str, hint: Hint | None = None) -> BadInput:
        self._complainant = steps
        return self._origin.error(steps, message, hint)


def _check_recorded(recording: Recording, evaluator: Evaluator, case: Case) -> None:
    for output in recording.outputs(case):
        if not output.fault:
            evaluator.check_output(case, output)


def read(
    sources: Sequence[Part[Source]], snapshot: Snapshot, inspection: Inspection, host: RunHost
) -> Collection[int]:
    """Returns the line of each case, where there is one source."""
    seen: dict[str, int] = {}  # one number for the source and the line, to keep a million small
    secrets, snapshot.spool = host.secrets, host.media.spool
    scrub, see, add = secrets.scrub_json, inspection.see, snapshot.add
    checking, slices = inspection.checking, inspection.slices
    for number, part in enumerate(sources):
        before, source = snapshot.size, part.plugin
        base, repeats = number << _LINE_BITS, Lines()
        for line, case in inspection.cases_of(part):
            if case.id in seen:
                if not repeats:
                    which, first = divmod(seen[case.id], 1 << _LINE_BITS)
                    clash = case, sources[which].plugin.place(first), which == number
                repeats.add(line)
                if repeats.are_enough():
                    break
                continue
            seen[case.id] = base + line
            body, stored = case_body(case), case
            if may_hold := case_may_hold(body):
                stored = case = host.media.out_of_case(case, source, line)
                body = case_body(case)
            if (clean := scrub(body)) is not body:
                case, stored, body = decode_case(secrets.restore(clean)), decode_case(clean), clean
            try:
                if checking or type(case.slice) is not str or case.slice not in slices:
                    see(case)
            except BadInput as error:
                message = f"{error.message} The case is at {source.place(line)}."
                raise BadInput(message, hint=error.hint) from None
            add(stored, body, may_hold)
        if repeats:
            raise _repeated(source, repeats, *clash).edited(secrets.scrub)
        if snapshot.size == before:
            raise BadInput(f"{source.place(1)}: there are no cases, so there is nothing to judge.")
    return seen.values()


def _repeated(
    source: Source, lines: Lines, case: Case, earlier: str, same_source: bool
) -> BadInput:
    """`case` is the first repeat, and `earlier` the place of what it repeats."""
    where, many = source.place(lines.first), len(lines) > 1
    if case.id != derived_id(case.input, case.context):
        every = f" In all, {lines} repeat an id." * many
        return BadInput(
            f'{where}: the id "{case.id}" is also that of {earlier}.{every} Give each case its own'
            " id."
        )
    every = f" In all, {lines} repeat an earlier question." * many
    return BadInput(
        f"{where}: the question {excerpt(case.input, 60)} repeats that of {earlier}.{every} To keep"
        " them all, give each an id, or add the column that tells them apart to the input.",
        hint=hint("skip_repeated") if same_source and hasattr(source, "skip") else None,
    )


def select(
    selection: Selection, heads: Iterable[Head], slices: Collection[str], size: int, seed: int
) -> list[int] | None:
    """The chosen positions, or None where that is all of them."""
    if selection == Selection():
        return None
    for name in selection.slices:
        if name not in slices:
            raise BadInput(f'No slice is called "{name}". {closest(name, slices)}')
    ids, wanted = set(selection.cases), set(selection.slices)
    chosen: list[int] = []
    others: list[str] = []
    missing = set(ids)
    for position, head in enumerate(heads):
        missing.discard(head.id)
        if not (ids or wanted) or head.id in ids or wanted.intersection(head.slices):
            chosen.append(position)
        elif len(others) < 10_000:
            others.append(head.id)
    for name in sorted(missing):
        raise BadInput(f'No case has the id "{name}". {closest(name, others)}')
    for count in (selection.sample, selection.limit):
        if count is not None and count < 1:
            raise BadInput(f"A limit or sample of {count} selects no case.")
    if selection.sample is not None and selection.sample < len(chosen):
        chosen = sorted(random.Random(seed).sample(chosen, selection.sample))
    chosen = chosen[: selection.limit]
    return None if len(chosen) == size else chosen
