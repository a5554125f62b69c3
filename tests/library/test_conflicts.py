"""Two people who save one thing, an add that meets a name, and a refusal that stores nothing."""

import random

import pytest
from curation_pages import HOSTILE, Visitor
from forms import Screen
from instrumented_app import Watched
from servers import openai_reply, serve
from serving import assert_accessible, visiting

from steelyard import Case
from steelyard.service.conflicts import Conflict

SPEC = {
    "dataset": "qa",
    "target": {"type": "recorded", "field": "reply"},
    "evaluators": [{"type": "equals"}],
    "trials": 1,
}
ROWS = [{"id": id, "input": f"ask {id}", "expected": "yes", "reply": "yes"} for id in "ab"]

LIVE = {"do": "save", "name": "live", "e0": "type:json", "top.sample": "100"}


@pytest.fixture
def team(site):
    project = site.project()
    project.workspace.datasets.import_(ROWS, "qa")
    project.workspace.library.save("experiment", "bot", SPEC)
    return project


def wizard(team, role="editor", **query):
    return Screen.at(team.client(role), f"{team.url}/experiments/new", step=3, **query)


def bot(team):
    return team.workspace.library.get("experiment", "bot")


def test_the_second_editor_of_an_experiment_sees_the_change_and_may_keep_both(team):
    first, second = wizard(team, "admin", edit="bot@1"), wizard(team, edit="bot@1")
    first.fill(Minimum_pass_rate="90").press("Save without running")
    typed = dict(second.fill(Value=HOSTILE).values)
    asked = second.press("Save and run")
    assert asked.status == 409 and "admin saved the experiment bot@2 meanwhile" in asked.text
    assert 'policy none {"pass_rate":0.9}' in asked.text and asked.values == typed
    assert asked.press("Save and run").status == 409
    assert (bot(team).version, team.workspace.jobs.find()) == (2, [])
    assert asked.press("Save both changes").status == 200
    assert bot(team).spec == SPEC | {
        "evaluators": [{"type": "equals", "value": HOSTILE}],
        "policy": {"pass_rate": 0.9},
    }
    assert len(team.workspace.jobs.find()) == 1


def test_an_answer_holds_only_for_the_change_that_was_shown(team):
    mine = wizard(team, edit="bot").fill(Trials_per_case="2")
    team.workspace.library.save("experiment", "bot", SPEC | {"trials": 3})
    asked = mine.press("Save without running")
    assert "trials 1 3" in asked.text and "Save both changes" not in asked.buttons
    team.workspace.library.save("experiment", "bot", SPEC | {"trials": 4})
    again = asked.press("Save mine over theirs")
    assert "trials 1 4" in again.text and bot(team).version == 3
    again.press("Save mine over theirs")
    assert (bot(team).version, bot(team).spec["trials"]) == (4, 2)


def test_a_second_click_an_old_version_and_a_template_saved_twice_are_no_conflict(team):
    screen = wizard(team, edit="bot").fill(Trials_per_case="2")
    assert [screen.press("Save without running").status for _ in "12"] == [200, 200]
    assert wizard(team, edit="bot@1").press("Save without running").status == 200
    assert (bot(team).version, bot(team).spec) == (3, SPEC)
    screen = wizard(team, copy="bot").fill(Template_name="half").press("Save template")
    screen = screen.fill(Trials_per_case="2").press("Save template")
    assert "Saved the template half@2" in screen.text
    team.workspace.library.save("template", "half", SPEC)
    assert "half@3 meanwhile" in screen.fill(Trials_per_case="5").press("Save template").text


@pytest.mark.parametrize(
    ("kind", "path", "spec", "key", "label"),
    [
        ("evaluator", "evaluators", {"type": "contains"}, "value", "Value"),
        ("target", "library/target", {"type": "recorded"}, "version", "Version"),
        ("policy", "library/policy", {}, "score", "Minimum score"),
    ],
)
def test_a_stored_part_is_not_overwritten_unseen(team, kind, path, spec, key, label):
    library, value = team.workspace.library, int if kind == "policy" else "v{}".format
    library.save(kind, "part", spec | {key: value(1)})
    screen = Screen.at(team.client(), f"{team.url}/{path}/new", edit="part")
    library.save(kind, "part", spec | {key: value(2)})
    asked = screen.fill(**{label: str(value(3))}).press(f"Save {kind}")
    assert f"{key} {value(1)} {value(2)}" in asked.text
    assert library.get(kind, "part").version == 2
    asked.press("Save mine over theirs")
    assert library.get(kind, "part").spec[key] == value(3)


def test_a_program_may_name_the_version_that_it_changes(team):
    def put(after, trials):
        body = {"spec": SPEC | {"trials": trials}, "after": after}
        return team.client().put("/api/library/experiment/bot", json=body).status_code

    assert [put(1, 2), put(1, 3), put(0, 3), put(2, 3)] == [200, 409, 409, 200]


@pytest.mark.parametrize(
    ("button", "typed", "said"),
    [
        ("Save and run", {"Baseline": "mian", "Schedule": "0 2 * * *"}, "mian"),
        ("Save and run", {"Baseline": "main", "Label": "main", "Schedule": "0 2 * * *"}, '"main"'),
        ("Save and run", {"Label": "latest"}, "label"),
        ("Save without running", {"Baseline": "mian", "Schedule": "0 2 * * *"}, "mian"),
    ],
)
def test_a_refused_run_or_schedule_stores_nothing(team, button, typed, said):
    screen = wizard(team, copy="bot").fill(**typed)
    refused = screen.press(button, name="new-bot")
    assert refused.status == 400 and said in refused.text
    workspace = team.workspace
    assert [one.name for one in workspace.library.find()] == ["bot"]
    assert (workspace.triggers.find(), workspace.jobs.find(), workspace.runs()) == ([], [], [])


@pytest.mark.parametrize("field", ["Label", "Baseline"])
@pytest.mark.parametrize("scheduled", [False, True])
def test_a_label_or_baseline_that_nothing_would_use_is_refused(team, field, scheduled):
    if scheduled:
        team.workspace.triggers.schedule("bot", "bot", "0 2 * * *")
    screen = wizard(team, edit="bot").fill(Trials_per_case="2", Schedule="", **{field: "main"})
    refused = screen.press("Save without running")
    assert refused.invalid == [field.lower()] and "a run or a schedule" in refused.text
    assert bot(team).version == 1
    assert refused.fill(**{field: ""}).press("Save without running").status == 200
    assert bot(team).version == 2


def test_a_new_time_keeps_the_schedules_time_zone_label_and_baseline(team):
    triggers = team.workspace.triggers
    triggers.schedule("bot", "bot", "0 2 * * *", timezone="Asia/Tokyo", label="n", baseline="n")
    wizard(team, edit="bot").fill(Schedule="0 7 * * 1").press("Save without running")
    one = triggers.get("bot")
    assert (one.cron, one.timezone, one.label, one.baseline) == (
        "0 7 * * 1",
        "Asia/Tokyo",
        "n",
        "n",
    )


def test_the_command_prints_the_rule_that_it_replaces(project):
    said = []
    for sample in (0.25, 0.25, 1):
        project.write("live.yaml", {"evaluators": ["json"], "sample": sample})
        said.append(project.cli("online", "save", "live.yaml").err)
    assert said[:2] == ["", ""] and "Replaced the rule" in said[2]
    project.write("live.yaml", said[2].splitlines()[-1])
    assert project.cli("online", "save", "live.yaml", "--json").json["spec"]["sample"] == 0.25


def test_a_schedule_set_meanwhile_is_replaced_only_when_asked_and_stays_paused(team):
    screen, triggers = wizard(team, edit="bot").fill(Schedule="0 * * * *"), team.workspace.triggers
    theirs = triggers.schedule("bot", "bot", "0 2 * * *")
    triggers.pause("bot")
    refused = screen.fill(Trials_per_case="2").press("Save without running")
    assert refused.invalid == ["cron"] and "Replace the schedule that" in refused.text
    assert (bot(team).version, triggers.get("bot").cron) == (1, "0 2 * * *")
    refused.press("Save without running", **{"replace.schedule": theirs.created})
    assert (triggers.get("bot").cron, triggers.get("bot").paused) == ("0 * * * *", True)


def test_edits_of_two_cases_both_succeed(team):
    editor, admin = Visitor(team, "editor"), Visitor(team, "admin")
    assert "Stored qa@2" in editor.post("/datasets/qa@1/case?id=a", input="One")
    assert "Nothing changed" in editor.post("/datasets/qa@1/case?id=a", input="One")
    assert "Stored qa@3" in admin.post("/datasets/qa@1/case?id=b", input="Two")
    assert "Stored qa@4" in admin.post("/datasets/qa@1/add", case="c", input="Three")
    assert 'changed the case "a" meanwhile' in admin.post("/datasets/qa@1/remove?id=a", 409)
    assert [one.input for one in team.workspace.datasets.cases("qa")] == ["One", "Two", "Three"]


def test_each_form_keeps_its_text_and_can_save_both_changes(chromium, site, team):
    workspace = team.workspace
    datasets, online, upkeep = workspace.datasets, workspace.online, workspace.upkeep
    online.save_rule("live", {"evaluators": ["json"]})
    forms = [
        (
            "/datasets/qa/case?id=a&edit=true",
            ("expected", "Mine"),
            lambda: datasets.edit("qa", update={"a": {"critical": True}}),
            lambda: (datasets.case("qa", "a").expected, datasets.case("qa", "a").critical),
            ("Mine", True),
        ),
        (
            "/datasets/qa/settings",
            ("readers", "viewer"),
            lambda: datasets.configure("qa", use="release"),
            lambda: (datasets.get("qa").settings.readers, datasets.get("qa").settings.use),
            (("viewer",), "release"),
        ),
        (
            "/online/rule?edit=live",
            ("top.sample", "50"),
            lambda: online.save_rule("live", {"evaluators": ["json"], "service": HOSTILE[:99]}),
            lambda: (online.rules()[0].spec.sample, online.rules()[0].spec.service),
            (0.5, HOSTILE[:99]),
        ),
        (
            "/online/rules",
            ("settings.days", "7"),
            lambda: online.set_settings({"backlog": 99}),
            lambda: (online.settings().days, online.settings().backlog),
            (7, 99),
        ),
        (
            "/settings/upkeep",
            ("allowed", "a@example.com"),
            lambda: upkeep.set_redaction(kinds=["email"]),
            lambda: (upkeep.redaction().allowed, upkeep.redaction().kinds),
            (["a@example.com"], ["email"]),
        ),
        (
            "/settings/upkeep",
            ("days", "90"),
            lambda: upkeep.set_retention(None, keep_latest=50),
            lambda: (upkeep.retention().days, upkeep.retention().keep_latest),
            (90, 50),
        ),
    ]
    with visiting(chromium, site, team.token("admin")) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        for path, (name, text), meanwhile, stored, both in forms:
            page.goto(team.url + path)
            (field := page.locator(f"[name='{name}']")).fill(text)
            meanwhile()
            page.locator("form").filter(has=field).get_by_role("button", name="Save").click()
            page.get_by_role("heading", name="meanwhile").wait_for()
            assert field.input_value() == text and stored() != both
            if name == "expected":
                assert_accessible(page)
            page.get_by_role("button", name="Save both changes").click()
            page.locator(".notice.good").wait_for()
            assert stored() == both


def test_changes_to_different_places_merge_and_to_one_place_do_not():
    chance = random.Random(1)
    places = [(group, key) for group in "ab" for key in "xyz"]

    def nested(flat):
        return {
            group: {key: value for (its, key), value in flat.items() if its == group and value}
            for group in "ab"
        }

    for _ in range(300):
        base = {place: chance.choice([None, 1, [1]]) for place in places}
        mine, theirs = (
            {place: chance.choice([None, "x", [1, 2]]) for place in chance.sample(places, 2)}
            for _ in "12"
        )
        mine, theirs = ({p: v for p, v in one.items() if v != base[p]} for one in (mine, theirs))
        clash = any(theirs.get(place, value) != value for place, value in mine.items())
        conflict = Conflict("", 2, nested(base), nested(base | theirs))
        assert set(conflict.changes()) == {".".join(place) for place in theirs}
        both = None if clash else nested(base | mine | theirs)
        assert conflict.merged(nested(base | mine)) == both


def test_adding_replaces_no_rule_and_no_member_of_a_group(team):
    editor = Visitor(team, "editor")
    editor.post("/online/rule", **LIVE)
    said = editor.post("/online/rule", 400, **LIVE | {"top.sample": "10"})
    assert 'There is a rule called "live"' in said
    assert team.workspace.online.rules()[0].spec.sample == 1

    member = {"group": "all", "dataset": "qa"}
    editor.post("/datasets/-/groups/add", **member, dimension="edge")
    assert "already, as edge" in editor.post(
        "/datasets/-/groups/add", 400, **member, dimension="normal"
    )
    editor.post("/datasets/-/groups/add", **member, dimension="abnormal", replace="true")
    assert team.workspace.groups.all()[0].members == {"qa": "abnormal"}


def test_a_promotion_keeps_what_the_golden_case_had(team):
    golden = Case("a", "ask a", None, "no", "legal", True, {"note": "Ours"})
    team.workspace.datasets.import_([golden], "gold", scenario="support")
    Visitor(team, "reviewer").post("/datasets/gold/take", source="dataset:qa", cases="a")
    assert team.workspace.datasets.case("gold", "a") == Case(
        "a", "ask a", None, "yes", "legal", True, {"note": "Ours", "reply": "yes"}
    )


def test_a_rule_whose_author_was_demoted_says_so_and_is_taken_over(site):
    watched = Watched(site)
    project, admin = watched.project, Visitor(watched.project, "admin")
    Visitor(project, "editor").post("/online/rule", **LIVE)
    assert "Not scoring" not in admin.get("/online/rules")
    id = watched.app.answer()
    assert watched.post(watched.app.spans()).status_code == 200
    site.team.projects.revoke(project.name, "editor")
    site.team.projects.grant(project.name, "editor", "viewer")
    assert "live Not scoring" in admin.get("/online/rules")
    watched.online.catch_up()
    assert watched.verdict(id).outcome == "error"
    assert "editor has the role viewer" in admin.get("/online")
    (rule,) = project.client("viewer").get("/api/online/rules").json()
    assert "it takes editor" in rule["problem"]

    admin.post("/online/rules/live/take-over")
    assert "is not scoring traces" not in admin.get("/online")
    admin.post("/online/rules/live/retry")
    watched.online.catch_up()
    assert watched.verdict(id).outcome == "fail"


def test_a_rule_that_lost_its_address_says_so_until_it_works_again(site):
    watched, addresses = Watched(site), site.team.addresses
    viewer = Visitor(watched.project, "viewer")
    with serve(lambda request: openai_reply('{"reason": "Fine.", "pass": true}')) as model:
        addresses.allow(model.url)
        judge = {"type": "judge", "rubric": "Kind?", "model": {"name": "m", "base_url": model.url}}
        body = {"rule": {"sample": 1, "evaluators": [judge]}}
        assert watched.client.put("/api/online/rules/live", json=body).status_code == 200
        for change, broken in (addresses.remove, True), (addresses.allow, False):
            change(model.url)
            watched.app.answer()
            watched.score()
            assert ("Not scoring" in viewer.get("/online/rules")) == broken


def test_a_trigger_whose_author_was_demoted_says_so_before_it_fails(site, team):
    Visitor(team, "editor").post(
        "/triggers", type="schedule", name="night", subject="experiment:bot", cron="0 2 * * *"
    )
    site.team.projects.revoke(team.name, "editor")
    viewer = Visitor(team, "viewer")
    assert "Cannot run" in viewer.get("/triggers")
    assert viewer.get("/triggers/night").count("editor no longer has a role") == 1
