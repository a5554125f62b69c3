"""HumanEval through the codegen scenario: is it right, and how fast?

    python benchmarks/humaneval.py samples [--each 100]
    python benchmarks/humaneval.py speed --peer /path/to/venv-with-human-eval/bin/python

The `human-eval` package has no sandbox, so it is given the canonical solutions only.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from collections import Counter
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "humaneval"
RECORDED_AS = {"import_error": "build_error"}
PEER = """
import sys
from human_eval.evaluation import evaluate_functional_correctness as evaluate
assert evaluate("peer.jsonl", [1], int(sys.argv[1]), 3.0, sys.argv[2])["pass@1"] == 1
"""


def read(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return [json.loads(line) for line in file]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def prepare(folder, problems, replies, workers):
    """The statuses were recorded with the standard library alone, hence the bare virtualenv."""
    venv.create(folder / "bare", symlinks=True)
    cases = [
        {"id": p["task_id"], "input": p["prompt_without_examples"], "expected": p["test"]}
        | {"entry_point": p["entry_point"]}
        for p in problems
    ]
    write(folder / "cases.jsonl", cases)
    write(folder / "replies.jsonl", [{"id": id, "output": text} for id, text in replies])
    scenario = {"type": "codegen", "prefix": "{{ input }}", "extract": False, "timeout": 3}
    scenario |= {"entry_point": "{{ metadata.entry_point }}", "python": "bare/bin/python"}
    experiment = {"name": "humaneval", "dataset": "cases.jsonl", "scenario": scenario}
    experiment |= {"target": {"type": "recorded", "path": "replies.jsonl"}, "concurrency": workers}
    (folder / "experiment.yaml").write_text(json.dumps(experiment))


def steelyard(folder, *arguments):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("STEELYARD_")}
    command = [sys.executable, "-m", "steelyard", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(done.stderr or done.stdout)
    return done.stdout


def run(folder):
    return json.loads(steelyard(folder, "run", "experiment.yaml", "--json"))


def canonical(problems, copies):
    return [(p["task_id"], p["canonical_solution"]) for p in problems for _ in range(copies)]


def samples(folder, problems, options):
    prepare(folder, problems, canonical(problems, 1), options.workers)
    print(f"canonical solutions that pass: {run(folder)['cases']['passed']} of {len(problems)}")
    rows = read(options.data / "codegen16b_samples.jsonl.gz")
    rows = [row for row in rows if row["sample"] < options.each]
    prepare(folder, problems, [(r["task_id"], r["completion"]) for r in rows], options.workers)
    start = time.perf_counter()
    report = run(folder)
    print(f"{len(rows):,} samples in {time.perf_counter() - start:.0f} s")
    for k in ("1", "10", "100"):
        if k in report["pass_at_k"]:
            print(f"pass@{k}: {100 * report['pass_at_k'][k]:.2f}")
    cases = map(json.loads, steelyard(folder, "export", "latest").split("\n")[:-1])
    trials = {case["id"]: iter(case["trials"]) for case in cases}
    pairs, examples = Counter(), {}
    for row in rows:
        trial = next(trials[row["task_id"]])
        pair = RECORDED_AS.get(row["status"], row["status"]), trial["failure"] or "passed"
        pairs[pair] += 1
        examples.setdefault(pair, f"{row['task_id']} #{row['sample']}: {trial['reason']}")
    verdicts = sum(n for (a, b), n in pairs.items() if (a == "passed") == (b == "passed"))
    kinds = sum(n for (a, b), n in pairs.items() if a == b)
    print(f"as recorded: {verdicts:,} verdicts and {kinds:,} statuses of {len(rows):,}")
    for pair, count in pairs.most_common():
        if pair[0] != pair[1]:
            print(f"  {count} recorded {pair[0]}, here {pair[1]}, such as {examples[pair]}")


def speed(folder, problems, options):
    """Whole commands, start-up included, in turns; the best round of each."""
    replies = canonical(problems, options.copies)
    prepare(folder, problems, replies, options.workers)
    write(folder / "peer.jsonl", [{"task_id": id, "completion": text} for id, text in replies])
    peer = [options.peer, "-c", PEER, str(options.workers), str(options.data / "problems.jsonl")]
    ours, theirs = [], []
    for _ in range(options.rounds):
        start = time.perf_counter()
        assert run(folder)["cases"]["passed"] == len(problems)
        middle = time.perf_counter()
        subprocess.run(peer, cwd=folder, check=True, capture_output=True)
        ours.append(len(replies) / (middle - start))
        theirs.append(len(replies) / (time.perf_counter() - middle))
    print(f"{len(replies):,} canonical solutions, {options.workers} workers")
    print(f"steelyard {max(ours):.0f} a second, human-eval {max(theirs):.0f}")
    print(f"ratio: {max(ours) / max(theirs):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["samples", "speed"])
    parser.add_argument("--data", type=lambda name: Path(name).absolute(), default=DATA)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--each", type=int, default=100, help="samples of each problem")
    parser.add_argument("--peer", help="a Python that has the human-eval package")
    parser.add_argument("--copies", type=int, default=10, help="of each canonical solution")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.part == "speed" and not options.peer:
        parser.error("speed needs --peer")
    with tempfile.TemporaryDirectory() as folder:
        problems = read(options.data / "problems.jsonl")
        {"samples": samples, "speed": speed}[options.part](Path(folder), problems, options)


if __name__ == "__main__":
    main()
