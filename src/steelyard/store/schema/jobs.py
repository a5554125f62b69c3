"""Work that waits for a worker, or that one has done. Times that are numbers are the database's."""

TEAM_TABLES = """
-- stop is why no more calls may be made. A routine job is one that nobody asked for.
-- request is a hash of what was asked for with the given key.
CREATE TABLE jobs (
    key {key},
    id TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL,
    kind TEXT NOT NULL,
    given_key TEXT,
    request TEXT,
    routine SMALLINT NOT NULL,
    submitter {bytes} NOT NULL,
    payload {bytes} NOT NULL,
    run TEXT,
    state TEXT NOT NULL DEFAULT 'queued',
    created TEXT NOT NULL,
    started TEXT,
    ended TEXT,
    what TEXT NOT NULL DEFAULT '',
    done BIGINT NOT NULL DEFAULT 0,
    total BIGINT,
    cancelled SMALLINT NOT NULL DEFAULT 0,
    stop TEXT,
    error TEXT,
    result {bytes},
    UNIQUE (project, given_key)
);
CREATE INDEX jobs_by_project ON jobs (project, routine, key);
CREATE INDEX jobs_by_run ON jobs (run);
CREATE INDEX jobs_by_state ON jobs (state, ended);

-- What is left of the jobs that have not ended. A step that is taken from a worker gets a new id.
CREATE TABLE job_steps (
    id TEXT PRIMARY KEY,
    job TEXT NOT NULL,
    queue TEXT,
    stage TEXT NOT NULL,
    start INTEGER NOT NULL DEFAULT 0,
    size INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    losses INTEGER NOT NULL DEFAULT 0,
    worker TEXT,
    handed SMALLINT NOT NULL DEFAULT 0,
    due DOUBLE PRECISION NOT NULL DEFAULT 0,
    done BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX job_steps_by_job ON job_steps (job);

-- What one step of a run learned, and the last one needs.
CREATE TABLE job_notes (key {key}, job TEXT NOT NULL, body {bytes} NOT NULL);

-- The rate limit and the budget of a run whose shards are on several workers.
CREATE TABLE job_meters (
    job TEXT PRIMARY KEY,
    turn DOUBLE PRECISION NOT NULL DEFAULT 0,
    requests BIGINT NOT NULL,
    cost DOUBLE PRECISION NOT NULL
);

-- The next turn under an origin's limit, and the end of the pause that it has asked for.
CREATE TABLE origins (
    origin TEXT PRIMARY KEY,
    turn DOUBLE PRECISION NOT NULL DEFAULT 0,
    paused DOUBLE PRECISION NOT NULL DEFAULT 0
);

CREATE TABLE workers (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    queues TEXT NOT NULL,
    seen DOUBLE PRECISION NOT NULL,
    expires DOUBLE PRECISION NOT NULL
);
"""
