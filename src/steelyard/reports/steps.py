"""The section that names the step behind a run's regressions."""

from steelyard.analysis.report import Report, StepCause, StepComparison
from steelyard.analysis.wording import counted, listed, p_value
from steelyard.reports.blocks import Block, Room, Section, Text, facts
from steelyard.reports.phrases import cut

TITLE = "The step behind the regressions"


def causes(report: Report, room: Room) -> Section:
    if not (report.comparison and (found := report.comparison.steps)):
        return Section(TITLE, [])
    blocks: list[Block] = []
    for cause in found.causes:
        cases = cut(listed(cause.cases, len(cause.cases)), room.text)
        blocks += [headline(cause, found), *facts({**details(cause, found), "Cases": cases})]
    blocks += remarks(found)
    if room.commands and found.causes:
        command = f"`steelyard show {report.run} --case ID`"
        blocks.append(Text(f"To see both traces side by side, run {command}.", "muted"))
    return Section(TITLE, blocks)


def headline(cause: StepCause, found: StepComparison) -> Text:
    rest = f"; in {cause.others:,} of {counted(found.others, 'other case')}" * bool(found.others)
    among = f"In {cause.regressions:,} of {counted(found.regressions, 'regression')}"
    return Text(f"{among} {cause.summary}{rest}.", "bad")


def details(cause: StepCause, found: StepComparison) -> dict[str, str | None]:
    example = cause.example
    was, now = (example.baseline, example.candidate) if example else (None, None)
    if was and now and cause.change in ("skipped", "added", "repeated", "fewer"):
        was, now = (counted(int(number), "call") for number in (was, now))
    where = f" ({cut(example.case, 40)})" if example else ""
    return {
        f"Baseline{where}": was,
        f"This run{where}": now,
        "Along with it": "; ".join(cause.effects),
        "Significance": f"{p_value(cause.p)}, corrected for {counted(found.tested, 'change')}",
    }


def remarks(found: StepComparison) -> list[Block]:
    said = []
    if not found.causes and found.same_steps < found.regressions:
        regressions = counted(found.regressions, "regression")
        said.append(f"No change in the trace is significantly linked to the {regressions}.")
    if found.same_steps:
        regressions = counted(found.same_steps, "regression")
        said.append(
            f"In {regressions} the trace has the same steps as the baseline's, so the cause is in"
            " the answer itself."
        )
    if found.widespread:
        said.append(f"In nearly all cases, regressed or not, {'; '.join(found.widespread)}.")
    if found.sampled:
        said.append("These counts are of a random sample of the cases.")
    return [Text(" ".join(said), "muted")] if said else []
