"""A run between its checks and the store."""

from collections.abc import Sequence

from msgspec import Struct

from steelyard.core.records import Manifest
from steelyard.engine.prepared import PreparedExperiment
from steelyard.service.access.visibility import Visibility


class Draft(Struct, frozen=True):
    """A run that has passed every check, and is not yet in the store."""

    prepared: PreparedExperiment
    manifest: Manifest
    positions: Sequence[int] | None
    notes: list[str]
    visibility: Visibility
    datasets: Sequence[int] = ()
    """The keys of the stored ones that it binds."""
