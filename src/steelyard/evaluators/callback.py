"""A grading service that takes a job now, and answers later."""

from typing import ClassVar

from steelyard.core.errors import BadInput
from steelyard.core.plugins import Host, Seconds, Verdict
from steelyard.core.values import Case, Output
from steelyard.evaluators.http import GradingService
from steelyard.formats.templates import evaluator_variables


class Callback(GradingService, kw_only=True):
    """Send each output to a `url` or `connection` as a job. Its `body` says where to answer.

    The service is sent `input`, `context`, `expected`, `output`, `callback_url` and `deadline` (a
    time, in UTC), and answers with any 2xx status. It then posts one of these to the URL:

    | Body | Judgment |
    |---|---|
    | `{"score": true, "reason": "..."}` | A bool or a number. `failure` and `details` may follow |
    | `{"abstain": "why"}` | It goes to a person |
    | `{"error": "why"}` | An evaluator error |

    The URL is signed, needs no login, and takes one answer of up to 4 MB. A forged, repeated or
    late callback gets 403 and changes nothing. A malformed one gets 400, and may be sent again. Up
    to 256 jobs wait at once, whatever the `concurrency`. If a run is killed, those that were
    waiting are sent again when it resumes.
    """

    deadline: Seconds = 900.0
    """Seconds for the answer to arrive. A later one is refused, and the judgment is an error."""

    given: ClassVar[dict[str, str]] = {"callback_url": "", "deadline": ""}
    display_name = "HTTP service with a callback"
    category = "Custom code"
    queue = "waiting"
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        if not self._endpoint.reads("callback_url"):
            message = 'the request never says where to answer. Add "${callback_url}".'
            raise BadInput(message, "url" if self.body is None else "body")
        self._exchange = host.exchange
        self._exchange.require_server()

    async def __call__(self, case: Case, output: Output) -> Verdict:
        async with self._exchange.callback(self.deadline) as callback:
            where = {"callback_url": callback.url, "deadline": callback.deadline}
            await self._endpoint.call({**evaluator_variables(case, output), **where})
            return (await callback.answer()).verdict()
