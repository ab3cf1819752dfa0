"""Modes, personas and projects, and what they add up to for one agent."""

from collections import Counter
from typing import Any

from fastapi import APIRouter, Response

from mcp_actions.caller import Caller, Context
from mcp_actions.errors import SetupError
from mcp_actions.files import Json
from mcp_actions.operations import exposure, modes, personas, projects
from mcp_actions.registry.server import BUILT_IN
from mcp_actions.web.forms import changes
from mcp_actions.web.forms.agent import agent_of
from mcp_actions.web.forms.fields import Fields, lines
from mcp_actions.web.pages.visit import Visit, Visiting, beside

router = APIRouter(prefix="/policies")


@router.get("")
def list_policies(visit: Visiting) -> Response:
    ws, caller = visit.ws, visit.caller
    return visit.page(
        "policies.html",
        "policies",
        modes=modes.list_modes(ws, caller),
        personas=personas.list_personas(ws, caller),
        projects=projects.list_projects(ws, caller),
    )


@router.get("/preview")
def preview(visit: Visiting) -> Response:
    registry = visit.ws.registry
    who = agent_of(visit.fields, "session")
    values = visit.groups()
    if name := visit.fields["server"]:
        values["exposed"] = exposed = exposure.expose(visit.ws, Caller(**who), name)
        values["page"] = visit.paged(list(exposed.decisions.items()))
    else:
        values["page"] = page = visit.paged([*sorted(registry.servers), BUILT_IN], size=8)
        exposures = [exposure.expose(visit.ws, Caller(**who), name) for name in page.items]
        values["rows"] = [(e, Counter(d.rule for d in e.decisions.values())) for e in exposures]
    return visit.page("preview.html", "policies", who=who, **values)


@router.get("/mode")
def mode_form(
    visit: Visiting, context: Context | None = None, project: str | None = None
) -> Response:
    now = _mode(visit, context, project)
    return _form(visit, "mode", now, fields=_filled(now), place=project or context)


@router.post("/mode")
def save_mode(
    visit: Visiting, context: Context | None = None, project: str | None = None
) -> Response:
    fields = visit.fields
    mode = fields["mode"] or None
    lists = {key: lines(fields[key]) if mode else [] for key in ("allowed", "denied")}
    seen = fields.json("seen")

    def unchanged() -> None:
        changes.refuse_overwriting({"mode": mode, **lists}, seen, _mode(visit, context, project))

    try:
        with visit.ws.registry_file.provided(unchanged):
            modes.set_mode(
                visit.ws,
                visit.caller,
                mode,
                allowed=lists["allowed"],
                denied=lists["denied"],
                context=context,
                project=project,
                force=bool(fields["force"]),
            )
    except SetupError as error:
        return _form(visit, "mode", seen, place=project or context, **beside(error, seen))
    return visit.go("/policies", "Saved. Running gateways follow within a second.")


@router.get("/persona")
def persona_form(visit: Visiting, name: str = "") -> Response:
    now = _persona(visit, name)
    return _form(visit, "persona", now, fields=_filled(now), name=name)


@router.post("/persona")
def save_persona(visit: Visiting, name: str = "") -> Response:
    fields = visit.fields
    tools, seen = lines(fields["tools"]), fields.json("seen")

    def unchanged() -> None:
        changes.refuse_overwriting({"tools": tools}, seen, _persona(visit, name))

    try:
        with visit.ws.registry_file.provided(unchanged):
            saved = personas.add(
                visit.ws,
                visit.caller,
                name or fields["name"],
                tools,
                replace=bool(name),
                force=bool(fields["force"]),
            )
    except SetupError as error:
        return _form(visit, "persona", seen, name=name, **beside(error, ["tools"], "name"))
    return visit.go("/policies", f"Saved the persona {saved.name}.")


@router.post("/personas/{name}/remove")
def remove_persona(visit: Visiting, name: str) -> Response:
    personas.remove(visit.ws, visit.caller, name)
    return visit.go("/policies", f"Removed the persona {name}.")


@router.get("/project")
def project_form(visit: Visiting) -> Response:
    return _form(visit, "project", {})


@router.post("/project")
def add_project(visit: Visiting) -> Response:
    try:
        added = projects.add(visit.ws, visit.caller, visit.fields["name"], visit.fields["path"])
    except SetupError as error:
        return _form(visit, "project", {}, **beside(error, ["path"], "name"))
    return visit.go("/policies", f"Added the project {added.name}.")


@router.post("/projects/{name}/remove")
def remove_project(visit: Visiting, name: str) -> Response:
    projects.remove(visit.ws, visit.caller, name)
    return visit.go("/policies", f"Removed the project {name}.")


def _mode(visit: Visit, context: Context | None, project: str | None) -> Json:
    found = modes.get_mode(visit.ws, visit.caller, context=context, project=project)
    return {"mode": found.mode, "allowed": list(found.allowed), "denied": list(found.denied)}


def _persona(visit: Visit, name: str) -> Json:
    return {"tools": list(visit.ws.registry.persona(name).tools) if name else []}


def _filled(settings: Json) -> Fields:
    return Fields(
        (key, "\n".join(value) if isinstance(value, list) else value or "")
        for key, value in settings.items()
    )


def _form(visit: Visit, noun: str, seen: Json, **values: Any) -> Response:
    return visit.page(f"{noun}_form.html", "policies", seen=seen, **values)
