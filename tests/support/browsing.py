"""Someone who uses the server in a real browser."""

from serving import assert_accessible
from visiting import PASSWORD


class Visit:
    """Acts only on what a person can read: labels, roles and texts."""

    def __init__(self, page):
        self.page = page

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).first.click()

    def fill(self, name, text):
        self.page.get_by_role("textbox", name=name).or_(
            self.page.get_by_role("combobox", name=name)
        ).first.fill(text)

    def choose(self, name, option):
        self.page.get_by_role("combobox", name=name, exact=True).select_option(option)

    def see(self, text, role=None):
        """Arrives at a page, which must be accessible."""
        found = self.page.get_by_role(role, name=text) if role else self.page.get_by_text(text)
        found.filter(visible=True).first.wait_for()
        assert_accessible(self.page)


def sign_in(visit, link):
    visit.page.goto(link)
    visit.see("Create and sign in", "button")
    visit.fill("Name", "ada")
    visit.page.get_by_label("Password").fill(PASSWORD)
    visit.page.get_by_label("Type it again").fill(PASSWORD)
    visit.press("Create and sign in")
    visit.see("Home", "heading")
