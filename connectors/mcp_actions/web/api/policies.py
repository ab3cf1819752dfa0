"""Modes, projects and personas."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body
from pydantic import BeforeValidator, Field

from mcp_actions.caller import Caller
from mcp_actions.files import Json
from mcp_actions.operations import modes, personas, projects
from mcp_actions.registry.base import Text, parse
from mcp_actions.registry.records import Persona, Policy
from mcp_actions.web.access import Who, Ws
from mcp_actions.web.api.bodies import Strict, described_by
from mcp_actions.workspace import Workspace

router = APIRouter(prefix="/api", tags=["Policies"])

PolicyBody = Annotated[Json, described_by(Policy), Body()]
PersonaBody = Annotated[Json, described_by(Persona), Body()]
InnerPolicy = Annotated[Policy, BeforeValidator(partial(parse, Policy))]


class ToolPolicies(Strict):
    """The global policy and each context's. Null is one that is not set."""

    everywhere: Annotated[InnerPolicy | None, Field(alias="global")] = None
    session: InnerPolicy | None = None
    chat: InnerPolicy | None = None
    http: InnerPolicy | None = None


@dataclass(frozen=True)
class ProjectPolicy:
    mode: str | None
    allowed: tuple[str, ...]
    denied: tuple[str, ...]
    inherited: bool
    """The project has none of its own, and this is the global one."""


class NewProject(Strict):
    name: Text
    path: Text


@router.get("/config/tool-policies")
def read_tool_policies(ws: Ws, caller: Who) -> ToolPolicies:
    return ToolPolicies.model_validate(
        {
            mode.context or "global": {key: getattr(mode, key) for key in Policy.model_fields}
            for mode in modes.list_modes(ws, caller)
            if mode.mode and not mode.project
        }
    )


@router.put("/config/tool-policies")
def update_tool_policies(ws: Ws, caller: Who, given: ToolPolicies) -> ToolPolicies:
    """Replace each given policy whole; null unsets one. The others stay."""
    wanted: dict[Any, Policy] = {
        None if name == "everywhere" else name: getattr(given, name) or Policy()
        for name in sorted(given.model_fields_set)
    }
    modes.set_modes(ws, caller, wanted)
    return read_tool_policies(ws, caller)


@router.get("/projects")
def list_projects(ws: Ws, caller: Who) -> list[projects.ProjectView]:
    return projects.list_projects(ws, caller)


@router.post("/projects", status_code=201)
def create_project(ws: Ws, caller: Who, project: NewProject) -> projects.ProjectView:
    return projects.add(ws, caller, project.name, project.path)


@router.delete("/projects/{id}", status_code=204)
def delete_project(ws: Ws, caller: Who, id: str) -> None:
    projects.remove(ws, caller, id)


@router.get("/projects/{id}/tool-policy")
def read_project_policy(ws: Ws, caller: Who, id: str) -> ProjectPolicy:
    """The project's own policy, or else the global one. A project's id is its name."""
    own = modes.get_mode(ws, caller, project=id)
    found = own if own.mode else modes.get_mode(ws, caller)
    return ProjectPolicy(found.mode, found.allowed, found.denied, inherited=found is not own)


@router.put("/projects/{id}/tool-policy")
def update_project_policy(ws: Ws, caller: Who, id: str, policy: PolicyBody) -> ProjectPolicy:
    policy.pop("inherited", None)  # so that what GET answers can be sent back
    _set(ws, caller, parse(Policy, policy), project=id)
    return read_project_policy(ws, caller, id)


@router.delete("/projects/{id}/tool-policy", status_code=204)
def delete_project_policy(ws: Ws, caller: Who, id: str) -> None:
    """Let the project inherit again."""
    _set(ws, caller, None, project=id)


@router.get("/personas")
def list_personas(ws: Ws, caller: Who) -> list[personas.PersonaView]:
    return personas.list_personas(ws, caller)


@router.put("/personas/{name}")
def save_persona(ws: Ws, caller: Who, name: str, persona: PersonaBody) -> personas.PersonaView:
    return personas.add(ws, caller, name, parse(Persona, persona).tools, replace=True, force=True)


@router.delete("/personas/{name}", status_code=204)
def delete_persona(ws: Ws, caller: Who, name: str) -> None:
    personas.remove(ws, caller, name)


def _set(ws: Workspace, caller: Caller, policy: Policy | None, *, project: str) -> None:
    # Forced: a script may well set its rules before it adds the servers.
    modes.set_mode(ws, caller, **dict(policy or Policy()), project=project, force=True)
