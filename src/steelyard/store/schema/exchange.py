"""Questions that are answered later."""

TABLES = """
-- A row lasts only while a run waits on it. function is null where the run itself sent the job.
CREATE TABLE questions (
    key {key},
    id TEXT NOT NULL UNIQUE,
    desk TEXT NOT NULL,
    signing {bytes} NOT NULL,
    deadline DOUBLE PRECISION NOT NULL,
    function TEXT,
    body {bytes},
    seconds DOUBLE PRECISION,
    answer {bytes}
);
CREATE INDEX questions_by_desk ON questions (desk);
CREATE INDEX questions_by_function ON questions (function, key);

-- The row that was registered last is the function's current version.
CREATE TABLE functions (
    name TEXT NOT NULL,
    version TEXT NOT NULL,
    owner TEXT NOT NULL,
    registered DOUBLE PRECISION NOT NULL,
    seen DOUBLE PRECISION NOT NULL,
    body {bytes} NOT NULL,
    PRIMARY KEY (name, version)
);
"""
