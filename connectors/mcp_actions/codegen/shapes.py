"""A tool's schemas, cut down to what types can say.

The result is JSON Schema again, in a small subset built from scratch: `type`, `enum`, `items`,
`additionalProperties`, `anyOf`, and a `$ref` that holds a `Shape`. No other keyword of a server's
has any effect on the code.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jsonschema_rs
import orjson

from mcp_actions import limits
from mcp_actions.codegen.naming import type_name
from mcp_actions.files import Json
from mcp_actions.listings.records import Tool
from mcp_actions.listings.schemas import (
    Member,
    Reader,
    Together,
    TooComplex,
    Variant,
    is_wrapper,
    kind_of,
)
from mcp_actions.listings.scrubbing import TOO_DEEP

AS_IS = orjson.OPT_PASSTHROUGH_DATACLASS
"""Makes orjson hand each `Shape` to its `default` function."""

_INSIDE = {"array": ("items", "Item"), "object": ("additionalProperties", "Value")}
_DEEPEST_ANNOTATION = 6  # lists of lists of ...; named objects nest without limit
_LITERAL_KINDS = ("string", "integer", "boolean")
_DRAFTS = ("draft-04", "draft-06", "draft-07", "2019-09", "2020-12")


@dataclass(frozen=True)
class Slot:
    """A parameter, or a property of an object."""

    schema: Json
    required: bool
    description: str = ""
    default: Any = None


@dataclass(eq=False)
class Shape:
    """An object with known properties, which becomes a class."""

    title: str
    """What the server calls it, if anything. Equal shapes of one title share a class."""
    place: str
    """A name made of the way to it, such as `CreateIssueAuthor`."""
    description: str
    slots: dict[str, Slot] = field(default_factory=dict)


@dataclass(frozen=True)
class Returns:
    schema: Json
    wrapped: bool = False
    """The value is the only property, `result`, of what the tool answers."""
    encoded: bool = False
    """That property is a string which holds the value as JSON."""


@dataclass(frozen=True)
class ToolShapes:
    parameters: dict[str, Slot]
    returns: Returns | None
    loosened: list[str]


def read_tool(tool: Tool, place: str, learned: Json | None) -> ToolShapes:
    """Never fails: what cannot be typed becomes `Any`, and `loosened` says why."""
    problems = _problems(tool.input_schema)
    reading = _Reading(tool.input_schema, results=False)
    try:
        parameters = reading.slots(reading.reader.parameters(), place)
        reading.finish()
    except TooComplex as error:
        parameters = {}
        problems.append(str(error))
    loosened = [f"input schema: {problem}" for problem in (*reading.reader.problems, *problems)]

    returns = None
    if tool.output_schema:
        returns, problems = read_result(tool.output_schema, place)
        loosened += [f"output schema: {problem}" for problem in problems]
    if learned and not has_fields(returns):
        returns = read_result(learned, place)[0] or returns
    return ToolShapes(parameters, returns, loosened)


def read_result(schema: Json, place: str) -> tuple[Returns | None, list[str]]:
    problems = _problems(schema)
    reading = _Reading(schema, results=True)
    try:
        returns = reading.returns(type_name(place, "Result"))
        reading.finish()
    except TooComplex as error:
        returns = None
        problems.append(str(error))
    return returns, [*reading.reader.problems, *problems]


def has_fields(returns: Returns | None) -> bool:
    """Whether a result type says more than "a string" or "some object"."""
    return returns is not None and bool(shapes_in(returns.schema))


def shapes_in(schema: Json) -> list[Shape]:
    """The shapes that a cut-down schema names directly."""
    if "$ref" in schema:
        return [schema["$ref"]]
    inner = [schema[key] for key, _ in _INSIDE.values() if key in schema]
    return [shape for part in schema.get("anyOf", inner) for shape in shapes_in(part)]


class _Reading:
    def __init__(self, schema: Json, *, results: bool) -> None:
        self.reader = Reader(schema)
        self._results = results
        self._shapes: dict[tuple[object, ...], Shape] = {}
        self._unfilled: list[tuple[Shape, dict[str, Member]]] = []

    def slots(self, members: dict[str, Member], place: str) -> dict[str, Slot]:
        slots = {}
        for key, member in members.items():
            description = self.reader.annotation(member, "description")
            slots[key] = Slot(
                self._schema(member.options, type_name(place, key)),
                member.required,
                description if isinstance(description, str) else "",
                self.reader.annotation(member, "default"),
            )
        return slots

    def returns(self, place: str) -> Returns | None:
        root = self.reader.root
        members = self.reader.parameters()
        if not is_wrapper(members):
            schema = self._schema([[root]], place)
            return Returns(schema) if schema not in ({}, {"type": "object"}) else None
        content = self.reader.annotation(members["result"], "contentSchema")
        options = [[content]] if content else members["result"].options
        return Returns(self._schema(options, place), wrapped=True, encoded=bool(content))

    def finish(self) -> None:
        # A queue, not recursion: a chain of references may be thousands of objects long.
        for shape, members in self._unfilled:
            shape.slots = self.slots(members, shape.title or shape.place)

    def _schema(
        self, options: Sequence[Together], place: str, within: tuple[object, ...] = ()
    ) -> Json:
        variants = self.reader.alternatives(options)
        open_kinds = {variant.kind for variant in variants if variant.values is None}
        literals: dict[str, Any] = {}  # by repr, because 1 == True
        schemas: list[Json] = []
        for variant in variants:
            if variant.values is None or variant.kind not in _LITERAL_KINDS:
                schemas += self._plain(variant, place, within)
            elif variant.kind not in open_kinds:
                literals.update((repr(value), value) for value in variant.values)
        if len(literals) > limits.ENUM_VALUES:
            self._loosen(f"an enum has more than the limit of {limits.ENUM_VALUES:,} values")
            schemas += [{"type": kind_of(value)} for value in literals.values()]
        elif literals:
            schemas.insert(0, {"enum": list(literals.values())})
        if {} in schemas or not schemas:
            return {}
        distinct = list({orjson.dumps(s, default=id, option=AS_IS): s for s in schemas}.values())
        if len(distinct) > limits.UNION_MEMBERS:
            self._loosen(f"a union has more than the limit of {limits.UNION_MEMBERS} members")
            return {}
        distinct.sort(key=lambda schema: schema.get("type") == "null")
        return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}

    def _plain(self, variant: Variant, place: str, within: tuple[object, ...]) -> list[Json]:
        if variant.kind == "any":
            return [{}]
        if variant.kind == "number" and self._results:  # or pydantic would turn 1 into 1.0
            return [{"type": "integer"}, {"type": "number"}]
        if variant.kind not in ("array", "object"):
            return [{"type": variant.kind}]
        if variant.kind == "object" and (shape := self._shape(variant, place)):
            return [{"$ref": shape}]

        schema: Json = {"type": variant.kind}
        if variant.identity not in within and len(within) < _DEEPEST_ANNOTATION:
            keyword, word = _INSIDE[variant.kind]
            trail = (*within, variant.identity)
            if inner := self._schema(variant.elements(), type_name(place, word), trail):
                schema[keyword] = inner
        return [schema]

    def _shape(self, variant: Variant, place: str) -> Shape | None:
        if known := self._shapes.get(variant.identity):
            return known
        if len(self._shapes) >= limits.TYPES_PER_SCHEMA:
            self._loosen(f"it has more than the limit of {limits.TYPES_PER_SCHEMA} object types")
            return None
        members = self.reader.members(variant)
        # Keys that are only required, never described, say nothing of the rest of the object.
        if not any(schemas for member in members.values() for schemas in member.options):
            return None
        if "" in members and not self._results:  # pyright allows no such key in a TypedDict
            return None
        own = [part for part in variant.parts if "properties" in part]
        described = [part.get("description") for part in own]
        description = next((text for text in described if isinstance(text, str)), "")
        title = self.reader.title(variant)
        if variant.chosen and title != self.reader.title(replace(variant, parts=own)):
            title = type_name(title, self._tag(members))  # that was the name of the whole union
        elif variant.chosen and not title:
            place = type_name(place, self._tag(members))
        shape = Shape(type_name(title), place, description)
        self._shapes[variant.identity] = shape
        self._unfilled.append((shape, members))
        return shape

    def _loosen(self, reason: str) -> None:
        self.reader.problems[reason] = None

    def _tag(self, members: dict[str, Member]) -> str:
        """The constant that tells one branch of a union from the others, if there is one."""
        for member in members.values():
            match self.reader.alternatives(member.options):
                case [Variant(values=[str(tag)])]:
                    return tag
        return ""


def _problems(schema: Json) -> list[str]:
    if schema.get("$comment") == TOO_DEEP:
        return [TOO_DEEP]
    # Only a draft known by name is passed on, so that no meta-schema is ever fetched.
    draft = next((name for name in _DRAFTS if name in str(schema.get("$schema"))), _DRAFTS[-1])
    address = (
        f"http://json-schema.org/{draft}/schema#"
        if draft.startswith("draft")
        else f"https://json-schema.org/draft/{draft}/schema"
    )
    try:
        jsonschema_rs.meta.validate({**schema, "$schema": address})
    except jsonschema_rs.ValidationError as error:
        where = "/".join(map(str, error.instance_path))[:200]
        return [f"it is not valid JSON Schema at {where!r}"]
    return []
