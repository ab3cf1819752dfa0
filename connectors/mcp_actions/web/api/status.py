"""How the server and the workspace are doing."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from mcp_actions.operations.doctor import examine
from mcp_actions.operations.findings import Finding
from mcp_actions.operations.metrics import exposition
from mcp_actions.web.access import Who, Ws

health, metrics, doctor = (APIRouter(tags=["Status"]) for _ in range(3))


@health.get("/healthz", openapi_extra={"security": []})
async def read_health() -> dict[str, str]:
    """That the process answers. It needs no credential, and so says nothing more."""
    return {"status": "ok"}


@metrics.get("/metrics", response_class=PlainTextResponse)
def read_metrics(ws: Ws) -> Response:
    """In the text format of Prometheus, for any token."""
    return Response(exposition(ws), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@doctor.get("/api/doctor")
def read_findings(ws: Ws, caller: Who) -> list[Finding]:
    return examine(ws, caller)
