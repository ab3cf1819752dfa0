"""Keeps the catalog in step with the servers. deployments/prefect.yaml runs it on a schedule."""

from pathlib import Path

from prefect import flow

from mcp_actions.maintenance import refresh_workspace


@flow
def refresh_listings(servers: list[str] | None = None) -> dict[str, str]:
    """List every enabled server, apply what is compatible, and report what is held."""
    return refresh_workspace(Path(__file__).parents[1], servers or ())


if __name__ == "__main__":
    refresh_listings()
