"""A run as one file, so that it can be the baseline where there is no workspace.

The file is gzipped JSON Lines: a header, then a line for each case with its evidence.
"""

import gzip
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from steelyard.core.errors import BadInput
from steelyard.core.records import Counted, Manifest, Settlement
from steelyard.store import evidence, runs, settlements
from steelyard.store.cases import BATCH_BYTES, Snapshot, all_heads, decode_case, encode
from steelyard.store.database import Database, Row
from steelyard.store.evidence import Arm

FORMAT = 1
LONGEST_LINE = 1 << 30

Rows = list[tuple[Arm, Annotated[int, Meta(ge=0, le=1_000_000)], Raw]]


class _Kind(Struct):
    steelyard: Literal["run"]
    format: int


class _Header(_Kind):
    id: Annotated[str, Meta(pattern="^[0-9a-f]{12}$")]
    experiment: str
    manifest: Manifest
    brief: runs.Brief
    report: Raw
    approvals: list[runs.Approval]
    settlements: list[Settlement] = []


class _Line(Struct):
    case: Raw
    outputs: Rows
    judgments: Rows


def save(db: Database, run: runs.StoredRun, file: IO[bytes]) -> None:
    info, report = run.info, runs.ending(db, run.info)[0]
    assert info.brief
    about = (info.id, info.experiment, run.manifest, info.brief, Raw(report))
    every = range(len(run.members))
    confirmed = {arm: set(evidence.positions_in(db, info, arm)) for arm in list(Arm)[1:]}
    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as packed:
        header = _Header("run", FORMAT, *about, runs.approvals(db, info), _settled(db, run))
        packed.write(encode(header) + b"\n")
        for main in evidence.read(db, run, Arm.MAIN, every):
            arms = [(Arm.MAIN, main)]
            for arm in (arm for arm in confirmed if main.position in confirmed[arm]):
                arms += [(arm, one) for one in evidence.read(db, run, arm, [main.position])]
            line = _Line(
                Raw(main.case),
                [(arm, n, Raw(body)) for arm, stored in arms for n, body in stored.outputs],
                [(arm, n, Raw(body)) for arm, stored in arms for n, body in stored.judgments],
            )
            packed.write(encode(line) + b"\n")


def restore(db: Database, path: Path, check_report: Callable[[Raw], object]) -> runs.RunInfo:
    """Bring the run into the workspace, unless it is there. It takes no label, and runs no code."""
    try:
        with db.transaction():
            header = _header(path)
            check_report(header.report)
            known = next(runs.find(db, id=header.id), None)
            info = known or _add(db, path, header)
            if info.folder is None and (_learn(db, header.settlements) or not known):
                runs.add_decision(db, info, header.brief, _renumbered(db, header), own=True)
            recorded = runs.approvals(db, info)
            for approval in header.approvals:
                if approval not in recorded:
                    runs.add_approval(db, info, approval)
            return runs.get(db, info.id)
    except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.MsgspecError, StopIteration) as error:
        raise _damaged(path, str(error) or "it is empty") from None
    except OSError as error:
        raise BadInput(f"{path}: cannot be read: {error.strerror}.") from None


def _settled(db: Database, run: runs.StoredRun) -> list[Settlement]:
    """The verdicts that its decision counts, and no other."""
    found: dict[Settlement, None] = {}
    for arm in Arm:
        cases = enumerate(head.id for head in all_heads(db, run.members))
        for _, own in settlements.applying(db, run, run.manifest.evaluators, arm, cases):
            found.update(dict.fromkeys(own.values()))
    return list(found)


def _learn(db: Database, brought: list[Settlement]) -> bool:
    """Add those that are newer than the workspace's own, and say whether any was."""
    before = settlements.count(db)
    for one in brought:
        own = settlements.latest(db, one.subject or "", one.reviewers)
        if own is None or own.created < one.created:
            settlements.add(db, one)
    return settlements.count(db) > before


def _renumbered(db: Database, header: _Header) -> bytes:
    """Its report counts settlements by the numbers of another workspace."""
    if not (counted := header.brief.reviews):
        return bytes(header.report)
    report = msgspec.json.decode(header.report)
    here = Counted(settlements.count(db), counted.reviewers)
    report["manifest"]["reviews"] = here if header.settlements else None
    return encode(report)


def _lines(path: Path) -> Iterator[bytes]:
    with gzip.open(path) as file:
        yield from iter(lambda: file.readline(LONGEST_LINE), b"")


def _header(path: Path) -> _Header:
    first = next(_lines(path))
    if (version := msgspec.json.decode(first, type=_Kind).format) > FORMAT:
        raise BadInput(f"{path}: saved in format {version}, which needs a newer Steelyard.")
    return msgspec.json.decode(first, type=_Header)


def _body(path: Path) -> Iterator[_Line]:
    lines = _lines(path)
    next(lines)
    return map(msgspec.json.Decoder(_Line).decode, lines)


def _add(db: Database, path: Path, header: _Header) -> runs.RunInfo:
    with Snapshot() as snapshot:
        for line in _body(path):
            snapshot.add(decode_case(line.case), bytes(line.case))
        if snapshot.hash != header.manifest.dataset.hash:
            raise _damaged(path, "its cases are not those that its manifest names")
        snapshot.save(db)
    info = runs.create(
        db,
        header.id,
        header.experiment,
        header.manifest,
        label=None,
        baseline=header.brief.baseline,
        folder=None,
        positions=None,
    )
    batch: dict[str, list[Row]] = {evidence.OUTPUTS: [], evidence.JUDGMENTS: []}
    size = 0
    for position, line in enumerate(_body(path)):
        for into, rows, check in (
            (evidence.OUTPUTS, line.outputs, evidence.decode_output),
            (evidence.JUDGMENTS, line.judgments, evidence.decode_judgments),
        ):
            for arm, trial, body in rows:
                check(body)
                batch[into].append((info.key, int(arm), position, trial, bytes(body)))
                size += len(body) + 200
        if size > BATCH_BYTES or position == snapshot.size - 1:
            for into, waiting in batch.items():
                db.insert(into, waiting)
                waiting.clear()
            size = 0
    return info


def _damaged(path: Path, cause: str) -> BadInput:
    cure = "Write one with `steelyard baseline save RUN FILE`."
    return BadInput(f"{path}: not a saved run, or damaged ({cause}). {cure}")
