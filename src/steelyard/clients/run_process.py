"""The main module of a run's process."""

import os
import sys

from steelyard.clients.tracing import environment, relay
from steelyard.clients.tracing.startup.sitecustomize import OnFirstImport


def _follow_children() -> None:
    """A process may be started as the user's module is imported, before any call is traced."""
    if relay.address() == own:
        os.environ.update(environment.relaying_to(own))
    elif "opentelemetry" in sys.modules:
        from steelyard.clients.tracing.providers import report_to

        report_to(own)


if __name__ == "__main__":
    from steelyard.clients.python.child import main

    os.environ[environment.ADDRESS] = own = relay.address()
    sys.meta_path.insert(0, OnFirstImport(_follow_children))
    os.register_at_fork(after_in_child=_follow_children)
    main()
