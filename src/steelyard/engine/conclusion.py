"""Applying the policy to what an execution found, and recording the report."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import msgspec
from msgspec import Struct, structs

from steelyard.analysis import summary
from steelyard.analysis.gate import broken, critical, gaps, gate, reference, rules, usage
from steelyard.analysis.gate.gate import Against, Ruling
from steelyard.analysis.gate.regression import Settled
from steelyard.analysis.judges import families, trust
from steelyard.analysis.report import Counts, Group, Report, Trials
from steelyard.analysis.results import CaseResult, Graded
from steelyard.analysis.wording import counted, listed
from steelyard.core.hints import Hint, noted
from steelyard.core.policy import Policy
from steelyard.core.records import FORBIDDEN_TOOLS
from steelyard.core.taxonomy import POLICY_FAILURE, TARGET_ERROR
from steelyard.core.values import canonical, digest
from steelyard.core.views import Check, Highlight
from steelyard.engine import code_state, cut_off, flips, replays, scenarios, served_models, traces
from steelyard.engine.baselines.baseline import Baseline, Inherited
from steelyard.engine.baselines.sides import JUDGED_BEFORE
from steelyard.engine.issues.attachments import Attached
from steelyard.engine.judges import position
from steelyard.engine.judges.calibrations import standing, with_alpha
from steelyard.engine.late_tools import Late
from steelyard.engine.redaction import withheld
from steelyard.engine.redaction.secrets import Secrets
from steelyard.engine.run_plan import RunPlan
from steelyard.engine.spending import spent
from steelyard.engine.views import CALM, Beside, Viewer
from steelyard.store.datasets.cases import all_cases, encode
from steelyard.store.db.database import Database
from steelyard.store.runs import attachments, baselines, runs
from steelyard.store.runs.evidence import CACHED, CACHED_CRASH, CACHED_SERVICE, REUSED
from steelyard.store.runs.runs import Brief, StoredRun

HIGHLIGHTS_OF_A_KIND = 10
LONGEST_REASON = 1000


class Findings(Struct, kw_only=True):
    positions: Sequence[int]
    results: list[CaseResult] = []
    baseline: Baseline | None = None
    settled: Settled = None
    unchecked: Collection[str] = ()
    checks: list[Check] = []
    notes: list[str] = []
    deterministic: bool = False
    why_trials: list[str] = []


def conclude(db: Database, run_plan: RunPlan, found: Findings) -> Report:
    run, experiment, policy, prepared, own = (
        run_plan.run,
        run_plan.experiment,
        run_plan.policy,
        run_plan.prepared,
        run_plan.own,
    )
    manifest, baseline = run.manifest, found.baseline
    evaluators = manifest.evaluators
    beside = Beside(baseline.run, baseline.rules, baseline.pairing) if baseline else None
    viewer = Viewer(db, run, found.results, beside)
    reading = scenarios.conclusion(db, run_plan, viewer)
    attached = Attached(db, run, viewer, own)
    files = {**reading.files, **attached.files}
    spending = spent(db, run.info)
    unpaid = (CACHED, CACHED_SERVICE, CACHED_CRASH, REUSED)
    replayed = {side: spending.pop(side).calls if side in spending else 0 for side in unpaid}
    cached = replayed[CACHED] + replayed[CACHED_SERVICE]
    smoke = run.smoke or bool(cached)
    given = [*found.checks, *reading.checks, *rules.provenance(policy, manifest.target, smoke)]
    given += replays.checks(replayed, gated=bool(baseline))
    given += attached.checks(policy)
    given += position.checks(evaluators, found.results, viewer)
    if (traced := traces.tally(db, run)).calls_assumed:
        given += traced.checks(viewer.views(found.results))
    crashed = found.results if traced.before_failing else ()
    crashed = [one for one in crashed if TARGET_ERROR in one.graded.failures]
    given += traced.forbidden(manifest, viewer.views(crashed))
    given += (late := Late.taken_from(spending, manifest, baseline)).checks()
    given += withheld.checks(db, run, found.results, own=True)
    own_policy = policy if own else Inherited.of(db, run).policy
    against = attribution = None
    if baseline:
        against = baseline.against(policy)
        against = structs.replace(against, settled=found.settled, unchecked=found.unchecked)
        attribution, obscured = baseline.attribution()
        given += baseline.drift_checks(attribution, obscured, policy)
        given += baseline.checks(policy, own_policy)
    if prepared and own:
        record = served_models.on_record(db, run.info, prepared)
        record["facts"] |= {k: v for k, v in manifest.facts.items() if k == JUDGED_BEFORE}
        manifest = structs.replace(manifest, **record)
    known = standing(db, run.info, manifest, bool(attribution and attribution.silent_drift))
    given += rules.calibration(policy, evaluators, known.calibrations)
    given += rules.corrected(policy, known.corrected, run.info.id)
    ruling = gate.decide(policy, evaluators, found.results, against, manifest.seed, given)
    checks = [_with_cause(check, viewer, against) for check in ruling.checks]
    figures, comparison = ruling.summary, ruling.comparison
    if comparison and baseline:
        again = baseline.judged_again
        comparison = structs.replace(
            comparison,
            attribution=attribution,
            judged_again=again,
            usage=baseline.usage,
            steps=baseline.steps(),
        )
    overall = figures.overall
    if experiment.group_by:
        overall = _by_group(db, run, found.results, experiment.group_by, overall)
    confidence = trust.overall_confidence(
        evaluators, (one.confidence for one in figures.evaluators.values())
    )
    consistency = trust.overall(
        evaluators, (one.consistency for one in figures.evaluators.values())
    )
    stability, trials = experiment.stability, _trials(run, found, figures, against)
    pass_at_k, pass_all_k = summary.by_k(figures.tally, trials.least)
    full = not smoke and len(found.results) == len(run.members)
    for_label = _against_label(db, run_plan, found, ruling, own_policy) if full else None
    hints: list[Hint] = []
    label_note = _label_stays(run.info.label, for_label, hints) if for_label else None
    if comparison and for_label and for_label.comparison and not label_note:
        # It takes over the label, and with it the label's cumulative losses.
        comparison = structs.replace(comparison, total_losses=for_label.comparison.total_losses)
    notes = [*found.notes, *reading.notes, *attached.notes(), *families.warnings(manifest)]
    notes += [*filter(None, [label_note]), *_notes(policy, ruling, against, found, run)]
    if baseline:
        notes += [*baseline.notes(manifest), *baseline.usage_notes(policy)]
    elif limits := [f"policy.{name}_increase" for name in usage.limits(policy)]:
        notes.append(f"There is no baseline, so these rules were not checked: {listed(limits)}.")
    notes += replays.notes(replayed)
    notes += cut_off.notes(outputs_cut := cut_off.count(db, run))
    notes += [*traced.notes(), *late.notes()]
    report = Report(
        run=run.info.id,
        experiment=run.info.experiment,
        label=run.info.label,
        decision=ruling.decision,
        reasons=[check.reason for check in checks],
        checks=checks,
        notes=list(dict.fromkeys(notes)),
        hints=hints,
        scope="full" if full else "smoke",
        not_run=len(run.positions) - len(found.results),
        cases=Counts(*structs.astuple(overall)[:5]),
        missing=overall.missing,
        flaky=summary.count(figures.tally, lambda graded: graded.flaky),
        cut_off=outputs_cut,
        trials=trials,
        pass_rate=overall.pass_rate,
        pass_rate_range=summary.possible_pass_rates(figures.tally),
        score=overall.score,
        rated=overall.rated,
        scored=overall.scored,
        total=trust.total(
            evaluators,
            overall.score.value if overall.score else None,
            [(stability.confidence, confidence), (stability.consistency, consistency)],
        ),
        confidence=confidence,
        consistency=consistency,
        intervals_by=experiment.group_by,
        pass_at_k=pass_at_k,
        pass_all_k=pass_all_k,
        evaluators=with_alpha(evaluators, figures),
        slices=figures.slices,
        failures=summary.failures(figures.tally),
        comparison=comparison,
        regrade=flips.beside_original(db, run, found.results),
        calibrations=known.calibrations,
        probes=known.probes,
        corrected=known.corrected,
        tables=reading.tables,
        issues=attached.counts(),
        files=list(files),
        replays=cached + replayed[REUSED],
        highlights=_highlights(viewer),
        spending=spending,
        accepted=critical.inherit(against.pairing, against.known) if against else {},
        accepted_gaps={id: list(own) for id, own in against.accepted_gaps.items()}
        if against
        else {},
        late_tools=sorted({*late.called, *late.approved}),
        policy=policy,
        manifest=structs.replace(manifest, policy=digest(policy)),
    )
    secrets = prepared.host.secrets if prepared else Secrets()
    with attached.lock(), db.transaction():
        report = _record(db, run, report, secrets, found.positions, own, bool(label_note))
        if own:
            attached.record(whole=report.scope == "full" and report.decision != "INVALID")
        texts = ((name, secrets.scrub(text).encode()) for name, text in files.items())
        if own:
            attachments.add(db, run.info, "file", texts)
        elif run_plan.settles and files:
            attachments.revise_files(db, run.info, dict(texts))
        if own and report.decision == "INVALID":
            code_state.forget_written(db, run.info)
    if own and files:
        attachments.try_offload(db, run.info)
    return report


def _against_label(
    db: Database, run_plan: RunPlan, found: Findings, ruling: Ruling, own_policy: Policy
) -> Ruling | None:
    """The gate against the label's current run, if this run would replace it but was not compared
    with it.
    """
    run, policy, info = run_plan.run, run_plan.policy, run_plan.run.info
    would_take = ruling.decision == "PASS" or (
        not run_plan.baseline and ruling.decision != "INVALID"
    )
    if info.label is None or not would_take:
        return None
    holder = baselines.labelled(db, info.label, info.experiment, before=info.key)
    if holder is None or (run_plan.baseline and run_plan.baseline.info.id == holder.id):
        return None
    other = Baseline(db, run, found.results, runs.load(db, holder).counting(run.manifest.reviews))
    held, manifest = list(other.checks(policy, own_policy)), run.manifest
    against = other.against(policy)
    return gate.decide(policy, manifest.evaluators, found.results, against, manifest.seed, held)


def _label_stays(label: str | None, second: Ruling, hints: list[Hint]) -> str | None:
    if second.decision == "PASS":
        return None
    assert label and second.comparison
    holder = second.comparison.baseline
    how = "could not be compared with" if second.decision == "INVALID" else "does not pass against"
    return (
        f'The label "{label}" stays with the run {holder}, which this run {how}.'
        f" {noted(hints, 'move_label', label=label)}"
    )


def _with_cause(check: Check, viewer: Viewer, against: Against | None) -> Check:
    """Add the forbidden tools' names. Other reasons could quote an output, so are left out."""
    if not against or check.rule != broken.NEW_POLICY_FAILURE:
        return check
    ids = set(broken.policy_failures(against.pairing, against.fresh)[check.decision][:20])
    views = viewer.views([result for result in viewer.results if result.id in ids])
    trials = (trial for view in views for trial in (*view.trials, *view.confirmation_trials))
    judgments = (one for trial in trials for one in trial.judgments)
    details = (one.details for one in judgments if one.failure == POLICY_FAILURE and one.details)
    tools = {str(name) for found in details for name in found.get(FORBIDDEN_TOOLS, ())}
    said = f" Forbidden tools were called: {listed(sorted(tools))}." if tools else ""
    return structs.replace(check, reason=check.reason + said)


def _trials(
    run: StoredRun, found: Findings, figures: summary.Summary, against: Against | None
) -> Trials:
    counts = [len(graded.trials) for graded in figures.tally] or [run.manifest.trials]
    added = summary.count(figures.tally, lambda graded: len(graded.trials) - 1)
    return Trials(
        least=min(counts),
        most=max(counts),
        added=added if run.manifest.auto_trials else 0,
        reruns=sum(len(one.candidate.trials) for one in against.fresh.values()) if against else 0,
        deterministic=found.deterministic,
        reasons=found.why_trials,
    )


def _record(
    db: Database,
    run: StoredRun,
    report: Report,
    secrets: Secrets,
    ran: Sequence[int],
    own: bool,
    label_stays: bool,
) -> Report:
    body, comparison = encode(report), report.comparison
    if (clean := secrets.scrub_json(body)) is not body:
        body, report = clean, msgspec.json.decode(clean, type=Report)
    brief = Brief(
        decision=report.decision,
        baseline=comparison.baseline if comparison else None,
        scope=report.scope,
        passed=report.cases.passed,
        total=report.cases.total,
        score=report.score.value if report.score else None,
        scored=report.scored,
        label_stays=label_stays,
    )
    positions = ran if report.not_run else None
    runs.add_decision(db, run.info, brief, body, own=own, positions=positions)
    return report


def _notes(
    policy: Policy, ruling: Ruling, against: Against | None, found: Findings, run: StoredRun
) -> Iterator[str]:
    figures, comparison = ruling.summary, ruling.comparison
    if skipped := [name for name in policy.slices if name not in figures.slices]:
        yield f"No case of these slices ran, so their rules were not checked: {listed(skipped)}."
    for name, one in figures.evaluators.items():
        if one.repeat_errors:
            yield f'{counted(one.repeat_errors, "repeat")} of "{name}" erred; the others decided.'
    if not (comparison and against):
        return
    if ruling.decision == "PASS":
        if comparison.broken:
            yield broken.named(comparison.broken, comparison.fixed)
        yield from reference.note(comparison.total_losses)
    yield from (suspect.reason for suspect in comparison.suspects if suspect.decision == "PASS")
    suspects = {suspect.id for suspect in comparison.suspects}
    if within := [id for id in comparison.critical_regressions if id not in suspects]:
        yield f"Critical cases did worse, but within the baseline's own noise: {listed(within)}."
    if against.accepted_gaps:
        waiting = gaps.find(found.results, run.manifest.evaluators)
        if ids := sorted(waiting.keys() - gaps.without(waiting, against.accepted_gaps).keys()):
            yield f"An evaluator gave no verdict, as was approved for these cases: {listed(ids)}."
    if failing := [case.id for case in against.pairing.new if case.graded.outcome == "fail"]:
        yield f"{counted(len(failing), 'new case')} failed, with no baseline: {listed(failing)}."
    small = [n for n, s in comparison.slices.items() if s.too_small and n not in policy.slices]
    if small and not found.settled and not against.auto_trials:
        yield (
            f"These slices are too small for a regression to block: {listed(small)}."
            " Add cases or trials, or give them a rule in policy.slices."
        )


def _by_group(
    db: Database, run: StoredRun, results: Sequence[CaseResult], column: str, overall: Group
) -> Group:
    groups: defaultdict[bytes, list[Graded]] = defaultdict(list)
    cases = all_cases(db, [run.members[result.position] for result in results])
    for result, case in zip(results, cases, strict=True):
        groups[canonical(case.metadata.get(column))].append(result.graded)
    return summary.clustered(overall, groups.values())


def _highlights(viewer: Viewer) -> list[Highlight]:
    chosen = [case for kind in viewer.by_urgency()[:CALM] for case in kind[:HIGHLIGHTS_OF_A_KIND]]
    highlights = []
    for view in viewer.views(chosen):
        fields = {name: getattr(view, name) for name in Highlight.__struct_fields__}
        fields["reason"] = view.reason and view.reason[:LONGEST_REASON]
        if (was := view.baseline) and was.reason:
            fields["baseline"] = structs.replace(was, reason=was.reason[:LONGEST_REASON])
        highlights.append(Highlight(**fields))
    return highlights
