"""The audit log, and the forms and routes that give access."""

import html

import pytest
from curation_pages import Visitor, run
from least_roles import TABLE
from visiting import PASSWORD, holding, new_user, signed_in, submit

from steelyard.service.team import sentences
from tests.server.test_rest import experiment


@pytest.fixture
def shop(site):
    return site.project()


def said(site, project):
    """Oldest first, less what the machine's own user did."""
    entries = reversed(site.team.audit.find(project=project.name))
    return [one.sentence for one in entries if not one.actor.endswith("(local)")]


def token_of(site, user):
    return f", with the token “tests” ({site.team.tokens.find(user)[0].id})."


def test_each_change_and_refusal_is_one_sentence_that_names_its_token(site, shop):
    user, made = new_user(site), run(shop, ["One"])
    address = f"/api/projects/{shop.name}/members/{user}"
    admin, viewer = shop.client("admin"), shop.client("viewer")
    admin.put(address, json={"role": "viewer"})
    viewer.delete(address)
    viewer.get(f"/api/projects/{shop.name}/members")
    viewer.get("/api/channels")
    site.client().delete(address)
    for _ in range(2):
        admin.post(f"/api/runs/{made.id}/exceptions", json={"owner": "x", "reason": "private"})
    Visitor(shop, "admin").post("/settings/members/remove", user=user)
    by_admin, by_viewer = token_of(site, "admin"), token_of(site, "viewer")
    named = f"“bot” ({made.id})"
    assert said(site, shop) == [
        f"admin gave the role viewer to {user}{by_admin}",
        f"viewer was not allowed to remove the member {user}{by_viewer}",
        f"viewer was not allowed to open /api/channels{by_viewer}",
        f"admin released the run {named} by exception{by_admin}",
        f"admin tried to release the run {named} by exception, which was refused{by_admin}",
        f"admin removed {user} from the project {shop.name}{by_admin}",
    ]
    assert "private" not in admin.get("/api/audit").text
    for reader, log in [
        (admin, f"{shop.url}/settings/audit"),
        (shop.client("administrator"), "/admin/audit"),
    ]:
        assert f'href="/p/{shop.name}/runs/{made.id}">bot · ' in reader.get(log).text
    admin.post("/api/runs/latest/approvals", json={"reason": "Fine."})
    assert "the run latest" in said(site, shop)[-1]  # by now, that may be another


def test_a_form_is_logged_by_its_button_and_not_while_it_is_edited(site, shop):
    editor = Visitor(shop, "editor")
    editor.post("/experiments/new", 200, do="step:2")
    editor.post("/issues/abcdef", 404, do="reject", reason="x")
    assert said(site, shop) == [
        f"editor tried to reject the issue abcdef, which was refused{token_of(site, 'editor')}"
    ]


def test_every_route_that_changes_something_has_its_words():
    changing = [f"{method} {path}" for method, path in TABLE if method != "GET"]
    unworded = [route for route in changing if not sentences.is_worded(route)]
    assert unworded == [], "add these to service/team/sentences.py"


@pytest.mark.parametrize("end", ["revoke", "disable"])
def test_a_try_with_a_revoked_token_is_logged_and_cannot_flood_the_log(site, shop, end):
    site.team.projects.grant(shop.name, user := new_user(site), "editor")
    token = site.team.tokens.create(user, "Nightly", shop.name)
    if end == "revoke":
        site.team.tokens.revoke(token.id)
    else:
        site.team.accounts.change(user, disabled=True)
        site.team.accounts.change(user, disabled=False)
    client = holding(site, token.secret)
    assert {client.get("/api/me").status_code for _ in range(3)} == {401}
    assert said(site, shop) == [f"Someone tried {user}'s revoked token “Nightly” ({token.id})."]
    assert site.team.tokens.find(user) == []


def test_a_project_admin_has_a_page_of_that_projects_log(site, shop):
    other, admin = site.project(), Visitor(shop, "admin")
    site.team.projects.grant(other.name, stranger := new_user(site), "viewer")
    assert "Audit log" in admin.get("/settings/members")
    assert "Audit log" not in Visitor(shop, "editor").get("/settings/members")
    text = admin.get("/settings/audit", project=other.name)
    assert "gave the role editor to editor." in text and stranger not in text
    assert "No entry matches" in admin.get("/settings/audit", user="nobody")
    led = admin.client.get("/admin/audit", params={"project": shop.name})
    assert led.headers["location"] == f"/p/{shop.name}/settings/audit"
    assert admin.client.get("/admin/audit", params={"project": other.name}).status_code == 403


def test_a_token_for_all_projects_obeys_the_role_chosen_on_account(site, shop):
    user = new_user(site, PASSWORD, admin=True)
    browser = signed_in(site, user)

    def made(role):
        page = submit(browser, "/account", name="ci", project="", role=role, days="0").text
        return holding(site, "sty_" + page.partition("<code>sty_")[2][:64])

    capped, later = made("viewer"), site.project()
    assert "All projects, at most viewer" in browser.get("/account").text
    me = capped.get("/api/me").json()
    assert not me["admin"] and set(me["roles"].values()) == {"viewer"} and later.name in me["roles"]
    assert capped.post("/api/users", json={"name": "eve", "admin": True}).status_code == 403
    assert capped.post("/api/tokens", json={"name": "wider"}).status_code == 403
    whole, where = made(""), {"project": shop.name}
    job = whole.post("/api/runs", params=where, json={"experiment": experiment()}).json()["id"]
    assert capped.post(f"/api/jobs/{job}/cancel", params=where).status_code == 403
    assert whole.get("/api/users").status_code == 200


def test_no_field_is_accepted_and_then_ignored(site, shop):
    made, server, editor = run(shop, ["One"]), site.client("administrator"), shop.client("editor")
    refused = [
        server.post("/api/tokens?role=viewer", json={"name": "x"}),
        server.post("/api/tokens?project=default", json={"name": "x", "project": shop.name}),
        server.get("/api/audit?actor=ada"),
        server.post("/admin", data={"name": "half", "project": "", "role": "editor"}),
        server.post("/admin", data={"name": "editor", "exists": "true", "admin": "true"}),
        editor.post(f"/api/runs/{made.id}/approvals?reason=one", json={"reason": "two"}),
        editor.post(f"/api/runs/{made.id}/approvals", json={"reason": "x", "run": "another"}),
        editor.request("GET", "/api/runs", json={"label": "main"}),
    ]
    assert [one.status_code for one in refused] == [400] * len(refused)
    assert server.post("/admin", data={"name": "half", "project": "nowhere"}).status_code == 404
    assert "half" not in [one.name for one in site.team.accounts.find()]
    token = server.post(f"/api/tokens?project={shop.name}", json={"name": "x"}).json()
    assert token["project"] == shop.name
    trigger = {"name": "t", "subject": "experiment:e", "compare": "other", "baseline": ""}
    assert "Name the label" in Visitor(shop, "editor").post("/triggers", 400, **trigger)


def test_adding_a_member_never_changes_a_role(site, shop):
    admin, _ = Visitor(shop, "admin"), shop.token("editor")
    refusal = admin.post("/settings/members", 400, user=" Editor", role="viewer")
    assert "is a member already, with the role editor" in html.unescape(refusal)
    assert site.team.accounts.get("editor").roles[shop.name] == "editor"
    admin.post("/settings/members", user="editor", role="viewer", exists="true")
    admin.post("/settings/members/remove", user="editor")
    stale = admin.post("/settings/members", 400, user="editor", role="admin", exists="true")
    assert "no longer a member" in stale


@pytest.mark.parametrize("how", ["disabled", "removed", "demoted", "dismissed", "promoted"])
def test_who_may_no_longer_review_holds_no_item(site, shop, how):
    run(shop, ["One"])
    server, user = site.client("administrator"), new_user(site, admin=how == "dismissed")
    member = f"/api/projects/{shop.name}/members/{user}"
    if how != "dismissed":
        server.put(member, json={"role": "reviewer"})
    own = holding(site, site.team.tokens.create(user, "x").secret)
    assert user in own.post(f"/api/reservations?project={shop.name}").json()["reserved"]
    method, address, body = {
        "disabled": ("PATCH", f"/api/users/{user}", {"disabled": True}),
        "dismissed": ("PATCH", f"/api/users/{user}", {"admin": False}),
        "removed": ("DELETE", member, None),
        "demoted": ("PUT", member, {"role": "viewer"}),
        "promoted": ("PUT", member, {"role": "editor"}),
    }[how]
    assert server.request(method, address, json=body).is_success
    assert bool(shop.client("reviewer").post("/api/reservations").json()) == (how != "promoted")
