"""The scheduled refresh, reported through Prefect."""

from collections.abc import Sequence
from pathlib import Path

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from mcp_actions.caller import Caller
from mcp_actions.errors import ServerUnavailable
from mcp_actions.maintenance.report import event_payload, markdown, outcome
from mcp_actions.operations import catalog, inbox
from mcp_actions.runtime import preflight
from mcp_actions.runtime.workspaces import workspace_at

ARTIFACT_KEY = "mcp-actions-refresh"
_REFRESHER = Caller(kind="flow", name="refresh-listings", admin=True)


def refresh_workspace(root: Path, servers: Sequence[str] = ()) -> dict[str, str]:
    """Refresh these servers, or all enabled ones, from within a flow run.

    Returns what became of each: "unchanged", "applied", "held" or "failed". The run fails only if
    the worker lacks the store or key, or if no server at all could be refreshed.
    """
    workspace, logger = workspace_at(root.resolve()), get_run_logger()
    preflight(workspace)
    inbox.report_overdue_writes(workspace)  # notifies of them, though nobody opens the inbox

    def announce(result: catalog.Synced) -> None:
        verdict = outcome(result)
        log = logger.warning if verdict in ("held", "failed") else logger.info
        log("%s: %s", result.server, result.error or verdict)
        if verdict != "unchanged":
            emit_event(
                f"mcp-actions.listing.{verdict}",
                resource={
                    "prefect.resource.id": f"mcp-actions.server.{result.server}",
                    "mcp-actions.server": result.server,
                },
                payload=event_payload(result),
            )

    results = catalog.refresh(workspace, _REFRESHER, servers, announce)
    create_markdown_artifact(
        markdown(results), key=ARTIFACT_KEY, description="What the MCP servers list now."
    )
    if results and all(result.error for result in results):
        raise ServerUnavailable(f"No server could be refreshed. {results[0].error}")
    return {result.server: outcome(result) for result in results}
