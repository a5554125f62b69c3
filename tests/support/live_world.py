"""The flaky world as a target and a judge, for the real runner to call and a server to count."""

import asyncio
import json
import re
from collections import Counter
from contextlib import ExitStack, contextmanager
from random import Random
from threading import Lock, Thread
from types import SimpleNamespace

import numpy as np
from aiohttp import web
from servers import Request, openai_reply
from worlds import broken, flaky_rates

from steelyard import Workspace

CASES, FLIPS = 1000, 0.05


class Models:
    """The nth answer to a question is the same in every run of a release, however it is asked."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self._seed, self._rates = seed, flaky_rates(random, CASES)
        self._breaks, self._lock = random.integers(1 << 32), Lock()

    def release(self, name, drop=0.0, drift=0.0):
        """`drift` is the share of cases on which the judge has come to fail every output."""
        self._name, self._drift, self.asked = name, drift, Counter()
        self._now = broken(np.random.default_rng(self._breaks), self._rates, drop)

    def _draw(self, question):
        with self._lock:
            self.asked[question] += 1
            turn = self.asked[question]
        return turn, Random(f"{self._seed} {self._name} {question} {turn}").random()

    def answer(self, case):
        turn, chance = self._draw(case)
        return f"{'good' if chance < self._now[int(case)] else 'bad'}-{self._name}-{case}-{turn}"

    def verdict(self, text):
        output = re.search(r"(good|bad)-\w+-(\d+)-\d+", text)
        liked = output[1] == "good" and int(output[2]) < CASES * (1 - self._drift)
        return liked != (self._draw(output[0])[1] < FLIPS)

    def reply(self, request):
        if request.json["model"] == "target":
            return openai_reply(self.answer(request.prompt))
        return openai_reply(json.dumps({"reason": "Read.", "pass": self.verdict(request.prompt)}))


@contextmanager
def serve(reply):
    """On one thread. With one for each of 64 connections, the server cost more than the runs."""
    requests, loop = [], asyncio.new_event_loop()

    async def answer(sent):
        requests.append(Request(sent.method, sent.path, sent.headers, await sent.read(), 0))
        return web.json_response(reply(requests[-1]))

    async def start():
        await (runner := web.ServerRunner(web.Server(answer, access_log=None))).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return runner

    (thread := Thread(target=loop.run_forever)).start()
    with ExitStack() as held:
        held.callback(loop.close)
        held.callback(thread.join)
        held.callback(loop.call_soon_threadsafe, loop.stop)
        runner = asyncio.run_coroutine_threadsafe(start(), loop).result()
        held.callback(lambda: asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result())
        yield SimpleNamespace(url=f"http://127.0.0.1:{runner.addresses[0][1]}", requests=requests)


@contextmanager
def live_gate(home, seed, criticals=50, served=True, **judge):
    """Stores and approves a baseline. Yields a function that gates a candidate against it.

    Unless `served`, the same models are Python functions, which is several times quicker.
    """
    models, workspace = Models(seed), Workspace(home)

    # Behind a built-in, the models' state stays out of the functions' versions, as a server's does.
    remote = {"answer": models.answer, "verdict": models.verdict}.get

    async def answer(input):
        return remote("answer")(input)

    async def verdict(case, output):
        return remote("verdict")(output.text)

    with serve(models.reply) as server:
        target, evaluator = answer, {"type": "python", "function": verdict}
        if served:
            model = {"base_url": server.url}
            target = {"type": "chat", "model": model | {"name": "target"}}
            evaluator = {"type": "judge", "model": model | {"name": "judge"}, "rubric": "Be right."}
        cases = [{"id": n, "input": str(n), "critical": n < criticals} for n in range(CASES)]
        experiment = {"name": "flaky", "dataset": cases, "target": target, "seed": seed}
        experiment["evaluators"] = [evaluator | judge]
        models.release("old")
        baseline = workspace.evaluate(experiment, concurrency=64)
        workspace.approve(baseline, reason="Its failures are known.")

        def run(drop=0.0, drift=0.0, **options):
            """The report, and every call that the run made of the target or the judge."""
            models.release("new", drop, drift)
            server.requests.clear()
            report = workspace.evaluate(experiment | options, baseline=baseline).report
            return report, len(server.requests) if served else models.asked.total()

        yield run
