"""Skills: folders with a `SKILL.md` under `connectors/skills`, which agents in projects get."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import yaml

from mcp_actions.caller import Caller
from mcp_actions.errors import InvalidSettings, NameInUse, NotFound, did_you_mean
from mcp_actions.files import Json, write_atomically
from mcp_actions.workspace import Workspace

FOLDER = Path("connectors", "skills")
FILE = "SKILL.md"

_NAME = re.compile(r"(?=.{1,64}\Z)[a-z0-9]+(-[a-z0-9]+)*")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$\n*", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    """When an agent should use it."""
    instructions: str


def folders(ws: Workspace) -> list[Path]:
    found = sorted(file.parent for file in (ws.root / FOLDER).glob(f"*/{FILE}"))
    return [folder for folder in found if _NAME.fullmatch(folder.name)]


def list_skills(ws: Workspace, caller: Caller) -> list[Skill]:
    skills = []
    for folder in folders(ws):
        fields, instructions = _read(folder)
        skills.append(Skill(folder.name, str(fields.get("description", "")), instructions))
    return skills


def create(ws: Workspace, caller: Caller, name: str, description: str, instructions: str) -> Skill:
    caller.require_admin()
    if not _NAME.fullmatch(name):
        raise InvalidSettings(
            "A skill's name is up to 64 small letters and digits, with single hyphens.",
            field="name",
        )
    folder = ws.root / FOLDER / name
    if (folder / FILE).exists():
        raise NameInUse(f'There is already a skill "{name}".')
    return _write(folder, {"name": name, "description": description}, instructions)


def update(
    ws: Workspace,
    caller: Caller,
    name: str,
    description: str | None = None,
    instructions: str | None = None,
) -> Skill:
    """Change what is given. Other fields of the front matter, and other files, stay."""
    caller.require_admin()
    folder = _existing(ws, name)
    fields, kept = _read(folder)
    if description is not None:
        fields["description"] = description
    return _write(folder, fields, kept if instructions is None else instructions)


def remove(ws: Workspace, caller: Caller, name: str) -> None:
    caller.require_admin()
    folder = _existing(ws, name)
    if folder.is_symlink():
        folder.unlink()
    else:
        shutil.rmtree(folder)


def _existing(ws: Workspace, name: str) -> Path:
    known = {folder.name: folder for folder in folders(ws)}
    if name not in known:
        raise NotFound(f'There is no skill "{name}".{did_you_mean(name, known)}')
    return known[name]


def _read(folder: Path) -> tuple[Json, str]:
    path = folder / FILE
    try:
        text = path.read_text(encoding="utf-8-sig")
        front = _FRONT_MATTER.match(text)
        fields = (yaml.safe_load(front[1]) if front else None) or {}
    except (OSError, ValueError, yaml.YAMLError) as error:  # not UTF-8, or a date that is none
        raise InvalidSettings(f"Cannot read {path}: {error}") from error
    if not isinstance(fields, dict):
        raise InvalidSettings(f"The front matter of {path} must hold `name:` and `description:`.")
    return fields, text[front.end() if front else 0 :].rstrip("\n")


def _write(folder: Path, fields: Json, instructions: str) -> Skill:
    front = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=float("inf"))
    instructions = instructions.strip("\n")
    write_atomically(folder / FILE, f"---\n{front}---\n\n{instructions}\n".encode())
    return Skill(folder.name, str(fields.get("description", "")), instructions)
