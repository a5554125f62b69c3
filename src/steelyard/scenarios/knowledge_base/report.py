"""The conclusion of a run: the layers' verdicts, their table, and a report for each."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from steelyard.core.plugins import Conclusion
from steelyard.core.records import Decision
from steelyard.core.values import digest
from steelyard.core.views import Check, Table
from steelyard.scenarios.knowledge_base.layers import STAGES, Graded, Layer, Verdict
from steelyard.scenarios.knowledge_base.stages import KEPT

NOTHING_CHECKED = "nothing_checked"

_DECISIONS: dict[Verdict, Decision] = {
    "FAIL": "BLOCK",
    "CONDITIONAL": "REVIEW",
    "INCOMPLETE": "REVIEW",
}
_HEADERS = ["Layer", "Verdict", "Score", "Structure", "Format", "Content", "Nodes", "Checked"]


def conclusion(
    layers: Sequence[Layer], unproven: Sequence[Check], sourced: bool, judge: bool
) -> Conclusion:
    nodes = [node for layer in layers for node in layer.nodes]
    checks = [
        Check("layer", decision, f'The layer "{one.name}" is {one.verdict}: {one.why}.')
        for one in layers
        if (decision := _DECISIONS.get(one.verdict))
    ]
    checks += unproven
    caption = (
        "Checked and unresolved count mentions of code. A layer with none checked has no content"
        " score. Each layer has a report of its own."
    )
    rows = [_row(layer) for layer in layers]
    table = Table("Layers", [*_HEADERS, "Unresolved"], rows, caption)
    files = {_file_name(layer.name): "\n".join(_report(layer, judge)) for layer in layers}
    notes = _coverage(nodes, judge)
    if not sourced:
        notes[0] = "There is no source, so the content was not checked."
    return Conclusion(checks=checks, tables=[table], files=files, notes=notes)


def unchecked(layers: Sequence[Layer], sourced: Collection[str | None]) -> Iterator[Check]:
    """With the wrong source, or docs in a form that is not understood, nothing would be found.

    `sourced` has the domains that have sources, and `None` if the other nodes do.
    """
    checked: Counter[str | None] = Counter()
    for node in (node for layer in layers for node in layer.nodes):
        checked[node.domain] += node.survey.checked
    idle = [f' of the domain "{d}"' for d, n in checked.items() if d and d in sourced and not n]
    if not idle and not checked.total() and any(domain in sourced for domain in checked):
        idle = [""]
    for whose in idle:
        reason = (
            f"No signature or call in the docs{whose} could be checked against the source, so"
            " their content is unproven. Check that the source is the right one. For docs that"
            f" show no code, set `{'sources' if whose else 'source'}: []`."
        )
        yield Check(NOTHING_CHECKED, "REVIEW", reason)


def _coverage(nodes: Sequence[Graded], judge: bool) -> list[str]:
    surveys = [node.survey for node in nodes]
    lines = [
        f"Mentions of code: {sum(one.checked for one in surveys):,} checked against the source,"
        f" {sum(len(one.unresolved) for one in surveys):,} unresolved.",
        f"Links: {sum(one.links.checked for one in surveys):,} checked,"
        f" {sum(len(one.links.unchecked) for one in surveys):,} that only the built "
        "site could resolve."
        " Links to other sites are not followed.",
    ]
    if judge:
        judged = sum(node.judged for node in nodes)
        lines.append(f"Nodes whose prose was judged: {judged:,} of {len(nodes):,}.")
    return lines


def _row(layer: Layer) -> list[str]:
    scores = [_score(score) for score in (layer.score, *map(layer.stages.get, STAGES))]
    counts = [f"{count:,}" for count in (len(layer.nodes), layer.checked, layer.unresolved)]
    return [layer.name, layer.verdict, *scores, *counts]


def _score(score: float | None) -> str:
    return "n/a" if score is None else f"{score:.2f}"


def _file_name(layer: str) -> str:
    safe = re.sub(r"[^\w-]+", "-", layer).strip("-")[:50]
    return f"layers/{safe}.md" if safe == layer else f"layers/{safe}-{digest(layer, 6)}.md"


def _report(layer: Layer, judge: bool) -> Iterator[str]:
    yield f"# Layer {_code(layer.name)}: {layer.verdict}\n"
    if layer.why:
        yield f"{layer.why[0].upper()}{layer.why[1:]}.\n"
    yield f"| {' | '.join(_HEADERS[2:7])} |\n{'|---' * 5}|\n| {' | '.join(_row(layer)[2:7])} |\n"
    yield from (f"{line}\n" for line in _coverage(layer.nodes, judge))
    for severity in KEPT:
        if layer.severities[severity]:
            yield f"## {severity.title()} issues: {layer.severities[severity]:,}\n"
            for issue in (i for node in layer.nodes for i in node.issues if i.severity == severity):
                yield f"- {_code(issue.title)} ({_code(issue.dimension)})"
                for one in issue.evidence:
                    place = ":".join(str(part) for part in (one.file, one.line) if part)
                    yield f"  - {_code(place)} {_code(one.quote[:300])}"
            yield ""
    yield "## Nodes\n"
    for node in layer.nodes:
        scores = ", ".join(f"{stage} {_score(node.scores.get(stage))}" for stage in STAGES)
        yield f"- {_code(node.name)}: {scores}; mentions checked: {node.survey.checked:,}"
        left = {"Unresolved": node.survey.unresolved, "Links left": node.survey.links.unchecked}
        for label, names in left.items():
            if names:
                yield f"  - {label}: {', '.join(map(_code, dict.fromkeys(names)))}"
    yield ""


def _code(text: str) -> str:
    """On one line and in a code span, where no text is markup."""
    text = " ".join(text.split()) or " "
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
