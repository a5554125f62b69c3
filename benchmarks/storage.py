"""The size of the store, as a multiple of the input, after a judged run and after its rerun.

    python benchmarks/storage.py [--postgres] [--cases 20000] [--words 5]

The outputs are recorded, and a scripted judge is asked twice about each, as by default. Every
reason is new text of `--words` words. The words are drawn at random, so they compress less well
than a language does. At 40 words, the reasons alone are as long as the input. PostgreSQL's size is
given as it is, and after VACUUM FULL: the difference is room that later runs fill.
"""

import argparse
import json
import multiprocessing
import random
import string
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

import postgresql
from servers import openai_reply, serve

from steelyard import Workspace
from steelyard.store.upkeep import counts

MOST = 3

_chance = random.Random(0)
WORDS = ["".join(_chance.choices(string.ascii_lowercase, k=2 + n % 7)) for n in range(5000)]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def text(words):
    return " ".join(_chance.choices(WORDS, cum_weights=WEIGHTS, k=words))


@contextmanager
def serving_apart(handler):
    """The address of a server in a process of its own, so that its work is not counted."""
    context = multiprocessing.get_context("fork")
    address = context.SimpleQueue()

    def work():
        with serve(handler) as server:
            address.put(server.url)
            while True:
                time.sleep(1)
                server.requests.clear()

    (process := context.Process(target=work)).start()
    try:
        yield address.get()
    finally:
        process.kill()


def write_cases(path, count):
    with path.open("w") as file:
        for n in range(count):
            texts = {"input": text(26), "expected": text(17), "output": text(24)}
            print(json.dumps({"id": f"case-{n}", **texts, "slice": f"s{n % 7}"}), file=file)


def megabytes(workspace):
    """As it is, and at the least."""
    with workspace.location.connect() as db:
        size = counts.size(db)
        if workspace.location.url:
            db.query("VACUUM FULL")
        return size / 1e6, counts.size(db) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--words", type=int, default=5, help="in each of the judge's reasons")
    given = parser.parse_args()

    def judge(request):
        verdict = {"reason": text(given.words), "abstain": False, "pass": True}
        usage = {"prompt_tokens": len(request.body) // 4, "completion_tokens": 2 * given.words}
        return openai_reply(json.dumps(verdict), usage=usage)

    with ExitStack() as held:
        model = {"name": "m", "base_url": held.enter_context(serving_apart(judge))}
        folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
        url = f"{held.enter_context(postgresql.running()).url}/postgres" if given.postgres else None
        write_cases(cases := folder / "cases.jsonl", given.cases)
        workspace, input = Workspace(folder / "home", url=url), cases.stat().st_size / 1e6
        print(f"{given.cases:,} cases in {input:.1f} MB")
        experiment = {
            "name": "judged",
            "dataset": str(cases),
            "target": {"type": "recorded", "field": "output"},
            "evaluators": [{"type": "judge", "rubric": "correctness", "model": model}],
        }
        before, run, most = 0.0, None, 0.0
        for name in ("The first run", "A rerun"):
            began = time.process_time()
            run = workspace.evaluate(experiment, baseline=run)
            assert run.decision == "PASS"
            seconds, (now, least) = time.process_time() - began, megabytes(workspace)
            added, before = least - before, least
            print(f"{name} adds {added:.1f} MB, {added / input:.2f} times the input,", end=" ")
            print(f"in {seconds:.1f} s of CPU." + bool(url) * f" Before VACUUM FULL: {now:.1f} MB.")
            most = max(most, added / input)
    return most > MOST


if __name__ == "__main__":
    sys.exit(main())
