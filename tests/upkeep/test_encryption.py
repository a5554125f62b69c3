"""Secrets at rest: encrypted, under a key that no database or backup holds."""

import gzip
import hmac
import sqlite3
import stat
from contextlib import closing

import psycopg
import pytest
from servers import serve
from serving import served
from stored_formats import GREETINGS, KEPT, extract

from steelyard import Workspace
from steelyard.service.team.api import Team
from steelyard.store.db import connection
from steelyard.store.db.database import Location

PATH, SIGNING, HOOK = "/services/T0/CANARYpath", "CANARY-of-the-channel", "CANARY-of-the-trigger"
KEY = "a key of the tests, long enough to be taken"


@pytest.fixture
def slack():
    with serve(lambda _: "ok") as server:
        yield server


def add_channel(project, slack, name="team"):
    return project.cli("push", "add", name, "--webhook", slack.url + PATH, "--secret", SIGNING)


def add_secrets(project, slack):
    assert add_channel(project, slack).code == 0
    workspace = Workspace()
    workspace.datasets.import_([{"input": "q", "output": "a"}], "greetings")
    workspace.library.save("experiment", "greetings", GREETINGS)
    workspace.triggers.webhook("release", "greetings", scheme="github", secret=HOOK)


def sends(project, slack):
    before = len(slack.requests)
    project.cli("push", "test", "team")
    return [one.path for one in slack.requests[before:]] == [PATH]


def hook_status(site, project="default", secret=HOOK):
    signature = "sha256=" + hmac.new(secret.encode(), b"{}", "sha256").hexdigest()
    headers = {"x-hub-signature-256": signature}
    sent = site.client().post(f"/api/hooks/{project}/release", content=b"{}", headers=headers)
    return sent.status_code


def serving():
    location = Location.find()
    return served(location.root, location.url)


def files_of(root):
    return b"".join(path.read_bytes() for path in root.rglob("*") if path.is_file())


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_they_work_and_are_in_no_database_or_backup(project, either_database, slack):
    add_secrets(project, slack)
    with serving() as site:
        assert sends(project, slack) and hook_status(site) < 300
        assert hook_status(site, secret="another") == 403
        Workspace().triggers.pause("release")
        assert hook_status(site) < 300
    assert "2 encrypted secrets, and not the key" in project.cli("backup", "all.backup").err
    backup = gzip.decompress((project.folder / "all.backup").read_bytes())
    key = project.folder / ".steelyard" / "steelyard.key"
    assert b"CANARY" not in project.stored() + backup
    assert project.stored().count(key.read_bytes().strip()) == 1, "its own file, and no other"
    assert key.read_bytes().strip() not in backup
    assert (mode(key), mode(key.parent), key.with_name(".gitignore").exists()) == (
        0o600,
        0o700,
        True,
    )
    assert "works   secrets: 2 secrets encrypted" in project.cli("doctor").out


@pytest.mark.parametrize("into", ["sqlite", "postgres"])
def test_a_restore_without_the_key_says_what_to_enter(request, project, slack, monkeypatch, into):
    add_secrets(project, slack)
    monkeypatch.setenv("SLACK", slack.url + PATH)
    project.cli("push", "add", "named", "--webhook", "${env:SLACK}")
    project.cli("backup", "all.backup")
    monkeypatch.setenv("STEELYARD_HOME", "new")
    if into == "postgres":
        monkeypatch.setenv("STEELYARD_DATABASE_URL", request.getfixturevalue("postgres"))
    restored = project.cli("restore", "all.backup")
    assert restored.code == 0 and "2 secrets cannot be read" in restored.out
    assert 'channel "team"' in restored.out and 'trigger "release"' in restored.out
    assert project.cli("push", "test", "named").code == 0
    assert not sends(project, slack) and "key that is missing" in project.cli("push", "log").out
    for listing in ("push", "trigger"):
        assert "key that is missing" in project.cli(listing, "list").out
    assert project.cli("doctor").out.count("fails   secrets") == 2
    with serving() as site:
        assert hook_status(site) == 403
        client = site.client("administrator")
        for page in ("settings", "triggers"):
            assert "key that is missing" in client.get(f"/p/default/{page}").text, page

        with monkeypatch.context() as patch:
            key = (project.folder / ".steelyard" / "steelyard.key").read_text()
            patch.setenv("STEELYARD_SECRET_KEY", key)
            assert sends(project, slack) and hook_status(site) < 300

        assert add_channel(project, slack).code == 0 and sends(project, slack)
        assert add_channel(project, slack).code == 2
        Workspace().triggers.webhook(
            "release", "greetings", scheme="github", secret=HOOK, replace=True
        )
        assert hook_status(site) < 300 and "fails   secrets" not in project.cli("doctor").out


def test_machines_share_the_key_by_a_variable(project, postgres_workspace, slack, monkeypatch):
    monkeypatch.setenv("STEELYARD_DATABASE_URL", postgres_workspace)
    monkeypatch.setenv("STEELYARD_SECRET_KEY", "short")
    assert "32 characters or more" in add_channel(project, slack).err
    monkeypatch.setenv("STEELYARD_SECRET_KEY", KEY)
    assert add_channel(project, slack).code == 0
    monkeypatch.setenv("STEELYARD_HOME", "another-machine")
    assert sends(project, slack)
    monkeypatch.delenv("STEELYARD_SECRET_KEY")
    second = add_channel(project, slack, "second")
    assert second.code == 2 and "Set STEELYARD_SECRET_KEY" in second.err
    assert list(project.folder.rglob("*.key")) == []


def test_a_move_takes_them_along(project, slack, monkeypatch):
    add_secrets(project, slack)
    assert project.cli("move", "--to", "there").code == 0
    monkeypatch.setenv("STEELYARD_HOME", "there")
    assert sends(project, slack) and b"CANARY" not in files_of(project.folder / "there")


def format_1(location, slack, monkeypatch):
    """A channel and a trigger as that format kept them, and many that were removed."""
    with monkeypatch.context() as patch:
        for scripts in ("MIGRATIONS", "TEAM_MIGRATIONS"):
            patch.setattr(connection, scripts, getattr(connection, scripts)[:1])
        for part in (location, location.of_project("side"), location.team):
            with part.open() as db:
                db.migrate()
    body = b"""{"name": "team", "type": "webhook", "destination": "", "on": ["BLOCK"],
        "author": "ada", "vetted": true, "created": ""}"""
    options = f'{{"type": "webhook", "url": "{slack.url}{PATH}", "secret": "{SIGNING}"}}'.encode()
    trigger = b"""{"name": "release", "type": "webhook", "does": "experiment", "subject": "e",
        "scheme": "github"}"""
    for part, kept in ((location, "team"), (location.of_project("side"), "none")):
        with part.open() as db:
            if not location.url:
                db.query("PRAGMA secure_delete = OFF")  # as most builds of SQLite have it
            db.insert("channels", [(f"{n or 'team'}", body, options) for n in range(300)])
            db.query("ANALYZE channels")
            db.query("DELETE FROM channels WHERE name != ?", [kept])
    with location.team.open() as db:
        row = ("default", "release", trigger, b"{}", HOOK)
        db.insert("triggers (project, name, body, owner, secret)", [row])


def test_format_1_keeps_no_plain_copy_in_free_pages_or_its_log(project, slack, monkeypatch):
    location = Location.find()
    with location.open() as idle:  # so that the log outlasts each command, as after a crash
        idle.query("PRAGMA journal_mode = WAL")
        idle.query("SELECT * FROM sqlite_master")
        format_1(location, slack, monkeypatch)
        for name in ("steelyard.db-wal", "projects/side/steelyard.db", "team/steelyard.db"):
            assert b"CANARY" in (location.root / name).read_bytes()
        with project.start("runs") as process:
            assert process.communicate() and process.returncode == 0
        assert b"CANARY" not in files_of(location.root)
    with serving() as site:
        assert sends(project, slack) and hook_status(site) < 300


def test_format_1_keeps_no_plain_copy_in_postgresqls_tables(project, postgres, slack, monkeypatch):
    def copies():
        files = """
            SELECT count(*) FROM pg_database, concat('base/', oid, '/') place, pg_ls_dir(place) name
            WHERE datname = current_database()
            AND position('CANARY' IN pg_read_binary_file(place || name)) > 0
        """
        other.execute("CHECKPOINT")
        return other.execute(files).fetchone()[0]

    monkeypatch.setenv("STEELYARD_DATABASE_URL", postgres)
    format_1(Location.find(), slack, monkeypatch)
    with psycopg.connect(postgres, autocommit=True) as other:
        assert copies() == 4, "three tables, and the planner's statistics"
        with project.start("runs") as process:
            assert "STEELYARD_SECRET_KEY" in process.communicate()[1]
        assert copies() == 0
    assert sends(project, slack)


def test_the_released_formats_workspace_and_backup_end_up_encrypted(project, monkeypatch):
    root = project.folder / ".steelyard"
    extract(KEPT / "1", root)
    with closing(sqlite3.connect(root / "team" / "steelyard.db")) as db:
        ((secret,),) = db.execute("SELECT secret FROM triggers WHERE secret IS NOT NULL")
    with closing(sqlite3.connect(root / "projects" / "side" / "steelyard.db")) as db:
        ((options,),) = db.execute("SELECT options FROM channels")
    for path in (root, *root.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    assert project.cli("runs").code == 0
    assert {mode(one) for one in root.rglob("steelyard.db")} == {0o600} and mode(root) == 0o700
    monkeypatch.setenv("STEELYARD_HOME", "restored")
    assert "cannot be read" not in project.cli("restore", KEPT / "1" / "team.backup").out
    for home in (root, project.folder / "restored"):
        assert secret.encode() not in files_of(home) and options not in files_of(home)
        side = Team(Location(home)).workspace("side")
        assert (side.pushes.find()[0].problem, side.triggers.get("release").problem) == (None, None)


def test_in_a_folder_of_the_users_own_only_the_workspace_is_private(project, monkeypatch):
    project.write("shared/notes.txt", "Mine.").parent.chmod(0o755)
    monkeypatch.setenv("STEELYARD_HOME", "shared")
    Team(Location.find()).projects.create("side")
    with Workspace().location.connect():
        root = project.folder / "shared"
        assert (mode(root), (root / ".gitignore").exists()) == (0o755, False)
        assert {mode(one) for one in root.rglob("steelyard.db*")} == {0o600}
