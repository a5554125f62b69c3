"""The review queue, people's verdicts, and the decisions that follow a run's own."""

TABLES = """
-- An item that several runs wait for has a row for each. subject names the judged output.
CREATE TABLE review_items (
    key {key},
    id TEXT NOT NULL,
    run BIGINT NOT NULL REFERENCES runs,
    lane SMALLINT NOT NULL,
    subject TEXT NOT NULL,
    reviewers SMALLINT NOT NULL,
    body {bytes} NOT NULL,
    UNIQUE (id, run)
);
CREATE INDEX review_items_by_run ON review_items (run, lane, key);
CREATE INDEX review_items_by_subject ON review_items (subject);

-- The decisions whose items are in the queue.
CREATE TABLE review_fills (decision BIGINT PRIMARY KEY REFERENCES decisions);

CREATE TABLE review_reservations (
    item TEXT NOT NULL,
    reviewer TEXT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (item, reviewer)
);

-- The tables from here on are only ever added to.
CREATE TABLE review_records (
    key {key},
    item TEXT NOT NULL,
    turn SMALLINT NOT NULL,
    body {bytes} NOT NULL,
    UNIQUE (item, turn)
);

-- subject is null for one that is only a label, and settles no grade.
CREATE TABLE settlements (
    key {key},
    item TEXT NOT NULL,
    subject TEXT,
    version TEXT NOT NULL,
    experiment TEXT NOT NULL,
    case_id TEXT NOT NULL,
    reviewers SMALLINT NOT NULL,
    body {bytes} NOT NULL
);
CREATE INDEX settlements_by_item ON settlements (item);
CREATE INDEX settlements_by_subject ON settlements (subject, key);
CREATE INDEX settlements_by_version ON settlements (version, key);

-- A later decision that speaks for its run. kind is settled or exception.
CREATE TABLE revisions (
    decision BIGINT PRIMARY KEY REFERENCES decisions,
    kind TEXT NOT NULL,
    body {bytes} NOT NULL
);
"""
