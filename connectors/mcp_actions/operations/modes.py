"""The mode of the workspace, a context or a project."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from mcp_actions.caller import Caller, Context
from mcp_actions.errors import InvalidSettings, NotFound
from mcp_actions.operations.rule_checks import require_matches
from mcp_actions.registry.base import parse
from mcp_actions.registry.file import Document, put
from mcp_actions.registry.records import Policy, Registry
from mcp_actions.workspace import Workspace


@dataclass(frozen=True)
class Mode:
    """One policy. Without a `mode` it is not set, and the next one in line holds."""

    place: str
    mode: str | None
    allowed: tuple[str, ...]
    denied: tuple[str, ...]
    context: str | None = None
    project: str | None = None


def list_modes(ws: Workspace, caller: Caller) -> list[Mode]:
    """The global policy, each context's and each project's, set or not."""
    return [
        get_mode(ws, caller),
        *(get_mode(ws, caller, context=context) for context in get_args(Context)),
        *(get_mode(ws, caller, project=project) for project in ws.registry.projects),
    ]


def get_mode(
    ws: Workspace, caller: Caller, *, context: Context | None = None, project: str | None = None
) -> Mode:
    """The policy of a context or of a project; with neither, the global one."""
    registry = ws.registry
    place = _place(registry, context, project)
    if project is not None:
        found = registry.project(project).policy
    else:
        found = getattr(registry.policy, context) if context else registry.policy
    found = found or parse(Policy, {})
    return Mode(".".join(place), found.mode, found.allowed, found.denied, context, project)


def set_mode(
    ws: Workspace,
    caller: Caller,
    mode: str | None,
    *,
    allowed: Sequence[str] = (),
    denied: Sequence[str] = (),
    context: Context | None = None,
    project: str | None = None,
    force: bool = False,
) -> Mode:
    """Replace one policy whole, or unset it with `None`.

    A new pattern that matches no tool is refused, unless forced.
    """
    caller.require_admin()
    place = _place(ws.registry, context, project)
    wanted = parse(Policy, {"mode": mode, "allowed": allowed, "denied": denied})
    if not force:
        before = get_mode(ws, caller, context=context, project=project)
        require_matches(ws, [p for p in wanted.allowed if p not in before.allowed], "allowed")
        require_matches(ws, [p for p in wanted.denied if p not in before.denied], "denied")

    ws.registry_file.edit(lambda document: _put(document, place, wanted))
    return get_mode(ws, caller, context=context, project=project)


def set_modes(ws: Workspace, caller: Caller, wanted: Mapping[Context | None, Policy]) -> None:
    """Replace the policies of contexts, and the global one under `None`, all in one edit."""
    caller.require_admin()

    def change(document: Document) -> None:
        for context, policy in wanted.items():
            _put(document, _place(ws.registry, context, None), policy)

    ws.registry_file.edit(change)


def _put(document: Document, place: list[str], policy: Policy) -> None:
    if policy.mode is None and place != ["policy"]:
        put(document, place, None)
        return
    for key in Policy.model_fields:  # one by one: [policy] also holds the contexts
        put(document, [*place, key], getattr(policy, key) or None)


def _place(registry: Registry, context: Context | None, project: str | None) -> list[str]:
    if project is None:
        if context is not None and context not in get_args(Context):
            raise NotFound(f'There is no context "{context}". Use session, chat or http.')
        return ["policy", context] if context else ["policy"]
    if context is not None:
        raise InvalidSettings("A policy is for a context or for a project, not both.")
    registry.project(project)
    return ["projects", project, "policy"]
