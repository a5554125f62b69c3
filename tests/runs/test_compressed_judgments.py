"""Prompts and replies are stored compressed, and come back exactly as they were."""

import json
import random
from hashlib import sha256

import pytest
from aged_runs import prune
from servers import error_reply, openai_reply, serve

from steelyard import Workspace
from steelyard.store.runs import blocks, evidence, runs

AWKWARD = ['"quoted" \\ and \\"', "\x01\x80 \x01", "你好\n\t😀", '{"prompt": "x"}', "\\", ""]


def words(seed, count=30):
    chance = random.Random(seed)
    return " ".join(f"{chance.getrandbits(20):x}" for _ in range(count))


def cases(count):
    def case(n):
        odd = AWKWARD[n % len(AWKWARD)]
        text = f"{odd}{words(n, 6000 if 70 <= n < 73 else 30)}{odd}"
        input = {"question": text} if n % 7 == 0 else text
        return {"id": f"c{n}", "input": input, "output": text[:50] if n % 2 else words(-n) + odd}

    return [case(n) for n in range(count)]


def reply_to(prompt):
    return json.dumps({"reason": f"ré\x01 {sha256(prompt.encode()).hexdigest()}", "pass": True})


def experiment(server, count=150, **more):
    judge = {"type": "judge", "rubric": "Kind.", "model": {"name": "m", "base_url": server.url}}
    parts = {"target": {"type": "recorded", "field": "output"}, "evaluators": [judge]}
    return {"name": "test", "dataset": cases(count), "retries": 0, **parts, **more}


@pytest.fixture
def judge():
    with serve(lambda request: openai_reply(reply_to(request.prompt))) as server:
        yield server


def stored(workspace, run):
    with workspace.location.connect() as db:
        own = runs.load(db, runs.get(db, run))
        found = evidence.read(db, own, evidence.Arm.MAIN, own.positions)
        return [evidence.decode_judgments(body)[0] for one in found for _, body in one.judgments]


def sizes(workspace):
    """The bytes in rows of their own, and in blocks."""
    with workspace.location.connect() as db:
        sql = "SELECT coalesce(sum(length(body)), 0) FROM"
        return [db.query(f"{sql} {table}")[0][0] for table in ("judgments", "judgment_blocks")]


def test_every_prompt_and_reply_returns_wherever_the_run_goes(
    project, either_database, judge, monkeypatch
):
    monkeypatch.setattr(blocks, "BATCH_BYTES", 400_000)  # the long prompts then need several blocks
    monkeypatch.setattr(blocks, "MOST_LOOSE", 200_000)
    workspace = Workspace()
    run = workspace.evaluate(experiment(judge), label="main")
    sent, made = [request.prompt for request in judge.requests], stored(workspace, run.id)
    assert run.decision == "PASS" and len(made) == 300
    assert {one.details["prompt"] for one in made} <= set(sent)
    assert len({one.details["prompt"] for one in made}) == 150
    assert all(one.details["reply"] == reply_to(one.details["prompt"]) for one in made)
    assert sizes(workspace)[1] < sum(map(len, sent)) / 8

    shown = project.export(run.id)
    assert json.dumps(made[0].details["prompt"]) in json.dumps(shown[0])
    found = workspace.results.cases(run.id, search=made[200].reason[-20:])
    assert [one.id for one in found.cases] == ["c100"]

    assert stored(workspace, workspace.regrade(run.id).id) == made
    workspace.save("main", project.folder / "main.run")
    other = Workspace(project.folder / "other")
    other.evaluate(experiment(judge, 1), baseline=project.folder / "main.run")
    assert stored(other, run.id) == made and sizes(other)[1]


def test_postgresql_gives_the_room_of_moved_rows_to_new_ones(
    project, postgres_workspace, judge, monkeypatch
):
    monkeypatch.setattr(blocks, "MOST_LOOSE", 100_000)
    monkeypatch.setattr("steelyard.store.db.postgres.VACUUM_SHARE", 1)
    workspace = Workspace(project.folder, url=postgres_workspace)
    workspace.evaluate(experiment(judge, 400))
    with workspace.location.connect() as db:
        ((size,),) = db.query("SELECT pg_relation_size('judgments')")
    assert size < 700_000


def test_a_resumed_run_asks_again_only_about_its_errors(project, either_database, judge):
    answer, workspace = judge.handler, Workspace()
    judge.handler = lambda asked: openai_reply("?") if words(3) in asked.prompt else answer(asked)
    run = workspace.evaluate(experiment(judge, 60))
    assert run.decision == "INVALID" and sizes(workspace)[1]
    judge.handler, before = answer, len(judge.requests)
    assert workspace.evaluate(experiment(judge, 60), resume=run.id).decision == "PASS"
    assert sum(words(3) in one.prompt for one in judge.requests[before:]) == 2
    outcomes = [one.outcome for one in stored(workspace, run.id)]
    assert outcomes == ["pass"] * 6 + ["error"] * 2 + ["pass"] * 114


def test_the_cache_returns_its_prompts(project, judge):
    workspace = Workspace()
    first = workspace.evaluate(experiment(judge, 6, cache=True))
    judge.handler = lambda request: error_reply(500)
    again = workspace.evaluate(experiment(judge, 6, cache=True))
    with workspace.location.connect() as db:
        own = runs.load(db, runs.get(db, again.id))
        (one,) = evidence.read(db, own, evidence.Arm.MAIN, [0])
    replayed = evidence.decode_judgments(one.judgments[0][1])[0]
    assert replayed.replayed and replayed.details == stored(workspace, first.id)[0].details


def test_a_row_that_moves_while_it_is_read_comes_once(project, judge, monkeypatch):
    workspace = Workspace()
    with monkeypatch.context() as patch:
        patch.setattr(blocks, "FEWEST", 1 << 30)
        run = workspace.evaluate(experiment(judge, 20))
    made, read = stored(workspace, run.id), blocks.read
    assert not sizes(workspace)[1]

    def move_first(db, key, *rest):
        with workspace.location.connect() as other, other.transaction():
            packer = blocks.Packer()
            packer.add(other, [(key, 0, 0, 0, blocks.PROMPT * blocks.FEWEST)])
            packer.finish(other)
        return read(db, key, *rest)

    monkeypatch.setattr(blocks, "read", move_first)
    assert stored(workspace, run.id) == made and sizes(workspace)[1]


def test_retention_leaves_nothing_of_them_and_gives_no_key_out_twice(project, judge):
    workspace = Workspace()
    workspace.evaluate(experiment(judge, 1))  # drift is measured from the first
    run = workspace.evaluate(experiment(judge, 40))
    reason = stored(workspace, run.id)[10].reason[-20:].encode()
    assert sizes(workspace)[1] and reason in project.stored()
    assert prune(workspace) == {run.id}
    assert not sizes(workspace)[1] and reason not in project.stored()
    with workspace.location.connect() as db:
        newest = evidence.last_judgment(db)
        blocks.remove(db, runs.get(db, workspace.runs()[0].run).key)
        assert evidence.last_judgment(db) == newest
