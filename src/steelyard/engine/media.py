"""The images and PDFs of one run or import: taken out of its values, and read for its plugins."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from steelyard.core import media
from steelyard.core.errors import ProviderError
from steelyard.core.media import BadMedia
from steelyard.core.plugins import Source
from steelyard.core.values import Case, Finding, Output
from steelyard.formats import media as forms
from steelyard.store import media as stored
from steelyard.store.datasets.cases import case_body, decode_case, encode
from steelyard.store.db.database import Database, Location
from steelyard.store.runs.evidence import decode_output

if TYPE_CHECKING:
    from steelyard.store.datasets.datasets import Dataset

Opens = Callable[["Dataset"], bool]

# One byte is found far more quickly than several, and `find` is quicker than `in`.
_SLASH, _BRACKET = b"/["
_find_start = re.compile(re.escape(media.START).encode()).search
_BARE_STARTS = [f'"{start}'.encode() for start in forms.BARE_STARTS]


def case_may_hold(body: bytes) -> bool:
    """A quick look at a case's JSON, which is all that a run without media pays."""
    if _SLASH in body and (body.find(b"base64") >= 0 or body.find(b"file://") >= 0):
        return True
    return _BRACKET in body and bool(_find_start(body))


def output_may_hold(body: bytes) -> bool:
    if (_SLASH in body or _BRACKET in body) and case_may_hold(body):
        return True
    return len(body) > forms.SHORTEST_BARE and max(map(body.find, _BARE_STARTS)) >= 0


def is_open(db: Database, reference: str, opens: Opens) -> bool:
    """Whether something that uses it is in no holdout, or only in those that `opens` admits.

    Knowing a reference is not enough, or a case that quoted one would show a holdout's file.
    """
    from steelyard.store.datasets.holdouts import release_sets

    return any(all(map(opens, release_sets(db, one))) for one in stored.snapshots(db, reference))


class RunMedia:
    def __init__(self, location: Location) -> None:
        self._location = location
        self.spool = stored.Spool()
        self.opens: Opens = lambda _: True
        """Which holdouts the author may read."""
        self.snapshots: set[str] = set()
        """Those that are being run. Their holdouts' files are sent, whoever the author is."""
        self._known: set[str] = set()

    def read(self, reference: str) -> bytes:
        data = self.spool.get(reference)
        if data is None and self.has(reference):
            with self._location.connect() as db:
                data = stored.get(db, reference)
        if data is None:
            raise ProviderError(f"the workspace has no file for {reference}.")
        return data

    def has(self, reference: str) -> bool:
        if reference in self._known or reference in self.spool.places:
            return True
        if not self._location.exists():
            return False
        from steelyard.store.datasets.holdouts import release_sets

        with self._location.connect() as db:
            own = {held.key for one in self.snapshots for held in release_sets(db, one)}
            if found := is_open(db, reference, lambda held: held.key in own or self.opens(held)):
                self._known.add(reference)
        return found

    def has_all(self, output: Output) -> bool:
        """Retention may have removed those of a cached output."""
        return all(map(self.has, media.references(encode(output))))

    def out_of_case(self, case: Case, source: Source, line: int) -> Case:
        """With a reference for each file."""
        value = msgspec.json.decode(case_body(case))
        parts = {name: value[name] for name in value.keys() - {"id", "slice"}}
        try:
            if (folders := source.media_folders()) is not None:
                parts = forms.with_files(parts, folders, self._keep)
            body = encode(value | forms.extracted(parts, self._keep))
            if len(found := media.references(body)) > media.MAX_PER_CASE:
                raise BadMedia(f"a case may have {media.MAX_PER_CASE} images and PDFs at most.")
            for reference in (one for one in found if not self.has(one)):
                raise unknown(reference)
        except BadMedia as error:
            raise BadMedia(f"{source.place(line)}: {error.message}") from None
        return decode_case(body)

    def out_of_output(self, body: bytes) -> bytes:
        """An answer's file that is too large is a fault. One in a trace is dropped."""
        value = forms.replaced(msgspec.json.decode(body), self._vouched)
        try:
            answer = forms.extracted(value.pop("value"), self._keep, bare=True)
        except BadMedia as error:
            fault = Finding("invalid_output", error.message)
            return encode(Output(None, usage=decode_output(body).usage, fault=fault))
        return encode({"value": answer} | forms.extracted(value, self._keep_if_small, bare=True))

    def _vouched(self, reference: str) -> str:
        return reference if self.has(reference) else "[an unknown file]"

    def _keep(self, data: bytes) -> str:
        reference = media.reference_to(media.checked(data, "an image or PDF"))
        self.spool.add(reference, data)
        return reference

    def _keep_if_small(self, data: bytes) -> str:
        return self._keep(data) if len(data) <= media.MAX_BYTES else "[a file too large to keep]"


def unknown(reference: str) -> BadMedia:
    """The same words for a file that is withheld, so that nobody can test a holdout for one."""
    return BadMedia(
        f"the project has no file for {reference}. Give the file itself, as file://PATH or a data"
        " URL."
    )
