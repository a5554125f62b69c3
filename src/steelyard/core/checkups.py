"""What `steelyard doctor` asks of a checkup, and what it hears back."""

from collections.abc import AsyncIterator, Callable, Sequence
from typing import Literal

from msgspec import Struct

from steelyard.core.plugins import Host, Plugin


class Diagnosis(Struct, frozen=True):
    subject: str
    state: Literal["works", "absent", "fails"]
    """What is absent is needed only by some experiments."""
    note: str


Checkup = Callable[[Host, Sequence[Plugin]], AsyncIterator[Diagnosis]]
"""It is given the prepared plugins of the experiment in question, if there is one."""
