"""Reading all that a server offers, page by page."""

import logging
from collections.abc import Awaitable, Callable

from mcp.shared.inbound import find_invalid_x_mcp_header
from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND
from pydantic import BaseModel

from mcp_actions import limits
from mcp_actions.errors import RequestRefused, ServerUnavailable
from mcp_actions.files import Json
from mcp_actions.listings.records import Listing, Tool
from mcp_actions.upstream.session import Session

logger = logging.getLogger(__name__)

Ask = Callable[[str, Json], Awaitable[Json]]

# By the field that holds the items: the method, and what tells one item from another.
_KINDS = {
    "tools": ("tools/list", "name"),
    "prompts": ("prompts/list", "name"),
    "resources": ("resources/list", "uri"),
    "resourceTemplates": ("resources/templates/list", "uriTemplate"),
}


async def read_listing(server: str, session: Session, ask: Ask) -> Listing:
    capabilities = _plain(session.handshake.server_capabilities)

    async def read(kind: str, capability: str) -> list[Json]:
        declared = capability in capabilities
        # Tools are asked for regardless: some servers forget to declare them.
        return await _read_pages(server, kind, ask, declared) if declared or kind == "tools" else []

    tools = [Tool(raw) for raw in await read("tools", "tools")]
    if session.mirrors_in_headers:
        tools = [tool for tool in tools if _has_valid_headers(server, tool)]
    return Listing(
        tools={tool.name: tool for tool in tools},
        resources=await read("resources", "resources"),
        resource_templates=await read("resourceTemplates", "resources"),
        prompts=await read("prompts", "prompts"),
        instructions=session.handshake.instructions,
        capabilities=capabilities,
        server_info=_plain(session.handshake.server_info),
    )


async def _read_pages(server: str, kind: str, ask: Ask, declared: bool) -> list[Json]:
    method, key = _KINDS[kind]
    items: dict[str, Json] = {}
    cursors: set[str] = set()
    params: Json = {}
    while True:
        try:
            page = await ask(method, params)
        except RequestRefused as refusal:
            missing = refusal.raw.get("code") == METHOD_NOT_FOUND or not declared
            # Some servers take an empty cursor for "no more", and refuse it when it comes back.
            if params.get("cursor") == "" and refusal.raw.get("code") == INVALID_PARAMS:
                break
            if params or (kind == "tools" and not missing):
                raise
            if not missing:
                logger.warning("%s refused to list its %s, so they are left out.", server, kind)
            break
        entries = page.get(kind)
        if not isinstance(entries, list | None) or (kind == "tools" and kind not in page):
            raise ServerUnavailable(
                f"{server} answered {method} without a list.", server=server, retryable=False
            )
        for entry in entries or []:
            if isinstance(entry, dict) and isinstance(entry.get(key), str) and entry[key]:
                items.setdefault(entry[key], entry)
            else:
                logger.warning("%s: one of its %s has no %s, and is left out.", server, kind, key)
        cursor = page.get("nextCursor")
        more = isinstance(cursor, str) and cursor not in cursors
        if len(items) > limits.TOOLS_PER_SERVER:
            _past_limit(server, kind, f"{limits.TOOLS_PER_SERVER:,} {kind}")
            break
        if not more:
            break
        if len(cursors) + 1 == limits.PAGES_PER_LISTING:
            _past_limit(server, kind, f"{limits.PAGES_PER_LISTING:,} pages of {kind}")
            break
        cursors.add(str(cursor))
        params = {"cursor": cursor}
    return list(items.values())[: limits.TOOLS_PER_SERVER]


def _past_limit(server: str, kind: str, limit: str) -> None:
    """Part of the tools would pass for all of them. Part of the resources is still of use."""
    problem = f"{server} lists more than the limit of {limit}."
    if kind == "tools":
        raise ServerUnavailable(problem, server=server, retryable=False)
    logger.warning("%s The rest are left out.", problem)


def _has_valid_headers(server: str, tool: Tool) -> bool:
    if problem := find_invalid_x_mcp_header(tool.input_schema):
        logger.warning("%s: the tool %r is left out: %r", server, tool.name, problem)
    return not problem


def _plain(model: BaseModel | None) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True) if model else {}
