"""The servers of a workspace. Nothing here connects to one."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from mcp_actions.caller import Caller
from mcp_actions.errors import InvalidSettings, NameInUse, SetupError, did_you_mean
from mcp_actions.files import Json
from mcp_actions.operations import pasted
from mcp_actions.registry.base import parse
from mcp_actions.registry.file import Document, put
from mcp_actions.registry.server import Server, module_name
from mcp_actions.workspace import Workspace

PROGRAM = ("command", "args", "env", "cwd")
ADDRESS = ("url", "headers", "transport", "oauth")


@dataclass(frozen=True)
class ServerView:
    name: str
    enabled: bool
    kind: Literal["program", "address"]
    target: str
    """The command line or URL, with stars for tokens. Empty unless the caller is an admin."""
    agents: bool
    availability: str
    sign_in: str
    """`not_needed`, `signed_out`, `signed_in`, `failed`, or `unknown` without the database."""
    sign_in_text: str
    module: str
    tools: int | None
    """How many are pinned; `None` before the first sync."""
    settings: Json
    """Those that differ from their default, hidden like `target`."""


@dataclass(frozen=True)
class Saved:
    server: ServerView
    pasted: tuple[pasted.Pasted, ...]
    changed: tuple[str, ...]
    """The names of the settings that are different now."""

    @property
    def needs_sync(self) -> bool:
        return self.server.enabled and any(name in pasted.CONNECTION for name in self.changed)


@dataclass(frozen=True)
class Removed:
    server: str
    files: list[str]
    """The files of the catalog that were deleted or rewritten."""
    notes: list[str]
    """What became of the sign-in, and anything that could not be cleaned up."""


def list_servers(ws: Workspace, caller: Caller) -> list[ServerView]:
    return [_view(ws, caller, server) for _, server in sorted(ws.registry.servers.items())]


def show(ws: Workspace, caller: Caller, name: str) -> ServerView:
    return _view(ws, caller, ws.registry.server(name))


def add(ws: Workspace, caller: Caller, name: str, settings: Mapping[str, Any]) -> Saved:
    """Save a new server. `settings` has the keys of its registry table."""
    caller.require_admin()
    moved: list[pasted.Pasted] = []

    def change(document: Document) -> None:
        for taken in ws.registry.servers:
            if module_name(taken) == module_name(name):
                raise NameInUse(
                    f'There is already a server "{taken}". Change it with '
                    f"`mcp-actions edit {taken}`, or choose another name.",
                    server=taken,
                )
        moved[:] = _write(ws, document, name, {}, _patched({}, settings))

    server = ws.registry_file.edit(change).server(name)
    return Saved(_view(ws, caller, server), tuple(moved), tuple(settings_of(server)))


def edit(
    ws: Workspace, caller: Caller, name: str, changes: Mapping[str, Any], *, merge: bool = True
) -> Saved:
    """Change the given settings and keep the rest; `None` removes one.

    Tables are merged key by key, or replaced whole without `merge`. Giving a program a `url`, or
    an address a `command`, drops the settings of the other kind.
    """
    caller.require_admin()
    for key in changes.keys() - Server.model_fields.keys():
        hint = did_you_mean(key, Server.model_fields)
        raise InvalidSettings(f'A server has no setting "{key}".{hint}', field=key)
    moved: list[pasted.Pasted] = []
    before: Json = {}

    def change(document: Document) -> None:
        nonlocal before
        before = settings_of(ws.registry.server(name))
        old = document["servers"][name].unwrap()
        dropped = {
            *(PROGRAM if changes.get("url") else ()),
            *(ADDRESS if changes.get("command") else ()),
            *(() if merge else changes),
        }
        kept = {key: value for key, value in old.items() if key not in dropped}
        new = _patched(kept, pasted.unhidden(dict(changes), old))
        moved[:] = _write(ws, document, name, old, new)

    server = ws.registry_file.edit(change).server(name)
    after = settings_of(server)
    changed = tuple(key for key in Server.model_fields if before.get(key) != after.get(key))
    return Saved(_view(ws, caller, server), tuple(moved), changed)


def remove(ws: Workspace, caller: Caller, name: str) -> Removed:
    """Drop the entry, its catalog module and its sign-in. Secrets stay: others may use them."""
    from mcp_actions.operations import catalog_files, sign_in

    caller.require_admin()
    files: list[str] = []
    notes = []
    if ws.registry.server(name).url:
        try:
            signed_out = sign_in.logout(ws, caller, name)
            notes += [signed_out.text] if signed_out.was_signed_in else []
        except SetupError as error:
            notes.append(f"Its sign-in, if it had one, was not revoked. {error}")
    ws.registry_file.edit(lambda document: put(document, ["servers", name], None))
    try:
        files = catalog_files.forget(ws, caller, name)
    except SetupError as error:
        notes.append(f"{error} Then run `mcp-actions generate` to clear what is left of {name}.")
    return Removed(name, files, notes)


def enable(ws: Workspace, caller: Caller, name: str) -> ServerView:
    return edit(ws, caller, name, {"enabled": None}).server


def disable(ws: Workspace, caller: Caller, name: str) -> ServerView:
    return edit(ws, caller, name, {"enabled": False}).server


def settings_of(server: Server) -> Json:
    """A server's settings that differ from their default, tokens and all."""
    settings = server.model_dump(mode="json", exclude_defaults=True, exclude={"name"})
    return {**settings, "oauth": True} if settings.get("oauth") == {} else settings


def _patched(table: Mapping[str, Any], patch: Mapping[str, Any], *, fold: bool = False) -> Json:
    """A JSON merge patch. With `fold`, as for headers, keys that differ in case are one key."""
    result = dict(table)
    for key, value in patch.items():
        key = next((k for k in table if k.lower() == key.lower()), key) if fold else key
        old = result.get(key)
        if value is None:
            result.pop(key, None)
        elif isinstance(value, Mapping):
            inner = _patched(old if isinstance(old, Mapping) else {}, value, fold=key == "headers")
            if inner or old or not value:  # removing from a table that is not there makes none
                result[key] = inner
        elif not (key == "oauth" and value is True and old):
            result[key] = value
    return result


def _write(
    ws: Workspace, document: Document, name: str, old: Json, new: Json
) -> list[pasted.Pasted]:
    """Put `new` in the place of `old`. Tokens go to the store first, and only if all is valid."""
    if new.pop("name", name) != name:
        raise InvalidSettings("A server cannot be renamed. Add it anew.", field="name")
    meaningful = settings_of(_checked(name, new))
    touched = {key: value for key, value in new.items() if value != old.get(key)}
    touched, moved = pasted.move_to_secrets(ws, name, touched)
    table = {
        key: touched.get(key, value)
        for key, value in new.items()
        if key in meaningful or (key in old and value not in ({}, []))
    }
    if table.get("oauth") == {}:
        table["oauth"] = True
    put(document, ["servers", name], table)
    return moved


def _checked(name: str, table: Json) -> Server:
    try:
        return parse(Server, {**table, "name": name})
    except InvalidSettings as error:
        problem = re.sub("^this ", "A server ", str(error))
        problem = re.sub("^name is not", "That is not", problem)
        raise InvalidSettings(f"{problem} Nothing was saved.", field=error.field) from None


def _view(ws: Workspace, caller: Caller, server: Server) -> ServerView:
    settings = pasted.hidden(settings_of(server)) if caller.admin else {}
    words = [settings["command"], *settings.get("args", ())] if "command" in settings else []
    offered = "Agents and workflows" if server.agents else "Workflows only"
    sign_in, sign_in_text = _sign_in(ws, server)
    return ServerView(
        name=server.name,
        enabled=server.enabled,
        kind="program" if server.command else "address",
        target=settings.get("url") or shlex.join(words),
        agents=server.agents,
        availability=offered if server.enabled else "Disabled",
        sign_in=sign_in,
        sign_in_text=sign_in_text,
        module=f"catalog.{module_name(server.name)}",
        tools=_pinned_tools(ws, server),
        settings=settings,
    )


def _sign_in(ws: Workspace, server: Server) -> tuple[str, str]:
    if server.command:
        return "not_needed", ""
    try:
        state = ws.sign_ins.state(server)
    except SetupError:
        return "unknown", "Unknown: see `mcp-actions doctor`"
    return state.status, state.text


def _pinned_tools(ws: Workspace, server: Server) -> int | None:
    try:
        pinned = ws.listings.pinned(server.name)
    except SetupError:  # one damaged listing must not hide the servers; `doctor` names it
        return None
    return len(pinned.listing.tools) if pinned else None
