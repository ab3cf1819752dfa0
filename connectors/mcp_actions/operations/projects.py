"""Projects: folders whose agents get rules and servers of their own."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from mcp_actions.caller import Caller
from mcp_actions.errors import InvalidSettings, NameInUse
from mcp_actions.registry.base import parse
from mcp_actions.registry.file import Document, put
from mcp_actions.registry.records import Project
from mcp_actions.workspace import Workspace


@dataclass(frozen=True)
class ProjectView:
    name: str
    path: str
    """As the registry has it."""
    folder: str
    """Where that is on this machine, after symlinks."""
    mode: str | None
    used_by: tuple[str, ...]
    """The settings that name it."""


def list_projects(ws: Workspace, caller: Caller) -> list[ProjectView]:
    return [_view(ws, name) for name in ws.registry.projects]


def folder_of(ws: Workspace, name: str) -> Path:
    return resolve(ws, ws.registry.project(name).path)


def within(ws: Workspace, caller: Caller, folder: Path) -> Caller:
    """`caller`, as part of the innermost project that holds `folder`, unless it names a project."""
    if caller.project is not None:
        return caller
    folders = {name: folder_of(ws, name) for name in ws.registry.projects}
    folder = folder.resolve()
    for place in (folder, *folder.parents):
        names = [name for name, candidate in folders.items() if _same(candidate, place)]
        if len(names) > 1:
            raise InvalidSettings(
                f"{place} is the folder of projects {' and '.join(names)}. Choose with --project."
            )
        if names:
            return replace(caller, project=names[0])
    return caller


def name_at(ws: Workspace, path: str | Path) -> str | None:
    """The project whose own folder this is."""
    folder = resolve(ws, str(path))
    return next((name for name in ws.registry.projects if _same(folder_of(ws, name), folder)), None)


def add(
    ws: Workspace, caller: Caller, name: str, path: str | Path, *, must_exist: bool = True
) -> ProjectView:
    """Name a folder. A relative `path` starts at the workspace."""
    caller.require_admin()
    folder = resolve(ws, str(path))
    if must_exist and not os.path.isdir(folder):  # noqa: PTH112 - this one never raises
        raise InvalidSettings(f'"{path}" is not a folder.', field="path")

    def change(document: Document) -> None:
        if name in ws.registry.projects:
            raise NameInUse(f'There is already a project "{name}".')
        if other := name_at(ws, folder):
            raise NameInUse(f'{folder} is already project "{other}".')
        put(document, ["projects", name, "path"], _portable(ws, folder))

    ws.registry_file.edit(change)
    return _view(ws, name)


def remove(ws: Workspace, caller: Caller, name: str) -> None:
    """Remove a project that no server names, with its policy. Its folder is not touched."""
    caller.require_admin()

    def change(document: Document) -> None:
        # Without the project, a launch in its folder would get the servers that are off in it.
        if used_by := _view(ws, name).used_by:
            raise NameInUse(
                f'Project "{name}" was kept: it is named in {", ".join(used_by)}. '
                "Decide who gets those servers first."
            )
        put(document, ["projects", name], None)

    ws.registry_file.edit(change)


def _view(ws: Workspace, name: str) -> ProjectView:
    registry = ws.registry
    project = registry.project(name)
    used_by = tuple(
        f"servers.{server.name}.{key}"
        for server in registry.servers.values()
        for key in ("only_projects", "off_in")
        if name in getattr(server, key)
    )
    mode = project.policy.mode if project.policy else None
    return ProjectView(name, project.path, str(resolve(ws, project.path)), mode, used_by)


def resolve(ws: Workspace, path: str) -> Path:
    """Where a project's `path` is on this machine."""
    parse(Project, {"path": path})
    # Unlike pathlib's, these two accept an unknown ~user and a loop of symlinks.
    return Path(os.path.realpath(ws.root / os.path.expanduser(path)))  # noqa: PTH111


def _same(one: Path, other: Path) -> bool:
    """Asks the file system, which may ignore letter case."""
    try:
        return one.samefile(other)
    except OSError:
        return one == other


def _portable(ws: Workspace, folder: Path) -> str:
    """The registry is shared through git, so a path holds as little of this machine as it can."""
    for base, spelling in ((ws.root.resolve(), "."), (Path.home().resolve(), "~")):
        if folder.is_relative_to(base):
            return "/".join([spelling, *folder.relative_to(base).parts])
    return str(folder)
