"""The measures of a ranking, as trec_eval defines them."""

from collections.abc import Callable, Iterable
from math import log2

from msgspec import Struct


class Ranking(Struct, frozen=True, gc=False):
    gains: list[float]
    """The grade at each rank. What is unjudged, or was ranked before, has 0."""
    grades: list[float]
    """Those of all that was judged."""
    level: float
    """The least grade that is relevant."""

    def hits(self, depth: int | None) -> list[int]:
        """The ranks, from 1, of the relevant items."""
        return [rank for rank, gain in enumerate(self.gains[:depth], 1) if gain >= self.level]

    def relevant(self) -> int:
        return sum(grade >= self.level for grade in self.grades)


def share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def average_precision(ranking: Ranking, depth: int | None) -> float:
    precisions = (found / rank for found, rank in enumerate(ranking.hits(depth), 1))
    return share(sum(precisions), ranking.relevant())


def reciprocal_rank(ranking: Ranking, depth: int | None) -> float:
    return 1 / hits[0] if (hits := ranking.hits(depth)) else 0.0


def recall(ranking: Ranking, depth: int | None) -> float:
    return share(len(ranking.hits(depth)), ranking.relevant())


def precision(ranking: Ranking, depth: int | None) -> float:
    """A ranking shorter than `depth` is still divided by it."""
    return share(len(ranking.hits(depth)), depth or len(ranking.gains))


def success(ranking: Ranking, depth: int | None) -> float:
    return float(bool(ranking.hits(depth)))


def ndcg(ranking: Ranking, depth: int | None) -> float:
    """The gain is the grade itself, whatever level counts as relevant."""

    def discounted(gains: Iterable[float]) -> float:
        return sum(gain / log2(rank + 1) for rank, gain in enumerate(gains, 1) if gain > 0)

    ideal = sorted(ranking.grades, reverse=True)
    return min(share(discounted(ranking.gains[:depth]), discounted(ideal[:depth])), 1.0)


METRICS: dict[str, Callable[[Ranking, int | None], float]] = {
    "map": average_precision,
    "mrr": reciprocal_rank,
    "recall": recall,
    "precision": precision,
    "success": success,
    "ndcg": ndcg,
}
