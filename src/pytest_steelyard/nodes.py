"""The pytest items for an experiment."""

from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from pytest_steelyard.experiment import PASSED, SELECTED, SHARED_FOLDER, Experiment
from pytest_steelyard.session import Result, SharedRun
from steelyard.core.errors import BadInput, StoreError
from steelyard.engine.scripts import Script
from steelyard.service.access.ci_logs import in_ci

_SCRIPTS = pytest.StashKey[dict[Path, Script]]()


class ExperimentTests(pytest.Collector):
    def __init__(self, *, experiment: Experiment, **node: Any) -> None:
        super().__init__(**node)
        config = self.config
        given = experiment.given
        if isinstance(given, str | Path):
            given = self.path.parent / given
        options = {name: config.getoption(f"steelyard_{name}") for name in ("baseline", "label")}
        keys = experiment.keys | {name: value for name, value in options.items() if value}
        if given is None:
            keys = {"name": self.name, **keys}
        scripts = config.stash.setdefault(_SCRIPTS, {})
        script = scripts.setdefault(self.path, Script(self.path, set(), collected=True))
        written = {"name": "experiment", **given} if isinstance(given, Mapping) else {}
        if own := (written | keys).get("name"):  # even if it is not selected
            script.names.add(str(own))
        hide_cases = in_ci() and not config.getoption("steelyard_case_text")
        # Files outside pytest's root folder can have one node id.
        name = [
            str(self.path),
            self.nodeid,
            getattr(config, "workerinput", {}).get("steelyard_apart"),
        ]
        self.shared_run = SharedRun(
            given, keys, script, config.stash[SHARED_FOLDER], name, hide_cases=hide_cases
        )
        self.gate = Gate.from_parent(self, name="gate")
        if not config.pluginmanager.has_plugin(_Session.NAME):
            config.pluginmanager.register(_Session(), _Session.NAME)

    def collect(self) -> Iterator[pytest.Item]:
        try:
            ids = self.shared_run.ids()
        except (BadInput, StoreError) as error:
            raise self.CollectError(str(error)) from None
        except pytest.skip.Exception as skip:
            raise self.CollectError(f"Its code skipped, so no gate can run: {skip}") from None
        for id in ids:
            shown = id.encode("unicode_escape").decode() if not id.isprintable() else id
            yield CaseTest.from_parent(self, name=f"case[{shown}]", case=id)
        yield self.gate


class ExperimentFile(ExperimentTests, pytest.File):
    def __init__(self, *, path: Path, **node: Any) -> None:
        super().__init__(experiment=Experiment(path), path=path, **node)


class _Test(pytest.Item):
    parent: ExperimentTests

    def setup(self) -> None:
        if not _runs_nothing(self.config):
            self.prepare(self.result())

    def prepare(self, result: Result) -> None:
        """pytest reports an exception here as an error, not as a failure."""

    def result(self) -> Result:
        result = self.parent.shared_run.result()
        if result.refusal:
            pytest.fail(result.refusal, pytrace=False)
        return result

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.parent.name}: {self.name}"


class CaseTest(_Test):
    """Only the gate decides the session: if it passes, a failed case is an expected failure."""

    def __init__(self, *, case: str, **node: Any) -> None:
        super().__init__(**node)
        self.case = case

    def prepare(self, result: Result) -> None:
        outcome, why = result.cases.get(self.case, ("absent", "the gate was settled without it"))
        if outcome == "error" and result.decision != "PASS":
            pytest.fail(f"It could not be judged. {why}", pytrace=False)
        if outcome not in ("pass", "fail"):
            pytest.skip(f"{outcome}: {why}")

    def runtest(self) -> None:
        result = self.result()
        outcome, why = result.cases[self.case]
        if outcome == "fail" and result.decision == "PASS":
            pytest.xfail(f"the policy allows it: {why}")
        if outcome == "fail":
            pytest.fail(why, pytrace=False)


class Gate(_Test):
    def prepare(self, result: Result) -> None:
        self.user_properties.append(("steelyard", result.headline))
        if result.decision == "INVALID":
            pytest.fail(result.report, pytrace=False)

    def runtest(self) -> None:
        if (result := self.result()).decision != "PASS":
            pytest.fail(result.report, pytrace=False)
        self.parent.shared_run.mark(PASSED)


def _runs_nothing(config: pytest.Config) -> bool:
    options = "collectonly setuponly setupplan showfixtures show_fixtures_per_test"
    return any(config.getoption(name, False) for name in options.split())


class _Session:
    NAME = "steelyard-session"

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        """Only the cases that were selected run, and never without their gate."""
        yield
        chosen: dict[ExperimentTests, list[str]] = {}
        for item in items:
            if isinstance(item, CaseTest):
                chosen.setdefault(item.parent, []).append(item.case)
        present = set(items)
        for tests, ids in chosen.items():
            tests.shared_run.choose(ids)
            if tests.gate not in present:
                items.append(tests.gate)
        for item in items:
            if isinstance(item, Gate) and not _runs_nothing(item.config):
                item.parent.shared_run.mark(SELECTED, item.nodeid)
