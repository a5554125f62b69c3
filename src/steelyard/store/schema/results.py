"""What is derived from a decision, so that its cases can be paged. All of it can be dropped."""

TABLES = """
-- The snapshots whose cases are in placings. number is the start of the hash.
CREATE TABLE placed_snapshots (number BIGINT PRIMARY KEY);

-- Where each case stands in a snapshot. start is the start of its id, as an index holds little.
CREATE TABLE placings (
    snapshot BIGINT NOT NULL,
    start {bytes} NOT NULL,
    position INTEGER NOT NULL,
    member BIGINT NOT NULL,
    PRIMARY KEY (snapshot, start, position)
);

-- body has the kinds of case that the decision rests on, and how many there are of each.
CREATE TABLE listings (
    decision BIGINT PRIMARY KEY,
    run TEXT NOT NULL,
    version INTEGER NOT NULL,
    body {bytes} NOT NULL,
    clusters {bytes}
);
CREATE INDEX listings_by_run ON listings (run);

-- place counts from 0, most pressing first, so the cases of one kind stand together.
CREATE TABLE listed_cases (
    decision BIGINT NOT NULL,
    place INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    position INTEGER NOT NULL,
    member BIGINT NOT NULL,
    baseline_position INTEGER,
    baseline_member BIGINT,
    PRIMARY KEY (decision, place)
);
CREATE INDEX listed_cases_by_position ON listed_cases (decision, position);

-- The cases of each cluster in turn. turn counts from 0 through all the clusters.
CREATE TABLE clustered_cases (
    decision BIGINT NOT NULL,
    turn INTEGER NOT NULL,
    place INTEGER NOT NULL,
    PRIMARY KEY (decision, turn)
);
"""
