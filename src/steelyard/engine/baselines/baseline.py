"""The baseline as a run's gate sees it, read from the store. Nothing here makes a call."""

from collections.abc import Iterator
from functools import cached_property

import msgspec
from msgspec import Struct, structs

from steelyard.analysis.gate import gaps, weakening
from steelyard.analysis.gate import usage as usage_rules
from steelyard.analysis.gate.comparison import BASELINE_TRIALS, Pairing
from steelyard.analysis.gate.gate import Against
from steelyard.analysis.gate.measures import evaluator_key
from steelyard.analysis.gate.regression import EPSILON
from steelyard.analysis.report import (
    Attribution,
    Known,
    StepComparison,
    TotalLoss,
    Trials,
    UsageShift,
)
from steelyard.analysis.results import CaseResult
from steelyard.analysis.wording import counted, listed, percent
from steelyard.core.hints import hint
from steelyard.core.policy import Policy
from steelyard.core.records import CRITERIA, Manifest
from steelyard.core.simulation import USER_VERSION
from steelyard.core.views import Check
from steelyard.engine import traces
from steelyard.engine.baselines import controls, edits, loosening, rubrics, sides, steps, usage
from steelyard.engine.baselines.sides import PairedRuns
from steelyard.engine.redaction import withheld
from steelyard.store.db.database import Database
from steelyard.store.runs import runs
from steelyard.store.runs.runs import StoredRun


class _Compared(Struct):
    total_losses: dict[str, TotalLoss] = {}


class Inherited(Struct):
    """What the next run inherits from a baseline's report."""

    policy: Policy
    manifest: Manifest
    accepted: dict[str, Known] = {}
    accepted_gaps: dict[str, list[str]] = {}
    late_tools: list[str] = []
    comparison: _Compared | None = None
    trials: Trials | None = None

    @classmethod
    def of(cls, db: Database, run: StoredRun) -> "Inherited":
        return msgspec.json.decode(runs.ending(db, run.info)[0], type=cls)

    @property
    def deterministic(self) -> bool:
        return bool(self.trials and self.trials.deterministic)


class Baseline:
    def __init__(
        self, db: Database, run: StoredRun, results: list[CaseResult], baseline: StoredRun
    ) -> None:
        self._db, self._candidate, self._results, self.run = db, run, results, baseline
        self.inherited = Inherited.of(db, baseline)
        self.sides = PairedRuns(db, run, results, baseline)
        self.rules = self.sides.rules_in_force()
        """The evaluators under which it is compared."""
        self.pairing: Pairing = self.sides.under(self.rules)
        today = run.manifest.evaluators
        self._names = weakening.new_names(baseline.manifest.evaluators, today)
        self.judged_again = [a.name for a, b in zip(self.rules, today, strict=True) if a != b]

    def against(self, policy: Policy) -> Against:
        db, run, info, inherited = self._db, self._candidate, self.run.info, self.inherited
        known, accepted = inherited.accepted, inherited.accepted_gaps
        carried = inherited.comparison.total_losses if inherited.comparison else {}
        if approvals := runs.approvals(db, info):  # which makes it the reference run
            known, carried = msgspec.convert(approvals[-1].known, dict[str, Known]), {}
            accepted = accepted | gaps.approve(self.sides.original, self.run.manifest.evaluators)
        names = self._names
        accepted = {id: [names.get(name, name) for name in own] for id, own in accepted.items()}
        keys = {evaluator_key(was): evaluator_key(now) for was, now in names.items()}
        carried = carried | {keys[key]: total for key, total in carried.items() if key in keys}
        fresh = sides.reruns(db, run, info.id)
        if not policy.confirm:
            critical = {case.id for case in self._results if case.critical}
            fresh = {id: trials for id, trials in fresh.items() if id not in critical}
        shared = {case.id for case in self.pairing.after} if accepted else ()
        return Against(
            run=info.id,
            label=info.label,
            pairing=self.pairing,
            regraded=self.rules != self.run.manifest.evaluators,
            fresh=fresh,
            known=known,
            accepted_gaps={id: names for id, names in accepted.items() if id in shared},
            carried=carried,
            live=not run.manifest.target.recorded,
            auto_trials=run.manifest.auto_trials,
        )

    @cached_property
    def usage(self) -> dict[str, UsageShift]:
        return usage.compare(self._db, self._candidate, self.run, self.pairing)

    def steps(self) -> StepComparison | None:
        return steps.explain(self._db, self._candidate, self.run, self.pairing)

    def attribution(self) -> tuple[Attribution | None, float]:
        """The attribution, and the share of cases in which judge drift could hide a loss."""
        if not self.judged_again:
            return self._qualified(self.sides.attribution(self.pairing)), 0.0
        before = self.sides.under(self._candidate.manifest.evaluators)
        found = self.sides.attribution(self.pairing, as_known=before)
        drifted = found and found.silent_drift
        return self._qualified(found), self.sides.obscured(before, self.pairing) if drifted else 0.0

    @property
    def _user_changed(self) -> bool:
        sides = (run.manifest.facts.get("(target)", {}) for run in (self.run, self._candidate))
        was, now = (facts.get(USER_VERSION) for facts in sides)
        return bool(was and now and was != now)

    def _qualified(self, found: Attribution | None) -> Attribution | None:
        """The target's part cannot be told from that of another simulated user."""
        if not (found and self._user_changed and "target" in found.causes):
            return found
        said = (
            f"The score moved by {found.total:+.2f}. The simulated user changed, so"
            f" {found.target:+.2f} of that may be due to the user or to the target."
        )
        causes = [cause for cause in found.causes if cause != "target"]
        return structs.replace(found, causes=causes, explanation=said)

    @cached_property
    def _traced(self) -> tuple[float, float]:
        """On each side, the share of outputs whose steps a required judge could see."""
        db, run = self._db, self._candidate
        if not any(rule.is_model and rule.required for rule in run.manifest.evaluators):
            return 0.0, 0.0
        was, now = (traces.tally(db, side).share for side in (self.run, run))
        return (0.0, 0.0) if was is None or now is None else (was, now)

    def checks(self, policy: Policy, own_policy: Policy) -> Iterator[Check]:
        """Checks that apply whatever the results. A what-if policy does not count as weakening."""
        db, run, was = self._db, self._candidate, self.inherited.policy
        old = self.run.manifest.evaluators
        minimums = {self._names.get(name, name): least for name, least in was.evaluators.items()}
        renamed = structs.replace(was, evaluators=minimums)
        loosened, tried = weakening.policy(renamed, own_policy), weakening.policy(renamed, policy)
        as_scored = self.sides.as_scored.before
        ended = structs.replace(self.run, manifest=self.inherited.manifest)
        yield from weakening.check(
            [
                *weakening.evaluators(old, run.manifest.evaluators, was),
                *weakening.more_lenient(old, self.rules, as_scored, self.pairing, was.tolerance),
                *rubrics.loosened(db, run, self.run, self.sides.as_scored, was.tolerance),
                *self._lifted_by_weights(was),
                *self._fewer_secrets(),
                *traces.lost(*self._traced),
                *(
                    said
                    for key, said in loosened.items()
                    if key in tried and not (key == "scope" and run.smoke)
                ),
            ]
        )
        yield from loosening.checks(db, run, ended, self.sides.as_scored, was)
        if self._user_changed:
            reason = "The simulated user is not the baseline's, so a loss could go unseen."
            yield Check("user_changed", "REVIEW", reason).advising(hint("approve"))
        yield from (lenient := list(controls.checks(db, run, self.run.info.id)))
        if not lenient and self._never_failing and not controls.read(db, self.run):
            yield from self._unproven()
        yield from withheld.checks(db, self.run, self.pairing.before)
        yield from edits.checks(db, run, self.run, self.pairing)
        if usage_rules.limits(policy):
            found = usage_rules.checks(policy, self.usage)
            yield from (check for check in found if check.decision != "PASS")

    @cached_property
    def _never_failing(self) -> str:
        """A judge that the baseline lacks is left out, since it can hide no loss."""
        found = controls.never_failing(self._db, self._candidate, self.run.info.id, self.pairing)
        kept = [f'"{rule.name}"' for rule in found if rule.name in self._names.values()]
        return listed(kept) if kept else ""

    def _unproven(self) -> Iterator[Check]:
        """The baseline kept no controls, so nothing shows whether the judge was always so."""
        if changed := rubrics.changed(self._db, self._candidate, self.run, self.pairing):
            reason = (
                f"{self._never_failing} passes even outputs that were made to be wrong, so its"
                f" passes of {counted(len(changed), 'changed output')} cannot be trusted. Check the"
                " judge, or give it a health test that it fails."
            )
            yield Check("lenient_evaluator", "REVIEW", reason).advising(hint("approve"))

    def usage_notes(self, policy: Policy) -> Iterator[str]:
        found = usage_rules.checks(policy, self.usage)
        yield from (check.reason for check in found if check.decision == "PASS")
        yield from usage_rules.large_rises(policy, self.usage)
        sides = (self.run.manifest, self._candidate.manifest)
        was, now = (side.experiment.get("concurrency") for side in sides)
        if was != now and policy.latency_increase is not None:
            yield "The baseline ran at another concurrency, which may itself change the latency."

    def drift_checks(
        self, attribution: Attribution | None, obscured: float, policy: Policy
    ) -> Iterator[Check]:
        before, after = self.pairing.before, self.pairing.after
        if before and not any(any(one.graded.scores) for one in before):
            blind = "No regression could be detected."
            if attribution and attribution.judge < 0:
                cause = "Judged again today, every output of the baseline scores 0."
                yield Check("nothing_compared", "REVIEW", f"{blind} {cause} Check the evaluators.")
            elif not (self.run.info.approved or any(any(one.graded.passes) for one in after)):
                cause = "Nothing passes here, and the whole baseline scores 0."
                yield Check("nothing_compared", "REVIEW", f"{blind} {cause} Check the target.")
        if obscured > policy.tolerance:
            reason = (
                f"A judge has drifted. On {percent(obscured)} of the cases it no longer gives the"
                " baseline's verdict, and the output has changed too, so a loss there could go"
                " unseen."
            )
            yield Check("judge_drift", "REVIEW", reason)

    def notes(self, manifest: Manifest) -> Iterator[str]:
        """`manifest` is the run's, with the models that answered."""
        if names := self.sides.changed_evaluators:
            yield f"Evaluators changed ({listed(names)}), so both runs are compared under today's."
        if names := self.sides.swapped_models(manifest.models, self.inherited.manifest.models):
            yield f"The served model differs from the baseline's for: {listed(names)}."
        if names := self.judged_again:
            yield f"To compare fairly, these evaluators re-scored the baseline: {listed(names)}."
        if self._never_failing:
            yield (
                f"{self._never_failing} failed nothing here, not even outputs that were made to be"
                " wrong. To notice if it passes everything, give it a health test that it fails."
            )
        edited = [
            rule for rule in manifest.evaluators if rule.name in self.sides.changed_evaluators
        ]
        if CRITERIA not in self.run.manifest.facts and any(r.type == "python" for r in edited):
            yield (
                "The baseline is from an earlier release, which kept too little to tell whether a"
                " Python evaluator was edited. Make it again, with the label."
            )
        yield from traces.gained(*self._traced)
        fewest = min((len(was.trials) for was, _ in self.pairing.tally), default=BASELINE_TRIALS)
        live = not (manifest.target.recorded or self.run.manifest.target.recorded)
        if live and fewest < BASELINE_TRIALS and not self.inherited.deterministic:
            yield (
                f"The baseline has only {counted(fewest, 'trial')} per case, so noise and a"
                " regression are hard to tell apart. For a stronger baseline, run the released"
                " version with a label, and leave trials at auto."
            )

    def _lifted_by_weights(self, was: Policy) -> Iterator[str]:
        """A minimum score that is met only through new weights, or an evaluator that was added."""
        run, old = self._candidate, self.run.manifest.evaluators
        today = run.manifest.evaluators
        weights = {now: old[at].weight for at, now in weakening.successors(old, today).items()}
        rules = [structs.replace(one, weight=weights.get(at, 0)) for at, one in enumerate(today)]
        if was.score is None or rules == today:
            return
        reweighed = sides.results(self._db, run, [one.position for one in self._results], rules)
        (then, scored), (now, _) = sides.mean_score(reweighed), sides.mean_score(self._results)
        if scored and 10 * then < was.score - EPSILON <= 10 * now:
            yield f"under its weights the score would be {10 * then:.2f}, below policy.score"

    def _fewer_secrets(self) -> Iterator[str]:
        """Nothing looks for a secret that is no longer listed. One may just have a new name."""
        both = (self.run.manifest, self._candidate.manifest)
        was, now = ({*map(str, one.experiment.get("secrets") or ())} for one in both)
        if len(now) < len(was) and not self._candidate.manifest.regraded_from:
            yield f"secrets no longer lists {listed(sorted(was - now))}"
