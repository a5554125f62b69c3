"""What starts a run, and each firing. They are the team's, so that a worker finds all at once."""

TEAM_TABLES = """
-- due is when the clock next calls for it, and null if it is paused or has no schedule.
-- secret is a webhook's, and is never shown again. seen is what the last poll found.
CREATE TABLE triggers (
    key {key},
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    due TEXT,
    body {bytes} NOT NULL,
    owner {bytes} NOT NULL,
    secret TEXT,
    seen {bytes},
    UNIQUE (project, name)
);

-- occasion is the same for a replay, a redelivery and a second worker's tick.
CREATE TABLE firings (
    key {key},
    id TEXT NOT NULL UNIQUE,
    trigger_key BIGINT NOT NULL REFERENCES triggers,
    occasion TEXT NOT NULL,
    state TEXT NOT NULL,
    job TEXT,
    body {bytes} NOT NULL,
    UNIQUE (trigger_key, occasion)
);
CREATE INDEX firings_by_trigger ON firings (trigger_key, key);
CREATE INDEX firings_by_state ON firings (state);
"""
