"""Adding, editing and importing servers."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Response

from mcp_actions.errors import InvalidSettings, NameInUse, SetupError
from mcp_actions.files import Json
from mcp_actions.operations import importing, secrets, servers
from mcp_actions.web.forms import changes
from mcp_actions.web.forms.held import Held
from mcp_actions.web.forms.server import ServerForm
from mcp_actions.web.pages.servers import sync_and_tell
from mcp_actions.web.pages.visit import Visit, Visiting, beside

router = APIRouter()

_FIELDS = (
    *("name", "command", "args", "env", "cwd", "url", "headers", "timeout"),
    *("oauth.client_id", "oauth.client_secret", "oauth.scopes", "workflows.default", "default"),
    *("audiences", "only_personas", "only_projects", "off_in"),
)


@router.get("/add")
def add_form(visit: Visiting) -> Response:
    return _show(visit, ServerForm.of("", {}))


@router.post("/add")
def add_server(visit: Visiting) -> Response:
    form = ServerForm.posted(visit.fields, visit.browser)
    return _save(
        visit, form, lambda: servers.add(visit.ws, visit.caller, form.name, form.settings())
    )


@router.get("/servers/{name}/edit")
def edit_form(visit: Visiting, name: str) -> Response:
    form = ServerForm.of(name, servers.show(visit.ws, visit.caller, name).settings)
    return _show(visit, form, opened=form.settings(), seen=form.settings())


@router.post("/servers/{name}/edit")
def edit_server(visit: Visiting, name: str) -> Response:
    """Only what was changed in the form is saved, so other edits made meanwhile stay."""
    form = ServerForm.posted(visit.fields, visit.browser)
    form.name = name
    opened, seen = visit.fields.json("opened"), visit.fields.json("seen")

    def now() -> Json:
        return ServerForm.of(name, servers.show(visit.ws, visit.caller, name).settings).settings()

    def edit() -> servers.Saved:
        ours = changes.between(opened, form.settings())
        with visit.ws.registry_file.provided(lambda: changes.refuse_overwriting(ours, seen, now())):
            return servers.edit(visit.ws, visit.caller, name, ours)

    return _save(visit, form, edit, opened=opened, seen=seen)


@router.get("/import")
def import_form(visit: Visiting) -> Response:
    return visit.page("import.html", "servers")


@router.post("/import")
def import_servers(visit: Visiting) -> Response:
    fields = visit.fields
    try:
        report = importing.import_text(
            visit.ws, visit.caller, fields["text"], agents=bool(fields["agents"])
        )
    except InvalidSettings as error:
        held = Held(visit.browser)
        text = held.hide_in_file(fields.exact("text"))
        mistake = beside(error, [], "text")
        return visit.page("import.html", "servers", text=text, held=held, **mistake)
    outcomes = {"added": "Added {}.", "exists": "{} is here already.", "skipped": "Skipped {}."}
    for server in report.servers:
        clean = server.outcome == "added" and not server.notes
        lines = [outcomes[server.outcome].format(server.name), *server.notes]
        visit.tell("good" if clean else "warn", "\n".join(lines))
    visit.tell(
        "info", "\n".join([*report.notes, "Nothing has run yet. Look over each, then Sync."])
    )
    return visit.go("/servers")


def _save(
    visit: Visit, form: ServerForm, write: Callable[[], servers.Saved], **values: Any
) -> Response:
    ws, caller = visit.ws, visit.caller
    taken = {secret.name for secret in secrets.list_secrets(ws, caller)}
    typed = form.name_secrets(taken)
    try:
        if typed:
            ws.vault.ensure()  # a key that is out of reach must stop this before anything is saved
        saved = write()
    except SetupError as error:
        held = form.hold_back_secrets(visit.browser, taken)
        mistake = beside(error, _FIELDS, "name" if isinstance(error, NameInUse) else None)
        return _show(visit, form, held=held, **values, **mistake)
    for name, value in typed.items():
        secrets.set_secret(ws, caller, name, value)
    for pasted in saved.pasted:
        visit.tell("warn", pasted.warning)
    visit.tell("good", f"Saved {form.name}.")
    if saved.needs_sync:
        sync_and_tell(visit, form.name)
    return visit.go(f"/servers/{form.name}")


def _show(visit: Visit, form: ServerForm, **values: Any) -> Response:
    return visit.page("server_form.html", "servers", form=form, **visit.groups(), **values)
