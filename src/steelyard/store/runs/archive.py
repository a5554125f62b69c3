"""A run as one file, so that it can be the baseline where there is no workspace, or be uploaded.

The file is gzipped JSON Lines: a header, then a line for each case with its evidence. An upload
ends with lines of the judgments that its run added to its baseline.
"""

import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from steelyard.core.errors import BadInput, is_disk_full
from steelyard.core.media import MAX_BYTES, kind_of, reference_to, references
from steelyard.core.records import Counted, Manifest, Settlement
from steelyard.store import media
from steelyard.store.datasets.cases import Snapshot, all_heads, decode_case, encode
from steelyard.store.db.batches import by_size
from steelyard.store.db.database import Database
from steelyard.store.migrations.query_keys import Keys
from steelyard.store.reviews import settlements
from steelyard.store.runs import attachments, evidence, file_hashes, runs
from steelyard.store.runs.evidence import Arm, Batch

FORMAT = 2
LONGEST_LINE = 1 << 30

Number = Annotated[int, Meta(ge=0, lt=2**31)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]
Rows = list[tuple[Arm, Annotated[int, Meta(ge=0, le=1_000_000)], Raw]]
Side = Annotated[str, Meta(pattern="^[^\0]*$")]


class Passage(Struct, frozen=True):
    """What a run needs beyond a baseline's evidence, to be decided or resumed elsewhere."""

    label: str | None
    positions: list[Number] | None
    """The cases that it was asked to run, if not all."""
    counted: list[Number] | None
    """The cases that its decision is based on, if it stopped early."""
    calls: list[tuple[Side, Number, Amount | None, Number | None, Number | None, Amount | None]]
    files: dict[str, str]
    hashes: file_hashes.Hashes = {}


class _Kind(Struct):
    steelyard: Literal["run"]
    format: int


class _Named(Struct):
    experiment: str


class Header(_Kind, omit_defaults=True):
    id: Annotated[str, Meta(pattern=r"^[0-9a-f]{12}\Z")]
    experiment: str
    manifest: Manifest
    brief: runs.Brief
    report: Raw
    approvals: list[runs.Approval]
    settlements: list[Settlement] = []
    passage: Passage | None = None


class Line(Struct, omit_defaults=True):
    case: Raw
    outputs: Rows
    judgments: Rows
    media: list[bytes] = []
    """Its images and PDFs, less those of earlier lines."""

    def output_references(self) -> set[str]:
        return {one for _, _, body in self.outputs for one in references(bytes(body))}


class Regraded(Struct, array_like=True):
    """Judgments of one output of the baseline."""

    position: Number
    trial: Number
    judgments: Raw


class Packed:
    """An archive that is being read, one pass at a time. `most` limits its unpacked size."""

    def __init__(self, file: IO[bytes], name: str, most: int | None = None) -> None:
        self._file, self.name, self._most = file, name, most

    @contextmanager
    def checked(self) -> Iterator[Header]:
        """A decoding error inside this context becomes `BadInput`."""
        try:
            first = next(self._lines(), b"")
            if (version := msgspec.json.decode(first, type=_Kind).format) > FORMAT:
                raise BadInput(
                    f"{self.name}: saved in format {version}, which needs a newer Steelyard."
                )
            self.header = msgspec.json.decode(first, type=Header)
            yield self.header
        except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.MsgspecError) as error:
            raise self.damaged(str(error)) from None
        except (UnicodeDecodeError, RecursionError):
            raise self.damaged("it holds what is not JSON, or is nested too deeply") from None

    def lines(self) -> Iterator[Line]:
        own = islice(self._lines(), 1, 1 + self._cases())
        return map(msgspec.json.Decoder(Line).decode, own)

    def regraded(self) -> Iterator[Regraded]:
        rest = islice(self._lines(), 1 + self._cases(), None)
        return map(msgspec.json.Decoder(Regraded).decode, rest)

    def read_cases(self, into: Snapshot) -> None:
        for line in self.lines():
            into.add(decode_case(line.case), bytes(line.case))
        named = self.header.manifest.dataset
        if (into.hash, into.size) != (named.hash, named.cases):
            raise self.damaged("its cases are not those that its manifest names")

    def damaged(self, cause: str) -> BadInput:
        cure = "Write one with `steelyard baseline save RUN FILE`."
        return BadInput(f"{self.name}: not a saved run, or damaged ({cause}). {cure}")

    def _cases(self) -> int:
        return max(0, min(self.header.manifest.dataset.cases, 2**31))

    def _lines(self) -> Iterator[bytes]:
        self._file.seek(0)
        longest, read = self._most // 32 if self._most else LONGEST_LINE, 0
        with gzip.GzipFile(fileobj=self._file, mode="rb") as file:
            for line in iter(lambda: file.readline(longest), b""):
                read += len(line)
                if self._most and (read > self._most or len(line) == longest):
                    raise BadInput(
                        f"{self.name}: it may unpack to {self._most >> 20:,} MB, and one case with"
                        f" its evidence to {longest >> 20:,} MB. Split the dataset."
                    )
                yield line


class Arrivals:
    """Stores an archive's images and PDFs. It gets the use of none that it does not bring."""

    def __init__(self, db: Database, packed: Packed, run: runs.RunInfo) -> None:
        self._db, self._packed, self._run = db, packed, run
        self._brought: set[str] = set()

    def add(self, line: Line) -> None:
        cased = set(references(bytes(line.case)))
        made = line.output_references() if line.media or self._brought else set()
        for data in line.media:
            reference = reference_to(data)
            if not kind_of(data) or len(data) > MAX_BYTES or reference not in cased | made:
                raise self._packed.damaged("it holds a file that is no image or PDF of its run")
            media.put(self._db, reference, data)
            self._brought.add(reference)
        if not cased <= self._brought:
            raise self._packed.damaged("a case's image or PDF is missing")
        run = self._run
        media.use(self._db, [(one, run.snapshot, run.key) for one in made & self._brought])


def save(
    db: Database,
    run: runs.StoredRun,
    file: IO[bytes],
    *,
    passing: bool = False,
    regraded: Iterable[Regraded] = (),
) -> None:
    """A run saved for transfer to another workspace includes its `Passage`."""
    info, (report, counted) = run.info, runs.ending(db, run.info)
    assert info.brief
    named = msgspec.json.decode(report, type=_Named).experiment  # as it was before any rename
    about = (info.id, named, run.manifest, info.brief, Raw(report))
    header = Header("run", FORMAT, *about, runs.approvals(db, info), _settled(db, run))
    if passing:
        files = {name: text.decode() for name, text in attachments.read(db, info, "file")}
        some = list(run.positions) if run.smoke else None
        calls = list(evidence.calls(db, info))
        ran, hashes = list(counted or ()) or None, file_hashes.get(db, info)
        header.passage = Passage(info.label, some, ran, calls, files, hashes)
    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as packed:
        packed.write(encode(header) + b"\n")
        lines = _lines(db, run)
        if sizes := media.of_run(db, info.snapshot, info.key):
            lines = _with_media(db, lines, sizes)
        for one in chain(lines, regraded):
            packed.write(encode(one) + b"\n")


def _lines(db: Database, run: runs.StoredRun) -> Iterator[Line]:
    confirmed = {arm: set(evidence.positions_in(db, run.info, arm)) for arm in list(Arm)[1:]}
    others = {arm: evidence.read(db, run, arm, sorted(own)) for arm, own in confirmed.items()}
    for main in evidence.read(db, run, Arm.MAIN, range(len(run.members))):
        arms = [(Arm.MAIN, main)]
        arms += [(arm, next(others[arm])) for arm in others if main.position in confirmed[arm]]
        yield Line(
            Raw(main.case),
            [(arm, n, Raw(body)) for arm, stored in arms for n, body in stored.outputs],
            [(arm, n, Raw(body)) for arm, stored in arms for n, body in stored.judgments],
        )


def _with_media(db: Database, lines: Iterable[Line], sizes: dict[str, int]) -> Iterator[Line]:
    """Each file goes with the first line that uses it."""
    unsent = set(sizes)

    def first_used(line: Line) -> list[str]:
        own = unsent & {*references(bytes(line.case)), *line.output_references()}
        unsent.difference_update(own)
        return sorted(own)

    paired = ((line, first_used(line)) for line in lines)
    for batch in by_size(
        paired, lambda pair: len(encode(pair[0])) + sum(sizes[f] for f in pair[1])
    ):
        files = media.read(db, [one for _, own in batch for one in own])
        for line, own in batch:
            line.media = [files[one] for one in own if one in files]
            yield line


def restore(db: Database, path: Path, check_report: Callable[[Raw], object]) -> runs.RunInfo:
    """Bring the run into the workspace, unless it is there. It takes no label, and runs no code."""
    try:
        with path.open("rb") as file:
            return unpack(db, Packed(file, str(path)), check_report)
    except OSError as error:
        if is_disk_full(error):
            raise
        raise BadInput(f"{path}: cannot be read: {error.strerror}.") from None


def unpack(
    db: Database, packed: Packed, check_report: Callable[[Raw], object], folder: str | None = None
) -> runs.RunInfo:
    """With a `folder` it becomes the workspace's own, to be resumed by the experiment there."""
    with db.transaction(), packed.checked() as header:
        check_report(header.report)
        known = next(runs.find(db, id=header.id), None)
        keys = Keys()
        keys.find_in(db.location.project, header.manifest.experiment)
        info = known or _add(db, packed, folder, keys)
        if (info.foreign or not known) and (learn(db, header.settlements) or not known):
            counted = header.passage.counted if header.passage else None
            report = keys.marked(_renumbered(db, header))
            runs.add_decision(db, info, header.brief, report, own=True, positions=counted)
        recorded = runs.approvals(db, info)
        for approval in header.approvals:
            if approval not in recorded:
                runs.add_approval(db, info, approval)
        return runs.get(db, info.id)


def learn(db: Database, brought: Iterable[Settlement]) -> bool:
    """Add the settlements that are newer than the workspace's own. Returns whether any was."""
    before = settlements.count(db)
    for one in brought:
        own = settlements.latest(db, one.subject or "", one.reviewers)
        if own is None or own.created < one.created:
            settlements.add(db, one)
    return settlements.count(db) > before


def _settled(db: Database, run: runs.StoredRun) -> list[Settlement]:
    """The verdicts that its decision counts, and no other."""
    found: dict[Settlement, None] = {}
    for arm in Arm:
        cases = enumerate(head.id for head in all_heads(db, run.members))
        for _, own in settlements.applying(db, run, run.manifest.evaluators, arm, cases):
            found.update(dict.fromkeys(own.values()))
    return list(found)


def _renumbered(db: Database, header: Header) -> bytes:
    """Renumber the report's settlements, which have the numbers of another workspace."""
    if not (counted := header.brief.reviews):
        return bytes(header.report)
    report = msgspec.json.decode(header.report)
    here = Counted(settlements.count(db), counted.reviewers)
    report["manifest"]["reviews"] = here if header.settlements else None
    return encode(report)


def _add(db: Database, packed: Packed, folder: str | None, keys: Keys) -> runs.RunInfo:
    """`keys` are those that format 1 left in the queries of its URLs."""
    header, batch = packed.header, Batch(db)
    passage = header.passage or Passage(None, None, None, [], {})
    with Snapshot() as snapshot:
        packed.read_cases(snapshot)
        snapshot.save(db)
    info = runs.create(
        db,
        header.id,
        header.experiment,
        msgspec.json.decode(keys.marked(encode(header.manifest)), type=Manifest),
        label=passage.label if folder else None,
        baseline=header.brief.baseline,
        folder=folder,
        positions=passage.positions,
    )
    arrivals = Arrivals(db, packed, info)
    for position, line in enumerate(packed.lines()):
        arrivals.add(line)
        for into, rows, check in (
            (evidence.OUTPUTS, line.outputs, evidence.decode_output),
            (evidence.JUDGMENTS, line.judgments, evidence.decode_judgments),
        ):
            for arm, trial, body in rows:
                check(body)
                batch.add(into, (info.key, int(arm), position, trial, keys.marked(bytes(body))))
    batch.flush()
    file_hashes.put(db, info, passage.hashes)
    db.insert(evidence.CALLS, [(info.key, *call) for call in passage.calls])
    return info
