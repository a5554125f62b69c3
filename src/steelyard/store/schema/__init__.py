"""The tables. Once a format is released its script never changes; a new one is appended.

`{key}` and `{bytes}` are the two types that the databases spell differently. Bodies are JSON.
Statements end in a semicolon, which may stand nowhere else.
"""

from steelyard.store.schema import calibration, datasets, insights, issues, reviews, rubrics, runs

MIGRATIONS = (
    runs.TABLES
    + datasets.TABLES
    + calibration.TABLES
    + issues.TABLES
    + insights.TABLES
    + reviews.TABLES
    + rubrics.TABLES,
)
