"""The home page: each experiment's status, and what needs the user's attention."""

from steelyard.server import charts
from steelyard.server.paging import listed
from steelyard.server.rendering import Html, Project, Web, page, render
from steelyard.server.run_frame import api
from steelyard.service.jobs.api import State
from steelyard.service.playground.api import outside_playgrounds

SIZE = 15
OPEN: tuple[State, ...] = ("running", "queued")


@page("/")
def home(request: Web, workspace: Project) -> Html:
    found = listed(request, workspace.results.experiments, SIZE)
    return render(
        request,
        "results/home.html",
        experiments=found,
        has_dataset=not found and bool(workspace.datasets.all()),
        has_experiment=not found and bool(workspace.library.find("experiment", limit=1)),
        spark=charts.spark,
        json=api(workspace, "overview"),
    )


@page("/waiting")
def waiting(request: Web, workspace: Project) -> Html:
    """Loaded separately, so that the home page does not wait for the review queue to fill."""
    jobs = [job for state in OPEN for job in workspace.jobs.find(state=state, limit=5)]
    jobs = outside_playgrounds(workspace.context, jobs)
    return render(request, "results/waiting.html", waiting=workspace.results.waiting(), jobs=jobs)


ROUTES = [home, waiting]
