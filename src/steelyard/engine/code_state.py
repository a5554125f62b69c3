"""Hashes of the code and prompts near an experiment, so that resuming and the cache see edits.

A target's version covers its spec, its own file and what git tracks. An application also imports
helpers and reads prompts, with or without git.
"""

import os
import re
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import islice
from pathlib import Path

from steelyard.analysis.wording import listed
from steelyard.core.records import Manifest
from steelyard.core.values import as_text, digest
from steelyard.spec.origin import Origin
from steelyard.store.db.database import Database
from steelyard.store.runs import file_hashes
from steelyard.store.runs.file_hashes import Hashes
from steelyard.store.runs.runs import RunInfo

MOST_ENTRIES, MOST_BYTES, LARGEST_FILE = 5000, 16 << 20, 1 << 20
"""Nearer files come first, and files beyond these limits are ignored."""
_CODE = (
    *(".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".go", ".rs", ".java", ".kt", ".scala"),
    *(".rb", ".php", ".cs", ".swift", ".c", ".h", ".cc", ".cpp", ".lua", ".pl", ".r", ".sh"),
    *(".sql", ".baml"),
)
_TEXT = (
    *(".txt", ".md", ".prompt", ".prompty", ".j2", ".jinja", ".jinja2", ".tmpl", ".mustache"),
    *(".hbs", ".xml", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg"),
)
_TABLES = (".csv", ".tsv", ".jsonl")
_NOT_OWN = frozenset(("node_modules", "__pycache__", "site-packages"))


def record(db: Database, info: RunInfo, manifest: Manifest, origin: Origin) -> None:
    """Store the hashes for a new run, unless its spec fully defines its target and evaluators."""
    calls_code = not manifest.target.recorded and manifest.target.type != "chat"
    if not (calls_code or any(rule.type == "python" for rule in manifest.evaluators)):
        return
    files = _contents(origin, _CODE + _TEXT + _TABLES)
    file_hashes.put(db, info, {name: (len(text), _hash(text)) for name, text in files.items()})


def of_target(manifest: Manifest, origin: Origin) -> str:
    """A hash of what the target may read: the code in its repository, and the texts it names.

    It leaves out an evaluator's file that nothing else names, and a `file://` option, which is in
    the version of the one variant that has it.
    """
    around = (origin.folder.resolve(), *origin.folder.resolve().parents)
    repository = [one for one in around if (one / ".git").exists()][:1]
    files = _contents(origin, _CODE + _TEXT, repository)
    spec = as_text([manifest.experiment.get(key) for key in ("target", "scenario")])
    target = re.sub(r'"file://[^"]*"', "", spec).encode()
    judging = as_text(manifest.experiment.get("evaluators"))
    code = {name: text for name, text in files.items() if _is_code(name)}
    for name in [name for name in code if Path(name).name in judging]:
        others = (target, *(text for other, text in code.items() if other != name))
        if not any(os.fsencode(Path(name).stem) in text for text in others):
            del code[name]
    naming = b"\n".join((target, *code.values()))
    texts = [name for name in files if not _is_code(name)]
    named = {word for word in {w for name in texts for w in _mentions(name)} if word in naming}
    read = [*code, *(name for name in texts if named.intersection(_mentions(name)))]
    return digest([(name, _hash(files[name])) for name in sorted(read)])


def _contents(
    origin: Origin, suffixes: Sequence[str], further: Sequence[Path] = ()
) -> dict[str, bytes]:
    folder, cwd = origin.folder.resolve(), Path.cwd()
    roots = dict.fromkeys([folder, *([cwd] if cwd in folder.parents else []), *further])
    # Skip the file that starts a run: it holds settings, such as a budget that must be raised.
    own = {folder / Path(origin.name).name, Path(sys.argv[0]).resolve()}
    found, room = {}, MOST_BYTES
    for path, size in _files(list(roots)):
        wanted = path.suffix.lower() in suffixes
        if wanted and 0 < size <= min(room, LARGEST_FILE) and path not in own:
            room -= size
            if content := _read(path):
                found[os.path.relpath(path, folder)] = content
    return found


def forget_written(db: Database, info: RunInfo) -> None:
    """When a run stops, drop the text files that changed during it: they are logs or state."""
    if info.folder and (known := file_hashes.get(db, info)):
        edited = {name for name in _edited(Path(info.folder), known) if not _is_code(name)}
        kept = {name: found for name, found in known.items() if name not in edited}
        file_hashes.put(db, info, kept)


def changes(db: Database, info: RunInfo, manifest: Manifest, folder: Path) -> list[str]:
    """The edited files, on resuming. A text file counts only if the code or the target names it."""
    known = file_hashes.get(db, info)
    edited = list(_edited(folder, known))
    texts = [name for name in edited if not _is_code(name) and (folder / name).exists()]
    if info.brief is None:  # it was killed, so its log files were never dropped
        texts = [n for n in texts if _hash(_read(folder / n)[: known[n][0]]) != known[n][1]]
    if texts:
        code = [_read(folder / name) for name in known if _is_code(name)]
        code.append(as_text(manifest.experiment.get("target")).encode())
        texts = [n for n in texts if any(word in one for word in _mentions(n) for one in code)]
    names = [name for name in edited if _is_code(name)] + texts
    return [listed(sorted(names))] if names else []


def _edited(folder: Path, known: Hashes) -> Iterator[str]:
    return (name for name, (_, hash) in known.items() if _hash(_read(folder / name)) != hash)


def _mentions(name: str) -> list[bytes]:
    """What code would call the file: its name, or its folder as a string or a path prefix."""
    path, around = Path(name), Path(name).parent.name
    folders = [f"{around}{end}" for end in "/\"'"] if around not in ("", "..") else []
    return [os.fsencode(word) for word in (path.name, *folders)]


def _files(roots: list[Path]) -> Iterator[tuple[Path, int]]:
    """Breadth first, without hidden folders, tests or installed packages."""
    left = MOST_ENTRIES
    for number, root in enumerate(roots):
        waiting = deque([root])
        while waiting and left > 0:
            try:
                with os.scandir(waiting.popleft()) as listing:
                    entries = sorted(islice(listing, left), key=lambda entry: entry.name)
                left -= len(entries)
                if any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries):
                    continue
                for entry in entries:
                    path, name = Path(entry.path), entry.name
                    if (
                        name.startswith((".", "test_"))
                        or name in _NOT_OWN
                        or not name.isprintable()
                    ):
                        continue
                    if entry.is_dir(follow_symlinks=False) and path not in roots[:number]:
                        waiting.append(path)
                    elif entry.is_file():
                        yield path, entry.stat().st_size
            except OSError:  # not ours to read, or gone meanwhile
                continue


def _is_code(name: str) -> bool:
    return Path(name).suffix.lower() in _CODE


def _read(path: Path) -> bytes:
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(LARGEST_FILE + 1)
    except OSError:
        return b""


def _hash(content: bytes) -> str:
    return sha256(content).hexdigest()[:12]
