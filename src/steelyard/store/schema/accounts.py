"""Users, projects, roles and what they did."""

TEAM_TABLES = """
CREATE TABLE users (
    name TEXT PRIMARY KEY,
    admin INTEGER NOT NULL,
    disabled INTEGER NOT NULL,
    created TEXT NOT NULL,
    password TEXT,
    outside TEXT UNIQUE,
    email TEXT
);
CREATE TABLE projects (name TEXT PRIMARY KEY, created TEXT NOT NULL);
CREATE TABLE members (
    member TEXT NOT NULL,
    project TEXT NOT NULL,
    role TEXT NOT NULL,
    PRIMARY KEY (member, project)
);
CREATE TABLE credentials (
    digest TEXT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    holder TEXT NOT NULL,
    name TEXT NOT NULL,
    project TEXT,
    role TEXT,
    created TEXT NOT NULL,
    expires TEXT,
    used TEXT
);
CREATE INDEX credentials_by_holder ON credentials (holder, kind);
CREATE TABLE login_attempts (name TEXT NOT NULL, origin TEXT NOT NULL, created TEXT NOT NULL);
CREATE INDEX login_attempts_by_name ON login_attempts (name);
CREATE INDEX login_attempts_by_origin ON login_attempts (origin);
CREATE TABLE login_origins (name TEXT NOT NULL, origin TEXT NOT NULL, PRIMARY KEY (name, origin));
CREATE TABLE allowed_addresses (
    address TEXT PRIMARY KEY,
    author TEXT NOT NULL,
    created TEXT NOT NULL
);
CREATE TABLE audit (
    id {key},
    created TEXT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    project TEXT,
    subject TEXT NOT NULL,
    status INTEGER,
    origin TEXT NOT NULL
);
CREATE INDEX audit_by_project ON audit (project, id);
CREATE INDEX audit_by_actor ON audit (actor, id);
CREATE TABLE team_settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
"""
