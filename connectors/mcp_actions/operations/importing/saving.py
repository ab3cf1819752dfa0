"""Saving each server that can be saved, and reporting on all of them."""

import os
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mcp_actions.caller import Caller
from mcp_actions.credentials.shapes import hide
from mcp_actions.errors import InvalidSettings, NameInUse
from mcp_actions.operations import client_files, pasted, projects, servers
from mcp_actions.operations.client_files import Client
from mcp_actions.operations.importing import codex, common_json, opencode, programs
from mcp_actions.operations.importing.drafts import Draft, Source
from mcp_actions.operations.importing.sources import identify
from mcp_actions.operations.projects import ProjectView
from mcp_actions.registry.base import parse
from mcp_actions.registry.server import BUILT_IN, Server, module_name
from mcp_actions.workspace import Workspace

READERS = {"codex": (codex.find, codex.read), "opencode": (opencode.find, opencode.read)}
RULES_ELSEWHERE = {
    "claude": "Claude Code keeps its permission rules in settings.json, which was not read.",
    "gemini": "Gemini's policy files, and what `gemini mcp disable` turned off, were not read.",
    "opencode": "Permissions that are set for one of OpenCode's agents were not read.",
}
ADVICE = {
    "envFile": "Add its variables with `edit --env`.",
    "headersHelper": "Give the headers with `edit --header`.",
}


@dataclass(frozen=True)
class Imported:
    name: str
    source_name: str
    outcome: Literal["added", "exists", "skipped"]
    notes: tuple[str, ...]
    """What was changed on the way, what was not carried over, and what is left to do."""


@dataclass(frozen=True)
class Report:
    format: Client
    servers: tuple[Imported, ...]
    notes: tuple[str, ...]


def import_file(
    ws: Workspace, caller: Caller, path: Path, *, format: Client | None = None, agents: bool = False
) -> Report:
    """Add the servers of a client's settings file. With `agents`, agents get them too."""
    caller.require_admin()
    settings = client_files.parse(client_files.read(path), str(path))
    whole_path = Path(os.path.abspath(path))  # noqa: PTH100 - a symlinked file keeps its place
    return _import(ws, caller, identify(settings, whole_path, format), str(path), agents)


def import_text(
    ws: Workspace, caller: Caller, text: str, *, format: Client | None = None, agents: bool = False
) -> Report:
    """The same for pasted settings."""
    caller.require_admin()
    settings = client_files.parse(text, "The text")
    return _import(ws, caller, identify(settings, None, format), "The text", agents)


def _import(ws: Workspace, caller: Caller, source: Source, origin: str, agents: bool) -> Report:
    find, read = READERS.get(source.format, (common_json.find, common_json.read))
    drafts = find(source)
    if not drafts:
        raise InvalidSettings(
            f"{origin} has no servers under mcpServers, servers, mcp_servers or mcp."
        )
    _name(drafts)
    secrets = {secret.name for secret in ws.secrets.list()}
    fenced = [
        project
        for project in projects.list_projects(ws, caller)
        if project.mode or any(project.name in s.off_in for s in ws.registry.servers.values())
    ]
    outcomes = []
    for draft in drafts:
        draft.taken_secrets, draft.settings["agents"] = secrets, agents
        outcome: Literal["added", "exists", "skipped"] = "added"
        try:
            if not isinstance(draft.entry, dict):
                raise InvalidSettings("its entry must be a table of settings.")
            read(source, draft)
            _save(ws, caller, draft, fenced)
        except NameInUse:
            outcome, draft.notes = "exists", ["A server of this name exists, and was left alone."]
        except InvalidSettings as error:
            outcome, draft.notes = "skipped", [hide(f"Not imported: {error}")]
        outcomes.append(Imported(draft.name, draft.source_name, outcome, tuple(draft.notes)))
    elsewhere = RULES_ELSEWHERE.get(source.format)
    return Report(source.format, tuple(outcomes), (elsewhere,) if elsewhere else ())


def _save(ws: Workspace, caller: Caller, draft: Draft, fenced: list[ProjectView]) -> None:
    if "command" in draft.settings:
        programs.adapt(draft)
    # Checked before any project is added for its sake.
    parse(Server, {**draft.settings, "name": draft.name})
    if module_name(draft.name) in map(module_name, ws.registry.servers):
        raise NameInUse(draft.name)
    # Pieces that are each plain text can spell a reference together.
    for reference in pasted.references_in(draft.settings):
        if reference.source != "env" and (
            reference.source != "secret" or reference.name not in draft.new_secrets.values()
        ):
            raise InvalidSettings(f"its text would be read as the reference {reference}.")
    for path in filter(None, [draft.only_in, *draft.off_in]):
        _check_not_within(ws, path, fenced)
    if draft.only_in is not None:
        draft.settings["only_projects"] = [_project(ws, caller, draft, draft.only_in, "only in")]
    draft.settings["off_in"] = [
        _project(ws, caller, draft, path, "off in") for path in draft.off_in
    ]

    saved = servers.add(ws, caller, draft.name, draft.settings)
    if not saved.server.enabled:
        draft.note("It is disabled, as it was.")
    for token in saved.pasted:
        draft.taken_secrets.add(token.secret)
        moved = f"{token.field} held a token in clear, which is now the secret {token.secret}."
        draft.note(f"{moved} {pasted.advice(token.secret)}")
    for key in draft.entry:
        draft.note(f"Not carried over: {hide(key)}. {ADVICE.get(key, '')}".strip())


def _check_not_within(ws: Workspace, path: str, fenced: list[ProjectView]) -> None:
    """The innermost project holds, so a new one would free its folder from an outer one's rules."""
    for outer in fenced:
        if projects.resolve(ws, path).is_relative_to(outer.folder) and not projects.name_at(
            ws, path
        ):
            raise InvalidSettings(
                f"{path} lies within project {outer.name}, whose rules would no longer hold there. "
                "Add it with `mcp-actions project add`, give it rules, and import again."
            )


def _project(ws: Workspace, caller: Caller, draft: Draft, path: str, where: str) -> str:
    name = projects.name_at(ws, path)
    if name is None:
        name = _unused(_plain(Path(path).name, "project"), ws.registry.projects.__contains__)
        projects.add(ws, caller, name, path, must_exist=False)
    draft.note(f"For agents it is {where} project {name} ({path}).")
    return name


def _name(drafts: list[Draft]) -> None:
    """Names that we accept stay as they are, so those are given out first."""
    given = {BUILT_IN}
    for draft in sorted(drafts, key=lambda d: _plain(d.source_name, "server") != d.source_name):
        name = _plain(draft.source_name, "server")
        if module_name(name) in given and draft.only_in:
            name = _plain(f"{name}-{Path(draft.only_in).name}", "server")
        if module_name(name) in given:
            name = _unused(name[:34].rstrip("-_"), lambda n: module_name(n) in given)
        draft.name = name
        given.add(module_name(name))


def _unused(name: str, is_taken: Callable[[str], bool]) -> str:
    """`name`, or failing that the same with the lowest number that makes it free."""
    candidate, number = name, 1
    while is_taken(candidate):
        number += 1
        candidate = f"{name}-{number}"
    return candidate


def _plain(name: str, noun: str) -> str:
    """The nearest name that the registry accepts."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    plain = re.sub(r"[^A-Za-z0-9]+", lambda gap: "_" if gap[0] == "_" else "-", letters).strip("-_")
    plain = (plain if plain[:1].isalpha() else f"{noun}-{plain}")[:40].rstrip("-_")
    return name if plain == name else plain.lower()
