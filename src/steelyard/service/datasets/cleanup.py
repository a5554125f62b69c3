"""Cleansing a batch of candidates: canonical form, then the schema, then duplicates."""

from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import msgspec

from steelyard.analysis import duplicates
from steelyard.analysis.duplicates import Question
from steelyard.analysis.wording import percent
from steelyard.core.values import Case, Output, Score, digest
from steelyard.service.datasets import settings, versions
from steelyard.service.datasets.answers import COLUMN
from steelyard.store.datasets import candidates
from steelyard.store.datasets.candidates import Status
from steelyard.store.datasets.datasets import Dataset
from steelyard.store.db.database import Database

Cleansed = tuple[int, Status, str, Case]


def cleanse(
    db: Database, golden: Dataset, offered: Sequence[tuple[int, Case]], similarity: float
) -> list[Cleansed]:
    schema = golden.settings.schema
    check = None if schema is None else settings.schema_check(db.location, schema)
    # A rejected question may come again, but only with another answer.
    rejected = {
        _whole(one.case): f"it was rejected as recommendation {one.id}"
        for one in candidates.find(db, golden=golden.name, status="rejected")
    }
    rows: list[Cleansed] = []
    for line, case in offered:
        case = canonical_form(case)
        verdict = check(case, Output(_row(case))) if check else None
        if case.input in ("", [], {}):
            rows.append((line, "invalid", "the input is empty", case))
        elif isinstance(verdict, Score) and not verdict.value:
            rows.append((line, "invalid", verdict.reason.replace("the output", "it", 1), case))
        elif rejected and (reason := rejected.get(_whole(case))):
            rows.append((line, "duplicate", reason, case))
        else:
            rows.append((line, "pending", "", case))

    known = [
        (f'the golden case "{one.id}"', Question.of(one))
        for one in versions.latest_cases(db, golden)
    ]
    waiting = candidates.find(db, golden=golden.name, status="pending")
    known += [(f"recommendation {one.id}", Question.of(one.case)) for one in waiting]
    fit = [index for index, row in enumerate(rows) if row[1] == "pending"]
    labels = [label for label, _ in known] + [_label(rows[index]) for index in fit]
    new = [Question.of(rows[index][3]) for index in fit]
    matches = duplicates.find([question for _, question in known], new, similarity)
    for index, match in zip(fit, matches, strict=True):
        if match:
            how = "the same as" if match.exact else f"{percent(match.similarity)} like"
            line, _, _, case = rows[index]
            rows[index] = (line, "duplicate", f"it asks {how} {labels[match.index]}", case)
    return rows


def canonical_form(case: Case) -> Case:
    """A column `output` is taken as the proposed golden output, if there is none."""
    columns = dict(case.metadata)
    if COLUMN not in columns and "output" in columns:
        columns[COLUMN] = columns.pop("output")
    if COLUMN in columns:
        columns[COLUMN] = _tidy(columns[COLUMN])
        if columns[COLUMN] in (None, ""):
            del columns[COLUMN]
    texts = {name: _tidy(getattr(case, name)) for name in ("input", "context", "expected")}
    return msgspec.structs.replace(case, **texts, metadata=columns)


def _label(row: Cleansed) -> str:
    line, _, _, case = row
    return f"line {line} of this batch" if line else f'the case "{case.id}" of this batch'


def _tidy(value: Any) -> Any:
    if isinstance(value, str):
        text = normalize("NFC", value).replace("\r\n", "\n").replace("\ufeff", "").rstrip()
        # The indentation of a first line can be code.
        return text.lstrip("\n") if "\n" in text.lstrip("\n") else text.lstrip()
    if isinstance(value, dict):
        return {key: _tidy(item) for key, item in value.items()}
    return [_tidy(item) for item in value] if isinstance(value, list) else value


def _row(case: Case) -> dict[str, Any]:
    """As the schema sees it: the fields that it has, and its columns beside them."""
    fields: dict[str, Any] = msgspec.to_builtins(case)
    return {**fields.pop("metadata", {}), **fields}


def _whole(case: Case) -> str:
    return digest((Question.of(case).exact, case.expected, case.metadata.get(COLUMN)), 32)
