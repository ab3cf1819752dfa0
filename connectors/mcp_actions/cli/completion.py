"""Shell completion."""

from typing import Literal

from mcp_actions.cli.app import build


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a completion script for your shell.

    ```
    mcp-actions completion bash > ~/.local/share/bash-completion/completions/mcp-actions
    mcp-actions completion zsh > "${fpath[1]}/_mcp-actions"
    mcp-actions completion fish > ~/.config/fish/completions/mcp-actions.fish
    ```
    """
    print(build(overview=True).generate_completion(shell=shell))
