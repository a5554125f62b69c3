"""Times on a page, all in the reader's time zone. The browser names it in a cookie."""

from datetime import UTC, datetime, tzinfo
from typing import Literal
from urllib.parse import unquote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

COOKIE = "steelyard_zone"
Part = Literal["second", "minute", "day", "clock"]


def zone_of(cookie: str) -> tzinfo:
    """UTC until the browser has named a zone that is known here."""
    try:
        return ZoneInfo(unquote(cookie))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return UTC


def moment(when: str | datetime) -> datetime:
    found = datetime.fromisoformat(when) if isinstance(when, str) else when
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def local(zone: tzinfo, when: str | datetime, part: Part = "minute") -> str:
    """Such as "Jan 4, 09:30". The year shows unless it is this one."""
    at = moment(when).astimezone(zone)
    day = f"{at:%b} {at.day}" + (f", {at.year}" if at.year != datetime.now(zone).year else "")
    return {
        "second": f"{day}, {at:%H:%M:%S}",
        "minute": f"{day}, {at:%H:%M}",
        "day": day,
        "clock": f"{at:%H:%M}",
    }[part]
