"""Agreeing on a protocol version. The SDK does it; this adds patience with old servers."""

import asyncio
from contextlib import suppress
from importlib.metadata import version as installed_version
from typing import Any

from mcp import ClientSession, ConnectionClosedError, MCPError
from mcp.client._probe import negotiate_auto
from mcp.shared.dispatcher import Dispatcher
from mcp.types import METHOD_NOT_FOUND, ClientCapabilities, Implementation

from mcp_actions.files import Json
from mcp_actions.upstream.exchange import CURRENT, Exchange, LinkFailure

# A new server that is only slow to start refuses `initialize`, and is then asked again.
PROBE_WAIT = 2.0

# No roots: a file server would take them in place of the folders that the registry gives it.
ANSWERING: Json = {"elicitation": {"form": {}, "url": {}}, "sampling": {}}
"""The capabilities of a caller that can put a server's questions to someone."""


class Handshake(ClientSession):
    """Never entered: the dispatcher runs with our own handlers, on plain dicts."""

    def __init__(self, dispatcher: Dispatcher[Any], capabilities: Json) -> None:
        self.client_info = {
            "name": "mcp-actions",
            "version": installed_version("prefect-mcp-actions"),
        }
        super().__init__(
            dispatcher=dispatcher, client_info=Implementation.model_validate(self.client_info)
        )
        self.probed = False
        self.probe_answered = False
        self._offered = capabilities

    async def agree(self, *, probe: bool) -> str:
        try:
            await (negotiate_auto(self) if probe else self.initialize())
        except ConnectionClosedError:
            raise
        except MCPError:
            if self.probe_answered:
                raise
            with suppress(MCPError):
                self.probed = True
                await self.discover()
            if self.protocol_version is None:
                raise
        return self.protocol_version or ""

    async def send_discover(self, version: str) -> Json:
        patience = None if self.probed else PROBE_WAIT
        self.probed = True
        probe = Exchange(PROBE_WAIT)
        token = CURRENT.set(probe)
        try:
            async with asyncio.timeout(patience):
                answer = await super().send_discover(version)
        except TimeoutError:
            raise MCPError(METHOD_NOT_FOUND, "No answer") from None
        except LinkFailure as failure:
            if failure.status in (401, 429) or not (failure.status or probe.may_have_run):
                raise
            raise MCPError(METHOD_NOT_FOUND, str(failure)) from None
        except MCPError:
            self.probe_answered = True
            raise
        finally:
            CURRENT.reset(token)
        self.probe_answered = True
        return answer

    def _build_capabilities(self, version: str) -> ClientCapabilities:
        return ClientCapabilities.model_validate(self._offered)
