"""A target may have a model play the user. That model belongs to the evaluation, so neither its
faults nor its cost count against the application.
"""

from contextvars import ContextVar

from steelyard.core.errors import CallError
from steelyard.core.values import Usage

EVALUATION_CALLS: ContextVar[list[tuple[Usage, int]]] = ContextVar("evaluation_calls")
"""What the current call of a target spent on the evaluation, such as on a simulated user or on a
task done without its skill: each usage, with its number of requests."""
USER_VERSION = "user_version"
"""A key of the target's facts: a hash of the simulated user's model, persona, turns and prompt."""


class SimulationError(CallError):
    """The simulated user failed. The trial has no output, and each evaluator has an error."""
