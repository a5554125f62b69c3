"""What a stored dataset is called: NAME, NAME@3 or NAME@latest."""

import re
from typing import TYPE_CHECKING

from steelyard.core.errors import BadInput, NotFound, closest
from steelyard.core.hints import hint
from steelyard.core.values import excerpt
from steelyard.store.datasets import datasets
from steelyard.store.datasets.datasets import Dataset, Version
from steelyard.store.db.database import Database

if TYPE_CHECKING:
    from steelyard.store.datasets.groups import Group

_NAME = r"\w[\w.-]{0,99}"
REFERENCE = re.compile(rf"({_NAME})(?:@([0-9]{{1,9}}|latest))?")


def check(name: str, kind: str = "dataset") -> str:
    if not re.fullmatch(_NAME, name):
        article = "an" if kind[0] in "aeiou" else "a"
        raise BadInput(
            f"{excerpt(name)} cannot name {article} {kind}. Use up to 100 letters, digits, dots,"
            " dashes and underscores, as in support-v2."
        )
    return name


def dataset(db: Database, name: str) -> Dataset:
    if found := datasets.find(db, check(name)):
        return found
    raise unknown(name, [one.name for one in datasets.every(db)])


def version(db: Database, reference: str) -> tuple[Dataset, Version]:
    match = REFERENCE.fullmatch(reference)
    if not match:
        raise BadInput(f"{excerpt(reference)} names no dataset. Write NAME, or NAME@3.")
    found = dataset(db, match[1])
    number = None if match[2] in (None, "latest") else int(match[2])
    if wanted := datasets.version(db, found, number):
        return found, wanted
    if latest := datasets.version(db, found):
        raise NotFound(f"there is no {reference}. The latest version is {latest}.")
    raise BadInput(f'the golden set "{found.name}" has no cases yet. Accept or promote some.')


def group(db: Database | None, name: str) -> "Group":
    from steelyard.store.datasets import groups

    if name not in (every := groups.every(db) if db else {}):
        raise NotFound(f'no group is called "{name}". {closest(name, every)}')
    return every[name]


def taken(kind: str, name: str, by: str) -> BadInput:
    former = "" if by == name else f', which is now called "{by}"'
    return BadInput(f'"{name}" names another {kind}{former}. Choose another name.')


def unknown(name: str, names: list[str]) -> NotFound:
    if names:
        return NotFound(f'no dataset is called "{name}". {closest(name, names)}')
    return NotFound(f'no dataset is called "{name}".', hint=hint("import_dataset"))
