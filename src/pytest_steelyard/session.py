"""One experiment's one run in a session, however many processes share its tests."""

from collections.abc import Callable
from contextvars import copy_context
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock
from msgspec import Struct

from steelyard.core.errors import BadInput, StoreError
from steelyard.core.records import Decision
from steelyard.core.values import digest
from steelyard.core.views import CaseView
from steelyard.engine.scripts import COLLECTED, Script
from steelyard.reports import terminal
from steelyard.reports.phrases import visible
from steelyard.service.access.ci_logs import without_case_text
from steelyard.service.runs.run import Run
from steelyard.workspace import Workspace


class Result(Struct, frozen=True, kw_only=True):
    decision: Decision = "INVALID"
    headline: str = ""
    report: str = ""
    cases: dict[str, tuple[str, str]] = {}
    """The outcome of each, and why."""
    refusal: str = ""


class SharedRun:
    def __init__(
        self,
        given: Any,
        keys: dict[str, Any],
        script: Script,
        folder: Path,
        name: object,
        *,
        hide_cases: bool,
    ) -> None:
        self._given, self._keys, self._hide_cases = given, keys, hide_cases
        self._script, self._folder, self._name = script, folder, name
        self._workspace = Workspace()  # now, since a test may change the folder or the environment
        self._ids: list[str] = []
        self._result: Result | None = None

    def ids(self) -> list[str]:
        self._ids = list(self._call(self._workspace.case_ids))
        return self._ids

    def _call(self, method: Callable[..., Any]) -> Any:
        context = copy_context()
        context.run(COLLECTED.set, self._script)
        return context.run(method, self._given, **self._keys)

    def choose(self, ids: list[str]) -> None:
        if set(ids) != set(self._ids):
            kept = {k: v for k, v in self._keys.items() if k not in ("slices", "limit", "sample")}
            self._keys = kept | {"cases": ids}
            # pytest may collect one file twice, each time with other cases.
            self._name = [self._name, sorted(ids)]

    def mark(self, suffix: str, text: str = "") -> None:
        self._file.with_suffix(suffix).write_text(text, "utf-8")

    @property
    def _file(self) -> Path:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        return self._folder / digest(self._name)

    def result(self) -> Result:
        if self._result is None:
            with FileLock(f"{self._file}.lock"):
                if not self._file.exists():
                    # A crash must not have each further test pay for the run again.
                    self._keep(Result(refusal="The run crashed, or was interrupted."))
                    self._keep(self._run())
                self._result = msgspec.json.decode(self._file.read_bytes(), type=Result)
        return self._result

    def _keep(self, result: Result) -> None:
        self._file.write_bytes(msgspec.json.encode(result))

    def _run(self) -> Result:
        try:
            run = self._call(self._workspace.evaluate)
        except (BadInput, StoreError) as error:
            return Result(refusal=str(error))
        report = without_case_text(run.report) if self._hide_cases else run.report
        smoke = " (a smoke run)" if report.scope == "smoke" else ""
        return Result(
            decision=run.decision,
            headline=visible(f"{run.decision}{smoke}: {report.experiment}, run {run.id}"),
            report=terminal.render(report),
            cases={one.id: (one.outcome, self._why(run, one)) for one in self._cases(run)},
        )

    def _cases(self, run: Run) -> Any:
        return run.cases() if self._ids else ()

    def _why(self, run: Run, case: CaseView) -> str:
        if case.outcome == "pass":
            return ""
        where = f"`steelyard show {run.id} --case ID` says why"
        why = where if self._hide_cases else visible(case.reason or "")
        return f"{case.failure}: {why}" if case.failure else why
