"""Who is told how far the work has got."""

from typing import Protocol


class Progress(Protocol):
    def begin(self, what: str, cases: int) -> None: ...

    def advance(self) -> None: ...


class Silent:
    def begin(self, what: str, cases: int) -> None:
        pass

    def advance(self) -> None:
        pass
