"""Finding a workspace, and wiring its parts into one object that is passed down."""

from mcp_actions.workspace.finding import default_root, enclosing_root, find_root, set_default_root
from mcp_actions.workspace.wiring import Workspace

__all__ = ["Workspace", "default_root", "enclosing_root", "find_root", "set_default_root"]
