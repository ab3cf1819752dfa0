"""Pinning what servers list, and generating the catalog from it."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass, field, replace
from typing import Literal

from mcp_actions import loop
from mcp_actions.caller import Caller
from mcp_actions.codegen.uses import Uses
from mcp_actions.credentials.masking import mask
from mcp_actions.errors import ActionError, Blocked
from mcp_actions.listings.changes import Change
from mcp_actions.listings.pinned_file import module_path
from mcp_actions.listings.records import Listing, Pinned
from mcp_actions.listings.scrubbing import pinnable
from mcp_actions.operations.catalog_drift import differences, hold_back, report_drift, seen_listing
from mcp_actions.operations.catalog_files import open_folder, save
from mcp_actions.registry.server import Server
from mcp_actions.workspace import Workspace

PROGRAMS_AT_ONCE = 16  # more would starve each other of the processor until they time out

Mode = Literal["all", "compatible", "check"]
"""Which changes are pinned."""


@dataclass(frozen=True)
class Synced:
    """What became of one server. With an `error`, its catalog is unchanged unless `written`."""

    server: str
    tools: int = 0
    first: bool = False
    """It had no pinned listing before."""
    changes: list[Change] = field(default_factory=list)
    held: list[Change] = field(default_factory=list)
    """Those of `changes` that a refresh left for a person."""
    written: list[str] = field(default_factory=list)
    loosened: dict[str, str] = field(default_factory=dict)
    """Why, by tool, the types say less than the schemas."""
    error: str | None = None
    error_code: str | None = None

    @property
    def breaking(self) -> bool:
        return any(change.verdict == "breaking" for change in self.changes)


OnProgress = Callable[[Synced], None]


def sync(
    ws: Workspace,
    caller: Caller,
    names: Sequence[str] = (),
    check: bool = False,
    on_progress: OnProgress | None = None,
) -> list[Synced]:
    """List the named servers, or all enabled ones, side by side; pin and generate each.

    A server's failure is in its result, and stops no other. `check` writes nothing.
    `on_progress` gets each result as soon as it is known.
    """
    return _update(ws, caller, names, "check" if check else "all", on_progress)


def refresh(
    ws: Workspace, caller: Caller, names: Sequence[str] = (), on_progress: OnProgress | None = None
) -> list[Synced]:
    """Like `sync`, for when nobody is watching: what is not compatible goes to the inbox."""
    return _update(ws, caller, names, "compatible", on_progress)


def accept(ws: Workspace, caller: Caller, name: str, *, version: str | None = None) -> Synced:
    """Pin the listing that was last seen, without connecting.

    Pass the `version` of the held changes that the person looked at, so that nothing which
    arrived since is accepted unseen.
    """
    caller.require_admin()
    server = ws.registry.server(name)
    return _pin(ws, server, seen_listing(ws, server, version), "all", Uses(ws.root))


def _update(
    ws: Workspace, caller: Caller, names: Sequence[str], mode: Mode, on_progress: OnProgress | None
) -> list[Synced]:
    caller.require_admin()
    registry = ws.registry
    servers = [registry.server(name) for name in dict.fromkeys(names)]
    servers = servers or [server for server in registry.servers.values() if server.enabled]
    uses = Uses(ws.root)
    results = {}
    for server, answer in _list_side_by_side(ws, caller, servers):
        try:
            listing = _record(ws, server, answer, mode)
            result = _pin(ws, server, pinnable(listing, ws.root), mode, uses)
        except ActionError as error:
            result = _failed(server, error)
        results[server.name] = result
        if on_progress:
            on_progress(result)
    return [results[server.name] for server in servers]


def _list_side_by_side(
    ws: Workspace, caller: Caller, servers: list[Server]
) -> Iterator[tuple[Server, futures.Future[Listing]]]:
    """Each server with its answer, the quickest first."""
    pool, turns = ws.pool, asyncio.Semaphore(PROGRAMS_AT_ONCE)

    async def listing(server: Server) -> Listing:
        if not server.enabled:
            raise Blocked(f"{server.name} is disabled. Run `mcp-actions enable {server.name}`.")
        if server.url:
            return await pool.listing(server, caller)
        async with turns:
            return await pool.listing(server, caller)

    jobs = [loop.Job(listing(server)) for server in servers]
    asked = {job.future: server for job, server in zip(jobs, servers, strict=True)}
    try:
        for answer in futures.as_completed(asked):
            yield asked[answer], answer
    finally:
        for job in jobs:
            job.cancel()


def _record(ws: Workspace, server: Server, answer: futures.Future[Listing], mode: Mode) -> Listing:
    try:
        listing = answer.result()
    except ActionError as error:
        if mode != "check" and server.enabled:
            ws.listings.record_failure(server, str(error))
        raise
    if mode != "check":
        ws.listings.record_seen(server, listing)
    return listing


def _pin(ws: Workspace, server: Server, listing: Listing, mode: Mode, uses: Uses) -> Synced:
    if mode == "check":
        return _judge(server, ws.listings.pinned(server.name), listing, uses)

    with open_folder(ws).lock():
        ws.registry.server(server.name)  # it may have been removed while it was being listed
        before = ws.listings.pinned(server.name)
        result = _judge(server, before, listing, uses)
        pinned = before or Pinned(Listing())
        if before and mode == "compatible":
            listing, held = hold_back(server, before, listing, result.changes, uses)
            result = replace(result, held=held)
        # Some servers order keys differently each time, which must not show as a change in git.
        tools = {
            name: old if (old := pinned.listing.tools.get(name)) and old == tool else tool
            for name, tool in listing.tools.items()
        }
        try:
            saved = save(ws, server.name, replace(pinned, listing=replace(listing, tools=tools)))
            report_drift(ws, server.name, result.held)
        except ActionError as error:
            if ws.listings.pinned(server.name) == before:
                raise
            module = module_path(ws.root, server.name)
            return replace(_failed(server, error), written=[open_folder(ws).relative(module)])
    return replace(
        result, tools=len(tools), written=saved.files, loosened=saved.loosened[server.name]
    )


def _failed(server: Server, error: ActionError) -> Synced:
    return Synced(server.name, error=mask(str(error)), error_code=error.code)


def _judge(server: Server, pinned: Pinned | None, listing: Listing, uses: Uses) -> Synced:
    changes = differences(server, pinned, listing, uses)
    return Synced(server.name, len(listing.tools), first=pinned is None, changes=changes)
