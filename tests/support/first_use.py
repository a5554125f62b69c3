"""A new user's first minutes, for .ci/install: the README's commands, and then the server.

It is run by the new environment's Python, so it imports only the standard library.
"""

import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlencode, urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import transcripts

README = Path(__file__).resolve().parents[2] / "README.md"
BROWSER = build_opener(ProxyHandler({}), HTTPCookieProcessor())


def fetch(url, form=None):
    """Any status but success raises."""
    with BROWSER.open(url, form and urlencode(form).encode(), timeout=60) as reply:
        body = reply.read()
    assert body, f"{url} is empty"
    return body.decode(errors="replace")


def visit(link):
    """Become the server admin, and open the blocked run with all that its page loads."""
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', fetch(link)))
    password = "a few words will do"
    fetch(urljoin(link, "/setup"), hidden | {"name": "me", "password": password, "again": password})
    page = fetch(urljoin(link, "/p/default/runs/latest"))
    assert "Critical case password regressed" in page, page
    assets = {urljoin(link, path) for path in re.findall(r'"(/static/[^"]+)"', page)}
    assert any(".css" in url for url in assets) and any("htmx" in url for url in assets), assets
    for url in assets:
        text = fetch(url)
        if ".css" in url:
            for path in re.findall(r'url\("?(?!"?data:)([^")]+)', text):
                fetch(urljoin(url, path))
    return len(assets)


def main():
    assert not shutil.which("node"), "Node is on the PATH"
    commands = transcripts.follow(README)
    assert commands
    serve = ["steelyard", "serve", "--port", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = next((line.strip() for line in server.stdout if "/setup?" in line), None)
            assert link, "the server printed no link"
            assets = visit(link)
        finally:
            server.terminate()
    print(f"Installed: {commands} commands print what the README shows, and {assets} assets load.")


if __name__ == "__main__":
    main()
