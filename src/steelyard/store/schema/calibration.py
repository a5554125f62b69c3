"""People's labels, and what they say about a judge."""

TABLES = """
-- What is known of one version of an evaluator. kind is labels, position or verbosity.
CREATE TABLE calibrations (
    key {key},
    kind TEXT NOT NULL,
    version TEXT NOT NULL,
    experiment TEXT NOT NULL,
    evaluator TEXT NOT NULL,
    body {bytes} NOT NULL
);
CREATE INDEX calibrations_by_version ON calibrations (version);
CREATE INDEX calibrations_by_experiment ON calibrations (experiment);

-- Each set of labels as it was given, with the corrected score if it holds a whole draw.
CREATE TABLE labels (
    key {key},
    run BIGINT NOT NULL REFERENCES runs,
    evaluator TEXT NOT NULL,
    corrected {bytes},
    body {bytes} NOT NULL
);
CREATE INDEX labels_by_run ON labels (run);

-- The outputs that were drawn at random for people to label.
CREATE TABLE draws (key {key}, run BIGINT NOT NULL REFERENCES runs, body {bytes} NOT NULL);
CREATE INDEX draws_by_run ON draws (run);
"""
