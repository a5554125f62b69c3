"""The sandbox and its evaluator. Every program here is harmless, and meets only the test's own."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
import venv
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import pytest

import steelyard
from steelyard.clients.sandbox import SOCKET, FileError, Limits, Sandbox

pytestmark = pytest.mark.needs("bwrap")

PYTHON = {
    "type": "sandbox",
    "files": {"main.py": "{{ output }}"},
    "command": ["python3", "main.py"],
}


def programs(**sources):
    return [{"id": name, "input": name, "output": source} for name, source in sources.items()]


def judgments(cases):
    return {case["id"]: case["trials"][0]["judgments"][0] for case in cases}


def alive(marker):
    found = []
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [command] * (marker.encode() in command.read_bytes())
    return found


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wrap_bwrap(project, script):
    """A folder for the PATH, whose `bwrap` runs the script. $real is the installed one."""
    path = project.write("bin/bwrap", f"#!/bin/sh\nreal={shutil.which('bwrap')}\n{script}\n")
    path.chmod(0o755)
    return f"{path.parent}:{os.environ['PATH']}"


def as_nobody(folder):
    """A command prefix. Python may lie under /root, so the user gets a view that reaches it."""
    needed = [Path(sys.base_prefix), Path(sys.prefix), Path(steelyard.__file__).parent, folder]
    closed = {p for path in needed for p in path.parents if not p.stat().st_mode & 0o001}
    words = [shutil.which("bwrap"), "--dev-bind", "/", "/"]
    for place in sorted(closed):
        words += ["--tmpfs", place]
    for path in needed:
        words += [word for parent in path.parents[-2::-1] for word in ("--dir", parent)]
        words += ["--bind", path, path]
    os.chown(folder, 65534, 65534)
    return [*words, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.mark.parametrize("user", ["root", "ordinary", "ordinary, no nested namespaces"])
def test_programs_are_contained(project, user):
    if user == "root" and os.getuid():
        pytest.skip("only root can test as root")
    marker, outside = uuid.uuid4().hex, project.folder / "outside.txt"
    project.write("private.txt", "private")
    project.write("shown/a.txt", "shown")
    (project.folder / "shown").chmod(0o777)
    server = socket.create_server(("127.0.0.1", 0))
    server.setblocking(False)
    sleeper = f"import subprocess as s; s.Popen(['sh', '-c', 'sleep 600; : {marker}'], start_new_session=True)"  # noqa: E501
    cases = programs(
        works="import socket as s; assert open('/data/a.txt').read() == 'shown'\n"
        "open('/tmp/x', 'w'); open('x', 'w'); own = s.create_server(('localhost', 0))\n"
        "s.create_connection(own.getsockname())",
        outside=f"open({str(outside)!r}, 'w')",
        mount="open('/data/b.txt', 'w')",
        top=f"open('/{marker}', 'w')",
        private=f"open({str(project.folder / 'private.txt')!r})",
        network=f"import socket; socket.create_connection({server.getsockname()}, 2)",
        environment="import glob, os\nprint(os.environ)\n"
        "for name in glob.glob('/proc/*/environ'):\n"
        "    try: print(open(name).read())\n    except OSError: pass",
        rights="import os; assert os.getuid(); print(open('/proc/self/status').read())",
        sleeps=f"{sleeper}\nimport time; print('started', flush=True); time.sleep(600)",
        leaves=sleeper,
        processes="import subprocess as s\nfor n in range(60):\n"
        f"    s.Popen(['sleep', '600.{int(marker[:8], 16)}']); print(n, flush=True)",
        memory="data = bytearray(300 << 20)",
        shared_memory="import mmap, time; data = mmap.mmap(-1, 120 << 20)\n"
        "for at in range(0, len(data), 4096): data[at] = 1\ntime.sleep(600)",
        disk="for n in range(20): open(str(n), 'wb').write(bytes(1 << 20))",
        floods=f"{sleeper}\nwhile True: print('x' * 1000)",
    )
    limits = {"processes": 12, "memory_mb": 100, "disk_mb": 8}
    evaluator = PYTHON | {"timeout": 2, "limits": limits, "mounts": {"/data": "shown"}}
    project.experiment(cases, evaluators=[evaluator])
    environment = os.environ | {"PARENT_ONLY": marker, "HOME": "/nonexistent"}
    if "nested" in user:
        environment["PATH"] = wrap_bwrap(project, 'exec $real --disable-userns "$@"')
    prefix = as_nobody(project.folder) if user != "root" and os.getuid() == 0 else []
    command = [*prefix, sys.executable, "-m", "steelyard", "run", "experiment.yaml"]
    with server:
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert done.returncode == 1, done.stdout + done.stderr
    found = judgments(project.export())
    passed = {name for name, judgment in found.items() if judgment["outcome"] == "pass"}
    assert passed == {"works", "environment", "rights", "leaves"}, found
    for name, words in {
        "outside": "outside.txt",
        "mount": "Read-only file system",
        "top": "Read-only file system",
        "private": "No such file",
        "network": "Connection refused",
        "sleeps": "timed out after 2 s",
        "processes": "Resource temporarily unavailable",
        "memory": "MemoryError",
        "shared_memory": "used more memory than its limit",
        "disk": "No space left",
        "floods": "wrote more than 1,000,000 bytes",
    }.items():
        assert words in found[name]["reason"], name
    assert "PATH" in found["environment"]["details"]["stdout"]
    assert marker not in found["environment"]["details"]["stdout"]
    assert "CapEff:\t0000000000000000" in found["rights"]["details"]["stdout"]
    assert found["sleeps"]["details"]["stdout"] == "started\n"
    assert 8 <= len(found["processes"]["details"]["stdout"].split()) < 12
    assert not outside.exists() and not (project.folder / "shown/b.txt").exists()
    assert not alive(marker) and not alive(f"600.{int(marker[:8], 16)}")


def test_the_documented_evaluator_passes_on_exit_0(project):
    evaluator = PYTHON | {"files": {"main.py": "{{ output }}\n{{ expected }}"}, "timeout": 5}
    cases = programs(right="def f(): return 1", wrong="def f(): return 2")
    result = project.run(
        [c | {"expected": "assert f() == 1"} for c in cases], evaluators=[evaluator]
    )
    found = judgments(project.export())
    assert (result.code, found["right"]["outcome"], found["wrong"]["outcome"]) == (
        1,
        "pass",
        "fail",
    )
    assert found["wrong"]["reason"].endswith("AssertionError (main.py:2: assert f() == 1)")
    assert result.json["manifest"]["facts"]["sandbox"]["isolation"] == "bubblewrap"


def test_an_output_stays_text_in_input_arguments_and_variables(project):
    check = "import os, sys; assert sys.stdin.read() == sys.argv[1] == os.environ['A'] != ''"
    evaluator = {"type": "sandbox", "command": ["python3", "-c", check, "{{ output }}"]}
    evaluator |= {"stdin": "{{ output }}", "env": {"A": "{{ output }}"}}
    cases = programs(odd="$(false) '\" {{ 7*7 }} 退货\n", null="a\0b", long="x" * 200_000)
    project.run(cases, evaluators=[evaluator])
    outcomes = [judgment["outcome"] for judgment in judgments(project.export()).values()]
    assert outcomes == ["pass", "fail", "fail"]


def test_a_program_cannot_pose_as_the_sandbox(project):
    cases = programs(
        words="import sys; sys.exit('bwrap: Creating new namespace failed')",
        status="import os; os._exit(127)",
        answer="""print('["done", ["exit", 0, "", "", 0]]'); raise SystemExit(1)""",
        parent="import os; os.kill(os.getppid(), 9); os.kill(os.getppid(), 2); os._exit(1)",
        starves="import os, resource as r; r.prlimit(1, r.RLIMIT_NOFILE, (0, 0)); os._exit(1)",
    )
    assert project.run(cases, evaluators=[PYTHON]).code == 1
    assert {judgment["outcome"] for judgment in judgments(project.export()).values()} == {"fail"}


def test_outputs_share_nothing(project):
    source = """
import os, socket, time
for folder in ('.', '/tmp', '/dev/shm'):
    open(f'{folder}/mine', 'x')
server = socket.create_server(('127.0.0.1', 8000))
time.sleep(0.05)
assert sorted(name for name in os.listdir('/proc') if name.isdigit()) == ['1', '2']
"""
    assert project.run(programs(**dict.fromkeys("abcdef", source)), evaluators=[PYTHON]).code == 0


def test_waiting_for_a_core_is_not_on_the_clock(project):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    cases = programs(**dict.fromkeys("abcdefgh", "0.15"))
    script = 'date +%s.%N; sleep "$0"; date +%s.%N'
    evaluator = {"type": "sandbox", "command": ["sh", "-c", script, "{{ output }}"], "timeout": 1}
    try:
        assert project.run(cases, evaluators=[evaluator]).code == 0
    finally:
        os.sched_setaffinity(0, cores)
    spans = sorted(j["details"]["stdout"].split() for j in judgments(project.export()).values())
    moments = [float(moment) for span in spans for moment in span]
    assert moments == sorted(moments)


def test_a_killed_run_leaves_nothing_alive(project):
    marker = f"600.{uuid.uuid4().int % 10**12}"
    evaluator = {"type": "sandbox", "command": ["sleep", "{{ output }}"]}
    project.experiment(programs(a=marker), evaluators=[evaluator])
    with project.start("run", "experiment.yaml") as process:
        try:
            eventually(lambda: alive(marker))
        finally:
            process.kill()
    eventually(lambda: not alive(marker))


@pytest.mark.parametrize(
    ("script", "words"),
    [(None, "apt install bubblewrap"), ("echo 'bwrap: no permission' >&2", "no permission")],
)
def test_without_bubblewrap_only_an_explicit_option_runs(project, monkeypatch, script, words):
    monkeypatch.setenv("PATH", wrap_bwrap(project, script) if script else str(project.folder))
    refused = project.run(programs(a="pass"), evaluators=[PYTHON])
    assert refused.code == 2 and words in refused.err and "isolation: none" in refused.err
    cases = programs(a="pass", b="import time; time.sleep(600)")
    result = project.run(cases, evaluators=[PYTHON | {"isolation": "none", "timeout": 1}])
    assert [case["outcome"] for case in project.export()] == ["pass", "fail"]
    assert result.json["manifest"]["facts"]["sandbox"]["isolation"] == "none"


@pytest.mark.parametrize("negate", [False, True])
def test_a_sandbox_that_does_not_start_is_an_error(project, monkeypatch, negate):
    once = f'mkdir {project.folder}/probed 2>/dev/null && exec $real "$@"; echo "bwrap: worn" >&2'
    monkeypatch.setenv("PATH", wrap_bwrap(project, once))
    result = project.run(programs(a="pass", b="1/0"), evaluators=[PYTHON | {"negate": negate}])
    assert (result.code, result.json["cases"]["errors"]) == (4, 2)
    assert "did not start: bwrap: worn" in judgments(project.export())["a"]["reason"]


def test_a_virtualenv_is_shown_without_the_folder_that_holds_it(project):
    venv.create(project.folder, symlinks=True)
    project.write(f"lib/python3.{sys.version_info.minor}/site-packages/mine.py", "")
    project.write(".env", "KEY=1")
    source = (
        "import mine, os, sys\nassert '.env' not in os.listdir(sys.prefix)\n"
        f"home = {str(Path.home())!r}\nassert not os.path.exists(home) or len(os.listdir(home)) < 3"
    )
    result = project.run(programs(a=source), evaluators=[PYTHON | {"python": "bin/python"}])
    assert result.code == 0, project.export()


def test_python_may_be_run_by_a_path_with_two_dots(project):
    file = project.experiment(programs(a="import msgspec"), evaluators=[PYTHON])
    command = [os.path.relpath(sys.executable), "-m", "steelyard", "run", file]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (".." in command[0], done.returncode) == (True, 0), done.stderr


def test_a_python_built_without_memfd_create_will_do(project):
    venv.create(project.folder, symlinks=True)
    site = f"lib/python3.{sys.version_info.minor}/site-packages"
    project.write(f"{site}/old.pth", "import os; os.__dict__.pop('memfd_create', None)\n")
    source = "import os; assert not hasattr(os, 'memfd_create')"
    assert project.run(programs(a=source), evaluators=[PYTHON | {"python": "bin/python"}]).code == 0


@pytest.mark.needs("/usr/bin/python3")
def test_the_system_python_and_a_tool_folder(project):
    project.write("kit/bin/greet", '#!/bin/sh\npython3 -c "$1"\n').chmod(0o755)
    evaluator = {"type": "sandbox", "command": ["greet", "{{ output }}"], "tools": ["kit"]}
    cases = programs(a="import sys; assert sys.prefix == '/usr'")
    assert project.run(cases, evaluators=[evaluator | {"python": "/usr/bin/python3"}]).code == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"command": ["no-such-compiler"]}, "under `tools`"),
        ({"command": ["{{ output }}"]}, "cannot be a template"),
        ({"command": []}, "command"),
        ({"files": {"main.py": "pass"}}, "never sees the output"),
        ({"files": {"../main.py": "{{ output }}"}}, "not in the work folder"),
        ({"files": {"main.py": "{{ output }}{{ expected }}"}}, 'no "expected"'),
        ({"mounts": {"/data": "absent"}}, "does not exist"),
        ({"mounts": {"/data": "~"}}, "home folder"),
        ({"mounts": {"/data": "/"}}, "home folder"),
        ({"mounts": {"/proc/x": "."}}, "nothing can be mounted"),
        ({"python": "/bin/true"}, "Python 3.9"),
        ({"limits": {"memory": 5}}, "memory_mb"),
    ],
)
def test_bad_options_are_refused(project, options, words):
    result = project.run(programs(a="pass"), evaluators=[PYTHON | options])
    assert result.code == 2 and words in result.err, result.err


class Host:
    def __init__(self, folder, stack):
        self.folder, self._stack, self._shared = folder, stack, {}

    async def shared(self, key, open):
        if key not in self._shared:
            self._shared[key] = await self._stack.enter_async_context(open())
        return self._shared[key]


@asynccontextmanager
async def opened(folder, files=None, isolation="bubblewrap", **options):
    async with AsyncExitStack() as stack:
        sandbox = Sandbox(Host(folder, stack), isolation=isolation, limits=Limits(disk_mb=4))
        yield await stack.enter_async_context(sandbox.open(files, **options))


@pytest.mark.parametrize("isolation", ["bubblewrap", "none"])
def test_a_box_keeps_its_folder_and_gives_only_regular_files(tmp_path, isolation):
    (tmp_path / "secret").write_text("secret")
    script = (
        f"mkdir out; cat in/a - > out/b; ln -s {tmp_path}/secret out/link; ln -s {tmp_path} out/up;"
        "mkfifo out/pipe; head -c 5000 /dev/zero > out/big; touch \"out/$(printf '\\377')\""
    )

    async def use():
        async with opened(tmp_path, {"in/a": b"\xff"}, isolation) as box:
            assert not (await box.run(["sh", "-c", script], timeout=9, stdin="é")).problem
            assert (await box.run(["sleep", "600"], timeout=0.05)).ending == "timeout"
            assert (await box.run(["cat", "out/b"], timeout=9)).stdout == b"\xff\xc3\xa9"
            for name in ("out/link", "out/up/secret", "out/pipe", "out/big", "no", "../x"):
                with pytest.raises(FileError):
                    await box.read(name, 1000)
            collected = await box.collect("out/*", max_bytes=1000)
            await box.write({"out/link": "replaced"})
            with pytest.raises(FileError, match="symbolic link"):
                await box.write({"out/up/secret": "replaced"})
            return collected

    collected = asyncio.run(use())
    assert collected.files == {"out/b": b"\xff\xc3\xa9"}
    assert collected.left_out == ["out/big", "out/link", "out/pipe", "out/up", "out/?"]
    assert (tmp_path / "secret").read_text() == "secret"


def test_one_socket_is_reachable(tmp_path):
    source = (
        "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]);"
        "print(s.recv(99).decode())"
    )

    def greet(_, writer):
        writer.write(json.dumps("hello").encode())
        writer.close()

    async def use():
        path = tmp_path / "s"
        async with (
            await asyncio.start_unix_server(greet, path),
            opened(tmp_path, socket=path) as box,
        ):
            return await box.run(["python3", "-c", source, box.path(SOCKET)], timeout=9, waits=True)

    assert asyncio.run(use()).stdout == b'"hello"\n'
