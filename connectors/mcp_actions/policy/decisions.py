"""All layers together: each must let a call through, and the strictest answer wins."""

from collections.abc import Mapping
from dataclasses import dataclass

from mcp_actions.caller import Caller
from mcp_actions.policy import built_in
from mcp_actions.policy.modes import Subject, refusal, rule_name
from mcp_actions.policy.presence import withheld
from mcp_actions.registry.base import Rule
from mcp_actions.registry.patterns import matches
from mcp_actions.registry.records import Registry
from mcp_actions.registry.server import BUILT_IN, Server, Workflows

STRICTNESS: Mapping[Rule, int] = {"allow": 0, "ask": 1, "block": 2}


@dataclass(frozen=True, slots=True)
class Decision:
    rule: Rule
    reason: str
    """A clause that names the setting that decided, to follow "because" or a colon."""


def decide(
    registry: Registry, caller: Caller, server_name: str, tool: str, *, pinned: bool
) -> Decision:
    """Decide one call. Raises `NotFound` for an unknown server, persona or project."""
    if reason := withheld(registry, caller, server_name):
        return Decision("block", reason)
    if caller.kind != "agent":
        return _by_rules(*_rules_for(caller, registry.server(server_name)), tool)
    if reason := refusal(registry, caller, Subject.tool(server_name, tool)):
        return Decision("block", reason)
    if server_name == BUILT_IN:
        return _built_in(registry, caller, tool)
    decision = _by_rules(*_rules_for(caller, registry.server(server_name)), tool)
    if decision.rule == "allow" and not pinned:
        decision = Decision(
            "ask", f"it is not in the pinned listing (run `mcp-actions sync {server_name}`)"
        )
    return _unless_no_ask(caller, decision)


def decide_reading(registry: Registry, caller: Caller, server_name: str) -> Decision:
    """Decide the reading of a resource or a prompt, which follows the server's default rule."""
    if reason := withheld(registry, caller, server_name):
        return Decision("block", reason)
    if server_name == BUILT_IN:
        return Decision("block", "the built-in server has only tools")
    decision = _by_default(*_rules_for(caller, registry.server(server_name)))
    if caller.kind != "agent":
        return decision
    if reason := refusal(registry, caller, Subject.reading(server_name)):
        return Decision("block", reason)
    return _unless_no_ask(caller, decision)


def deciding_key(tools: Mapping[str, Rule], tool: str) -> str | None:
    """The entry of a `tools` table that holds: the exact name, else the strictest pattern."""
    if tool in tools:
        return tool
    fitting = (pattern for pattern in tools if matches(pattern, tool))
    return max(fitting, key=lambda pattern: STRICTNESS[tools[pattern]], default=None)


def _rules_for(caller: Caller, server: Server) -> tuple[str, Server | Workflows]:
    if caller.kind == "agent":
        return f"servers.{server.name}", server
    return f"servers.{server.name}.workflows", server.workflows


def _by_rules(place: str, rules: Server | Workflows, tool: str) -> Decision:
    key = deciding_key(rules.tools, tool)
    if key is None:
        return _by_default(place, rules)
    return Decision(rules.tools[key], f'{place}.tools has "{key}" = "{rules.tools[key]}"')


def _by_default(place: str, rules: Server | Workflows) -> Decision:
    return Decision(rules.default, f'{place}.default is "{rules.default}"')


def _built_in(registry: Registry, caller: Caller, tool: str) -> Decision:
    if tool in built_in.LOOKING:
        return Decision("allow", "it is a built-in tool that changes nothing")
    if caller.persona and rule_name(BUILT_IN, tool) in registry.persona(caller.persona).tools:
        return Decision("allow", f"personas.{caller.persona}.tools names it exactly")
    return Decision("ask", "it is a built-in tool that changes something")


def _unless_no_ask(caller: Caller, decision: Decision) -> Decision:
    if decision.rule == "ask" and caller.no_ask:
        return Decision("allow", f"--no-ask lifts the Ask it gets because {decision.reason}")
    return decision
