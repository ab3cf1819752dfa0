"""One request from a browser, and the ways to answer it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse

from mcp_actions.caller import Caller
from mcp_actions.errors import ActionError, SetupError
from mcp_actions.operations import inbox
from mcp_actions.web import failures, rendering
from mcp_actions.web.browsers import Browser, Note, Tone
from mcp_actions.web.forms import held
from mcp_actions.web.forms.fields import Fields
from mcp_actions.workspace import Workspace

T = TypeVar("T")

PAGE_SIZE = 25


@dataclass(frozen=True)
class Mistake:
    field: str | None
    text: str


@dataclass(frozen=True)
class Visit:
    ws: Workspace
    caller: Caller
    browser: Browser
    fields: Fields
    """The posted form, or else the query."""
    request: Request

    def tell(self, tone: Tone, text: str) -> None:
        """Put a note on the next page."""
        self.browser.notes.append(Note(tone, text))

    def go(self, address: str, done: str = "") -> Response:
        if done:
            self.tell("good", done)
        return RedirectResponse(address, 303)

    def go_back(self, otherwise: str, done: str = "") -> Response:
        """To the page that the button was on, with its search and its page number."""
        return self.go(failures.previous_page(self.request) or otherwise, done)

    def page(self, template: str, section: str, status: int = 200, **values: Any) -> Response:
        notes: list[Note] = []
        if "x-background" not in self.request.headers:  # nobody reads what the script fetches
            notes, self.browser.notes = self.browser.notes, []
        frame = {
            "fields": self.fields,
            "notes": notes,
            "section": section,
            "waiting": self.waiting(),
            "workspace": self.ws.root.name,
        }
        return rendering.page(template, frame | values, status)

    def waiting(self) -> int:
        try:
            return inbox.count(self.ws, self.caller)
        except SetupError:  # without the database, the page that says why must still open
            return 0

    def groups(self) -> dict[str, Any]:
        """The personas and projects that a form offers."""
        registry = self.ws.registry
        return {"personas": list(registry.personas), "projects": list(registry.projects)}

    def paged(self, items: Sequence[T], size: int = PAGE_SIZE) -> "Page[T]":
        """The part of `items` that the address asks for."""
        number = min(self.fields.number("page") or 1, max(1, ceil(len(items) / size)))
        return Page(items[(number - 1) * size : number * size], number, len(items), size)


@dataclass(frozen=True)
class Page(Generic[T]):
    items: Sequence[T]
    number: int
    total: int
    size: int = PAGE_SIZE

    @property
    def pages(self) -> int:
        return ceil(self.total / self.size)

    @property
    def first(self) -> int:
        return (self.number - 1) * self.size + 1

    @property
    def last(self) -> int:
        return min(self.number * self.size, self.total)


def beside(
    error: ActionError, fields: Collection[str], otherwise: str | None = None
) -> dict[str, Any]:
    """What `Visit.page` needs to show an error beside the one of `fields` that it is about."""
    path = f"{getattr(error, 'field', None)}."
    found = next((name for name in fields if path.startswith(f"{name}.")), otherwise)
    text = failures.words(error)
    if found:  # beside its field, a message need not begin with the field's path
        text = re.sub(rf"^(registry\.toml: )?(\S+\.)?{re.escape(found)} ", "This ", text)
    return {"mistake": Mistake(found, text), "status": failures.status_of(error)}


async def _visit(request: Request) -> Visit:
    state = request.state
    browser = state.browser or Browser()  # a bearer token has none to come back to
    if request.method == "POST":
        fields = Fields(held.restored((await request.form()).multi_items(), browser))
    else:
        fields = Fields(request.query_params.multi_items())
    return Visit(request.app.state.ws, state.caller, browser, fields, request)


Visiting = Annotated[Visit, Depends(_visit)]
