"""YAML 1.2 as plain JSON values, with the line of each."""

from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from steelyard.core.errors import BadInput

MAX_EXPANSION = 100
"""Aliases may make a document this many times its own length, counted in values."""


class _Plain(SafeConstructor):
    """JSON has no dates, so what looks like one stays the text that was typed."""


for _tag in ("timestamp", "value"):
    _Plain.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


class Document:
    """One YAML document. `Yes`, `no` and dates are text; a repeated key is an error."""

    def __init__(self, text: str, name: str) -> None:
        reader = YAML(typ="safe", pure=True)
        reader.Constructor = _Plain
        try:
            self._root: Node | None = reader.compose(text)
            if self._root is not None:
                _limit_aliases(self._root, MAX_EXPANSION * len(text), name)
            self.value: Any = self._root and reader.constructor.construct_document(self._root)
        except MarkedYAMLError as error:
            raise _explained(error, text, name) from None
        except (YAMLError, ValueError) as error:
            if isinstance(error, BadInput):
                raise
            raise BadInput(f"{name}: not valid YAML: {error}") from None
        except RecursionError:
            raise BadInput(f"{name}: the YAML is nested too deeply.") from None

    def line(self, path: Sequence[str | int]) -> int:
        """The line of the key or item at `path`, or of the nearest parent that exists."""
        node, line = self._root, 0
        for step in path:
            if isinstance(node, MappingNode):
                found = [pair for pair in node.value if pair[0].value == step]
                if not found:
                    break
                line, node = found[-1][0].start_mark.line, found[-1][1]
            elif isinstance(node, SequenceNode) and isinstance(step, int):
                node = node.value[step]
                line = node.start_mark.line
            else:
                break
        return line + 1


def _limit_aliases(root: Node, budget: int, name: str) -> None:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if isinstance(node, MappingNode):
            waiting += [part for pair in node.value for part in pair]
        elif isinstance(node, SequenceNode):
            waiting += node.value
        budget -= 1
        if budget < 0:
            raise BadInput(
                f"{name}: aliases make this YAML over {MAX_EXPANSION} times its size, or refer to"
                " themselves. Write the values out."
            )


def _explained(error: MarkedYAMLError, text: str, name: str) -> BadInput:
    mark = error.problem_mark or error.context_mark
    number = mark.line if mark else 0
    typed = "".join(text.split("\n")[number : number + 1])
    if "{{" in typed:
        cure = ' Put a template in quotes: "{{ input }}".'
    elif "\t" in typed:
        cure = " Indent with spaces, not tabs."
    elif "unknown escape" in str(error.problem):
        cure = " Put text with backslashes in single quotes."
    elif "mapping values" in str(error.problem):
        cure = " Check the indentation, and put text that holds a colon in quotes."
    else:
        cure = ""
    return BadInput(f"{name}:{number + 1}: not valid YAML: {error.problem}.{cure}")
