"""How the whole server is doing."""

from steelyard.store.database import Location


def check(location: Location) -> None:
    """Raises `StoreError` unless the databases answer. Connecting reads their format."""
    for one in (location, location.team):
        one.connect().close()
