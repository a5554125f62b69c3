"""Proposed amendments to rubrics and proposed failure classes. Both tables are only added to."""

TABLES = """
-- kind is amendment or class. snapshot holds the cases that the body quotes.
CREATE TABLE improvements (
    key {key},
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    experiment TEXT NOT NULL,
    snapshot TEXT NOT NULL,
    body {bytes} NOT NULL
);

-- A person's approval or rejection. There is one at the most.
CREATE TABLE improvement_rulings (
    improvement TEXT PRIMARY KEY REFERENCES improvements (id),
    body {bytes} NOT NULL
);
"""
