"""What a caller gets of each server, from stored listings alone. Nothing here connects.

The gateway's listing, `explain`, the launchers and the dashboard all read it from here.
"""

from dataclasses import dataclass, replace

from mcp_actions import policy
from mcp_actions.caller import Caller
from mcp_actions.errors import KeyUnavailable, NotFound, did_you_mean
from mcp_actions.listings.records import Listing, Tool
from mcp_actions.policy import Decision, built_in
from mcp_actions.registry.base import Rule
from mcp_actions.registry.records import Registry
from mcp_actions.registry.server import BUILT_IN, Server
from mcp_actions.workspace import Workspace


@dataclass(frozen=True)
class Exposure:
    """One server as one caller gets it. If it is `withheld`, every decision is Block."""

    server: str
    withheld: str | None
    listing: Listing
    """What the server offers now, in its pinned words wherever they are pinned."""
    listed: bool
    """False until the server has been listed once; its tools are unknown till then."""
    decisions: dict[str, Decision]
    """One for each tool of `listing`."""
    reading: Decision
    """For resources and prompts."""

    @property
    def offered(self) -> list[Tool]:
        """The tools that the caller is shown."""
        tools = self.listing.tools
        return [tools[name] for name, decided in self.decisions.items() if decided.rule != "block"]


@dataclass(frozen=True)
class Explanation:
    server: str
    tool: str
    rule: Rule
    reason: str


def expose_all(ws: Workspace, caller: Caller) -> list[Exposure]:
    """Every server of the registry, and for an agent the built-in one after them."""
    registry = ws.registry
    policy.check_caller(registry, caller)
    names = [*registry.servers, BUILT_IN] if caller.kind == "agent" else [*registry.servers]
    return [_expose(ws, registry, caller, name) for name in names]


def expose(ws: Workspace, caller: Caller, name: str, *, as_pinned: bool = False) -> Exposure:
    """One server. The built-in one's tools come as bare names, which the gateway describes.

    `as_pinned` does without the seen listing, and so without the database, unless the server
    keeps a secret or a sign-in there.
    """
    return _expose(ws, ws.registry, caller, name, as_pinned)


def explain(ws: Workspace, caller: Caller, server: str, tool: str) -> Explanation:
    """What would happen if `caller` called this tool now, and which setting decides it."""
    exposure = expose(ws, caller, server)
    if tool in exposure.decisions:
        decision = exposure.decisions[tool]
    elif tool in pinned_tools(ws, server):
        decision = Decision("block", f"{server} no longer lists it")
    elif exposure.listed:
        hint = did_you_mean(tool, exposure.decisions) or f" See `mcp-actions tools {server}`."
        raise NotFound(f'{server} has no tool "{tool}".{hint}', server=server, tool=tool)
    elif exposure.withheld:
        decision = Decision("block", exposure.withheld)
    else:
        decision = policy.decide(ws.registry, caller, server, tool, pinned=False)
    return Explanation(server, tool, decision.rule, decision.reason)


def pinned_tools(ws: Workspace, name: str) -> dict[str, Tool]:
    pinned = None if name == BUILT_IN else ws.listings.pinned(name)
    return pinned.listing.tools if pinned else {}


def current_listing(ws: Workspace, server: Server) -> Listing | None:
    """What was last seen, in the pinned words. `None` for a server never listed."""
    pinned, seen = ws.listings.pinned(server.name), ws.listings.seen(server)
    if seen is None or seen.listed_at is None:
        return pinned.listing if pinned else None
    if pinned is None:
        return seen.listing
    reviewed = pinned.listing
    prompts = {prompt.get("name"): prompt for prompt in reviewed.prompts}
    return replace(
        seen.listing,
        tools={name: reviewed.tools.get(name, tool) for name, tool in seen.listing.tools.items()},
        prompts=[prompts.get(prompt.get("name"), prompt) for prompt in seen.listing.prompts],
        instructions=reviewed.instructions,
    )


def _expose(
    ws: Workspace, registry: Registry, caller: Caller, name: str, as_pinned: bool = False
) -> Exposure:
    withheld = policy.withheld(registry, caller, name)
    if name == BUILT_IN:
        known: Listing | None = Listing({tool: Tool({"name": tool}) for tool in built_in.NAMES})
    else:
        reviewed = ws.listings.pinned(name) if as_pinned else None
        known = reviewed.listing if reviewed else current_listing(ws, registry.server(name))
        if caller.kind == "agent":
            withheld = withheld or _unusable(ws, caller, registry.server(name))
    listing, pinned = known or Listing(), pinned_tools(ws, name)
    if withheld:
        reading = Decision("block", withheld)
        decisions = dict.fromkeys(listing.tools, reading)
    else:
        reading = policy.decide_reading(registry, caller, name)
        decisions = {
            tool: policy.decide(registry, caller, name, tool, pinned=tool in pinned)
            for tool in listing.tools
        }
        if caller.kind == "agent" and (withheld := _all_blocked(decisions)):
            reading = Decision("block", withheld)
    return Exposure(name, withheld, listing, known is not None, decisions, reading)


def _unusable(ws: Workspace, caller: Caller, server: Server) -> str | None:
    """Why this machine cannot connect to the server for this caller."""
    try:
        if missing := ws.references.check(server, caller):
            return missing.removeprefix(f"{server.name}: ").rstrip(".")
        status = ws.sign_ins.state(server).status
    except KeyUnavailable as error:
        return str(error).rstrip(".")
    if status in ("signed_out", "failed"):
        state = "nobody is signed in" if status == "signed_out" else "its sign-in failed"
        return f"{state} (run `mcp-actions login {server.name}`)"
    return None


def _all_blocked(decisions: dict[str, Decision]) -> str | None:
    if not decisions or any(decision.rule != "block" for decision in decisions.values()):
        return None
    return f"every tool is blocked ({next(iter(decisions.values())).reason})"
