"""What each built-in tool does: an operation, and the shaping of its answer."""

import asyncio
import inspect
import json
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from mcp_actions.agents.gateway.refresher import AT_ONCE, list_now
from mcp_actions.agents.launch.exports import export
from mcp_actions.caller import Caller
from mcp_actions.calls.records import Call
from mcp_actions.errors import ActionError, Blocked
from mcp_actions.files import Json
from mcp_actions.operations import (
    exposure,
    project_files,
    project_setup,
    projects,
    servers,
    settings,
    skills,
)
from mcp_actions.policy.built_in import CHANGING
from mcp_actions.registry.server import BUILT_IN, Server
from mcp_actions.workspace import Workspace


async def run(ws: Workspace, call: Call) -> Json:
    """Run a call that the rules, or a person, have let through."""
    caller = replace(call.caller, admin=call.tool in CHANGING)
    work = _WORK[call.tool]
    if inspect.iscoroutinefunction(work):
        answer = await work(ws, caller, **call.arguments)
    else:
        answer = await asyncio.to_thread(work, ws, caller, **call.arguments)
    plain: Json = json.loads(json.dumps(answer, default=asdict))  # operations give dataclasses
    return plain


def _list_servers(ws: Workspace, caller: Caller) -> Json:
    return {
        "servers": [
            {"name": each.server, "withheld": each.withheld, "tools": len(each.offered)}
            for each in exposure.expose_all(ws, caller)
            if each.server != BUILT_IN
        ]
    }


async def _test_server(ws: Workspace, caller: Caller, name: str) -> Json:
    server = ws.registry.server(name)
    if not server.enabled:
        raise Blocked(f"{name} is disabled, so it was not started.")
    listing = await list_now(ws, server, caller)
    return {
        "tools": list(listing.tools),
        "prompts": [prompt.get("name") for prompt in listing.prompts],
        "resources": len(listing.resources),
    }


def _create_server(ws: Workspace, caller: Caller, name: str, **given: Any) -> Json:
    return _saved(servers.add(ws, caller, name, given))


def _update_server(ws: Workspace, caller: Caller, name: str, **given: Any) -> Json:
    return _saved(servers.edit(ws, caller, name, given))


def _saved(saved: servers.Saved) -> Json:
    name = saved.server.name
    return {
        "server": name,
        "availability": saved.server.availability,
        "changed": saved.changed,
        "warnings": [pasted.warning for pasted in saved.pasted],
        "next": f"A person runs `mcp-actions sync {name}`." if saved.needs_sync else None,
    }


def _delete_server(ws: Workspace, caller: Caller, name: str) -> Json:
    servers.remove(ws, caller, name)
    return {"removed": name}


def _delete_skill(ws: Workspace, caller: Caller, name: str) -> Json:
    skills.remove(ws, caller, name)
    return {"removed": name}


async def _sync_all(ws: Workspace, caller: Caller) -> Json:
    """Nothing is pinned here: that would lift the Ask that every new tool gets."""
    slots = asyncio.Semaphore(AT_ONCE)

    async def listed(server: Server) -> Json:
        try:
            async with slots:
                listing = await list_now(ws, server, caller)
        except ActionError as error:
            return {"name": server.name, "error": str(error)}
        return {"name": server.name, "tools": len(listing.tools)}

    enabled = [server for server in ws.registry.servers.values() if server.enabled]
    return {
        "servers": await asyncio.gather(*map(listed, enabled)),
        "projects": await asyncio.to_thread(_set_up_projects, ws, caller),
    }


def _set_up_projects(ws: Workspace, caller: Caller) -> list[project_setup.Installed]:
    reports = []
    for name in [caller.project] if caller.project else ws.registry.projects:
        # With the caller's persona, or its next session would be rid of it.
        agent = Caller(audience=caller.audience, persona=caller.persona, project=name)
        entries = export(ws, agent, "claude").settings["mcpServers"]
        reports.append(project_setup.install(ws, caller, name, entries))
    return reports


_WORK: dict[str, Callable[..., Any]] = {
    "list_servers": _list_servers,
    "explain": exposure.explain,
    "test_server": _test_server,
    "create_server": _create_server,
    "update_server": _update_server,
    "delete_server": _delete_server,
    "list_projects": lambda ws, caller: {"projects": projects.list_projects(ws, caller)},
    "update_settings": lambda ws, caller, **given: settings.update(ws, caller, given),
    "sync_all": _sync_all,
    "list_skills": lambda ws, caller: {"skills": skills.list_skills(ws, caller)},
    "create_skill": skills.create,
    "update_skill": skills.update,
    "delete_skill": _delete_skill,
    "list_project_files": project_files.list_files,
    "read_project_file": project_files.read_file,
    "get_project_memory": project_files.memory,
}
