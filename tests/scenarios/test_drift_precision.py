"""Pages that are right, though a first look at the source says otherwise."""

import pytest

from steelyard.scenarios.knowledge_base.drift import SourceIndex, check_page

SOURCES = {
    "package.json": '{"name": "jobs"}',
    "lib/early.js": """
        const duplex = () => null;
        const drainAll = () => null;
        export const failEarly = job => Object.assign(job, {duplex, drainAll});
    """,
    "index.d.ts": """
        export type Job = Base & ({ duplex(duplexOptions?: object): Duplex });
        export type Pipable = {
          pipe(file: string, options?: object): Job;
          pipe(destination: Job, options?: object): Job;
          abort(reason: string): void;
        };
    """,
    "a/queue.ts": "export class Queue { push(item: string) {} }",
    "b/queue.ts": "export class Queue { push(task: object, delay: number) {} }",
    "lib/mode.js": """
        export class Mode {
          onDrag() {}
          onDraw() { throw new Error("Override me"); }
          onStop() { this.stopped = true; }
        }
    """,
    "go.mod": "module example.com/stores",
    "fastdb/store.go": """
        package fastdb
        import "example.org/fastdb-client-go/v8"
        func Connect(host fastdb.Host) {}
    """,
    "plain/store.go": 'package plain\nimport "example.org/other"\nfunc Attach(to other.Host) {}',
    "lab/__init__.py": "def weigh(well): ...",
}
IMPORT = "\n\n```python\nfrom lab.robots import Robot\n```\n"


@pytest.fixture(scope="module")
def titles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for name, text in SOURCES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    index = SourceIndex({"": folder})
    return lambda page: [issue.title for issue in check_page(index, "a.md", page).issues]


@pytest.mark.parametrize(
    "page",
    [
        "### job.duplex(duplexOptions?)",
        "### job.drainAll(limit)",
        "### pipable.pipe(secondJob, pipeOptions?)",
        "### Queue.push(item)",
        "### Mode.onDrag(state, event)",
        "### Mode.onDraw(state)",
        '```go\nfastdb.Connect(fastdb.NewHost("here"))\n```',
        "### Queue.push(task, delay)",
        f"## Robots (Future){IMPORT}",
        f"## Future enhancements\n\n### Robots{IMPORT}",
        f"## Robots: coming soon{IMPORT}",
        f"This is not yet implemented:{IMPORT}",
        f"Create a file `lab/robots.py`, and import it:{IMPORT}",
        f"```python\n# robots.py\nclass Robot: ...\n```{IMPORT}",
        "Save it as `robots.py`.\n\n```python\nfrom lab import robots\n```",
    ],
)
def test_a_right_page_has_no_issue(titles, page):
    assert titles(page) == []


@pytest.mark.parametrize(
    ("page", "word"),
    [
        ("### job.duplex(duplexOptions?, encoding?)", "encoding"),
        ("### Mode.onStop(state)", "state"),
        ('```go\nplain.Attach(plain.NewHost("here"))\n```', "NewHost"),
        ("```go\nfastdb.Connect(one, two)\n```", "arguments"),
        ("### Pipable.abort(signal)", "signal"),
        ("### Queue.push(task, delay, retries)", "retries"),
        (f"## Waiting for a Future{IMPORT}", "lab.robots"),
        (f"Create a file `scales.py`:{IMPORT}", "lab.robots"),
    ],
)
def test_drift_beside_it_is_still_found(titles, page, word):
    (title,) = titles(page)
    assert word in title
