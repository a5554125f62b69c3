"""Single sign-on, against a provider on loopback that insists on PKCE."""

import json
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from visiting import is_in

from steelyard.service.team.oidc import GOOGLE, Provider


@pytest.fixture(scope="module")
def provider(site):
    script = Path(__file__).parents[1] / "support" / "oidc_provider.py"
    command = [sys.executable, "-P", script, f"{site.url}/login/oidc/callback"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            url = f"http://127.0.0.1:{int(process.stdout.readline())}"
            patch.setenv("no_proxy", "127.0.0.1")
            patch.setenv("STEELYARD_OIDC_ISSUER", f"{url}/o")
            patch.setenv("STEELYARD_OIDC_CLIENT_ID", "steelyard")
            patch.setenv("STEELYARD_OIDC_CLIENT_SECRET", "shared-with-the-provider")
            with httpx.Client(base_url=url, trust_env=False) as client:
                yield client
        finally:
            process.terminate()


def authorize(site, provider, person, replace=(), **claims):
    """A browser that has been to the provider, what it took there, and where it is to go next."""
    browser = site.client()
    sent = httpx.URL(browser.get("/login/oidc?next=/account").headers["Location"])
    headers = {"X-Person": json.dumps([person, claims])}
    back = provider.get(sent.copy_merge_params(dict(replace)), headers=headers)
    return browser, sent.params, back.headers["Location"]


def sign_on(site, provider, subject, **claims):
    browser, _, back = authorize(site, provider, subject, **claims)
    browser.get(back)
    return browser


def test_the_code_flow(site, provider):
    assert "single sign-on" in site.client().get("/login").text
    browser, sent, back = authorize(site, provider, "1", preferred_username="Kim Lee")
    assert browser.get(back).headers["Location"] == "/account"
    me = {"name": "kim-lee", "admin": False, "roles": {}, "limited": False}
    me |= {"token": None, "token_name": None, "uncapped": {}, "holdouts": True}
    assert browser.get("/api/me").json() == me
    assert "You are not in a project yet" in browser.get("/").text
    assert sent["code_challenge_method"] == "S256"
    assert browser.get(back).status_code == 403
    assert sign_on(site, provider, "1", preferred_username="renamed").get("/api/me").json() == me

    site.team.accounts.change("kim-lee", disabled=True)
    assert not is_in(browser) and not is_in(sign_on(site, provider, "1"))


def test_an_outside_identity_never_takes_an_account_over(site, provider):
    site.team.accounts.create("ada@team.test", admin=True)
    names = set()
    for subject in ("2", "3"):
        browser = sign_on(site, provider, subject, email="ada@team.test", email_verified=True)
        me = browser.get("/api/me").json()
        assert not me["admin"]
        names.add(me["name"])
    assert len(names - {"ada@team.test"}) == 2


def test_an_outside_identity_never_takes_the_name_of_the_machines_user(site, provider, monkeypatch):
    monkeypatch.setenv("LOGNAME", "owner@team.test")
    browser = sign_on(site, provider, "9", email="owner@team.test", email_verified=True)
    assert browser.get("/api/me").json()["name"].startswith("owner@team.test-")


def test_an_answer_for_another_login_is_refused(site, provider):
    mine, sent, _ = authorize(site, provider, "4")
    _, _, theirs = authorize(site, provider, "5")
    code = httpx.URL(theirs).params["code"]
    swapped = mine.get("/login/oidc/callback", params={"state": sent["state"], "code": code})
    assert (swapped.status_code, is_in(mine)) == (403, False)
    mine, _, _ = authorize(site, provider, "4")
    assert (mine.get(theirs).status_code, is_in(mine)) == (403, False)
    mine, _, back = authorize(site, provider, "4", {"nonce": "another"})
    assert (mine.get(back).status_code, is_in(mine)) == (403, False)


def test_it_can_be_held_to_verified_addresses_of_some_domains(site, provider, monkeypatch):
    monkeypatch.setenv("STEELYARD_OIDC_DOMAINS", "team.test")
    assert is_in(sign_on(site, provider, "6", email="a@Team.test", email_verified=True))
    assert not is_in(sign_on(site, provider, "7", email="b@team.test"))
    assert not is_in(sign_on(site, provider, "8", email="c@steam.test", email_verified=True))


def test_a_provider_that_fails_is_no_failure_of_the_server(site, provider, monkeypatch):
    monkeypatch.setenv("STEELYARD_OIDC_ISSUER", f"{provider.base_url}/absent")
    assert site.client().get("/login/oidc").status_code == 424


ADDRESS = {"email": "a@team.test"}
VERIFIED = ADDRESS | {"email_verified": True}


@pytest.mark.parametrize(
    ("claims", "admitted"),
    [
        (ADDRESS | {"userinfo": {"email_verified": True}}, True),
        ({"userinfo": VERIFIED}, True),
        (ADDRESS | {"xms_edov": True}, True),
        (ADDRESS | {"email_verified": "true"}, True),
        (ADDRESS | {"email_verified": "false"}, False),
        (ADDRESS | {"email_verified": False, "xms_edov": True, "userinfo": VERIFIED}, False),
        (ADDRESS | {"userinfo": VERIFIED | {"email": "a@other.test"}}, False),
        ({"userinfo": VERIFIED | {"sub": "another"}}, False),
    ],
)
def test_each_way_of_vouching_for_an_address(site, provider, monkeypatch, claims, admitted):
    monkeypatch.setenv("STEELYARD_OIDC_DOMAINS", "team.test")
    browser, _, back = authorize(site, provider, "9", **claims)
    assert (browser.get(back).status_code == 403, is_in(browser)) == (not admitted, admitted)


def test_a_private_google_account_at_a_work_address_is_refused():
    google = Provider(GOOGLE, "client", None, ["team.test"])
    assert google.admits(VERIFIED | {"hd": "team.test"}) and not google.admits(VERIFIED)


def test_the_secret_is_sent_as_the_provider_asks(site, provider, monkeypatch):
    monkeypatch.setenv("STEELYARD_OIDC_ISSUER", f"{provider.base_url}/posted")
    assert is_in(sign_on(site, provider, "10"))


def test_a_final_slash_makes_no_other_issuer(site, provider, monkeypatch):
    before = sign_on(site, provider, "11").get("/api/me").json()["name"]
    monkeypatch.setenv("STEELYARD_OIDC_ISSUER", f"{provider.base_url}/o/")
    assert sign_on(site, provider, "11").get("/api/me").json()["name"] == before
