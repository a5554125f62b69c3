"""What each feature costs, through each door, when one thing is ten times as large.

    python benchmarks/scaling.py [--cases 2000] [--shapes trials slices] [--results 1000000]
                                 [--parts core judges] [--postgres]

A step is a command, a Python call, a route or a page. A cell is its CPU time and peak memory, as
multiples of the plain shape's. Ten times the size may take 12 times either. `crowded` is the plain
shape in a workspace that holds a million results, which should cost nothing more, and is allowed
half as much again for noise. A `!` marks what is over.

Each step has a fork of a process that has done them all before, so no import is counted, and no
step gains by what another left in memory. Requests go straight to the application, with no socket.
The CPU time includes that of PostgreSQL's sessions, and not that of the scripted model.
"""

import argparse
import asyncio
import csv
import gc
import json
import multiprocessing
import os
import random
import resource
import sys
import tempfile
from collections import deque
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import httpx
import scaling_features as features
from datasets import cpu
from indexing import postgresql, server_cpu, sessions
from storage import serving_apart

from steelyard import Workspace, cli
from steelyard.server.app import create
from steelyard.service.team.api import Team
from steelyard.store.db.database import Location

MOST, MOST_CROWDED = 12, 1.5
LEAST_SECONDS, LEAST_MB = 0.03, 10
"""Less than this is noise, and counts as this much."""


class Shape(NamedTuple):
    cases: int
    words: int = 40
    evaluators: int = 2
    slices: int = 20
    trials: int = 1
    runs: int = 20
    """Earlier ones of the same experiment."""


# In order, since a step may need what an earlier one stored.
CORE = """
steelyard dataset import before.csv --name old --preview
steelyard dataset import before.csv --name old
steelyard run before.yaml --label main
steelyard baseline approve {latest} --reason larger
steelyard run after.yaml --baseline main --json
steelyard run after.yaml --baseline main --dry-run
steelyard show {run}
steelyard show {run} --case case-7
steelyard show {run} --format html
steelyard show {run} --format junit
steelyard show {run} --format markdown
steelyard export {run}
steelyard runs
steelyard analyze {run}
steelyard issues {run}
steelyard history case-7
steelyard trend
steelyard sample {run} --out sample.csv --size 20
steelyard calibrate {run} --labels labels.csv
steelyard review list
steelyard rubric flags
steelyard baseline save main main.run
steelyard dataset import after.csv --name old
steelyard dataset diff old
steelyard dataset coverage old
steelyard dataset export old --out out.csv
steelyard dataset edit old --remove case-9
steelyard candidate recommend gold --run {run} --scenario support
steelyard golden promote kept --dataset old --scenario support
workspace.results.cases('{run}')
workspace.results.prepare('{run}')
workspace.results.matrix(['{main}', '{run}'])
workspace.reviews.next()
workspace.upkeep.preview(1)
workspace.holdouts.overlap('old')
deque(workspace.get('{run}').cases(), 0)
/api/runs
/api/runs?decision=INVALID
/api/runs/{run}
/api/runs/{run}/export/case-7
/api/runs/{run}/export
/api/runs/{run}/cases?outcome=fail
/api/runs/{run}/cases/case-7/history
/api/datasets/old/cases
/api/evaluators
/api/overview
/
/waiting
/runs
/runs/{run}
/runs/{run}/cases?slice=topic-3
/runs/{run}/cases?search=заказ
/runs/{run}/cases?search=case-77&sort=-output
/runs/{run}/compare?search=№1&sort=score
/runs/{run}/case?id=case-7
/runs/{run}/compare
/runs/{run}/clusters
/compare?run={main}&run={run}
/trends
/experiments
/evaluators
/calibration/{run}
/review
workspace.issues.create('{run}', cluster=1)
/issues
/issues/{issue}
/datasets
/datasets/old
/datasets/old?page=2
/datasets/old/case?id=case-7
/datasets/old?slice=topic-3
/datasets/old?search=case-77
/datasets/old?search=заказ
/datasets/old/provenance
/datasets/gold/recommendations
/settings/upkeep
steelyard review sample {run} --size 20 --evaluator check-0
steelyard decide {run} policy.yaml
steelyard compare {main} {run}
steelyard regrade {run} --fresh
steelyard run after.yaml --baseline main.run
steelyard run after.yaml --baseline main --early-stop
steelyard run python_before.yaml --label python
steelyard run python_after.yaml --baseline python
steelyard baseline approve {run} --reason known
"""
REDACTION = """
steelyard redaction set email phone card iban
steelyard run after.yaml --label redacted
"""
PARTS = {"core": CORE, **features.PARTS, "redaction": REDACTION}
APPLICATION = """
from random import Random

chance = Random(0)

def before(input):
    return input * 3 + "!" * chance.choice([2, 3, 4, 4])

def after(input):
    return input * 3 + "!" * chance.choice([1, 3, 3, 4])

def grade(case, output):
    return output.text.count("!") / 4
"""


def vocabulary():
    """Words of four scripts, and how often each comes: a few often, and most seldom."""
    chance = random.Random(0)
    scripts = [(0x61, 0x7A, 7), (0x430, 0x44F, 7), (0x627, 0x63A, 5), (0x4E00, 0x9FA5, 2)]
    words = [
        "".join(chr(chance.randint(first, last)) for _ in range(length))
        for first, last, length in scripts * 5000
    ]
    return words, list(accumulate(1 / rank for rank in range(10, len(words) + 10)))


def write_inputs(shape, model):
    """Two versions of an application, of which the second is wrong more often."""
    words, weights = vocabulary()
    chance = random.Random(1)

    def text(size):
        return " ".join(chance.choices(words, cum_weights=weights, k=size))

    def write_table(name, header, rows):
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])

    cases = [
        (f"case-{n}", f"заказ {text(shape.words // 3)}?", text(2), f"topic-{n % shape.slices}")
        for n in range(shape.cases)
    ]
    checks = [
        {"type": "contains", "value": "{{ expected }}"},
        {"type": "regex", "pattern": r"№\d+"},
    ]
    functions = [{"type": "python", "function": "app.py:grade"}, {"type": "regex", "pattern": "!"}]

    def write_experiment(name, target, kinds):
        evaluators = [{**kinds[n % 2], "name": f"check-{n}"} for n in range(shape.evaluators)]
        parts = {"dataset": "before.csv", "target": target, "evaluators": evaluators}
        Path(f"{name}.yaml").write_text(json.dumps({"name": "bot", "trials": shape.trials} | parts))

    for name, wrong in (("before", 0.1), ("after", 0.2)):
        rows = [(*case, name == "after" and n % 100 == 0) for n, case in enumerate(cases)]
        write_table(f"{name}.csv", ("id", "input", "expected", "slice", "critical"), rows)
        with Path(f"{name}.jsonl").open("w", encoding="utf-8") as file:
            for id, _, expected, _ in cases * shape.trials:
                fact = text(2) if chance.random() < wrong else expected
                number = "" if chance.random() < wrong / 4 else f"№{chance.randrange(10**6)}"
                output = f"{text(shape.words)} {fact} {number}"
                print(json.dumps({"id": id, "output": output}, ensure_ascii=False), file=file)
        write_experiment(name, {"type": "recorded", "path": f"{name}.jsonl"}, checks)
        live = {"type": "python", "function": f"app.py:{name}"}
        write_experiment(f"python_{name}", live, functions)
    write_table("labels.csv", ("id", "label"), [(case[0], "pass") for case in cases[::2]])
    Path("app.py").write_text(APPLICATION)
    Path("policy.yaml").write_text("pass_rate: 0.5")
    features.write_inputs(shape, text, model)


def fill(workspace, runs, results):
    """Earlier runs; then `results` in ten runs of another experiment, and in many small ones."""
    rows = [
        {"id": f"other-{n}", "input": f"Question {n}", "expected": "yes", "slice": f"s{n % 5}"}
        | {"output": "yes" if n % 10 else "no"}
        for n in range(max(5, results // 10))
    ]
    given = {"target": {"type": "recorded", "field": "output"}, "evaluators": ["equals"]}
    workspace.datasets.import_(rows, "others")
    for dataset in ["others"] * 10 * bool(results) + [rows[:5]] * (results // 2000):
        workspace.evaluate(given, name="other", dataset=dataset)
    for _ in range(runs):
        workspace.evaluate(given, name="bot", dataset=rows[:5], label="main")


def apart(work, *arguments):
    """The CPU seconds and the megabytes that it takes in a fork."""
    context = multiprocessing.get_context("fork")
    answer = context.SimpleQueue()

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    def measure():
        url = os.environ.get("STEELYARD_DATABASE_URL")
        before = url and sessions(url)
        began, held = cpu(), peak()
        work(*arguments)
        seconds, megabytes = cpu() - began, peak() - held
        answer.put((seconds + (server_cpu(url, before) if url else 0), megabytes))

    (child := context.Process(target=measure)).start()
    child.join()
    if child.exitcode:
        sys.exit(f"This failed: {arguments}")
    return answer.get()


class Names(dict):
    """What the steps name in braces. `run` and `main` are the first two runs that they make."""

    def __missing__(self, name):
        workspace = Workspace()
        if name in ("run", "main"):
            self["run"], self["main"] = (one.run for one in workspace.runs(limit=2))
            return self[name]
        return {
            "latest": lambda: workspace.runs(limit=1)[0].run,
            "group": lambda: workspace.variants.find()[0].group,
            "issue": lambda: workspace.issues.find()[0].id,
            "picture": lambda: features.pictures.file_name(features.picture(7)),
        }[name]()


class Bench:
    """One server's application, with a project and a folder for each shape."""

    def __init__(self, folder, url, model, parts):
        self.folder, self.team = folder, Team(location := Location(folder / ".steelyard", url))
        self.model = model
        self.steps = [
            (p, step) for p in PARTS if p in parts for step in PARTS[p].split("\n") if step
        ]
        self.app = create(location)
        self.team.accounts.create("bench", admin=True)
        self.token = self.team.tokens.create("bench", "bench").secret
        os.environ["STEELYARD_HOME"] = str(location.root)
        os.environ["STEELYARD_DATABASE_URL"] = url or ""

    def costs(self, name, shape, results=0, do=apart):
        self.team.projects.create(name)
        os.environ["STEELYARD_PROJECT"] = name
        (self.folder / name).mkdir()
        with chdir(self.folder / name):
            apart(write_inputs, shape, self.model)
            apart(fill, Workspace(), shape.runs, results)
            names = Names()
            for part, step in self.steps:
                yield f"{part}: {step}", do(self.take, step.format_map(names))

    def take(self, step):
        if step.startswith("/"):
            asyncio.run(self.get(step, os.environ["STEELYARD_PROJECT"]))
        elif step.startswith("steelyard"):
            log = Path("said.txt")
            with log.open("w") as said, redirect_stdout(said), redirect_stderr(said):
                try:
                    cli.main(step.split()[1:])
                except SystemExit as exit:
                    code = exit.code
            assert code not in (cli.BAD_INPUT, cli.INVALID), log.read_text()[-2000:]
        else:
            eval(step, {"workspace": Workspace(), "deque": deque})

    async def get(self, path, project):
        is_api = path.startswith("/api/")
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(self.app),
            base_url="http://127.0.0.1",
            headers={"Authorization": f"Bearer {self.token}"},
        ) as client:
            asked = httpx.URL(path).copy_add_param("project", project)
            (await client.get(asked if is_api else f"/p/{project}{path}")).raise_for_status()


def ratios(plain, large):
    floors = zip(plain, large, (LEAST_SECONDS, LEAST_MB), strict=True)
    return [max(more, least) / max(less, least) for less, more, least in floors]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    names = [*Shape._fields, "crowded"]
    parser.add_argument("--shapes", nargs="+", choices=names, default=names)
    parser.add_argument("--cases", type=int, default=2000, help="in the plain shape")
    parser.add_argument("--results", type=int, default=1_000_000, help="in the crowded workspace")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--postgres", action="store_true")
    given = parser.parse_args()
    plain, columns = Shape(given.cases), {}
    gc.set_threshold(100_000, 50, 100)  # as the command line does
    with ExitStack() as held:
        model = held.enter_context(serving_apart(features.model))
        url = f"{held.enter_context(postgresql.running()).url}/postgres" if given.postgres else None
        bench = Bench(
            Path(held.enter_context(tempfile.TemporaryDirectory())), url, model, given.parts
        )
        deque(bench.costs("warm", Shape(100), do=lambda work, step: work(step)), 0)
        gc.freeze()
        costs = dict(bench.costs("plain", plain))
        for name in given.shapes:
            if name == "crowded":
                measuring = bench.costs(name, plain, given.results)
            else:
                measuring = bench.costs(name, plain._replace(**{name: 10 * getattr(plain, name)}))
            columns[name] = {}
            for step, cost in measuring:
                columns[name][step], (time, memory) = cost, ratios(costs[step], cost)
                print(f"{name:11}{time:6.1f}{memory:5.1f}  {step}", file=sys.stderr)

    print(f"{'':64}{'ms':>6}{'MB':>4}", *(f"{name:>11} " for name in columns))
    over = 0
    for step, (seconds, megabytes) in costs.items():
        cells = []
        for name, column in columns.items():
            time, memory = ratios(costs[step], column[step])
            over += (missed := max(time, memory) > (MOST_CROWDED if name == "crowded" else MOST))
            cells.append(f"{time:6.1f}{memory:5.1f}{'!' if missed else ' '}")
        print(f"{step:64.64}{1000 * seconds:6.0f}{megabytes:4.0f}", *cells)
    print(f"\n{over} of {len(costs) * len(columns)} are over their limit.")
    return bool(over)


if __name__ == "__main__":
    sys.exit(main())
