"""An experiment's baseline, wherever a run starts; and what a rename must keep."""

import pytest
from stored_bot import Bot, cases

from steelyard import BadInput


@pytest.fixture
def team(site):
    site.start_worker()
    return site.project()


def test_every_way_to_start_a_run_has_the_approved_baseline(team):
    bot = Bot(team)
    workspace, good = bot.workspace, bot.run()
    with pytest.raises(BadInput, match="has been approved"):
        bot.run(baseline="approved")
    workspace.approve(good.run, "It is live.")
    bot.fail(6)
    client = team.client()
    assert client.get("/api/baseline", params={"experiment": "bot"}).json()["run"] == good.run
    written = workspace.library.get("experiment", "bot").spec | {"name": "bot"}
    workspace.triggers.add("default", "bot")
    workspace.triggers.add("own", "bot", baseline="own")
    workspace.triggers.add("nothing", "bot", baseline="none")
    compared = [
        bot.run(),
        bot.ended(client.post("/api/runs", json={"experiment": written}).json()["id"]),
        bot.fire("default"),
        bot.fire("own"),
        workspace.results.listed(workspace.evaluate({"use": "bot"}).id),
        workspace.results.listed(workspace.evaluate(written, baseline="approved").id),
    ]
    assert {(one.baseline, one.decision) for one in compared} == {(good.run, "BLOCK")}
    alone = [bot.run(baseline="none"), bot.fire("nothing")]
    assert {(one.baseline, one.decision) for one in alone} == {(None, "PASS")}
    local = workspace.evaluate(written).report
    assert local.comparison is None and any(good.run in note for note in local.notes)


def test_the_baseline_follows_its_label_and_the_last_approval(team):
    workspace = Bot(team, 3).workspace
    first = workspace.evaluate({"use": "bot"}, label="main")
    assert workspace.results.baseline("bot") is None
    workspace.approve(first, "It is live.")
    second = workspace.evaluate({"use": "bot"}, label="main")
    assert workspace.results.baseline("bot").run == second.id
    other = workspace.evaluate({"use": "bot"})
    assert workspace.results.baseline("bot").run == second.id
    workspace.approve(other, "This one.")
    assert workspace.results.baseline("bot").run == other.id


@pytest.mark.parametrize(("policy", "steady"), [({}, "PASS"), ({"pass_rate": 1}, "BLOCK")])
def test_a_schedule_compares_with_its_last_run_that_did_not_regress(team, policy, steady):
    bot = Bot(team, 1, policy=policy)
    bot.workspace.triggers.schedule("night", "bot", "0 2 1 1 *", baseline="night")
    first, second = bot.fire("night"), bot.fire("night")
    assert (first.decision, first.baseline) == ("BLOCK", None)
    assert (second.decision, second.baseline) == (steady, first.run)
    bot.fail(9)
    worse = [bot.fire("night"), bot.fire("night")]
    assert {(one.decision, one.baseline) for one in worse} == {("BLOCK", second.run)}


def test_a_new_name_has_the_approved_baseline_of_one_that_may_be_gone(team):
    bot = Bot(team)
    workspace, client = bot.workspace, team.client()
    written = workspace.library.get("experiment", "bot").spec

    def post(name, **arguments):
        body = {"experiment": written | {"name": name}, **arguments}
        return bot.ended(client.post("/api/runs", json=body).json()["id"])

    old = post("old", label="main")
    workspace.approve(old.run, "It is live.")
    beside = post("a colleague's")
    assert beside.baseline is None
    assert any(old.run in note for note in workspace.get(beside.run).report.notes)
    assert post("renamed", baseline="approved").baseline == old.run
    workspace.triggers.add("nightly", "bot", label="main")
    taken = bot.fire("nightly")
    assert taken.baseline == old.run
    bot.fail(6)
    held = [bot.fire("nightly"), bot.run()]
    assert {(one.baseline, one.decision) for one in held} == {(taken.run, "BLOCK")}
    workspace.library.archive("experiment", "bot")
    held = [post("new"), post("new", baseline="approved"), post("new", label="main")]
    assert {(one.baseline, one.decision) for one in held} == {(taken.run, "BLOCK")}

    workspace.approve(held[0].run, "It is another experiment.")
    assert post("new").baseline == post("new", label="main").baseline == held[0].run
    own = post("other", label="main", baseline="none")
    assert post("other", label="main").baseline == own.run


@pytest.mark.parametrize("keys", [{}, {"name": "bot"}])
def test_a_rename_keeps_the_baseline_history_and_schedules(team, keys, tmp_path):
    bot = Bot(team, **keys)
    workspace, good = bot.workspace, bot.run()
    workspace.approve(good.run, "It is live.")
    workspace.triggers.schedule("night", "bot", "0 2 1 1 *")
    workspace.groups.add("all", "cases")
    workspace.pushes.add(
        "chat", {"type": "webhook", "url": team.site.url}, experiments=["bot"], on=["trigger"]
    )
    for old, new in [("bot", "desk"), ("desk", "bot"), ("bot", "desk"), ("bot", "help")]:
        assert workspace.library.rename("experiment", old, new).reference == f"{new}@1"
    assert str(workspace.datasets.rename("cases", "tickets").version) == "tickets@1"
    bot.fail(6)  # by the former name, as a pipeline would
    assert [(one.name, one.version.number) for one in workspace.datasets.all()] == [("tickets", 2)]
    assert workspace.groups.all()[0].members == {"tickets": "normal"}
    assert workspace.triggers.get("night").subject == "help"
    assert workspace.pushes.find()[0].experiments == ["help"]
    again = bot.ended(workspace.jobs.submit(workspace.results.recipe(good.run)).id)
    later = [bot.fire("night"), bot.run("help"), bot.run("desk"), again]
    assert {(one.experiment, one.baseline) for one in later} == {("help", good.run)}
    assert (
        workspace.results.names() == ["help"] and len(workspace.insights.trend("help").points) == 5
    )
    assert workspace.get(good.run).report.experiment == "help"
    workspace.save(good.run, tmp_path / "good.run")
    elsewhere = Bot(team.site.project()).workspace
    with (tmp_path / "good.run").open("rb") as file:
        assert elsewhere.transfers.upload(file).id == good.run


def test_a_rename_takes_no_name_that_is_or_was_anothers(team):
    workspace = Bot(team).workspace
    spec = workspace.library.get("experiment", "bot").spec
    workspace.library.save("experiment", "other", spec)
    workspace.library.rename("experiment", "other", "newer")
    workspace.evaluate(spec, name="from-a-file")
    workspace.datasets.import_(cases(0), "more")
    refused = {
        "newer": "another",
        "other": "now called",
        "from-a-file": "Other runs",
        "a b": "name",
    }
    for name, said in refused.items():
        with pytest.raises(BadInput, match=said):
            workspace.library.rename("experiment", "bot", name)
    with pytest.raises(BadInput, match="another dataset"):
        workspace.datasets.rename("cases", "more")
    assert [one.name for one in workspace.library.find()] == ["bot", "newer"]


def test_an_edit_is_checked_with_the_editors_rights_and_refused_when_stale(team):
    triggers = Bot(team).workspace.triggers
    made, client = triggers.schedule("night", "bot", "0 2 1 1 *", baseline="night"), team.client()
    for bad in (
        {"cron": "61 * * * *"},
        {"scheme": "github"},
        {"subject": "gone"},
        {"does": "file"},
    ):
        assert 400 <= client.patch("/api/triggers/night", json=bad).status_code < 500
    edited = client.patch("/api/triggers/night", json={"label": "n"}).json()
    assert (edited["author"], edited["baseline"], edited["cron"]) == ("editor", "n", made.cron)
    with pytest.raises(BadInput, match="editor changed this trigger meanwhile"):
        triggers.edit("night", seen=made.created, timezone="Asia/Tokyo")
    with pytest.raises(BadInput, match="not a webhook"):
        triggers.renew_secret("night")
