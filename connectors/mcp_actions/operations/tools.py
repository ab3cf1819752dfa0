"""Talking to one server now: what it offers, and a single call."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcp_actions import loop, policy
from mcp_actions.caller import Caller
from mcp_actions.calls.arguments import Checker, refusal
from mcp_actions.calls.records import Call, OnProgress
from mcp_actions.calls.results import data_of, text_of
from mcp_actions.errors import ActionError, Blocked, NotFound, StoreUnavailable, did_you_mean
from mcp_actions.files import Json
from mcp_actions.listings.records import Listing, Tool
from mcp_actions.registry.server import Server
from mcp_actions.workspace import Workspace

_ONE_OF_EACH_KIND: tuple[object, ...] = (0, "", [], {})


@dataclass(frozen=True)
class Inspection:
    """What a server offers at this moment, in its own JSON."""

    server: str
    server_info: Json
    tools: list[Json]
    resources: list[Json]
    resource_templates: list[Json]
    prompts: list[Json]
    not_pinned: list[str]
    """The tools that have no action until the next `sync`."""


@dataclass(frozen=True)
class Called:
    failed: bool
    """The tool ran and answered with `isError`."""
    text: str
    data: Any
    raw: Json


def inspect(ws: Workspace, caller: Caller, name: str) -> Inspection:
    """Connect and list. The catalog stays as it is."""
    from mcp_actions.listings.scrubbing import storable

    caller.require_admin()
    server = ws.registry.server(name)
    if not server.enabled:
        raise Blocked(f"{name} is disabled. Run `mcp-actions enable {name}` first.", server=name)
    listing = storable(_list_now(ws, caller, server))
    return Inspection(
        server=name,
        server_info=listing.server_info,
        tools=[tool.raw for tool in listing.tools.values()],
        resources=listing.resources,
        resource_templates=listing.resource_templates,
        prompts=listing.prompts,
        not_pinned=[tool for tool in listing.tools if not ws.calls.tool(name, tool)],
    )


def call(
    ws: Workspace,
    caller: Caller,
    name: str,
    tool: str,
    arguments: Json,
    *,
    approved: bool = False,
    allow_unlisted: bool = False,
    timeout: float | None = None,
    on_progress: OnProgress | None = None,
) -> Called:
    """Call a tool under the caller's own rules. Ask raises `ApprovalNeeded` until `approved`."""
    request = Call(
        name,
        tool,
        arguments,
        caller,
        approved=approved,
        timeout=timeout,
        on_progress=on_progress,
        definition=definition(ws, caller, name, tool),
        allow_unlisted=allow_unlisted,
    )
    answer = loop.run(ws.calls.call(request))
    return Called(answer.failed, text_of(answer.raw), data_of(answer.raw), answer.raw)


def typed(
    ws: Workspace, caller: Caller, name: str, tool: str, pairs: Sequence[tuple[str, str]]
) -> Json:
    """Arguments from texts, each of the type that the tool's schema gives its parameter.

    A key that comes several times makes a list.
    """
    known = definition(ws, caller, name, tool) or Tool({"name": tool})
    arguments = {}
    for key in dict(pairs):
        readings = _readings(known, key, [text for other, text in pairs if other == key])
        if not readings:
            raise refusal(name, tool, f"{key} is given more than once, and takes no such list.")
        arguments[key] = readings[0]
    return arguments


def _readings(tool: Tool, key: str, texts: list[str]) -> list[Any]:
    """What the texts could mean, best first. A lone text always has one, if only to be refused."""
    checker = Checker.of(tool)
    parsed = [_as_json(text) for text in texts]
    lists = [each for each in (texts, parsed) if checker.accepts(key, each)]
    if len(texts) > 1:
        return lists
    properties = tool.input_schema.get("properties")
    declared = properties.get(key) if isinstance(properties, dict) else None
    if isinstance(declared, dict) and declared.get("type") == "string":
        return texts
    untyped = all(checker.accepts(key, sample) for sample in _ONE_OF_EACH_KIND)
    plain = parsed if untyped else [*texts, *parsed]
    whole = [] if isinstance(parsed[0], list) else lists
    return [*(each for each in plain if checker.accepts(key, each)), *whole, *parsed]


def _as_json(text: str) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)  # NaN, or an id such as 12e4567, is a text
    except (ValueError, RecursionError):
        return text
    return value


def definition(ws: Workspace, caller: Caller, name: str, tool: str) -> Tool | None:
    """The tool as pinned, else as the server lists it. `None` if the call will be blocked."""
    server = ws.registry.server(name)
    if pinned := ws.calls.tool(name, tool):
        return pinned
    if policy.decide(ws.registry, caller, name, tool, pinned=False).rule == "block":
        return None
    tools = _list_now(ws, caller, server).tools
    if tool not in tools:
        # An agent is not told of tools that its rules may hide.
        hint = did_you_mean(tool, tools) if caller.kind != "agent" else ""
        hint = hint or f" See `mcp-actions tools {name}`."
        raise NotFound(f'{name} has no tool "{tool}".{hint}', server=name, tool=tool)
    return tools[tool]


def _list_now(ws: Workspace, caller: Caller, server: Server) -> Listing:
    # The record is for the dashboard and the gateway; the answer does not depend on it.
    try:
        listing = loop.run(ws.pool.listing(server, caller))
    except ActionError as error:
        if caller.admin:
            with suppress(StoreUnavailable):
                ws.listings.record_failure(server, str(error))
        raise
    if caller.admin:
        with suppress(StoreUnavailable):
            ws.listings.record_seen(server, listing)
    return listing
