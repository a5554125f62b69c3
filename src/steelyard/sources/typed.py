"""The values of typed columns, from Parquet or a database, that JSON has no type for."""

import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID


def textual(value: Any) -> Any:
    """Times, exact decimals and a map's keys become text."""
    if isinstance(value, dict):
        return {str(key): textual(item) for key, item in value.items()}
    if isinstance(value, list):
        return [textual(item) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(value) if isinstance(value, Decimal | UUID | datetime.timedelta) else value
