"""The tables. Once a format is released its script never changes; a new one is appended.

`{key}` and `{bytes}` are the two types that the databases spell differently. Bodies are JSON.
Statements end in a semicolon, which may stand nowhere else.
"""

from steelyard.store.schema import (
    accounts,
    calibration,
    datasets,
    exchange,
    insights,
    issues,
    jobs,
    library,
    online,
    operations,
    pushes,
    results,
    reviews,
    rubrics,
    runs,
    triggers,
)

_TOPICS = (
    runs,
    datasets,
    calibration,
    issues,
    insights,
    reviews,
    rubrics,
    accounts,
    jobs,
    library,
    triggers,
    pushes,
    exchange,
    operations,
    results,
    online,
)
_FORMATS = "CREATE TABLE formats (version INTEGER NOT NULL);"

MIGRATIONS = (_FORMATS + "".join(getattr(topic, "TABLES", "") for topic in _TOPICS),)
"""Of each project."""
TEAM_MIGRATIONS = (_FORMATS + "".join(getattr(topic, "TEAM_TABLES", "") for topic in _TOPICS),)
