"""How far the evaluators can be trusted."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from steelyard.service.workspace import Workspace


class Judges:
    def __init__(self, workspace: "Workspace") -> None:
        self._workspace = workspace
