"""How far the evaluators can be trusted: calibrations, probes and the corrected score."""

from collections.abc import Iterator, Mapping

from steelyard.analysis.judges.subjects import called
from steelyard.analysis.report import Agreement, Calibration, Corrected, People, Probe, Report
from steelyard.analysis.stats.intervals import Estimate
from steelyard.analysis.wording import counted, listed
from steelyard.core.policy import ENOUGH_LABELS
from steelyard.reports.blocks import Block, Room, Section, Text, Tone, table
from steelyard.reports.phrases import UNKNOWN, cut, interval, mean, points, rate

_TONES: dict[str, Tone] = {
    "wrong": "bad",
    "steady and wrong": "bad",
    "people disagree": "warn",
    "partly agrees": "warn",
    "not enough labels": "muted",
    "agrees": "good",
}
_LEFT_OUT = {
    "errors": "with an evaluator error",
    "pending": "pending",
    "not_judged": "where the target failed",
    "people_split": "where the labellers tied",
    "unlabelled": "with an empty label",
}


def trust(report: Report, room: Room) -> Section:
    blocks: list[Block] = [corrected(report.corrected)] if report.corrected else []
    for one in list(report.calibrations.values())[: room.rows]:
        if one.stale:
            said = f"The calibration of {_name(one, room)} is stale: {cut(one.stale, room.text)}."
            blocks.append(Text(f"{said} Calibrate it again.", "warn"))
        else:
            blocks += [*verdict(one, room), *slices(one.slices, room, troubled=True)]
            blocks.append(
                Text(f"The labels are on the run {one.run}, of {one.created[:10]}.", "muted")
            )
    blocks += room.rest(len(report.calibrations), "calibration")
    blocks += [probe(one, room) for one in report.probes[: room.rows]]
    blocks += room.rest(len(report.probes), "probe")
    judges = (rule.name for rule in report.manifest.evaluators if rule.is_model)
    if unchecked := [cut(name, room.text) for name in judges if name not in report.calibrations]:
        said = f"Not calibrated against human labels: {listed(unchecked)}."
        said += f" To start, run `steelyard sample {report.run} --out FILE`." * room.commands
        blocks.append(Text(said, "muted"))
    return Section("Calibration", blocks)


def verdict(found: Calibration, room: Room, *, with_figures: bool = True) -> list[Block]:
    """Agreement between the labellers comes first, then the judge's agreement with them."""
    name = _name(found, room)
    subject = name[0].upper() + name[1:]
    said = {
        "people disagree": f"So these labels give no verdict on {name}.",
        "not enough labels": (
            f"There are not enough labels for a verdict on {name}: it takes {ENOUGH_LABELS} cases"
            f" that people pass, and {ENOUGH_LABELS} that they fail."
        ),
        "agrees": f"{subject} agrees with people.",
        "partly agrees": f"{subject} agrees with people only in part.",
        "wrong": f"{subject} is wrong too often to be relied on.",
        "steady and wrong": (
            f"{subject} is steady and wrong: its confidence is {points(found.confidence)}, yet it"
            " does not agree with people."
        ),
    }[found.verdict]
    passed = f"people passed {counted(found.labelled_pass, 'case')}"
    figures = (
        f"Kappa is {coefficient(found.kappa)}; {passed} and failed {found.labelled_fail:,}."
        f" False passes: {rate_text(found.false_pass)}. False fails: {rate_text(found.false_fail)}."
    )
    blocks: list[Block] = [_people(found.people)] if found.people else []
    blocks += [Text(said, _TONES[found.verdict])] + [Text(figures)] * with_figures
    if gaps := [f"{n:,} {_LEFT_OUT[why]}" for why, n in found.left_out.items() if n]:
        blocks.append(Text(f"Left out: {', '.join(gaps)}."))
    return blocks


def slices(
    found: Mapping[str, Agreement], room: Room, *, troubled: bool = False
) -> Iterator[Block]:
    """The worst come first. With `troubled`, only those where the labels show a problem."""
    order = list(_TONES)
    ranked = sorted(found.items(), key=lambda item: order.index(item[1].verdict))
    ranked = [item for item in ranked if not troubled or _TONES[item[1].verdict] in ("bad", "warn")]
    if not ranked:
        return
    names, shown = zip(*ranked[: room.rows], strict=True)
    yield table(
        {
            "Slice": [Text(cut(name, room.text)) for name in names],
            "Labeller agreement": [
                Text(coefficient(s.people.alpha) if s.people else "") for s in shown
            ],
            "Verdict": [Text(one.verdict, _TONES[one.verdict]) for one in shown],
            "Kappa": [Text(coefficient(one.kappa)) for one in shown],
            "False passes": [_short(one.false_pass, one.labelled_fail) for one in shown],
            "False fails": [_short(one.false_fail, one.labelled_pass) for one in shown],
        }
    )
    yield from room.rest(len(ranked), "slice")


def corrected(found: Corrected) -> Text:
    weak = found.people and found.people.weak
    doubt = "The labellers disagree with each other, so this is unreliable. " if weak else ""
    passing = "" if found.scaled else f" So people would pass {rate(found.score.value / 10)}."
    return Text(
        f"{doubt}The human-corrected score is {mean(found.score, 10)} (95% interval"
        f" {interval(found.score, 10).text}), from human labels on {found.labels:,} of"
        f" {counted(found.cases, 'case')} sampled at random.{passing} By the"
        f" {'scores' if found.scaled else 'verdicts'} alone, it is {points(found.uncorrected)}.",
        "warn" if weak else "plain",
    )


def probe(found: Probe, room: Room) -> Text:
    if found.stale:
        why = cut(found.stale, room.text)
        return Text(f"The {found.kind} probe of {_name(found, room)} is stale: {why}.", "warn")
    gaps = f" {counted(found.left_out, 'case')} had no verdict." if found.left_out else ""
    return Text(cut(found.explanation, 2 * room.text) + gaps, "warn" if found.biased else "plain")


def coefficient(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.3f}"


def _people(people: People) -> Text:
    where = f"on {counted(people.outputs, 'output')} with several labels"
    if people.alpha is None:
        return Text(f"The labellers all gave the same label {where}.")
    figure = f"Krippendorff's alpha is {coefficient(people.alpha)} {where}"
    if people.weak:
        hint = "Agree on the rubric with them first."
        return Text(f"Agreement between labellers is weak: {figure}, below 0.667. {hint}", "warn")
    return Text(f"The labellers agree with each other: {figure}.")


def _name(found: Calibration | Probe, room: Room) -> str:
    return called(cut(found.evaluator, room.text))


def rate_text(errors: Estimate | None) -> str:
    return f"{mean(errors, 1)} (95% interval {interval(errors, 1).text})" if errors else UNKNOWN


def _short(errors: Estimate | None, cases: int) -> Text:
    return Text(
        f"{mean(errors, 1)} of {cases:,} ({interval(errors, 1).text})" if errors else UNKNOWN
    )
