"""Whatever was stored in an earlier format opens whole, and can be worked with."""

import json
import lzma
import sqlite3
import time
from contextlib import closing

import msgspec
import pytest
from stored_formats import GREETINGS, KEPT, PASSWORD, SIGNING, extract, readings, scripts

from steelyard import Workspace
from steelyard.core import signatures
from steelyard.service.team.api import Team
from steelyard.service.triggers import hooks
from steelyard.store.db.database import Location

pytestmark = pytest.mark.parametrize("kept", sorted(KEPT.iterdir()), ids=lambda path: path.name)


def known(kept):
    return json.loads(lzma.decompress((kept / "known.json.xz").read_bytes()))


def unpack(kept, project):
    extract(kept, project.folder / ".steelyard")
    return Team(Location.find(project.folder / ".steelyard"))


def assert_holds(now, then, place=""):
    """A later release may add a key, and may not lose or change one."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{place}.{key} is gone"
            assert_holds(now[key], value, f"{place}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{place}[{index}]")
    else:
        assert now == then, place


def assert_secrets_work(team, kept):
    side = team.workspace("side")
    assert (side.pushes.find()[0].problem, side.triggers.get("release").problem) == (None, None)
    if "key" in known(kept):  # format 1 had none, and its trigger's secret was not noted
        now = str(int(time.time()))
        headers = {"webhook-id": "1", "webhook-timestamp": now}
        headers["webhook-signature"] = signatures.signature(SIGNING, "1", now, b"{}")
        assert hooks.receive(team.location, "side", "release", headers, b"{}").firing


def test_its_scripts_are_unchanged_and_the_newest_format_is_kept(kept):
    for part, hashes in known(kept)["scripts"].items():
        assert scripts()[part][: len(hashes)] == hashes, "append a migration, and edit none"
        assert (KEPT / str(len(scripts()[part]))).is_dir(), "see tests/support/stored_formats.py"


def test_the_workspace_opens_whole_and_works(kept, project):
    team, then = unpack(kept, project), known(kept)
    assert_holds(readings(team), then["readings"])
    side = team.workspace("side")
    assert_holds(json.loads(msgspec.json.encode(side.online.trace(then["trace"]))), then["online"])
    assert team.tokens.identify(then["token"]).name == "reader"
    assert team.sessions.identify(team.sessions.sign_in("reader", PASSWORD)).name == "reader"
    run = side.evaluate({"use": "greetings"}, baseline="main")
    assert (run.decision, run.report.comparison.shared) == ("PASS", 59)
    [now], [was] = (r.manifest.evaluators for r in (run, side.get(run.report.comparison.baseline)))
    assert now == msgspec.structs.replace(was, version=now.version, key=now.key)
    # Since format 1, `contains` has come to ignore invisible characters.
    assert (now.key == was.key) == (kept.name != "1")
    assert_secrets_work(team, kept)


def test_its_backup_restores_whole(kept, project, either_database, monkeypatch):
    monkeypatch.setenv("STEELYARD_SECRET_KEY", known(kept).get("key", ""))
    restored = project.cli("restore", kept / "team.backup")
    assert restored.code == 0, restored.err
    assert_holds(readings(Team(Location.find())), known(kept)["readings"])
    assert_secrets_work(Team(Location.find()), kept)
    with Location.find().of_project("side").connect() as db:
        assert db.query("SELECT 1 FROM online_changes"), "a worker is to summarize its trace"


def test_its_saved_run_is_a_baseline(kept, project):
    rows = known(kept)["readings"]["side"]["datasets"][0]
    worse = [{"id": row["id"], "input": row["input"], "output": "Hello"} for row in rows]
    run = Workspace().evaluate(GREETINGS, dataset=worse, baseline=kept / "baseline.run")
    assert (run.decision, run.report.comparison.regressed) == ("BLOCK", 30)


@pytest.mark.parametrize(
    ("newer", "command"),
    [
        ("team", ["serve", "--port", "0"]),
        ("team", ["user", "list"]),
        (".", ["serve", "--port", "0"]),
        (".", ["runs"]),
        ("projects/side", ["backup", "all.backup"]),
    ],
)
def test_a_newer_format_is_refused_untouched(kept, project, newer, command):
    root = unpack(kept, project).location.root
    with closing(sqlite3.connect(file := root / newer / "steelyard.db")) as db, db:
        db.execute("INSERT INTO formats VALUES (99)")
    before = file.read_bytes()
    with project.start(*command) as process:
        try:
            error = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 2 and "format 99" in error
    assert file.read_bytes() == before
