"""The scenario's checks as a miner: the same issues, with no score and no verdict."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import structs

from steelyard.core.errors import CallError
from steelyard.core.miners import Found, Material, Miner, Supply
from steelyard.core.plugins import Host
from steelyard.core.quotes import Text
from steelyard.core.values import Case, Evidence, Issue, Score
from steelyard.scenarios.knowledge_base.nodes import Docs
from steelyard.scenarios.knowledge_base.pages import Quotes
from steelyard.scenarios.knowledge_base.prose import Prose
from steelyard.scenarios.knowledge_base.scenario import DocsOptions, KnowledgeBase
from steelyard.scenarios.knowledge_base.stages import Content, Format, Structure

NODES = "(nodes)"
"""The list of pages and required nodes. It is quoted as evidence for a node that has no text."""


class _Base(KnowledgeBase):
    def folders(self) -> dict[str, Path]:
        several = len(self._sources) > 1
        return {name * several: source.folder for name, source in self._sources.items()}

    def conventions(self) -> str:
        return self._conventions

    def holds_nothing(self, name: str) -> bool:
        """The node neither exists nor is required, as opposed to being only left out."""
        return name not in self._names and not (self._docs.folder / name).exists()

    def is_readable(self, name: str) -> bool:
        return name in self._pages.named and not self._pages.named[name].unreadable


class KnowledgeBaseMiner(DocsOptions, Miner, kw_only=True):
    """Runs the checks of the knowledge-base scenario, and gives their issues without a score.

    A node that is missing or has no words is quoted from `(nodes)`, the list of nodes. These issues
    are tracked apart from those of the scenario's own runs.
    """

    needs_admin = False

    def prepare(self, host: Host) -> None:
        options = structs.asdict(self)
        del options["name"]
        self._base = _Base(**options)
        self._base.prepare(host)
        supplied = self._base.experiment()
        self._cases: list[Case] = [case for _, case in supplied["dataset"].cases()]
        self._docs: Docs = supplied["target"]
        self._listing = "\n".join(case.id for case in self._cases)
        self._stages = (Structure(), Format(), Content())
        self._prose = None
        if self.judge is not None:
            self._prose = Prose(model=self.judge, conventions=self._base.conventions())
            self._prose.prepare(host)
            vars(self).update(paid=True, steady=False)

    def ready(self) -> Sequence[str]:
        return self._base.ready()

    def fingerprint(self) -> Any:
        return self._prose and self._prose.fingerprint()

    def models(self) -> list[dict[str, Any]]:
        return self._prose.models() if self._prose else []

    def facts(self) -> dict[str, Any]:
        return self._base.facts()

    def folders(self) -> Mapping[str, Path]:
        return self._base.folders()

    def materials(self, supply: Supply) -> Iterable[Material]:
        for case in self._cases:
            (output,) = self._docs.outputs(case)
            texts = {case.id: output.value or "", "conventions": self._base.conventions()}
            yield Material(case.id, texts | {NODES: self._listing}, output=output, data=case)

    async def __call__(self, material: Material) -> Found:
        case, output = material.data, material.output
        assert output
        issues: list[Issue] = []
        usage, error = None, ""
        try:
            for stage in self._stages:
                issues += stage(case, output).issues or ()
            if self._prose and isinstance(score := await self._prose(case, output), Score):
                issues += score.issues or ()
                usage = score.usage
        except CallError as failure:
            usage, error = failure.usage, str(failure)
        page = Text(case.id, material.texts[case.id])
        quotes = Quotes(case.id, page.text)
        return Found([_quotable(issue, page, quotes) for issue in issues], usage, error)

    def clears(self, issue: Issue, subject: str, read: bool) -> bool:
        return self._base.is_readable(subject) if read else self._base.holds_nothing(subject)


def _quotable(issue: Issue, page: Text, quotes: Quotes) -> Issue:
    """Evidence with text to quote: a check may point at a blank line, or at a node or library
    without text.
    """
    evidence = []
    for one in issue.evidence:
        if one.file != page.name:
            evidence += [one] * bool(one.file and one.quote.strip())
        elif one.line and page.find(one.quote, one.line):
            evidence.append(one)
        else:
            lines = range(one.line, len(quotes.lines) + 1) if one.line else ()
            line = next((n for n in lines if quotes.lines[n - 1].strip()), None)
            evidence += quotes.at(line) if line else [Evidence(page.name, NODES)]
    return structs.replace(issue, evidence=evidence)
