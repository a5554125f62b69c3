"""How many times an output is judged, and how its repeats become one grade."""

from collections.abc import Iterable, Sequence
from math import fsum, sqrt

from msgspec import Struct, structs

from steelyard.core.records import Mark, Outcome, Rule, Settlement
from steelyard.core.taxonomy import EVALUATION_ERROR, GRADER_DISAGREEMENT, gravest

FIRST, FULL, CLOSE_CALL = 2, 5, 11
CLEAR_MAJORITY = 8 / 11
EPSILON = 1e-9

Asked = dict[int, Mark]
"""One judge's current answer for each repeat."""


class Grade(Struct, frozen=True, gc=False):
    """One evaluator's grade of one output. Scores run from 0 to 1 here."""

    outcome: Outcome
    score: float | None = None
    failure: str | None = None
    scaled: bool = False
    repeats: tuple[float, ...] = ()
    """Only the unconditional repeats: adaptive ones would bias the estimate of judge variance."""
    plain_mean: float | None = None
    confidence: float | None = None
    dropped: tuple[tuple[int, int], ...] = ()
    """The panel member and repeat of each value that the score leaves out."""
    errors: int = 0
    """Repeats that ended in an error. The grade comes from the others."""
    unfinished: bool = False
    """A planned judgment was never made, as opposed to having failed."""
    settlement: Settlement | None = None
    judged: "Grade | None" = None
    """The evaluator's own grade, if a human review has replaced it."""

    @property
    def is_steady(self) -> bool:
        return self.confidence is None or self.confidence > 5


UNFINISHED = Grade("error", unfinished=True)


def standing(rule: Rule, marks: Iterable[Mark]) -> list[Asked]:
    """For each panel member, the marks that count: a later attempt replaces only an error."""
    voices: list[Asked] = [{} for _ in range(rule.voices)]
    for mark in marks:
        if mark.key == rule.key:
            asked = voices[mark.voice]
            if mark.repeat not in asked or asked[mark.repeat].outcome == "error":
                asked[mark.repeat] = mark
    return voices


def least_repeats(rule: Rule, critical: bool) -> int:
    count = FIRST if rule.repeats == "auto" else rule.repeats
    return max(count, FULL) if critical and rule.is_model else count


def most_repeats(rule: Rule, critical: bool) -> int:
    count = FULL if rule.repeats == "auto" else least_repeats(rule, critical)
    return max(count, CLOSE_CALL) if critical and count >= FULL else count


def planned(rule: Rule, critical: bool, asked: Asked) -> int:
    """How many repeats this output needs, given the answers so far."""
    count = least_repeats(rule, critical)
    if rule.repeats == "auto" and count == FIRST and 0 in asked and 1 in asked:
        first, second = asked[0], asked[1]
        apart = abs(_share(rule, first) - _share(rule, second))
        if first.outcome != second.outcome or apart > 0.1 + EPSILON:
            count = FULL
    if critical and FULL <= count < CLOSE_CALL and all(n in asked for n in range(count)):
        votes = _usable(asked, count)
        if len(votes) > 1 and abs(2 * _passes(votes) - len(votes)) <= 1:
            count = CLOSE_CALL
    return count


def wanted(rule: Rule, critical: bool, voices: Sequence[Asked]) -> list[tuple[int, int]]:
    """The panel member and repeat of each judgment that is still needed."""
    return [
        (voice, repeat)
        for voice, asked in enumerate(voices)
        for repeat in range(planned(rule, critical, asked))
        if repeat not in asked
    ]


def grade(rule: Rule, critical: bool, marks: Iterable[Mark]) -> Grade:
    voices = [_one_voice(rule, critical, n, asked) for n, asked in enumerate(standing(rule, marks))]
    return voices[0] if len(voices) == 1 else _panel(voices)


def settled(rule: Rule, was: Grade, by: Settlement) -> Grade:
    """Apply a human verdict. It never replaces an error, and the repeats stay for calibration."""
    if was.outcome == "error":
        return was
    passed = by.outcome == "pass"
    score = float(passed) if by.score is None else by.score / 10
    found = was.failure if was.outcome == "fail" else None
    return structs.replace(
        was,
        outcome=by.outcome,
        score=score,
        failure=None if passed else by.failure or found or rule.failure,
        scaled=was.scaled or by.score is not None,
        plain_mean=score if was.plain_mean is None else was.plain_mean,
        settlement=by,
        judged=was,
    )


def trimmed(values: Sequence[float]) -> tuple[float, int | None]:
    """The mean without the one value farthest from the rest, and that value's index."""
    mean = fsum(values) / len(values)
    low, high = min(values), max(values)
    lean = (high - mean) - (mean - low)
    if len(values) < 3 or abs(lean) <= EPSILON:
        return mean, None
    index = values.index(high if lean > 0 else low)
    return (fsum(values) - values[index]) / (len(values) - 1), index


def _one_voice(rule: Rule, critical: bool, voice: int, asked: Asked) -> Grade:
    count = planned(rule, critical, asked)
    if any(n not in asked for n in range(count)):
        return UNFINISHED
    usable = _usable(asked, count)
    abstained = sum(asked[n].outcome == "abstained" for n in range(count))
    if abstained >= len(usable):
        return Grade("pending") if abstained else Grade("error", failure=EVALUATION_ERROR)

    shares = [_share(rule, mark) for mark in usable]
    mean = fsum(shares) / len(shares)
    variance = fsum((share - mean) ** 2 for share in shares) / len(shares)
    scaled, dropped = any(mark.value is not None for mark in usable), None
    passed: bool | None
    if scaled:
        score, dropped = trimmed(shares)
        pass_mark = rule.share(rule.threshold)
        passed = score > pass_mark + EPSILON if rule.negate else score >= pass_mark - EPSILON
        confidence = 10 - 50 * sqrt(variance)
    else:
        passed = mean > 0.5 if abs(mean - 0.5) > EPSILON else None
        score, confidence = float(mean > 0.5), 10 - 40 * variance
    if critical and count >= CLOSE_CALL:
        agreeing = sum((mark.outcome == "pass") == passed for mark in usable)
        passed = passed if agreeing / len(usable) >= CLEAR_MAJORITY - EPSILON else None

    if critical and rule.is_model and passed and 2 * len(usable) <= count:
        passed = None  # the replies that could not be read may all have been fails

    failure = gravest(mark.failure for mark in usable) or rule.failure
    unconditional = FIRST if rule.repeats == "auto" else least_repeats(rule, critical)
    if replayed := usable[0].replayed:  # a reused grade counts as one repeat, however many it had
        unconditional = 1
    return Grade(
        outcome="pending" if passed is None else "pass" if passed else "fail",
        score=None if passed is None else score,
        failure=GRADER_DISAGREEMENT if passed is None else None if passed else failure,
        scaled=scaled,
        repeats=tuple(s for s, m in zip(shares, usable, strict=True) if m.repeat < unconditional),
        plain_mean=mean,
        errors=count - len(usable) - abstained,
        confidence=max(0.0, confidence)
        if (len(usable) > 1 and not replayed) or rule.steady
        else None,
        dropped=() if dropped is None else ((voice, usable[dropped].repeat),),
    )


def _panel(voices: Sequence[Grade]) -> Grade:
    """Every judge must answer, and agree. Nothing is dropped across judges."""
    if errors := [voice for voice in voices if voice.outcome == "error"]:
        return max(errors, key=lambda voice: voice.unfinished)
    means = [voice.plain_mean for voice in voices if voice.plain_mean is not None]
    if len(means) < len(voices):
        return Grade("pending")
    scores = [voice.score for voice in voices if voice.score is not None]
    agreed = len(scores) == len(voices) and len({voice.outcome for voice in voices}) == 1
    confidences = [voice.confidence for voice in voices if voice.confidence is not None]
    rounds = zip(*(voice.repeats for voice in voices), strict=False)
    return Grade(
        outcome=voices[0].outcome if agreed else "pending",
        score=fsum(scores) / len(scores) if agreed else None,
        failure=gravest(voice.failure for voice in voices) if agreed else GRADER_DISAGREEMENT,
        scaled=any(voice.scaled for voice in voices),
        repeats=tuple(fsum(shares) / len(shares) for shares in rounds),
        plain_mean=fsum(means) / len(means),
        errors=sum(voice.errors for voice in voices),
        confidence=min(confidences, default=None),
        dropped=tuple(place for voice in voices for place in voice.dropped),
    )


def _usable(asked: Asked, count: int) -> list[Mark]:
    return [asked[n] for n in range(count) if asked[n].outcome in ("pass", "fail")]


def _passes(marks: Iterable[Mark]) -> int:
    return sum(mark.outcome == "pass" for mark in marks)


def _share(rule: Rule, mark: Mark) -> float:
    return float(mark.outcome == "pass") if mark.value is None else rule.share(mark.value)
