"""Take in and score production traces, and time the pages against those of a hundredth as many.

python benchmarks/online.py [--postgres] [TRACES]

The overview may take twice as long. `spans.py` compares the intake with Phoenix's.
"""

import json
import random
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

import postgresql
from instrumented_app import PROTOBUF, Watched, body
from serving import served

from steelyard.formats.otlp import service

OVERVIEWS = ("", "?rule=support", "?last=30d")
PAGES = (*OVERVIEWS, "/traces", "/traces?only=disliked", "/drift")
BATCH, ROUNDS, MOST = 125, 21, 2


def requests(app, count):
    """One batch from the SDK, sent again and again under new ids and at other times."""
    chance = random.Random(0)
    for n in range(BATCH):
        question = f"Where is my {chance.choice(['order', 'refund', 'parcel', 'invoice'])} {n}?"
        broken = "execute_tool" if n % 40 == 0 else ""
        app.answer(question, "Here, thanks." if n % 9 else "No idea.", broken)
    batch = body(app.spans())
    for _ in range(count // BATCH):
        request, ago = service.ExportTraceServiceRequest.FromString(batch), {}
        renamed = defaultdict(lambda: chance.randbytes(8))
        for span in request.resource_spans[0].scope_spans[0].spans:
            if span.trace_id not in ago:
                times = int(chance.random() * 86e12), int(1e9 * chance.lognormvariate(0, 1))
                ago[span.trace_id] = chance.randbytes(16), *times
            span.trace_id, earlier, longer = ago[span.trace_id]
            span.span_id = renamed[span.span_id]
            span.parent_span_id = span.parent_span_id and renamed[span.parent_span_id]
            span.start_time_unix_nano -= earlier + longer
            span.end_time_unix_nano -= earlier
        yield request.SerializeToString()


def fill(site, count):
    """Gives the project, and the seconds that taking in and that scoring took."""
    watched, taking, scoring = Watched(site), 0.0, 0.0
    cases = [{"input": f"Where is my order {n}?"} for n in range(500)]
    watched.workspace.datasets.import_(cases, "offline")
    watched.rule(sample=0.1, dataset="offline")
    for number, content in enumerate(requests(watched.app, count), 1):
        began = time.perf_counter()
        watched.client.post(watched.address, content=content, headers=PROTOBUF).raise_for_status()
        taking += (sent := time.perf_counter()) - began
        if number % 40 == 0 or number == count // BATCH:
            while watched.online.catch_up().more:
                pass
            scoring += time.perf_counter() - sent
    return watched, taking, scoring


def seconds(watched, page):
    began = time.perf_counter()
    watched.client.get(f"{watched.project.url}/online{page}").raise_for_status()
    return time.perf_counter() - began


def compare(small, large):
    """Returns whether an overview is too slow."""
    missed = False
    for page in PAGES:
        # In turns, so that other load on the machine falls on both alike.
        pairs = [(seconds(small, page), seconds(large, page)) for _ in range(ROUNDS)]
        few, many = map(median, zip(*pairs, strict=True))
        print(f"/online{page}: {1000 * many:.0f} ms, {many / few:.2f} times the small one")
        missed |= page in OVERVIEWS and many > MOST * few
    return missed


def main(count=100_000, postgres=False):
    with ExitStack() as held:
        url = f"{held.enter_context(postgresql.running()).url}/postgres" if postgres else None
        site = held.enter_context(served(held.enter_context(tempfile.TemporaryDirectory()), url))
        small, *_ = fill(site, max(BATCH, count // 100))
        large, taking, scoring = fill(site, count)
        made = large.online.summary(last="2d").traces
        print(json.dumps({"traces": made, "taken a second": round(made / taking)}))
        print(f"Completing and scoring took {scoring / taking:.2f} times as long as taking in.")
        return compare(small, large)


if __name__ == "__main__":
    numbers = [int(one) for one in sys.argv[1:] if one != "--postgres"]
    sys.exit(main(*numbers, postgres="--postgres" in sys.argv))
