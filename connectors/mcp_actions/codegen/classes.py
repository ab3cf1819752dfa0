"""Which shapes become classes, under which names, and the type of a schema in those names."""

import orjson

from mcp_actions.codegen.annotations import ANY, Type
from mcp_actions.codegen.naming import type_name, unused
from mcp_actions.codegen.shapes import AS_IS, Shape, shapes_in
from mcp_actions.files import Json

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


class Classes:
    """The `TypedDict`s of a module's arguments, or the pydantic models of its results."""

    def __init__(self, taken: set[str], *, models: bool) -> None:
        self.defined: dict[str, Shape] = {}
        """The classes to declare, by name."""
        self._taken = taken
        self._models = models
        self._names: dict[Shape, str] = {}
        self._titled: dict[bytes, str] = {}

    def add(self, schema: Json) -> None:
        """Name the shapes in a schema. Those added first get the plain names."""
        waiting = shapes_in(schema)
        for shape in waiting:
            if shape in self._names:
                continue
            likeness = _likeness(shape) if shape.title else b""
            if likeness in self._titled:
                self._names[shape] = self._titled[likeness]
                continue
            self._names[shape] = name = self._new_name(shape)
            self.defined[name] = shape
            if likeness:
                self._titled[likeness] = name
            waiting += [inner for slot in shape.slots.values() for inner in shapes_in(slot.schema)]

    def type_of(self, schema: Json) -> Type:
        """For a schema that was added, or that is part of one."""
        match schema:
            case {"$ref": shape}:
                return Type(self._names[shape])
            case {"enum": values}:
                return Type.literal(values)
            case {"anyOf": options}:
                return Type.union(*map(self.type_of, options))
            case {"type": "array"}:
                return Type.subscript("list", self.type_of(schema.get("items", {})))
            case {"type": "object"}:
                value = self.type_of(schema.get("additionalProperties", {}))
                return Type.subscript("dict", Type("str"), value)
            case {"type": kind}:
                return Type(_SCALARS[kind])
        return ANY

    def _new_name(self, shape: Shape) -> str:
        qualified = type_name(shape.title, "Model" if self._models else "Input")
        wishes = [shape.title, qualified, shape.place] if shape.title else [shape.place]
        name = unused(next((w for w in wishes if w not in self._taken), shape.place), self._taken)
        self._taken.add(name)
        return name


def _likeness(shape: Shape) -> bytes:
    """Equal for shapes that would become the same class, however they refer to each other."""
    reached, numbers = [shape], {shape: 0}

    def number(inner: Shape) -> int:
        if inner not in numbers:
            numbers[inner] = len(reached)
            reached.append(inner)
        return numbers[inner]

    return b"".join(
        orjson.dumps(
            [one.title, {key: [slot.schema, slot.required] for key, slot in one.slots.items()}],
            default=number,
            option=AS_IS,
        )
        for one in reached
    )
