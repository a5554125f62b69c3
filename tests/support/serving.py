"""A real server on loopback, shared by a module's tests, and a real browser to drive it."""

import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import httpx
import pytest
from needs import lacking

AXE = Path(__file__).resolve().parents[2] / ".venv" / "axe" / "package" / "axe.min.js"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# A page is gone before optimizing its scripts pays, and that is a quarter of what axe costs.
UNOPTIMIZED = "--js-flags=--no-opt,--no-maglev"
_IDLE = defaultdict(list)


def until(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return value


class Site:
    """`team` is the machine's own user. A role is a project's, or "administrator": the server's."""

    def __init__(self, location, url, held):
        from steelyard.service.team.api import Team

        self.location, self.url, self.team, self._held = location, url, Team(location), held
        self._tokens, self._working = {}, False

    def token(self, user):
        if user not in self._tokens:
            self.team.accounts.create(user, admin=user == "administrator")
            self._tokens[user] = self.team.tokens.create(user, "tests").secret
        return self._tokens[user]

    def client(self, user=None, **options):
        headers = {"Authorization": f"Bearer {self.token(user)}"} if user else {}
        options = {"timeout": 60, "verify": False, "trust_env": False, **options}
        return self._held.enter_context(httpx.Client(base_url=self.url, headers=headers, **options))

    def project(self):
        name = f"p{os.urandom(4).hex()}"
        self.team.projects.create(name)
        return SiteProject(self, name)

    def start_worker(self):
        """Jobs wait until this is called. DBOS allows a process one worker at a time."""
        from steelyard.jobs.worker import working

        if not self._working:
            # DBOS will not start on a thread with an event loop, which Playwright's has.
            thread = self._held.enter_context(ThreadPoolExecutor(1))
            worker = working(self.location)
            thread.submit(worker.__enter__).result()
            self._held.callback(lambda: thread.submit(worker.__exit__, None, None, None).result())
            self._working = True


@dataclass
class SiteProject:
    site: Site
    name: str

    @property
    def workspace(self):
        """As the machine's own user."""
        return self.site.team.workspace(self.name)

    @property
    def url(self):
        return f"{self.site.url}/p/{self.name}"

    def token(self, role):
        """Of the user who is named after the role."""
        token = self.site.token(role)
        if role != "administrator":
            self.site.team.projects.grant(self.name, role, role)
        return token

    def client(self, role="editor"):
        """For `/api/...`. A page is at `f"{project.url}/runs"`."""
        self.token(role)
        client = self.site.client(role)

        def name_project(request):
            if request.url.path.startswith("/api/") and "project" not in request.url.params:
                request.url = request.url.copy_add_param("project", self.name)

        client.event_hooks["request"].append(name_project)
        return client


@contextmanager
def application(location):
    """Making one takes a second, so the next server with the same public URL uses it again."""
    from steelyard.server.app import create

    idle = _IDLE[os.environ.get("STEELYARD_PUBLIC_URL")]
    app = idle.pop() if idle else create(location)
    app.state.location = location
    yield app
    idle.append(app)


@contextmanager
def served(home, url=None):
    from steelyard.server import process
    from steelyard.store.db.database import Location

    location = Location.find(home, url)
    with process.listen("127.0.0.1", 0) as listener, ExitStack() as held:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        app = held.enter_context(application(location))
        with patch.object(process, "create", lambda _: app):
            server = process.web_server(location)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        held.callback(thread.join)
        held.callback(setattr, server, "should_exit", True)
        until(lambda: server.started or not thread.is_alive())
        yield Site(location, address, held)


@contextmanager
def started(*args, python=sys.executable, **options):
    """A command that serves, as a process. It has `url`, its first `link`, and what it `said`."""
    command = [python, "-m", "steelyard", *args, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            process.said = ""
            while not (link := re.search(r"(http://\S+)/setup\S+", process.said)):
                process.said += (line := process.stdout.readline())
                assert line, process.said
            process.link, process.url = link[0], link[1]
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with served(tmp_path_factory.mktemp("site") / ".steelyard") as site:
        yield site


@pytest.fixture(scope="module")
def chromium():
    # The first is the same browser without its windows, and takes a third of the CPU to start.
    if not (program := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        lacking("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*QUIET, UNOPTIMIZED])
        yield browser
        browser.close()


@contextmanager
def visiting(chromium, site, token=None, **options):
    """A page that may log no error, and ask no other host for anything."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    options = {"viewport": {"width": 1360, "height": 860}, **options}
    faults = []

    def logged(message):
        # The browser logs each refusal, which a page has then shown to its user.
        if message.type == "error" and "responded with a status of 4" not in message.text:
            faults.append(message.text)

    with chromium.new_context(extra_http_headers=headers, **options) as context:
        page = context.new_page()
        page.on("console", logged)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith(site.url) or faults.append(sent.url))
        yield page
    assert faults == []


def assert_accessible(page):
    """No serious or critical violation, by axe."""
    if not AXE.exists():
        lacking("axe-core is not installed: run `make tools`")
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    serious = [one for one in found if one["impact"] in ("serious", "critical")]
    assert [(one["id"], [node["html"] for node in one["nodes"]]) for one in serious] == []
