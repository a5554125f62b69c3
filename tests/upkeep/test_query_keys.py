"""Keys that format 1 stored in a URL's query end up encrypted, and are still sent."""

import psycopg
import pytest
from servers import serve
from serving import SiteProject, served

from steelyard import BadInput, Workspace
from steelyard.clients.http import credentials
from steelyard.service.team.api import Team
from steelyard.store import query_keys
from steelyard.store.db import connection, encryption, folder, layout
from steelyard.store.db.database import Location
from steelyard.store.migrations import encrypt_secrets

KEY = "CANARY7f3a9b1c5d%2Fe8=="
PARTS = ("team", "default")


@pytest.fixture
def app():
    with serve(lambda request: (404, f"There is no {request.path}")) as server:
        yield server


@pytest.fixture
def old(project, app, monkeypatch):
    """Makes a workspace of format 1 whose runs, library, rule, trigger and job all hold the key."""
    target = {"type": "http", "url": f"{app.url}/ask?lang=english&code={KEY}", "body": {"q": "x"}}
    spec = {"name": "bot", "dataset": [{"id": "one", "input": "q", "expected": "fine"}]}
    spec |= {"target": target, "evaluators": ["equals"], "trials": 1, "retries": 0}
    source = Location(project.folder / "source")
    with monkeypatch.context() as patch:
        patch.setattr(credentials, "is_key", lambda name, value: False)  # as that release saw it
        own = Team(source).workspace("default")
        own.library.save("experiment", "bot", spec)
        own.triggers.add("bot", "bot", arguments={"target": target})
        own.online.save_rule("r", {"evaluators": [{"type": "http", "url": target["url"]}]})
        own.library.run("experiment", "bot")
        judged = [{"type": "http", "url": target["url"]}]
        recorded = {"dataset": [{"input": "q", "output": "a"}], "evaluators": judged, "retries": 0}
        own.evaluate(recorded, target={"type": "recorded", "field": "output"}, label="judged")
        own.save(own.evaluate(spec, label="main").id, "old.run")

    def make(backup=None):
        location = Location.find()
        rows = {}
        for part, name in zip((source.team, source), PARTS, strict=True):
            with part.connect() as db:
                for table in layout.tables(part.project, format=1).values():
                    columns = ", ".join(table.columns)
                    found = db.query(f"SELECT {columns} FROM {table.name}")
                    rows[name, table.name, columns] = found
        with monkeypatch.context() as patch:
            for scripts in ("MIGRATIONS", "TEAM_MIGRATIONS"):
                patch.setattr(connection, scripts, getattr(connection, scripts)[:1])
            for part, name in zip((location.team, location), PARTS, strict=True):
                with part.open() as db:
                    db.migrate()
                    for (of, table, columns), found in rows.items():
                        if of == name and found:
                            keyed = "OVERRIDING SYSTEM VALUE" if location.url else ""
                            db.insert(f"{table} ({columns}) {keyed}", found, " ")
            if backup:
                patch.setattr(encrypt_secrets, "leave_format_1", lambda _: None)
                patch.setattr(encryption, "COLUMNS", ())
                assert project.cli("backup", backup).code == 0
        return location

    return make


def copies(location):
    if not location.url:
        return sum(b"CANARY" in one.read_bytes() for one in location.root.rglob("*.db*"))
    files = """
        SELECT count(*) FROM pg_database, concat('base/', oid, '/') place, pg_ls_dir(place) name
        WHERE datname = current_database()
        AND position('CANARY' IN pg_read_binary_file(place || name)) > 0
    """
    with psycopg.connect(location.url, autocommit=True) as other:
        other.execute("CHECKPOINT")
        return other.execute(files).fetchone()[0]


def assert_works(app):
    app.requests.clear()
    workspace = Workspace()
    before = workspace.get("main")
    assert "lang=english&code=[secret:code-" in before.case("one").reason
    run = workspace.evaluate({"use": "bot"}, baseline="main")
    assert app.requests[0].path.endswith(KEY)
    assert run.manifest.target == before.manifest.target
    assert workspace.library.run("experiment", "bot").state == "queued"
    assert copies(workspace.location) == 0


def test_an_upgrade_leaves_no_plain_copy(old, app, project):
    assert copies(old()) == 2
    assert project.cli("runs").code == 0 and copies(Location.find()) == 0
    assert_works(app)


def test_nor_does_one_that_was_cut_off_before_the_teams_turn(old, project, monkeypatch):
    location, remove = old(), encrypt_secrets.query_keys.remove

    def until_the_team(db, keys):
        if db.location.project == connection.TEAM:
            raise KeyboardInterrupt
        remove(db, keys)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(encrypt_secrets.query_keys, "remove", until_the_team)
        location.connect()
    assert project.cli("runs").code == 0 and copies(location) == 0


def test_nor_does_one_on_postgresql(old, app, project, postgres, monkeypatch):
    monkeypatch.setenv("STEELYARD_DATABASE_URL", postgres)
    location = old()
    assert copies(location) >= 4
    assert project.cli("runs").code == 0 and copies(location) == 0
    assert KEY in str(query_keys.restored(location, Workspace().get("main").manifest.experiment))


def test_nor_does_a_restore(old, app, project, monkeypatch):
    old("old.backup")
    monkeypatch.setenv("STEELYARD_HOME", "restored")
    assert project.cli("restore", "old.backup").code == 0
    assert_works(app)


def test_nor_does_a_saved_run(old, project):
    assert project.run([{"input": "q", "output": "a", "expected": "a"}]).code == 0
    assert "[secret:code-" in Workspace().get("old.run").case("one").reason
    assert copies(Location.find()) == 0


def test_an_old_run_is_graded_again_and_resumed_with_its_key(old, app):
    old()
    app.requests.clear()
    workspace = Workspace()
    assert workspace.jobs.resume("judged").state == "queued"
    workspace.regrade("judged")
    assert app.requests[0].path.endswith(KEY) and copies(workspace.location) == 0


def test_a_key_is_not_stored_again_by_a_check_that_holds_its_marker(old, project):
    old()
    marker = Workspace().get("main").manifest.experiment["target"]["url"].rpartition("=")[2]
    check = {"type": "contains", "value": marker}
    assert project.run([{"input": "q", "output": "a"}], evaluators=[check]).code == 1
    assert copies(Location.find()) == 0


def test_without_the_encryption_key_all_else_opens(old, project):
    location = old()
    assert project.cli("runs").code == 0
    (location.root / folder.KEY).unlink()
    assert Workspace().get("main").decision == "BLOCK"
    assert "put ${env:NAME} in place" in project.cli("doctor").out
    with pytest.raises(BadInput, match="key that is missing"):
        Workspace().evaluate({"use": "bot"})


def test_an_editors_pipeline_still_runs_a_stored_experiment(old, app, monkeypatch):
    location = old()
    app.requests.clear()
    with served(location.root, None) as site:
        token = SiteProject(site, "default").token("editor")
        monkeypatch.setenv("STEELYARD_URL", site.url)
        monkeypatch.setenv("STEELYARD_TOKEN", token)
        assert Workspace().evaluate({"use": "bot"}).decision == "BLOCK"
    assert app.requests[-1].path.endswith(KEY) and copies(location) == 0
