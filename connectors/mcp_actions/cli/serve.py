"""`serve`."""

from typing import Annotated

from cyclopts import Parameter, validators

from mcp_actions.cli import console
from mcp_actions.cli.options import Flag, Repeated


def serve(
    *,
    host: str = "127.0.0.1",
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 8080,
    mcp_http: Flag = False,
    search: Flag = False,
    allow_host: Repeated = (),
) -> None:
    """Serve the dashboard and the REST API, and print a link that signs one browser in.

    ```
    mcp-actions serve --mcp-http
    ```

    Parameters
    ----------
    host
        The address to listen on. Beyond loopback, put a TLS proxy in front.
    port
        0 takes a free one.
    mcp_http
        Also serve the agents' tools at /mcp, to callers with a token.
    search
        At /mcp, list only `search_tools` and `execute_tool`. For large catalogs.
    allow_host
        A name under which this server is reached, such as the proxy's. Can be repeated.
    """
    from mcp_actions.agents.gateway.garbage import collect_rarely
    from mcp_actions.web.server import serving

    ws = console.workspace()
    with serving(ws, host, port, mcp_http=mcp_http, search=search, hosts=allow_host) as running:
        collect_rarely()
        console.note(f"Serving {ws.root} at {running.url}")
        if mcp_http:
            console.note(
                f"MCP is at {running.url}/mcp, for tokens from `mcp-actions token create`."
            )
        if not running.loopback:
            console.note("This is plain HTTP: without a TLS proxy, the network can read tokens.")
        console.note("Open this link to sign in. It works once. Ctrl-C stops the server.")
        console.say(running.link)
        console.note()  # also flushes the link, for whoever reads it from a pipe
        running.ended.result()
