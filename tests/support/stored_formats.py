"""What users stored with each format, kept under tests/formats so that it must always open.

    python tests/support/stored_formats.py FOLDER

fills a workspace in that new folder, and keeps it as the current format's. Do so once, with each
new format. Never make an older one again: it stands for what is on users' disks.
"""

import json
import lzma
import os
import sys
import tarfile
from hashlib import sha256
from pathlib import Path

import msgspec

from steelyard.service.playground.api import Column, Draft, Playgrounds, TypedCase
from steelyard.service.team.api import Team
from steelyard.store.migrations.scripts import MIGRATIONS, TEAM_MIGRATIONS

KEPT = Path(__file__).parents[1] / "formats"
PASSWORD = "a password of the tests"
SIGNING = "a signing secret of the tests"
GREETINGS = {
    "name": "greetings",
    "dataset": "greetings",
    "target": {"type": "recorded", "field": "output"},
    "evaluators": [{"type": "contains", "value": "你好"}],
}


def extract(kept, root):
    with tarfile.open(kept / "workspace.tar.xz") as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)  # new in Python 3.11.4
        tar.extractall(root)


def scripts():
    both = {"project": MIGRATIONS, "team": TEAM_MIGRATIONS}
    return {part: [sha256(one.encode()).hexdigest() for one in both[part]] for part in both}


def readings(team):
    """All that is stored, as the Python API gives it."""
    found = {"users": team.accounts.find(), "tokens": team.tokens.find("reader")}
    found |= {"addresses": team.addresses.find(), "audit": team.audit.find()}
    found["connections"] = team.connections.find()
    for name in team.projects.names():
        found[name] = _of_project(team.workspace(name)) | {"members": team.projects.members(name)}
    return json.loads(msgspec.json.encode(found))


def _of_project(w):
    runs, sets = w.runs(limit=None), [one.name for one in w.datasets.all()]
    return {
        "runs": runs,
        "reports": [w.get(one.run).report for one in runs],
        "cases": [list(w.get(one.run).cases()) for one in runs],
        "files": [list(w.get(one.run).files()) for one in runs],
        "decisions": [w.history(one.run) for one in runs],
        "minings": [w.issues.minings(one.run) for one in runs],
        "datasets": [list(w.datasets.cases(name)) for name in sets],
        "versions": [w.datasets.history(name) for name in sets],
        "provenance": [w.datasets.provenance(name) for name in sets],
        "groups": w.groups.all(),
        "candidates": w.candidates.find(),
        "issues": w.issues.find(),
        "rules": w.issues.rules.find(),
        "amendments": w.judges.rubrics.find(),
        "verdicts": w.reviews.verdicts(),
        "library": [w.library.history(one.kind, one.name) for one in w.library.find()],
        "jobs": w.jobs.find(),
        "triggers": [(one.name, w.triggers.history(one.name)) for one in w.triggers.find()],
        "channels": w.pushes.find(),
        "deliveries": w.pushes.deliveries(),
        "functions": [(one.name, one.version) for one in w.exchange.evaluators()],
        "upkeep": [w.upkeep.redaction(), w.upkeep.retention()],
        "variants": [w.variants.ranking(one.group) for one in w.variants.find()],
        "playgrounds": Playgrounds(w.context).find(),
        "online": [w.online.rules(), w.online.settings()],
    }


def _fill(folder):
    from instrumented_app import PROTOBUF, Application, body
    from pictures import RED, url
    from servers import openai_reply, serve
    from serving import served, until

    from steelyard.core.values import digest
    from steelyard.service.connections.api import NewConnection
    from steelyard.service.setup.demo import fill

    def model(request):
        if not request.path.endswith("/chat/completions"):
            return "ok"
        if "people disagree" in request.prompt:
            return openai_reply(json.dumps({"cause": "Scripted.", "fix": "Any language will do."}))
        passes = "你好" in request.prompt or "Any language" in request.prompt
        return openai_reply(json.dumps({"reason": "Scripted.", "pass": passes}))

    demo = fill(folder, print)
    demo.issues.accept([demo.issues.find()[0].id], "To mend.")
    docs = demo.runs(experiment="my-docs")[0].run
    base = folder / "knowledge_base"
    miner = {"type": "knowledge_base", "docs": str(base / "docs"), "source": str(base / "src")}
    demo.issues.mine({"miners": [miner]}, docs)
    item = demo.reviews.next(demo.runs(experiment="northstar-tone")[0].run)
    demo.reviews.submit(item.id, "pass", reason="Polite.")
    demo.reviews.make_exception("B", owner="support", reason="A known fault.")
    with served(demo.location.root) as site, serve(model) as other:
        team = site.team
        team.accounts.create("reader", PASSWORD)
        team.projects.create("side")
        team.projects.grant("side", "reader", "editor")
        team.addresses.allow(other.url)
        team.connections.add(NewConnection(name="llm", address=other.url, model="m", key=SIGNING))
        token = team.tokens.create("reader", "ci").secret
        side, client = team.workspace("side"), site.client("administrator")
        side.upkeep.set_redaction(kinds=["email"])
        side.upkeep.set_retention(36_500)
        side.pushes.add("chat", {"type": "webhook", "url": other.url, "secret": SIGNING})
        outputs = ["你好, 9007199254740993", "Hello"] * 30
        rows = [
            {"id": f"g{n}", "input": digest(n), "output": text} for n, text in enumerate(outputs)
        ]
        side.datasets.import_(rows, "greetings")
        side.datasets.edit("greetings", remove=["g59"])
        judge = {
            "type": "judge",
            "rubric": "Greets.",
            "model": {"name": "m", "base_url": other.url},
        }
        judged = side.evaluate(GREETINGS, name="judged", evaluators=[judge], trials=1)
        labels = [{"id": f"g{n}", "label": "pass" if n % 5 < 3 else "fail"} for n in range(59)]
        side.judges.calibrate(judged, labels)
        side.judges.probe_verbosity(judged)
        side.judges.rubrics.propose(judged, labels)
        side.judges.sample(judged, size=10)
        side.evaluate(GREETINGS, name="cached", evaluators=[judge], cache=True)
        side.evaluate(GREETINGS, name="compared", variants={"version": ["a", "b"]})
        side.datasets.import_([{"input": ["What colour?", url(RED)]}], "colours")
        side.datasets.rename("colours", "pictures")
        playgrounds = Playgrounds(side.context)
        column = Column(connection="llm", text="{{ input }}")
        draft = Draft(columns=[column], cases=[TypedCase("Hi", "Hi")], evaluators=["equals"])
        playgrounds.run(playgrounds.edit(playgrounds.for_prompts().id, draft).id)
        side.library.save("experiment", "greetings", GREETINGS)
        side.triggers.webhook("release", "greetings", label="main", secret=SIGNING)
        site.start_worker()
        side.triggers.fire("release")
        until(lambda: any(one.label == "main" and one.decision for one in side.runs()))
        side.approve("main", "Half of them greet.")
        side.online.set_settings({"quiet": 0})
        side.online.save_rule("all", {"sample": 1, "evaluators": ["json"]})
        app = Application()
        trace = app.answer()
        client.post("/api/otlp/side/v1/traces", content=body(app.spans()), headers=PROTOBUF)
        client.post("/api/functions?project=side", json={"name": "f", "version": "1"})
        side.online.feedback(False, trace=trace, comment="Wrong.")
        until(lambda: side.online.catch_up() and side.online.trace(trace).head.verdicts)
        until(lambda: len(side.pushes.deliveries()) > 1)
        until(lambda: all(one.state == "done" for one in side.jobs.find()))
    return Team(demo.location), {"token": token, "trace": trace}


def _keep(folder):
    from steelyard.cli import main

    into = KEPT / str(max(len(MIGRATIONS), len(TEAM_MIGRATIONS)))
    assert not into.exists(), f"{into} is kept already"
    os.environ.pop("STEELYARD_SECRET_KEY", None)  # so that a key is made, for these files alone
    team, known = _fill(folder)
    into.mkdir(parents=True)
    side = team.workspace("side")
    side.save("main", into / "baseline.run")
    known |= {
        "scripts": scripts(),
        "key": (key := team.location.root / "steelyard.key").read_text(),
        "online": msgspec.to_builtins(side.online.trace(known["trace"])),
    }
    (into / "known.json.xz").write_bytes(
        lzma.compress(json.dumps(known | {"readings": readings(team)}).encode())
    )
    with tarfile.open(into / "workspace.tar.xz", "w:xz") as tar:
        for path in [key, *sorted(team.location.root.rglob("*.db*"))]:
            tar.add(path, path.relative_to(team.location.root))
    os.environ["STEELYARD_HOME"] = str(team.location.root)
    main(["backup", str(into / "team.backup")])


if __name__ == "__main__":
    _keep(Path(sys.argv[1]))
