"""A file put into a dataset: what it keeps, what its preview shows, and how it is read again."""

import pytest
from curation_pages import Visitor, workbook
from serving import assert_accessible, visiting

from steelyard import Case

STORED = [
    Case("a", "Refund?", "Policy", "In 14 days", "refunds", True, {"notes": "From legal"}),
    Case("b", "Hours?", None, "9 to 5"),
]
FIX = b"id,input,expected\na,Refund?,In 30 days\nc,Parking?,Free\n"
MAPPING = {"sheet": "Cases", "as:No.": "id", "as:Ticket": "input", "as:Reply": "expected"}


def book(reply="Done", **more):
    rows = [[f"T{n}", f"Ticket {n}", reply if n == 1 else "Done", "old"] for n in range(6)]
    header = ["No.", "Ticket", "Reply", "answer", *more]
    return workbook(Notes=[["Monday"]], Cases=[header, *([*r, *more.values()] for r in rows)])


@pytest.fixture
def shop(site):
    project = site.project()
    project.workspace.datasets.import_(STORED, "qa")
    return project


def cases(project, name="qa"):
    return list(project.workspace.datasets.cases(name))


def test_a_correction_is_previewed_and_keeps_the_columns_that_it_lacks(chromium, site, shop):
    with visiting(chromium, site, shop.token("editor")) as page:
        page.goto(f"{shop.url}/datasets/-/upload?into=qa")
        page.get_by_label("File").set_input_files(
            {"name": "fix.csv", "mimeType": "text/csv", "buffer": FIX}
        )
        page.get_by_role("button", name="Preview").click()
        page.get_by_text("1 changed, 1 added, 0 removed, 1 unchanged.").wait_for()
        assert page.get_by_text(
            "Columns left as they are: context, slice, critical, metadata.notes"
        ).count()
        changes = " ".join(page.locator("table.changes tbody").inner_text().split())
        assert changes == "a expected In 14 days In 30 days c added input none Parking?"
        assert_accessible(page)
        page.get_by_label("Replace all").check()
        page.get_by_text("1 critical case would be removed, or no longer be critical").wait_for()
        page.get_by_label("Add new cases").check()
        page.get_by_text("Columns left as they are").wait_for()
        page.get_by_role("button", name="Import").click()
        page.get_by_text("Stored qa@2: 1 added, 1 changed.").wait_for()
    assert cases(shop) == [
        Case("a", "Refund?", "Policy", "In 30 days", "refunds", True, {"notes": "From legal"}),
        STORED[1],
        Case("c", "Parking?", None, "Free"),
    ]


def test_an_empty_cell_clears_its_field_and_that_is_said(shop):
    editor = Visitor(shop, "editor")
    address = editor.upload("t.csv", b"id,input,critical,slice\na,Refund?,,\n", into="qa")
    assert "critical true false" in editor.get(address)
    assert "No longer critical: a." in editor.post(address, how="add")
    assert cases(shop)[0] == Case(
        "a", "Refund?", "Policy", "In 14 days", None, False, {"notes": "From legal"}
    )


@pytest.mark.parametrize(("name", "how"), [("desk.xlsx", "add"), ("desk (1).xlsx", "replace")])
def test_a_workbook_is_read_as_it_was_before(shop, name, how):
    editor = Visitor(shop, "editor")
    editor.post(editor.upload("desk.xlsx", book()), name="desk", **MAPPING, **{"as:answer": ""})
    small = editor.upload("fix.csv", b"id,input\nT0,Ticket 0!\n", into="desk")
    editor.post(small, how="add", **{"as:id": "id", "as:input": "input"})

    address = editor.upload(name, book("Refused", critical="yes"), into="desk")
    text = editor.get(address)
    assert "Mapped as they were for desk@1" in text and "6 changed, 0 added" in text
    assert '<option value="Cases" selected>' in editor.html
    assert "6 changed" in editor.post(address, how=how)
    assert len(found := cases(shop, "desk")) == 6
    assert found[1] == Case("T1", "Ticket 1", None, "Refused", None, True, {"answer": "old"})


def test_cases_that_would_be_doubled_are_pointed_out(shop):
    editor = Visitor(shop, "editor")
    address = editor.upload("t.csv", b"No.,input\nb,Hours?\n", into="qa")
    assert "1 new case would repeat the input of a stored case" in editor.get(address)
    assert "Nothing would change" in editor.get(
        address.partition("?")[0], into="qa", **{"as:No.": "id"}
    )


@pytest.mark.parametrize(
    ("how", "other", "stored"), [("add", "b", True), ("add", "a", False), ("replace", "b", False)]
)
def test_an_upload_undoes_no_edit_made_after_its_preview(shop, how, other, stored):
    editor = Visitor(shop, "editor")
    address = editor.upload("fix.csv", FIX, into="qa")
    assert editor.get(address) and 'name="seen" value="1"' in editor.html
    shop.workspace.datasets.edit("qa", update={other: {"expected": "Theirs"}})
    said = editor.post(address, 303 if stored else 409, how=how, seen=1)
    assert ("Stored qa@3" if stored else "meanwhile") in said
    assert shop.workspace.datasets.case("qa", other).expected == "Theirs"


def test_the_command_keeps_columns_and_remembers_the_mapping(project):
    project.write("desk.csv", "No.,Ticket,Reply,critical\n1,Refund?,Yes,yes\n2,Hours?,9,no\n")
    columns = ("--column", "id=No.", "--column", "input=Ticket", "--column", "expected=Reply")
    assert project.cli("dataset", "import", "desk.csv", "--name", "desk", *columns).code == 0
    project.write("next.csv", "No.,Ticket,Reply\n1,Refund?,No\n")
    done = project.cli("dataset", "edit", "desk", "--put", "next.csv", "--json").json
    assert done["notes"] == ["The columns were read as they were for desk@1."]
    assert project.cli("dataset", "export", "desk").lines == [
        {"id": "1", "input": "Refund?", "expected": "No", "critical": True},
        {"id": "2", "input": "Hours?", "expected": "9"},
    ]
