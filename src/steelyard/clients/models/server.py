"""Where a model is served: its address, its key, and how each provider wraps a request."""

import os
from typing import Any

import msgspec

from steelyard.clients.http import credentials
from steelyard.clients.http.credentials import Address
from steelyard.clients.http.responses import Response
from steelyard.clients.models import anthropic, cloud, providers
from steelyard.clients.models.client import ModelClient
from steelyard.clients.models.spec import Model
from steelyard.core.errors import BadInput, about
from steelyard.core.keys import ProviderKey
from steelyard.core.plugins import Host

_ENDINGS = ("/chat/completions", "/responses", "/v1/messages", "/messages")
_CLOUD_VERSIONS = {"bedrock": "bedrock-2023-05-31", "vertex": "vertex-2023-10-16"}


class ModelServer:
    def __init__(self, model: Model, host: Host, option: str) -> None:
        self._model, self._host, self._option = model, host, option
        name = model.provider
        with about(option):
            url = model.base_url or providers.address(name, model.name)
        address = Address.parse(url, host, (option, "base_url"))
        self.address = address = msgspec.structs.replace(address, path=address.path.rstrip("/"))
        credentials.hide_keys(address.query, {}, host)
        credentials.hide_typed(model.headers, host)

        self.at_home = providers.is_home(name, address.origin)
        self.api = self._api()
        self._root = self._api_root()
        # Claude's own protocol, in a cloud's wrapping. Bedrock also has the plain one.
        self._wrapped = self.api == "messages" and name in _CLOUD_VERSIONS
        self._wrapped &= not self._root.endswith("/anthropic")

        variable = model.api_key_env or self._usual_key()
        self._headers = self._build_headers(variable)
        signer = None
        if name in _CLOUD_VERSIONS and self.at_home and not self._has_key():
            with about(option):
                signer = cloud.signer(name, address.origin, host)
            cure = "Check that these credentials may call the model."
        elif variable:
            cure = f"Check the key in {variable}."
        else:
            usual = next(iter(providers.PROVIDERS[name].keys), "the usual login")
            cure = (
                f"Name the key's variable in `api_key_env`; {usual} goes only to its own provider."
            )
        self._client = ModelClient(host, address.origin, cure, name, signer)
        self._paths: dict[str, str] = {}
        self._client.admit(self._path(_FIRST_PATHS[self.api]), self._headers)

    async def post(self, path: str, body: dict[str, Any]) -> Response:
        """`path` is the protocol's own, as in /responses."""
        provider, name = self._model.provider, self._model.name
        if self._wrapped:
            named = {"anthropic_version": _CLOUD_VERSIONS[provider]}
        else:
            named = {
                "model": f"google/{name}" if provider == "vertex" and "/" not in name else name
            }
        data = msgspec.json.encode(named | body)
        if path not in self._paths:
            self._paths[path] = self._path(path)
        return await self._client.send("POST", self._paths[path], self._headers, data)

    def _api(self) -> providers.Api:
        model, path = self._model, self.address.path
        usual = providers.default_api(model.provider, model.name, self.at_home)
        if model.api and model.provider == "anthropic":
            message = "`api` chooses between OpenAI's protocols, and Anthropic has its own."
            raise BadInput(f"{message} Remove it.", (self._option, "api"))
        if model.api or usual == "messages":
            return model.api or usual
        if path.endswith("/responses"):
            return "responses"
        return "chat" if "/openai/deployments/" in path else usual

    def _api_root(self) -> str:
        provider, root = self._model.provider, self.address.path
        root = root.removesuffix(next(filter(root.endswith, _ENDINGS), ""))
        if self.api == "messages":
            return root if provider == "vertex" else root.removesuffix("/v1")
        if provider == "vertex" and "/endpoints/" not in root:
            return f"{root}/endpoints/openapi"
        if provider == "azure" and root in ("", "/openai") and not self.address.query:
            return "/openai/v1"
        return root or ("/v1" if provider in ("ollama", "vllm") else "")

    def _path(self, path: str) -> str:
        if self._wrapped and self._model.provider == "bedrock":
            path = f"/model/{credentials.escape(self._model.name)}/invoke"
        elif self._wrapped:
            name = credentials.escape(self._model.name).replace("%40", "@")
            path = f"/publishers/anthropic/models/{name}:rawPredict"
        query = self.address.query
        return credentials.tidy(self._root + path + (f"?{query}" if query else ""))

    def _usual_key(self) -> str | None:
        provider = providers.PROVIDERS[self._model.provider]
        if not self.at_home:
            return None
        found = next(filter(os.environ.get, provider.keys), None)
        if not found and provider.needs_key and not self._has_key(self._model.headers):
            found = provider.keys[0]
        return found and ProviderKey(found)

    def _has_key(self, headers: dict[str, str] | None = None) -> bool:
        names = self._headers if headers is None else headers
        return any(credentials.is_credential(name, sure=True) for name in names)

    def _build_headers(self, variable: str | None) -> dict[str, str]:
        host, option, own = self._host, self._option, {"Content-Type": "application/json"}
        if self.api == "messages" and not self._wrapped:
            own["anthropic-version"] = anthropic.VERSION
        key = variable and credentials.secret(host, variable, (option, "api_key_env"))
        headers = credentials.merge_headers(
            own,
            self.address.headers,
            key_header(self._model.provider, key) if key else {},
            {
                name: credentials.with_secrets(value, host, (option, "headers", name))
                for name, value in self._model.headers.items()
            },
        )
        for name, value in headers.items():
            credentials.check_header(name, value, (option, "headers", name))
        return headers


_FIRST_PATHS = {"chat": "/chat/completions", "responses": "/responses", "messages": "/v1/messages"}


def key_header(provider: str, key: str) -> dict[str, str]:
    if name := {"anthropic": "x-api-key", "azure": "api-key"}.get(provider):
        return {name: key}
    return {"Authorization": f"Bearer {key}"}
