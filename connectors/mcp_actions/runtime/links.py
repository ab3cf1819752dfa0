"""Addresses in Prefect's UI."""

from uuid import UUID

from prefect.settings import get_current_settings

LOCAL_UI = "http://127.0.0.1:4200"  # where `prefect server start` shows the embedded server's runs


def flow_run_page(id: UUID) -> str:
    return f"{(get_current_settings().ui_url or LOCAL_UI).rstrip('/')}/runs/flow-run/{id}"
