"""Report files in a folder, and in a real S3-compatible server."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack, suppress

import httpx
import obstore
import pytest
from aged_runs import noted, prune, run
from programs import program
from servers import Response, serve
from serving import until

from steelyard import Workspace
from steelyard.core.errors import StoreError
from steelyard.store.db import objects
from steelyard.store.runs import attachments

KEY, SECRET = "tests", "made-up-for-these-tests"
NOTES = [("c0/noted/note.md", "Note on yes"), ("c1/noted/note.md", "Note on no")]


def free_ports(count):
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    """The address of SeaweedFS, which has the bucket `reports`."""
    folder = tmp_path_factory.mktemp("weed")
    keys = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": KEY, "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{a}.port{b}" for a in ("s3", "master", "volume", "filer") for b in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = {
        **ports,
        **dict.fromkeys(["ip", "ip.bind", "s3.ip.bind"], "127.0.0.1"),
        **{f"{one}.localSocket": f"{one}.sock" for one in ("s3", "filer")},
        "dir": ".",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 16,
        "s3": "true",
        "s3.config": "s3.json",
        "s3.port.iceberg": 0,
    }
    command = [program("weed"), "server", *(f"-{name}={value}" for name, value in options.items())]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def ready():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(httpx.TransportError):
            client.get(f"http://127.0.0.1:{ports['s3.port']}")
            first = f"http://127.0.0.1:{ports['filer.port']}/buckets/reports/first"
            return client.put(first, content=b"makes the bucket").is_success

    try:
        with httpx.Client(trust_env=False, verify=False) as client:
            until(ready)
        yield f"http://127.0.0.1:{ports['s3.port']}"
    finally:
        server.kill()
        server.wait()


def use_bucket(monkeypatch, address):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", address)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("STEELYARD_FILES", f"s3://reports/{os.urandom(4).hex()}")


@pytest.fixture(params=["folder", "s3"])
def store(request, project, monkeypatch):
    if request.param == "s3":
        use_bucket(monkeypatch, request.getfixturevalue("seaweed"))
    else:
        monkeypatch.setenv("STEELYARD_FILES", str(project.folder / "files"))
    return objects._open(os.environ["STEELYARD_FILES"])


def paths(store):
    return sorted(one["path"] for one in obstore.list(store).collect())


def counts(workspace):
    with workspace.location.connect() as db:
        return attachments.count_files(db)


def test_files_are_kept_once_by_content_and_apart_by_project(store):
    workspace, other = Workspace(), Workspace(project="other")
    made = [run(one, "+-", evaluators=[noted]) for one in (workspace, workspace, other)]
    assert [list(one.files()) for one in made] == [NOTES] * 3
    assert counts(workspace) == (4, 4)
    assert [path.split("/")[0] for path in paths(store)] == ["default"] * 2 + ["other"] * 2


def test_a_missing_or_altered_object_is_a_clear_error(project, store):
    made = run(Workspace(), "+", evaluators=[noted])
    (path,) = paths(store)
    obstore.put(store, path, b"All is well")
    with pytest.raises(StoreError, match=r'"c0/noted/note\.md" .* has been altered'):
        list(made.files())
    obstore.delete(store, path)
    result = project.cli("files", made.id)
    assert result.code == 4 and "is missing" in result.err
    assert project.cli("backup", "all.backup").code == 4
    assert not list(project.folder.glob("*backup*"))
    assert project.cli("backup", "all.backup", "--skip-file-store").code == 0


def test_retention_deletes_only_the_objects_that_no_other_run_has(store):
    workspace = Workspace()
    kept, old = (run(workspace, pattern, evaluators=[noted]) for pattern in ("+", "+-"))
    assert prune(workspace) == {old.id}
    assert len(paths(store)) == 1 and list(kept.files()) == NOTES[:1]


def test_a_backup_holds_the_files_themselves(project, store, monkeypatch):
    made = run(Workspace(), "+-", evaluators=[noted])
    assert project.cli("backup", "all.backup").code == 0
    for name in ("STEELYARD_FILES", "STEELYARD_DATABASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("STEELYARD_HOME", "copy")
    assert project.cli("restore", "all.backup").code == 0
    assert list(Workspace().get(made.id).files()) == NOTES


@pytest.mark.parametrize("fault", ["down", "wrong key"])
def test_a_store_that_fails_loses_nothing(project, either_database, seaweed, monkeypatch, fault):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        down = f"http://127.0.0.1:{closed.getsockname()[1]}"
        use_bucket(monkeypatch, down if fault == "down" else seaweed)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-right-one")
        made = run(workspace := Workspace(), "+-", evaluators=[noted])
        assert (made.decision, list(made.files()), counts(workspace)) == ("BLOCK", NOTES, (2, 0))
        result = project.cli("retention", "prune")
        assert "file store" in result.err and "not-the-right-one" not in result.err
    use_bucket(monkeypatch, seaweed)
    workspace.upkeep.prune()
    assert (list(made.files()), counts(workspace)) == (NOTES, (2, 2))
    monkeypatch.delenv("STEELYARD_FILES")
    with pytest.raises(StoreError, match="Set STEELYARD_FILES"):
        list(made.files())


def test_a_server_needs_only_the_plainest_requests(monkeypatch):
    with serve(lambda _: Response("", headers={"ETag": '"1"'})) as server:
        use_bucket(monkeypatch, server.url.replace("http:", "https:"))
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", server.url)
        store = objects.Objects("default")
        store.delete(store.put(b"note"))
    put, delete = server.requests
    assert (put.method, delete.method, delete.path) == ("PUT", "DELETE", put.path)
    assert put.path.startswith("/reports/")
