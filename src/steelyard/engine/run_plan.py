"""What an execution is asked to do."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from steelyard.analysis.report import Trials
from steelyard.core.plugins import Conclusion, Scenario, Target
from steelyard.core.policy import Policy
from steelyard.core.views import Check
from steelyard.engine.pregrading.pregrader import Pregrader
from steelyard.engine.prepared import PreparedExperiment
from steelyard.engine.runner import Work
from steelyard.spec.experiment import Experiment
from steelyard.store.runs.runs import StoredRun


class RunPlan(Struct, kw_only=True):
    run: StoredRun
    baseline: StoredRun | None
    experiment: Experiment
    policy: Policy
    prepared: PreparedExperiment | None
    own: bool
    """This is the run's official decision. Otherwise it is a what-if, and the run is left as is."""
    notes: list[str] = []
    checks: list[Check] = []
    """Checks that apply whatever the policy, such as why the run stopped."""
    reading: Conclusion | None = None
    """The scenario's conclusion, if it was computed on another machine."""
    other_verdicts: bool = False
    """The scenario's last conclusion may rest on verdicts that this decision does not count."""
    prepare_scenario: Callable[[], Scenario] | None = None
    """For a scenario that must conclude again, and has no `revise`."""
    settles: bool = False
    """It follows people's verdicts, and is about to become the official decision."""
    trials: Trials | None = None
    """The trial counts of the run that made the outputs, if this one makes none."""
    examined: bool = False
    """The health tests have been passed, and are among the notes."""
    filled: bool = False
    """Shards have done the run's first trials."""
    ask_again: Sequence[int] = ()
    """On resuming, the cases that show whether the application was redeployed."""
    watched: Sequence[int] = ()
    """If there are any and none does worse, only the critical cases are asked again."""
    pregrader: Pregrader | None = None
    """It has a head start on the first trials."""
    since: int | None = None
    """As in `Work`. A plan that moves to another worker is still one attempt, not a resumption."""

    @property
    def stops_early(self) -> bool:
        return bool(self.baseline and self.experiment.early_stop and self.policy.tolerance)

    @property
    def live_target(self) -> Target | None:
        target = self.prepared.target.plugin if self.prepared and self.prepared.target else None
        return target if isinstance(target, Target) else None

    @property
    def adds_trials(self) -> bool:
        """Whether `trials: auto` may take more than one of a case."""
        may = self.own and self.live_target and self.run.manifest.auto_trials
        return bool(may and (self.baseline or self.is_future_baseline))

    @property
    def is_future_baseline(self) -> bool:
        return self.run.info.label is not None and not self.run.smoke

    @property
    def succeeds_baseline(self) -> bool:
        """Whether a PASS would move the baseline's label to this run, so every case must run."""
        info = self.run.info
        if info.brief and info.brief.decision != "INVALID" and info.brief.scope != "full":
            return False  # it is being decided again, and has only the cases that it ran
        same = self.baseline is not None and self.baseline.info.label == info.label
        return same and self.is_future_baseline and not self.experiment.cache

    def work(self, positions: Sequence[int], trials: Mapping[int, int] | None = None) -> Work:
        """The work for these cases: `trials` of each, or else as many as the experiment says."""
        assert self.prepared
        target = self.prepared.target.plugin if self.prepared.target else None
        fixed = self.live_target or (target and isinstance(self.experiment.trials, int))
        stated = self.run.manifest.trials if fixed else None
        graders = self.prepared.graders
        return Work(self.run, positions, graders, target, trials or stated, since=self.since)
