"""Every page of a project in which whatever a user or a target can set is hostile."""

import itertools
import json
import re
from urllib.parse import quote

import curation_pages
import pictures
import pytest
from crawling import Parsed, crawl, routes
from servers import openai_reply, serve
from serving import assert_accessible, until, visiting
from visiting import PASSWORD, csrf, new_user, signed_in

from steelyard import Evidence, Issue, Score
from steelyard.core.values import Output, ToolCall
from steelyard.service.connections.api import NewConnection
from steelyard.service.playground.api import Column, Draft, Playgrounds, TypedCase

EVIL = (
    "\"'></textarea></title></pre><img src=x onerror=evil() data-evil>"
    '<b hx-get="/evil" hx-trigger=load>[a](javascript:evil()){{7*7}}' + "W" * 120
)
SHORT = '"><i data-evil hx-get=/evil>[a](javascript:evil())' + "W" * 12
URL = "javascript:evil()"
NAME = "W" * 60
"""What is left to a field that takes only letters and digits."""
SCRIPT = "<script>document.title = 'evil'; fetch('/evil')</script>"
REPORT = f"# {EVIL}\n\n[a]({URL}) <{URL}> ![a](https://example.com/p.png)\n\n{SCRIPT}\n"
FILES = {"layer.md": REPORT, f"{NAME}.html": SCRIPT, "a.svg": f"<svg>{SCRIPT}</svg>"}
SKILL = (
    "---\nname: check\ndescription: Writes reports.\nmetadata: {steelyard-script: run.py}\n---\n"
)
WRITING = f"""
for name, text in {FILES!r}.items():
    open("outputs/" + name, "w").write(text)
open("result.json", "w").write('{{"score": true, "reason": "written"}}')
"""
NO_PAGES = {"/health", "/metrics", "/login/oidc", "/login/oidc/callback"}
OF_NO_PROJECT = {"/login", "/setup", "/invitation", "/patterns"}


def judged(case, output):
    details = {"prompt": [{"role": EVIL, "content": EVIL}], "reply": EVIL, EVIL: URL}
    issues = [Issue(EVIL, "major", SHORT, [Evidence(EVIL, URL, 3), Evidence(URL, EVIL)])]
    return Score(output.text == "fine", EVIL, None, details, issues=issues, files=FILES)


def application(input):
    messages = [{"role": EVIL, "content": EVIL, "tool_calls": [{"function": {"name": EVIL}}]}]
    return Output(EVIL, messages, [ToolCall(EVIL, {EVIL: URL})])


def model(request):
    """A judge that fails everything until its rubric is amended."""
    if "model" not in request.json:  # a push, whose channel has this address too
        return {}
    if "people disagree" in request.prompt:
        return openai_reply(json.dumps({"cause": EVIL, "fix": f"Amended {SHORT}"}))
    return openai_reply(json.dumps({"reason": EVIL, "pass": "Amended" in request.prompt}))


def add_data(workspace):
    case = {"input": EVIL, "context": [URL], "expected": EVIL, "slice": EVIL, EVIL: EVIL}
    case["output"] = EVIL
    workspace.datasets.import_([{"input": [EVIL, pictures.url(pictures.RED)]}], "pictures")
    rows = [case | {"id": EVIL, "critical": True}, case | {"id": URL, "input": URL}]
    workspace.datasets.import_([rows[0] | {"expected": URL}], NAME, note=EVIL)
    workspace.datasets.import_(rows, NAME, note=EVIL, owner=SHORT)
    workspace.datasets.import_(rows, "held", use="release", readers=[SHORT])
    workspace.groups.add(NAME[1:], NAME)
    workspace.golden.create("golden", NAME, schema={"title": EVIL, "type": "object"})
    workspace.golden.promote("golden", dataset=NAME, cases=[EVIL], note=EVIL)
    workspace.candidates.recommend(
        "golden", [{"input": f"{n} {URL}", "expected": EVIL} for n in "ab"]
    )
    workspace.candidates.reject([workspace.candidates.find()[0].id], EVIL)


def add_runs(workspace):
    spec = {"name": EVIL[:90], "description": EVIL, "dataset": NAME, "trials": 2}
    spec["evaluators"] = [{"type": "python", "function": judged, "name": SHORT}]
    base = workspace.evaluate(spec, target=lambda input: "fine", label=EVIL)
    workspace.approve(base, EVIL)
    target = {"type": "python", "function": application, "version": EVIL, "components": {EVIL: URL}}
    run = workspace.evaluate(spec, target=target, baseline=base)
    workspace.reviews.submit(workspace.reviews.find(run)[0].id, "fail", reason=EVIL)
    workspace.issues.accept([workspace.issues.find()[0].id], EVIL)
    workspace.issues.rules.propose({"miners": ["rules"]}, run)
    workspace.reviews.make_exception(run, owner=SHORT, reason=EVIL)
    return base.id, run.id


def add_library(workspace, url):
    library, recorded = workspace.library, {"type": "recorded", "field": "output", "version": EVIL}
    judge = {"type": "judge", "rubric": URL, "model": {"name": SHORT, "base_url": url}}
    library.save("evaluator", NAME, judge, EVIL)
    library.save("evaluator", NAME, judge | {"rubric": EVIL, "repeats": 1}, EVIL)
    library.save("evaluator", "people", {"type": "manual", "rubric": EVIL, "show": [EVIL]})
    library.save("target", NAME, recorded, EVIL)
    library.save("policy", NAME, {"slices": {EVIL: 0.5}}, EVIL)
    spec = {"description": EVIL, "dataset": NAME, "target": recorded}
    library.save("template", NAME, spec, EVIL)
    library.save("experiment", NAME, spec | {"evaluators": [{"use": NAME}, {"use": "people"}]})
    workspace.triggers.schedule(NAME, NAME, "0 2 1 1 *", label=SHORT, arguments={"name": SHORT})
    workspace.pushes.add(NAME, {"type": "webhook", "url": url}, experiments=[SHORT], details=True)
    many = [{"id": f"{n}{URL}", "input": f"{n**9:x} {n**7} <b data-evil>"} for n in range(50, 98)]
    many = [one | {"output": one["input"]} for one in many]
    run = workspace.evaluate(dataset=many, target=recorded, evaluators=[{"use": NAME}])
    labels = [{"id": one["id"], "label": ("pass", "fail")[n % 2]} for n, one in enumerate(many)]
    workspace.judges.calibrate(run, labels)
    workspace.judges.rubrics.propose(run, labels=labels)


def add_playground(project, url):
    new = NewConnection(name=NAME, address=url, model=SHORT, test=False)
    project.site.team.connections.add(new)
    playgrounds = Playgrounds(project.workspace.context)
    column = Column(connection=NAME, system=EVIL, text=URL)
    draft = Draft(
        title=SHORT, columns=[column] * 4, cases=[TypedCase(EVIL, EVIL)], evaluators=["equals"]
    )
    playgrounds.run(id := playgrounds.edit(playgrounds.for_prompts().id, draft).id)
    return f"/playground/{id}/results"


@pytest.fixture(scope="module")
def hostile(site):
    """The project, and what a server admin finds by following every link."""
    project = site.project()
    workspace, home = project.workspace, f"/p/{project.name}"
    add_data(workspace)
    base, run = add_runs(workspace)
    with serve(model) as server:
        add_library(workspace, server.url)
        site.start_worker()
        workspace.triggers.fire(NAME)
        tried = add_playground(project, server.url)
        failing = workspace.jobs.call("datasets.sync", {"name": EVIL})
        until(lambda: all(job.ended for job in workspace.jobs.find()))
    site.team.projects.grant(project.name, site.team.accounts.create(NAME.lower()).name, "viewer")
    site.team.tokens.create(NAME.lower(), SHORT)
    site.team.addresses.allow(f"https://example.com/{NAME * 4}")
    sheet = f"input,{json.dumps(SHORT.replace(chr(34), ''))}\n{URL},<b data-evil>{NAME * 3}\n"
    upload = curation_pages.Visitor(project, "administrator").upload(
        f"<b data-evil>{NAME}.csv", sheet
    )
    forms_lead_to = [upload, f"/compare?run={base}&run={run}", f"/jobs/{failing.id}/progress"]
    forms_lead_to += [f"/jobs/{failing.id}/trial", f"/media/{pictures.file_name(pictures.RED)}"]
    typed = [f"/runs?label={quote(EVIL)}", f"/issues?search={quote(EVIL)}", f"/runs/{quote(URL)}"]
    starts = [home + one for one in ("", f"/runs/{run}", tried, *forms_lead_to, *typed)]
    found = list(crawl(project.client("administrator"), site.location, *starts, most=5))
    return project, run, found


def test_every_page_is_reached_and_holds_it_only_as_text(site, hostile):
    *_, found = hostile
    missed = set(routes(site.location, "GET")) - {route for route, *_ in found}
    assert {one for one in missed - NO_PAGES - OF_NO_PROJECT if "/online/" not in one} == set()
    refused = [(address, reply.status_code) for _, address, reply, _ in found if reply.is_error]
    assert [one for one in refused if not one[0].endswith(quote(URL))] == []
    showing = set()
    for route, address, reply, page in (one for one in found if one[3]):
        policy = reply.headers["content-security-policy"]
        assert "default-src" in policy and "unsafe" not in policy, address
        for tag, attributes in page.elements:
            assert tag not in ("iframe", "object", "embed", "style", "base"), address
            assert not [one for one in attributes if re.match("on|style|hx-on|data-evil", one)]
            if tag in ("script", "img"):
                assert re.match(r"/static/|/p/\w+/media/", attributes["src"]), address
        for target in page.values("href", "src", "action", "formaction", "hx-get", "hx-post"):
            assert re.match(r"#|/(?!/|evil)", target), (address, target)
        if "evil" in page.text:
            showing.add(route)
    assert len(showing) >= 35


def test_in_a_browser_nothing_runs_and_nothing_scrolls_sideways(site, chromium, hostile):
    project, _, found = hostile
    whole = [one for one in found if one[3] and ("html", {"lang": "en"}) in one[3].elements]
    whole.sort(key=lambda one: one[3].text.count("W") + "".join(one[3].values("value")).count("W"))
    most_hostile = {route: address for route, address, *_ in whole}
    wide = []
    with visiting(chromium, site, project.token("administrator")) as page:
        page.add_init_script("window.evil = () => console.error('It ran.')")
        page.on("request", lambda sent: sent.url.endswith("/evil") and wide.append(sent.url))
        page.emulate_media(color_scheme="dark")
        for (route, address), turn in zip(most_hostile.items(), itertools.cycle(range(6))):
            page.goto(site.url + address)
            page.evaluate(
                "document.querySelectorAll('details:not(.menu)').forEach(d => d.open = true)"
            )
            for width in (390, 1024):
                page.set_viewport_size({"width": width, "height": 768})
                if page.evaluate("document.documentElement.scrollWidth") > width:
                    wide.append(f"{route} at {width}")
            if route.endswith(("{run}", "{run}/compare", "{run}/case")) or not turn:
                assert_accessible(page)
    assert not wide, "\n".join(wide)


@pytest.mark.needs("bwrap")
def test_a_report_file_of_a_skill_cannot_run_as_the_site(site, chromium, tmp_path):
    (skill := tmp_path / "check").mkdir()
    (skill / "SKILL.md").write_text(SKILL)
    (skill / "run.py").write_text(WRITING)
    project, evaluator = site.project(), {"type": "skill", "skill": str(skill), "repeats": 1}
    run = curation_pages.run(project, ["a"], [evaluator]).id
    files, client = f"{project.url}/runs/{run}/files", project.client("viewer")
    names = project.workspace.results.files(run)
    assert len(names) == len(FILES)
    with visiting(chromium, site, project.token("viewer")) as page:
        for name in names:
            page.goto(f"{files}?name={quote(name)}")
            assert SCRIPT in page.locator("main").inner_text() and "evil" not in page.title()[:4]
            assert page.locator("main :is(script, img, a[href^=javascript])").count() == 0
            address = f"{files}/download?name={quote(name)}"
            with page.expect_download() as saved:
                page.evaluate("address => { location.href = address }", address)
            assert SCRIPT in saved.value.path().read_text()
            headers = client.get(address).headers
            assert headers["content-type"].startswith("text/plain")
            assert headers["x-content-type-options"] == "nosniff"
            assert "sandbox" in headers["content-security-policy"]


def test_the_page_to_download_holds_it_only_as_text(hostile):
    project, run, _ = hostile
    whole = project.client("viewer").get(f"{project.url}/runs/{run}/download/html")
    assert whole.headers["content-disposition"].startswith("attachment")
    assert Parsed(whole.text).values("data-evil", "onerror") == []


def test_no_action_is_done_without_the_token_of_its_page(site):
    client = signed_in(site, new_user(site, PASSWORD, admin=True))
    another = csrf(site.client(), "/login")
    actions = routes(site.location, "POST")
    assert len(actions) > 70
    for route in actions:
        address = re.sub(r"\{\w+}", "1", route.replace("{project}", "default"))
        for fields in ({"name": "x"}, {"_csrf": another}):
            reply = client.post(address, data=fields)
            assert (reply.status_code, "another site" in reply.text) == (403, True), route
