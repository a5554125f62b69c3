"""Which address leads to which method. The server, its description and the client all read this."""

import re
from collections.abc import Callable, Iterator
from typing import Any, Literal

from msgspec import Struct, structs

from steelyard.service.datasets.api import Datasets
from steelyard.service.datasets.candidates import Candidates
from steelyard.service.datasets.golden import Golden
from steelyard.service.datasets.groups import Groups
from steelyard.service.datasets.holdouts import Holdouts
from steelyard.service.datasets.uploads import Uploads
from steelyard.service.exchange import Exchange
from steelyard.service.insights.api import Insights
from steelyard.service.issues.api import Issues
from steelyard.service.issues.rules import Rules
from steelyard.service.jobs.api import Jobs
from steelyard.service.judges.api import Judges
from steelyard.service.judges.rubrics.api import Rubrics
from steelyard.service.judges.rubrics.taxonomy import Taxonomy
from steelyard.service.library.api import Library
from steelyard.service.online.api import Online
from steelyard.service.pushes.api import Pushes
from steelyard.service.results.api import Results
from steelyard.service.reviews.api import Reviews
from steelyard.service.runs.api import Runs
from steelyard.service.runs.run import Run
from steelyard.service.transfers.api import Transfers
from steelyard.service.triggers.api import Triggers
from steelyard.service.upkeep.api import Upkeep
from steelyard.service.usecases import UseCase, describe
from steelyard.service.variants.api import Variants

LARGE, UPLOAD = 64 << 20, 1 << 30
"""The most bytes of JSON that may hold cases, and of a file."""
IN_QUERY = "-"
"""Stands in a path for a value, such as one with a slash, that the query then gives."""
LINES, BYTES = "application/x-ndjson", "application/octet-stream"


class Route(Struct, frozen=True):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    path: str
    """A `{name}` in it is the argument of that name, or else the first that is not yet given."""
    function: Callable[..., Any]
    slow: bool = False
    """A job does it, and the answer is that job."""
    large: bool = False
    """Its JSON may hold cases."""
    upload: bool = False
    """Its body may be a file."""
    file: bool = False
    """Its text is sent as a file."""
    confined: bool = False
    """Even a server admin does it untrusted, since it would write a file on the server."""
    frequent: bool = False
    """It comes too often for the audit log."""
    without: tuple[str, ...] = ()
    """Arguments that this route does not take."""
    name: str = ""
    """Its use case's, as jobs store it. `_group` sets this and `feature`."""
    feature: type = object

    @property
    def use_case(self) -> UseCase:
        return describe(self.name, self.feature, self.function)

    @property
    def most_bytes(self) -> int | None:
        return UPLOAD if self.upload else LARGE if self.large else None

    @property
    def has_body(self) -> bool:
        return self.method not in ("GET", "DELETE")

    @property
    def in_path(self) -> dict[str, str]:
        """The argument that each `{name}` of the path is."""
        parameters, holes = self.use_case.parameters, re.findall(r"{(\w+)}", self.path)
        others = (name for name in parameters if name not in holes)
        return {hole: hole if hole in parameters else next(others) for hole in holes}

    def takes(self, argument: str) -> bool:
        return argument not in self.without


def _group(prefix: str, feature: type, *routes: Route) -> Iterator[Route]:
    for route in routes:
        name = f"{prefix}.{route.function.__name__}".lstrip(".")
        yield structs.replace(route, name=name, feature=feature)


ROUTES = [
    *_group(
        "",
        Runs,
        Route("GET", "/runs", Runs.runs),
        Route("POST", "/dry-runs", Runs.dry_run, large=True),
        Route("POST", "/dry-runs/cases", Runs.case_ids, large=True),
        Route("GET", "/runs/{run}", Runs.get),
        Route("GET", "/runs/{run}/history", Runs.history),
        Route("POST", "/runs/{run}/approvals", Runs.approve),
        Route("POST", "/runs/{run}/decisions", Runs.decide),
        Route("POST", "/runs/{run}/regrades", Runs.regrade, slow=True),
        Route("POST", "/comparisons", Runs.compare, slow=True),
    ),
    *_group(
        "jobs",
        Jobs,
        Route("POST", "/runs", Jobs.submit, large=True),
        Route("POST", "/runs/{run}/resume", Jobs.resume),
        Route("GET", "/jobs", Jobs.find),
        Route("POST", "/jobs", Jobs.call, large=True),
        Route("GET", "/jobs/{job}", Jobs.get),
        Route("POST", "/jobs/{job}/cancel", Jobs.cancel),
    ),
    *_group(
        "results",
        Results,
        Route("GET", "/runs/{run}/summary", Results.summary),
        Route("GET", "/runs/{run}/status", Results.listed),
        Route("GET", "/runs/{run}/cases", Results.cases),
        Route("GET", "/runs/{run}/cases/{id}", Results.case),
        Route("GET", "/runs/{run}/cases/{id}/history", Results.history),
        Route("GET", "/runs/{run}/recipe", Results.recipe),
        Route("GET", "/runs/{run}/clusters", Results.clusters),
        Route("GET", "/runs/{run}/files", Results.files),
        Route("GET", "/runs/{run}/files/{name}", Results.file, file=True),
        Route("PUT", "/runs/{run}/index", Results.prepare),
        Route("DELETE", "/runs/{run}/index", Results.forget),
        Route("GET", "/baseline", Results.baseline),
        Route("GET", "/matrix", Results.matrix),
        Route("GET", "/overview", Results.experiments),
        Route("GET", "/overview/names", Results.names),
        Route("GET", "/overview/waiting", Results.waiting),
    ),
    *_group(
        "variants",
        Variants,
        Route("GET", "/variants", Variants.find),
        Route("GET", "/variants/{group}", Variants.ranking),
        Route("GET", "/variants/{group}/cases", Variants.grid),
    ),
    *_group(
        "run",
        Run,
        Route("GET", "/runs/{run}/report", Run.write),
        Route("GET", "/runs/{run}/export", Run.cases),
        Route("GET", "/runs/{run}/export/{id}", Run.case),
        Route("GET", "/runs/{run}/attachments", Run.files),
        Route("GET", "/runs/{run}/issues", Run.issues),
    ),
    *_group(
        "transfers",
        Transfers,
        Route("GET", "/runs/{run}/archive", Transfers.saved),
        Route("GET", "/runs/{run}/evidence", Transfers.fetch),
        Route("POST", "/uploads", Transfers.upload, upload=True),
        Route("GET", "/baselines/{run}", Transfers.baseline),
        Route("GET", "/label-holders", Transfers.holders),
        Route("GET", "/bindings/{dataset}", Transfers.binding),
        Route("GET", "/resumable/{experiment}", Transfers.resumable),
        Route("GET", "/resumable/{experiment}/variants", Transfers.resumable_variants),
        Route("POST", "/expansions", Transfers.expand),
    ),
    *_group(
        "library",
        Library,
        Route("GET", "/library", Library.find),
        Route("GET", "/library/{kind}/{name}", Library.get),
        Route("PUT", "/library/{kind}/{name}", Library.save, large=True),
        Route("DELETE", "/library/{kind}/{name}", Library.archive),
        Route("POST", "/library/{kind}/{name}/restore", Library.restore),
        Route("POST", "/library/{kind}/{name}/rename", Library.rename),
        Route("GET", "/library/{kind}/{name}/history", Library.history),
        Route("GET", "/library/{kind}/{name}/yaml", Library.export, file=True),
        Route("POST", "/library/{kind}/{name}/runs", Library.run, large=True),
    ),
    *_group(
        "datasets",
        Datasets,
        Route("GET", "/datasets", Datasets.all),
        Route("GET", "/datasets/{name}", Datasets.get),
        Route("PATCH", "/datasets/{name}", Datasets.configure),
        Route("POST", "/datasets/{name}", Datasets.import_, upload=True),
        Route("POST", "/dataset-previews", Datasets.preview, upload=True),
        Route("POST", "/datasets/{name}/edits", Datasets.edit, upload=True),
        Route("POST", "/datasets/{name}/previews", Datasets.effect, upload=True),
        Route("POST", "/datasets/{name}/syncs", Datasets.sync, slow=True),
        Route("POST", "/datasets/{name}/rename", Datasets.rename),
        Route("GET", "/datasets/{name}/history", Datasets.history),
        Route("GET", "/datasets/{name}/cases", Datasets.cases),
        Route("GET", "/datasets/{name}/cases/{id}", Datasets.case),
        Route("GET", "/datasets/{name}/search", Datasets.browse),
        Route("GET", "/datasets/{name}/download", Datasets.download),
        Route("GET", "/media/{file}", Datasets.media),
        Route("GET", "/datasets/{name}/provenance", Datasets.provenance),
        Route("GET", "/datasets/{name}/diff", Datasets.diff),
        Route("GET", "/datasets/{name}/coverage", Datasets.coverage),
    ),
    *_group(
        "holdouts",
        Holdouts,
        Route("GET", "/datasets/{name}/usage", Holdouts.usage),
        Route("GET", "/datasets/{name}/overlap", Holdouts.overlap),
        Route("GET", "/datasets/{name}/warnings", Holdouts.warnings),
        Route("POST", "/datasets/{name}/rotations", Holdouts.rotate),
    ),
    *_group(
        "datasets.uploads",
        Uploads,
        Route("POST", "/files", Uploads.keep, upload=True),
        Route("DELETE", "/files", Uploads.sweep),
        Route("DELETE", "/files/{id}", Uploads.discard),
        Route("POST", "/files/{id}/inspections", Uploads.inspect),
        Route("POST", "/files/{id}/datasets", Uploads.create),
        Route("POST", "/files/{id}/versions", Uploads.replace),
        Route("POST", "/files/{id}/additions", Uploads.add),
        Route("POST", "/files/{id}/candidates", Uploads.recommend),
    ),
    *_group(
        "groups",
        Groups,
        Route("GET", "/groups", Groups.all),
        Route("GET", "/groups/{name}/history", Groups.history),
        Route("PUT", "/groups/{name}/current", Groups.point),
        Route("PUT", "/groups/{name}/members/{dataset}", Groups.add),
        Route("DELETE", "/groups/{name}/members/{dataset}", Groups.remove),
    ),
    *_group(
        "golden",
        Golden,
        Route("GET", "/golden-sets", Golden.by_scenario),
        Route("POST", "/golden-sets", Golden.create),
        Route("POST", "/golden-sets/{name}/promotions", Golden.promote),
    ),
    *_group(
        "candidates",
        Candidates,
        Route("GET", "/candidates", Candidates.find),
        Route("POST", "/candidates", Candidates.recommend, slow=True, large=True),
        Route("GET", "/candidates/days", Candidates.days),
        Route("POST", "/candidates/scores", Candidates.catch_up, slow=True),
        Route("POST", "/candidates/acceptances", Candidates.accept),
        Route("POST", "/candidates/rejections", Candidates.reject),
    ),
    *_group(
        "insights",
        Insights,
        Route("GET", "/runs/{run}/analysis", Insights.analyze, without=("analyst", "model")),
        Route("POST", "/runs/{run}/analysis", Insights.analyze, slow=True),
        Route("GET", "/trends", Insights.trend),
        Route("GET", "/alerts", Insights.alerts),
        Route("GET", "/cases/{case}/history", Insights.history),
    ),
    *_group(
        "issues",
        Issues,
        Route("GET", "/issues", Issues.find),
        Route("POST", "/runs/{run}/issues", Issues.create),
        Route("GET", "/issue-search", Issues.browse),
        Route("GET", "/issues/{id}", Issues.get),
        Route("POST", "/issue-acceptances", Issues.accept),
        Route("POST", "/issue-rejections", Issues.reject),
        Route("POST", "/issue-resets", Issues.reset),
        Route("POST", "/issue-promotions", Issues.promote),
        Route("POST", "/minings", Issues.mine, slow=True),
        Route("GET", "/runs/{run}/minings", Issues.minings),
    ),
    *_group(
        "issues.rules",
        Rules,
        Route("GET", "/rules", Rules.find),
        Route("POST", "/rules", Rules.propose, slow=True),
        Route("GET", "/rules/{id}", Rules.get),
        Route("POST", "/rules/{id}/approve", Rules.approve),
        Route("POST", "/rules/{id}/reject", Rules.reject),
    ),
    *_group(
        "judges",
        Judges,
        Route("POST", "/runs/{run}/calibrations", Judges.calibrate, large=True),
        Route("GET", "/runs/{run}/calibrations", Judges.calibration),
        Route("POST", "/runs/{run}/samples", Judges.sample),
        Route("POST", "/runs/{run}/calibrations/file", Judges.calibrate_file, large=True),
        Route("POST", "/runs/{run}/samples/file", Judges.sample_file, file=True),
        Route("GET", "/evaluators", Judges.in_use),
        Route("POST", "/tries/evaluator", Judges.try_evaluator),
        Route("POST", "/tries/experiment", Judges.try_experiment, large=True),
        Route("POST", "/runs/{run}/probes/position", Judges.probe_position),
        Route("POST", "/runs/{run}/probes/verbosity", Judges.probe_verbosity, slow=True),
        Route("POST", "/consistency", Judges.consistency, slow=True, large=True),
    ),
    *_group(
        "judges.rubrics",
        Rubrics,
        Route("GET", "/rubric-flags", Rubrics.flags),
        Route("GET", "/amendments", Rubrics.find),
        Route("POST", "/amendments", Rubrics.propose, slow=True, large=True),
        Route("GET", "/amendments/{id}", Rubrics.get),
        Route("POST", "/amendments/{id}/approve", Rubrics.approve, confined=True),
        Route("POST", "/amendments/{id}/reject", Rubrics.reject),
    ),
    *_group(
        "judges.taxonomy",
        Taxonomy,
        Route("GET", "/runs/{run}/failure-classes", Taxonomy.count),
        Route("GET", "/failure-classes", Taxonomy.find),
        Route("POST", "/failure-classes", Taxonomy.propose, slow=True),
        Route("GET", "/failure-classes/{id}", Taxonomy.get),
        Route("POST", "/failure-classes/{id}/approve", Taxonomy.approve),
        Route("POST", "/failure-classes/{id}/reject", Taxonomy.reject),
    ),
    *_group(
        "reviews",
        Reviews,
        Route("GET", "/reviews", Reviews.find),
        Route("POST", "/reviews", Reviews.add),
        Route("GET", "/review-backlog", Reviews.backlog),
        Route("POST", "/reservations", Reviews.next),
        Route("GET", "/reviews/{item}", Reviews.get),
        Route("DELETE", "/reviews/{item}/reservation", Reviews.release),
        Route("POST", "/reviews/{item}/verdicts", Reviews.submit),
        Route("GET", "/verdicts", Reviews.verdicts),
        Route("POST", "/runs/{run}/reviews/sample", Reviews.sample),
        Route("POST", "/runs/{run}/reviews/calibration", Reviews.calibrate),
        Route("POST", "/runs/{run}/reviews/decision", Reviews.decide),
        Route("POST", "/runs/{run}/exceptions", Reviews.make_exception),
    ),
    *_group(
        "exchange",
        Exchange,
        Route("GET", "/remote-evaluators", Exchange.evaluators),
        Route("DELETE", "/remote-evaluators/{name}", Exchange.forget),
    ),
    *_group(
        "triggers",
        Triggers,
        Route("GET", "/triggers", Triggers.find),
        Route("GET", "/triggers/{name}", Triggers.get),
        Route("DELETE", "/triggers/{name}", Triggers.remove),
        Route("PATCH", "/triggers/{name}", Triggers.edit),
        Route("POST", "/triggers/{name}/secret", Triggers.renew_secret),
        Route("POST", "/triggers/{name}/manual", Triggers.add),
        Route("POST", "/triggers/{name}/schedule", Triggers.schedule),
        Route("POST", "/triggers/{name}/watch", Triggers.watch),
        Route("POST", "/triggers/{name}/webhook", Triggers.webhook),
        Route("POST", "/triggers/{name}/sync", Triggers.sync),
        Route("POST", "/triggers/{name}/catch-up", Triggers.catch_up),
        Route("POST", "/triggers/{name}/pause", Triggers.pause),
        Route("POST", "/triggers/{name}/resume", Triggers.resume),
        Route("GET", "/triggers/{name}/firings", Triggers.history),
        Route("POST", "/triggers/{name}/firings", Triggers.fire),
    ),
    *_group(
        "pushes",
        Pushes,
        Route("GET", "/channels", Pushes.find),
        Route("POST", "/channels", Pushes.add),
        Route("GET", "/channels/{name}", Pushes.get),
        Route("PATCH", "/channels/{name}", Pushes.change),
        Route("DELETE", "/channels/{name}", Pushes.remove),
        Route("POST", "/channels/{name}/tests", Pushes.test),
        Route("GET", "/deliveries", Pushes.deliveries),
        Route("POST", "/deliveries", Pushes.deliver),
        Route("POST", "/deliveries/{id}/retry", Pushes.retry),
    ),
    *_group(
        "upkeep",
        Upkeep,
        Route("GET", "/redaction", Upkeep.redaction),
        Route("PUT", "/redaction", Upkeep.set_redaction),
        Route("POST", "/redaction/tries", Upkeep.try_redaction),
        Route("GET", "/retention", Upkeep.retention),
        Route("PUT", "/retention", Upkeep.set_retention),
        Route("GET", "/retention/preview", Upkeep.preview),
        Route("POST", "/retention/prunings", Upkeep.prune),
    ),
    *_group(
        "online",
        Online,
        Route("GET", "/online/summary", Online.summary),
        Route("GET", "/online/traces", Online.traces),
        Route("GET", "/online/groups", Online.groups),
        Route("GET", "/online/traces/{id}", Online.trace),
        Route("POST", "/online/traces/{id}/validations", Online.validate),
        Route("POST", "/online/feedback", Online.feedback, frequent=True),
        Route("GET", "/online/rules", Online.rules),
        Route("PUT", "/online/rules/{name}", Online.save_rule),
        Route("DELETE", "/online/rules/{name}", Online.remove_rule),
        Route("GET", "/online/rules/{rule}/drift", Online.drift),
        Route("POST", "/online/rules/{name}/takeovers", Online.take_over),
        Route("POST", "/online/rules/{rule}/retries", Online.retry),
        Route("GET", "/online/settings", Online.settings),
        Route("PATCH", "/online/settings", Online.set_settings),
        Route("POST", "/online/catch-ups", Online.catch_up),
    ),
]
FEATURES = {route.name.rpartition(".")[0]: route.feature for route in ROUTES}
"""By their place in a workspace, such as `datasets.uploads`."""


def leading_to(function: Callable[..., Any], feature: type = object) -> list[Route]:
    """Name the `feature` for a method that several inherit."""
    return [one for one in ROUTES if one.function is function and issubclass(one.feature, feature)]
