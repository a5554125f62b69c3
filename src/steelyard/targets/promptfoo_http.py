"""An application behind a URL, described as promptfoo's HTTP provider describes one."""

import re
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from steelyard.clients import node
from steelyard.clients.http import credentials
from steelyard.clients.http.endpoint import Endpoint, Method, Request
from steelyard.clients.http.responses import Rejected, Response, amount
from steelyard.core.errors import BadInput, CallError, about, under
from steelyard.core.options import Structured
from steelyard.core.plugins import Host, Target
from steelyard.core.values import Case, Output, Usage, as_text
from steelyard.formats import nested, nunjucks
from steelyard.formats.javascript import stringified
from steelyard.formats.media import inlined
from steelyard.formats.paths import JsonPath

_SLOT = re.compile(r"\{\{.*?\}\}", re.DOTALL)
_SECRETS = "_env"
_PARAMETERS = {
    "transform_request": ("prompt", "vars", "context"),
    "transform_response": ("json", "text", "context"),
    "validate_status": ("status",),
}


class Script(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """JavaScript: an expression or a function as `code`, or a `file` as in FILE:NAME."""

    code: str | None = None
    file: str | None = None


class PromptfooHttp(Target, kw_only=True):
    """Fills a request's Nunjucks templates with `prompt` and the variables in the context.

    It is for imported providers; a new experiment should use `http`. The body is JSON unless a
    `Content-Type` says otherwise, and a text in it that is a JSON object or list is sent as that. A
    script that throws, or gives no answer or an `error`, fails the case. A `transformResponse` that
    is only a path is imported as `output`, and needs no Node.
    """

    display_name = "HTTP provider (from promptfoo)"

    url: str
    """Where the application answers."""
    method: Method = "POST"
    """The request's method."""
    headers: dict[str, str] = {}
    """More headers. ${env:NAME} stands for a secret."""
    login: str | None = None
    """For basic authentication, as in me:${env:PASSWORD}."""
    query: dict[str, str] = {}
    """Parameters to add to the URL."""
    body: Structured[Any] = None
    """JSON with templates in its texts, or one text that is JSON once it is filled in."""
    output: str | None = None
    """A path to the answer in the reply, as in $.answer. By default the whole reply."""
    transform_request: Script | None = None
    """Of `prompt` and `vars`: gives the body's prompt, or fields to add to the body."""
    transform_response: Script | None = None
    """Of `json`, `text` and `context`: gives the answer, in place of `output`."""
    validate_status: Script | None = None
    """Of `status`: whether such a reply is an answer."""

    def prepare(self, host: Host) -> None:
        if self.output and self.transform_response:
            raise BadInput("give `output` or `transform_response`, and not both.", "output")
        self._host, self._secrets = host, dict[str, str]()
        self._texts: list[tuple[str, str]] = []
        """Each template outside the body, with its option."""
        kinds = (value for name, value in self.headers.items() if name.lower() == "content-type")
        self._is_json = "json" in next(kinds, "json").lower()
        credentials.hide_typed([self.headers, self.query], host)
        credentials.hide_typed(self.body, host, sure=True)
        self._body = nested.replaced(self.body, lambda text: self._with_secrets(text, "body"))
        headers: dict[str, str | int] = {
            name: self._slot(value, "headers") for name, value in self.headers.items()
        }
        if self.login:
            login = credentials.with_secrets(self.login, host, ("login",))
            host.hide(login.partition(":")[2], "password")
            headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        request = Request(
            url=_SLOT.sub(lambda slot: self._slot(slot[0], "url"), self.url),
            method=self.method,
            headers=headers,
            query={name: self._slot(value, "query") for name, value in self.query.items()},
            body=None if self.method.upper() == "GET" else "{{ input.body }}",
        )
        self._endpoint = Endpoint(request, host, ("input",))
        self._path = JsonPath(self.output, "output") if self.output else None
        self._scripts: dict[str, node.Code] = {}
        for option, parameters in _PARAMETERS.items():
            if script := getattr(self, option):
                with under(option):
                    self._scripts[option] = node.Code(host, script.code, script.file, parameters)

    def check(self, case: Case) -> None:
        variables = self._variables(case.input, case.context)
        body = {} if self.transform_request else self._filled_body(variables)
        self._endpoint.check(self._values(variables, body))

    def ready(self) -> Sequence[str]:
        node.load_waiting(self._host)
        return ()

    def fingerprint(self) -> Any:
        scripts = {option: code.fingerprint for option, code in self._scripts.items()}
        return [self._endpoint.fingerprint(), scripts]

    async def __call__(self, input: Any, context: Any) -> Output:
        input, context = inlined([input, context], self._host.read_media)
        variables = self._variables(input, context)
        try:
            values = self._values(variables, await self._transformed_body(variables, context))
        except BadInput as error:
            raise CallError(str(error)) from None
        response = await self._answer(values)
        result = await self._result(response)
        if not (isinstance(result, dict) and result.keys() & {"output", "error"}):
            result = {"output": result}
        if result.get("error"):
            raise response.unusable("the reply, or its transform, tells of an error.")
        if result.get("output") is None:
            raise response.unusable("the reply has no answer.")
        cost = amount(result.get("cost"))
        return Output(result["output"], usage=Usage(response.latency or None, cost=cost))

    async def _transformed_body(self, variables: dict[str, Any], own: Any) -> Any:
        if not (transform := self._scripts.get("transform_request")):
            return self._filled_body(variables)
        prompt = await transform(variables["prompt"], own, {"vars": own})
        if not (isinstance(prompt, dict) and self._is_json):
            return self._filled_body(variables | {"prompt": prompt})
        body = self._filled_body(variables)
        return (body if isinstance(body, dict) else {}) | prompt

    async def _answer(self, values: dict[str, Any]) -> Response:
        accepts = self._scripts.get("validate_status")
        try:
            response = await self._endpoint.call(values)
        except Rejected as rejected:
            if not accepts or not await accepts(rejected.response.status):
                raise
            return rejected.response
        if accepts and not await accepts(response.status):
            raise response.unusable(f"`validate_status` refuses the status {response.status}.")
        return response

    async def _result(self, response: Response) -> Any:
        if self._path:
            return response.required(self._path, response.json())
        text, data = response.text(), None
        with suppress(ValueError, RecursionError):
            data = msgspec.json.decode(text)
        if not (transform := self._scripts.get("transform_response")):
            return {"output": data if data or isinstance(data, list | dict) else text}
        headers = {name.lower(): value for name, value in response.headers.items()}
        reply = {"data": text, "status": response.status, "headers": headers}
        return await transform(data, text, {"response": reply})

    def _slot(self, template: str, option: str) -> str:
        if not re.search(r"\{[{%]", template):
            return template
        self._texts.append((self._with_secrets(template, option), option))
        return f"{{{{ input.texts[{len(self._texts) - 1}] }}}}"

    def _with_secrets(self, value: str, option: str) -> str:
        """A secret becomes a variable, so that it is never parsed and no case can name one."""
        for name in credentials.ENV.findall(value):
            self._secrets[f"{_SECRETS}_{name}"] = credentials.secret(self._host, name, (option,))
        template = credentials.ENV.sub(rf"{{{{ {_SECRETS}_\1 }}}}", value)
        with about(option):
            nunjucks.names(template)
        return template

    def _variables(self, input: Any, context: Any) -> dict[str, Any]:
        prompt = input if isinstance(input, str) else stringified(input, 2)
        return {**(context if isinstance(context, dict) else {}), "prompt": prompt, **self._secrets}

    def _values(self, variables: dict[str, Any], body: Any) -> dict[str, Any]:
        texts = []
        for template, option in self._texts:
            with about(option):
                texts.append(nunjucks.render(template, variables))
        return {"input": {"texts": texts, "body": body}}

    def _filled_body(self, variables: dict[str, Any]) -> Any:
        with about("body"):
            if self._body is None:
                return {}
            if not self._is_json:
                return nunjucks.render_all(self._body, variables)
            if not isinstance(self._body, str):
                return nested.replaced(nunjucks.render_all(self._body, variables), _with_json_read)
            # A variable's quote or line break is escaped only where it would spoil the JSON.
            escaped = {
                name: as_text([value])[2:-2] if isinstance(value, str) else value
                for name, value in variables.items()
            }
            for values in (variables, escaped):
                text = nunjucks.render(self._body, values)
                with suppress(ValueError, RecursionError):
                    return msgspec.json.decode(text)
            raise BadInput("the body is not JSON once it is filled in. Write it as a mapping.")


def _with_json_read(value: str) -> Any:
    """A text that is a JSON object or list is sent as that, as promptfoo sends it."""
    if value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(value)
    return value
