"""Whose fault a model's error is: the case's, or that of the provider or our settings."""

import re
from typing import Any

from steelyard.clients.http.responses import MAX_KEPT, Response
from steelyard.clients.models.replies import BROKEN_OFF, field, fields
from steelyard.core.values import as_text

_ABOUT_THE_CASE = re.compile(
    r"context[ _-](length|window|size|limit)|too long|too many (input )?tokens|exceed_context"
    r"|input (length|token count)|maximum (prompt|model) length|request_too_large|reduce the length"
    r"|content[ _](filter|management|policy|exists risk)|policy_violation|bio_policy|invalid_prompt"
    r"|data_?inspection_?failed|inappropriate content|flagged|prohibited_content"
    r"|(invalid|unsupported|process|download\w*)[\w ]{0,12}(image|pdf|file)"
    r"|image_(too|parse|file)"
    r"|non-empty|must not be empty|non-whitespace|roles must alternate"
    r"|tool_use_failed|json_validate_failed",
    re.IGNORECASE,
)
_OR_THE_SETTINGS = re.compile(
    r"max_\w*tokens|in the (completion|output)|output tokens|\b(tools|stop|metadata)\b[\['\".:]"
)
"""Beside words about the case: what is too long may be our limit, or a tool's description."""
_ABOUT_THE_SETTINGS = re.compile(
    r"unsupported|n[o']t (be )?support|unrecogni[sz]ed|deprecated|parameter|temperature|top_[pk]"
    r"|max_\w*tokens|response_format|tool.choice|signature|reasoning|thinking|api.version|model\b",
    re.IGNORECASE,
)
_ABOUT_THE_KEY = re.compile(
    r"api[ _-]?key[\w ]{0,12}(invalid|not valid|expired)|(incorrect|invalid|valid)[ _]api[ _-]?key",
    re.IGNORECASE,
)
_STATUSES = {
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "insufficient_quota": 429,
    "overloaded_error": 529,
    "server_is_overloaded": 503,
    "insufficient_system_resource": 503,
}


def complaint(response: Response) -> str:
    """What an error says. Its other fields may echo the request."""
    error = response.error()
    if isinstance(error, dict):
        said = [error.get(key) for key in ("message", "code", "type", "param", "detail")]
        error = [*filter(None, [*said, field(error, "metadata", "raw")])] or error
    return as_text(error)[:MAX_KEPT]


def is_about_the_case(response: Response) -> bool:
    """The input is too long, malformed or refused by moderation. Another case may be answered."""
    said = complaint(response)
    if response.status == 413:  # Groq's is also for an account's limit of tokens a minute.
        return "rate_limit" not in said
    return response.flagged() or (response.status < 500 and bool(_ABOUT_THE_CASE.search(said)))


def is_unclear(response: Response) -> bool:
    """Of a refused request: its words fit both the case and our settings, or neither."""
    if is_about_the_case(response):
        return bool(_OR_THE_SETTINGS.search(complaint(response)))
    return not _ABOUT_THE_SETTINGS.search(complaint(response))


def is_outage(status: Any) -> bool:
    """A rate limit or an overload, which often lasts a minute. A 500 may be about one request."""
    return isinstance(status, int) and (status == 429 or status > 501)


def is_about_the_key(words: str) -> bool:
    """Gemini and xAI answer a wrong key with 400."""
    return bool(_ABOUT_THE_KEY.search(words))


class FailedInside(Response, gc=False):
    """A 200 that holds an error. Its body is that error alone, and its status the one meant."""

    def outcome(self) -> str:
        return "with an error in place of a whole reply"


def error_inside(body: Any) -> tuple[int, Any] | None:
    """The status and the error that a 200 holds, if it holds one."""
    choices = (body := fields(body)).get("choices")
    choice = fields(choices[0]) if isinstance(choices, list) and choices else {}
    finish = choice.get("finish_reason") or body.get("stop_reason")
    error = body.get("error") or choice.get("error")
    if not error and (finish in BROKEN_OFF or body.get("status") in ("failed", "cancelled")):
        finish = finish or body["status"]
        error = {"code": finish, "message": f'the server aborted the reply with "{finish}"'}
    if not error:
        return None
    code = str(field(error, "code") or field(error, "type"))
    if re.fullmatch(r"[45][0-9][0-9]", code):
        return int(code), error
    return _STATUSES.get(code, 400 if _ABOUT_THE_CASE.search(code) else 500), error
