"""What a function's process tells its run between answers. A file keeps it through a crash."""

import os
from tempfile import TemporaryFile
from weakref import finalize

import msgspec

_decode = msgspec.json.Decoder(tuple[int, list[str]]).decode


def write_note(file: int, function: int, note: list[str]) -> None:
    """It takes the place of the function's last one."""
    os.write(file, msgspec.json.encode((function, note)) + b"\n")


class Notes:
    def __init__(self) -> None:
        with TemporaryFile("ab+") as file:
            self.file = os.dup(file.fileno())
        self._close = finalize(self, os.close, self.file)
        self._read, self._latest = 0, dict[int, list[str]]()

    def of(self, function: int) -> list[str]:
        self._catch_up()
        return self._latest.get(function, [])

    def close(self) -> None:
        """They can still be read."""
        self._catch_up()
        self._close()

    def _catch_up(self) -> None:
        if self._close.alive and (size := os.fstat(self.file).st_size - self._read):
            *lines, _ = os.pread(self.file, size, self._read).split(b"\n")
            self._read += sum(len(line) + 1 for line in lines)
            self._latest.update(map(_decode, lines))
