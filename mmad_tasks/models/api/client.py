"""One call to the server, through the OpenAI SDK or through the host's wrapper of litellm."""

import inspect
import re
from importlib.util import find_spec
from typing import Any
from urllib.parse import quote

import openai
import orjson

from mmad_tasks.errors import MMADError
from mmad_tasks.models.api.trouble import Trouble
from mmad_tasks.workarounds.api_back_ends import Endpoint

Json = dict[str, Any]
_CONNECT_SECONDS = 5
# Older releases, such as the one that sglang pins, take raw bytes as the body.
_RAW = "content" if "content" in inspect.signature(openai.OpenAI.post).parameters else "body"


class SdkClient:
    def __init__(self, endpoint: Endpoint) -> None:
        client = endpoint.client
        if isinstance(client, openai.AsyncOpenAI):
            client = openai.OpenAI(api_key=client.api_key, base_url=client.base_url)
        if client.api_key != client.api_key.strip():  # As a file with Windows line ends gives it.
            client = client.with_options(api_key=client.api_key.strip())
        self._client, self._path = client, "/chat/completions"
        if isinstance(client, openai.AzureOpenAI) and "/deployments" not in client.base_url.path:
            self._path = f"/deployments/{quote(endpoint.model, safe='')}{self._path}"

    def complete(self, body: Json, timeout: float) -> tuple[Any, int]:
        """The server's answer, and how many bytes were sent."""
        # The SDK's own `create` would check and encode megabytes of base64 for every request.
        content = orjson.dumps(body)
        options: openai.RequestOptions = {
            "max_retries": 0,
            "timeout": openai.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            "security": {"bearer_auth": True},
        }
        raw: dict[str, Any] = {_RAW: content}
        try:
            answer = self._client.post(self._path, cast_to=bytes, options=options, **raw)
        except openai.APIError as error:
            raise _trouble(error) from None
        return answer, len(content)


class LiteLlmClient:
    def __init__(self, endpoint: Endpoint) -> None:
        if "litellm" in type(endpoint.client).__module__ and not find_spec("litellm"):
            raise MMADError("--model litellm needs its package: pip install litellm")
        self._create = endpoint.client.chat.completions.create
        self._key = {"api_key": endpoint.api_key.strip()} if endpoint.api_key else {}

    def complete(self, body: Json, timeout: float) -> tuple[Any, int]:
        content = orjson.dumps(body)
        try:
            answer = self._create(
                **orjson.loads(content), **self._key, timeout=timeout, max_retries=0
            )
        except Exception as error:  # Each provider has its own.
            raise _trouble(error) from None
        return answer.model_dump_json(warnings=False), len(content)


def client_for(endpoint: Endpoint) -> SdkClient | LiteLlmClient:
    is_sdk = isinstance(endpoint.client, openai.OpenAI | openai.AsyncOpenAI)
    return SdkClient(endpoint) if is_sdk else LiteLlmClient(endpoint)


def _trouble(error: Exception) -> Trouble:
    status, message = getattr(error, "status_code", None), str(error)
    if status and not message.startswith("Error code"):
        message = f"Error code: {status} - {message}"
    if isinstance(error, openai.APIConnectionError) and error.__cause__:
        message += f" {error.__cause__}"
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    wait = re.fullmatch(r"\d+(\.\d+)?", headers.get("retry-after", ""))
    return Trouble(message, status, getattr(error, "param", None), float(wait[0]) if wait else 0)
