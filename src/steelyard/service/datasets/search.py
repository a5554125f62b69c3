"""Finding and sorting cases in a version, and saying where each came from."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial

from msgspec import Struct, structs

from steelyard.core.values import Case
from steelyard.reports.answers import answer_of, question_of
from steelyard.service import search
from steelyard.service.search import Entry, Query
from steelyard.store.datasets import datasets
from steelyard.store.datasets.cases import all_cases, members
from steelyard.store.datasets.datasets import Dataset, Version
from steelyard.store.db.database import Database

COLUMNS = ("id", "input", "expected", "slice")


class Provenance(Struct, frozen=True):
    """How a case, as it now stands, came into its dataset."""

    id: str
    how: str
    by: str
    created: str
    source: str
    line: int


class CasePage(Struct, frozen=True):
    total: int
    cases: list[Case]
    provenance: list[Provenance]


def provenance(
    db: Database, dataset: Dataset, version: Version, cases: Iterable[tuple[int, str]]
) -> list[Provenance]:
    """Of the cases with these positions and ids."""
    arrival = cache(lambda key: structs.asdict(datasets.arrival(db, key)))
    arrivals, lines = datasets.provenance(db, dataset, version)
    return [Provenance(id=id, **arrival(arrivals[at]), line=lines[at]) for at, id in cases]


def positions(
    db: Database, version: Version, query: Query, slice: str | None, critical: bool, id: str | None
) -> Sequence[int]:
    """With no filter and no query, no case is read."""
    keys = members(db, version.hash)
    found: Sequence[int] = range(len(keys))
    if query:
        read = partial(_entries, db, keys)
        index = search.index((db.location, version.hash), len(keys), read)
        found = index.rows(query, read).tolist()
    if id is not None:
        called = datasets.keys_called(db, keys, id)
        found = [at for at in found if keys[at] in called]
    if slice is not None or critical:
        fits = datasets.keys_within(db, keys, slice, critical)
        found = [at for at in found if keys[at] in fits]
    return found


def _entries(db: Database, keys: Sequence[int]) -> Iterator[Entry]:
    for at, case in enumerate(all_cases(db, keys)):
        texts = [case.id, case.input, case.context, case.expected, case.slice, case.metadata]
        values = {
            "id": case.id,
            "input": question_of(case.input),
            "expected": None if case.expected is None else answer_of(case.expected),
            "slice": ", ".join(case.slices) or None,
        }
        yield Entry(at, texts, values)
