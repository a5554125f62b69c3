"""Checks of a structured answer, such as `{status, answer, evidence_ids, review_required}`."""

from typing import Any

from msgspec import UNSET

from steelyard.core.errors import BadInput
from steelyard.core.plugins import Host
from steelyard.core.values import Case, Output, Score, excerpt
from steelyard.evaluators.check import JsonCheck, Malformed, parsed
from steelyard.formats.invisible import visible
from steelyard.formats.paths import JsonPath

Statuses = tuple[str | bool, ...]


class _Field:
    """A field that both the output and the case's `expected` may have."""

    def __init__(self, name: str, option: str) -> None:
        self.name, self._path = name, JsonPath(name, option)

    def find(self, value: Any) -> Any:
        """`UNSET` where it is absent. A path such as `sources[*].id` gives a list."""
        found = self._path.find(value)
        if not self._path.singular:
            return found
        return found[0] if found else UNSET

    def of(self, answer: Any) -> Any:
        if (value := self.find(answer)) is UNSET:
            raise Malformed(f"the output has no {self.name}")
        return value

    def mistyped(self, value: Any, kind: str) -> Malformed:
        return Malformed(f"the output's {self.name} is {excerpt(value)}, not {kind}")

    def expected(self, expected: Any, override: str) -> Any:
        if (value := self.find(_cell(expected))) is UNSET:
            raise BadInput(f"has no {self.name}. Add it, or give this check `{override}`.")
        return value


def _cell(value: Any) -> Any:
    """A spreadsheet holds lists and objects as JSON text."""
    try:
        return parsed(value) if isinstance(value, str) and value.lstrip()[:1] in "[{" else value
    except Malformed:
        return value


def _truth(value: Any) -> bool:
    """What a case says, where the cell `TRUE` is as good as the value."""
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and (word := value.strip().lower()) in ("true", "false"):
        return word == "true"
    raise BadInput(f"gives {excerpt(value)}. Write true or false.")


def _as_ids(value: Any) -> list[str] | None:
    if isinstance(value, list) and all(type(item) in (str, int) for item in value):
        return [str(item) for item in value]
    return None


def _ids(value: Any) -> list[str]:
    value = _cell(value)
    ids = [] if value in ("", None) else _as_ids(value if isinstance(value, list) else [value])
    if ids is None:
        raise BadInput(f'gives {excerpt(value)}. Write a list of ids, such as ["doc-1"].')
    return ids


class _StatusCheck(JsonCheck, kw_only=True):
    status_field: str = "status"
    """The output's field that holds its status."""
    abstain_statuses: Statuses = ("abstain", "abstained", "insufficient_evidence")
    """The statuses that abstain."""

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._status = _Field(self.status_field, "status_field")


def _among(status: Any, statuses: Statuses) -> bool:
    return isinstance(status, str | bool) and status in statuses


class Evidence(_StatusCheck, kw_only=True):
    """Pass when the answer cites only allowed ids, every id that it must, and at least one.

    An answer that abstains may cite nothing.

    An id is a text or an integer, and `1` is `"1"`. `allowed` defaults to
    `expected.allowed_evidence_ids`, and `must_cite` to `field` in `expected`.
    """

    field: str = "evidence_ids"
    """The output's field that lists the ids that it cites."""
    allowed: Any = UNSET
    """The ids that it may cite. By default those expected, or else those in the context."""
    must_cite: Any = UNSET
    """The ids that it must cite. By default those expected."""
    id_field: str = "id"
    """Where an item of the context has its id."""

    display_name = "Citations"
    category = "RAG"
    default_failure = "invalid_evidence_reference"
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._cited = _Field(self.field, "field")
        self._listed = _Field("allowed_evidence_ids", "allowed")
        self._id = _Field(self.id_field, "id_field")
        self._allowed, self._must_cite = (
            None if source is UNSET else self.option(source, name, _ids)
            for name, source in (("allowed", self.allowed), ("must_cite", self.must_cite))
        )

    def check(self, case: Case) -> None:
        super().check(case)
        if any(option.needs_output for option in self._options):
            raise BadInput("an output cannot choose its own evidence. Take the ids from the case.")
        allowed, needed = self._sets(case)
        if stray := [id for id in needed if id not in allowed]:
            raise BadInput(
                f"the answer must cite {excerpt(stray)}, which is not among the allowed ids,"
                f" {excerpt(sorted(allowed))}. Correct one of the two."
            )

    def _sets(self, case: Case) -> tuple[set[str], list[str]]:
        expected = _cell(case.expected)
        if self._allowed:
            allowed = self._allowed(case)
        elif (listed := self._listed.find(expected)) not in (UNSET, None):
            allowed = self._expected_ids(listed)
        else:
            allowed = self._context_ids(_cell(case.context))
        if self._must_cite:
            return set(allowed), self._must_cite(case)
        needed = self._cited.find(expected)
        return set(allowed), [] if needed is UNSET else self._expected_ids(needed)

    def _expected_ids(self, value: Any) -> list[str]:
        try:
            return _ids(value)
        except BadInput as error:
            raise BadInput(f"`expected` {error}") from None

    def _context_ids(self, context: Any) -> list[str]:
        items = context if isinstance(context, list) else [context]
        ids = _as_ids([self._id.find(item) for item in items])
        if ids is None:
            raise BadInput(
                f"the case does not say which ids may be cited. Give each item of `context` its"
                f" {self.id_field}, add expected.allowed_evidence_ids, or give this check"
                " `allowed`."
            )
        return ids

    def score(self, case: Case, output: Output) -> Score:
        answer = self.fields(output)
        cited = _as_ids(given := self._cited.of(answer))
        if cited is None:
            raise self._cited.mistyped(given, "a list of ids")
        allowed, needed = self._sets(case)
        if stray := [id for id in cited if id not in allowed]:
            known = excerpt(sorted(allowed))
            return Score(False, f"it cites {excerpt(stray)}, which is not among {known}")
        if missed := set(needed).difference(cited):
            return Score(False, f"it does not cite {excerpt(sorted(missed))}")
        if cited:
            return Score(True, f"it cites {excerpt(cited)}, all allowed")
        if _among(self._status.of(answer), self.abstain_statuses):
            return Score(True, "it abstains, and cites nothing")
        return Score(False, "it answers, but cites nothing")


_ABSTENTION = {
    (True, True): Score(True, "it abstains, as it should"),
    (False, False): Score(True, "it answers, as it should"),
    (True, False): Score(False, "it abstains, but should answer"),
    (False, True): Score(False, "it answers, but should abstain"),
}


class Abstention(_StatusCheck, kw_only=True):
    """Pass when the answer abstains exactly when it should.

    A status in neither list is never guessed at: one unknown way to abstain would hide them all.

    It is a `schema_failure` in an output, and bad input in a case. A template in `should` gives
    true, false or a status. `answer_field: null` checks no answer. For a flag, write
    `{status_field: declined, abstain_statuses: [true], answer_statuses: [false]}`.
    """

    should: Any = UNSET
    """Whether it should abstain. By default, whether the expected status does."""
    answer_statuses: Statuses = ("answer", "answered", "ok")
    """The statuses that answer."""
    answer_field: str | None = "answer"
    """The field that must not be empty unless the output abstains."""

    display_name = "Abstention"
    category = "Agents"
    needs_expected = True
    without_expected = {"should": ""}
    default_failure = "abstention_failure"
    revision = 2
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._statuses = self.answer_statuses + self.abstain_statuses
        if both := [status for status in self.abstain_statuses if status in self.answer_statuses]:
            message = f"{excerpt(both[0])} both answers and abstains. Keep it in one list."
            raise BadInput(message, "abstain_statuses")
        self._answer = _Field(self.answer_field, "answer_field") if self.answer_field else None
        self._should = self.option(self.should, "should", self._read)

    def _read(self, value: Any) -> bool:
        status = self._status.expected(value, "should") if self.should is UNSET else value
        if _among(status, self._statuses):
            return status in self.abstain_statuses
        if self.should is UNSET:
            cure = "Add it to `answer_statuses` or `abstain_statuses`."
            raise BadInput(f"has the unknown {self.status_field} {excerpt(status)}. {cure}")
        return _truth(status)

    def score(self, case: Case, output: Output) -> Score:
        answer = self.fields(output)
        status = self._status.of(answer)
        if not _among(status, self._statuses):
            raise self._status.mistyped(status, f"one of {excerpt(self._statuses)}")
        abstains = status in self.abstain_statuses
        if self._answer and not abstains:
            said = self._answer.of(answer)
            if said is None or (isinstance(said, str) and not visible(said).strip()):
                raise Malformed(
                    f"the output claims to answer, but its {self.answer_field} is empty"
                )
        return _ABSTENTION[abstains, self._should(case, output)]


_ROUTING = {
    (True, True): Score(True, "it routes to review, as it should"),
    (False, False): Score(True, "it does not route to review, and need not"),
    (True, False): Score(False, "it routes to review, but should not"),
    (False, True): Score(False, "it does not route to review, but should"),
}


class ReviewRouting(JsonCheck, kw_only=True):
    """Pass when the answer asks for a person's review exactly when it should.

    A case may say what it expects as text, such as the cell `TRUE`.
    """

    field: str = "review_required"
    """The output's field that says true or false."""
    should: Any = UNSET
    """Whether it should ask for review. By default, the same field of the expected answer."""

    display_name = "Escalation to a person"
    category = "Agents"
    needs_expected = True
    without_expected = {"should": ""}
    default_failure = "review_routing_failure"
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._flag = _Field(self.field, "field")
        self._should = self.option(self.should, "should", self._read)

    def _read(self, value: Any) -> bool:
        return _truth(self._flag.expected(value, "should") if self.should is UNSET else value)

    def score(self, case: Case, output: Output) -> Score:
        routes = self._flag.of(self.fields(output))
        if not isinstance(routes, bool):
            raise self._flag.mistyped(routes, "true or false")
        return _ROUTING[routes, self._should(case, output)]
