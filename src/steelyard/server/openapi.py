"""The description of the REST routes."""

from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin

from steelyard.core import __version__

OPENAPI = OpenAPIConfig(
    "Steelyard",
    __version__,
    path="/api",
    render_plugins=[JsonRenderPlugin()],
)
