"""What each method does, the same in both eras and on both transports."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from mcp import MCPError
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS, LOG_LEVEL_META_KEY, METHOD_NOT_FOUND

from mcp_actions.agents.gateway import builtin, search
from mcp_actions.agents.gateway.asking import obtain_approval
from mcp_actions.agents.gateway.gateway import Gateway
from mcp_actions.agents.gateway.menu import Menu, Route
from mcp_actions.agents.gateway.refresher import list_now
from mcp_actions.agents.gateway.turn import Turn
from mcp_actions.calls.arguments import Checker
from mcp_actions.calls.logged import Logged
from mcp_actions.calls.records import Call
from mcp_actions.credentials import echoes
from mcp_actions.credentials.masking import mask, masked
from mcp_actions.errors import (
    ActionError,
    ApprovalNeeded,
    Blocked,
    NotFound,
    RequestRefused,
    did_you_mean,
)
from mcp_actions.files import Json
from mcp_actions.operations.exposure import Exposure
from mcp_actions.registry.server import BUILT_IN

_ROUND_FIELDS = ("inputResponses", "requestState")
_NO_COMPLETIONS: Json = {"completion": {"values": []}}


class UnknownTool(NotFound):
    """The protocol wants this one reported as an error of the request, not of the tool."""


class Relay:
    def __init__(self, gateway: Gateway, only: str | None) -> None:
        self._gateway = gateway
        self._ws = gateway.ws
        self._only = only

    async def list_tools(self, turn: Turn) -> Json:
        if self._gateway.search:
            return {"tools": [search.SEARCH.raw, search.EXECUTE.raw]}
        menu = await self._menu()
        return {"tools": menu.tools if turn.modern else menu.tools_for_legacy}

    async def list_prompts(self, turn: Turn) -> Json:
        return {"prompts": (await self._menu()).prompts}

    async def list_resources(self, turn: Turn) -> Json:
        return {"resources": (await self._menu()).resources}

    async def list_templates(self, turn: Turn) -> Json:
        return {"resourceTemplates": (await self._menu()).templates}

    async def call_tool(self, turn: Turn) -> Json:
        """A failure is a result that the model reads, so that it can correct itself or explain."""
        name, arguments = _text(turn.params, "name"), turn.params.get("arguments")
        if not isinstance(arguments, dict | None):
            raise MCPError(INVALID_PARAMS, '"arguments" must be an object.')
        try:
            if self._gateway.search and name in (search.SEARCH.name, search.EXECUTE.name):
                return await self._search_or_execute(turn, name, arguments or {})
            return await self._call(turn, name, arguments or {})
        except (UnknownTool, RequestRefused) as error:
            raise _as_protocol_error(error) from error
        except ActionError as error:
            return _failure(error)

    async def get_prompt(self, turn: Turn) -> Json:
        server, name = await self._prompt_owner(_text(turn.params, "name"))
        given = {"arguments": turn.params["arguments"]} if "arguments" in turn.params else {}
        return await self._read(turn, server, "prompts/get", {"name": name, **given})

    async def read_resource(self, turn: Turn) -> Json:
        server, uri = await self._resource_owner(_text(turn.params, "uri"))
        return await self._read(turn, server, "resources/read", {"uri": uri})

    async def complete(self, turn: Turn) -> Json:
        match turn.params.get("ref"):
            case {"type": "ref/prompt", "name": str() as name}:
                server, name = await self._prompt_owner(name)
                reference = {"type": "ref/prompt", "name": name}
            case {"type": "ref/resource", "uri": str() as uri}:
                server, uri = await self._resource_owner(uri)
                reference = {"type": "ref/resource", "uri": uri}
            case _:
                raise MCPError(INVALID_PARAMS, '"ref" must name a prompt or a resource.')
        params = {key: turn.params[key] for key in ("argument", "context") if key in turn.params}
        answer = await self._read_unasked(
            server, "completion/complete", params | {"ref": reference}
        )
        return answer or dict(_NO_COMPLETIONS)

    async def subscription(self, method: str, uri: Any) -> None:
        server, uri = await self._resource_owner(_text({"uri": uri}, "uri"))
        # The upstream is never unsubscribed: the caller's other conversations share it.
        if method == "resources/subscribe":
            await self._read_unasked(server, method, {"uri": uri})

    METHODS: ClassVar[dict[str, Callable[["Relay", Turn], Awaitable[Json]]]] = {
        "tools/list": list_tools,
        "tools/call": call_tool,
        "prompts/list": list_prompts,
        "prompts/get": get_prompt,
        "resources/list": list_resources,
        "resources/templates/list": list_templates,
        "resources/read": read_resource,
        "completion/complete": complete,
    }

    async def _menu(self, *, afresh: bool = False) -> Menu:
        return await self._gateway.current_menu(self._only, afresh=afresh)

    async def _search_or_execute(self, turn: Turn, name: str, arguments: Json) -> Json:
        if name == search.SEARCH.name:
            Checker.of(search.SEARCH).check(BUILT_IN, arguments)
            return builtin.result((await self._menu()).search(**arguments))
        Checker.of(search.EXECUTE).check(BUILT_IN, arguments)
        return await self._execute(turn, arguments)

    async def _execute(self, turn: Turn, request: Json) -> Json:
        # The built-in server has nothing else to run, so from there all servers are meant.
        relay = Relay(self._gateway, None) if self._only == BUILT_IN else self
        name = request["name"] if relay._only else request["name"].removeprefix("mcp__")
        try:
            return await relay._call(turn, name, request.get("arguments", {}))
        except UnknownTool as error:
            return _failure(error)

    async def _call(self, turn: Turn, name: str, arguments: Json) -> Json:
        menu = self._gateway.menus.get(self._only)
        route = menu.routes.get(name) if menu else None
        if route is None or route.exposure.withheld:
            route = await self._route_afresh(name)
        call = self._new_call(turn, route.exposure.server, route.tool.name, arguments)
        call.definition = route.tool
        if call.server != BUILT_IN:
            return await self._send(turn, call, self._send_call)
        run = partial(builtin.call, self._ws, execute=partial(self._execute, turn))
        return await self._send(turn, call, run)

    async def _send_call(self, call: Call) -> Json:
        return (await self._ws.calls.call(call)).raw

    async def _route_afresh(self, name: str) -> Route:
        menu = await self._menu(afresh=True)
        exposure, own_name = menu.owner(name)
        if exposure and not exposure.listed and not exposure.withheld:
            server = self._ws.registry.server(exposure.server)
            await list_now(self._ws, server, self._gateway.caller, keep=True)
            menu = await self._menu(afresh=True)
        if menu.problem:
            raise Blocked(f"No tool can be called: {menu.problem}")
        route = menu.routes.get(name)
        if route:
            exposure, own_name = route.exposure, route.tool.name
        self._refuse_withheld(exposure, own_name)
        if route is None:
            hint = did_you_mean(name, [tool["name"] for tool in menu.tools])
            raise UnknownTool(f'There is no tool "{name[:200]}".{hint}')
        return route

    def _refuse_withheld(self, exposure: Exposure | None, what: str) -> None:
        if exposure and exposure.withheld:
            with Logged(self._ws.call_log, Call(exposure.server, what, {}, self._gateway.caller)):
                raise Blocked(f"{exposure.server} is withheld: {exposure.withheld}.")

    async def _require_offered(self, server: str, method: str) -> None:
        """The call path reads the registry alone, so cannot tell that every tool is blocked."""
        exposure = (await self._menu()).exposures.get(server)
        if exposure and exposure.withheld:
            self._refuse_withheld((await self._menu(afresh=True)).exposures.get(server), method)

    async def _read(self, turn: Turn, server: str, method: str, params: Json) -> Json:
        async def send(call: Call) -> Json:
            return await self._ws.calls.read(
                server,
                method,
                params,
                call.caller,
                approved=call.approved,
                on_progress=call.on_progress,
                on_question=call.on_question,
                capabilities=call.capabilities,
                rounds=call.rounds,
            )

        try:
            await self._require_offered(server, method)
            return await self._send(turn, self._new_call(turn, server, method, params), send)
        except ActionError as error:
            raise _as_protocol_error(error) from error

    async def _read_unasked(self, server: str, method: str, params: Json) -> Json | None:
        """For what no person should be troubled with: None under Ask, or if it is not offered."""
        try:
            await self._require_offered(server, method)
            with suppress(ApprovalNeeded):
                return await self._ws.calls.read(server, method, params, self._gateway.caller)
        except ActionError as error:
            if (refusal := _as_protocol_error(error)).code != METHOD_NOT_FOUND:
                raise refusal from error
        return None

    def _new_call(self, turn: Turn, server: str, what: str, arguments: Json) -> Call:
        call = Call(server, what, arguments, self._gateway.caller)
        call.on_question = lambda method, asked: turn.question(
            method, echoes.removed(server, asked)
        )
        if turn.progress_token is not None:
            call.on_progress = turn.progress
        if isinstance(meta := turn.params.get("_meta"), dict):
            call.meta = {key: value for key, value in meta.items() if _passes_on(key)}
        call.capabilities = turn.capabilities
        if turn.modern:
            call.rounds = {key: turn.params[key] for key in _ROUND_FIELDS if key in turn.params}
        return call

    async def _send(self, turn: Turn, call: Call, send: Callable[[Call], Awaitable[Json]]) -> Json:
        under_way = self._gateway.turns.setdefault(call.server, [])
        under_way.append(turn)
        try:
            with suppress(ApprovalNeeded):
                return await send(call)
            await obtain_approval(self._ws, call, turn, prompt=self._gateway.prompt)
            # The upstream's own questions now stay within this call: a repeat would ask again.
            call.approved, call.rounds = True, None
            return await send(call)  # decided anew, as a rule may have changed meanwhile
        finally:
            under_way.remove(turn)

    async def _prompt_owner(self, name: str) -> tuple[str, str]:
        menu = await self._menu()
        exposure, own_name = menu.owner(name)
        if exposure is None:
            raise MCPError(INVALID_PARAMS, menu.problem or f'There is no prompt "{name[:200]}".')
        return exposure.server, own_name

    async def _resource_owner(self, uri: str) -> tuple[str, str]:
        menu = await self._menu()
        servers, own_uri = menu.holders(uri)
        if len(servers) == 1:
            return servers[0], own_uri
        choices = " or ".join(menu.qualified(server, uri) for server in servers)
        message = f"Say which server is meant: {choices}" if servers else "Resource not found"
        raise MCPError(INVALID_PARAMS, menu.problem or message, {"uri": uri})


def _text(params: Json, key: str) -> str:
    if not isinstance(value := params.get(key), str):
        raise MCPError(INVALID_PARAMS, f'"{key}" must be a string.')
    return value


def _passes_on(meta_key: str) -> bool:
    """The progress token and the era's envelope belong to the connection that they came on."""
    if meta_key.startswith("io.modelcontextprotocol/"):
        return meta_key == LOG_LEVEL_META_KEY
    return meta_key != "progressToken"


def _failure(error: ActionError) -> Json:
    return {"content": [{"type": "text", "text": mask(str(error))}], "isError": True}


def _as_protocol_error(error: ActionError) -> MCPError:
    if isinstance(error, RequestRefused):
        match error.raw:
            case {"code": int() as code, "message": str() as message}:
                return MCPError(code, mask(message), masked(error.raw.get("data")))
    refused = isinstance(error, Blocked | NotFound)
    return MCPError(INVALID_PARAMS if refused else INTERNAL_ERROR, mask(str(error)))
