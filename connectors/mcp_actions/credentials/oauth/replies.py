"""The HTTP client for OAuth requests. It puts token replies that bend the standard into shape."""

import json
import logging
from contextlib import aclosing, suppress
from typing import Any
from urllib.parse import parse_qsl

import httpx2

from mcp_actions.credentials.certificates import trusted
from mcp_actions.credentials.masking import mask
from mcp_actions.files import Json

_FORM = "application/x-www-form-urlencoded"
_MOST_BYTES = 256 * 1024  # what the SDK reads of a reply

# Slack reports an outage as it does a refusal: status 200 with `ok: false`.
_PASSING_TROUBLE = ("fatal_error", "internal_error", "ratelimited", "service_unavailable")


def _mask_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = mask(record.getMessage()), None
    return True


logging.getLogger("httpx2").addFilter(_mask_record)  # it logs each URL, with any key in it


class OAuthClient(httpx2.AsyncClient):
    """`documents` collects the JSON objects that GET requests fetched, by their URL."""

    def __init__(self, documents: dict[httpx2.URL, Json] | None = None) -> None:
        super().__init__(headers={"User-Agent": "mcp-actions"}, verify=trusted())
        self.documents = {} if documents is None else documents

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        asks_for_tokens = request.headers.get("Content-Type") == _FORM
        if response.is_redirect or not (asks_for_tokens or request.method == "GET"):
            return response
        content = await _read(response)
        if asks_for_tokens and (body := _json_object(content) or _form(content)):
            content = json.dumps(_standard(body)).encode()
        elif response.is_success:
            self.documents[request.url] = _json_object(content)
        headers = response.headers.copy()
        for name in ("Content-Encoding", "Content-Length"):
            headers.pop(name, None)
        return httpx2.Response(
            response.status_code, headers=headers, content=content, request=request
        )


async def _read(response: httpx2.Response) -> bytes:
    content = bytearray()
    async with aclosing(response):
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) >= _MOST_BYTES:
                break
    return bytes(content[:_MOST_BYTES])


def _json_object(content: bytes) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(body := json.loads(content), dict):
            return body
    return {}


def _form(content: bytes) -> Json:
    """GitHub's way. Anything else, such as a maintenance page, is left for the SDK to judge."""
    body = dict(parse_qsl(content.decode(errors="replace").strip()))
    return body if "access_token" in body or "error" in body else {}


def _standard(body: Json) -> Json:
    if body.get("ok") is False:
        error = body.get("error") or "invalid_request"
        return {**body, "error": "temporarily_unavailable" if error in _PASSING_TROUBLE else error}
    user = body.get("authed_user")
    # Slack puts the person's token here; one beside it is the app's bot, which did not sign in.
    return user if isinstance(user, dict) and "access_token" in user else body
