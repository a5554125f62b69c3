"""Failure classes that the taxonomy lacks, found among the failures of the class `other`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import hypot

from msgspec import Struct

from steelyard.analysis import terms
from steelyard.analysis.clusters import RECURS, REST, Shortfall, cluster

LEAST_CASES = 5
"""Of a cluster, in the half of the failures that is looked at."""
WORDS, FITS = 20, 0.25


class Signature(Struct, frozen=True):
    """The stems that tell a class in one evaluator's reasons, as a unit vector."""

    evaluator: str
    stems: dict[str, float]

    def fits(self, one: Shortfall) -> bool:
        if one.evaluator != self.evaluator:
            return False
        own = _terms(one)
        shared = sum(weight * self.stems.get(stem, 0) for stem, weight in own.items())
        return shared > FITS * hypot(*own.values())


class Found(Struct, frozen=True):
    wording: str
    signature: Signature
    members: list[Shortfall]
    unseen: list[Shortfall]
    """The held-out failures that fit."""


def recurring(shown: Sequence[Shortfall], held: Sequence[Shortfall]) -> Iterator[Found]:
    """Each cluster of `shown` that turns up again in `held`. Largest first."""
    made: list[Signature] = []
    for cause in cluster(shown):
        members = cause.members
        new = [one for one in members if not any(other.fits(one) for other in made)]
        if cause.name == REST or cases(new) < LEAST_CASES or 2 * len(new) < len(members):
            continue
        signature = _signature(members, shown)
        unseen = [one for one in held if signature.fits(one)]
        unseen = [one for one in unseen if not any(other.fits(one) for other in made)]
        if cases(unseen) >= RECURS:
            made.append(signature)
            wording = cause.name.removeprefix(f"{signature.evaluator}: ")
            yield Found(wording, signature, members, unseen)


def cases(failures: Iterable[Shortfall]) -> int:
    return len({one.case for one in failures})


def _terms(one: Shortfall) -> dict[str, float]:
    return terms.terms(terms.template(one.reason), one.output)


def _signature(members: Sequence[Shortfall], shown: Sequence[Shortfall]) -> Signature:
    """What its reasons say more often than the evaluator's other reasons do."""
    evaluator, wordings = members[0].evaluator, {terms.template(one.reason) for one in members}
    others = [
        one
        for one in shown
        if one.evaluator == evaluator and terms.template(one.reason) not in wordings
    ]
    leads: defaultdict[str, float] = defaultdict(float)
    for sign, group in ((1, members), (-2, others)):
        for one in group:
            for stem, weight in _terms(one).items():
                leads[stem] += sign * weight / len(group)
    best = sorted((stem for stem in leads if leads[stem] > 0), key=lambda s: (-leads[s], s))[:WORDS]
    length = hypot(*(leads[stem] for stem in best))
    return Signature(evaluator, {stem: round(leads[stem] / length, 6) for stem in best})
