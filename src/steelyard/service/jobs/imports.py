"""Storing an uploaded file's cases: at once if it is small, and otherwise as a job."""

import gzip
import io
import shutil
from typing import Any, Literal

from msgspec import Struct, structs

from steelyard.service.context import Context
from steelyard.service.datasets.candidates import Received
from steelyard.service.datasets.mappings import options_of
from steelyard.service.datasets.uploads import Uploads
from steelyard.service.datasets.versions import Stored
from steelyard.service.jobs.records import Job, enqueue

AT_ONCE = 512 << 10
"""Bytes. A workbook or a compressed file of this size can hold tens of thousands of cases."""


class Import(Struct, frozen=True, kw_only=True):
    upload: str
    how: Literal["create", "add", "replace", "recommend"]
    dataset: str
    options: dict[str, Any]
    partial: tuple[dict[str, Any], dict[str, str]] | None = None
    """The layout and fields behind `options`, if they were chosen from the first rows alone."""
    note: str = ""
    settings: dict[str, Any] = {}
    file: tuple[str, bytes] | None = None
    """The upload's name and gzipped content, for a worker that may be on another machine."""


def start(context: Context, asked: Import) -> Stored | Received | Job:
    uploads = Uploads(context)
    if (path := uploads.path(asked.upload)).stat().st_size <= AT_ONCE and not asked.partial:
        return perform(context, asked)
    if asked.how == "create":
        uploads.require_free(asked.dataset)
    if context.location.url:  # on SQLite, every worker has this folder
        packed = io.BytesIO()
        with path.open("rb") as file, gzip.GzipFile(None, "wb", 1, packed) as packing:
            shutil.copyfileobj(file, packing)
        asked = structs.replace(asked, file=(path.name, packed.getvalue()))
    return enqueue(context, "import", structs.asdict(asked))


def perform(context: Context, asked: Import) -> Stored | Received:
    uploads, id, name, options = Uploads(context), asked.upload, asked.dataset, asked.options
    if asked.file and not uploads.has(id):
        content: Any = gzip.GzipFile(fileobj=io.BytesIO(asked.file[1]))
        id = uploads.keep(asked.file[0], content)
    if asked.partial:
        options = options_of(asked.partial[0], uploads.all_fields(id, *asked.partial))
    if asked.how == "create":
        return uploads.create(id, name, options, note=asked.note, **asked.settings)
    if asked.how == "recommend":
        return uploads.recommend(id, name, options)
    store = uploads.replace if asked.how == "replace" else uploads.add
    return store(id, name, options, note=asked.note)
