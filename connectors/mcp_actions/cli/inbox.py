"""`inbox [approve|deny|resolve ID]`."""

from __future__ import annotations

import textwrap
from json import dumps
from typing import TYPE_CHECKING

from mcp_actions.caller import PERSON
from mcp_actions.cli.console import UsageError, note, say, show_json, workspace
from mcp_actions.cli.options import AsJson, Flag, Limit, subcommands
from mcp_actions.cli.times import local_time

if TYPE_CHECKING:
    from mcp_actions.operations.inbox import InboxItem

app = subcommands("inbox")


@app.default
def show(
    *,
    limit: Limit = 100,
    json: AsJson = False,
) -> None:
    """List what needs a person: approvals, unknown outcomes, sign-ins and changed servers.

    Parameters
    ----------
    limit
        How many of the oldest items to show.
    """
    from mcp_actions.operations import inbox

    ws = workspace()
    items = inbox.list_items(ws, PERSON, limit=limit)
    if json:
        show_json(items)
    elif items:
        say("\n\n".join(map(_text, items)))
    else:
        note("Nothing needs you.")
    if len(items) == limit and (more := inbox.count(ws, PERSON) - limit) > 0:
        note(f"\n{more} more. Raise --limit to see them.")


@app.command
def approve(id: str, /) -> None:
    """Let one call through, once, with the arguments that `inbox` shows."""
    from mcp_actions.operations import inbox

    item = inbox.approve(workspace(), PERSON, id)
    say(f"Approved {item.server}.{item.tool}, once, with {_arguments(item)}")


@app.command
def deny(id: str, /) -> None:
    """Refuse one call."""
    from mcp_actions.operations import inbox

    item = inbox.deny(workspace(), PERSON, id)
    say(f"Denied {item.server}.{item.tool}.")


@app.command
def resolve(id: str, /, *, happened: Flag = False, send_again: Flag = False) -> None:
    """Say what became of a write that was never answered, or dismiss a notice.

    ```
    mcp-actions inbox resolve 3f9a1c07be42 --happened
    ```

    Parameters
    ----------
    id
        The item, as `inbox` shows it.
    happened
        The write took effect. A retry of the run goes past it.
    send_again
        It did not. A retry of the run sends it.
    """
    from mcp_actions.operations import inbox

    if happened and send_again:
        raise UsageError("Give --happened or --send-again, not both.")
    answered = happened or send_again
    item = inbox.resolve(workspace(), PERSON, id, happened=happened if answered else None)
    if answered:
        consequence = "go past" if happened else "send"
        say(f"Resolved. A retry of the run will {consequence} this {item.server}.{item.tool}.")
    else:
        say(f"Dismissed: {item.title}")


def _text(item: InboxItem) -> str:
    lines = [f"Since {local_time(item.created_at)}", item.detail]
    if item.arguments is not None:
        lines.append(f"Arguments: {_arguments(item)}")
    body = "\n".join(line for line in [*lines, item.next_step] if line)
    # Only an item's own first line starts at the margin, so no outside text can pose as one.
    return f"{item.id}  {' '.join(item.title.split())}\n{textwrap.indent(body, '    ')}"


def _arguments(item: InboxItem) -> str:
    """As JSON, with what a terminal would not show spelled out."""
    text = dumps(item.arguments, indent=2, ensure_ascii=False)
    return "".join(c if c.isprintable() or c == "\n" else dumps(c)[1:-1] for c in text)
