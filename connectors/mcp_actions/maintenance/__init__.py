"""Flows that keep a workspace in order. A workspace's `flows/maintenance.py` runs them."""

from mcp_actions.maintenance.refresh import refresh_workspace

__all__ = ["refresh_workspace"]
