"""A server's `concurrency` and `rate` across workers, as Prefect global limits."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import lru_cache

from prefect.client.orchestration import get_client
from prefect.concurrency.asyncio import concurrency, rate_limit
from prefect.exceptions import ObjectAlreadyExists

from mcp_actions.registry.server import Server


@asynccontextmanager
async def within_shared_limits(server: Server) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        if server.concurrency:
            name = f"mcp-actions-{server.name}-concurrency"
            await asyncio.to_thread(_provide, name, server.concurrency, None)
            await stack.enter_async_context(concurrency(name, strict=True))
        if server.calls_per_second:
            name = f"mcp-actions-{server.name}-rate"
            await asyncio.to_thread(_provide, name, 1, server.calls_per_second)
            await rate_limit(name, strict=True)
        yield


@lru_cache(maxsize=256)
def _provide(name: str, limit: int, decay: float | None) -> None:
    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        client.upsert_global_concurrency_limit_by_name(name, limit, decay)
