"""The catalog's files, from the pinned listings alone. Nothing here connects to a server."""

from dataclasses import dataclass

from mcp_actions.caller import Caller
from mcp_actions.codegen.folder import CatalogFolder, Edits
from mcp_actions.listings import pinned_file
from mcp_actions.listings.records import Pinned
from mcp_actions.workspace import Workspace


@dataclass(frozen=True)
class Generated:
    files: list[str]
    """What was written or deleted, or for a check what would be, relative to the workspace."""
    loosened: dict[str, dict[str, str]]
    """For each server with a pinned listing: why, by tool, the types say less than the schemas."""
    unpinned: list[str]
    """Enabled servers that were never synced, and so have no module."""


def generate(ws: Workspace, caller: Caller, check: bool = False) -> Generated:
    """Make the catalog match the pinned listings. `check` writes nothing."""
    if check:
        return _survey(ws, check=True)[1]
    caller.require_admin()
    folder = open_folder(ws)
    with folder.lock():
        edits, generated = _survey(ws, check=False)
        folder.apply(edits)
    return generated


def finish_interrupted(ws: Workspace) -> bool:
    """Complete a change that was cut short between two renames. Returns whether a file changed."""
    folder = open_folder(ws)
    with folder.lock():
        return _finish(ws, folder)


def forget(ws: Workspace, caller: Caller, name: str) -> list[str]:
    """Drop a removed server's module, listings and drift. Returns the files that changed."""
    caller.require_admin()
    folder = open_folder(ws)
    with folder.lock():
        _finish(ws, folder)
        others = [server for server in _pinned_servers(ws) if server != name]
        edits = folder.package(others) | folder.removal(name)
        folder.apply(edits)
    ws.listings.forget_seen(name)
    ws.inbox.clear("drift", name)
    return [folder.relative(path) for path in edits]


def save(ws: Workspace, server: str, pinned: Pinned) -> Generated:
    """Pin one server's listing, naming what is new in it, and generate. Hold the folder's lock."""
    folder = open_folder(ws)
    _finish(ws, folder)
    generation = folder.generate(server, pinned)
    edits = generation.edits | folder.package({server, *_pinned_servers(ws)})
    folder.apply(edits)
    return Generated([folder.relative(path) for path in edits], {server: generation.loosened}, [])


def open_folder(ws: Workspace) -> CatalogFolder:
    return CatalogFolder(ws.root, ws.home / "generated")


def _finish(ws: Workspace, folder: CatalogFolder) -> bool:
    # Generated anew, because a `git pull` since then would have outdated the drafts.
    if not folder.was_interrupted():
        return False
    edits, _ = _survey(ws, check=False)
    folder.apply(edits)
    return bool(edits)


def _survey(ws: Workspace, *, check: bool) -> tuple[Edits, Generated]:
    folder = open_folder(ws)
    edits: Edits = {}
    loosened, unpinned = {}, []
    for name, server in ws.registry.servers.items():
        if pinned := ws.listings.pinned(name):
            generation = folder.generate(name, pinned, check=check)
            edits |= generation.edits
            loosened[name] = generation.loosened
        elif server.enabled:
            unpinned.append(name)
    edits |= folder.package(loosened) | folder.leftovers(loosened)
    return edits, Generated([folder.relative(path) for path in edits], loosened, unpinned)


def _pinned_servers(ws: Workspace) -> list[str]:
    return [name for name in ws.registry.servers if pinned_file.path(ws.root, name).exists()]
