"""Shapes to classes and annotations, by one run of datamodel-code-generator for all of them."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import orjson

from mcp_actions.codegen.naming import type_name, unused
from mcp_actions.codegen.shapes import AS_IS, Shape, Slot, shapes_in
from mcp_actions.files import Json


@dataclass(frozen=True)
class Attribute:
    key: str
    """Its name on the wire."""
    annotation: ast.expr
    slot: Slot


@dataclass(frozen=True)
class Class:
    name: str
    description: str
    attributes: list[Attribute]


class Classes:
    """The `TypedDict`s of a module's arguments, or the pydantic models of its results.

    `add` every schema, `generate` once, then ask for each schema's `annotation`.
    """

    def __init__(self, taken: set[str], *, models: bool) -> None:
        self._taken = taken
        self._models = models
        self._names: dict[Shape, str] = {}
        self._defined: list[Shape] = []
        self._titled: dict[bytes, str] = {}
        self._annotations: dict[bytes, ast.expr] = {}
        self._schemas: dict[bytes, None] = {}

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
            self._defined.append(shape)
            if likeness:
                self._titled[likeness] = name
            waiting += [inner for slot in shape.slots.values() for inner in shapes_in(slot.schema)]
        self._schemas[self._key(schema)] = None

    def generate(self) -> list[Class]:
        if not self._schemas:
            return []
        # It respells names, even a TypedDict's key `__typename`, so it gets stand-ins for them.
        real_names = {f"T{i}": self._names[shape] for i, shape in enumerate(self._defined)}
        stand_ins = {name: stand_in for stand_in, name in real_names.items()}
        definitions = {stand_ins[self._names[s]]: self._definition(s) for s in self._defined}
        roots = {f"f{i}": orjson.loads(schema) for i, schema in enumerate(self._schemas)}
        document = orjson.loads(
            _dump({**_object(roots, list(roots)), "$defs": definitions}, self._names.__getitem__)
        )
        _point_at(document, stand_ins)

        bodies = {}
        for node in ast.parse(_run_generator(document, models=self._models)).body:
            if isinstance(node, ast.ClassDef):
                for inner in ast.walk(node):
                    if isinstance(inner, ast.Name):
                        inner.id = real_names.get(inner.id, inner.id)
                bodies[node.name] = [line for line in node.body if isinstance(line, ast.AnnAssign)]

        for schema, line in zip(self._schemas, bodies["Root"], strict=True):
            self._annotations[schema] = line.annotation
        return [
            Class(
                name,
                shape.description,
                [
                    Attribute(key, line.annotation, slot)
                    for (key, slot), line in zip(shape.slots.items(), bodies[stand_in], strict=True)
                ],
            )
            for shape, (stand_in, name) in zip(self._defined, real_names.items(), strict=True)
        ]

    def annotation(self, schema: Json) -> ast.expr:
        return self._annotations[self._key(schema)]

    def _key(self, schema: Json) -> bytes:
        return _dump(schema, self._names.__getitem__)

    def _definition(self, shape: Shape) -> Json:
        slots = {f"f{i}": slot for i, slot in enumerate(shape.slots.values())}
        # A model's optional field reads as None; a TypedDict's is marked when it is declared.
        required = [key for key, slot in slots.items() if slot.required or not self._models]
        return _object({key: slot.schema for key, slot in slots.items()}, required)

    def _new_name(self, shape: Shape) -> str:
        qualified = type_name(shape.title, "Model" if self._models else "Input")
        wishes = [shape.title, qualified, shape.place] if shape.title else [shape.place]
        name = unused(next((w for w in wishes if w not in self._taken), shape.place), self._taken)
        self._taken.add(name)
        return name


def _run_generator(document: Json, *, models: bool) -> str:
    from datamodel_code_generator import (
        DataModelType,
        InputFileType,
        LiteralType,
        PythonVersion,
        generate,
    )

    source = generate(
        document,
        input_file_type=InputFileType.JsonSchema,
        output_model_type=(
            DataModelType.PydanticV2BaseModel if models else DataModelType.TypingTypedDict
        ),
        target_python_version=PythonVersion.PY_311,
        class_name="Root",
        untrusted_input=True,
        enum_field_as_literal=LiteralType.All,
        formatters=[],
    )
    assert isinstance(source, str)
    return source


def _object(properties: Json, required: Sequence[str]) -> Json:
    return {"type": "object", "properties": properties, "required": required}


def _point_at(document: Json, stand_ins: dict[str, str]) -> None:
    """Turn each `$ref` from a class name into a pointer."""
    objects = [document, *document["$defs"].values()]
    waiting = [schema for owner in objects for schema in owner["properties"].values()]
    for schema in waiting:
        if "$ref" in schema:
            schema["$ref"] = f"#/$defs/{stand_ins[schema['$ref']]}"
        waiting += [schema[key] for key in ("items", "additionalProperties") if key in schema]
        waiting += schema.get("anyOf", ())


def _likeness(shape: Shape) -> bytes:
    """Equal for shapes that would become the same class, however they refer to each other."""
    reached, numbers = [shape], {shape: 0}

    def number(inner: Shape) -> int:
        if inner not in numbers:
            numbers[inner] = len(reached)
            reached.append(inner)
        return numbers[inner]

    return b"".join(
        _dump([one.title, {key: [s.schema, s.required] for key, s in one.slots.items()}], number)
        for one in reached
    )


def _dump(value: object, refer: Callable[[Shape], object]) -> bytes:
    return orjson.dumps(value, default=refer, option=AS_IS)
