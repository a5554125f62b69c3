"""Ten times the nodes must take at most twelve times as long, with the same findings every run.

Usage: python benchmarks/knowledge_base.py [NODES]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIGNATURES = 10
# An issue also says when it was last seen, which is no finding.
FOUND = ("id", "case", "title", "severity", "dimension", "evidence", "status")
RUNS = 3
MOST = 12


def write_domain(folder: Path, nodes: int) -> set[str]:
    """Every tenth node documents a parameter that the source lacks. Returns those nodes."""
    drifted = set()
    for node in range(nodes):
        name = f"G{node % 7 + 1}/node{node}.md"
        after = (node + 1) % nodes
        page = [
            f"---\ntitle: Node {node}\n---\n\n# Node {node}\n",
            f"See also [the next node](../G{after % 7 + 1}/node{after}.md#functions).\n",
            "## Functions\n",
        ]
        code = []
        for number in range(SIGNATURES):
            signature = f"fetch_{node}_{number}(key: str, limit: int = {number}) -> list"
            code.append(f"def {signature}:\n    return [key] * limit\n")
            if node % 10 == number == 0:
                signature = signature.replace("limit", "count")
                drifted.add(name)
            page.append(f"### `{signature}`\n\nGives what is stored under the key.\n")
        for path, lines in ((f"docs/{name}", page), (f"src/module{node}.py", code)):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text("\n".join(lines))
    manifest = {"front_matter": ["title"], "sections": ["Functions"]}
    scenario = {"type": "knowledge_base", "docs": "docs", "source": "src", "manifest": manifest}
    (folder / "experiment.yaml").write_text(json.dumps({"scenario": scenario}))
    return drifted


def steelyard(folder: Path, *arguments: str):
    command = [sys.executable, "-m", "steelyard", *arguments, "--json"]
    return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE).stdout)


def measure(nodes: int) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder, seconds, findings = Path(name), [], []
        drifted = write_domain(folder, nodes)
        for _ in range(RUNS):
            start = time.perf_counter()
            report = steelyard(folder, "run", "experiment.yaml")
            seconds.append(time.perf_counter() - start)
            issues = steelyard(folder, "issues", "latest")
            findings.append((report["tables"], [{k: one[k] for k in FOUND} for one in issues]))
    assert all(found == findings[0] for found in findings), "the findings differ between runs"
    assert {issue["case"] for issue in findings[0][1]} == drifted, "not the seeded drifts"
    checked = sum(int(row[-2].replace(",", "")) for row in report["tables"][0]["rows"])
    assert checked == nodes * SIGNATURES, f"{checked} mentions were checked"
    print(f"{nodes:,} nodes: {min(seconds):.2f} s, {len(drifted)} drifted, alike in {RUNS} runs")
    return min(seconds)


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    small, large = measure(size), measure(10 * size)
    print(f"Ten times the nodes take {large / small:.1f} times as long (at most {MOST}).")
    sys.exit(large / small > MOST)
