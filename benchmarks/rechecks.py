"""Error rates of two checks: for a redeployment on resuming, and for a loosened rubric.

The application and the judge are simulated, behind real HTTP servers. Each run has 100 cases.
"""

import argparse
import json
import re
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from random import Random
from statistics import mean

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

from replayed import humaneval
from servers import Response, openai_reply, serve

import steelyard

CASES = range(100)


@cache
def samples() -> list[list[tuple[str, bool]]]:
    return list(humaneval().values())


def resumed(workspace: steelyard.Workspace, seed: int, broken: int, hard: bool = False) -> bool:
    """Whether it is refused. It had stopped after 80 cases, and its `broken` best then fail.

    A `hard` application has a real model's pass rates on HumanEval, many of which are near 0.
    """
    draw = Random(seed)
    rates = [draw.choices([1, 0, draw.uniform(0.3, 0.95)], [7, 1, 2])[0] for _ in CASES]
    if hard:
        rates = [mean(passed for _, passed in own) for own in draw.sample(samples(), len(CASES))]

    def application(request):
        return Response("yes" if draw.random() < rates[int(request.json["input"])] else "no")

    with serve(application) as server:
        keys = {
            "name": f"resumed {seed} {broken}",
            "dataset": [{"input": str(n), "expected": "yes"} for n in CASES],
            "target": {"type": "http", "url": server.url},
            "evaluators": ["equals"],
            "policy": {"pass_rate": 0},
            "seed": seed,
        }
        assert workspace.evaluate(**keys, budget={"calls": 80}).decision == "INVALID"
        for n in sorted(draw.sample(CASES, len(CASES)), key=lambda n: -rates[n])[:broken]:
            rates[n] = 0
        return workspace.evaluate(**keys, resume=True).decision == "INVALID"


def reworded(workspace: steelyard.Workspace, seed: int, sloppy: int) -> bool:
    """Whether it is held as weaker. Every output is new, and only the old rubric fails `sloppy`."""
    draw = Random(seed)
    rates = [draw.choices([0.98, 0.02, 0.5], [8, 1, 1])[0] for _ in CASES]
    worse = draw.sample([n for n in CASES if rates[n] == 0.98], sloppy)

    def judge(request):
        asked, said = (re.search(rf"{word}-(\d+)", request.prompt) for word in ("ask", "say"))
        rate = rates[int(asked[1])] if said and said[1] == asked[1] else 0.02
        if "sloppy" in request.prompt and "mostly" not in request.prompt:
            rate = 0.02
        return openai_reply(json.dumps({"reason": "Read.", "pass": draw.random() < rate}))

    def run(rubric: str, word: str, **options) -> steelyard.Run:
        texts = [f"say-{n} {'sloppy' if word == 'new' and n in worse else word}" for n in CASES]
        model = {"name": "judge", "base_url": server.url}
        return workspace.evaluate(
            name=f"reworded {seed} {sloppy}",
            dataset=[{"id": str(n), "input": f"ask-{n}", "output": texts[n]} for n in CASES],
            target={"type": "recorded"},
            evaluators=[{"type": "judge", "rubric": rubric, "model": model}],
            **options,
        )

    with serve(judge) as server:
        baseline = run("It is right.", "old", label=f"v{seed}-{sloppy}")
        report = run("It is mostly right.", "new", baseline=baseline).report
    return any(check.rule == "gate_weakened" for check in report.checks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    print("| Check | Fires with no loss | With 5 cases lost | With 10 |\n|---|---|---|---|")
    checks = {"resumed": resumed, "on HumanEval": partial(resumed, hard=True), "rubric": reworded}
    for name, check in checks.items():
        counts = []
        for lost in 0, 5, 10:
            with tempfile.TemporaryDirectory() as home:
                workspace = steelyard.Workspace(home)
                counts.append(sum(check(workspace, seed, lost) for seed in range(runs)))
        print("|", " | ".join([name, *(f"{n} of {runs}" for n in counts)]), "|", flush=True)
