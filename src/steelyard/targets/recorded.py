"""Outputs that an application gave earlier."""

import gzip
from collections.abc import Sequence
from typing import Any

import msgspec

from steelyard.core.plugins import Host, Recording
from steelyard.core.values import Case, Output, digest


class Recorded(Recording):
    field: str = "output"
    path: str | None = None
    where: dict[str, Any] = {}

    def prepare(self, host: Host) -> None:
        self._outputs: dict[str, list[Output]] = {}
        self._hash = 0
        if self.path:
            opener = gzip.open if self.path.endswith(".gz") else open
            with opener(host.folder / self.path, "rb") as file:
                for row in map(msgspec.json.decode, file):
                    if all(row.get(key) == value for key, value in self.where.items()):
                        self._outputs.setdefault(str(row["id"]), []).append(Output(row[self.field]))

    def check(self, case: Case) -> None:
        self._hash ^= int(digest((case.id, self.outputs(case))), 16)

    def fingerprint(self) -> Any:
        return f"{self._hash:x}"

    def outputs(self, case: Case) -> Sequence[Output]:
        if self.path:
            return self._outputs.get(case.id, ())
        value = case.metadata.get(self.field)
        return () if value is None else (Output(value),)

    def trials(self) -> tuple[int, int] | None:
        counts = [len(outputs) for outputs in self._outputs.values()]
        return (min(counts), max(counts)) if counts else None
