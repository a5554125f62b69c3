"""Triggers, with the worker's turns taken by hand and the clock set at will."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import pytest
from croniter import croniter
from servers import Response, serve

from steelyard import Actor, BadInput, Workspace
from steelyard.service.access.actors import Forbidden
from steelyard.service.team.api import Team
from steelyard.service.triggers import clock, firings, hooks
from steelyard.service.triggers.poll import catch_up, process
from steelyard.store import triggers as rows
from steelyard.store.runs import runs

CASES = [{"id": "a", "input": "q", "expected": "yes", "output": "yes"}]
PLAIN = {"dataset": CASES, "target": {"type": "recorded", "field": "output"}}
PLAIN["evaluators"] = ["equals"]
BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture
def workspace(project):
    workspace = Workspace()
    workspace.library.save("experiment", "plain", PLAIN)
    return workspace


@pytest.fixture
def set_clock(monkeypatch):
    return lambda moment: monkeypatch.setattr(clock, "now", lambda: moment.astimezone(UTC))


def end_jobs(workspace):
    for job in workspace.jobs.find(state="queued"):
        workspace.jobs.cancel(job.id)


def turn(workspace, name, minutes=0):
    """What the task does when the trigger is woken, so many minutes on."""
    process(workspace.location, name, clock.now() + timedelta(minutes=minutes))


def release(workspace, secret, tag):
    body = json.dumps({"object_kind": "release", "action": "create", "tag": tag}).encode()
    hooks.receive(workspace.location, "default", "rel", {"x-gitlab-token": secret}, body)


def states(workspace, name):
    return [one.state for one in reversed(workspace.triggers.history(name))]


def manifest(workspace, run):
    with workspace.location.connect() as db:
        return runs.load(db, runs.get(db, run)).manifest


@pytest.mark.parametrize(
    ("cron", "day", "ticks", "fired"),
    [
        ("30 2 * * *", (2027, 10, 31), 2, ["02:30+02:00"]),
        ("30 2 * * *", (2027, 3, 28), 1, ["03:00+02:00"]),
        ("30 * * * *", (2027, 10, 31), 5, ["00:30+02:00", "01:30+02:00", "02:30+02:00"]),
    ],
)
def test_a_set_hour_fires_once_when_the_clocks_change(
    workspace, set_clock, cron, day, ticks, fired
):
    set_clock(midnight := datetime(*day, tzinfo=BERLIN))
    workspace.triggers.schedule("night", "plain", cron, "Europe/Berlin")
    times, seen = croniter(cron, midnight), []
    for _ in range(ticks):  # as the scheduler gives them
        set_clock(at := times.get_next(datetime))
        before = len(workspace.triggers.history("night"))
        turn(workspace, "night")
        seen += [at.isoformat(timespec="minutes")[11:]] * (len(states(workspace, "night")) - before)
    hourly = ["02:30+01:00", "03:30+01:00"] * (cron == "30 * * * *")
    assert seen == fired + hourly


def test_missed_times_collapse_and_many_workers_make_one_run(either_database, workspace, set_clock):
    set_clock(datetime(2027, 5, 1, 12, tzinfo=UTC))
    assert (
        workspace.triggers.schedule("night", "plain", "@daily").next == "2027-05-02T00:00:00+00:00"
    )
    set_clock(datetime(2027, 5, 9, 12, tzinfo=UTC))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: turn(workspace, "night"), range(4)))
    trigger = workspace.triggers.get("night")
    assert (
        states(workspace, "night") == ["started"]
        and "missed since 2027-05-02" in trigger.last.about
    )
    assert [job.run for job in workspace.jobs.find()] == [trigger.last.run]
    assert trigger.next == "2027-05-10T00:00:00+00:00"
    assert [run.label for run in workspace.runs()] == ["night"]


def test_a_crash_after_the_job_is_made_makes_no_second(workspace, monkeypatch):
    workspace.triggers.add("go", "plain")
    with monkeypatch.context() as patch:
        patch.setattr(firings.triggers, "change_firing", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            workspace.triggers.fire("go")
    workspace.triggers.fire("go")
    assert states(workspace, "go") == ["started", "waiting"] and len(workspace.runs()) == 1


def test_a_firing_does_not_show_an_exception_as_a_plain_pass(workspace):
    failing = {"input": "q", "expected": "a", "output": "b"}
    spec = {"dataset": [failing], "target": {"type": "recorded", "field": "output"}}
    workspace.library.save("experiment", "failing", spec | {"evaluators": ["equals"]})
    workspace.triggers.add("go", "failing")
    run = workspace.triggers.fire("go").run
    assert workspace.evaluate({"use": "failing"}, resume=True).id == run
    workspace.reviews.make_exception(run, owner="support", reason="Known.")
    (firing,) = workspace.triggers.history("go")
    assert (firing.decision, firing.exception_to, firing.scope) == ("PASS", "BLOCK", "full")


def test_runs_do_not_pile_up_behind_a_slow_one(workspace):
    workspace.triggers.add("go", "plain")
    ids = [workspace.triggers.fire("go", key=key).id for key in "aabcd"]
    assert ids[0] == ids[1] and len(workspace.runs()) == 1
    assert states(workspace, "go") == ["started", "merged", "merged", "waiting"]
    end_jobs(workspace)
    turn(workspace, "go")
    assert states(workspace, "go") == ["done", "merged", "merged", "started"]


def test_each_waiting_release_is_called_for_in_its_turn(either_database, workspace):
    secret = workspace.triggers.webhook("rel", "plain", scheme="gitlab").secret
    for tag in ("v1", "v2", "v3"):
        release(workspace, secret, tag)
    for done in range(4):
        before = len(workspace.jobs.find(kind="trigger"))
        with workspace.location.team.connect() as team:
            catch_up(team, [])
            assert len(workspace.jobs.find(kind="trigger")) == before + 1
            turn(workspace, "rel")
            catch_up(team, [])  # nothing to do while the run is going
            assert len(workspace.jobs.find(kind="trigger")) == before + 1
        assert states(workspace, "rel") == (["done"] * done + ["started", "waiting", "waiting"])[:3]
        end_jobs(workspace)


def test_a_pause_is_not_made_up_for(workspace, set_clock):
    set_clock(start := datetime(2027, 5, 1, 12, tzinfo=UTC))
    workspace.triggers.schedule("night", "plain", "0 0 * * *")
    assert workspace.triggers.pause("night").next is None
    set_clock(start + timedelta(days=3))
    turn(workspace, "night")
    assert workspace.triggers.resume("night").next == "2027-05-05T00:00:00+00:00"
    turn(workspace, "night")
    assert states(workspace, "night") == []


def test_a_patrol_compares_with_its_last_good_run(workspace):
    def baseline():
        end_jobs(workspace)
        run = workspace.triggers.fire("patrol").run
        with workspace.location.connect() as db:
            return runs.get(db, run).baseline

    failing = {"use": "plain", "dataset": [CASES[0] | {"output": "no"}]}
    workspace.triggers.add("patrol", "plain", baseline="patrol")
    workspace.evaluate(failing, label="patrol")
    assert baseline() is None  # its failures would otherwise pass from then on
    good = workspace.evaluate({"use": "plain"}, label="patrol")
    workspace.evaluate(failing, label="patrol")
    workspace.evaluate({"use": "plain", "name": "another"}, label="patrol")
    assert baseline() == good.id


def test_a_firing_that_cannot_start_is_recorded_and_pushed(workspace):
    team = Team(workspace.location)
    team.accounts.create("eve")
    team.projects.grant("default", "eve", "editor")
    Workspace(actor=team.actor("eve", "default")).triggers.schedule("night", "plain", "* * * * *")
    team.projects.grant("default", "eve", "viewer")
    with serve(lambda _: "ok") as slack:
        workspace.pushes.add("slack", {"type": "webhook", "url": slack.url})
        turn(workspace, "night", 2)
        assert workspace.pushes.deliver() == 1
    last = workspace.triggers.get("night").last
    assert last.state == "failed" and "eve has the role viewer" in last.error
    assert slack.requests[0].json["text"].startswith("The trigger night failed")
    assert workspace.runs() == []


def test_a_cause_that_could_quote_a_release_set_is_withheld(workspace):
    workspace.datasets.import_([{"input": "q", "output": "a"}], name="held", use="release")
    workspace.library.save("evaluator", "check", {"type": "json"})
    keys = {"dataset": "held", "target": {"type": "recorded", "field": "output"}}
    workspace.library.save("experiment", "e", keys | {"evaluators": [{"use": "check"}]})
    workspace.triggers.add("go", "e")
    workspace.library.save("evaluator", "check", {"type": "equals"})
    assert "held@1" in workspace.triggers.fire("go").error
    assert (
        "only that set's readers"
        in Workspace(actor=Actor("vic", "viewer")).triggers.get("go").last.error
    )


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"cron": "nightly"}, "is not a cron expression"),
        ({"cron": "0 0 30 2 *"}, "ever comes"),
        ({"cron": "R * * * *"}, "is not a cron expression"),
        ({"cron": "*/0 * * * *"}, "is not a cron expression"),
        ({"cron": "* * * * * *"}, "by the second"),
        ({"timezone": "Europe/Berln"}, '"Europe/Berlin"'),
        ({"experiment": "plian"}, '"plain"'),
        ({"name": "a/b"}, "cannot name a trigger"),
        ({"baseline": "mian"}, "mian"),
        ({"kind": "template", "experiment": "open"}, '"dataset" is missing'),
        ({"kind": "file"}, "takes admin"),
        ({"arguments": {"use": "other"}}, "cannot have the key"),
        ({"arguments": {"target": {"type": "python", "function": "a.py:f"}}}, "run code"),
        ({"lable": "x"}, '"label"'),
    ],
)
def test_bad_input_makes_no_trigger(workspace, changes, complaint):
    workspace.library.save("template", "open", PLAIN | {"dataset": None})
    given = {"name": "night", "experiment": "plain", "cron": "0 0 * * *"} | changes
    with pytest.raises(BadInput, match=complaint):
        Workspace(actor=Actor("eve", "editor")).triggers.schedule(**given)
    assert workspace.triggers.find() == []


def test_the_least_roles(workspace):
    workspace.triggers.add("go", "plain")
    triggers = Workspace(actor=Actor("rita", "reviewer")).triggers
    assert triggers.find() == [triggers.get("go")] and triggers.history("go") == []
    for refused in [
        *(partial(one, "go") for one in (triggers.fire, triggers.pause, triggers.resume)),
        partial(triggers.remove, "go"),
        partial(triggers.add, "x", "plain"),
        partial(triggers.schedule, "x", "plain", "@daily"),
        partial(triggers.watch, "x", "plain", "."),
        partial(triggers.webhook, "x", "plain"),
        partial(triggers.catch_up, "x", "@daily"),
        partial(Workspace(actor=Actor("eve", "editor")).triggers.sync, "x", "d", "@daily"),
    ]:
        with pytest.raises(Forbidden):
            refused()
    fired = workspace.triggers.fire("go")
    with pytest.raises(BadInput, match="set by a trigger"):
        workspace.evaluate({"use": "plain", "firing": fired.id})


def test_the_commands(project, workspace):
    workspace.library.save("template", "open", PLAIN | {"dataset": None})
    project.write("parts.yaml", {"dataset": CASES})
    made = project.cli(
        *("trigger", "schedule", "night", "open", "--kind", "template", "--with", "parts.yaml"),
        *("--cron", "30 2 * * *", "--timezone", "Europe/Berlin"),
    )
    assert "30 2 * * * Europe/Berlin" in made.out, made.err
    assert "is a trigger called" in project.cli("trigger", "add", "night", "plain").err
    run = project.cli("trigger", "fire", "night", "--json").json["run"]
    assert run in project.cli("trigger", "history", "night").out
    assert "paused" in project.cli("trigger", "pause", "night").out
    assert "shown this once: whsec_" in project.cli("trigger", "webhook", "rel", "plain").out
    assert project.cli("trigger", "remove", "night").code == 0
    listed = project.cli("trigger", "list", "--json")
    assert [one["name"] for one in listed.json] == ["rel"] and "whsec_" not in listed.out


class Repository:
    def __init__(self, path):
        self.path, self.url = path, path.as_uri()
        path.mkdir()
        self.git("init", "-q", "-b", "main")

    def git(self, *words):
        who = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        return subprocess.check_output(["git", *who, *words], cwd=self.path, text=True).strip()

    def commit(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)
        self.git("add", ".")
        self.git("commit", "-qm", "change")
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def repository(project, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return Repository(project.folder / "origin")


@pytest.fixture
def poll(workspace):
    minutes = iter(range(2, 1000, 2))

    def poll(name="docs"):
        turn(workspace, name, next(minutes))
        return [(one.cause, one.commit) for one in reversed(workspace.triggers.history(name))]

    return poll


@pytest.mark.needs("git")
def test_a_watched_repository_fires_for_its_paths_and_new_domains(workspace, repository, poll):
    pages = {f"docs/{name}/index.md": "# Page\n\nText.\n" for name in ("orders", "refunds")}
    first = repository.commit(pages | {"kb/manifest.yaml": "domains: {orders: }"})
    docs, kb = ({"location": repository.url, "folder": name} for name in ("docs", "kb"))
    scenario = {"type": "knowledge_base", "docs": docs, "workspace": kb, "source": []}
    workspace.library.save("experiment", "kb", {"scenario": scenario})
    workspace.triggers.watch("docs", "kb", repository.url, paths=["docs/", "!docs/*/draft.md"])
    repository.commit({"README.md": "x", "docs/orders/draft.md": "# Draft\n"})
    assert poll() == [("registered", first)]

    second = repository.commit({"docs/orders/index.md": "# Orders\n\nText.\n"})
    assert poll()[1:] == [("commit", second)]
    repository.commit({"README.md": "The branch moves on while the firing waits."})
    end_jobs(workspace)
    poll()
    tested = manifest(workspace, workspace.triggers.get("docs").last.run)
    assert tested.facts["(scenario)"] == {"docs commit": second, "workspace commit": second}
    assert tested.experiment["library"] == {
        "experiment": "kb@1",
        "trigger": "docs",
        "commit": second,
    }

    third = repository.commit({"kb/manifest.yaml": "domains: {orders: , refunds: }"})
    assert poll()[2:] == [("domain", third)]
    assert workspace.triggers.get("docs").last.about == "refunds"
    repository.git("reset", "-q", "--hard", first)  # a forced push
    assert poll()[3:] == [("commit", first)]


@pytest.mark.needs("git")
def test_an_experiment_in_the_repository_is_that_of_the_commit(workspace, repository, poll):
    spec = "dataset: cases.csv\ntarget: {type: recorded, field: output}\nevaluators: [equals]\n"
    repository.commit(
        {"evals/gate.yaml": spec, "evals/cases.csv": "input,expected,output\n1,1,1\n"}
    )
    with pytest.raises(BadInput, match="has no file"):
        workspace.triggers.watch("docs", "../../x.yaml", "origin", kind="file")
    with pytest.raises(BadInput, match="nothing would be watched"):
        workspace.triggers.watch("docs", "evals/gate.yaml", "origin", kind="file", paths=["evls"])
    workspace.triggers.watch("docs", "evals/gate.yaml", "origin", kind="file")
    repository.commit({"evals/cases.csv": "input,expected,output\n1,1,1\n2,2,2\n"})
    (repository.path / "evals/cases.csv").write_text("not committed")
    end_jobs(workspace)
    poll()
    made = [manifest(workspace, one.run) for one in workspace.triggers.history("docs")]
    assert [(one.experiment["name"], one.dataset.cases) for one in made] == [
        ("gate", 2),
        ("gate", 1),
    ]
    end_jobs(workspace)
    repository.git("checkout", "-q", ".")
    last = workspace.evaluate(repository.path / "evals/gate.yaml", label="docs")
    repository.commit({"evals/gate.yaml": f"name: renamed\n{spec.replace('equals', 'contains')}"})
    poll()
    with workspace.location.connect() as db:
        assert runs.get(db, workspace.triggers.get("docs").last.run).baseline == last.id


@pytest.mark.needs("git")
def test_the_workspace_may_lie_in_the_watched_folder(repository):
    spec = "scenario: {type: knowledge_base, docs: ./docs, source: []}"
    repository.commit({"kb.yaml": spec, "docs/a.md": "# A\n\nText.\n"})
    triggers = Workspace(repository.path / ".steelyard").triggers
    last = triggers.watch("docs", "kb.yaml", "origin", kind="file").last
    assert (last.state, last.error) == ("started", None)


@pytest.mark.needs("git")
def test_an_outage_is_recorded_once(workspace, repository, poll):
    first = repository.commit({"a": "1"})
    workspace.triggers.watch("docs", "plain", repository.url)
    away = repository.path.rename(repository.path.with_name("away"))
    assert poll() == poll() == [("registered", first), ("poll", None)]
    assert "cannot be fetched" in workspace.triggers.get("docs").last.error
    away.rename(repository.path)
    second = repository.commit({"a": "2"})
    assert poll()[2:] == [("commit", second)]


@pytest.mark.needs("git")
def test_an_editor_watches_only_an_allowed_address(project, workspace, repository):
    first = repository.commit({"a": "1"})
    repository.git("update-server-info")

    def files(request):
        if request.path.startswith("/moved/"):
            return Response("", 302, {"Location": request.path.replace("/moved/", "/repo/")})
        path = repository.path / ".git" / request.path.partition("?")[0].removeprefix("/repo/")
        return path.read_bytes() if path.is_file() else Response("", 404)

    watch = partial(Workspace(actor=Actor("eve", "editor")).triggers.watch, "docs", "plain")
    with serve(files) as server:
        for place in ("origin", repository.url, f"{server.url}/repo", "${env:HOME}"):
            with pytest.raises(Forbidden):
                watch(place)
        assert server.requests == []
        Team(workspace.location).addresses.allow(f"{server.url}/moved")
        with pytest.raises(BadInput, match="cannot be fetched"):
            watch(f"{server.url}/moved")
        assert all(request.path.startswith("/moved/") for request in server.requests)
        Team(workspace.location).addresses.allow(f"{server.url}/repo")
        with pytest.raises(BadInput, match="never stored"):
            watch(f"{server.url}/repo".replace("//", "//me:pw@"))
        assert watch(f"{server.url}/repo").last.commit == first
    assert b"me:pw" not in project.stored()


@pytest.mark.needs("git")
def test_a_release_tests_its_tag(workspace, repository):
    tagged = repository.commit({"docs/a.md": "# A\n\nText.\n"})
    repository.git("tag", "-am", "One", "v1")
    repository.commit({"docs/a.md": "# B\n\nText.\n"})
    scenario = {"type": "knowledge_base", "docs": "origin/docs", "source": []}
    workspace.library.save("experiment", "kb", {"scenario": scenario})
    hook = workspace.triggers.webhook("rel", "kb", scheme="gitlab", repository="origin")
    for tag in ("v1~0", "--help", "v1"):
        release(workspace, hook.secret, tag)
    turn(workspace, "rel")
    assert states(workspace, "rel") == ["failed", "failed", "started"]
    tested = manifest(workspace, workspace.triggers.get("rel").last.run)
    assert tested.facts["(scenario)"] == {"docs commit": tagged}
    assert tested.experiment["library"]["release"] == "v1"


@pytest.mark.needs("git")
@pytest.mark.parametrize("home", ["origin/.steelyard", "elsewhere"])
def test_a_target_from_the_repository_has_the_version_of_its_commit(project, repository, home):
    """Or a cache would answer for a commit that changes only a file which the target reads."""
    spec = {"dataset": CASES, "target": {"type": "python", "function": "app.py:answer"}}
    spec |= {"evaluators": ["equals"]}
    files = {"e.yaml": json.dumps(spec), "app.py": "def answer(input): return 'yes'"}
    commits = [repository.commit(files)]
    workspace = Workspace(project.folder / home)
    workspace.triggers.watch("code", "e.yaml", "origin", kind="file")
    commits.append(repository.commit({"prompt.txt": "new"}))
    end_jobs(workspace)
    turn(workspace, "code", 2)
    second, first = (manifest(workspace, one.run) for one in workspace.triggers.history("code"))
    assert [first.git["commit"], second.git["commit"]] == commits
    assert first.target.hash != second.target.hash
    repository.commit({"README.md": "The checkout around the workspace moves on."})
    end_jobs(workspace)
    assert workspace.jobs.resume(workspace.triggers.get("code").last.run).state == "queued"


def test_old_firings_are_forgotten_but_for_a_webhooks(either_database, workspace, monkeypatch):
    monkeypatch.setattr(rows, "KEPT_FIRINGS", 1)
    workspace.triggers.schedule("often", "plain", "* * * * *")
    secret = workspace.triggers.webhook("rel", "plain", scheme="gitlab").secret
    for n in range(1, 4):
        end_jobs(workspace)
        release(workspace, secret, f"v{n}")
        turn(workspace, "rel")
        turn(workspace, "often", 2 * n)
    turn(workspace, "often", 10)
    with workspace.location.team.connect() as team:
        rows.prune(team)
    assert (states(workspace, "often"), len(states(workspace, "rel"))) == (
        ["started", "waiting"],
        3,
    )
