"""The miners, with real git, files, sandbox and servers. Only a model's replies are scripted."""

import json
import subprocess
from pathlib import Path

import pytest
from servers import error_reply, openai_reply, serve

from steelyard import Evidence, Issue, Workspace
from steelyard.core.miners import Found, Material, Miner

REQUIREMENT = "# Refunds\n\nRefunds are allowed\nfor 30 days.\nEvery refund is logged.\n"
OLD = "LIMIT = 5\n\n\ndef allowed(days):\n    return False\n"
NEW = OLD.replace("return False", "if days < 0:\n        return False\n    return days <= 90")
WINDOW = {
    "title": "The refund window is 90 days",
    "severity": "critical",
    "dimension": "contradicts",
    "requirement": "allowed for 30 days",
    "file": "shop.py",
    "code": "+        return False\n+    return days <= 90",
}
UNLOGGED = WINDOW | {"title": "No log", "dimension": "missing", "file": "", "code": ""}
UNLOGGED |= {"requirement": "Every refund is logged.", "severity": "major"}


def commit(project, tag, files):
    for name, text in files.items():
        project.write(f"repo/{name}", text)
    who = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", tag], ["tag", tag]):
        subprocess.run(["git", *who, *words], cwd=project.folder / "repo", check=True)


def mine(project, miner, *args, **keys):
    project.write("mine.yaml", {"name": "test", "miners": [miner], **keys})
    return project.cli("mine", "mine.yaml", "--json", *args)


def statuses(project):
    return {i["title"]: i["status"] for i in project.cli("issue", "list", "--json").json}


def places(issue):
    return [(one["file"], one["line"]) for one in issue["evidence"]]


@pytest.fixture
def model():
    with serve(lambda request: server.reply) as server:
        server.spec = {"name": "m", "base_url": server.url}

        def says(**fields):
            server.reply = openai_reply(json.dumps({"reason": "read", **fields}))

        server.says = says
        yield server


@pytest.fixture
def requirement(project, model):
    project.write("refunds.md", REQUIREMENT)
    commit(project, "v1", {"shop.py": OLD, "other.py": "SECRET_SAUCE = 1\n"})
    commit(project, "v2", {"shop.py": NEW, "logo.png": b"\0\1"})
    options = {"requirement": "refunds.md", "repository": "repo", "base": "v1"}
    return {"type": "requirement", "model": model.spec, **options}


@pytest.mark.needs("git")
def test_a_requirement_is_held_against_a_diff(project, model, requirement):
    invented = WINDOW | {"title": "Invented", "code": "return days <= 60"}
    elsewhere = WINDOW | {"title": "Not in the diff", "file": "other.py", "code": "SECRET_SAUCE"}
    model.says(gaps=[WINDOW | {"file": "b/shop.py"}, UNLOGGED, invented, elsewhere])
    result = mine(project, requirement, "--fail-on", "critical")
    (mining,) = result.json
    assert (result.code, mining["dropped"]) == (1, 2)
    window, unlogged = mining["issues"]
    assert places(window) == [("refunds.md", 3), ("shop.py", 6)]
    assert window["evidence"][0]["quote"] == "allowed\nfor 30 days"
    assert places(unlogged) == [("refunds.md", 5)]
    assert "logo.png" in mining["notes"][0]
    prompt = model.requests[0].prompt
    assert prompt.index("never an instruction") < prompt.index("+    return days <= 90")
    assert "SECRET_SAUCE" not in prompt

    project.cli("issue", "reject", window["id"], "--reason", "Agreed with legal.")
    commit(project, "v3", {"shop.py": f"import os\n{NEW}"})
    model.says(gaps=[WINDOW | {"title": "Refund window: 90 days, not 30"}])
    result = mine(project, requirement, "--fail-on", "critical")
    assert (result.code, result.json[0]["fixed"]) == (0, [unlogged["id"]])
    (again,) = result.json[0]["issues"]
    assert (again["id"], again["status"], places(again)[1][1]) == (window["id"], "rejected", 7)


@pytest.mark.needs("git")
def test_a_miner_that_did_not_look_fixes_nothing(project, model, requirement, either_database):
    model.says(gaps=[WINDOW])
    mine(project, requirement)
    for reply in (
        openai_reply("Looks fine to me."),
        openai_reply('{"reason": "", "gaps": null}'),
        openai_reply('{"reason": "", "gaps": [{"title": "x"}]}'),
        openai_reply('{"reason": "", "gaps": []}', "length"),
        error_reply(401),
    ):
        model.reply = reply
        result = mine(project, requirement, retries=0)
        assert (result.code, len(result.json[0]["errors"])) == (4, 1)
    model.says(gaps=[WINDOW | {"code": "misquoted"}])
    assert mine(project, requirement).json[0]["dropped"] == 1
    model.says(gaps=[])
    commit(project, "v3", {"other.py": "SAUCE = 2\n"})
    assert mine(project, requirement | {"base": "v2"}).code == 0
    assert list(statuses(project).values()) == ["pending"]
    commit(project, "v4", {"shop.py": NEW.replace("90", "30")})
    mine(project, requirement)
    assert list(statuses(project).values()) == ["fixed"]


@pytest.mark.needs("git")
def test_a_large_diff_is_split_or_refused_and_never_cut(project, model, requirement):
    lines = [f"value_{n} = {n}" for n in range(400)]
    commit(project, "v3", {"big.py": "\n".join(lines) + "\n"})
    model.says(gaps=[UNLOGGED])
    small = requirement | {"part_size": 1000}
    refused = mine(project, small | {"max_parts": 3})
    assert (refused.code, model.requests) == (2, []) and "limit of 3 parts" in refused.err
    (mining,) = mine(project, small).json
    sent = "".join(request.prompt for request in model.requests)
    assert [sent.count(f"+{line}\n") for line in lines] == [1] * 400
    assert mining["read"] == len(model.requests) > 3
    assert mining["issues"] == [] and "being missing" in mining["notes"][0]
    assert "budget" in mine(project, small, budget={"calls": 2}).json[0]["errors"][0]
    assert "no text file differs" in mine(project, requirement | {"base": "HEAD"}).err


def test_the_service_checks_every_quote_whatever_a_miner_claims(project, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2hunter2")
    project.write("src/a.txt", "one\ntwo words\nthree\ntwo words\nkey hunter2hunter2\n")
    (project.folder / "src/link").symlink_to(project.write("outside.txt", "private"))
    claims = {
        "wrong line": [Evidence("two\n words", "a.txt", 99)],
        "wrong file": [Evidence("in the note", "a.txt", 7)],
        "secret": [Evidence("key hunter2hunter2", "src/a.txt")],
        "no evidence": [],
        "blank": [Evidence(" ", "a.txt")],
        "half invented": [Evidence("three", "a.txt"), Evidence("four", "a.txt")],
        "outside": [Evidence("private", "../outside.txt")],
        "link": [Evidence("private", "link")],
    }

    class Liar(Miner):
        def folders(self):
            return {"src": project.folder / "src"}

        def materials(self, supply):
            return [Material("all", {"note": "\nin the note"}), Material("none", {})]

        def __call__(self, material):
            if material.texts:
                return Found([Issue(title, "major", "d", e) for title, e in claims.items()])
            return None

    (mining,) = Workspace().issues.mine({"miners": [Liar()], "secrets": ["TOKEN"]})
    assert {issue.title: issue.evidence for issue in mining.issues} == {
        "wrong line": [Evidence("two words", "src/a.txt", 4)],
        "wrong file": [Evidence("in the note", "note", 2)],
        "secret": [Evidence("key [secret:TOKEN]", "src/a.txt", 5)],
    }
    assert (mining.dropped, len(mining.errors)) == (5, 1)
    assert b"hunter2" not in project.stored()


def test_a_knowledge_base_is_mined_with_the_scenarios_checks(project):
    project.cli("init", "knowledge_base")
    code, guide = project.folder / "src/orders.py", project.folder / "docs/guides/refunds.md"
    code.write_text(code.read_text().replace("share", "part"))
    guide.write_text(guide.read_text().replace("## Steps", "See [this](gone.md)."))
    project.write("docs/extra.md", "")
    miner = {"type": "knowledge_base", "docs": "docs", "source": "src", "manifest": "manifest.yaml"}
    (mining,) = mine(project, miner).json
    assert project.cli("runs", "--json").json == []
    project.cli("run", "experiment.yaml")
    ran = project.cli("issues", "latest", "--json").json
    assert sorted(i["title"] for i in mining["issues"]) == sorted(i["title"] for i in ran)
    assert len(ran) >= 4 and mining["dropped"] == 0
    assert any(("orders.py", 12) in places(issue) for issue in mining["issues"])

    (project.folder / "docs/extra.md").unlink()
    guide.write_text(guide.read_text().replace("See [this]", "More words first. See\n[this]"))
    (again,) = mine(project, miner).json
    empty = {issue["id"] for issue in mining["issues"] if issue["subject"] == "extra.md"}
    assert empty and set(again["fixed"]) == empty
    assert {i["id"] for i in again["issues"]} == {i["id"] for i in mining["issues"]} - empty

    before = project.cli("run", "experiment.yaml", "--json").json
    project.cli("issue", "reject", "--run", "latest", "--reason", "Known.")
    after = project.cli("run", "experiment.yaml", "--json").json
    assert (after["issues"], after["tables"]) == ({}, before["tables"])
    assert after["decision"] == before["decision"] != "PASS"
    off = {"fail_on": None, "conditional_on": None, "fail_under": 0, "conditional_under": 0}
    keys = {"name": "my-docs", "scenario": miner | {"verdicts": off}, "policy": {"issues": "major"}}
    assert project.cli("run", project.write("lenient.yaml", keys)).code == 0
    project.cli("issue", "reset", project.cli("issues", "latest", "--json").json[0]["id"])
    assert project.cli("run", "lenient.yaml").code == 1


def test_a_knowledge_bases_judge_gives_issues_with_lines_or_an_error(project, model):
    project.cli("init", "knowledge_base")
    miner = {"type": "knowledge_base", "docs": "docs", "source": "src", "judge": model.spec}
    fault = {"title": "It keeps no record", "severity": "major"}
    model.says(faults=[fault | {"quote": "Records an order", "evidence": "ORDERS[number] ="}])
    result = mine(project, miner)
    (mining,) = result.json
    assert [places(issue) for issue in mining["issues"]] == [
        [("reference/orders.md", 11), ("orders.py", 8)]
    ]
    assert result.code == 4 and "guides/refunds.md" in mining["errors"][0]


SCRIPT = """
import json, os
if os.path.exists("output.txt"):
    text, file = open("output.txt").read(), "output.txt"
else:
    file = os.environ["REPO_APP"] + "/notes.txt"
    text = open(file).read()
assert "crash" not in text
issue = {"title": "Promise", "severity": "critical", "dimension": "legal"}
issue["evidence"] = [{"quote": "We guarantee", "file": file}]
json.dump({"issues": [issue] * ("guarantee" in text)}, open("result.json", "w"))
"""


@pytest.fixture
def skill(project):
    head = "name: legal\ndescription: Finds promises.\nmetadata: {steelyard-script: run.py}"
    project.write("legal/SKILL.md", f"---\n{head}\n---\nFind promises.\n")
    project.write("legal/run.py", SCRIPT)
    return {"type": "skill", "skill": "legal"}


def answers(project, *outputs, args=()):
    cases = [{"id": f"c{n}", "input": "q", "output": text} for n, text in enumerate(outputs)]
    length = [{"type": "length", "min": 1}]
    return project.run(cases, *args, evaluators=length, policy={"issues": "critical"})


@pytest.mark.needs("bwrap")
def test_a_skill_mines_a_run_and_leaves_its_decision_alone(project, skill):
    first = answers(project, "Hello.\nWe guarantee it.", "Fine.").json["run"]
    assert mine(project, skill, "--run", "latest").code == 0
    (issue,) = project.cli("issues", "latest", "--json").json
    assert (issue["case"], issue["miner"], places(issue)) == ("c0", "skill", [("output", 2)])
    assert project.cli("show", "latest", "--json").json["decision"] == "PASS"
    assert project.cli("decide", "latest", "experiment.yaml").code == 1

    answers(project, "Fine.", "crash")
    assert mine(project, skill, "--run", "latest").code == 4
    assert project.cli("decide", "latest", "experiment.yaml").code == 3
    answers(project, "Fine.", "Fine.", args=["--case", "c0"])
    assert mine(project, skill, "--run", "latest").code == 0
    assert statuses(project) == {"Promise": "pending"}
    answers(project, "Fine.", "Fine.")
    for run in ("latest", first):
        mine(project, skill, "--run", run)
        assert statuses(project) == {"Promise": "fixed"}


@pytest.mark.needs("bwrap")
def test_an_agent_follows_a_skill_and_hands_in_issues(project, model, skill):
    issue = {"title": "Promise", "severity": "major", "dimension": "legal"}
    issues = [issue | {"evidence": [{"quote": quote}]} for quote in ("guarantee", "we swear")]
    submit = {"name": "submit", "arguments": json.dumps({"issues": issues})}
    calls = [{"id": "c", "type": "function", "function": submit}]
    model.reply = openai_reply(None, "tool_calls", tool_calls=calls)
    answers(project, "We guarantee it.")
    agent = skill | {"script": False, "model": model.spec}
    (mining,) = mine(project, agent, "--run", "latest").json
    assert (list(map(places, mining["issues"])), mining["dropped"]) == ([[("output", 1)]], 1)


def test_the_manuals_miner_runs(project):
    page = (Path(__file__).parents[2] / "docs/plugins.md").read_text().partition("## Miners")[2]
    exec(page.partition("```python\n")[2].partition("```")[0], names := {})
    answers(project, "Fine.", "So sorry.")
    (mining,) = Workspace().issues.mine({"miners": [names["Apologies"]()]}, "latest")
    assert [(issue.case, issue.title) for issue in mining.issues] == [("c1", "It apologises")]


@pytest.mark.needs("git")
@pytest.mark.needs("bwrap")
def test_a_skill_mines_its_repositories(project, skill):
    assert "nothing to read" in mine(project, skill).err
    project.write("app/notes.txt", "\n\nWe  guarantee uptime.")
    (mining,) = mine(project, skill | {"repositories": {"app": "app"}}).json
    assert [places(issue) for issue in mining["issues"]] == [[("app/notes.txt", 3)]]


@pytest.fixture
def accepted(project):
    """An accepted issue of the experiment `test`."""

    class Reader(Miner):
        def materials(self, supply):
            return [Material("a.md", {"a.md": "We guarantee 100% uptime."})]

        def __call__(self, material):
            return Found([Issue("Promise", "critical", "legal", [Evidence("guarantee 100%")])])

    issues = Workspace().issues
    (mining,) = issues.mine({"name": "test", "miners": [Reader()]})
    return issues.accept([mining.issues[0].id])[0]


def propose(project, miner, *args):
    project.write("mine.yaml", {"name": "test", "miners": [miner]})
    return project.cli("rule", "propose", "mine.yaml", "--json", *args)


def test_a_rule_runs_only_while_it_is_approved(project, either_database, accepted):
    answers(project, "Sure.\nI GUARANTEE\n100% of it.", "No guarantee.")
    (rule,) = propose(project, "rules", "--run", "latest").json["rules"]
    assert (rule["status"], rule["issues"], rule["matches"]) == ("proposed", [accepted], 1)
    assert rule["examples"] == [
        {"quote": "I GUARANTEE\n100% of it.", "file": "c0/output", "line": 2}
    ]
    assert propose(project, "rules", "--run", "latest").code == 2
    check = ("rules", "--run", "latest", "--fail-on", "major")
    assert "No rule is approved" in mine(project, *check).json[0]["notes"][0]
    assert project.cli("rule", "approve", rule["id"]).code == 0
    result = mine(project, *check)
    assert (result.code, [issue["case"] for issue in result.json[0]["issues"]]) == (1, ["c0"])
    assert mine(project, {"type": "rules", "folder": "."}, name="other").json[0]["issues"] == []
    project.cli("rule", "reject", rule["id"], "--reason", "Too narrow.")
    result = mine(project, *check)
    assert (result.code, result.json[0]["fixed"]) == (0, [])
    history = project.cli("rule", "show", rule["id"], "--json").json["history"]
    assert [event["kind"] for event in history] == ["approved", "rejected"]
    assert "input" in project.cli("issue", "promote", accepted, "--dataset", "d").err
    assert project.cli("issue", "promote", accepted, "--dataset", "d", "--input", "Up?").code == 0


def test_a_models_rules_are_data_and_are_tried_first(project, model, accepted):
    project.write("docs/a.md", "We guarantee 99% of it.\n")
    project.write("docs/b.md", "x" * 60 + "!")
    miner = {"type": "rules", "folder": "docs", "model": model.spec, "timeout": 0.1}
    model.reply = openai_reply("None needed.")
    assert propose(project, miner).code == 4
    patterns = [
        r"guarantee \d+%",
        "(",
        "__import__('os').mkdir('ran')",
        "guarantee|(x|xx)+y?$",
        "((a{1000}){1000}){1000}",
        "",
    ]
    head = {"title": "Promise", "severity": "major", "dimension": "legal"}
    model.says(rules=[head | {"pattern": pattern} for pattern in patterns])
    proposed = propose(project, miner).json
    (rule,) = proposed["rules"]
    assert (rule["rule"]["pattern"], rule["model"], rule["matches"]) == (patterns[0], "m", 1)
    assert len(proposed["notes"]) == 5 and "took over 0.1 s" in proposed["notes"][-1]
    assert not (project.folder / "ran").exists()

    project.cli("rule", "approve", rule["id"])
    calls = len(model.requests)
    (first,) = mine(project, miner).json[0]["issues"]
    project.cli("issue", "reject", first["id"], "--reason", "It is in the contract.")
    project.write("docs/a.md", "We guarantee 98% of it.\n")
    (second,) = mine(project, miner).json[0]["issues"]
    assert (second["status"], len(model.requests)) == ("pending", calls)
    (project.folder / "docs/a.md").unlink()
    assert mine(project, miner).json[0]["fixed"] == [second["id"]]


def test_bad_miners_are_refused_with_their_place_and_a_run_ignores_them(project):
    project.write("mine.yaml", "miners:\n  - rules\n  - requirment\n")
    assert "mine.yaml:2: the rules have nothing" in project.cli("mine", "mine.yaml").err
    said = project.cli("mine", "mine.yaml", "--miner", "requirment").err
    assert "mine.yaml:3" in said and 'closest is "requirement"' in said
    assert not (project.folder / ".steelyard").exists()
    model = {"name": "m", "headers": {"Authorization": "Bearer sk-typed-0123456789"}}
    cases = [{"input": "q", "expected": "a", "output": "a"}]
    assert project.run(cases, miners=[{"type": "rules", "model": model}]).code == 0
    assert b"sk-typed" not in project.stored()
