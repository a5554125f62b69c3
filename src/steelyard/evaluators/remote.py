"""A function in a team's own application, registered there with `@evaluator`."""

from typing import Any, ClassVar

from steelyard.clients.python.parameters import require
from steelyard.core.exchange import Question
from steelyard.core.plugins import Evaluator, Host, Verdict
from steelyard.core.values import Case, Output
from steelyard.formats.media import with_data_urls


class Remote(Evaluator, kw_only=True):
    """Ask a function that an application has registered with the server.

    A run asks the version that was registered last when it began, and no other. If that version is
    gone for good, submit the run again. The version is a hash of the function and its file: declare
    one if the function reads values that differ between replicas.

    After 15 seconds of silence a function is offline. Its judgments are then errors, and the run is
    INVALID until it is resumed. So is an answer that takes longer than the experiment's `timeout`,
    counted from when the application takes the question. A question may wait an hour for its turn.
    A holdout's cases are sent only if the token's user may read that holdout.

    A name belongs to whoever registers it first. `workspace.exchange.evaluators()` lists the
    functions, and `.forget(name)` removes one. An `async` function runs on the background thread's
    own event loop. If the application forks its workers, import the module after the fork.
    `@evaluator` also takes `concurrency` (8 calls at once in each process), `url`, `token` and
    `project`.
    """

    function: str
    """The name under which it is registered."""

    steady: ClassVar[bool] = False
    paid: ClassVar[bool] = True
    display_name = "Registered function"
    category = "Custom code"
    queue = "waiting"
    needs_admin = False

    def prepare(self, host: Host) -> None:
        self._host, self._function = host, host.exchange.function(self.function)
        self.name = self.name or self.function
        if self.scale is None:
            self.scale = self._function.scale
            if self.threshold is None:
                self.threshold = self._function.threshold

    def check(self, case: Case) -> None:
        require(self._function.needs, case, self.function)

    def fingerprint(self) -> Any:
        return self._function.version

    def criteria_hashes(self) -> dict[str, str]:
        return {"code": self._function.version}

    async def __call__(self, case: Case, output: Output) -> Verdict:
        host = self._host
        question = Question(*with_data_urls(case, output, host))
        answer = await host.exchange.ask(self._function, question, host.timeout)
        return answer.verdict()
