"""The main module of a run's process. `multiprocessing` imports it again in each process that it
spawns, which is how those come to report their spans.
"""

import os
import sys

from steelyard.clients.tracing import relay

_ADDRESS = "STEELYARD_SPAN_RELAY"


def _report_spans(address: str) -> None:
    from steelyard.clients.tracing.providers import report_to

    report_to(address)


if __name__ == "__main__":
    from steelyard.clients.python.child import main

    os.environ[_ADDRESS] = own = relay.address()
    # A pool may be forked as the user's module is imported, before any call is traced.
    os.register_at_fork(
        after_in_child=lambda: _report_spans(own) if relay.API in sys.modules else None
    )
    main()
elif __name__ == "__mp_main__" and os.access(parent := os.environ.get(_ADDRESS, ""), os.F_OK):
    _report_spans(parent)
