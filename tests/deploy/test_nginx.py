"""The server behind nginx, with deploy/nginx.conf ending TLS; and Firefox as its client."""

import os
import re
import ssl
import subprocess
from types import SimpleNamespace

import firefox
import httpx
import pytest
from programs import ROOT, listening, program
from runs import cases
from servers import free_port
from serving import served, until
from visiting import PASSWORD, csrf, is_in, new_user, submit

from steelyard import Workspace

MAIN = """
daemon off;
master_process off;
pid pid;
events {}
http {
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    access_log off;
    include site.conf;
}
"""
CERTIFY = """
    req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test
    -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem
"""
EXPERIMENT = {"target": {"type": "recorded", "field": "output"}, "evaluators": ["equals"]}


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    url = f"https://127.0.0.1:{port}"
    certify = [program("openssl"), *CERTIFY.split()]
    subprocess.run(certify, cwd=folder, check=True, capture_output=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STEELYARD_PUBLIC_URL", url)
        patch.setenv("STEELYARD_TRUSTED_PROXIES", "127.0.0.1")
        patch.setenv("SSL_CERT_FILE", str(folder / "certificate.pem"))
        with served(folder / ".steelyard") as site:
            shipped = (ROOT / "deploy/nginx.conf").read_text()
            for theirs, ours in {
                "server 127.0.0.1:8420": f"server {site.url.removeprefix('http://')}",
                "listen 443": f"listen 127.0.0.1:{port}",
                "/etc/ssl/steelyard": str(folder),
            }.items():
                assert theirs in shipped
                shipped = shipped.replace(theirs, ours)
            (folder / "site.conf").write_text(shipped)
            (folder / "main.conf").write_text(MAIN)
            site.start_worker()
            with listening(port, "nginx", "-p", folder, "-c", "main.conf", "-e", "stderr"):
                yield SimpleNamespace(url=url, site=site)


def visitor(proxy, address="127.0.0.1", **options):
    """From that address of loopback. It checks the certificate."""
    transport = httpx.HTTPTransport(verify=ssl.create_default_context(), local_address=address)
    return httpx.Client(base_url=proxy.url, transport=transport, timeout=60, **options)


def editor(proxy):
    project, name = proxy.site.project(), new_user(proxy.site, PASSWORD)
    proxy.site.team.projects.grant(project.name, name, "editor")
    return project, name


def test_logins_cookies_forms_and_redirects(proxy):
    project, name = editor(proxy)
    wanted = f"/p/{project.name}/runs?q={'%C3%A9' * 300}"
    with visitor(proxy, follow_redirects=True) as client:
        assert client.get(wanted + "x" * 14_000).url.path == "/login"  # over nginx's default
        login = client.get(wanted)
        assert (login.status_code, login.url.path) == (200, "/login")
        hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', login.text))
        arrived = client.post("/login", data=hidden | {"name": name, "password": PASSWORD})
        assert str(arrived.url) == proxy.url + wanted
        assert arrived.headers["Strict-Transport-Security"] == "max-age=31536000"
        assert "__Host-steelyard_session" in client.cookies
        for cookie in client.cookies.jar:
            assert cookie.secure and cookie.name.startswith("__Host-"), cookie.name

        token, elsewhere = csrf(client, "/account"), {"Sec-Fetch-Site": "cross-site"}
        assert client.post("/logout").status_code == 403
        assert client.post("/logout", data={"_csrf": token}, headers=elsewhere).status_code == 403
        assert is_in(client)
        assert str(submit(client, "/logout", "/account").url) == f"{proxy.url}/login"
        assert not is_in(client)


def test_the_audit_log_has_the_visitors_address_and_not_the_one_that_they_claim(proxy):
    _, name = editor(proxy)
    with visitor(proxy, "127.0.0.7", headers={"X-Forwarded-For": "127.0.0.9"}) as client:
        assert submit(client, "/login", name=name, password=PASSWORD).status_code == 303
    logged = proxy.site.client("administrator").get("/api/audit").text
    assert "127.0.0.7" in logged and "127.0.0.9" not in logged


def test_uploads_and_refusals_of_them_get_through(proxy):
    project, name = editor(proxy)
    table = "input,expected\n" + "".join(f"{os.urandom(20_000).hex()},yes\n" for _ in range(80))
    upload = f"/p/{project.name}/datasets/-/upload"
    with visitor(proxy) as client:  # nginx may close a connection whose body was left unread
        assert client.post("/api/datasets/big", content=table).status_code == 401
    with visitor(proxy, follow_redirects=True) as client:
        submit(client, "/login", name=name, password=PASSWORD)
        form = {"_csrf": csrf(client, upload)}
        preview = client.post(upload, data=form, files={"file": ("big.csv", table)})
        assert str(preview.url).startswith(f"{proxy.url}{upload}/") and "80 cases" in preview.text
        refused = client.post("/logout", data=form | {"more": table})
        assert refused.status_code == 413 and "Send less at a time" in refused.text


def test_a_programs_client_follows_a_job(proxy):
    project = proxy.site.project()
    token = project.token("editor")
    there = Workspace(server=proxy.url, token=token, project=project.name)
    job = there.jobs.submit(EXPERIMENT, dataset=cases("+-"))
    with visitor(proxy, headers={"Authorization": f"Bearer {token}"}) as client:
        events = client.get(f"/api/jobs/{job.id}/events", params={"project": project.name})
    assert "event: end" in events.text
    assert there.get(job.run).decision == "BLOCK"


def test_in_firefox_from_the_login_to_an_upload_and_a_blocked_run(proxy, tmp_path):
    project, name = editor(proxy)
    project.workspace.evaluate(EXPERIMENT, name="support", dataset=cases("+-"))
    (file := tmp_path / "tickets.csv").write_text("input,expected\nWhere?,Here\nWhen?,Now\n")
    with firefox.window(log := tmp_path / "log") as window:
        window.open(f"{proxy.url}/p/{project.name}/datasets/-/upload")
        window.type("//input[@name='name']", name)
        window.type("//input[@name='password']", PASSWORD)
        window.click("//button[normalize-space()='Sign in']")
        window.type("//input[@type='file']", file)
        window.click("//button[normalize-space()='Preview']")
        window.click("//button[normalize-space()='Import']")
        window.find("//*[contains(text(), 'Stored tickets@1: 2 added.')]")
        window.open(f"{proxy.url}/p/{project.name}/runs/latest")
        window.find("//h1[contains(., 'BLOCK')]")
        assert window.evaluate("return typeof htmx") == "object"
        window.evaluate("setTimeout(() => { throw new Error('planted') })")
        until(lambda: "planted" in log.read_text())
    errors = [line for line in log.read_text().splitlines() if "error" in line.lower()]
    assert [line for line in errors if proxy.url in line and "planted" not in line] == []
    assert [one.input for one in project.workspace.datasets.cases("tickets")] == ["Where?", "When?"]
