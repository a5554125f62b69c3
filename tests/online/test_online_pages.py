"""The pages of production, in a real browser."""

import re

from curation_pages import Visitor
from instrumented_app import Application, Watched
from serving import assert_accessible, visiting

from steelyard import BadInput
from steelyard.spec import schema

HOSTILE = '<img src=x onerror=alert(1) hx-get="/x">[a](javascript:alert(1)) ' + "w" * 300


def test_from_an_empty_page_to_a_candidate_with_hostile_text(site, chromium):
    watched = Watched(site)
    watched.app, url = Application(HOSTILE), f"{watched.project.url}/online"
    cases = [{"input": f"Short question {n}"} for n in range(20)]
    watched.workspace.datasets.import_(cases, "offline")
    view = {"viewport": {"width": 1024, "height": 800}}
    with visiting(chromium, site, watched.project.token("admin"), **view) as page:
        page.goto(url)
        assert f"{site.url}/api/otlp/{watched.project.name}" in page.inner_text("main")
        page.click("text=Add a rule >> nth=-1")
        page.fill("[name=name]", "support")
        assert page.get_by_role("button", name="Add Exact match").count() == 0
        page.get_by_role("button", name="Add Tool calls").click()
        page.wait_for_selector("text=A trace has no expected answer, so fill in “Forbidden” or")
        assert page.get_by_role("textbox", name="Max steps").is_visible()
        page.click("text=Save rule")
        page.wait_for_selector("#outcome >> text=no expected answer")
        page.get_by_role("button", name="Remove evaluator 1").click()
        page.get_by_role("button", name="Add Context precision").click()
        assert page.get_by_role("textbox", name="Value").input_value().strip() == "null"
        assert page.get_by_role("combobox", name="Value").input_value() == "yaml"
        page.get_by_role("button", name="Remove evaluator 1").click()
        page.get_by_role("button", name="Add Valid JSON").click()
        page.wait_for_selector("text=1. Valid JSON")
        page.get_by_label("Sample rate").fill("100")
        page.get_by_label("Dataset for drift").select_option("offline")
        page.click("text=Save rule")
        page.wait_for_selector("#notice >> text=Saved support")

        ids = [watched.app.answer(HOSTILE, HOSTILE, "execute_tool") for _ in range(51)]
        watched.online.feedback(False, trace=ids[0], comment=HOSTILE)
        watched.score()
        for path, text in [
            ("", "51/51"),
            ("/traces", "Next"),
            ("/drift", "Production inputs differ"),
            ("/rule?edit=support", "Edit support"),
            (f"/traces/{ids[0]}", HOSTILE),
        ]:
            page.goto(url + path)
            assert text in page.inner_text("main")
            assert page.locator("main img, main [hx-get]").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= 1024
            assert_accessible(page)
        page.fill("[name=expected]", "It is on its way.")
        page.click("button:text('Add to dataset')")
        page.click("text=recommendation 1 for production-failures >> nth=-1")
        page.wait_for_selector("text=It is on its way.", state="attached")


def test_a_viewer_is_offered_nothing_to_change(site):
    (watched := Watched(site)).rule()
    id = watched.app.answer()
    watched.score()
    client, url = watched.project.client("viewer"), f"{watched.project.url}/online"
    for path in "", "/rules", f"/traces/{id}", "/drift":
        page = client.get(url + path)
        assert page.status_code == 200 and 'method="post"' not in page.text
    assert client.post(f"{url}/traces/{id}", data={"expected": "x"}).status_code == 403
    watched.online.remove_rule("support")
    assert "Add a rule" not in client.get(url).text
    for path, status in ("?last=x", 400), ("?rule=x", 404), ("/traces/x", 400):
        assert client.get(url + path).status_code == status


def test_the_form_offers_no_evaluator_that_a_rule_refuses_unwarned(site):
    shop = site.project()
    saved = {
        "exact": {"type": "equals"},
        "templated": {"type": "regex", "pattern": "{{ expected }}"},
        "fixed": {"type": "equals", "value": "OK"},
    }
    for name, spec in saved.items():
        shop.workspace.library.save("evaluator", name, spec)
    (visitor := Visitor(shop, "administrator")).get("/online/rule")
    assert re.findall(r'value="add:use:(\w+)"', visitor.html) == ["fixed"]
    model = {"name": "m", "base_url": site.url}
    usual = {"model": model, "rubric": "Be right.", "metric": "mrr", "path": "$.a"}
    warned = set()
    for type in re.findall(r'value="add:type:(\w+)"', visitor.html):
        options = schema.plugins("evaluator")[type].__struct_fields__
        spec = {"type": type} | {key: one for key, one in usual.items() if key in options}
        try:
            shop.workspace.online.save_rule("any", {"evaluators": [spec]}, replace=True)
        except BadInput as error:
            if "no expected answer" in str(error) and type != "context_precision":
                said = visitor.post("/online/rule", 200, do=f"add:type:{type}")
                assert "A trace has no expected answer, so fill in" in said, type
                warned.add(type)
    assert {"contains", "abstention"} <= warned
