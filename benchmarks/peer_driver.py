"""Steelyard as one more product in the peer benchmark: MODE CASES BASE_URL CONCURRENCY.

It writes an experiment file and runs the real command line on it, with the default workspace.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path

from steelyard.cli import main

mode, cases, base_url, concurrency = sys.argv[1:5]
experiment = {"name": "benchmark", "dataset": cases, "concurrency": int(concurrency)}
if mode == "recorded":
    experiment["target"] = {"type": "recorded", "field": "output"}
    experiment["evaluators"] = [
        {"type": "contains", "value": "refund policy"},
        {"type": "regex", "pattern": r"ORD-\d{6}"},
        "json",
    ]
else:
    experiment["target"] = {"type": "chat", "model": {"name": "target", "base_url": base_url}}
    judge = {"type": "judge", "model": {"name": "judge", "base_url": base_url}}
    rubric = "The answer is correct and addresses the question."
    experiment["evaluators"] = [{**judge, "rubric": rubric, "repeats": 1}]  # as the peers ask
Path("experiment.yaml").write_text(json.dumps(experiment, indent=1))

sys.argv = ["steelyard", "run", "experiment.yaml", "--json"] + ["--resume"] * (mode == "resumable")
with Path("report.json").open("w") as report:
    sys.stdout = report
    try:
        main()
    except SystemExit as exit:
        code = exit.code
sys.stdout = sys.__stdout__

with suppress(json.JSONDecodeError):  # bad input leaves no report
    counts = json.loads(Path("report.json").read_text())["cases"]
    summary = {key: counts[key] for key in ("passed", "failed", "errors")}
    Path("summary.json").write_text(json.dumps(summary))
sys.exit(code)
