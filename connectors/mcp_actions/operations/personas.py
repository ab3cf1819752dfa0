"""Personas: named allowlists of tools."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcp_actions.caller import Caller
from mcp_actions.errors import NameInUse
from mcp_actions.operations.rule_checks import require_matches
from mcp_actions.registry.file import Document, put
from mcp_actions.registry.records import Registry
from mcp_actions.workspace import Workspace


@dataclass(frozen=True)
class PersonaView:
    name: str
    tools: tuple[str, ...]
    used_by: tuple[str, ...]
    """The settings that name it."""


def list_personas(ws: Workspace, caller: Caller) -> list[PersonaView]:
    registry = ws.registry
    return [_view(registry, name) for name in registry.personas]


def add(
    ws: Workspace,
    caller: Caller,
    name: str,
    tools: Sequence[str],
    *,
    replace: bool = False,
    force: bool = False,
) -> PersonaView:
    """Save a persona. A pattern that matches no tool is refused, unless forced."""
    caller.require_admin()
    if not force:
        require_matches(ws, tools, "tools")

    def change(document: Document) -> None:
        if name in document.get("personas", {}) and not replace:
            raise NameInUse(f'There is already a persona "{name}". Change it with --replace.')
        put(document, ["personas", name, "tools"], list(tools))

    return _view(ws.registry_file.edit(change), name)


def remove(ws: Workspace, caller: Caller, name: str) -> None:
    """Remove a persona that no server names. A token that has it stops working."""
    caller.require_admin()

    def change(document: Document) -> None:
        # Dropping the name from `only_personas` could empty it, which means "everyone".
        if used_by := _view(ws.registry, name).used_by:
            raise NameInUse(
                f'Persona "{name}" was kept: it is named in {", ".join(used_by)}. '
                "Decide who gets those servers first."
            )
        put(document, ["personas", name], None)

    ws.registry_file.edit(change)


def _view(registry: Registry, name: str) -> PersonaView:
    used_by = tuple(
        f"servers.{server.name}.only_personas"
        for server in registry.servers.values()
        if name in server.only_personas
    )
    return PersonaView(name, registry.persona(name).tools, used_by)
