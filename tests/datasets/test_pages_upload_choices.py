"""The upload page's choices: recognised shapes, guessed columns, and what is left out."""

import json
import re

import pytest
from curation_pages import Visitor
from serving import assert_accessible, visiting

MESSAGES = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


def chosen(html):
    """What the form would send as it stands."""
    selects = re.findall(r'name="(as:[^"]+)"(.*?)</select>', html, re.DOTALL)
    return {name: "".join(re.findall(r'value="([^"]*)" selected', body)) for name, body in selects}


@pytest.mark.parametrize(
    ("row", "input"),
    [
        ({"instruction": "Greet.", "input": "Hi", "output": "Hello"}, "Greet.\n\nHi"),
        ({"messages": MESSAGES}, MESSAGES[:1]),
        ({"inputs": {"q": "Hi"}, "outputs": {"a": "Hello"}}, {"q": "Hi"}),
        ({"question": "Hi", "contexts": ["c"], "answer": "Yo", "ground_truth": "Hello"}, "Hi"),
        ({"序号": 1, "问题": "Hi", "标准答案": "Hello"}, "Hi"),
    ],
)
def test_the_page_needs_no_choice_for_a_known_shape(site, row, input):
    editor = Visitor(project := site.project(), "editor")
    address = editor.upload("t.jsonl", json.dumps(row).encode())
    assert "1 case, all valid" in editor.get(address)
    editor.post(address, name="t", **chosen(editor.html))
    (case,) = project.workspace.datasets.cases("t")
    assert (case.input, case.expected) == (input, "Hello")


def test_rows_are_skipped_and_a_column_is_left_out(site):
    editor = Visitor(project := site.project(), "editor")
    address = editor.upload("t.csv", b"input,expected,mail\na,['x'],m\n,['y'],m\na,['x'],m\n")
    assert 'tick "Skip rows with no input"' in editor.get(address)
    choices = chosen(editor.html) | {"as:mail": "omit", "skip:blank": "true"}
    assert 'tick "Skip duplicate inputs"' in editor.post(address, 400, name="t", **choices)
    editor.post(address, name="t", **choices, **{"skip:repeated": "true", "raw": '["expected"]'})
    (case,) = project.workspace.datasets.cases("t")
    assert (case.input, case.expected, case.metadata) == ("a", "['x']", {})
    editor.get(editor.upload("u.csv", b"input,mail\nb,m\n", into="t"))
    assert chosen(editor.html) == {"as:input": "input", "as:mail": "omit"}


def test_the_choices_in_a_browser(chromium, site):
    project = site.project()
    table = "instruction,input,output,mail\nGreet.,,['Hi'],m\nGreet.,,['Hi'],m\n,,x,m\n"
    with visiting(chromium, site, project.token("editor")) as page:
        page.goto(f"{project.url}/datasets/-/upload")
        file = {"name": "t.csv", "mimeType": "text/csv", "buffer": table.encode()}
        page.get_by_label("File").set_input_files(file)
        page.get_by_role("button", name="Preview").click()
        page.get_by_label("Skip rows with no input").check()
        page.get_by_text("repeats that of t.csv:2").wait_for()
        page.get_by_label("Skip duplicate inputs").check()
        page.get_by_text("1 case, all valid").wait_for()
        page.get_by_text("File format options", exact=True).click()
        page.get_by_label("Use raw cell values").check()
        page.wait_for_url(re.compile("raw="))
        page.get_by_label("mail").select_option("Leave out")
        page.wait_for_url(re.compile("omit"))
        page.reload()
        assert_accessible(page)
        page.get_by_role("button", name="Import").click()
        page.get_by_text("Stored t@1: 1 added.").wait_for()
    (case,) = project.workspace.datasets.cases("t")
    assert (case.input, case.expected, case.metadata) == ("Greet.", "['Hi']", {})


def test_the_same_choices_over_rest(site):
    client = site.project().client()
    sent = {"content": "input,mail\na,m\na,m\n,m\n"}
    sent["headers"] = {"Content-Type": "application/octet-stream"}
    refused = client.post("/api/datasets/t", params={"filename": "t.csv"}, **sent)
    assert "t.csv:4: this row has no input" in refused.json()["error"]
    options = json.dumps({"omit": ["mail"], "skip": ["blank", "repeated"]})
    stored = client.post(
        "/api/datasets/t", params={"filename": "t.csv", "options": options}, **sent
    )
    assert (stored.json()["version"]["cases"], len(stored.json()["notes"])) == (1, 2)
