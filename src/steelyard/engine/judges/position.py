"""A pairwise judge that always picks one position ties every pair, and so would pass anything."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from steelyard.analysis.results import CaseResult
from steelyard.core.records import Rule
from steelyard.core.views import Check
from steelyard.engine.views import Viewer

TIE, FEWEST_CASES, CASES_READ, MOSTLY = 0.5, 5, 200, 0.9


def checks(rules: Sequence[Rule], results: Sequence[CaseResult], viewer: Viewer) -> Iterator[Check]:
    """A sound judge may follow the order on close pairs, but not on nearly all."""
    for index, rule in enumerate(rules):
        if not (rule.required and rule.is_model):
            continue
        grades = (trial.grades[index] for one in results for trial in one.graded.trials)
        ties = [g.score == TIE and g.outcome == "pass" for g in grades if g.score is not None]
        if not ties or sum(ties) < MOSTLY * len(ties):
            continue
        cases, picks = set(), Counter[tuple[str, ...]]()
        for view in viewer.views(list(islice(results, CASES_READ))):
            for one in (one for trial in view.trials for one in trial.judgments):
                details = one.details or {}
                if one.evaluator == rule.name and "picks" in details and "identical" not in details:
                    cases.add(view.id)
                    picks[tuple(details["picks"])] += 1
        for place in ("first", "second"):
            if len(cases) >= FEWEST_CASES and picks[place, place] >= MOSTLY * picks.total():
                reason = (
                    f'"{rule.name}" picks the answer shown {place}, whichever that is, so its ties'
                    " say nothing about the outputs. Give it a clearer rubric or another model."
                )
                yield Check("position_bias", "REVIEW", reason)
