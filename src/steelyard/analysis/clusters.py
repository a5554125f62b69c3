"""Outputs that fell short, sorted by cause from their reasons and the outputs themselves."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from zlib import crc32

from msgspec import Struct

from steelyard.analysis import likeness, terms
from steelyard.core.values import excerpt

MOST = 30
"""Clusters of one run. The smallest beyond these share the last."""
APART = 0.15
"""The share of its kind at which a recurring message or output is a cause of its own."""
RECURS = 3
LONGEST_NAME = 100
REST = "Other causes"


class Shortfall(Struct, frozen=True, gc=False):
    """An output that failed, or that passed with less than the full score."""

    case: str
    trial: int
    evaluator: str
    reason: str
    output: str
    passed: bool = False
    in_baseline: bool = False


class Cause(Struct, frozen=True):
    name: str
    members: list[Shortfall]
    """The most typical comes first."""
    before: list[Shortfall]
    """Those of the baseline."""


Named = tuple[str, list[Shortfall]]


def cluster(shortfalls: Sequence[Shortfall]) -> list[Cause]:
    """Largest first, whatever the order given. The baseline's are sorted along with the run's."""
    kinds: defaultdict[tuple[str, bool, str], list[tuple[str, Shortfall]]] = defaultdict(list)
    for one in sorted(shortfalls, key=lambda one: (one.in_baseline, one.case, one.trial)):
        error, said = terms.exception(one.reason) or ("", one.reason)
        kinds[one.evaluator, one.passed, error].append((terms.template(said), one))
    causes = []
    for (evaluator, passed, error), worded in kinds.items():
        title = f"{evaluator}, passed" if passed else evaluator
        for name, found in _of_error(error, worded) if error else _of_words(worded):
            if members := [one for one in found if not one.in_baseline]:
                before = [one for one in found if one.in_baseline]
                causes.append(Cause(f"{title}: {_short(name)}", members, before))
    return _distinct(_capped(causes))


def _of_error(error: str, worded: list[tuple[str, Shortfall]]) -> Iterator[Named]:
    """An exception's type is a cause, and so is a message that much of the type shares."""
    rest: list[Shortfall] = []
    for wording, members, _ in _alike(worded):
        if wording.strip("… ") and (len(members) == len(worded) or _recurs(members, len(worded))):
            yield f"{error}: {wording}", members
        else:
            rest += members
    yield error, rest


def _of_words(worded: list[tuple[str, Shortfall]]) -> Iterator[Named]:
    """Where all have one wording, as a check's reasons do, what recurs in them says more."""
    for wording, members, wordings in _alike(worded):
        rest = members
        if wordings == 1:
            alike, rest = _peel(rest, len(members), lambda one: one.output.strip())
            if len(alike) == 1 and not rest and len({one.reason for one in members}) > 1:
                alike, rest = [], members  # one output throughout sets none apart
            for found in alike:
                output = found[0].output.strip()
                said = f"the output {excerpt(output, 40)}" if output else "an empty output"
                yield f"{_short(_common(found, wording), 50)} (with {said})", found
            alike, rest = _peel(rest, len(members), lambda one: one.reason)
            yield from ((found[0].reason or wording, found) for found in alike)
        yield _common(rest, wording), rest


def _alike(worded: list[tuple[str, Shortfall]]) -> Iterator[tuple[str, list[Shortfall], int]]:
    """Each group's most typical wording, its members, and how many wordings it has."""
    having: defaultdict[str, list[Shortfall]] = defaultdict(list)
    for wording, one in worded:
        having[wording].append(one)
    wordings = sorted(having, key=lambda wording: (crc32(wording.encode()), wording))
    texts = [terms.terms(wording, having[wording][0].output) for wording in wordings]
    for group in likeness.groups(texts):
        own = [texts[index] for index in group]
        group.insert(0, group.pop(likeness.typical(own, own)))
        clauses = terms.clauses(wordings[group[0]])
        gist = clauses[likeness.typical([terms.terms(one, "") for one in clauses], own)]
        members = list(chain.from_iterable(having[wordings[index]] for index in group))
        yield gist if len(group) > 1 else wordings[group[0]], members, len(group)


def _peel(
    members: list[Shortfall], whole: int, key: Callable[[Shortfall], str]
) -> tuple[list[list[Shortfall]], list[Shortfall]]:
    """The sets that share a key and recur, and the rest."""
    sharing: defaultdict[str, list[Shortfall]] = defaultdict(list)
    for one in members:
        sharing[key(one)].append(one)
    apart = {shared: found for shared, found in sharing.items() if _recurs(found, whole)}
    return list(apart.values()), [one for one in members if key(one) not in apart]


def _recurs(members: list[Shortfall], whole: int) -> bool:
    return len(members) >= APART * whole and len({one.case for one in members}) >= RECURS


def _common(members: list[Shortfall], wording: str) -> str:
    """The reason in full if all give the same."""
    reasons = {one.reason for one in members}
    return (reasons.pop() if len(reasons) == 1 else wording) or "no reason given"


def _short(name: str, most: int = LONGEST_NAME) -> str:
    name = " ".join(name.split())
    return name if len(name) <= most else f"{name[:most].rsplit(' ', 1)[0]}…"


def _capped(causes: list[Cause]) -> list[Cause]:
    def by_size(cause: Cause) -> tuple[int, str]:
        return -len(cause.members), cause.name

    causes.sort(key=by_size)
    if len(causes) <= MOST:
        return causes
    # A cause that is new and recurs must not vanish among the others.
    causes.sort(key=lambda cause: bool(cause.before) or len(cause.members) < RECURS)
    kept, rest = causes[: MOST - 1], causes[MOST - 1 :]
    members = [one for cause in rest for one in cause.members]
    before = [one for cause in rest for one in cause.before]
    return [*sorted(kept, key=by_size), Cause(REST, members, before)]


def _distinct(causes: list[Cause]) -> list[Cause]:
    """Shortening can make two names the same."""
    seen: Counter[str] = Counter()
    named = []
    for cause in causes:
        seen[cause.name] += 1
        name = cause.name if seen[cause.name] == 1 else f"{cause.name} ({seen[cause.name]})"
        named.append(Cause(name, cause.members, cause.before))
    return named
