"""`login` and `logout`."""

import sys

from mcp_actions.caller import PERSON
from mcp_actions.cli import console
from mcp_actions.cli.names import ServerName
from mcp_actions.cli.options import Flag


def login(name: ServerName, /, *, paste: Flag = False, no_sync: Flag = False) -> int | None:
    """Sign in to a server, for every flow and agent, and then sync its catalog.

    With no browser on this machine, it prints a link to open anywhere.

    ```
    mcp-actions login linear
    ```

    Parameters
    ----------
    paste
        Open no browser: print the link, and read the redirected URL or the code from stdin.
    no_sync
        Leave the catalog as it is, as on a worker.
    """
    from mcp_actions.cli.catalog import sync
    from mcp_actions.operations import sign_in

    ws = console.workspace()
    signed_in = sign_in.login(ws, PERSON, name, ask=_ask, on_browser=None if paste else _announce)
    console.say(f"{name}: {signed_in.text}.")
    if signed_in.warning:
        console.note(signed_in.warning)
    return None if no_sync or not ws.registry.server(name).enabled else sync(name)


def logout(name: ServerName, /) -> None:
    """Revoke a server's sign-in and forget it, for every process that shares the database.

    ```
    mcp-actions logout linear
    ```
    """
    from mcp_actions.operations import sign_in

    console.say(sign_in.logout(console.workspace(), PERSON, name).text)


def _announce(link: str) -> None:
    console.note("Opening your browser. If nothing appears, open this link on this machine:")
    console.say(link)
    console.note("Waiting for you to sign in.")


def _ask(link: str) -> str:
    console.note("Open this link in a browser on any machine, and sign in:")
    console.say(link)
    console.note("You will land on a page that may not load. Paste its address, or just the code:")
    if sys.stdin.isatty() and sys.platform != "win32":
        import readline  # noqa: F401 - without it, a terminal cuts a long line off

    try:
        return input()
    except (EOFError, UnicodeDecodeError):
        return ""
