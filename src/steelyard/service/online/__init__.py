"""Traces from production, and their scores."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from steelyard.service.workspace import Workspace


class Online:
    def __init__(self, workspace: "Workspace") -> None:
        self._workspace = workspace
