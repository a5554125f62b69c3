"""Named datasets, and what governs them."""

TABLES = """
-- settings may change. source is how the last import was made, for a sync.
CREATE TABLE datasets (
    key {key},
    name TEXT NOT NULL UNIQUE,
    held SMALLINT NOT NULL,
    settings {bytes} NOT NULL,
    source {bytes}
);

-- Where some cases came from: one import, edit, promotion or acceptance.
CREATE TABLE arrivals (key {key}, body {bytes} NOT NULL);

-- arrivals and lines pack, for each case, the arrival that brought it and its line there.
CREATE TABLE versions (
    dataset BIGINT NOT NULL REFERENCES datasets,
    number INTEGER NOT NULL,
    snapshot TEXT NOT NULL REFERENCES snapshots,
    body {bytes} NOT NULL,
    arrivals {bytes} NOT NULL,
    lines {bytes} NOT NULL,
    PRIMARY KEY (dataset, number)
);

-- The snapshot holds cases of the dataset. whole is 1 if it is one of its versions.
CREATE TABLE holdings (
    snapshot TEXT NOT NULL,
    dataset BIGINT NOT NULL REFERENCES datasets,
    whole SMALLINT NOT NULL,
    PRIMARY KEY (snapshot, dataset)
);

-- Each run and viewing of a release set. ids is null where all of the snapshot was shown.
CREATE TABLE exposures (
    key {key},
    dataset BIGINT NOT NULL REFERENCES datasets,
    body {bytes} NOT NULL,
    snapshot TEXT NOT NULL,
    ids {bytes}
);
CREATE INDEX exposures_by_dataset ON exposures (dataset, key);

CREATE TABLE dataset_groups (name TEXT PRIMARY KEY, body {bytes} NOT NULL);

-- Who changed a dataset's settings, or a group.
CREATE TABLE amendments (key {key}, subject TEXT NOT NULL, body {bytes} NOT NULL);
CREATE INDEX amendments_by_subject ON amendments (subject, key);

-- run is the latest that was started to score the batch.
CREATE TABLE candidate_batches (
    key {key},
    golden TEXT NOT NULL,
    day TEXT NOT NULL,
    body {bytes} NOT NULL,
    run TEXT
);
CREATE INDEX candidate_batches_by_golden ON candidate_batches (golden, key);

-- fit is 1 if it came through cleansing. review is null until a person decides.
CREATE TABLE candidates (
    key {key},
    batch BIGINT NOT NULL REFERENCES candidate_batches,
    line BIGINT NOT NULL,
    fit SMALLINT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT NOT NULL,
    body {bytes} NOT NULL,
    score DOUBLE PRECISION,
    rating {bytes},
    review {bytes}
);
CREATE INDEX candidates_by_batch ON candidates (batch, key);
"""
