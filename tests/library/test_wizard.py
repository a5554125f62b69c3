"""Building an experiment in the pages, and the pages of what is stored."""

import json
from urllib.parse import unquote

import pytest
from forms import HOSTILE, Screen, post
from servers import error_reply, openai_reply, serve
from serving import assert_accessible, chromium, site, until, visiting  # noqa: F401

from steelyard import Actor, Workspace
from steelyard.formats.yaml import Document
from steelyard.service.access.actors import Forbidden
from steelyard.service.setup.templates import write_template

CASES = [
    {"id": f"c{n}", "input": f"q{n}", "expected": "007", "reply": "007" if n else HOSTILE}
    for n in range(5)
]
SPEC = {
    "dataset": "support",
    "target": {"type": "recorded", "field": "reply"},
    "evaluators": [{"type": "equals"}],
}


@pytest.fixture
def team(site):  # noqa: F811
    project = site.project()
    project.workspace.datasets.import_(CASES, "support")
    return project


@pytest.fixture(scope="module")
def model(site):  # noqa: F811
    def reply(request):
        if request.json["model"] == "locked":
            return error_reply(401)
        judging = request.json["model"] == "judge"
        return openai_reply(
            json.dumps({"reason": "It is polite.", "pass": True}) if judging else "007"
        )

    with serve(reply) as server:
        site.team.addresses.allow(server.url)
        yield server


def wizard(team, role="editor", **query):
    return Screen.at(team.client(role), f"{team.url}/experiments/new", **query)


def built(team, name="bot"):
    """On the third step, with a recorded target and one check."""
    screen = wizard(team).fill(Name=name, Target="type:recorded").press()
    screen = screen.press("Next").fill(Dataset="support").press()
    assert "which these cases lack" in screen.text
    screen = screen.press("Use reply").press("Next")
    return screen.press("Add Exact match")


def tried(team, screen, button="Try on three cases", **values):
    """The wizard once its trial or its estimate has ended."""
    team.site.start_worker()
    started = screen.press(button, **values)
    until(lambda: team.workspace.jobs.get(started.values["trial"]).ended)
    return started.press()


def stored(team, spec):
    team.workspace.library.save("template", "start", spec)
    return wizard(team, template="start", step=3)


def test_three_steps_make_a_run_and_a_schedule(team):
    team.site.start_worker()
    screen = built(team).fill(
        Value="007", Minimum_pass_rate="80", Label="main", Schedule="0 2 * * *"
    )
    screen = screen.press().fill(Time_zone="Europe/Berlin")
    sent = screen.values | {"e0.equals.weight": "2", "do": "run"}
    answer = screen.client.post(screen.action, data=sent)
    assert answer.status_code == 303, answer.text
    job = answer.headers["location"].removeprefix(f"/p/{team.name}/jobs/")
    until(lambda: team.workspace.jobs.get(job).ended)
    (run,) = team.workspace.runs()
    assert (run.experiment, run.label, run.decision, run.passed) == ("bot", "main", "PASS", 4)
    assert team.workspace.library.get("experiment", "bot").spec == SPEC | {
        "evaluators": [{"type": "equals", "value": "007", "weight": 2}],
        "policy": {"pass_rate": 0.8},
    }
    (trigger,) = team.workspace.triggers.find()
    assert all(word in repr(trigger) for word in ("0 2 * * *", "Europe/Berlin", "main"))
    shown = Screen.at(team.client("viewer"), f"{team.url}/experiments/bot")
    assert f"/p/{team.name}/runs/{run.run}" in shown.links.values()
    assert "PASS" in Screen.at(team.client("viewer"), f"{team.url}/experiments").text


def test_a_schedule_is_changed_but_replaces_no_other_trigger(team):
    screen = (
        built(team)
        .fill(Schedule="(other)", Label="night")
        .press()
        .fill(Cron_expression="61 * * * *")
    )
    refused = screen.press("Save without running")
    assert (refused.invalid, team.workspace.library.find()) == (["cron"], [])
    assert (
        "Next scheduled run"
        in refused.fill(Cron_expression="5 4 * * *").press("Save without running").text
    )
    wizard(team, edit="bot", step=3).fill(Schedule="0 * * * *").press("Save without running")
    (trigger,) = team.workspace.triggers.find()
    assert (trigger.cron, trigger.label) == ("0 * * * *", "night")
    team.workspace.triggers.schedule("other", "bot", "0 0 1 1 *")
    assert built(team, "other").fill(Schedule="0 * * * *").press("Save and run").status == 400
    assert team.workspace.triggers.get("other").subject == "bot"


def test_nothing_typed_is_lost_to_a_step_another_type_or_an_error(team):
    screen = built(team).fill(Value=HOSTILE, Trials_per_case="many", Baseline=HOSTILE)
    screen = screen.press("What to test").fill(Description=f"\n{HOSTILE}\n", Target="type:chat")
    screen = screen.press().fill(Target="type:recorded").press("How to judge")
    before = screen.values
    refused = screen.press("Save without running")
    assert (refused.status, refused.invalid) == (400, ["top.trials"])
    assert '"many" is not a number' in refused.text
    assert refused.values == before
    assert refused.fill(Trials_per_case="", Baseline="").press("Save without running").status == 200
    spec = team.workspace.library.get("experiment", "bot").spec
    assert (spec["description"], spec["evaluators"][0]["value"]) == (f"\n{HOSTILE}\n", HOSTILE)
    assert spec["target"] == SPEC["target"]
    for address in ("experiments", "experiments/bot", "experiments/new?edit=bot"):
        assert Screen.at(team.client(), f"{team.url}/{address}").status == 200


def test_an_error_leads_to_its_step_and_control(team):
    assert wizard(team).fill(Name="bot").press("Next").invalid == ["target"]
    nameless = built(team).press("Save and run", name="my bot")
    assert (nameless.values["step"], nameless.invalid) == ("1", ["name"])
    unjudged = built(team).press("Remove evaluator 1").press("Save and run")
    assert (unjudged.status, "Add an evaluator, to judge" in unjudged.text) == (400, True)
    regex = stored(team, SPEC).press("Add Regular expression")
    refused = regex.fill(Pattern="(").press("Try on three cases")
    assert (refused.values["step"], refused.invalid) == ("3", ["e1.regex.pattern"])
    assert "Evaluator 2, Pattern:" in refused.text
    assert refused.press("Remove evaluator 2").press("Try on three cases").status == 200


def test_a_step_checks_its_own_fields(team):
    screen = wizard(team).fill(Name="my bot", Target="type:http").press()
    assert screen.press("Next").invalid == ["name"]
    refused = screen.fill(Name="bot", URL="not a URL").press("Next")
    assert (refused.values["step"], refused.invalid) == ("1", ["target.http.url"])
    assert "URL: this is not an http" in refused.text
    with serve(lambda request: "") as unlisted:
        refused = screen.fill(URL=unlisted.url).press("Next")
    assert (refused.values["step"], refused.status) == ("1", 403)
    second = screen.fill(Target="type:recorded").press("Next").fill(Dataset="support").press("Next")
    assert (second.values["step"], second.invalid) == ("2", ["dataset"])


@pytest.mark.parametrize(
    "keys",
    [
        {"variants": {"field": {"one": "reply", "two": "reply"}}, "race": True},
        {"target": None, "variants": {"target": {"ours": SPEC["target"], "b": SPEC["target"]}}},
        {"target": {"type": "chat"}, "variants": {"model": {"z": "MODEL", "a": "MODEL"}}},
        {"policy": {"pass_rate": 1 / 3, "tolerance": 0.005, "evaluators": {"equals": 0.07}}},
        {"policy": {"evaluators": {"equals": {"score": 7}}}, "miners": [{"type": "rules"}]},
    ],
)
def test_an_edit_keeps_all_that_it_did_not_touch(team, model, keys):
    named = json.dumps(SPEC | keys).replace(
        '"MODEL"', json.dumps({"name": "m", "base_url": model.url})
    )
    spec = {key: value for key, value in json.loads(named).items() if value}
    team.workspace.library.save("experiment", "bot", spec)
    screen = wizard(team, edit="bot").press("Next").press("Next").fill(Trials_per_case="2")
    assert "For 5 cases" in tried(team, screen, "Estimate calls").text
    assert "q2" in tried(team, screen).text
    assert screen.press("Save without running").status == 200
    saved = team.workspace.library.get("experiment", "bot").spec
    assert saved == spec | {"trials": 2}
    assert json.dumps(saved.get("variants")) == json.dumps(spec.get("variants"))


def test_a_trial_shows_outputs_and_verdicts_and_is_no_run(team, model):
    chat, judge = ({"name": name, "base_url": model.url} for name in ("bot", "judge"))
    polite = {"type": "judge", "model": judge, "rubric": "Be polite.", "repeats": 1}
    team.workspace.library.save("evaluator", "tone", polite)
    keys = {"target": {"type": "chat", "model": chat}, "evaluators": [{"use": "tone"}], "trials": 2}
    screen = stored(team, SPEC | keys)
    model.requests.clear()
    assert "Total 20 calls" in (counted := tried(team, screen, "Estimate calls")).text
    assert "Total 20 calls" not in counted.fill(Label="main").press().text
    shown = tried(team, screen.fill(Label="main"))
    assert (shown.text.count("It is polite."), len(model.requests)) == (6, 6)
    assert all(words in shown.text for words in ("q2", "Output 007", "Be polite."))
    assert "q3" not in shown.text
    assert team.workspace.runs() == []
    locked = tried(team, screen, **{"target.chat.model": "locked"})
    assert "A full run would end without a decision" in locked.text


def test_a_trial_of_a_file_leaves_no_run_in_either_database(project, either_database):
    project.write("cases.jsonl", CASES)
    project.write("outputs.jsonl", [{"id": "c1", "output": "007"}, {"id": "c0", "output": "7"}])
    target = {"type": "recorded", "path": "outputs.jsonl"}
    tried = Workspace().judges.try_experiment(SPEC | {"dataset": "cases.jsonl", "target": target})
    assert [case.outcome for case in tried.cases] == ["fail", "pass", "error"]
    assert (bool(tried.faults), Workspace().runs()) == (True, [])


def test_a_trial_and_the_preview_keep_a_release_set_closed(team):
    team.workspace.datasets.configure("support", use="release")
    screen = stored(team, SPEC)
    refused = tried(team, screen)
    assert team.workspace.jobs.get(refused.values["trial"]).state == "failed"
    assert ("holdout" in refused.text, "q1" in refused.response.text) == (True, False)
    assert "q1" not in screen.press("Which data").response.text
    assert len(team.workspace.judges.try_experiment(SPEC).cases) == 3
    assert "a trial of an experiment" in repr(team.workspace.holdouts.usage("support").events)


def test_the_export_runs_from_a_file(team, tmp_path):
    team.workspace.library.save("evaluator", "same", {"type": "equals", "value": "007"})
    screen = stored(team, SPEC | {"evaluators": [{"use": "same"}]})
    link = screen.press("Export as YAML").links["Download"]
    (file := tmp_path / "e.yaml").write_text(unquote(link.partition(",")[2]))
    assert "use" not in Document(file.read_text(), "").value["evaluators"][0]
    assert team.workspace.evaluate(file).report.cases.passed == 4
    unstored = Screen.at(team.client("viewer"), f"{team.url}/experiments/experiment")
    assert "is defined in a file or in code" in unstored.text


def test_a_template_may_leave_parts_open(team):
    screen = wizard(team).fill(Target="type:recorded", Template_name="half").press("Save template")
    assert "Saved the template half@1" in screen.text
    assert wizard(team, template="half").values["target"] == "type:recorded"
    assert "half" in wizard(team).links
    again = wizard(team).fill(Template_name="half").press("Save template")
    assert (again.status, again.invalid) == (400, ["template"])


def test_saving_never_overwrites_unasked_and_versions_show_their_changes(team):
    screen = built(team)
    team.workspace.library.save("experiment", "bot", {"trials": 1, **dict(reversed(SPEC.items()))})
    refused = screen.press("Save without running")
    assert 'The experiment "bot" exists' in refused.text
    shown = refused.press("How to judge").press("Save without running", replace="bot")
    assert ("− trials: 1" in shown.text, shown.text.count("−")) == (True, 1)
    edited = wizard(team, edit="bot", step=3).fill(Minimum_score="7").press("Save without running")
    assert all(words in edited.text for words in ("Version 3", "+ score: 7"))
    export = team.client("viewer").get(edited.links["Export as YAML"])
    assert Document(export.text, "").value["policy"] == {"score": 7}
    across = Screen.at(team.client(), f"{team.url}/experiments/bot", version=1, against=3)
    assert "Changes since version 1" in across.text


@pytest.mark.parametrize("template", ["starter", "knowledge_base"])
def test_what_was_saved_from_a_folder_keeps_its_files_when_edited(team, tmp_path, template):
    write_template(template, tmp_path)
    team.workspace.library.save("experiment", "bot", tmp_path / "experiment.yaml")
    screen = wizard(team, "administrator", edit="bot", step=3).press("Save without running")
    assert screen.status == 200, screen.text
    assert team.workspace.evaluate({"use": "bot@2"}).decision == "PASS"


def test_a_version_or_a_group_can_be_bound(team):
    team.workspace.datasets.import_(CASES[:2], "support")
    team.workspace.groups.add("all", "support")
    screen = built(team).press("Which data").fill(Version="1").press("How to judge")
    assert "For 5 cases" in tried(team, screen, "Estimate calls").text
    screen = screen.press("Which data").fill(Dataset="group:all").press("How to judge")
    assert "For 2 cases" in tried(team, screen, "Estimate calls").text


def test_targets_and_policies_are_stored_used_and_archived(team):
    client = team.client()
    target = Screen.at(client, f"{team.url}/library/target/new").fill(Type="type:recorded").press()
    assert target.fill(Name="new", Field_or_column="reply").press("Save target").status == 200
    policy = Screen.at(client, f"{team.url}/library/policy/new").fill(
        Name="lax", Minimum_pass_rate="200"
    )
    refused = policy.press("Save policy")
    assert refused.invalid == ["part.pass_rate"]
    refused.fill(Minimum_pass_rate="50").press("Save policy")
    screen = built(team).fill(Policy="use:lax").press("What to test").fill(Target="use:new")
    screen.press("How to judge").press("Save without running")
    parts = {"target": {"use": "new"}, "policy": {"use": "lax"}}
    assert team.workspace.library.get("experiment", "bot").spec == SPEC | parts
    listed = Screen.at(client, f"{team.url}/experiments", kind="target")
    assert "field: reply" in Screen.at(client, listed.links["new"]).text
    assert "lax" not in post(client, f"{team.url}/library/policy/lax/archive").links
    assert "lax" in Screen.at(client, f"{team.url}/experiments", kind="policy", archived=1).links
    assert "Restored lax" in post(client, f"{team.url}/library/policy/lax/restore").text
    started = client.post(f"{team.url}/library/experiment/bot/run", data={"label": "x"})
    assert "/jobs/" in started.headers["location"]


@pytest.mark.parametrize("role", ["viewer", "reviewer"])
def test_what_a_role_may_not_do_is_neither_offered_nor_done(team, role):
    team.workspace.library.save("experiment", "bot", SPEC)
    client = team.client(role)
    for address in ("experiments", "experiments/bot"):
        screen = Screen.at(client, f"{team.url}/{address}")
        assert screen.status == 200 and screen.buttons.keys() <= {"Search"}
        assert not {"New experiment", "Edit", "Copy"} & screen.links.keys()
    assert wizard(team, role).status == 403
    for address in ("experiments/new", "library/target/new", "library/experiment/bot/run"):
        assert post(client, f"{team.url}/{address}", do="save").status == 403
    assert post(client, f"{team.url}/library/experiment/bot/archive").status == 403
    with pytest.raises(Forbidden):
        Workspace.at(team.workspace.location, Actor("a", role)).judges.try_experiment(SPEC)


@pytest.mark.parametrize("role", ["editor", "admin"])
def test_only_the_servers_administrator_is_offered_code(team, role, tmp_path):
    assert {"type:python", "type:command", "add:type:sandbox"} <= wizard(team, role).disabled
    assert wizard(team, "administrator").disabled == set()
    screen = stored(team, SPEC)
    command = {"target": "type:command", "target.command.command": f"touch {tmp_path}/ran"}
    for do in ("try", "count", "save"):
        sent = screen.values | command | {"do": do, "name": "bot"}
        assert post(team.client(role), screen.action, **sent).status == 403
    assert list(tmp_path.iterdir()) == []


def test_a_scenario_can_be_chosen(team, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "never-sent")
    screen = wizard(team, "administrator").fill(Name="agent", Scenario="type:agent").press()
    screen.fill(Judge="openai:m")
    screen = screen.fill(Target="type:recorded").press().fill(Field_or_column="reply")
    screen = screen.press("Next").fill(Dataset="support").press("Next")
    screen = screen.press("Add Exact match")
    assert screen.press("Save without running").status == 200
    assert team.workspace.library.get("experiment", "agent").spec["scenario"] == {
        "type": "agent",
        "judge": "openai:m",
    }


@pytest.mark.parametrize(
    "sent",
    [
        {"target": HOSTILE, "scenario": "type:nothing", "do": "next"},
        {"e0": "type:nothing", "e1": "use:" + HOSTILE, "do": "try"},
        {"dataset": "support", "version.support": HOSTILE, "step": HOSTILE, "do": "count"},
        {"dataset": "group:" + HOSTILE, "policy": "use:", "do": "export"},
        {"top:rest": "{", "do": "template", "template": "t"},
        {"top:rest": "{evaluators: 3, target: []}", "do": "template", "template": "t"},
        {"do": "remove:(", HOSTILE: HOSTILE, "name": "x" * 5000},
        {f"e{n}": "type:json" for n in range(101)},
    ],
)
def test_a_form_that_no_page_sent_is_refused_or_shown_as_text(team, sent):
    base = {"target": "type:recorded", "dataset": "support", "e0": "type:json"}
    assert post(team.client(), f"{team.url}/experiments/new", **base | sent).status in (
        200,
        400,
        403,
    )


def test_in_a_browser_the_back_button_and_a_reload_keep_the_draft(team, chromium):  # noqa: F811
    team.site.start_worker()
    with visiting(chromium, team.site, team.token("editor")) as page:
        button = lambda name: page.get_by_role("button", name=name, exact=True)  # noqa: E731
        page.goto(f"{team.url}/experiments/new")
        page.get_by_label("Target", exact=True).select_option("type:recorded")
        page.get_by_role("textbox", name="Name", exact=True).fill("bot")
        page.get_by_label("Field or column").fill("reply")
        button("Next").click()
        page.get_by_role("combobox", name="Dataset").select_option("support")
        page.get_by_role("cell", name="q1").wait_for()
        page.go_back()
        page.get_by_label("Field or column").wait_for()
        assert page.get_by_role("textbox", name="Name", exact=True).input_value() == "bot"
        button("How to judge").click()
        button("Add Exact match").click()
        page.get_by_role("group", name="Evaluator 1").get_by_label("Weight").fill("3")
        page.reload()
        button("Try on three cases").click()
        page.get_by_role("region", name="Test run").get_by_text("onerror").first.wait_for()
        assert_accessible(page)
        button("Save and run").click()
        page.wait_for_url("**/runs/*")
    saved = team.workspace.library.get("experiment", "bot").spec
    assert saved == SPEC | {"evaluators": [{"type": "equals", "weight": 3}]}
