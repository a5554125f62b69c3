"""Where API documentation in Markdown disagrees with the source, found without a model."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from steelyard.core.values import Evidence, Issue, digest

__all__ = ["PageResult", "SourceIndex", "check_page"]


class PageResult(Struct):
    issues: list[Issue] = []
    checked: int = 0
    unresolved: list[str] = []
    sources: list[Evidence] = []


class SourceIndex:
    def __init__(self, roots: Mapping[str, Path]) -> None:
        self.named: dict[str, list[tuple[list[str], Evidence]]] = {}
        self.files = self.symbols = 0
        for label, root in sorted(roots.items()):
            for path in sorted(root.rglob("*.py")):
                self.files += 1
                text = path.read_text(errors="replace")
                file = (label / path.relative_to(root)).as_posix()
                for node in ast.walk(ast.parse(text)):
                    if isinstance(node, ast.FunctionDef):
                        self.symbols += 1
                        names = [arg.arg for arg in node.args.args if arg.arg != "self"]
                        where = Evidence(
                            ast.get_source_segment(text, node) or "", file, node.lineno
                        )
                        self.named.setdefault(node.name, []).append((names, where))

    def fingerprint(self) -> str:
        return digest(self.named)


def check_page(index: SourceIndex, name: str, markdown: str) -> PageResult:
    result = PageResult()
    for number, line in enumerate(markdown.split("\n"), 1):
        if not (found := re.match(r"(?:#+ `?|Signature: `)(\w+)\((.*)\)", line)):
            continue
        page = Evidence(line, name, number)
        result.checked += 1
        if found[1] not in index.named:
            result.issues.append(
                Issue(f"{found[1]} is not in the source", "major", "content", [page])
            )
            continue
        names, where = index.named[found[1]][0]
        result.sources.append(where)
        if re.findall(r"(?:^|,)\s*(\w+)", found[2]) != names:
            title = f"{found[1]} has other parameters in the source"
            result.issues.append(Issue(title, "major", "content", [page, where]))
    return result
