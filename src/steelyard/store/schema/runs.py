"""Cases, runs and their evidence."""

TABLES = """
-- Each distinct case is stored once, whichever datasets hold it.
CREATE TABLE cases (
    key {key},
    hash {bytes} NOT NULL UNIQUE,
    id TEXT NOT NULL,
    content BIGINT NOT NULL,
    critical SMALLINT NOT NULL,
    slices TEXT,
    body {bytes} NOT NULL
);

-- members packs the keys of the cases, in order, so a new version costs about a byte a case.
CREATE TABLE snapshots (hash TEXT PRIMARY KEY, members {bytes} NOT NULL);

CREATE TABLE runs (
    key {key},
    id TEXT NOT NULL UNIQUE,
    experiment TEXT NOT NULL,
    label TEXT,
    created TEXT NOT NULL,
    snapshot TEXT NOT NULL REFERENCES snapshots,
    baseline TEXT,
    folder TEXT,
    manifest {bytes} NOT NULL,
    positions {bytes}
);
CREATE INDEX runs_by_label ON runs (label, key);
CREATE INDEX runs_by_experiment ON runs (experiment, key);

-- Evidence: the tables from here on are only ever added to.
CREATE TABLE outputs (
    run BIGINT NOT NULL,
    arm SMALLINT NOT NULL,
    position INTEGER NOT NULL,
    trial INTEGER NOT NULL,
    body {bytes} NOT NULL,
    PRIMARY KEY (run, arm, position, trial)
);

-- A row holds the judgments of one output that were made together.
CREATE TABLE judgments (
    key {key},
    run BIGINT NOT NULL,
    arm SMALLINT NOT NULL,
    position INTEGER NOT NULL,
    trial INTEGER NOT NULL,
    body {bytes} NOT NULL
);
CREATE INDEX judgments_by_case ON judgments (run, arm, position);

CREATE TABLE calls (
    run BIGINT NOT NULL,
    side TEXT NOT NULL,
    requests INTEGER NOT NULL,
    latency DOUBLE PRECISION,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cost DOUBLE PRECISION
);
CREATE INDEX calls_by_run ON calls (run);

-- own is 1 for the decision that ended the run, and 0 for one that was taken later.
-- positions packs the cases that it rests on, if early stopping left some out.
CREATE TABLE decisions (
    key {key},
    run BIGINT NOT NULL REFERENCES runs,
    created TEXT NOT NULL,
    own SMALLINT NOT NULL,
    brief {bytes} NOT NULL,
    positions {bytes},
    report {bytes} NOT NULL
);
CREATE INDEX decisions_by_run ON decisions (run, own, key);

CREATE TABLE approvals (key {key}, run BIGINT NOT NULL REFERENCES runs, body {bytes} NOT NULL);
CREATE INDEX approvals_by_run ON approvals (run);

-- The issues and report files that came with a decision.
CREATE TABLE attachments (
    key {key},
    decision BIGINT NOT NULL REFERENCES decisions,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    body {bytes} NOT NULL
);
CREATE INDEX attachments_by_decision ON attachments (decision, kind, key);

CREATE TABLE replays (key {key}, hash {bytes} NOT NULL, body {bytes} NOT NULL);
CREATE INDEX replays_by_hash ON replays (hash, key);
"""
