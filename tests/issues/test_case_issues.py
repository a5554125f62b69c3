"""Issues that people create from failed cases and clusters, and what later runs make of them."""

import pytest
from curation_pages import Visitor
from results_world import rows, spec
from serving import assert_accessible, visiting

from steelyard import Actor, BadInput, Forbidden, Workspace


def test_later_runs_fix_and_reopen_it_and_nothing_else_does(project, either_database):
    workspace = Workspace()
    run, passing = (
        workspace.evaluate(spec(rows(6, lambda n: n in (1, 2)))).id,
        rows(6, lambda n: False),
    )
    issue = workspace.issues.create(run, cases=["c1", "c2", "c3"])
    assert (issue.cases, issue.severity, issue.status) == (["c1", "c2"], "major", "accepted")
    assert workspace.issues.create(run, cluster=1).id == issue.id
    with pytest.raises(BadInput, match="None of these cases failed"):
        workspace.issues.create(run, cases=["c3"])

    def after(given, **options):
        workspace.evaluate(given, **options)
        now = workspace.issues.get(issue.id).issue
        return now.status, now.failing

    both = ("accepted", ["c1", "c2"])
    assert after(spec(passing), cases=["c1", "c2"]) == both
    assert after(spec(passing, name="another")) == both
    assert after(spec(passing, evaluators=[{"type": "contains", "value": "days"}])) == both
    assert after(spec([row | {"input": "other"} for row in passing])) == both
    assert after(spec(passing[3:])) == both
    workspace.datasets.import_([row | {"note": 1} for row in passing], "held", use="release")
    assert after(spec("held")) == both
    assert after(spec(rows(6, lambda n: n == 2))) == ("accepted", ["c2"])
    assert after(spec(passing)) == ("fixed", [])
    assert after(spec(rows(6, lambda n: n == 1))) == ("accepted", ["c1"])
    kinds = [event.kind for event in workspace.issues.get(issue.id).history]
    assert kinds == ["found", "accepted", "fixed", "reopened"]
    assert [one.id for one in workspace.issues.find(case=["c2"])] == [issue.id]
    assert workspace.issues.promote([issue.id], "regressions").added == 2


def test_a_cluster_knows_the_issues_of_other_runs_and_takes_only_the_rest(site):
    shop = site.project()
    workspace, reviewer = shop.workspace, Visitor(shop, "reviewer")
    first = workspace.evaluate(spec(rows(6, lambda n: n < 3))).id
    issue = workspace.issues.create(first, cluster=1, title="Old")
    fewer = workspace.evaluate(spec(rows(6, lambda n: n < 2))).id
    assert workspace.issues.create(fewer, cluster=1).id == issue.id
    more = workspace.evaluate(spec(rows(6, lambda n: n < 5))).id
    said = reviewer.get(f"/runs/{more}/clusters")
    assert "Create issue for 2 other cases" in said and "It has 3 of these 5 cases." in said
    rest = workspace.issues.create(more, cluster=1)
    assert (rest.cases, workspace.issues.create(more, cluster=1).id) == (["c3", "c4"], rest.id)
    assert "Create issue" not in reviewer.get(f"/runs/{more}/clusters")
    other = workspace.evaluate(spec([row | {"input": "other"} for row in rows(6, lambda n: n < 5)]))
    (cluster,) = workspace.results.clusters(other.id)
    assert (cluster.issues, cluster.untracked) == ([], 5)


def test_it_shows_no_holdout_and_no_blind_case(tmp_path):
    admin = Workspace(tmp_path, actor=Actor("ada", "admin"))
    rita = Workspace(tmp_path, actor=Actor("rita", "reviewer"))
    admin.datasets.import_(rows(4, lambda n: True, "zq"), "held", use="release")
    held = admin.evaluate(spec("held", name="held")).id
    admin.issues.create(held, cluster=1)
    with pytest.raises(Forbidden):
        rita.issues.create(held, cluster=1)
    run = admin.evaluate(spec(rows(4, lambda n: True))).id
    admin.issues.create(run, cluster=1)
    (item,) = admin.reviews.sample(run, 1)
    (seen,) = rita.issues.find()
    assert len(seen.cases) == 3 and repr(item.case) not in repr(seen)
    assert rita.issues.find(case=[item.case]) == []


def test_a_cluster_becomes_one_issue_in_a_browser(site, chromium):
    shop = site.project()
    run = shop.workspace.evaluate(spec(rows(130, lambda n: n < 120))).id
    with visiting(chromium, site, shop.token("reviewer")) as page:
        stale = page.context.new_page()
        for tab in (page, stale):
            tab.goto(f"{shop.url}/runs/{run}/clusters")
        tries = [(page, "Wrong refund period", "tracks 120"), (stale, "Another", "already have")]
        for tab, title, said in tries:
            tab.get_by_text("Create issue").click()
            tab.get_by_label("Title").fill(title)
            tab.get_by_role("button", name="Create", exact=True).click()
            tab.get_by_text("120 still failing").wait_for()
            assert said in tab.inner_text("#notice")
        stale.close()
        for step in (page.go_back, page.reload):
            step()
            page.get_by_text("Issue: Wrong refund period").wait_for()
            assert page.get_by_text("Create issue").count() == 0
        page.get_by_role("link", name="Wrong refund period").click()
        page.get_by_text("120 still failing").wait_for()
        assert rows(1, bool)[0]["input"] in page.inner_text(".issue-cases li")
        assert_accessible(page)
        page.get_by_role("button", name="Reset").click()
        page.get_by_text("Reset 1 issue").wait_for()
        page.goto(f"{shop.url}/runs/{run}/cases?open=c7")
        page.locator("#panel").get_by_text("Create issue").click()
        page.locator("#panel").get_by_role("button", name="Create", exact=True).click()
        page.get_by_role("heading", name="Case c7 fails").wait_for()
        page.go_back()
        page.wait_for_selector("#panel")
    assert len(shop.workspace.issues.find()) == 2
    with visiting(
        chromium, site, shop.token("editor"), viewport={"width": 390, "height": 800}
    ) as page:
        page.goto(shop.url)
        page.get_by_role("link", name="1 issue to accept or reject").click()
        page.get_by_role("link", name="Wrong refund period").wait_for()
        shop.workspace.evaluate(spec(rows(130, lambda n: False)))
        page.reload()
        assert page.get_by_role("link", name="Wrong refund period").count() == 0
        page.go_back()
        page.wait_for_selector(".waiting:not([hx-get])", state="attached")
        assert page.get_by_role("link", name="to accept or reject").count() == 0
        page.go_forward()
        page.get_by_role("link", name="Fixed 2").click()
        page.get_by_role("link", name="Wrong refund period").click()
        page.get_by_text("All passed.").wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
