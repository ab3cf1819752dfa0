"""Result types for tools that declare none, learned from their answers."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from mcp_actions import loop
from mcp_actions.caller import Caller
from mcp_actions.calls.records import Call
from mcp_actions.calls.results import data_of, text_of
from mcp_actions.codegen.inference import field_paths, infer
from mcp_actions.codegen.shapes import has_fields, read_result
from mcp_actions.credentials.masking import mask
from mcp_actions.errors import (
    Blocked,
    InvalidArguments,
    NotFound,
    ToolError,
    UnexpectedResult,
    did_you_mean,
)
from mcp_actions.files import Json
from mcp_actions.listings.records import Pinned, Tool
from mcp_actions.operations.catalog_files import open_folder, save
from mcp_actions.registry.server import module_name
from mcp_actions.workspace import Workspace

_LONGEST_QUOTE = 500


@dataclass(frozen=True)
class Learned:
    action: str
    """As a flow spells it, such as `github.list_issues`."""
    fields: list[str]
    """Every name that was pinned, for a person to look over."""


def learn(
    ws: Workspace,
    caller: Caller,
    name: str,
    tool: str,
    samples: Sequence[Json],
    *,
    allow_write: bool = False,
    approved: bool = False,
) -> Learned:
    """Call the tool once per set of arguments, and widen its learned type to fit the answers.

    All arguments are checked before the first call. If any call fails, nothing is learned.
    """
    caller.require_admin()
    definition = _find(ws, name, tool)
    title = f"{name}.{definition.name}"
    declared = read_result(definition.output_schema or {}, "Tool")[0]
    if has_fields(declared):
        raise InvalidArguments(f"{title} declares its result type, so `.data` is typed already.")
    if not (definition.read_only or allow_write):
        raise Blocked(
            f"{title} is not marked read-only, so nothing was called. If calling it "
            "for real does no harm, add --allow-write."
        )
    calls = [Call(name, definition.name, sample, caller, approved) for sample in samples]
    for call in calls:
        loop.run(ws.calls.check(call))
    answers = [_answer(ws, call) for call in calls]

    wrapped = all(isinstance(answer, dict) and list(answer) == ["result"] for answer in answers)
    values = [answer["result"] for answer in answers] if wrapped else answers
    encoded = wrapped and all(isinstance(value, str) for value in values)
    values = [_decoded(value) for value in values] if encoded else values
    if not all(isinstance(value, dict | list) for value in values):
        raise UnexpectedResult(
            f"{title} did not answer with a JSON object or list, so there is no type to learn. "
            "Its answers are in `.text`."
        )

    def widen(learned: dict[str, Json]) -> dict[str, Json]:
        schema = infer(values, list(samples), _unwrap(learned.get(definition.name, {})))
        return {**learned, definition.name: _wrap(schema, encoded) if wrapped else schema}

    pinned = _change(ws, name, widen)
    return Learned(
        f"{module_name(name)}.{pinned.names[definition.name].function}",
        list(field_paths(_unwrap(pinned.learned[definition.name]))),
    )


def unlearn(ws: Workspace, caller: Caller, name: str, tool: str) -> None:
    caller.require_admin()
    wire_name = _find(ws, name, tool).name
    _change(ws, name, lambda learned: {t: s for t, s in learned.items() if t != wire_name})


def _answer(ws: Workspace, call: Call) -> Any:
    answer = loop.run(ws.calls.call(call))
    if answer.origin == "dry_run":
        raise Blocked(f"{call.title} was not called, because MCP_ACTIONS_DRY_RUN is set.")
    if answer.failed:
        quote = mask(text_of(answer.raw))[:_LONGEST_QUOTE]
        raise ToolError(f"{call.title} failed, so nothing was learned: {quote}")
    return data_of(answer.raw)


def _decoded(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def _wrap(schema: Json, encoded: bool) -> Json:
    """Many servers answer `{"result": ...}`, often with JSON in a string as its value."""
    content = {"type": "string", "contentMediaType": "application/json", "contentSchema": schema}
    return {
        "type": "object",
        "properties": {"result": content if encoded else schema},
        "required": ["result"],
    }


def _unwrap(schema: Json) -> Json:
    inner: Json = schema["properties"]["result"] if "required" in schema else schema
    content: Json = inner.get("contentSchema", inner)
    return content


def _change(
    ws: Workspace, name: str, change: Callable[[dict[str, Json]], dict[str, Json]]
) -> Pinned:
    with open_folder(ws).lock():
        pinned = _pinned(ws, name)
        save(ws, name, replace(pinned, learned=change(pinned.learned)))
        return _pinned(ws, name)


def _find(ws: Workspace, name: str, tool: str) -> Tool:
    pinned = _pinned(ws, name)
    tools = pinned.listing.tools
    by_name = {names.function: tools[t] for t, names in pinned.names.items() if t in tools} | tools
    if tool not in by_name:
        hint = did_you_mean(tool, by_name) or f" If it is new, run `mcp-actions sync {name}`."
        raise NotFound(f'The catalog of {name} has no tool "{tool}".{hint}', server=name, tool=tool)
    return by_name[tool]


def _pinned(ws: Workspace, name: str) -> Pinned:
    if pinned := ws.listings.pinned(ws.registry.server(name).name):
        return pinned
    raise NotFound(f"{name} is not in the catalog yet. Run `mcp-actions sync {name}`.", server=name)
