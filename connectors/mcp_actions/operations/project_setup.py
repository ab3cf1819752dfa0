"""Putting the gateway and the workspace's skills into a project, beside what is there already."""

import hashlib
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from mcp_actions.caller import Caller
from mcp_actions.errors import SetupError
from mcp_actions.files import Json, write_atomically
from mcp_actions.operations import skills
from mcp_actions.operations.projects import folder_of
from mcp_actions.workspace import Workspace

SERVERS_FILE = ".mcp.json"
SKILL_FOLDERS = (".agents/skills", ".claude/skills")
MARK = ".from-mcp-actions"
"""In each skill that we put there: a hash of what we wrote, so that we notice others' edits."""


@dataclass(frozen=True)
class Installed:
    project: str
    written: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """What was left as it is, each with the reason."""


def install(ws: Workspace, caller: Caller, project: str, servers: Json) -> Installed:
    """`servers` holds the gateway's entry for `mcpServers`, by its name."""
    caller.require_admin()
    root, report = folder_of(ws, project), Installed(project)
    if not root.is_dir():
        report.kept.append(f"{root}: there is no such folder")
        return report
    for place in (SERVERS_FILE, *SKILL_FOLDERS):
        try:
            if not (root / place).resolve().is_relative_to(root):
                report.kept.append(f"{place}: it is a link out of the project")
            elif place == SERVERS_FILE:
                _add_servers(root / place, servers, report)
            else:
                _mirror_skills(ws, root, place, report)
        except (OSError, SetupError) as error:
            report.kept.append(f"{place}: {error}")
    return report


def _add_servers(path: Path, servers: Json, report: Installed) -> None:
    """An entry of the same name stays, whoever wrote it: it may hold a person's own limits."""
    try:
        settings = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError:
        settings = None
    present = settings.setdefault("mcpServers", {}) if isinstance(settings, dict) else None
    if not isinstance(present, dict):
        report.kept.append(f"{SERVERS_FILE}: it is not plain JSON with an `mcpServers` object")
    elif missing := {name: entry for name, entry in servers.items() if name not in present}:
        present.update(missing)
        write_atomically(path, f"{json.dumps(settings, indent=2, ensure_ascii=False)}\n".encode())
        report.written.append(SERVERS_FILE)
    elif any(present[name] != entry for name, entry in servers.items()):
        report.kept.append(f"{SERVERS_FILE}: it has an entry of our name with other settings")


def _mirror_skills(ws: Workspace, root: Path, place: str, report: Installed) -> None:
    sources = {folder.name: folder for folder in skills.folders(ws)}
    ours = [mark.parent.name for mark in (root / place).glob(f"*/{MARK}")]
    for name in sorted({*sources, *ours}):
        label, copy = f"{place}/{name}", root / place / name
        wanted = _fingerprint(sources[name]) if name in sources else None
        if copy.is_symlink() or copy.exists():
            if copy.is_symlink() or name not in ours:
                report.kept.append(f"{label}: it is the project's own")
                continue
            found = _fingerprint(copy)
            if found != (copy / MARK).read_text().strip():
                report.kept.append(f"{label}: it was edited in the project")
                continue
            if found == wanted:
                continue
            shutil.rmtree(copy)
        if wanted is None:
            report.removed.append(label)
        else:
            shutil.copytree(sources[name], copy, symlinks=True)
            write_atomically(copy / MARK, f"{wanted}\n".encode())
            report.written.append(label)


def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not path.is_symlink() and path.name != MARK:
            digest.update(bytes(path.relative_to(folder)) + b"\0")
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
