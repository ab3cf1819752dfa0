"""The list of servers, and the page of one."""

from typing import Literal

from fastapi import APIRouter, Response

from mcp_actions.errors import ActionError, SignInRequired
from mcp_actions.operations import catalog, catalog_drift, exposure, policies, servers, tools
from mcp_actions.policy.decisions import deciding_key
from mcp_actions.registry.base import Rule
from mcp_actions.registry.server import Server, Workflows
from mcp_actions.web import failures
from mcp_actions.web.pages.visit import Visit, Visiting
from mcp_actions.web.rendering import counted, link

router = APIRouter()

Party = Literal["agents", "workflows"]


@router.get("/")
def front_page(visit: Visiting) -> Response:
    return visit.go("/servers")


@router.get("/servers")
def list_servers(visit: Visiting) -> Response:
    ws, wanted = visit.ws, visit.fields["q"].lower()
    known = ws.registry.servers
    page = visit.paged([name for name in sorted(known) if wanted in name.lower()], size=15)
    rows = [
        (servers.show(ws, visit.caller, name), ws.listings.seen(known[name])) for name in page.items
    ]
    return visit.page("servers.html", "servers", page=page, rows=rows, total=len(known))


@router.get("/servers/{name}")
def show_server(visit: Visiting, name: str) -> Response:
    ws, wanted = visit.ws, visit.fields["q"].lower()
    server = ws.registry.server(name)
    listing = exposure.current_listing(ws, server)
    listed = listing.tools if listing else {}
    page = visit.paged([listed[tool] for tool in sorted(listed) if wanted in tool.lower()])
    return visit.page(
        "server.html",
        "servers",
        view=servers.show(ws, visit.caller, name),
        server=server,
        seen=ws.listings.seen(server),
        drift=catalog_drift.drift(ws, visit.caller, name),
        tested=visit.browser.take(visit.fields["tested"]),
        total=len(listed),
        page=page,
        pinned=exposure.pinned_tools(ws, name),
        ruling=lambda party, tool: _ruling(server if party == "agents" else server.workflows, tool),
    )


@router.post("/servers/{name}/test")
def test_server(visit: Visiting, name: str) -> Response:
    visit.ws.registry.server(name)
    try:
        found = tools.inspect(visit.ws, visit.caller, name)
    except ActionError as error:
        _tell_failure(visit, name, error.code, error)
        return visit.go(f"/servers/{name}")
    return visit.go(link(f"/servers/{name}", tested=visit.browser.keep(found)))


@router.post("/servers/{name}/sync")
def sync_server(visit: Visiting, name: str) -> Response:
    sync_and_tell(visit, name)
    return visit.go(f"/servers/{name}")


@router.post("/servers/{name}/accept")
def accept_changes(visit: Visiting, name: str) -> Response:
    _tell_synced(
        visit, catalog.accept(visit.ws, visit.caller, name, version=visit.fields["version"])
    )
    return visit.go(f"/servers/{name}")


@router.post("/servers/{name}/enable")
def enable_server(visit: Visiting, name: str) -> Response:
    servers.enable(visit.ws, visit.caller, name)
    return visit.go_back("/servers")


@router.post("/servers/{name}/disable")
def disable_server(visit: Visiting, name: str) -> Response:
    servers.disable(visit.ws, visit.caller, name)
    return visit.go_back("/servers")


@router.post("/servers/{name}/remove")
def remove_server(visit: Visiting, name: str) -> Response:
    for note in servers.remove(visit.ws, visit.caller, name).notes:
        visit.tell("info", note)
    return visit.go("/servers", f"Removed {name}.")


@router.post("/servers/{name}/rules/{party}")
def set_rule(visit: Visiting, name: str, party: Party, tool: str, rule: Rule) -> Response:
    policies.set_rule(visit.ws, visit.caller, name, tool, rule, workflows=party == "workflows")
    return visit.go_back(f"/servers/{name}")


@router.post("/servers/{name}/rules/{party}/default")
def set_default(visit: Visiting, name: str, party: Party, rule: Rule) -> Response:
    policies.set_default(visit.ws, visit.caller, name, rule, workflows=party == "workflows")
    return visit.go_back(f"/servers/{name}")


@router.post("/servers/{name}/rules/{party}/unset")
def unset_rule(visit: Visiting, name: str, party: Party, tool: str) -> Response:
    policies.unset_rule(visit.ws, visit.caller, name, tool, workflows=party == "workflows")
    return visit.go_back(f"/servers/{name}")


@router.post("/servers/{name}/rules/{party}/read-only")
def allow_read_only(visit: Visiting, name: str, party: Party) -> Response:
    done = policies.allow_read_only(visit.ws, visit.caller, name, workflows=party == "workflows")
    left = f" Left as they were: {', '.join(done.left)}." if done.left else ""
    allowed = counted(len(done.allowed), "read-only tool")
    return visit.go_back(f"/servers/{name}", f"Allowed {allowed} for {party}.{left}")


def sync_and_tell(visit: Visit, name: str) -> None:
    [synced] = catalog.sync(visit.ws, visit.caller, [name])
    if synced.error:
        _tell_failure(visit, name, synced.error_code, synced.error)
    else:
        _tell_synced(visit, synced)


def _tell_synced(visit: Visit, synced: catalog.Synced) -> None:
    changed = "" if synced.first else f", {counted(len(synced.changes), 'change')}"
    wrote = " Commit `catalog/` to share it." if synced.written else ""
    visit.tell("good", f"Synced {synced.server}: {counted(synced.tools, 'tool')}{changed}.{wrote}")
    if synced.loosened:
        reasons = (f"{tool}: {why}" for tool, why in synced.loosened.items())
        visit.tell(
            "warn", "\n".join(["These tools have looser types than their schemas:", *reasons])
        )


def _tell_failure(visit: Visit, name: str, code: str | None, error: object) -> None:
    if (
        code == SignInRequired.code
        and servers.show(visit.ws, visit.caller, name).sign_in == "signed_out"
    ):
        visit.tell("info", f"{name} wants a sign-in before it lists its tools. Press Sign in.")
    else:
        visit.tell("bad", failures.words(error))


def _ruling(rules: Server | Workflows, tool: str) -> tuple[Rule, str | None]:
    """A tool's rule, and the key that sets it. `None` is the default."""
    key = deciding_key(rules.tools, tool)
    return rules.default if key is None else rules.tools[key], key
