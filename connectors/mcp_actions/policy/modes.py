"""The two layers that only let through or refuse: the mode and the persona."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from mcp_actions.caller import Caller
from mcp_actions.registry.patterns import matches, remainders
from mcp_actions.registry.records import Policy, Registry
from mcp_actions.registry.server import BUILT_IN

GLOBAL = "policy"


def rule_name(server: str, tool: str) -> str:
    """A tool as modes and personas spell it."""
    return f"mcp__{server}__{tool}"


@dataclass(frozen=True, slots=True)
class Subject:
    """What is asked for, and the test that an allowing or a denying pattern must pass."""

    server: str
    label: str
    allowed_by: Callable[[str], bool]
    denied_by: Callable[[str], bool]

    @classmethod
    def tool(cls, server: str, tool: str) -> Self:
        name = rule_name(server, tool)

        def names_it(pattern: str) -> bool:
            return matches(pattern, name)

        return cls(server, name, names_it, names_it)

    @classmethod
    def reading(cls, server: str) -> Self:
        """Resources and prompts: patterns name tools, so they count for the server as a whole."""
        prefix = rule_name(server, "")

        def may_name_a_tool(pattern: str) -> bool:
            return bool(remainders(pattern, prefix))

        def names_every_tool(pattern: str) -> bool:
            return pattern.endswith("*") and matches(pattern, prefix)

        return cls(server, f"any tool of {server}", may_name_a_tool, names_every_tool)


def governing(registry: Registry, caller: Caller) -> tuple[str, Policy] | None:
    """The one policy that holds for an agent, with its place in the registry."""
    project = registry.project(caller.project).policy if caller.project is not None else None
    if project and project.mode:
        return f"projects.{caller.project}.policy", project
    context: Policy | None = getattr(registry.policy, caller.context)
    if context and context.mode:
        return f"{GLOBAL}.{caller.context}", context
    return (GLOBAL, registry.policy) if registry.policy.mode else None


def refusal(registry: Registry, caller: Caller, subject: Subject) -> str | None:
    """Why the mode or the persona refuses an agent, or `None` if both let it through."""
    return _by_mode(registry, caller, subject) or _by_persona(registry, caller, subject)


def _by_mode(registry: Registry, caller: Caller, subject: Subject) -> str | None:
    place, policy = governing(registry, caller) or (GLOBAL, registry.policy)
    if policy.mode != "deny_all" and (pattern := _first(subject.denied_by, policy.denied)):
        return f'{place}.denied has "{pattern}"'
    if _first(subject.allowed_by, policy.allowed):
        return None
    if policy.mode in ("deny_all", "custom"):
        return f"{place}.mode is {policy.mode}, and {place}.allowed does not name {subject.label}"
    # A context's default outranks a global allow_all, as the context's own policy would.
    if subject.server == BUILT_IN and caller.context == "session" and place == GLOBAL:
        return "built-in tools are off in the session context until policy.session allows them"
    return None


def _by_persona(registry: Registry, caller: Caller, subject: Subject) -> str | None:
    if caller.persona is None or _first(subject.allowed_by, registry.persona(caller.persona).tools):
        return None
    return f"personas.{caller.persona}.tools does not name {subject.label}"


def _first(fits: Callable[[str], bool], patterns: Sequence[str]) -> str | None:
    return next(filter(fits, patterns), None)
