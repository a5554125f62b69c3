"""The variables that lead the spans of another process to us."""

import os
from collections.abc import Mapping
from pathlib import Path

ADDRESS = "STEELYARD_SPAN_RELAY"
FOLDER = str(Path(__file__).with_name("startup"))
OTLP = "OTEL_EXPORTER_OTLP"
CHILDREN = "steelyard-children"
"""The path to which the children of a Python function export."""


def has_own_endpoint(environment: Mapping[str, str]) -> bool:
    given = (environment.get(f"{OTLP}{signal}_ENDPOINT") for signal in ("", "_TRACES"))
    return any(url and not url.endswith(CHILDREN) for url in given)


def exporting_to(port: int, path: str) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}/{path}"
    return {f"{OTLP}_ENDPOINT": url, f"{OTLP}_PROTOCOL": "http/protobuf"}


def relaying_to(address: str) -> dict[str, str]:
    """For a Python process, which then needs neither a provider nor an exporter."""
    others = [one for one in os.environ.get("PYTHONPATH", "").split(os.pathsep) if one != FOLDER]
    return {ADDRESS: address, "PYTHONPATH": os.pathsep.join([FOLDER, *filter(None, others)])}


class Temporary:
    """Variables that this process has for a time, for its children to inherit."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._before = {name: os.environ.get(name) for name in variables}
        self._variables = variables
        os.environ.update(variables)

    def restore(self) -> None:
        """But for those that the application has set since."""
        for name, before in self._before.items():
            if os.environ.get(name) != self._variables[name]:
                continue
            if before is None:
                del os.environ[name]
            else:
                os.environ[name] = before
