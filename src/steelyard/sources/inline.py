"""Cases written in the experiment, or given from Python."""

from collections.abc import Iterator
from typing import Any

from steelyard.core.plugins import Source
from steelyard.core.values import Case
from steelyard.sources.cases import to_case


class Inline(Source):
    rows: list[Any]
    columns: dict[str, str] = {}

    def cases(self) -> Iterator[tuple[int, Case]]:
        for line, row in enumerate(self.rows, 1):
            yield (
                line,
                row if isinstance(row, Case) else to_case(row, self.columns, self.place(line)),
            )

    def place(self, line: int) -> str:
        return f"row {line}"
