"""The command that the demo servers' registry entries start."""

from importlib import import_module
from typing import Literal


def demo(server: Literal["tracker", "notes"], /) -> None:
    """Run a demo MCP server on stdio: an issue tracker, or a message board.

    Their data is `demo.sqlite3` in the home folder. Delete that file to start over.

    ```
    mcp-actions add notes -- mcp-actions demo notes
    ```
    """
    import_module(f"mcp_actions.demo.{server}").server.run()
