"""Experiments as pytest tests: one for each case, and one for the gate.

pytest loads this in every project, so Steelyard itself is imported only once there is an
experiment to collect.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import pytest

__all__ = ["Experiment"]

MEETING = pytest.StashKey[Path]()
"""The folder through which the processes of one session share each experiment's one run."""


class Experiment:
    """Under a name that begins with `test`, it is collected. It takes what `evaluate` does."""

    def __init__(
        self, experiment: str | os.PathLike[str] | Mapping[str, Any] | None = None, /, **keys: Any
    ) -> None:
        self.given, self.keys = experiment, keys


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("steelyard")
    group.addoption("--steelyard-baseline", metavar="RUN", help="Gate against this run or label.")
    group.addoption("--steelyard-label", metavar="NAME", help="Label each run.")
    group.addoption(
        "--steelyard-case-text",
        action="store_true",
        help="Say why cases failed even where CI is set, though that can quote them.",
    )
    parser.addini(
        "steelyard_files", "Patterns of experiment files.", "args", ["*.eval.yaml", "*.eval.yml"]
    )


def pytest_configure(config: pytest.Config) -> None:
    shared = getattr(config, "workerinput", {}).get("steelyard")
    own = Path(gettempdir(), f"steelyard-pytest-{os.urandom(8).hex()}")
    config.stash[MEETING] = Path(shared) if shared else own
    if not shared:
        config.add_cleanup(lambda: shutil.rmtree(own, ignore_errors=True))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["steelyard"] = str(node.config.stash[MEETING])


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    patterns = parent.config.getini("steelyard_files")
    if file_path.suffix == ".py" or not any(map(file_path.match, patterns)):
        return None
    from pytest_steelyard.nodes import ExperimentFile

    return ExperimentFile.from_parent(parent, path=file_path)


def pytest_pycollect_makeitem(
    collector: pytest.Module | pytest.Class, name: str, obj: object
) -> pytest.Collector | None:
    if type(obj) is not Experiment or not collector.funcnamefilter(name):
        return None
    from pytest_steelyard.nodes import ExperimentTests

    return ExperimentTests.from_parent(collector, name=name, experiment=obj)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """From the reports, which is all that the main process has under xdist."""
    reports = (report for kind in terminalreporter.stats.values() for report in kind)
    found = (pair for report in reports for pair in getattr(report, "user_properties", ()))
    if headlines := sorted({str(value) for name, value in found if name == "steelyard"}):
        terminalreporter.section("steelyard")
        for line in headlines:
            terminalreporter.line(line)
