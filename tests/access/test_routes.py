"""Every route by every role. A route that is not in tests/support/routes.txt fails.

Each is sent plausible arguments, since a malformed request is refused before any role is checked.
A new argument's value goes in `values`. Markers are planted in a release set, in another project,
and in webhooks' secrets.
"""

import base64
import io
import json
import re

import pytest
from least_roles import TABLE
from pictures import RED, file_name
from visiting import holding

from steelyard import Actor, Issue, Score, Workspace
from steelyard.remote import routes
from steelyard.remote.shapes import shape
from steelyard.server.app import create
from tests.server.test_rest import experiment, rows

ROLES = ("viewer", "reviewer", "editor", "admin", "administrator")
HELD, FOREIGN, SECRET = "zebraheldout", "otterelsewhere", "lynxsecretlynxsecret"
LABELS = b"id,label\nc0,pass\nc1,fail\n"
USE_CASES = {(route.method, f"/api{route.path}"): route for route in routes.ROUTES}
OF_A_PROJECT = ("/api/audit", "/api/functions", "/api/questions", "/api/jobs/{job}/events")
"""Beside the use cases, and the routes whose path names a project."""


def finding(case, output):
    issue = Issue(f"Untidy: {case.input}", "minor", "style")
    return Score(True, str(case.input), issues=[issue], files={"seen.txt": str(case.input)})


def plant(project, marker, use):
    """A dataset, runs of it and all that follows from them. Returns values for arguments."""
    own, name = project.workspace, f"{use}-{len(marker)}"
    cases = [
        row | {"id": row["id"] + marker, "input": f"{marker} {row['id']}", "critical": True}
        for row in rows(4, wrong=[1])
    ]
    cases = [row | {"output": row["output"] + marker, "expected": f"yes{marker}"} for row in cases]
    own.datasets.import_(cases[:3], name, use=use, note=marker)
    own.datasets.import_(cases, name)
    own.groups.add(name, name)
    given = experiment(name, name=name)
    evaluators = ["equals", {"type": "python", "function": finding, "required": False}]
    old = own.evaluate(given, evaluators=evaluators, label=name)
    run = own.evaluate(given, evaluators=evaluators, baseline=old)
    issue = own.issues.find(run)[0].id
    own.library.save("experiment", name, given)
    item = own.reviews.add(run, f"c1{marker}", evaluator="equals").id
    settled = own.reviews.add(run, f"c0{marker}", evaluator="equals").id
    own.reviews.submit(settled, "fail", reason=f"Wrong: {marker}")
    own.transfers.fetch(old, archive := io.BytesIO())
    hook = {"type": "webhook", "url": f"{project.site.url}/{SECRET}", "secret": SECRET}
    own.pushes.add(name, hook)
    own.pushes.test(name)
    own.triggers.webhook(name, name, secret=SECRET)
    job = own.jobs.submit(given).id
    return {
        **dict.fromkeys(("name", "reference", "dataset", "old", "group", "golden", "into"), name),
        **dict.fromkeys(("run", "candidate"), run.id),
        **dict.fromkeys(("experiment", "spec"), given),
        # A guess at an id that is nearly right must not be answered with the right one.
        **dict.fromkeys(("id", "case"), f"c1{marker[:-1]}"),
        "baseline": old.id,
        "runs": [old.id, run.id],
        "item": item,
        "job": job,
        "issue": issue,
        "ids": [issue],
        "archive": archive.getvalue(),
    }


def values(site, project):
    """Every address is the test's own server."""
    # A rename to "-" is refused after the role is checked, and so leaves the other routes' names.
    words = """
        reason=why note=why owner=spare scenario=support text=some user=spare kind=experiment
        what=decide format=html filename=cases.csv file_path=steelyard.css path=x role=viewer
        verdict=pass do=accept expected=yes to=- label=main
    """
    return dict(word.split("=") for word in words.split()) | {
        "project": project.name,
        "source": rows(),
        "labels": [{"id": "c0", "label": "pass"}],
        "content": base64.b64encode(LABELS).decode(),
        **{name: {} for name in ("options", "policy", "changes", "rule")},
        "file": file_name(RED),
        "good": True,
        "days": 30,
        "size": 2,
        "cron": "0 3 1 1 *",
        "evaluator": {"type": "equals"},
        "example": {"input": 1, "expected": 1, "output": 1},
        "repository": f"{site.url}/repository.git",
        "sender": {"type": "webhook", "url": f"{site.url}/health"},
        "address": site.url.replace("127.0.0.1", "localhost"),
    }


SPECIAL = {
    "POST /api/jobs": {"name": "insights.trend"},
    "POST /api/candidates/acceptances": {"ids": [1]},
    "POST /api/candidates/rejections": {"ids": [1]},
    "POST /api/deliveries/{id}/retry": {"id": "1"},
    "POST /api/connections": {"json": {"name": "incomplete"}},
    "POST /api/tokens": {"json": {"name": "mine"}},
    "POST /api/users": {"json": {"name": "another"}},
    "PATCH /api/users/{user}": {"json": {"disabled": False}},
    "POST /api/projects": {"json": {"name": "another"}},
    "PUT /api/projects/{project}/members/{user}": {"json": {"role": "viewer"}},
    "GET /p/{project}/datasets/{name}/diff": {"query": {"old": 1, "new": 2}},
    "POST /p/{project}/datasets/{name}/settings": {
        "owner": Actor.local().name,
        "purpose": "regression",
        "use": "development",
        "scenario": "",
    },
    "POST /p/{project}/datasets/-/upload": {"upload": "file"},
    "POST /p/{project}/calibration/{run}": {"upload": "labels"},
    "POST /p/{project}/calibration/{run}/measure": {"query": {"what": "queue"}},
    "POST /p/{project}/issues": {"ids": "abcdef"},
    "POST /p/{project}/settings/deliveries/{id}": {"id": "1"},
    **{f"{way} /p/{{project}}/library/{{kind}}/new": {"kind": "policy"} for way in ("GET", "POST")},
    "GET /p/{project}/proposals/{kind}/{id}": {"kind": "class"},
    "POST /p/{project}/proposals/{kind}/{id}": {"kind": "class", "do": "reject"},
}
"""Where an argument's name means something else; or a `query`, an `upload`, a whole `json`."""


def request(client, method, path, given):
    given = given | SPECIAL.get(f"{method} {path}", {})
    if named := re.search(r"/(job|issue)s/{id}", path):
        given["id"] = given[named[1]]
    address = re.sub(r"{(\w+)}", lambda hole: str(given[hole[1]]), path)
    texts = {name: value for name, value in given.items() if isinstance(value, str | int)}
    query = {"project": given["project"]} if path.startswith("/api/") else {}
    if not (route := USE_CASES.get((method, path))):
        if path.endswith("/events"):  # it goes on until the job ends
            with client.stream(method, address, params=query) as response:
                return response.status_code, next(response.iter_text())
        if not path.startswith("/api/") or (method, path) == ("DELETE", "/api/addresses"):
            keys = ("address",) if path.startswith("/api/") else ("id", "run", "name")
            query |= {key: texts[key] for key in keys}
        sent = {"params": query | given.get("query", {})}
        changing = method not in ("GET", "DELETE")
        if changing and path.startswith("/api/"):
            function = {"name": f"f{id(client)}", "version": "1"}  # a name is its first user's
            bodies = {"/api/functions": function, "/api/questions": {"function": function}}
            sent["json"] = given.get("json") or bodies.get(path) or {"address": given["address"]}
        elif "upload" in given:
            sent["files"] = {given["upload"]: ("labels.csv", LABELS)}
        elif changing:
            sent["data"] = texts | {"spec": json.dumps(given["spec"])}
    else:
        form = shape(route)
        wanted = {
            name: given[name]
            for name, one in form.use_case.parameters.items()
            if one.type and name not in route.in_path.values()
            if one.required or (name in ("run", "experiment") and method == "POST")
        }
        by_name = route.name.startswith("triggers") or method == "GET"
        if ("experiment" in wanted and by_name) or "{case}" in path:
            wanted["experiment"] = given["name"]
        sent = {"params": query, "json": wanted} if route.has_body else {"params": query | wanted}
        if form.source and not form.takes_cases:
            sent = {"params": query | wanted, "content": given["archive"]}
    response = client.request(method, address, **sent)
    return response.status_code, f"{response.headers} {response.text}"


@pytest.fixture(scope="module")
def world(site):
    ours, theirs = site.project(), site.project()
    site.team.accounts.create("spare")
    clients = {role: ours.client(role) for role in ROLES}
    clients |= {"anonymous": site.client(), "outsider": site.client("outsider")}
    site.team.projects.grant(theirs.name, "outsider", "admin")
    site.team.addresses.allow(site.url)
    common = values(site, ours)
    planted = {
        "open": plant(ours, "", "development"),
        "held": plant(ours, HELD, "release"),
        "foreign": plant(theirs, FOREIGN, "development"),
    }
    return clients, {name: common | own for name, own in planted.items()}, theirs


def test_every_route_is_listed(site):
    served = {
        (method, route.path_format)
        for route in create(site.location).routes
        for method in route.methods - {"HEAD", "OPTIONS"}
    }
    assert sorted(served - TABLE.keys()) == [], "add these to tests/support/routes.txt"
    assert sorted(TABLE.keys() - served) == [], "these are no longer served"


def test_the_markers_would_be_seen(world):
    clients, given, theirs = world
    for path in ("/api/runs/{run}/export", "/p/{project}/runs/{run}/cases"):
        assert HELD in request(clients["admin"], "GET", path, given["held"])[1]
        own = given["foreign"] | {"project": theirs.name}
        assert FOREIGN in request(clients["outsider"], "GET", path, own)[1]


def test_a_runs_name_is_never_a_path_even_for_an_administrator(site, tmp_path):
    there, project = Workspace(tmp_path / "there"), site.project()
    there.save(run := there.evaluate(experiment()), saved := str(tmp_path / "saved.run"))
    client = project.client("administrator")
    for path in ("/api/runs/-", "/api/issues", f"{project.url}/issues"):
        assert client.get(path, params={"run": saved}).status_code == 404
    submitted = {"experiment": experiment(), "baseline": saved}
    assert client.post("/api/runs", json=submitted).status_code == 404
    assert project.workspace.runs() == []
    assert project.workspace.get(saved).id == run.id


def faults(world, method, path, least):
    clients, given, _ = world
    in_project = "{project}" in path or (method, path) in USE_CASES or path in OF_A_PROJECT

    def ask(who, about="open"):
        status, text = request(clients[who], method, path, given[about])
        hidden = (FOREIGN, SECRET) if who in ROLES[3:] else (FOREIGN, SECRET, HELD)
        if status >= 500 or any(marker in text for marker in hidden):
            found.append(f"{who} got {status} about the {about} data: {text[-200:]}")
        return 401 if "'location': '/login" in text else status

    def expect(who, refusals):
        status = ask(who)
        if status not in refusals if refusals else status in (401, 403):
            found.append(f"{who} got {status}")

    found = []
    if least == "anyone":
        ask("anonymous"), ask("outsider", "held")
        return found
    expect("anonymous", (401,))
    expect("outsider", (404,) if in_project else () if least == "viewer" else (403,))
    for role in ROLES if least in ROLES[3:] else ROLES[:4]:
        expect(role, (403,) if ROLES.index(role) < ROLES.index(least) else ())
    if in_project:
        ask("editor", "held")  # who may do the most, and yet not see it
        if re.search(r"{(?!project)", path):
            ask("admin", "foreign")
    return found


@pytest.mark.parametrize("cap", ROLES[:4])
@pytest.mark.parametrize("everywhere", [True, False], ids=["all projects", "one project"])
def test_a_server_admins_token_gets_what_the_table_says_of_its_cap(site, world, cap, everywhere):
    given, rank = world[1]["open"], ROLES.index(cap)
    made = site.team.tokens.create(
        "administrator", cap, None if everywhere else given["project"], cap
    )
    client = holding(site, made.secret)
    above = [route for route, least in TABLE.items() if least in ROLES[rank + 1 :]]
    assert [route for route in above if request(client, *route, given)[0] != 403] == []
    own = [route for route, least in TABLE.items() if least == cap and "/p/" in route[1]]
    assert [route for route in own[:3] if request(client, *route, given)[0] in (401, 403)] == []
    elsewhere = client.get("/api/runs", params={"project": world[2].name})
    assert elsewhere.status_code == (200 if everywhere else 404)


@pytest.mark.parametrize("reading", [True, False], ids=["reading", "changing"])
def test_each_role_gets_what_the_table_says_and_no_marker(world, reading):
    # A draw comes last, since a reviewer is then refused whatever would show its verdicts.
    ordered = sorted(TABLE.items(), key=lambda row: row[0][1].endswith(("/sample", "/measure")))
    found = {
        f"{method} {path}": faults(world, method, path, least)
        for (method, path), least in ordered
        if (method == "GET") == reading
    }
    assert {route: wrong for route, wrong in found.items() if wrong} == {}
