"""Rules of redaction and retention, and where evidence has gone."""

TABLES = """
-- name is redaction, retention, or fingerprints for the key of the redaction markers.
CREATE TABLE upkeep (name TEXT PRIMARY KEY, body {bytes} NOT NULL);

-- Retention has removed the evidence of these runs.
CREATE TABLE prunings (run BIGINT PRIMARY KEY REFERENCES runs, created TEXT NOT NULL);

-- The body of these attachments is in the file store, under its SHA-256.
CREATE TABLE stored_files (
    attachment BIGINT PRIMARY KEY REFERENCES attachments,
    hash TEXT NOT NULL
);
CREATE INDEX stored_files_by_hash ON stored_files (hash);

-- Objects that are still to be deleted from the file store.
CREATE TABLE discarded_files (hash TEXT PRIMARY KEY);
"""
