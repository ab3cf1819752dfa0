"""Keeping Prefect's handling of task parameters from slowing or changing a call."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson
from prefect.utilities.annotations import BaseAnnotation, opaque, unmapped
from prefect.utilities.engine import get_state_for_result
from pydantic import BaseModel

from mcp_actions.calls.arguments import Checker, not_json
from mcp_actions.files import Json
from mcp_actions.runtime.declaration import Declaration
from mcp_actions.runtime.workspaces import workspace_at

LARGE = 2048  # bytes of JSON; Prefect walks a parameter twice, at about 0.5 ms per kilobyte

_SCALARS = frozenset({str, int, float, bool, type(None)})


def unwalked(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Mark large plain data as `opaque`. What holds a future does not serialise, and stays."""
    marked = dict(arguments)
    for name, value in arguments.items():
        data = value.unwrap() if isinstance(value, unmapped) else value
        if isinstance(data, list | dict):
            with suppress(TypeError):
                if len(orjson.dumps(data, option=orjson.OPT_PASSTHROUGH_DATACLASS)) > LARGE:
                    marked[name] = opaque(value)
    return marked


def snapshot(value: Any) -> Any:
    """A copy of the lists and dicts in `value`, so that changing them later changes no call."""
    try:
        return _copied(value)
    except RecursionError:  # the argument check refuses it, and names the limit
        return value


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: v if type(v) in _SCALARS else _copied(v) for key, v in value.items()}
    if type(value) in (list, tuple):
        return type(value)([v if type(v) in _SCALARS else _copied(v) for v in value])
    return value.rewrap(_copied(value.unwrap())) if isinstance(value, BaseAnnotation) else value


def for_later(arguments: Mapping[str, Any], options: Mapping[str, Any]) -> tuple[Json, Json]:
    """Arguments and options for a task run that starts after its caller has gone on."""
    # Prefect knows a task's result by its identity, so a copy would drop that edge of the graph.
    copied = (value for value in arguments.values() if isinstance(value, list | dict))
    if sources := [opaque(value) for value in copied if get_state_for_result(value)]:
        options = {**options, "wait_for": [*sources, options.get("wait_for")]}
    return snapshot(dict(arguments)), dict(options)


def check_mapping(declaration: Declaration, arguments: Mapping[str, Any]) -> None:
    """Refuse a `.map` that would split one list or dict argument over the calls."""
    tool = workspace_at(declaration.root).calls.tool(declaration.server, declaration.tool)
    for name, value in arguments.items():
        if isinstance(value, BaseAnnotation) and not isinstance(value, unmapped):
            value = value.unwrap()
        if isinstance(value, BaseAnnotation):
            continue
        meant_whole = isinstance(value, Mapping | BaseModel)
        if tool and isinstance(value, list | tuple) and name in declaration.wire_names:
            fits, wire = Checker.of(tool).accepts, declaration.wire_names[name]
            meant_whole = fits(wire, value) and not all(
                not_json(part) or fits(wire, part) for part in value
            )
        if meant_whole:
            raise declaration.refuse(
                f"`.map` would split {name} over the calls, but it looks like one argument. "
                f"Pass `{name}=unmapped(...)`, or a list with one value per call."
            )
