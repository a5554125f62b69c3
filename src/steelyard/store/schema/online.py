"""Traces from production, and their scores. No run reads any of these.

Times are milliseconds since 1970.
"""

TABLES = """
CREATE TABLE online_rules (name TEXT PRIMARY KEY, body {bytes} NOT NULL);
CREATE TABLE online_calls (
    rule TEXT NOT NULL, day TEXT NOT NULL, calls BIGINT NOT NULL, PRIMARY KEY (rule, day)
);

-- Traces whose spans are still coming. heard is when the last one came.
CREATE TABLE online_inbox (
    id TEXT PRIMARY KEY,
    heard BIGINT NOT NULL,
    due BIGINT NOT NULL,
    spans BIGINT NOT NULL,
    size BIGINT NOT NULL
);
CREATE INDEX online_inbox_by_due ON online_inbox (due);
CREATE TABLE online_spans (
    trace TEXT NOT NULL, id TEXT NOT NULL, body {bytes} NOT NULL, PRIMARY KEY (trace, id)
);

-- It holds no text, and a window is added up from its index alone. liked is 1, 0 or null.
CREATE TABLE online_traces (
    key {key},
    id TEXT NOT NULL UNIQUE,
    started BIGINT NOT NULL,
    service TEXT NOT NULL,
    latency DOUBLE PRECISION NOT NULL,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cost DOUBLE PRECISION,
    failed INTEGER NOT NULL,
    tool_calls INTEGER NOT NULL,
    tool_errors INTEGER NOT NULL,
    retrievals INTEGER NOT NULL,
    retrieval_errors INTEGER NOT NULL,
    liked INTEGER
);
CREATE INDEX online_traces_by_time ON online_traces (
    started, key, latency, input_tokens, output_tokens, cost, failed, tool_calls, tool_errors,
    retrievals, retrieval_errors, liked
);
-- To tell a span that is sent again from one that is late.
CREATE TABLE online_span_ids (trace BIGINT PRIMARY KEY, ids TEXT NOT NULL);

-- expires is null once a rule keeps it. Until then it only waits for feedback.
CREATE TABLE online_texts (
    trace BIGINT PRIMARY KEY,
    expires BIGINT,
    glance {bytes} NOT NULL,
    validation {bytes},
    body {bytes} NOT NULL
);
CREATE INDEX online_texts_by_expiry ON online_texts (expires);

-- One for each rule that a trace fits. kept and outcome are null if the rule passed it over.
CREATE TABLE online_matches (
    trace BIGINT NOT NULL,
    rule TEXT NOT NULL,
    started BIGINT NOT NULL,
    rate DOUBLE PRECISION NOT NULL,
    draw DOUBLE PRECISION NOT NULL,
    kept TEXT,
    outcome TEXT,
    score DOUBLE PRECISION,
    grades TEXT,
    PRIMARY KEY (trace, rule)
);
CREATE INDEX online_matches_by_time ON online_matches (rule, started, rate, draw);
CREATE INDEX online_matches_waiting ON online_matches (rule, trace) WHERE outcome = 'waiting';
CREATE TABLE online_findings (
    trace BIGINT NOT NULL, rule TEXT NOT NULL, body {bytes} NOT NULL, PRIMARY KEY (trace, rule)
);

-- A subject is what feedback names: a trace's id, or that of one of its responses.
CREATE TABLE online_subjects (
    trace BIGINT NOT NULL, subject TEXT NOT NULL, PRIMARY KEY (trace, subject)
);
CREATE INDEX online_subjects_by_name ON online_subjects (subject);
CREATE TABLE online_feedback (
    subject TEXT NOT NULL,
    giver TEXT NOT NULL,
    created BIGINT NOT NULL,
    good INTEGER NOT NULL,
    comment {bytes} NOT NULL,
    PRIMARY KEY (subject, giver)
);
CREATE INDEX online_feedback_by_time ON online_feedback (created);

CREATE TABLE online_settings (name TEXT PRIMARY KEY, body {bytes} NOT NULL);
"""

TEAM_TABLES = """
-- The projects that have been sent anything, so that a worker opens no other to look for work.
CREATE TABLE online_projects (project TEXT PRIMARY KEY);
"""
