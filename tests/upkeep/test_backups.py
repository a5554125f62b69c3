"""Backup, restore and move: the whole team, or nothing."""

import gzip
import stat
import subprocess
import sys

import msgspec
import pytest
from aged_runs import RECORDED, noted, run
from runs import cases
from serving import until

from steelyard import Workspace
from steelyard.core.errors import StoreError
from steelyard.service.team.api import Team
from steelyard.store.db import layout
from steelyard.store.db.database import Location
from steelyard.store.jobs import workers
from steelyard.store.upkeep import backups
from steelyard.store.upkeep import copy as copying


def contents(location):
    with copying.reading(location, layout.parts(location), files=False) as batches:
        rows = [(one.part, one.table, row) for one in batches for row in one.rows]
    return sorted(rows, key=repr)


def fill(team):
    team.projects.create("side-line")
    team.accounts.create("rita")
    team.projects.grant("side-line", "rita", "reviewer")
    team.tokens.create("rita", "ci")
    workspace = team.workspace("side-line")
    run(workspace, "+-" * 300, evaluators=["equals", noted], label="main")
    workspace.approve("main", "Known.")
    workspace.reviews.add("main", "c1", evaluator="equals")
    workspace.results.cases("main")
    workspace.upkeep.set_redaction(kinds=["email"])
    run(team.workspace("default"))
    run(Workspace.at(team.location.of_project("unlisted"), workspace.actor))


@pytest.fixture
def team(project):
    return Team(Location.find())


def restore(project, monkeypatch, file, url=None):
    with monkeypatch.context() as patch:
        patch.setenv("STEELYARD_HOME", "copy")
        patch.setenv("STEELYARD_DATABASE_URL", url or "")
        return project.cli("restore", file), Location.find()


def test_a_backup_restores_every_row_and_is_private(project, either_database, team, monkeypatch):
    fill(team)
    assert "3 projects" in project.cli("backup", "all.backup").err
    result, copy = restore(project, monkeypatch, "all.backup")
    assert result.code == 0, result.err
    assert contents(copy) == contents(team.location)
    modes = [project.folder / "all.backup", copy.team.home]
    assert [stat.S_IMODE(path.stat().st_mode) for path in modes] == [0o600, 0o700]
    again, _ = restore(project, monkeypatch, "all.backup")
    assert again.code == 2 and "not empty" in again.err
    assert contents(copy) == contents(team.location)


def test_what_is_written_during_a_backup_is_not_in_it(project, either_database, team):
    fill(team)
    before = contents(team.location)
    with copying.reading(team.location, layout.parts(team.location), files=False) as batches:
        first = next(batches)
        team.accounts.create("late")
        run(team.workspace("side-line"))
        rows = [(one.part, one.table, row) for one in (first, *batches) for row in one.rows]
    assert sorted(rows, key=repr) == before != contents(team.location)


def test_a_move_there_and_back_changes_nothing_and_work_goes_on(project, team, postgres):
    from steelyard.jobs.worker import working

    fill(team)
    experiment = {"dataset": cases("+-"), "target": RECORDED, "evaluators": ["equals"]}
    job = team.workspace("side-line").jobs.submit(experiment)
    before = contents(team.location)
    result = project.cli("move", "--to", postgres)
    assert result.code == 0 and postgres not in result.out, result.err
    there = Location(team.location.root, postgres)
    assert contents(there) == before == contents(team.location)
    assert project.cli("move", "--to", postgres).code == 2

    from steelyard.service.upkeep.backups import move

    move(there, "back")
    assert contents(Location.find("back")) == before

    moved = Team(there).workspace("side-line")
    with working(there):
        until(lambda: moved.jobs.get(job.id).state == "done")
    assert moved.get(job.run).decision == "BLOCK"
    newer = run(moved, "+-" * 300, evaluators=["equals", noted], baseline="main")
    assert (newer.decision, moved.runs()[0].run) == ("PASS", newer.id)
    Team(there).accounts.create("next")


def test_a_move_is_refused_while_a_worker_lives(project, team):
    with team.connect() as db:
        workers.beat(db, "w", "host:1", ["evaluation"], 600)
    result = project.cli("move", "--to", "elsewhere")
    assert result.code == 2 and "Stop the server" in result.err
    assert not (project.folder / "elsewhere").exists()


def rewritten(body, change):
    """The file with its header or its first rows changed, and a correct checksum."""
    plain, values = gzip.decompress(body)[len(backups.MARK) :], []
    while plain:
        end = 8 + int.from_bytes(plain[:8])
        values.append(msgspec.msgpack.decode(plain[8:end]))
        plain = plain[end:]
    change(values)
    bodies = map(msgspec.msgpack.encode, values)
    return gzip.compress(backups.MARK + b"".join(len(one).to_bytes(8) + one for one in bodies))


def test_a_damaged_or_newer_file_makes_nothing(project, monkeypatch):
    run(Workspace())
    project.cli("backup", "all.backup")
    body = (project.folder / "all.backup").read_bytes()
    files = [(body[:size], "damaged") for size in (0, 5, len(body) // 2, len(body) - 1)]
    for at in range(20, len(body), len(body) // 12):
        files.append((body[:at] + bytes([body[at] ^ 16]) + body[at + 1 :], "damaged|newer"))
    files += [
        (body + body, "damaged"),
        (gzip.compress(b"{}"), "not a backup"),
        (rewritten(body, lambda values: values.pop(1)), "do not add up"),
        (rewritten(body, lambda values: values[1].__setitem__(1, "no table")), "the table"),
        (rewritten(body, lambda values: values[0]["formats"].update({"../up": 1})), "project"),
        (rewritten(body, lambda values: values[0]["formats"].update(default=99)), "newer format"),
    ]
    for content, said in files:
        project.write("bad.backup", content)
        result, copy = restore(project, monkeypatch, "bad.backup")
        assert result.code == 2 and any(one in result.err for one in said.split("|")), result.err
        assert not copy.root.exists()


@pytest.mark.parametrize("into", ["sqlite", "postgres"])
def test_a_failure_part_way_leaves_the_destination_empty(request, project, team, into):
    fill(team)
    url = request.getfixturevalue("postgres") if into == "postgres" else None
    copy, parts = Location(project.folder / "copy", url), layout.parts(team.location)
    with copying.reading(team.location, parts, files=True) as batches:
        every = list(batches)
    with pytest.raises(StoreError):
        copying.write(copy, parts, [*every, every[0]])
    assert contents(copy) == []
    assert copying.write(copy, parts, every) == len(contents(team.location))


KILLING = """
import gc, itertools, os, signal, sys
import steelyard.cli.commands.move, steelyard.cli.commands.restore
from steelyard.cli import main
from steelyard.store.db.connection import Connection

def moment():
    if next(moments) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)

def watched(db, sql, parameters=(), query=Connection.query):
    rows = query(db, sql, parameters)
    if sql == "COMMIT":
        moment()
    return rows

def heard(event, arguments):
    is_database = event == "os.remove" and str(arguments[0]).endswith(".db")
    if is_database or event in ("os.rename", "shutil.rmtree"):
        moment()

gc.freeze()  # or each fork would copy every page, and walk them as it ends
for line in sys.stdin:
    fatal, home, *command = line.split()
    if not (child := os.fork()):
        fatal, moments, Connection.query = int(fatal), itertools.count(), watched
        os.environ["STEELYARD_HOME"] = home
        os.dup2(2, 1)
        sys.addaudithook(heard)
        main(command)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""
"""Runs each command that it reads, and kills it at the given commit, rename or removal."""


@pytest.mark.parametrize("how", ["restore", "move into empty tables", "move to postgres"])
def test_a_kill_at_any_point_leaves_all_or_nothing(request, project, team, how):
    team.projects.create("side")
    for name in ("default", "side"):
        run(team.workspace(name))
    whole, outcomes = contents(team.location), []
    project.cli("backup", "all.backup")
    url = request.getfixturevalue("postgres") if "postgres" in how else None
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", KILLING], **pipes) as killer:

        def attempt(fatal, copy):
            line = f"{copy.root.name} restore all.backup"
            line = f".steelyard move --to {url or copy.root.name}" if "move" in how else line
            print(fatal, line, file=killer.stdin, flush=True)
            return int(killer.stdout.readline())

        for fatal in range(100):
            copy = Location(project.folder / f"copy{fatal}", url)
            if "empty" in how:
                copy.connect().close()
            # On PostgreSQL the empty tables stay, so each attempt gets one commit further.
            if attempt(0 if url else fatal, copy) == 0:
                break
            found = contents(copy) if layout.parts(copy) else []
            assert found in ([], whole), fatal
            outcomes.append(bool(found))
            if url and found:
                break
            if not (url or found):
                assert attempt(-1, copy) == 0 and contents(copy) == whole
            assert not list(copy.root.glob(".restor*"))
    assert outcomes == sorted(outcomes) and {*outcomes} == {False, True}
    assert contents(copy) == whole


def test_a_backup_makes_no_workspace_and_replaces_no_other_file(project):
    assert project.cli("backup", "all.backup").code == 2
    assert list(project.folder.iterdir()) == []
    project.run(cases("+"))
    assert project.cli("backup", "cases.jsonl").code == 2
    assert [project.cli("backup", "all.backup").code for _ in range(2)] == [0, 0]


def test_a_saved_run_is_a_baseline_in_another_project(project, either_database):
    workspace = Workspace()
    workspace.approve(made := run(workspace, "+-"), "Known.")
    workspace.save(made, "main.run")
    assert run(Workspace(project="other"), "+-", baseline="main.run").decision == "PASS"
