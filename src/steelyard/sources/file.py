"""Cases from a file."""

import gzip
from collections.abc import Iterator

import msgspec

from steelyard.core.errors import BadInput
from steelyard.core.plugins import Host, Source
from steelyard.core.values import Case
from steelyard.sources.cases import to_case


class File(Source):
    path: str
    columns: dict[str, str] = {}

    def prepare(self, host: Host) -> None:
        self._path = host.folder / self.path
        if not self._path.is_file():
            raise BadInput(f"there is no file {self.path}.", "path")

    def cases(self) -> Iterator[tuple[int, Case]]:
        with (gzip.open if self.path.endswith(".gz") else open)(self._path, "rb") as file:
            for line, text in enumerate(file, 1):
                if text.strip():
                    try:
                        row = msgspec.json.decode(text)
                    except msgspec.DecodeError as error:
                        raise BadInput(f"{self.place(line)}: {error}") from None
                    yield line, to_case(row, self.columns, self.place(line))

    def place(self, line: int) -> str:
        return f"{self.path}:{line}"
