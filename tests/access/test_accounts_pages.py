"""The pages about accounts, in a browser."""

from serving import assert_accessible, visiting
from visiting import PASSWORD, holding, is_in

HOSTILE = '<img src=x onerror=alert(1) hx-post="/logout">[a](javascript:1)' + "w" * 15


def choose_password(page, button, again=PASSWORD):
    page.fill("[name=password]", PASSWORD)
    page.fill("[name=again]", again)
    page.get_by_role("button", name=button).click()


def test_from_the_first_link_to_a_colleagues_token(site, chromium):
    with visiting(chromium, site, viewport={"width": 1024, "height": 800}) as page:
        page.on("dialog", lambda dialog: dialog.accept())

        def press(name):
            page.get_by_role("button", name=name, exact=True).click()

        def check(text):
            page.get_by_text(text).first.wait_for()
            assert_accessible(page)
            assert page.evaluate("document.documentElement.scrollWidth") <= 1024
            assert page.locator("main img[src=x], main [hx-post]").count() == 0

        page.goto(site.team.sessions.setup_link())
        page.fill("[name=name]", "ada")
        choose_password(page, "Create and sign in", "a slip of the hand")
        check("The two passwords differ")
        choose_password(page, "Create and sign in")
        page.wait_for_url("**/p/default")

        page.goto(f"{site.url}/admin/projects")
        page.fill("[name=name]", HOSTILE)
        press("Add a project")
        check("cannot name a project")
        page.fill("[name=name]", "shop")
        press("Add a project")
        page.get_by_text("No members yet").wait_for()

        page.goto(f"{site.url}/admin/addresses")
        page.fill("[name=url]", "https://app.test/" + "w" * 300)
        press("Allow")
        check("Allowed by")
        press("Remove")
        page.get_by_text("No address is allowed yet").wait_for()

        page.goto(f"{site.url}/admin")
        page.fill("form.adding [name=name]", "bo")
        page.select_option("[name=project]", "shop")
        press("Invite")
        check("Send this link to bo")
        invitation = page.inner_text(".secret code")
        page.get_by_text("Manage").first.click()
        press("Remove server admin rights")
        page.get_by_text("ada is the last server admin").wait_for()

        page.goto(f"{site.url}/p/shop/settings/members")
        page.get_by_label("Role of bo").select_option("editor")
        press("Save")
        check("bo has the role editor")
        site.team.audit.record(HOSTILE, HOSTILE, HOSTILE)
        page.goto(f"{site.url}/admin/audit")
        check("gave the role editor")
        page.goto(site.url)
        assert page.url.endswith("/p/shop")

        page.goto(invitation)
        choose_password(page, "Save and sign in")
        page.wait_for_url("**/p/shop")
        page.goto(f"{site.url}/account")
        press("Sign out")
        page.get_by_text("You are signed out").wait_for()
        page.goto(f"{site.url}/account")
        page.fill("[name=name]", HOSTILE)
        page.fill("[name=password]", PASSWORD)
        press("Sign in")
        check("The name or the password is wrong")
        page.fill("[name=name]", "bo")
        page.fill("[name=password]", PASSWORD)
        press("Sign in")

        page.fill("form.adding [name=name]", HOSTILE)
        press("Create token")
        check("Copy the token now")
        ci = holding(site, page.inner_text(".secret code"))
        assert ci.get("/api/me").json()["roles"] == {"shop": "editor"}
        press("Revoke")
        page.get_by_text("The token is revoked").wait_for()
        assert not is_in(ci)

        page.fill("[name=current]", PASSWORD)
        choose_password(page, "Change the password")
        page.get_by_text("every session has ended").wait_for()
