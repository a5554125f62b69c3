"""Groups of variants on a server: as jobs, as uploads, on pages, and under each role."""

import pytest
from aged_runs import prune
from servers import error_reply, openai_reply, serve
from serving import assert_accessible, until, visiting

from steelyard import BadInput, Forbidden, Workspace

CASES = [
    {
        "id": f"c{n}",
        "input": f"zq{n}",
        "expected": "yes",
        "a": "yes",
        "b": "<b>no" if n % 5 else "yes",
    }
    for n in range(60)
]
RECORDED = {
    "name": "columns",
    "dataset": CASES,
    "target": "recorded",
    "variants": {"field": ["b", "a"]},
    "evaluators": ["equals"],
}


def remote(team, role="editor"):
    return Workspace(server=team.site.url, token=team.token(role), project=team.name)


def chatting(url):
    target = {"type": "chat", "model": {"base_url": url}}
    return RECORDED | {"target": target, "variants": {"model.name": ["a", "b"]}, "race": True}


def standings(group):
    return [(one.name, one.status, one.cases) for one in group]


def test_a_job_is_readable_cancelled_and_resumed(site):
    team = site.project()
    client = team.client()
    job = client.post("/api/runs", json=RECORDED | {"race": True}).json()
    waiting = client.get(f"/api/variants/{job['run']}").json()
    assert (waiting["state"], len(waiting["variants"])) == ("unfinished", 2)
    assert client.post(f"/api/jobs/{job['id']}/cancel").json()["state"] == "cancelled"
    assert client.get(f"/api/variants/{waiting['group']}").json()["state"] == "invalid"
    site.start_worker()
    again = client.post(f"/api/runs/{waiting['variants'][1]['run']}/resume").json()
    result = until(lambda: client.get(f"/api/jobs/{again['id']}").json()["result"])
    assert result == {"group": waiting["group"], "state": "done"}
    assert standings(remote(team).get_variants()) == [("a", "leader", 60), ("b", "dropped", 25)]
    assert client.post(f"/api/runs/{job['run']}/resume").status_code == 400


@pytest.mark.parametrize("where", ["evaluate", "on_server"])
def test_a_group_is_resumed_against_a_server(project, site, where):
    site.start_worker()
    workspace, down = remote(site.project(), "administrator"), [True]

    def reply(request):
        if down and len(server.requests) > 20:
            return error_reply(401)
        return openai_reply("yes" if request.json["model"] == "a" else "no")

    with serve(reply) as server:
        run, keys = getattr(workspace, where), chatting(server.url) | {"concurrency": 1}
        assert workspace.dry_run(keys).total.most == 120
        first = run(keys)
        assert first.exit_code == 4
        down.clear()
        second = run(keys, resume=True)
    assert (second.id, len(server.requests)) == (first.id, 60 + 25 + 2)
    assert standings(second) == [("a", "leader", 60), ("b", "dropped", 25)]
    assert (second["b"].decision, second["b"].report.scope) == ("BLOCK", "smoke")
    assert second.grid(differing=True).total == 25
    assert not (project.folder / ".steelyard").exists()


def test_an_editors_variants_gain_nothing_from_an_administrators_target(project, site, monkeypatch):
    team = site.project()
    monkeypatch.setenv("MODEL_KEY", "sk-0123456789abcdef")
    with serve(lambda request: openai_reply("yes")) as server:
        model = {"name": "a", "base_url": server.url, "api_key_env": "MODEL_KEY"}
        team.workspace.library.save("target", "bot", {"type": "chat", "model": model})
        keys = RECORDED | {"target": {"use": "bot"}, "variants": {"model.name": ["a", "b"]}}
        with pytest.raises(Forbidden):
            remote(team).jobs.submit(keys)
        team.workspace.library.save("experiment", "models", keys)
        job = remote(team).library.run("experiment", "models")
        site.start_worker()
        assert until(lambda: team.workspace.jobs.get(job.id).result)["state"] == "done"
        group = team.workspace.get_variants().id
        for address in ("experiments/models", "variants"):
            assert f"/variants/{group}" in team.client().get(f"{team.url}/{address}").text
        assert team.client().get(f"{team.url}/jobs/{job.id}").headers["location"].endswith(group)
        with pytest.raises(Forbidden):
            remote(team).jobs.submit({"use": "models"}, variants={"model.name": ["c"]})


def test_a_closed_holdout_shows_only_the_ranking(project, site):
    site.start_worker()
    team = site.project()
    team.workspace.datasets.import_(CASES, "held", use="release")
    keys = RECORDED | {"dataset": "held"}
    with pytest.raises(Forbidden, match="a part of it"):
        remote(team).on_server(keys, race=True)
    group = remote(team).on_server(keys)
    assert standings(group) == [("a", "leader", 60), ("b", "behind", 60)]
    assert (group.grid().cases, group.grid().withheld) == ([], 60)
    client, page = team.client(), f"{team.url}/variants/{group.id}"
    shown = [client.get(page + end) for end in ("", "/download/html", "/download/markdown")]
    assert [(one.status_code, "zq" in one.text) for one in shown] == [(200, False)] * 3
    raced = team.workspace.evaluate(keys, race=True)
    with pytest.raises(Forbidden):
        remote(team).get_variants(raced.id)


def test_the_ranking_outlives_the_outputs(project):
    workspace = Workspace()
    old = workspace.evaluate(RECORDED)
    workspace.evaluate(RECORDED)
    assert len(prune(workspace)) == 2
    assert workspace.get_variants(old.id).variants == old.variants
    with pytest.raises(BadInput, match="pruned"):
        old.grid()


def test_the_page_leads_from_the_ranking_to_a_case(site, chromium):
    team = site.project()
    team.workspace.evaluate(RECORDED)
    with visiting(chromium, site, team.token("viewer")) as page:
        page.goto(f"{team.url}/runs")
        page.locator(".runs td > a").first.click()
        page.get_by_role("heading", name="has no release decision").wait_for()
        assert "BLOCK" not in page.inner_text("h1")
        page.get_by_role("link", name="See the ranking", exact=True).click()
        page.get_by_text('"a" leads with 100%, clearly ahead of the rest.').wait_for()
        assert_accessible(page)
        page.get_by_role("link", name="Variants differ").click()
        page.wait_for_url("**differing=true")
        page.reload()
        first = page.locator(".variant-grid tbody tr").first
        assert "<b>no" in first.inner_text()
        first.get_by_role("link", name="fail").click()
        page.wait_for_url("**/case?id=c1")
