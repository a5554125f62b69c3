"""The scenario's options, and the experiment built from them."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from steelyard.clients.git import checkout
from steelyard.clients.models.chat import Chat, Model
from steelyard.core.errors import BadInput, about, closest
from steelyard.core.options import Options
from steelyard.core.plugins import Conclusion, Host, Scenario
from steelyard.core.views import CaseView
from steelyard.formats.text import read_text
from steelyard.scenarios.knowledge_base import manifest as manifests
from steelyard.scenarios.knowledge_base.drift import SourceIndex
from steelyard.scenarios.knowledge_base.layers import (
    PROSE,
    STAGES,
    Graded,
    Layer,
    Verdicts,
    Weights,
)
from steelyard.scenarios.knowledge_base.links import Site
from steelyard.scenarios.knowledge_base.manifest import Manifest, Plan
from steelyard.scenarios.knowledge_base.nodes import Docs, Nodes
from steelyard.scenarios.knowledge_base.pages import SUFFIXES, Pages
from steelyard.scenarios.knowledge_base.report import NOTHING_CHECKED, conclusion, unchecked

MANIFEST, CONVENTIONS = "manifest.yaml", "conventions.md"


class Repository(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    location: str
    """A folder or a git URL."""
    ref: str | None = None
    folder: str = "."
    """The subfolder to use."""
    name: str | None = None
    """The source's name in the manifest and in evidence."""


class _Opened(Struct, frozen=True):
    name: str
    folder: Path
    repository: Path
    commit: str | None


class DocsOptions(Options, kw_only=True):
    docs: str | Repository
    """The pages: a folder or a git URL."""
    source: str | Repository | list[str | Repository]
    """The code that they document: a folder or a git URL, or several."""
    workspace: str | Repository | None = None
    """A folder that holds manifest.yaml and conventions.md."""
    manifest: str | Manifest | None = None
    """The required pages, and what each must contain."""
    judge: str | Model | None = None
    """A model that checks the prose. As in openai:MODEL or anthropic:MODEL."""


class KnowledgeBase(DocsOptions, Scenario, kw_only=True):
    """Markdown docs, checked for their structure, their format and their agreement with code.

    A repository is a folder, a git URL, or a mapping of `location`, `ref`, `folder` (the part that
    is meant) and `name` (for the manifest and the evidence). Clones are kept in `.steelyard/cache`,
    and their commits go in the run's `manifest.facts`. A branch or tag is fetched on every run, and
    a whole commit hash only once. A name that is both a branch and a tag is refused: write
    `refs/heads/NAME` or `refs/tags/NAME`. Git must be 2.32 or later. It never prompts, runs no
    hooks, and fetches no submodules or LFS files. A password in a URL, or a user name that stands
    alone, is treated as a secret.

    In the manifest, `sections` and `front_matter` may stand at the top, in a layer, in a domain or
    on a node, and add up. A section is a heading at any level; letter case, a leading number or
    symbol and a last colon are ignored. In a pattern `*` also matches `/`, and a folder stands for
    all that is in it. A layer's patterns start at the docs folder or at the node's domain. The
    first layer to match wins, and a node that none matches is in the layer of its top folder.

    Nothing outside the docs folder is read as a page. Hidden files and folders and `node_modules`
    hold no nodes. Symbolic links that lead out, or to a folder, are skipped and listed.
    """

    display_name = "Knowledge base"

    weights: Weights = Weights()
    """The weight of each stage in the score."""
    verdicts: Verdicts = Verdicts()
    """The severities and scores at which a layer fails, or passes conditionally."""

    def prepare(self, host: Host) -> None:
        if self.judge is not None:
            Chat(self.judge, host, option="judge")  # Here, an error can name the line.
        self._docs = _open(self.docs, host, "docs")
        self._workspace = _open(self.workspace, host, "workspace") if self.workspace else None
        self._sources = self._open_sources(host)
        with about("workspace"):
            path = self._in_workspace(CONVENTIONS)
            self._conventions = read_text(path) if path else ""
        with about("manifest" if self.manifest else "workspace"):
            manifest = self._read_manifest(host)
            self._plan = Plan(manifest)
            self._check_plan()
        with about("docs"):
            self._pages = Pages(self._docs.folder, self._plan.excludes)
        if not self._pages.named:
            message = f"there is no page in the docs. A page's name ends in {', '.join(SUFFIXES)}."
            raise BadInput(message, "docs")
        self._names = sorted({*self._pages.named, *self._plan.required})
        for name in sorted(self._plan.domains.keys() - set(map(self._plan.domain, self._names))):
            message = f'the domain "{name}" has no node. Give it the `folder` that holds its pages.'
            raise BadInput(message, "manifest" if self.manifest else "workspace")
        self._site = Site(self._pages, self._docs.repository, manifest.anchors)
        self._indexes = self._index()

    def ready(self) -> list[str]:
        notes = []
        if skipped := self._pages.skipped:
            names = ", ".join(skipped[:10]) + ", ..." * (len(skipped) > 10)
            notes.append(f"Not read, as links to folders or to no file in the docs: {names}.")
        if self._conventions and self.judge is None:
            notes.append(f"{CONVENTIONS} was not applied: that needs a `judge`.")
        return notes

    def facts(self) -> dict[str, Any]:
        opened = {"docs": self._docs, "workspace": self._workspace}
        for name, source in self._sources.items():
            opened[f"source {name}" if len(self._sources) > 1 else "source"] = source
        return {f"{role} commit": one.commit for role, one in opened.items() if one and one.commit}

    def experiment(self) -> dict[str, Any]:
        evaluators: list[dict[str, Any]] = [
            {"type": f"docs_{stage}", "name": stage, "weight": getattr(self.weights, stage)}
            for stage in STAGES
            if stage != "content" or self._indexes
        ]
        if self.judge is not None:
            options = {"model": msgspec.to_builtins(self.judge), "conventions": self._conventions}
            evaluators.append({"type": "docs_prose", "name": PROSE, **options})
        return {
            "dataset": Nodes().over(self._names, self._plan),
            "target": Docs().over(self._pages, self._site, self._plan, self._indexes),
            "evaluators": evaluators,
            # The layers' verdicts decide the run, not individual nodes.
            "policy": {"pass_rate": 0},
        }

    def conclude(self, cases: Iterator[CaseView]) -> Conclusion:
        nodes = _by_layer(cases)
        # A subset of cases may leave layers out. A layer is missing only if no node belongs to it.
        filled = set(map(self._plan.layer, self._names))
        declared = [name for name in self._plan.layers if name in nodes or name not in filled]
        layers = self._layers(declared, nodes)
        unproven = list(unchecked(layers, self._indexes.keys()))
        return conclusion(layers, unproven, bool(self._indexes), self.judge is not None)

    def revise(
        self, cases: Iterator[CaseView], earlier: Conclusion, required: Collection[str]
    ) -> Conclusion:
        layers = self._layers([row[0] for row in earlier.tables[0].rows], _by_layer(cases))
        unproven = [check for check in earlier.checks if check.rule == NOTHING_CHECKED]
        return conclusion(layers, unproven, "content" in required, self.judge is not None)

    def _layers(self, declared: list[str], nodes: dict[str, list[Graded]]) -> list[Layer]:
        return [
            Layer(name, nodes.get(name, []), self.weights, self.verdicts)
            for name in dict.fromkeys([*declared, *sorted(nodes)])
        ]

    def _open_sources(self, host: Host) -> dict[str, _Opened]:
        sources: dict[str, _Opened] = {}
        for n, given in enumerate(self.source if isinstance(self.source, list) else [self.source]):
            source = _open(given, host, "source", n)
            if sources.setdefault(source.name, source) is not source:
                message = f'two sources are called "{source.name}". Give each its own name, as in'
                raise BadInput(f"{message} {{name: api, location: ./api/src}}.", ("source", n))
        return sources

    def _in_workspace(self, name: str) -> Path | None:
        if not self._workspace:
            return None
        path = _within(self._workspace.folder, name)
        return path if path.is_file() else None

    def _read_manifest(self, host: Host) -> Manifest:
        if isinstance(self.manifest, Manifest):
            return self.manifest
        name = self.manifest or MANIFEST
        if not self._workspace:
            return manifests.read(host.folder / name, name) if self.manifest else Manifest()
        if path := self._in_workspace(name):
            return manifests.read(path, name)
        raise BadInput(f"the workspace has no {name}. Add it, or give `manifest`.")

    def _check_plan(self) -> None:
        for name, domain in self._plan.domains.items():
            for source in domain.sources or ():
                if source not in self._sources:
                    near = closest(source, self._sources)
                    raise BadInput(
                        f'in the domain "{name}", no source is called "{source}". {near}'
                    )
        for node in self._plan.required:
            if not node.lower().endswith(SUFFIXES):
                raise BadInput(f'the node "{node}" is not a page. Write it like "{node}.md".')
            if self._plan.excludes(node):
                raise BadInput(f'the node "{node}" is both required and excluded. Keep one.')

    def _index(self) -> dict[str | None, SourceIndex]:
        sources = self._sources

        @cache
        def index(*names: str) -> SourceIndex:
            return SourceIndex({n if len(sources) > 1 else "": sources[n].folder for n in names})

        for number, name in enumerate(sources):
            with about("source", number):
                if not index(name).files:
                    raise BadInput(
                        f'the source "{name}" has no Python, Java, Go, TypeScript or JavaScript'
                        " file that can be parsed. Name another folder, or set `source: []` to"
                        " check only structure and format."
                    )
        chosen: dict[str | None, list[str]] = {
            name: list(sources) if domain.sources is None else domain.sources
            for name, domain in self._plan.domains.items()
        }
        if any(self._plan.domain(name) is None for name in self._pages.named):
            chosen[None] = list(sources)
        return {domain: index(*sorted(set(names))) for domain, names in chosen.items() if names}


def _by_layer(cases: Iterator[CaseView]) -> dict[str, list[Graded]]:
    nodes: defaultdict[str, list[Graded]] = defaultdict(list)
    for case in cases:
        nodes[str(case.slice)].append(Graded.of(case))
    return nodes


def _open(given: str | Repository, host: Host, *option: str | int) -> _Opened:
    wanted = Repository(given) if isinstance(given, str) else given
    with about(*option):
        found = checkout(wanted.location, wanted.ref, host)
        folder = _within(found.path, wanted.folder)
        if not folder.is_dir():
            raise BadInput(f'there is no folder "{wanted.folder}" in it. Correct `folder`.')
    name = wanted.location.partition("?")[0].rstrip("/").rpartition("/")[2].removesuffix(".git")
    project = host.folder.resolve()
    local = found.commit is None and found.path.is_relative_to(project)
    return _Opened(wanted.name or name, folder, project if local else found.path, found.commit)


def _within(root: Path, name: str) -> Path:
    path = Path(os.path.realpath(root / name))
    if not path.is_relative_to(root):
        raise BadInput(f'"{name}" leads out of its repository. Name something inside it.')
    return path
