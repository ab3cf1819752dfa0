"""Finding rules that hold for nothing. Such a rule is most likely a typo."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from mcp_actions.caller import Context
from mcp_actions.errors import InvalidSettings, did_you_mean
from mcp_actions.operations.exposure import current_listing, pinned_tools
from mcp_actions.policy import built_in, rule_name
from mcp_actions.policy.modes import Subject
from mcp_actions.registry.patterns import matches
from mcp_actions.registry.records import Policy, Registry
from mcp_actions.registry.server import BUILT_IN, Server
from mcp_actions.workspace import Workspace


@dataclass(frozen=True)
class IdleRule:
    place: str
    problem: str
    fix: str


def known_tools(ws: Workspace, server: Server) -> list[str] | None:
    """The names of a server's tools, pinned or seen. `None` if it was never listed."""
    listing = current_listing(ws, server)
    return None if listing is None else list(pinned_tools(ws, server.name) | listing.tools)


class _Tools:
    """Every known tool of the workspace."""

    def __init__(self, ws: Workspace) -> None:
        self.by_server = {name: known_tools(ws, s) for name, s in ws.registry.servers.items()}
        self._bare = {
            rule_name(server, tool): tool
            for server, tools in {**self.by_server, BUILT_IN: built_in.NAMES}.items()
            for tool in tools or ()
        }

    def fit(self, pattern: str) -> bool:
        """Whether a `mcp__server__tool` pattern matches a tool, or a server with none to check."""
        return any(matches(pattern, name) for name in self._bare) or any(
            Subject.reading(server).allowed_by(pattern)
            for server, tools in self.by_server.items()
            if not tools
        )

    def hint(self, pattern: str) -> str:
        spelt_out = [name for name, bare in self._bare.items() if bare == pattern]
        if spelt_out:
            return f' Did you mean "{spelt_out[0]}"?'
        whole = [rule_name(server, "*") for server in self.by_server]
        return did_you_mean(pattern, [*self._bare, *whole]) or " Write mcp__<server>__<tool>."


def require_matches(ws: Workspace, patterns: Sequence[str], field: str) -> None:
    """Refuse the first `mcp__server__tool` pattern that matches no tool."""
    tools = _Tools(ws)
    for pattern in patterns:
        if not tools.fit(pattern):
            raise InvalidSettings(
                f'"{pattern}" matches no tool, so nothing was saved.{tools.hint(pattern)} '
                "If the tool is yet to come, use --force.",
                field=field,
            )


def idle_rules(ws: Workspace) -> list[IdleRule]:
    """Everything in the registry that reads like a rule and has no effect."""
    registry, tools = ws.registry, _Tools(ws)
    found: list[IdleRule] = []
    for server in registry.servers.values():
        found += _idle_in_server(registry, server, tools.by_server[server.name])
    lists = {f"personas.{name}.tools": persona.tools for name, persona in registry.personas.items()}
    for place, policy in _policies(registry):
        lists |= {f"{place}.allowed": policy.allowed, f"{place}.denied": policy.denied}
        if policy.mode == "deny_all" and policy.denied:
            problem = f"{place}.denied is ignored in mode deny_all."
            found.append(IdleRule(f"{place}.denied", problem, 'Set the mode to "custom".'))
    for place, patterns in lists.items():
        found += [_idle(place, p, "tool", tools.hint(p)) for p in patterns if not tools.fit(p)]
    return found


def _idle_in_server(
    registry: Registry, server: Server, known: list[str] | None
) -> Iterator[IdleRule]:
    table = f"servers.{server.name}"
    for key, patterns in (("tools", server.tools), ("workflows.tools", server.workflows.tools)):
        for pattern in patterns:
            if known is not None and not any(matches(pattern, name) for name in known):
                hint = did_you_mean(pattern.removeprefix(rule_name(server.name, "")), known)
                yield _idle(f"{table}.{key}", pattern, "tool", hint)
    for key, noun, defined in (
        ("only_personas", "persona", registry.personas),
        ("only_projects", "project", registry.projects),
        ("off_in", "project", registry.projects),
    ):
        for name in getattr(server, key):
            if name not in defined:
                yield _idle(f"{table}.{key}", name, noun, did_you_mean(name, defined))


def _policies(registry: Registry) -> list[tuple[str, Policy]]:
    policies = {
        "policy": registry.policy,
        **{f"policy.{name}": getattr(registry.policy, name) for name in get_args(Context)},
        **{f"projects.{name}.policy": each.policy for name, each in registry.projects.items()},
    }
    return [(place, policy) for place, policy in policies.items() if policy]


def _idle(place: str, text: str, noun: str, hint: str) -> IdleRule:
    problem = f'{place} has "{text}", which matches no {noun}.'
    return IdleRule(place, problem, f"Correct or remove it.{hint}")
