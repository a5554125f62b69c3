"""Steelyard beside five other tools, as ratios within one run of the peer benchmark.

    python benchmarks/peers.py SCRATCH [--peers NAME ...]

The peer benchmark (../shared/peers) installs the peers into SCRATCH. Its README lists its needs.
"""

import argparse
import compileall
import json
import shlex
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = ["promptfoo", "pydantic-evals", "inspect-ai", "deepeval", "mlflow"]
TIMES_FASTER = {"recorded:12": 2.5, "recorded:100000": 10, "live:2000:64": 3.5, "live:2000:256": 7}
OURS_ALONE = ["recorded:1000000", "live:1000:64", "kill:1000", "500:100", "garbage:100", "429:100"]


def measure(args, peers, workloads):
    driver = shlex.join([sys.executable, str(HERE / "peer_driver.py")])
    command = [sys.executable, "-B", args.benchmark / "run.py", args.scratch]
    command += ["--peers", *peers, "--workloads", *workloads]
    command += ["--extra", "steelyard", f"{driver} {{mode}} {{cases}} {{base_url}} {{concurrency}}"]
    subprocess.run(command, check=True)
    return json.loads((args.scratch / "results.json").read_text())


def report_of(scratch, label):
    """The newest such run's report, less what names the run, the mock's port or a time."""
    paths = scratch.glob(f"runs/steelyard-{label}-*/report.json")
    report = json.loads(max(paths, key=lambda path: path.stat().st_mtime).read_text())
    return {
        key: value for key, value in report.items() if key not in ("run", "manifest", "spending")
    }


def findings(rows, scratch):
    ours = {row["workload"]: row for row in rows if row["peer"] == "steelyard"}
    for workload, required in TIMES_FASTER.items():
        right = [row for row in rows if row["workload"] == workload and row.get("verified")]
        best = min((row for row in right if row["peer"] in PEERS), key=lambda row: row["wall_s"])
        ratio = best["wall_s"] / ours[workload]["wall_s"]
        met = ratio >= required and ours[workload]["verified"]
        yield met, f"{workload}: {ratio:.1f} times as fast as {best['peer']} (needs {required})"

    small, large = ours["recorded:100000"], ours["recorded:1000000"]
    growth = large["wall_s"] / small["wall_s"]
    yield small["rss_mb"] <= 200, f"recorded:100000: {small['rss_mb']} MB (at most 200)"
    yield large["rss_mb"] <= 500, f"recorded:1000000: {large['rss_mb']} MB (at most 500)"
    yield growth <= 12 and large["verified"], f"ten times the cases: {growth:.1f} times the time"

    killed = ours["kill:1000"]
    same = report_of(scratch, "kill-1000") == report_of(scratch, "live-1000")
    yield same and killed["verified"], "kill: the resumed report equals a clean one"
    yield (
        killed["repeated_calls"] <= 64,
        f"kill: {killed['repeated_calls']} calls repeat, of 64 in flight",
    )
    for name, expected in (
        ("500", [90, 0, 10, 4]),
        ("garbage", [90, 0, 10, 4]),
        ("429", [100, 0, 0, 0]),
    ):
        row = ours[f"{name}:100"]
        found = [row.get(key) for key in ("passed", "failed", "errors", "exit")]
        early = row["mock"]["early_retries"]
        yield (
            found == expected and not early,
            f"{name}: passed, failed, errors, exit {found}; {early} early retries",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=lambda text: Path(text).resolve())
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--benchmark", type=Path, default=HERE.parents[1] / "shared" / "peers")
    args = parser.parse_args()
    compileall.compile_dir(HERE.parent / "src", quiet=1)  # as the peers are, when installed
    rows = measure(args, ["floor", *args.peers], list(TIMES_FASTER)) + measure(args, [], OURS_ALONE)
    print()
    results = list(findings(rows, args.scratch))
    for met, text in results:
        print("met   " if met else "MISSED", text)
    sys.exit(not all(met for met, _ in results))


if __name__ == "__main__":
    main()
