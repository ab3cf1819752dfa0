"""Keeping Prefect's handling of task parameters from slowing or changing a call."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson
from prefect.utilities.annotations import BaseAnnotation, opaque, unmapped
from pydantic import BaseModel

from mcp_actions.calls.arguments import Checker, not_json
from mcp_actions.runtime.declaration import Declaration
from mcp_actions.runtime.workspaces import workspace_at

LARGE = 2048  # bytes of JSON; Prefect walks a parameter twice, at about 0.5 ms per kilobyte


def unwalked(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Mark large plain data as `opaque`. What holds a future does not serialise, and stays."""
    marked = dict(arguments)
    for name, value in arguments.items():
        if isinstance(value, list | dict):
            with suppress(TypeError):
                if len(orjson.dumps(value, option=orjson.OPT_PASSTHROUGH_DATACLASS)) > LARGE:
                    marked[name] = opaque(value)
    return marked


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
