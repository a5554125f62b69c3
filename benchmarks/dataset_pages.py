"""The pages of a 100,000-case dataset against those of a 1,000-case one, over real HTTP.

Run it as `python benchmarks/dataset_pages.py`.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from serving import served

ROUNDS, SIZES = 5, (1000, 100_000)
PAGES = {
    "first page": "",
    "last page": "?page={last}",
    "a case": "/case?id=t-999",
    "a slice": "?slice=topic-3",
    "search, few fit": "?search=t-999",
    "search, all fit": "?search=warehouse",
}


def seconds(client, address):
    began = time.perf_counter()
    client.get(address).raise_for_status()
    return time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as folder, served(Path(folder)) as site:
        projects = {size: site.project() for size in SIZES}
        for size, project in projects.items():
            answer = "It left the warehouse yesterday, and arrives on Thursday."
            rows = [
                {
                    "id": f"t-{n}",
                    "input": f"Order {n}?",
                    "expected": answer,
                    "slice": f"topic-{n % 7}",
                }
                for n in range(size)
            ]
            project.workspace.datasets.import_(rows, "orders")
        for name, path in PAGES.items():
            times = []
            for size, project in projects.items():
                client = project.client("viewer")
                address = f"{project.url}/datasets/orders{path.format(last=size // 50)}"
                times.append(median(seconds(client, address) for _ in range(ROUNDS)))
            small, large = times
            print(f"{name:<16} {small * 1000:6.0f} ms {large * 1000:6.0f} ms {large / small:5.1f}x")


if __name__ == "__main__":
    main()
