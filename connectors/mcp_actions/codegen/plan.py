"""What a server's module holds: its actions and their types, named and spelled."""

import builtins
from dataclasses import dataclass

import orjson

from mcp_actions.codegen import declarations
from mcp_actions.codegen.annotations import Annotations, Type
from mcp_actions.codegen.classes import Classes
from mcp_actions.codegen.naming import choose_names, type_name
from mcp_actions.codegen.shapes import Returns, Slot, ToolShapes, read_tool
from mcp_actions.codegen.text import INDENT, WIDTH, prose
from mcp_actions.listings.records import Names, Pinned, Tool

IMPORTS = {
    "typing": ["Any", "Literal", "NotRequired", "TypeAlias", "TypedDict"],
    "pydantic": ["BaseModel", "ConfigDict", "Field", "Json"],
    "mcp_actions.codegen.signatures": ["Arg", "Each", "EachOrOne", "Extra", "Signature", "WaitFor"],
    "mcp_actions.runtime": ["UNSET", "Action", "Connector", "Request", "Unset"],
}
"""All that generated code may import, in the order in which it does."""

_RESERVED_TYPES = {"SERVER", "ACTIONS", "I", "O", "Mapping", *dir(builtins)}
_LONGEST_DEFAULT = 80


@dataclass(frozen=True)
class Parameter:
    name: str
    wire_name: str
    type: Type
    required: bool
    iterable: bool
    """Whether `.map` would take one value of it for many."""


@dataclass(frozen=True)
class ActionPlan:
    tool: str
    function: str
    parameters: list[Parameter]
    result: str
    """The type of `.data`."""
    result_arguments: list[str]
    """What tells `Request` how to build `.data`."""
    documentation: list[str]


@dataclass(frozen=True)
class Plan:
    names: dict[str, Names]
    actions: list[ActionPlan]
    declarations: list[list[str]]
    taken: set[str]
    """The names of all its types."""
    loosened: dict[str, str]
    """Why, by wire name, a tool's types say less than its schemas."""


def plan_module(pinned: Pinned) -> Plan:
    tools = pinned.listing.tools
    names = choose_names(pinned.listing, pinned.names)
    taken = _RESERVED_TYPES.union(*IMPORTS.values())
    models, dicts = Classes(taken, models=True), Classes(taken, models=False)

    # In the order of pinning, so that a new tool takes no type's name from an old one.
    shapes: dict[str, ToolShapes] = {}
    for tool, chosen in names.items():
        shapes[tool] = found = read_tool(tools[tool], _place(chosen), pinned.learned.get(tool))
        if found.returns:
            models.add(found.returns.schema)
        for slot in found.parameters.values():
            dicts.add(slot.schema)

    annotations = Annotations(taken)
    classes = declarations.typed_dicts(dicts, annotations)
    classes += declarations.models(models, annotations)
    actions = [
        _action(tools[tool], chosen, shapes[tool], dicts, models, annotations)
        for tool, chosen in names.items()
    ]
    return Plan(
        names,
        sorted(actions, key=lambda action: action.function),
        [*classes, *annotations.aliases],
        taken,
        {tool: "; ".join(found.loosened) for tool, found in shapes.items() if found.loosened},
    )


def _action(
    tool: Tool,
    names: Names,
    shapes: ToolShapes,
    dicts: Classes,
    models: Classes,
    annotations: Annotations,
) -> ActionPlan:
    place = _place(names)
    loose = {wire_name: Slot({}, required=False) for wire_name in names.arguments}
    slots = sorted((shapes.parameters or loose).items(), key=lambda item: not item[1].required)
    parameters = []
    for wire_name, slot in slots:
        name = names.arguments[wire_name]
        room = WIDTH - len(f"    {name}: EachOrOne[ | Unset] = ...,")
        fitted = annotations.fit(dicts.type_of(slot.schema), type_name(place, name), room)
        iterable = any(
            "$ref" in schema or schema.get("type") in ("array", "object")
            for schema in slot.schema.get("anyOf", [slot.schema])
        )
        parameters.append(Parameter(name, wire_name, fitted, slot.required, iterable))

    result, result_arguments = "Any", []
    if shapes.returns:
        whole = models.type_of(shapes.returns.schema)
        result = _result(whole, type_name(place, "Result"), names, annotations)
        result_arguments = _result_arguments(result, shapes.returns)
    described = {names.arguments[wire_name]: slot for wire_name, slot in slots}
    documentation = _documentation(tool, described)
    return ActionPlan(
        tool.name, names.function, parameters, result, result_arguments, documentation
    )


def _result(whole: Type, place: str, names: Names, annotations: Annotations) -> str:
    # The function's body evaluates it, where a parameter called `list` hides the type.
    if whole.names.intersection(names.arguments.values()):
        return annotations.alias(whole, place).source
    return annotations.fit(whole, place, 60).source


def _result_arguments(result: str, returns: Returns) -> list[str]:
    if not returns.wrapped:
        return [result]
    return [f"Json[{result}]" if returns.encoded else result, "wrapped=True"]


def _documentation(tool: Tool, slots: dict[str, Slot]) -> list[str]:
    title = tool.raw.get("title")
    summary = tool.description.strip() or (title.strip() if isinstance(title, str) else "")
    lines = prose(summary or f"Call the tool {tool.name}.", INDENT)
    arguments = []
    for name, slot in slots.items():
        default = orjson.dumps(slot.default).decode()
        shown = slot.default is not None and len(default) <= _LONGEST_DEFAULT
        text = slot.description.strip()
        if shown:
            text = f"{text} (default: {default})" if text else f"Default: {default}."
        if text:
            arguments += prose(f"{name}: {text}", INDENT * 2, INDENT)
    if arguments:
        lines += ["", "Args:", *(INDENT + line if line else "" for line in arguments)]
    return lines


def _place(names: Names) -> str:
    return type_name(names.function) or "Tool"
