"""Cron lines in a time zone, read by the library that the scheduler reads them with."""

from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from croniter import croniter

from steelyard.core.errors import BadInput, closest
from steelyard.core.records import timestamp
from steelyard.core.values import excerpt
from steelyard.service.access.actors import Actor

timezones = cache(lambda: sorted(available_timezones() - {"localtime", "Factory"}))
_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}


def now() -> datetime:
    return datetime.now(UTC)


def checked(actor: Actor, cron: str, timezone: str) -> str:
    """The line in its one spelling."""
    if timezone not in timezones():
        raise BadInput(
            f"No time zone is called {excerpt(timezone)}. {closest(timezone[:60], timezones())}"
        )
    fields = _NAMED.get(cron.strip(), cron).split()
    if len(fields) == 6:
        actor.require_trust("schedule by the second")
    line = " ".join(fields)
    # R and H would give each worker another time.
    plain = len(line) <= 200 and line.isascii() and not any(f[0] in "RrHh" for f in fields)
    try:
        if not (plain and len(fields) in (5, 6)):
            raise ValueError
        following(line, timezone, now())
    except (ValueError, KeyError, IndexError):
        raise BadInput(
            f"{excerpt(cron)} is not a cron expression that ever comes due. Give minute, hour,"
            ' day, month and weekday, as in "30 2 * * 1-5" for 02:30 on weekdays.'
        ) from None
    return line


def following(cron: str, timezone: str, after: datetime) -> str:
    """The next time, in UTC. One that a clock change skips is the first moment after the gap.

    When the clocks go back, a set hour counts only the first time; `*` for the hour counts both.
    """
    zone, hours = ZoneInfo(timezone), cron.split()[-4]
    times = croniter(cron, after.astimezone(zone), second_at_beginning=True)
    while True:
        moment: datetime = times.get_next(datetime).astimezone(UTC)
        if moment > after and (hours == "*" or not moment.astimezone(zone).fold):
            return timestamp(moment)
