"""Where news is sent, and what was sent."""

TABLES = """
-- options may hold a secret, and is never shown.
CREATE TABLE channels (name TEXT PRIMARY KEY, body {bytes} NOT NULL, options {bytes} NOT NULL);

-- due is null once it is sent, or given up.
CREATE TABLE deliveries (
    key {key},
    channel TEXT NOT NULL,
    news TEXT NOT NULL,
    due TEXT,
    body {bytes} NOT NULL,
    UNIQUE (channel, news)
);
CREATE INDEX deliveries_by_due ON deliveries (due);

-- What has been looked at for news. No cursor would do, since keys are not committed in order.
CREATE TABLE noticed_decisions (decision BIGINT PRIMARY KEY);
CREATE TABLE noticed_issues (issue TEXT PRIMARY KEY);
CREATE INDEX issues_by_severity ON issues (severity, fixed);
"""

TEAM_TABLES = """
-- The projects that have a channel, so that a worker opens no other to look for news.
CREATE TABLE pushing_projects (project TEXT PRIMARY KEY);
"""
