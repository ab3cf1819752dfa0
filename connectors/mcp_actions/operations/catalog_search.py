"""Finding actions, and showing how to call one."""

import ast
import codecs
from dataclasses import dataclass
from functools import lru_cache

from mcp_actions.caller import Caller
from mcp_actions.codegen.text import bracketed, fits, literal
from mcp_actions.errors import NotFound, did_you_mean
from mcp_actions.files import Json
from mcp_actions.listings.pinned_file import module_path
from mcp_actions.listings.records import Pinned
from mcp_actions.listings.search import rank
from mcp_actions.registry.server import module_name
from mcp_actions.workspace import Workspace

_BLANKS = {"str": '"..."', "int": "0", "float": "0.0", "bool": "False", "list": "[]", "dict": "{}"}


@dataclass(frozen=True)
class Hit:
    server: str
    tool: str
    action: str
    """As a flow spells it, such as `github.list_issues`."""
    description: str
    read_only: bool


@dataclass(frozen=True)
class Hits:
    items: list[Hit]
    total: int


@dataclass(frozen=True)
class Described(Hit):
    signature: str
    snippet: str
    """An import and a call with the required arguments."""
    input_schema: Json
    argument_names: dict[str, str]
    """The Python name of each parameter, by wire name."""


def search(
    ws: Workspace,
    caller: Caller,
    query: str = "",
    *,
    server: str | None = None,
    limit: int = 50,
    offset: int = 0,
) -> Hits:
    """Search all actions, or one server's. It shows tools whatever their rules, so only admins."""
    caller.require_admin()
    names = [ws.registry.server(server).name] if server else ws.registry.servers
    pinned = {name: found for name in names if (found := ws.listings.pinned(name))}
    ranked = rank(query, {name: found.listing for name, found in pinned.items()})
    page = ranked[offset : offset + limit]
    return Hits([_hit(name, pinned[name], tool) for name, tool in page], len(ranked))


def describe(ws: Workspace, caller: Caller, server: str, tool: str) -> Described:
    """One action, with its signature as it stands in the generated module."""
    caller.require_admin()
    pinned = ws.listings.pinned(ws.registry.server(server).name)
    if not pinned or tool not in pinned.listing.tools:
        hint = did_you_mean(tool, pinned.listing.tools if pinned else ())
        raise NotFound(f'The catalog of {server} has no tool "{tool}".{hint}', server=server)
    hit, module = _hit(server, pinned, tool), module_name(server)
    try:
        source = module_path(ws.root, server).read_bytes()
        names = pinned.names[tool]
        function = _functions(source)[names.function]
    except (OSError, SyntaxError, KeyError):
        raise NotFound(
            f"catalog/{module}.py is out of date. Run `mcp-actions generate`.", server=server
        ) from None
    return Described(
        **vars(hit),
        signature=_signature(function, source.removeprefix(codecs.BOM_UTF8).splitlines()),
        snippet=f"from catalog import {module}\n\n{_call(hit.action, function)}",
        input_schema=pinned.listing.tools[tool].input_schema,
        argument_names=names.arguments,
    )


def _hit(server: str, pinned: Pinned, name: str) -> Hit:
    tool, names = pinned.listing.tools[name], pinned.names.get(name)
    action = f"{module_name(server)}.{names.function if names else name}"
    return Hit(server, name, action, tool.description, tool.read_only)


@lru_cache(maxsize=8)
def _functions(source: bytes) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)}


def _signature(function: ast.FunctionDef, lines: list[bytes]) -> str:
    def written(node: ast.arg | ast.expr) -> str:
        return lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode()

    parameters = [
        written(parameter) + (" = UNSET" if default else "")
        for parameter, default in _parameters(function)
    ]
    returns = written(function.returns).replace("Request", "Result", 1) if function.returns else ""
    listed = ["*", *parameters] if parameters else []
    return _laid_out(f"{function.name}(", listed, f") -> {returns}")


def _call(action: str, function: ast.FunctionDef) -> str:
    arguments = [
        f"{parameter.arg}={_blank(parameter.annotation)}"
        for parameter, default in _parameters(function)
        if default is None
    ]
    return _laid_out(f"result = {action}(", arguments, ")")


def _parameters(function: ast.FunctionDef) -> list[tuple[ast.arg, ast.expr | None]]:
    return list(zip(function.args.kwonlyargs, function.args.kw_defaults, strict=True))


def _blank(annotation: ast.expr | None) -> str:
    match annotation:
        case ast.BinOp(first):
            return _blank(first)
        case ast.Subscript(
            ast.Name("Literal"), ast.Tuple([ast.Constant(value), *_]) | ast.Constant(value)
        ):
            return literal(value)
        case ast.Name(name) | ast.Subscript(ast.Name(name)):
            return _BLANKS.get(name, "...")
    return "..."


def _laid_out(opening: str, items: list[str], closing: str) -> str:
    line = opening + ", ".join(items) + closing
    return line if fits(line) else "\n".join(bracketed(opening, items, closing))
