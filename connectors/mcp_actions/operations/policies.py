"""A server's rules: allow, ask or block, for agents and for workflows."""

from dataclasses import dataclass

from mcp_actions.caller import Caller
from mcp_actions.errors import InvalidSettings, NotFound, did_you_mean
from mcp_actions.operations.exposure import pinned_tools
from mcp_actions.operations.rule_checks import known_tools
from mcp_actions.policy import rule_name
from mcp_actions.policy.decisions import deciding_key
from mcp_actions.registry.base import Rule
from mcp_actions.registry.file import Document, put
from mcp_actions.registry.patterns import matches
from mcp_actions.registry.records import Registry
from mcp_actions.registry.server import BUILT_IN, Server
from mcp_actions.workspace import Workspace


@dataclass(frozen=True)
class RuleSet:
    server: str
    tool: str
    rule: Rule
    matched: tuple[str, ...] | None
    """The tools that it names. `None` if the server was never listed, so nothing was checked."""
    outranked: tuple[str, ...]
    """Those of them that another rule decides differently."""


@dataclass(frozen=True)
class ReadOnlyAllowed:
    allowed: tuple[str, ...]
    left: tuple[str, ...]
    """Read-only tools that a rule blocks, or whose name would act as a pattern."""


def set_rule(
    ws: Workspace,
    caller: Caller,
    server: str,
    tool: str,
    rule: Rule,
    *,
    workflows: bool = False,
    force: bool = False,
) -> RuleSet:
    """Set the rule for a tool or a pattern. One that matches no tool is refused, unless forced."""
    caller.require_admin()
    known = known_tools(ws, _server(ws, server))
    if tool not in (known or ()):
        tool = tool.removeprefix(rule_name(server, ""))
    matched = tuple(name for name in known or () if matches(tool, name))
    if known is not None and not matched and not force:
        raise NotFound(
            f'"{tool}" matches no tool of {server}, so no rule was set.'
            f"{did_you_mean(tool, known)} If the tool is new, run `mcp-actions sync {server}`, "
            "or set the rule with --force.",
            server=server,
        )
    if tool in matched and len(matched) > 1 and not force:
        raise InvalidSettings(
            f'{server} has a tool named "{tool}", but as a rule that name would cover '
            f"{len(matched)} tools. If you mean them all, set the rule with --force.",
            server=server,
        )
    saved = _put_rules(ws, server, workflows, ["tools"], {tool: rule})
    rules = _rules(saved.server(server), workflows)
    outranked = tuple(name for name in matched if rules[deciding_key(rules, name) or tool] != rule)
    return RuleSet(server, tool, rule, None if known is None else matched, outranked)


def unset_rule(
    ws: Workspace, caller: Caller, server: str, tool: str, *, workflows: bool = False
) -> None:
    caller.require_admin()
    rules = _rules(_server(ws, server), workflows)
    if tool not in rules:
        raise NotFound(f'{server} has no rule "{tool}".{did_you_mean(tool, rules)}', server=server)
    _put_rules(ws, server, workflows, ["tools"], {tool: None})


def set_default(
    ws: Workspace, caller: Caller, server: str, rule: Rule, *, workflows: bool = False
) -> None:
    caller.require_admin()
    _server(ws, server)
    _put_rules(ws, server, workflows, [], {"default": rule})


def allow_read_only(
    ws: Workspace, caller: Caller, server: str, *, workflows: bool = False
) -> ReadOnlyAllowed:
    """Allow, by name, each pinned tool marked read-only. A later mark thus grants nothing."""
    caller.require_admin()
    rules = _rules(_server(ws, server), workflows)
    if ws.listings.pinned(server) is None:
        raise NotFound(f"{server} has no pinned listing. Run `mcp-actions sync {server}` first.")

    def must_leave(name: str) -> bool:
        key = deciding_key(rules, name)
        return "*" in name or "?" in name or (key is not None and rules[key] == "block")

    marked = [name for name, tool in pinned_tools(ws, server).items() if tool.read_only]
    allowed = tuple(name for name in marked if not must_leave(name))
    _put_rules(ws, server, workflows, ["tools"], dict.fromkeys(allowed, "allow"))
    return ReadOnlyAllowed(allowed, tuple(filter(must_leave, marked)))


def _server(ws: Workspace, name: str) -> Server:
    if name == BUILT_IN:
        raise InvalidSettings(
            "Built-in tools have no rules of their own. Allow or deny them with "
            "`mcp-actions policy mode`, or name them in a persona."
        )
    return ws.registry.server(name)


def _rules(server: Server, workflows: bool) -> dict[str, Rule]:
    return server.workflows.tools if workflows else server.tools


def _put_rules(
    ws: Workspace, server: str, workflows: bool, table: list[str], rules: dict[str, Rule | None]
) -> Registry:
    place = ["servers", server, *(["workflows"] if workflows else []), *table]

    def change(document: Document) -> None:
        for key, rule in rules.items():
            put(document, [*place, key], rule)

    return ws.registry_file.edit(change)
