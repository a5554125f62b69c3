"""The table of cases: search, sort, the side panel and bulk actions, in every place that has it."""

import json
import random

import pytest
from instrumented_app import Watched
from results_world import rows, spec
from serving import assert_accessible, visiting

from steelyard import Actor, BadInput, Forbidden, Workspace
from steelyard.service import search

PHONE = {"viewport": {"width": 390, "height": 800}}
HOSTILE = "<img src=x onerror=alert(1)> [a](javascript:alert(1))"


def sorry(size, fails):
    said = json.dumps({"sources": ["faq"], "answer": f"**Sorry**, no. {HOSTILE}"})
    return [row | ({"output": said} if fails(n) else {}) for n, row in enumerate(rows(size, fails))]


def ids(page):
    return [one.id for one in page.cases]


@pytest.mark.parametrize("room", [search.MOST_BYTES, 100])
def test_search_and_sort_agree_with_reading_every_case(project, either_database, monkeypatch, room):
    monkeypatch.setattr(search, "MOST_BYTES", room)
    draw, words = random.Random(5), ["Straße", "ЗАКАЗ", 'a"b', "100%", "x_y", "late", "c\\d"]
    cases = [
        {"id": f"c{n}", "input": {"question": draw.choice(words)}, "expected": "late"}
        | {"output": " ".join(draw.sample(words, draw.randint(1, 2))), "slice": f"s{n % 2}"}
        for n in range(40)
    ]
    workspace = Workspace()
    workspace.datasets.import_(cases, "qa")
    run, results = workspace.evaluate(spec("qa")).id, workspace.results
    for text in ["STRASSE", "заказ 100%", 'a"b', "c\\d", "%", "_", "question", "c1 late"]:
        texts = {c["id"]: f"{c['id']} {c['input']['question']} late {c['output']}" for c in cases}
        fit = [
            id for id in texts if all(w in texts[id].casefold() for w in text.casefold().split())
        ]
        assert sorted(ids(results.cases(run, search=text))) == sorted(fit), text
        assert ids(workspace.datasets.browse("qa", search=text)) == fit
    pages = [
        results.cases(run, sort="-output", slice="s1", offset=at, limit=7) for at in (0, 7, 14)
    ]
    expected = sorted((c["output"].casefold() for c in cases[1::2]), reverse=True)
    assert [row.output.casefold() for page in pages for row in page.cases] == expected
    scores = [
        row.grades["equals"].score for row in results.cases(run, sort="-evaluator:equals").cases
    ]
    assert scores == sorted(scores, reverse=True) and set(scores) == {0, 10}
    assert ids(workspace.datasets.browse("qa", sort="-id", limit=2)) == ["c9", "c8"]
    failed = results.cases(run, outcome="fail")
    assert results.cases(run, search=failed.cases[0].reason.split()[1]).total >= failed.total
    assert results.cases(run, cluster=1, sort="id").total == results.cases(run, cluster=1).total
    with pytest.raises(BadInput, match='closest is "score"'):
        results.cases(run, sort="scor")


def test_a_search_of_many_cases_needs_all_its_words_in_one_case(tmp_path):
    datasets = Workspace(tmp_path).datasets
    words = ("red\nsea", "red", "sea")
    datasets.import_([{"id": f"c{n}", "input": words[n % 3]} for n in range(300)], "many")
    found = datasets.browse("many", search="sea red", limit=200)
    assert ids(found) == [f"c{n}" for n in range(0, 300, 3)]
    assert ids(datasets.browse("many", search="c299")) == ["c299"]


def test_runs_are_found_by_their_decision(project, either_database):
    workspace = Workspace()
    blocked, passed = (
        workspace.evaluate(spec(sorry(2, one))).id for one in (bool, lambda n: False)
    )
    for decision, found in {"BLOCK": [blocked], "PASS": [passed], "REVIEW": []}.items():
        assert [one.run for one in workspace.runs(decision=decision)] == found


def test_search_reveals_no_holdout_and_no_blind_item(tmp_path):
    admin = Workspace(tmp_path, actor=Actor("ada", "admin"))
    admin.datasets.import_(sorry(6, lambda n: n < 4), "held", use="release")
    held = admin.evaluate(spec("held")).id
    assert admin.results.cases(held, search="sorry").total == 4  # so the index is there
    assert admin.datasets.browse("held", search="sorry").total == 4
    outsider = Workspace(tmp_path, actor=Actor("ed", "editor"))
    for asked in ({"search": "sorry"}, {"search": "absent", "limit": 0}, {"sort": "score"}):
        with pytest.raises(Forbidden):
            outsider.results.cases(held, **asked)
        with pytest.raises(Forbidden):
            outsider.datasets.browse("held", search="sorry")

    run = admin.evaluate(spec(sorry(7, lambda n: True), name="open")).id
    (item,) = admin.reviews.sample(run, 1)
    assert Workspace(tmp_path, actor=Actor("vi", "viewer")).results.cases(run, sort="id").total == 7
    rita = Workspace(tmp_path, actor=Actor("rita", "reviewer")).results
    for asked in ({"search": "sorry"}, {"sort": "score"}, {"sort": "id", "cluster": 1}):
        found = rita.cases(run, **asked)
        assert (found.total, found.facets.outcome) == (6, {"fail": 6})
        assert item.case not in ids(found)


def shown(page):
    return page.locator(".case-table [data-row]").all_inner_texts()


def opened(page, id):
    page.locator("#panel[data-shown]").get_by_role("heading", name=id, exact=True).wait_for()


def test_a_run_is_searched_sorted_and_read_by_keyboard(site, chromium):
    shop = site.project()
    base = shop.workspace.evaluate(spec(rows(55, lambda n: False)))
    run = shop.workspace.evaluate(spec(sorry(55, lambda n: n < 24)), baseline=base).id
    with visiting(chromium, site, shop.token("reviewer")) as page:
        page.goto(f"{shop.url}/runs/{run}/cases")
        page.get_by_role("link", name="Case", exact=True).click()
        page.wait_for_selector("[aria-sort=ascending]")
        page.get_by_role("link", name=(last := shown(page)[-1]), exact=True).click()
        opened(page, last)
        page.keyboard.press("j")  # on to the next page
        opened(page, "c54")
        page.keyboard.press("k")
        opened(page, last)
        page.keyboard.press("Escape")
        page.wait_for_selector("#panel", state="detached")

        page.get_by_role("searchbox").fill("sorry")
        page.keyboard.press("Enter")
        page.get_by_role("link", name="All 24").wait_for()
        assert shown(page)[:3] == ["c0", "c1", "c10"]
        page.get_by_label("Select c10").check()
        page.locator(".case-table td.text").first.click()
        opened(page, "c0")
        assert page.inner_text("#panel .formatted strong") == "Sorry"
        assert page.locator("main img, main a[href^=javascript]").count() == 0
        page.keyboard.press("j")
        opened(page, "c1")
        assert page.get_by_label("Select c10").is_checked()
        assert_accessible(page)
        page.reload()
        opened(page, "c1")
        address = page.url
        page.go_back()
        opened(page, "c0")
        assert (len(shown(page)), page.get_by_role("searchbox").input_value()) == (24, "sorry")

        page.goto(f"{shop.url}/runs/{run}/compare?search=sorry&sort=-id")
        assert shown(page)[0] == "c9" and page.locator(".case-table ins").count()
        for id in ("c9", "c8"):
            page.get_by_label(f"Select {id}").check()
        page.get_by_text("Add to golden set").click()
        page.get_by_label("Golden set").fill("refunds")
        page.keyboard.press("Enter")
        page.get_by_text("Stored refunds@1: 2 added.").wait_for()
        assert "sort=-id" in page.url
    with visiting(chromium, site, shop.token("viewer"), **PHONE) as page:
        page.goto(address)
        opened(page, "c1")
        assert page.locator("main [type=checkbox][name=ids], main form[method=post]").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert_accessible(page)
    sent = {"do": "review", "ids": ["c30", "c31"], "evaluator": "equals"}
    shop.client("reviewer").post(f"{shop.url}/runs/{run}/selection", data=sent)
    assert {"c30", "c31"} <= {one.case for one in shop.workspace.reviews.find(run)}


def test_a_datasets_cases_are_changed_in_bulk(site, chromium):
    shop = site.project()
    shop.workspace.datasets.import_(sorry(8, lambda n: n < 3), "qa")
    with visiting(chromium, site, shop.token("editor"), **PHONE) as page:
        page.goto(f"{shop.url}/datasets/qa?search=sorry&sort=-id")
        page.get_by_role("link", name="c2", exact=True).click()
        opened(page, "c2")
        page.get_by_role("link", name="Close panel").click()
        page.wait_for_selector("#panel", state="detached")
        page.get_by_label("Select all").check()
        page.get_by_text("3 selected").wait_for()
        assert_accessible(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.get_by_role("button", name="Mark as critical").click()
        page.get_by_text("Stored qa@2: 2 changed.").wait_for()
    shop.client().post(f"{shop.url}/datasets/qa@2/selection", data={"do": "remove", "ids": "c1"})
    assert ids(shop.workspace.datasets.browse("qa", critical=True)) == ["c0", "c2"]


def test_traces_are_searched_grouped_and_added_again_after_a_typo(site, chromium):
    (watched := Watched(site)).rule()
    online, url = watched.online, f"{watched.project.url}/online"

    def ask(question, answer, session, user):
        return watched.app.answer(question, answer, root={"session.id": session, "user.id": user})

    first, second = ask("Hello?", "Hi, thanks.", "s1", "u1"), ask("Refund?", "Sorry.", "s1", "u1")
    watched.score()
    assert [one.id for one in online.traces(search="SORRY")] == [second]
    third = ask("Again?", "x" * 400 + " sorry, thanks", "s2", "u1")
    watched.score()
    assert [one.id for one in online.traces(search="sorry")] == [third, second]
    assert online.traces(sort="score")[0].id == second
    assert [one.id for one in online.traces(session="s1", sort="started")] == [first, second]
    assert [(one.name, one.traces, one.failing) for one in online.groups("user")] == [("u1", 3, 1)]
    with visiting(chromium, site, watched.project.token("reviewer"), **PHONE) as page:
        page.goto(f"{url}/sessions")
        assert_accessible(page)
        page.get_by_role("link", name="s1").click()
        page.get_by_text("Session s1").wait_for()
        page.get_by_role("searchbox").fill("refund")
        page.keyboard.press("Enter")
        page.get_by_text("Hello?").wait_for(state="detached")
        page.get_by_text("Sorry.").first.click()
        opened(page, f"Trace {second[:8]}")
        page.reload()
        assert "session=s1" in page.url and len(shown(page)) == 1
        assert_accessible(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.get_by_role("link", name="Add to dataset").click()
        for number, expected in [(1, "Within 30 dyas."), (2, "Within 30 days.")]:
            page.get_by_label("Expected answer").fill(expected)
            page.get_by_role("button", name="Add to dataset").click()
            page.get_by_text(f"as recommendation {number} for").wait_for()
            assert page.get_by_label("Expected answer").count() == 0
            watched.workspace.candidates.reject([number], "A typo.")
            page.reload()
    saved = watched.client.get(f"{url}/download", params={"ids": [first, third]})
    assert [json.loads(line)["head"]["id"] for line in saved.text.splitlines()] == [first, third]
    online.remove_rule("support")
    assert online.traces(search="sorry") == []
