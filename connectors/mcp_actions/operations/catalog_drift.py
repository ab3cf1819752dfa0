"""Where a server's listing has moved away from the pinned one."""

import hashlib
from dataclasses import dataclass, replace

import orjson

from mcp_actions.caller import Caller
from mcp_actions.codegen.uses import Uses
from mcp_actions.errors import InvalidSettings, NotFound
from mcp_actions.listings.changes import Change, compare, holding_back
from mcp_actions.listings.records import Listing, Pinned
from mcp_actions.listings.scrubbing import pinnable
from mcp_actions.policy.decisions import deciding_key
from mcp_actions.registry.server import Server
from mcp_actions.workspace import Workspace

_MOST_LINES = 100  # of an inbox item; the server's page and `sync --check` show them all


@dataclass(frozen=True)
class Drift:
    """All that `catalog.accept` would pin."""

    server: str
    changes: list[Change]
    held: list[Change]
    """Those of `changes` that a refresh leaves for a person."""
    version: str
    """Identifies the listing that the changes lead to."""


def drift(ws: Workspace, caller: Caller, name: str) -> Drift | None:
    """How the listing last seen differs from the pinned one, if it does. Does not connect."""
    caller.require_admin()
    server = ws.registry.server(name)
    seen, pinned = ws.listings.seen(server), ws.listings.pinned(name)
    if not (seen and seen.listed_at and pinned) or seen.listing == pinned.listing:
        return None
    listing = pinnable(seen.listing, ws.root)
    uses = Uses(ws.root)
    changes = differences(server, pinned, listing, uses)
    _, held = hold_back(server, pinned, listing, changes, uses)
    return Drift(name, changes, held, _version(listing)) if changes else None


def seen_listing(ws: Workspace, server: Server, version: str | None) -> Listing:
    """The listing last seen, ready to pin, if it is still the one of that `Drift.version`."""
    seen = ws.listings.seen(server)
    if not (seen and seen.listed_at):
        raise NotFound(
            f"{server.name} has not been listed here yet. Run `mcp-actions sync {server.name}`.",
            server=server.name,
        )
    listing = pinnable(seen.listing, ws.root)
    if version not in (None, _version(listing)):
        raise InvalidSettings(
            f"{server.name} changed again, so nothing was accepted. Look at the changes anew.",
            server=server.name,
        )
    return listing


def differences(
    server: Server, pinned: Pinned | None, listing: Listing, uses: Uses
) -> list[Change]:
    """The changes from `pinned` to `listing`, each with the flows that it touches."""

    def agents_see(tool: str | None) -> bool:
        if tool is None:
            return server.agents
        key = deciding_key(server.tools, tool)
        return server.agents and (server.default if key is None else server.tools[key]) != "block"

    if pinned is None:
        return compare(replace(listing, tools={}), listing, agents_see)
    return [
        replace(change, uses=uses.of(server.name, change.tool, pinned.names[change.tool].function))
        if change.verdict != "compatible"
        and change.tool is not None
        and change.tool in pinned.names
        else change
        for change in compare(pinned.listing, listing, agents_see)
    ]


def hold_back(
    server: Server, pinned: Pinned, listing: Listing, changes: list[Change], uses: Uses
) -> tuple[Listing, list[Change]]:
    """What a refresh pins of `listing`, and the changes that then remain."""
    kept = holding_back(pinned.listing, listing, changes)
    return kept, differences(server, replace(pinned, listing=kept), listing, uses)


def report_drift(ws: Workspace, server: str, held: list[Change]) -> None:
    """Keep the server's inbox item in step with what is held."""
    if not held:
        ws.inbox.clear("drift", server)
        return
    lines = [describe(change) for change in held[:_MOST_LINES]]
    if len(held) > _MOST_LINES:
        lines.append(f"... and {len(held) - _MOST_LINES} more.")
    lines.append(f"Accept them with `mcp-actions sync {server}`, and commit the catalog.")
    breaking = sum(change.verdict == "breaking" for change in held)
    title = f"{server} changed: {len(held)} held, {breaking} breaking"
    ws.inbox.post("drift", server, title, detail="\n".join(lines), server=server)


def describe(change: Change) -> str:
    used = f" (used at {', '.join(change.uses)})" if change.uses else ""
    return " ".join(f"[{change.verdict}] {change.summary}{used}".split())


def _version(listing: Listing) -> str:
    return hashlib.sha256(orjson.dumps(listing.to_json(), option=orjson.OPT_SORT_KEYS)).hexdigest()
