"""Tracked issues, what miners found, and the rules that come of accepted issues."""

TABLES = """
-- Where each issue stands now. miner is empty for one that an evaluator found.
-- age is the key of the run with the newest outputs that have shown it, or shown it fixed.
CREATE TABLE issues (
    key {key},
    id TEXT NOT NULL UNIQUE,
    experiment TEXT NOT NULL,
    miner TEXT NOT NULL,
    severity SMALLINT NOT NULL,
    fixed SMALLINT NOT NULL,
    age BIGINT NOT NULL,
    snapshot TEXT,
    body {bytes} NOT NULL,
    disposition TEXT NOT NULL DEFAULT 'pending',
    review {bytes}
);
CREATE INDEX issues_by_experiment ON issues (experiment, miner, fixed);

-- The tables from here on are only ever added to. about is the id of an issue or of a rule.
CREATE TABLE issue_events (key {key}, about TEXT NOT NULL, body {bytes} NOT NULL);
CREATE INDEX issue_events_by_subject ON issue_events (about, key);

CREATE TABLE minings (key {key}, run BIGINT REFERENCES runs, body {bytes} NOT NULL);
CREATE INDEX minings_by_run ON minings (run, key);

CREATE TABLE mining_rules (
    key {key},
    id TEXT NOT NULL UNIQUE,
    experiment TEXT NOT NULL,
    body {bytes} NOT NULL
);
"""
