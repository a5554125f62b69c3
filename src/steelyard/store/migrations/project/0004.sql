-- Rows that were moved out of judgments and compressed together. low and high are their first and
-- last position. marks has the same rows without their reasons and details.
CREATE TABLE judgment_blocks (
    key {key},
    run BIGINT NOT NULL,
    arm SMALLINT NOT NULL,
    low INTEGER NOT NULL,
    high INTEGER NOT NULL,
    marks {bytes} NOT NULL,
    body {bytes} NOT NULL
);
CREATE INDEX judgment_blocks_by_case ON judgment_blocks (run, arm, low, high);

-- The traces that began in the length of time from start, added up. rule is empty for all of them.
CREATE TABLE online_summaries (
    length BIGINT NOT NULL,
    start BIGINT NOT NULL,
    rule TEXT NOT NULL,
    body {bytes} NOT NULL,
    PRIMARY KEY (length, start, rule)
);

-- A trace of this time has changed, so the summaries that cover it are out of date.
CREATE TABLE online_changes (key {key}, start BIGINT NOT NULL);
CREATE INDEX online_changes_by_time ON online_changes (start);
INSERT INTO online_changes (start) SELECT DISTINCT started / 15000 * 15000 FROM online_traces;
DROP INDEX online_matches_by_time;
CREATE INDEX online_matches_by_time ON online_matches (rule, started, rate, draw, trace);

-- Keys that format 1 stored in a URL's query, encrypted. Leaving that format makes the table too.
CREATE TABLE IF NOT EXISTS query_keys (name TEXT PRIMARY KEY, value TEXT NOT NULL);
