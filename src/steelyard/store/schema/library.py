"""Stored targets, evaluators, experiments, policies and templates."""

TABLES = """
CREATE TABLE library (
    key {key},
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    latest INTEGER NOT NULL,
    archived SMALLINT NOT NULL,
    UNIQUE (kind, name)
);

-- Only ever added to.
CREATE TABLE library_versions (
    item BIGINT NOT NULL REFERENCES library,
    version INTEGER NOT NULL,
    body {bytes} NOT NULL,
    PRIMARY KEY (item, version)
);
"""
