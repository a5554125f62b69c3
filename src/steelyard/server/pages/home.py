"""The home page: each experiment's status, and what needs the user's attention."""

from litestar.params import FromQuery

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
def waiting(request: Web, workspace: Project, polling: FromQuery[bool] = False) -> Html:
    """Loaded separately, so that the home page does not wait for the review queue to fill."""
    jobs = [job for state in OPEN for job in workspace.jobs.find(state=state, limit=5)]
    jobs = outside_playgrounds(workspace.context, jobs)
    counts = workspace.results.waiting()
    response = render(request, "results/waiting.html", waiting=counts, jobs=jobs)
    if polling and not jobs:  # the last job has ended, so the rest of the page is out of date
        response.set_header("HX-Refresh", "true")
    return response


ROUTES = [home, waiting]
