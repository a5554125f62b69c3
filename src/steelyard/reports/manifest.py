"""The manifest section, for the formats that have room for it."""

from collections.abc import Mapping

from steelyard.analysis.report import Report
from steelyard.analysis.wording import counted
from steelyard.core.records import CRITERIA, SELF_CONTAINED, Rule
from steelyard.core.values import as_text
from steelyard.reports.blocks import Block, Room, Section, Text, facts, table
from steelyard.reports.cases import verbatim
from steelyard.reports.phrases import cut

MAX_SPEC = 20_000


def manifest(report: Report, room: Room, *, dated: bool = True) -> Section:
    """A page that gives the time in its reader's zone leaves out the one in UTC."""
    made = report.manifest
    dataset, target = made.dataset, made.target
    declared = {"version": target.version, **target.components, "hash": target.hash}
    about = {
        "Run": report.run,
        "Created": made.created if dated else None,
        "Scope": report.scope,
        "Dataset": f"{dataset.name}, {counted(dataset.cases, 'case')}, hash {dataset.hash}",
        "Target": f"{target.type}, {_pairs(declared)}",
        "Trials": "auto" if made.auto_trials else str(made.trials),
        "Policy": f"hash {made.policy}",
        "Seed": str(made.seed),
        "Re-graded from": made.regraded_from,
        "Git": _pairs(made.git or {}),
        "Environment": _pairs(made.environment),
    }
    rules = made.evaluators[: room.rows]
    columns = {
        "Evaluator": [Text(cut(rule.name, room.text)) for rule in rules],
        "Type": [Text(rule.type) for rule in rules],
        "Version": [Text(rule.version) for rule in rules],
        "Weight": [Text(f"{rule.weight:g}") for rule in rules],
        "Repeats": [Text(str(rule.repeats)) for rule in rules],
        "Passes": [Text(_threshold(rule)) for rule in rules],
    }
    blocks: list[Block] = facts({k: cut(text or "", room.text) for k, text in about.items()})
    blocks += [table(columns), *room.rest(len(made.evaluators), "evaluator")]
    specs = {
        "Experiment": made.experiment,
        "Policy": report.policy,
        "Models": made.models,
        "Facts": {
            key: own for key, own in made.facts.items() if key not in (CRITERIA, SELF_CONTAINED)
        },
        "Taxonomy": made.taxonomy,
    }
    blocks += [verbatim(label, spec, MAX_SPEC, True) for label, spec in specs.items() if spec]
    return Section("Manifest", blocks)


def _pairs(values: Mapping[str, object]) -> str:
    return ", ".join(f"{k} {as_text(value)}" for k, value in values.items() if value is not None)


def _threshold(rule: Rule) -> str:
    if not rule.scale:
        return "if its check fails" if rule.negate else ""
    low, high = rule.scale
    return f"{'below' if rule.negate else 'from'} {rule.threshold:g}, on {low:g} to {high:g}"
