"""Finding an action, and trying it."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

from fastapi import APIRouter, Response

from mcp_actions.calls.results import content_of
from mcp_actions.credentials.masking import masked
from mcp_actions.errors import ActionError, ApprovalNeeded, InvalidSettings
from mcp_actions.files import Json
from mcp_actions.operations import catalog_search, tools
from mcp_actions.operations.catalog_search import Described
from mcp_actions.web import failures
from mcp_actions.web.forms import arguments
from mcp_actions.web.forms.fields import Fields
from mcp_actions.web.pages.visit import PAGE_SIZE, Page, Visit, Visiting, beside
from mcp_actions.web.rendering import link

router = APIRouter(prefix="/catalog")


@dataclass(frozen=True)
class Trial:
    action: Described
    fields: Fields
    arguments: Json


@router.get("")
def search(visit: Visiting) -> Response:
    fields = visit.fields
    number = fields.number("page") or 1
    hits = catalog_search.search(
        visit.ws,
        visit.caller,
        fields["q"],
        server=fields["server"] or None,
        limit=PAGE_SIZE,
        offset=(number - 1) * PAGE_SIZE,
    )
    page = Page(hits.items, number, hits.total)
    return visit.page(
        "catalog.html", "catalog", page=page, servers=sorted(visit.ws.registry.servers)
    )


@router.get("/action")
def show_action(visit: Visiting, server: str, tool: str) -> Response:
    action = catalog_search.describe(visit.ws, visit.caller, server, tool)
    return _show(visit, action, **visit.browser.take(visit.fields["tried"]) or {})


@router.post("/action")
def try_action(visit: Visiting, server: str, tool: str) -> Response:
    action = catalog_search.describe(visit.ws, visit.caller, server, tool)
    try:
        given = arguments.read(visit.fields, arguments.parameters(action.input_schema))
    except InvalidSettings as error:
        return _show(visit, action, **beside(error, [error.field or ""]))
    trial = Trial(action, visit.fields, given)
    return _run(visit, trial, approved=False) if action.read_only else _ask_first(visit, trial)


@router.post("/action/confirm")
def confirm(visit: Visiting) -> Response:
    """A confirmation is spent once, so that a double click or a reload writes nothing twice."""
    trial = visit.browser.take(visit.fields["trial"])
    if not isinstance(trial, Trial):
        visit.tell("warn", "That confirmation was already used, so nothing more was sent.")
        return visit.go_back("/catalog")
    return _run(visit, trial, approved=True)


def _ask_first(visit: Visit, trial: Trial) -> Response:
    return _then_show(visit, trial, asking=visit.browser.keep(trial), arguments=trial.arguments)


def _run(visit: Visit, trial: Trial, *, approved: bool) -> Response:
    server, tool, started = trial.action.server, trial.action.tool, perf_counter()
    try:
        called = tools.call(
            visit.ws, visit.caller, server, tool, trial.arguments, approved=approved
        )
    except ApprovalNeeded:
        return _ask_first(visit, trial)
    except ActionError as error:
        return _then_show(visit, trial, failure=failures.words(error))
    raw = masked(called.raw)
    result = {
        "failed": called.failed,
        "seconds": perf_counter() - started,
        "content": content_of(raw),
        "structured": raw.get("structuredContent"),
    }
    return _then_show(visit, trial, result=result)


def _then_show(visit: Visit, trial: Trial, **outcome: Any) -> Response:
    tried = visit.browser.keep({"fields": trial.fields, **outcome})
    action = trial.action
    return visit.go(link("/catalog/action", server=action.server, tool=action.tool, tried=tried))


def _show(visit: Visit, action: Described, **values: Any) -> Response:
    parameters = arguments.parameters(action.input_schema)
    return visit.page("action.html", "catalog", action=action, parameters=parameters, **values)
