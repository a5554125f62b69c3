"""What to do next, as data: a terminal shows a command, and a page names its button or tab."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec import Struct

_APPROVE = '"Approve as baseline"'
_CALIBRATION = "under Evaluators, Calibration"
WORDING = {
    # Runs
    "approve": (
        "If that is meant, accept this run with `steelyard baseline approve`.",
        f"If that is meant, accept this run with {_APPROVE}.",
    ),
    "approve_cases": (
        "Fix them, or accept them with `steelyard baseline approve`.",
        f"Fix them, or accept them with {_APPROVE}.",
    ),
    "approve_run": (
        "Accept it with `steelyard baseline approve {run} --reason ...`.",
        f"Accept it with {_APPROVE}, on its page.",
    ),
    "move_label": (
        "To move it, pass with --baseline {label}, or use `steelyard baseline approve`.",
        f"To move it, pass with {{label}} as the baseline, or use {_APPROVE}.",
    ),
    "run": ("Make one with `steelyard run FILE`.", "Run an experiment first."),
    "run_with_label": ("Make one with `steelyard run FILE --label NAME`.", "Run one first."),
    "resume": (
        "Finish it with `steelyard run FILE --resume`.",
        "Finish it with Resume, on its page.",
    ),
    "list_runs": ("`steelyard runs` lists the runs.", ""),
    "list_jobs": ("`steelyard job list` lists them.", ""),
    "name_experiment": (
        "Name the experiment with --experiment, or re-grade the run.",
        "Re-grade the run.",
    ),
    "lower_rate": ("Lower `concurrency`, set `calls_per_minute`, or raise `retries`.", None),
    "no_isolation": ("To run programs with no isolation at all, set `isolation: none`.", None),
    # Datasets
    "import_dataset": (
        "Store one with `steelyard dataset import FILE --name NAME`.",
        "Upload one under Datasets.",
    ),
    "make_golden": (
        "`steelyard dataset set {dataset} --scenario NAME` makes it one.",
        "Its Settings tab makes it one.",
    ),
    "make_holdout": (
        "`steelyard dataset set {dataset} --use release` makes it one.",
        "Its Settings tab makes it one.",
    ),
    "promote": (
        "Promote a run's outputs with `steelyard golden promote`.",
        'Promote a run\'s outputs with "Promote to golden".',
    ),
    "list_candidates": ("`steelyard candidate list` has them.", ""),
    "skip_blank": (
        "To leave such rows out, set skip: [blank].",
        'To leave such rows out, tick "Skip rows with no input".',
    ),
    "skip_repeated": (
        "To keep only the first of each, set skip: [repeated].",
        'To keep only the first of each, tick "Skip duplicate inputs".',
    ),
    "read_raw": (
        "To keep the values as stored, set raw: [{columns}].",
        'To keep the values as stored, tick "Use raw cell values" under "File format options".',
    ),
    "set_header": (
        "If this row is no header, give the header's row, as in header: 3, or set header: 0 to"
        " call the columns A, B and so on.",
        None,
    ),
    "map_columns": (
        "Rename or map the columns, as in columns: {{{mapping}}}.",
        "Choose what each column holds.",
    ),
    "set_columns": (
        "To use {columns} as {field}, set columns: {{{field}: {columns}}}.",
        "To use {columns} as {field}, choose {field} for it.",
    ),
    # Judges, reviews and issues
    "calibrate": (
        "Make one with `steelyard calibrate RUN --labels FILE`.",
        f"Make one {_CALIBRATION}.",
    ),
    "calibrate_evaluator": (
        "Make one with `steelyard calibrate RUN --evaluator {evaluator} --labels FILE`.",
        f"Make one {_CALIBRATION}.",
    ),
    "label_sample": (
        "Fill in the file from `steelyard sample {run} --out FILE`, give it to"
        " `steelyard calibrate`, and run `steelyard decide`.",
        "Queue a calibration sample under Review, and label it.",
    ),
    "give_labels": (
        "Draw more with `steelyard sample RUN --out FILE`, and give them with --labels.",
        f"Draw more {_CALIBRATION}.",
    ),
    "give_scale": (
        "Give the people's lowest and highest score, as in --scale 1 5.",
        "Give the people's lowest and highest score, such as 1 and 5.",
    ),
    "name_evaluator": ("Name one with --evaluator.", "Choose one."),
    "other_evaluator": ("--evaluator picks another.", ""),
    "smaller_probe": ("Raise it, or probe fewer outputs with --sample.", "Raise it."),
    "list_reviews": ("`steelyard review list` gives their ids.", ""),
    "correct_verdict": ("To correct your own verdict, add --correct.", "You can correct your own."),
    "review_again": (
        "To have it reviewed again, use `steelyard review add`.",
        'To have it reviewed again, use "Send to review" on its case.',
    ),
    "review_baseline": ("Settle them with `steelyard review next`.", "Settle them under Review."),
    "review_blind": (
        "Grade them with `steelyard review next --random`.",
        "Grade them under Review, Calibration.",
    ),
    "list_issues": ("`steelyard issue list` has them.", ""),
    "list_amendments": ("`steelyard rubric list` has them.", ""),
    "list_classes": ("`steelyard taxonomy list` has them.", ""),
    "list_rules": ("`steelyard rule list` has them.", ""),
    "accept_issues": ("Accept some with `steelyard issue accept`.", "Accept some under Issues."),
    # The server
    "save_to_library": ("Store one with `steelyard library save {kind} FILE`.", "Make one first."),
    "add_connection": (
        "A server admin adds one with `steelyard connection add`. A server's connections never"
        " leave it: to use one from another machine, run with --on-server.",
        "A server admin can add one, under Administration, Connections.",
    ),
    "save_untested": (
        "To save it all the same, use --no-test, or send `test: false`.",
        'To save it all the same, tick "Save without a test".',
    ),
    "allow_address": (
        "A server admin can allow it with `steelyard address allow`.",
        "A server admin can allow it, under Administration.",
    ),
}
"""By action: the words for a terminal, and those for a page. None means the same words."""


class Hint(Struct, frozen=True):
    """A next step. Programs may rely on `action` and `values`."""

    action: str
    values: dict[str, str]
    text: str
    """As a terminal or a Python program says it."""

    def __hash__(self) -> int:
        return hash(self.text)

    @property
    def on_page(self) -> str:
        words = WORDING.get(self.action, (None, None))[1]
        return self.text if words is None else words.format_map(defaultdict(str, self.values))

    def edited(self, edit: Callable[[str], str]) -> "Hint":
        values = {name: edit(value) for name, value in self.values.items()}
        return Hint(self.action, values, edit(self.text))


def hint(action: str, **values: str) -> Hint:
    return Hint(action, values, WORDING[action][0].format_map(values))


def noted(hints: list[Hint], action: str, **values: str) -> str:
    """The words that end a note. The hint joins `hints`, which are kept beside the notes."""
    if (made := hint(action, **values)) not in hints:
        hints.append(made)
    return made.text


def reworded(
    sentence: str,
    hints: Iterable[Hint | None],
    words: Callable[[Hint], str] = lambda one: one.on_page,
) -> str:
    """A reason or a note for a page, or in other `words`. Without its hint, it stays as it is."""
    for one in hints:
        if one and sentence.endswith(one.text):
            return (sentence.removesuffix(one.text) + words(one)).strip()
    return sentence
