"""Shell completion."""

from typing import Literal

from mcp_actions.cli.app import build
from mcp_actions.cli.console import say
from mcp_actions.cli.options import Flag


def completion(shell: Literal["bash", "zsh", "fish"], /, *, install: Flag = False) -> None:
    """Print or install a script that completes commands, options, servers and tools.

    ```
    mcp-actions completion bash --install
    ```

    Parameters
    ----------
    install
        Save it where the shell looks, and for bash or zsh add a line to `.bashrc` or `.zshrc`.
    """
    app = build(overview=True)
    if install:
        say(f"Wrote {app.install_completion(shell=shell)}. It works in each new shell.")
    else:
        print(app.generate_completion(shell=shell))
