"""Plain values as YAML that people can read, and that `Document` reads back as they were."""

import json
from contextlib import suppress
from io import StringIO
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from steelyard.core.errors import BadInput
from steelyard.core.values import canonical
from steelyard.formats.yaml import Document


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, text: str) -> Any:
        plain = text.replace("\n", "").isprintable()
        style = '"' if not plain else "|" if "\n" in text.strip() else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Representer.add_representer(str, _Representer.text)


def as_yaml(value: Any) -> str:
    """Keys keep their order. What block style would change is written as JSON, which is YAML."""
    writer, into = YAML(typ="safe", pure=True), StringIO()
    writer.Representer, writer.default_flow_style, writer.width = _Representer, False, 1 << 30
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.dump(value, into)
    text = into.getvalue()
    if isinstance(value, list):  # the offset suits a list under a key
        text = "".join(line.removeprefix("  ") for line in text.splitlines(keepends=True))
    for one in (text.removesuffix("...\n"), text):
        with suppress(BadInput):
            if canonical(Document(one, "").value) == canonical(value):
                return one
    return json.dumps(value, indent=2) + "\n"
