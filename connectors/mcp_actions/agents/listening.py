"""uvicorn on the loop of this process, for a block of code."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

import uvicorn
from starlette.types import ASGIApp

from mcp_actions import loop

if TYPE_CHECKING:
    from mcp_actions.agents.gateway.http import GatewayApp

STOP_GRACE = 2  # seconds for responses to end, once their work has been cancelled


@contextmanager
def answering(
    app: ASGIApp, listener: socket.socket, gateway: GatewayApp | None
) -> Iterator[Future[None]]:
    """Serve `app`, and keep the `gateway` inside it running. The future ends when serving does."""
    stop = asyncio.Event()
    job = loop.Job(_serve(app, listener, gateway, stop))
    try:
        yield job.future
    finally:
        loop.get().call_soon_threadsafe(stop.set)
        job.future.result()


async def _serve(
    app: ASGIApp, listener: socket.socket, gateway: GatewayApp | None, stop: asyncio.Event
) -> None:
    config = uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,  # the process may be somebody else's, with its logging and terminal
        access_log=False,  # addresses hold sign-in codes
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=3600,  # closing an idle connection can race with the agent's next call
        timeout_graceful_shutdown=STOP_GRACE,
    )
    server = uvicorn.Server(config)
    async with gateway.running() if gateway else nullcontext():
        served = asyncio.create_task(server.serve([listener]))
        served.add_done_callback(lambda _: stop.set())
        await stop.wait()
        server.should_exit = True
        if gateway:
            gateway.end_streams()
        await served
