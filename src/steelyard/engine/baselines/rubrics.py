"""An edited rubric, held against its old wording on the outputs that have changed.

Judging the baseline again cannot show that a rubric was loosened, if the baseline never did what
the old one forbade.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from msgspec import structs

from steelyard.analysis.gate.comparison import Pairing
from steelyard.analysis.gate.weakening import REAL_CHANGE, successors
from steelyard.analysis.repeats import Grade
from steelyard.analysis.stats.shuffle import p_binomial
from steelyard.analysis.wording import counted
from steelyard.core.errors import BadInput
from steelyard.core.records import FILES_READ, Manifest, Rule
from steelyard.engine.baselines import sides
from steelyard.engine.grader import Grader
from steelyard.engine.prepared import PreparedExperiment
from steelyard.formats import nested
from steelyard.formats.text import FILE
from steelyard.spec import parts
from steelyard.store.db.database import Database
from steelyard.store.runs import evidence
from steelyard.store.runs.evidence import Arm
from steelyard.store.runs.runs import StoredRun

WORDING = (
    *("rubric", "prompt", "dimensions", "claims", "labels", "against", "positions", "path"),
    *("evidence", "scale", "threshold", "negate"),
)
"""Only these come from the baseline, whose saved file must not choose a model, a key or a path."""
LIKELY_CHANGE = 0.07


def old_judges(prepared: PreparedExperiment, run: StoredRun, baseline: StoredRun) -> list[Grader]:
    """Each edited judge, with today's model and the baseline's wording."""
    found = []
    for after, rule, wording in edited(run.manifest, baseline.manifest):
        given, now = prepared.spec.experiment.evaluators[after], prepared.graders[after]
        kept = {key: value for key, value in given.items() if key not in (*WORDING, "health")}
        with suppress(BadInput):
            judge = parts.evaluator(kept | wording, prepared.spec, prepared.host, after)
            found.append(Grader(judge.plugin, rule, now.classes))
    return found


def changed(db: Database, run: StoredRun, baseline: StoredRun, pairing: Pairing) -> list[int]:
    """The run's positions of the cases whose first output the baseline never gave."""
    old = evidence.read(db, baseline, Arm.MAIN, [case.position for case in pairing.before])
    new = evidence.read(db, run, Arm.MAIN, [case.position for case in pairing.after])
    both = zip(old, new, strict=True)
    return [now.position for was, now in both if not sides.answers(now, 1) <= sides.answers(was)]


def loosened(
    db: Database, run: StoredRun, baseline: StoredRun, pairing: Pairing, tolerance: float
) -> Iterator[str]:
    for after, rule, _ in edited(run.manifest, baseline.manifest):
        old = sides.results(db, run, [case.position for case in pairing.after], [rule])
        firsts = [
            (now, then.graded.trials[0], now.graded.trials[0])
            for then, now in zip(old, pairing.after, strict=True)
        ]
        name = run.manifest.evaluators[after].name
        moves = [(case, _agreed(a.grades[0]), _agreed(b.grades[after])) for case, a, b in firsts]
        hidden = [case for case, *move in moves if move == ["fail", "pass"]]
        opposite = Counter(move[1:] for move in moves)["pass", "fail"]
        net, p = len(hidden) - opposite, p_binomial(len(hidden), opposite)
        voted = rule.repeats != 1  # a single verdict may be a slip
        beyond = net > tolerance * len(moves) and (voted or p <= LIKELY_CHANGE)
        if beyond or (net > 0 and p <= REAL_CHANGE) or (voted and any(c.critical for c in hidden)):
            outputs = counted(len(hidden), "output")
            yield f'"{name}" passes {outputs} that its old rubric fails'


def _agreed(grade: Grade) -> str | None:
    """The outcome, unless its repeats disagreed: a borderline output falls either way."""
    return grade.outcome if grade.is_steady else None


def edited(run: Manifest, baseline: Manifest) -> Iterator[tuple[int, Rule, dict[str, Any]]]:
    """The index in the run, the rule that the old wording judges under, and that wording."""
    for before, after in successors(baseline.evaluators, run.evaluators).items():
        was, now = baseline.evaluators[before], run.evaluators[after]
        if was.required and was.type == now.type == "judge" and was.version != now.version:
            old, new = _wording(baseline, before), _wording(run, after)
            if old and new and old != new:
                key = f"{was.key}@wording"
                yield after, structs.replace(was, key=key, voices=now.voices), old


def _wording(manifest: Manifest, index: int) -> dict[str, Any] | None:
    """With the text of each file in place of its name. None if the manifest lacks any."""
    specs = manifest.experiment.get("evaluators") or ()
    if index >= len(specs) or not isinstance(given := specs[index], Mapping):
        return None
    files = manifest.facts.get(manifest.evaluators[index].name, {}).get(FILES_READ, {})

    def spelled(text: str) -> str:
        if text.startswith(FILE) and (text := str(files[text])).startswith(FILE):
            raise KeyError(text)
        return text

    try:
        return {key: nested.replaced(given[key], spelled) for key in WORDING if key in given}
    except (KeyError, TypeError):
        return None
