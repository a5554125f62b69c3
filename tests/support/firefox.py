"""Firefox, over WebDriver. Playwright drives only a patched build of it."""

from contextlib import contextmanager

import httpx
from programs import listening, program
from servers import free_port, refusing


class Window:
    """It waits for each element, which is named by an XPath."""

    def __init__(self, client, session):
        self._client, self._session = client, session

    def _do(self, command, **arguments):
        answer = self._client.post(f"{self._session}/{command}", json=arguments)
        assert answer.is_success, (arguments, answer.text)
        return answer.json()["value"]

    def open(self, url):
        self._do("url", url=url)

    def evaluate(self, script):
        return self._do("execute/sync", script=script, args=[])

    def find(self, path):
        (element,) = self._do("element", using="xpath", value=path).values()
        return f"element/{element}"

    def click(self, path):
        self._do(f"{self.find(path)}/click")

    def type(self, path, text):
        self._do(f"{self.find(path)}/value", text=str(text))


@contextmanager
def window(log):
    """Scripts' errors go to the file `log`. Requests to other hosts go to a proxy that refuses."""
    port, bidi = free_port(), free_port()
    with (
        refusing() as nowhere,
        log.open("w") as out,
        listening(
            port,
            "geckodriver",
            f"--port={port}",
            f"--websocket-port={bidi}",
            stdout=out,
            stderr=out,
        ),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120) as client,
    ):
        proxy = nowhere.removeprefix("http://")
        settings = {
            "network.proxy.failover_direct": False,
            "network.proxy.allow_bypass": False,
            "network.dns.disabled": True,
            "devtools.console.stdout.content": True,
            "dom.ipc.processPrelaunch.enabled": False,
        }
        options = {"binary": program("firefox-esr"), "args": ["-headless"], "prefs": settings}
        wanted = {
            "acceptInsecureCerts": True,
            "proxy": {"proxyType": "manual", "httpProxy": proxy, "sslProxy": proxy},
            "timeouts": {"implicit": 60_000},
            "moz:firefoxOptions": options,
        }
        made = client.post("/session", json={"capabilities": {"alwaysMatch": wanted}})
        assert made.is_success, made.text
        session = f"/session/{made.json()['value']['sessionId']}"
        try:
            yield Window(client, session)
        finally:
            client.delete(session)
