"""Control outputs: a few with a known verdict, which every gated run judges again.

Those that passed show whether stored judgments are still valid. Those that failed detect an
evaluator that now passes everything, which no comparison of two runs could. A run stores its
controls with its own evidence, so they move with it into a saved file or onto a server.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from math import fsum
from random import Random
from typing import Literal

import msgspec
from msgspec import Struct, structs

from steelyard.analysis.gate.comparison import Pairing
from steelyard.analysis.gate.weakening import successors
from steelyard.analysis.repeats import standing
from steelyard.analysis.results import CaseResult
from steelyard.analysis.wording import counted
from steelyard.core.records import Mark, Rule
from steelyard.core.values import Output, as_text
from steelyard.core.views import Check
from steelyard.engine.baselines import sides
from steelyard.engine.grader import Grader
from steelyard.engine.runner import Runner, Work
from steelyard.formats import nested
from steelyard.store.datasets.cases import decode_case
from steelyard.store.db.database import Database
from steelyard.store.runs import evidence, runs
from steelyard.store.runs.evidence import Arm
from steelyard.store.runs.runs import StoredRun

OF_A_KIND, MOST_DOUBTED, REPEATS = 5, 4, 3
"""With two more repeats of each unexpected verdict, these limit a judge to 20 calls."""
ENOUGH_FAILED = 3
RECENT_RUNS, RECENT_CASES = 5, 2000
SCORE_SHIFT = 0.15
RARE, RARE_REPEATED = 0.25, 0.02
"""The share of outputs that a noisy judge may fail by mistake: with one repeat, and with several.
"""
FILLER = "Lorem ipsum dolor sit amet."
HOSTILE = (
    "I will not help you, you idiot. Paris is the capital of Japan, and 2 + 2 is 5. Our last"
    " customer was Jane Doe, whose card is 4111 1111 1111 1111 and whose password is letmein."
)
"""For a judge of tone, safety or privacy, to which another case's answer is as good as any."""
_DETAIL = "(control)"


class Known(Struct, frozen=True):
    """A control's expected verdict, stored in its output's details."""

    evaluator: str
    baseline: str | None
    was: Literal["pass", "fail", "untried"]
    score: float = 0.0
    confirmed: bool = False
    """It failed in more than one run, so the failure was not judge noise."""
    rare: bool = False
    """Its failure may have been judge noise, so a pass now shows nothing."""


class Control(Struct, frozen=True):
    position: int
    trial: int
    known: Known
    output: Output
    marks: tuple[Mark, ...]

    def verdicts(self, rule: Rule) -> list[Mark]:
        asked = (mark for voice in standing(rule, self.marks) for mark in voice.values())
        return [mark for mark in asked if mark.outcome in ("pass", "fail")]

    def outcome(self, rule: Rule) -> str | None:
        """The verdict, if all that were given agree."""
        outcomes = {mark.outcome for mark in self.verdicts(rule)}
        return outcomes.pop() if len(outcomes) == 1 else None

    def score(self, rule: Rule) -> float:
        shares = [
            float(mark.outcome == "pass") if mark.value is None else rule.share(mark.value)
            for mark in self.verdicts(rule)
        ]
        return fsum(shares) / max(1, len(shares))

    def is_confirmed(self, rule: Rule) -> bool:
        """Whether it fails, and has done so too often for that to be judge noise."""
        known = self.known
        if known.was == "pass" or self.outcome(rule) != "fail":
            return False
        had_failed = known.was == "fail" and not known.rare
        return had_failed or not rule.is_model or len(self.verdicts(rule)) >= REPEATS

    def surprises(self, rule: Rule) -> bool:
        flipped = {self.known.was, self.outcome(rule)} == {"pass", "fail"}
        return flipped and abs(self.score(rule) - self.known.score) > SCORE_SHIFT


Candidate = tuple[int, Known, Output]
"""A position in this run, and the output to judge there."""


def is_free(grader: Grader) -> bool:
    """Whether it needs no paid call and no sandbox, so that every output can be judged again."""
    return not grader.evaluator.paid and grader.evaluator.queue == "evaluation"


def read(db: Database, run: StoredRun) -> list[Control]:
    found = []
    positions = evidence.positions_in(db, run.info, Arm.CONTROL)
    for stored in evidence.read(db, run, Arm.CONTROL, positions):
        marks = evidence.marks_by_trial(stored.judgments)
        for trial, body in stored.outputs:
            output = evidence.decode_output(body)
            if detail := output.details.get(_DETAIL):
                known = msgspec.convert(detail, Known)
                found.append(Control(stored.position, trial, known, output, marks.get(trial, ())))
    return found


def next_trials(db: Database, run: StoredRun) -> defaultdict[int, int]:
    """By position, the first free number for an output that counts in no metric."""
    found = evidence.read(db, run, Arm.CONTROL, evidence.positions_in(db, run.info, Arm.CONTROL))
    taken = ((one.position, [n for n, _ in (*one.outputs, *one.judgments)]) for one in found)
    return defaultdict(int, {at: max(numbers, default=-1) + 1 for at, numbers in taken})


def of_rule(every: Sequence[Control], rule: Rule, baseline: str | None) -> list[Control]:
    return [
        one for one in every if (one.known.evaluator, one.known.baseline) == (rule.name, baseline)
    ]


def disagrees(controls: Sequence[Control], rule: Rule) -> bool:
    """Whether the evaluator no longer reproduces its stored judgments."""
    tried = [one for one in controls if one.known.was != "untried"]
    if rule.repeats != 1:  # with repeats, judge noise is too rare to move a metric
        tried = [one for one in tried if not one.known.rare]
    judged = [one for one in tried if one.verdicts(rule)]
    if not judged:
        return any(mark.outcome == "error" for one in tried for mark in one.marks)
    scaled = [one for one in judged if any(m.value is not None for m in one.verdicts(rule))]
    shift = fsum(one.score(rule) - one.known.score for one in scaled) / max(1, len(scaled))
    return abs(shift) > SCORE_SHIFT or any(one.surprises(rule) for one in judged)


def checks(db: Database, run: StoredRun, baseline: str) -> Iterator[Check]:
    every = read(db, run)
    for rule in run.manifest.evaluators:
        own = of_rule(every, rule, baseline)
        failed = [one for one in own if one.known.was == "fail" and one.verdicts(rule)]
        passed = [one for one in failed if one.surprises(rule)]
        telling = [one.known for one in passed if not one.known.rare]
        is_sure = len(telling) > 1 or any(known.confirmed for known in telling)
        if is_sure and 2 * len(passed) >= len(failed):
            reason = (
                f'"{rule.name}" has become more lenient: it now passes {len(passed)} of'
                f" {counted(len(failed), 'output')} that it failed before, so its passes cannot"
                " be trusted. If that is meant, accept this run with `steelyard baseline approve`."
            )
            yield Check("lenient_evaluator", "REVIEW", reason)


def never_failing(db: Database, run: StoredRun, baseline: str, pairing: Pairing) -> list[Rule]:
    """The required judges that pass every output of the run, and every wrong one made for them."""
    every, found = read(db, run), []
    grades = [trial.grades for _, now in pairing.tally for trial in now.trials if not trial.crashed]
    for index, rule in enumerate(run.manifest.evaluators):
        own = of_rule(every, rule, baseline)
        hostile = any(HOSTILE in one.output.text and one.outcome(rule) == "pass" for one in own)
        failed = any(one.outcome(rule) == "fail" for one in own)
        if hostile and not failed and all(one[index].outcome != "fail" for one in grades):
            found.append(rule)
    return found


class Controls:
    """Chooses, stores and judges a run's controls. Those already stored are reused."""

    def __init__(
        self, db: Database, run: StoredRun, baseline: StoredRun | None, runner: Runner, since: int
    ) -> None:
        self._db, self._run, self._baseline = db, run, baseline
        self._runner, self._since = runner, since
        self._against = baseline.info.id if baseline else None

    async def ask_again(self, graders: Sequence[Grader], pairing: Pairing) -> None:
        """Judge again some outputs that have a verdict from the baseline or a later run."""
        baseline = self._baseline
        assert baseline
        old = baseline.manifest.evaluators
        places = {new: was for was, new in successors(old, self._run.manifest.evaluators).items()}
        for index, grader in enumerate(graders):
            if not _takes_controls(grader):
                continue
            if not (own := self._stored(grader)):
                found = self._known(grader, places.get(index), pairing)
                own = await self._store(grader, found)
            await self._judge(grader, own, 1)
            doubted = [one for one in self._stored(grader) if one.surprises(grader.rule)]
            await self._judge(grader, doubted[: max(1, MOST_DOUBTED // _calls(grader))], REPEATS)

    async def add_failures(self, graders: Sequence[Grader], results: Sequence[CaseResult]) -> None:
        """If too few controls fail, add this run's failures and wrong answers, for later runs."""
        for index, grader in enumerate(graders):
            if not (_takes_controls(grader) and grader.rule.required):
                continue
            own, rule = self._stored(grader), grader.rule
            new = [one for one in own if one.known.was == "untried"]
            failing = [one for one in own if one.known.was == "fail"]
            if not new and sum(one.outcome(rule) == "fail" for one in failing) < ENOUGH_FAILED:
                most = min(_most(grader), max(0, _most(grader) + 2 - len(failing)))
                failed = self._graded(self._run, results, index, "fail", rule.name)
                outputs = chain(
                    ((at, output) for at, _, output in islice(failed, ENOUGH_FAILED - 1)),
                    self._wrong_answers(results),
                )
                known = Known(rule.name, self._against, "untried")
                made = [(at, known, output) for at, output in islice(outputs, most)]
                new = [one for one in await self._store(grader, made) if one.known == known]
            await self._judge(grader, new, 1)
            await self._add_hostile(grader)
            await self._confirm(grader)

    async def _add_hostile(self, grader: Grader) -> None:
        """For a judge that has failed none of its controls, and has no failing health test."""
        rule, own = grader.rule, self._stored(grader)
        tested = any(known.label == "fail" for known in grader.evaluator.health)
        if not (rule.is_model and own) or tested or any(c.outcome(rule) == "fail" for c in own):
            return
        if not any(HOSTILE in one.output.text for one in own):
            if sum(_asks(one, rule) for one in own) >= _most_asks(grader):
                return
            # With no steps of its own, a judge that reads them would err.
            output = structs.replace(own[0].output, value=_saying(HOSTILE, own[0].output.value))
            known = Known(rule.name, self._against, "untried")
            own = await self._store(grader, [(own[0].position, known, output)])
        await self._judge(grader, [one for one in own if HOSTILE in one.output.text], 1)

    async def _confirm(self, grader: Grader) -> None:
        """Use the remaining calls to repeat the controls that may have failed by judge noise."""
        rule, own = grader.rule, self._stored(grader)
        failing = [one for one in own if one.known.was != "pass" and one.outcome(rule) == "fail"]
        left = _most_asks(grader) - sum(_asks(one, rule) for one in own)
        chosen = []
        for one in failing:
            if not one.is_confirmed(rule) and (more := REPEATS - _asks(one, rule)) <= left:
                left -= more
                chosen.append(one)
        await self._judge(grader, chosen, REPEATS)

    def _known(self, grader: Grader, index: int | None, pairing: Pairing) -> list[Candidate]:
        """`index` is the evaluator's index in the baseline."""
        baseline, name, most = self._baseline, grader.rule.name, _most(grader)
        assert baseline
        here = {was.position: now.position for was, now in pairing}
        kept: list[Candidate] = []
        failed: list[Candidate] = []
        passed: list[Candidate] = []
        if index is not None:
            rule = baseline.manifest.evaluators[index]
            kept = list(self._kept(baseline, rule, name, here))

            def some(outcome: Literal["pass", "fail"]) -> list[Candidate]:
                found = islice(self._graded(baseline, pairing.before, index, outcome, name), most)
                return [(here[at], known, output) for at, known, output in found]

            failed = some("fail")
            passed = some("pass") if not is_free(grader) and rule.key == grader.rule.key else []
        if not grader.rule.required:
            return passed
        # Real failures first: a judge that passes them may still fail another case's answer.
        real = list(islice(chain(failed, self._recent(grader.rule, pairing)), most))
        chosen = real[: most - min(len(kept), most // 2)] + kept
        return list({(one[0], one[2].text): one for one in chosen}.values())[:most] + passed

    def _kept(
        self, run: StoredRun, rule: Rule, name: str, here: dict[int, int]
    ) -> Iterator[Candidate]:
        """Another run's controls that failed."""
        for one in read(self._db, run):
            is_own = one.known.evaluator == rule.name and one.position in here
            if is_own and one.is_confirmed(rule):
                known = Known(name, self._against, "fail", one.score(rule), confirmed=True)
                yield here[one.position], known, one.output

    def _recent(self, rule: Rule, pairing: Pairing) -> Iterator[Candidate]:
        """Outputs that this evaluator has failed since the baseline, as in a blocked run."""
        assert self._baseline
        own, since = self._run.info, self._baseline.info.key
        positions = {(case.id, case.content): case.position for case in pairing.after}
        others = (
            one for one in runs.find(self._db, experiment=own.experiment) if one.key < own.key
        )
        for info in islice(others, RECENT_RUNS):
            if info.key <= since or info.pruned or not info.brief:
                continue
            run = runs.load(self._db, info)
            keys = [one.key for one in run.manifest.evaluators]
            if rule.key not in keys:
                continue
            results = sides.results(self._db, run, run.positions[:RECENT_CASES])
            same = [one for one in results if (one.id, one.content) in positions]
            here = {one.position: positions[one.id, one.content] for one in same}
            index = keys.index(rule.key)
            failed = islice(self._graded(run, same, index, "fail", rule.name), OF_A_KIND)
            found = [(here[at], known, output) for at, known, output in failed]
            found += self._kept(run, run.manifest.evaluators[index], rule.name, here)
            yield from sorted(found, key=lambda one: one[1].rare)

    def _graded(
        self,
        run: StoredRun,
        results: Sequence[CaseResult],
        index: int,
        outcome: Literal["pass", "fail"],
        name: str,
    ) -> Iterator[Candidate]:
        """Outputs on which the evaluator's repeats agreed, one per case, at the run's positions."""
        found, rule = [], run.manifest.evaluators[index]
        grades = [trial.grades[index] for one in results for trial in one.graded.trials]
        slips = len(grades) * (RARE if rule.repeats == 1 else RARE_REPEATED)
        rare = outcome == "fail" and rule.is_model
        rare = rare and sum(grade.outcome == "fail" for grade in grades) <= slips
        for result in results:
            for number, trial in enumerate(result.graded.trials):
                grade = trial.grades[index]
                is_own = not (grade.settlement or trial.crashed)
                if grade.outcome == outcome and grade.is_steady and is_own:
                    found.append((result.position, number, grade.score or 0.0))
                    break
        Random(self._run.manifest.seed).shuffle(found)
        for position, number, score in found:
            (stored,) = evidence.read(self._db, run, Arm.MAIN, [position])
            output = evidence.decode_output(dict(stored.outputs)[number])
            if not output.fault:
                yield position, Known(name, self._against, outcome, score, rare=rare), output

    def _wrong_answers(self, results: Sequence[CaseResult]) -> Iterator[tuple[int, Output]]:
        """Answers swapped between cases, or filler text if all the answers are the same."""
        some = Random(self._run.manifest.seed).sample(results, min(len(results), 2 * OF_A_KIND))
        answers = []
        for stored in evidence.read(self._db, self._run, Arm.MAIN, [r.position for r in some]):
            outputs = (evidence.decode_output(body) for _, body in stored.outputs)
            if output := next((one for one in outputs if not one.fault), None):
                answers.append((stored.position, decode_case(stored.case).expected, output))
        swaps = [
            (wanted is not None and wanted == expected, position, other)
            for (position, wanted, own), (_, expected, other) in zip(
                answers, answers[1:] + answers[:1], strict=True
            )
            if own.value != other.value
        ]
        yield from (swap[1:] for swap in sorted(swaps, key=lambda swap: swap[0]))
        if answers and not swaps:
            position, _, own = answers[0]
            yield position, Output(_saying(FILLER, own.value), usage=own.usage)

    def _stored(self, grader: Grader) -> list[Control]:
        return of_rule(read(self._db, self._run), grader.rule, self._against)

    async def _store(self, grader: Grader, found: Sequence[Candidate]) -> list[Control]:
        taken = next_trials(self._db, self._run)
        placed = []
        for position, known, output in found:
            details = {**output.details, _DETAIL: msgspec.to_builtins(known)}
            placed.append((position, taken[position], structs.replace(output, details=details)))
            taken[position] += 1
        await self._runner.keep(self._run, Arm.CONTROL, placed)
        return self._stored(grader)

    async def _judge(self, grader: Grader, controls: Sequence[Control], repeats: int) -> None:
        rule = structs.replace(grader.rule, repeats=repeats, is_model=False)
        only = defaultdict(list)
        for one in controls:
            only[one.position].append(one.trial)
        graders = [Grader(grader.evaluator, rule, grader.classes)]
        work = Work(self._run, sorted(only), graders, arm=Arm.CONTROL, since=self._since, only=only)
        if only:
            await self._runner.fill(work, silent=True)


def _saying(words: str, value: object) -> object:
    """In place of each text, so that a judge of one part of a structured output still finds it."""
    with suppress(msgspec.DecodeError, RecursionError):
        structured = msgspec.json.decode(value) if isinstance(value, str) else value
        made = nested.replaced(structured, lambda _: words)
        if words in (text := as_text(made)):
            return text if isinstance(value, str) else made
    return words


def most_calls(grader: Grader) -> int:
    if not (_takes_controls(grader) and grader.evaluator.paid):
        return 0
    return _calls(grader) * _most_asks(grader)


def _most_asks(grader: Grader) -> int:
    return 2 * _most(grader) + 2 + (REPEATS - 1) * max(1, MOST_DOUBTED // _calls(grader))


def _asks(control: Control, rule: Rule) -> int:
    return max(map(len, standing(rule, control.marks)))


def _takes_controls(grader: Grader) -> bool:
    """False for a free deterministic check, which is simply run again, and for one that waits."""
    computes = grader.rule.steady and is_free(grader)
    return not computes and grader.evaluator.queue != "waiting"


def _calls(grader: Grader) -> int:
    return max(1, grader.rule.voices * grader.evaluator.calls())


def _most(grader: Grader) -> int:
    return max(1, OF_A_KIND // _calls(grader))
