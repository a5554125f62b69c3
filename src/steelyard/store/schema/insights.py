"""What was worked out from a run after its decision. All of it can be worked out again."""

TABLES = """
-- kind is analysis, explanation, drift, gist or matrix. subject hashes all that the body rests on.
CREATE TABLE insights (
    key {key},
    run BIGINT NOT NULL REFERENCES runs,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    maker TEXT NOT NULL,
    body {bytes} NOT NULL
);
CREATE INDEX insights_by_subject ON insights (run, kind, subject, key);
"""
