"""Arguments that name a server or a tool, which the shell completes from the workspace."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from mcp_actions.cli.console import open_workspace

if TYPE_CHECKING:
    from cyclopts.completion import CompletionContext


def _servers(_: "CompletionContext") -> list[str]:
    return list(open_workspace().registry.servers)


def _tools(typed: "CompletionContext") -> list[str]:
    ws = open_workspace()
    pinned = ws.listings.pinned(ws.registry.server(typed["name"].raw or "").name)
    return list(pinned.listing.tools) if pinned else []


ServerName = Annotated[str, Parameter(help="The server.", completer=_servers)]
ServerOption = Annotated[str | None, Parameter(metavar="NAME", completer=_servers)]
ToolName = Annotated[str, Parameter(help="The tool, as the server spells it.", completer=_tools)]
"""For a command whose server is its parameter `name`."""
