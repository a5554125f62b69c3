"""The address that a webhook trigger's requests come to."""

from litestar import post
from litestar.concurrency import sync_to_thread
from litestar.params import FromPath

from steelyard.server.rendering import Web
from steelyard.service.triggers.hooks import Receipt, receive


@post(
    "/hooks/{project:str}/{name:str}",
    opt={"public": True, "most_bytes": 1 << 20},
    status_code=202,
    tags=["triggers"],
)
async def receive_hook(request: Web, project: FromPath[str], name: FromPath[str]) -> Receipt:
    """Tell a trigger of a release. The signature stands in for a login."""
    headers = {key.lower(): value for key, value in request.headers.items()}
    location, body = request.app.state.location, await request.body()
    return await sync_to_thread(receive, location, project, name, headers, body)


ROUTES = [receive_hook]
