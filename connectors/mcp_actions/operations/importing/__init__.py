"""Taking over the servers of another MCP client. Nothing is run, contacted or overwritten."""

from mcp_actions.operations.importing.saving import Imported, Report, import_file, import_text

__all__ = ["Imported", "Report", "import_file", "import_text"]
