"""`steelyard demo`, from an installed wheel, and the words of its pages."""

import os
import re

import httpx
import pytest
from crawling import crawl
from installing import wheel_environment
from serving import started
from visiting import PASSWORD, submit

from steelyard.server.schedules import timetable
from steelyard.service.setup.demo import fill
from steelyard.store.db.database import Location


def test_it_serves_real_results_and_leaves_nothing(tmp_path, tmp_path_factory):
    python = wheel_environment(tmp_path_factory) / "bin/python"
    here, scratch = tmp_path_factory.mktemp("here"), tmp_path_factory.mktemp("scratch")
    real = ("HOME", "FILES", "DATABASE_URL", "URL", "PROJECT", "PUBLIC_URL")
    env = os.environ | {f"STEELYARD_{name}": str(here / "real") for name in real}
    with (
        started("demo", python=python, cwd=here, env=env | {"TMPDIR": str(scratch)}) as demo,
        httpx.Client(base_url=demo.url, trust_env=False, timeout=60) as client,
    ):
        account = {"name": "ada", "password": PASSWORD, "again": PASSWORD}
        code = demo.link.rpartition("=")[2]
        assert submit(client, "/setup", demo.link, code=code, **account).status_code == 303
        b, a, *_ = client.get("/api/runs").json()
        assert (a["passed"], b["passed"], b["decision"]) == (7, 11, "BLOCK")
        pages = {}
        for _, address, reply, page in crawl(client, Location(tmp_path), "/p/default", most=2):
            assert reply.status_code == 200, address
            if page:
                pages[address.removeprefix("/p/default")] = " ".join(page.text.split())
    assert demo.returncode == 0
    assert [*here.iterdir(), *scratch.glob("steelyard*")] == []
    for address, words in {
        "": "Critical case case-09 regressed",
        "/online": "orders",
        "/review": "Human evaluation",
        "/issues": "the parameter share is named part",
        "/datasets/-/recommendations": "search-golden",
        "/datasets/-/holdouts": "search-held-out",
        "/evaluators": "right-article",
        "/experiments": "northstar-search",
        "/triggers": "Daily at 02:00 UTC northstar-search Paused",
    }.items():
        assert words in pages[address]
    commands = [one for one, text in pages.items() if re.search(r"`steelyard | --\w", text)]
    assert commands == []


def test_without_bubblewrap_it_says_what_it_skips(project, monkeypatch):
    monkeypatch.setenv("PATH", str(project.folder))
    said = []
    workspace = fill(project.folder / "demo", said.append)
    assert [line.split()[2] for line in said if "bubblewrap" in line] == ["codegen", "skill"]
    history = workspace.runs(experiment="northstar-search")[::-1]
    assert [one.passed for one in history] == [16, 24, 29, 11, 29, 35]
    assert len(workspace.get_variants("latest")) == 6
    broken = workspace.get(workspace.runs(experiment="northstar-orders")[0].run)
    assert broken.decision == "BLOCK" and "get_order" in str(broken.report.comparison.steps)
    assert len(workspace.online.traces(limit=100)) == 60
    again = project.cli("demo", "--dir", "demo", "--port", "0")
    assert (again.code, "is not empty" in again.err) == (2, True)


@pytest.mark.parametrize(
    ("cron", "words"),
    [("5 2 * * *", "Daily at 02:05"), ("0 17 * * 7", "Sundays at 17:00"), ("0 2 1 * *", None)],
)
def test_a_schedule_is_put_in_words_only_if_they_are_exact(cron, words):
    assert timetable(cron) == (words or cron)
