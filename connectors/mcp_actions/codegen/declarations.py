"""Classes as source."""

import ast

from mcp_actions.codegen.annotations import Annotations
from mcp_actions.codegen.classes import Attribute, Class
from mcp_actions.codegen.naming import BUILT_IN_TYPES, is_plain, type_name
from mcp_actions.codegen.text import INDENT, WIDTH, bracketed, docstring, fits, literal, prose

_MODEL_BASE = '''\
class _Model(BaseModel):
    """Keeps the fields that the server adds later, and is built only when first used."""

    model_config = ConfigDict(
        extra="allow",
        defer_build=True,
        serialize_by_alias=True,
        protected_namespaces=(),
    )'''


def typed_dict(found: Class, annotations: Annotations) -> list[str]:
    keys = {}
    for attribute in found.attributes:
        room = WIDTH - len(f'        {literal(attribute.key)}: NotRequired[""],')
        spelled = annotations.spell(attribute.annotation, _place(found, attribute), room)
        keys[attribute.key] = (spelled, attribute.slot.required)
    notes = {attribute.key: attribute.slot.description for attribute in found.attributes}
    return keyed(found.name, keys, found.description, notes)


def keyed(
    name: str, keys: dict[str, tuple[str, bool]], description: str, notes: dict[str, str]
) -> list[str]:
    """A `TypedDict` from each key's annotation and whether it is required."""

    def marked(annotation: str, required: bool) -> str:
        return annotation if required else f"NotRequired[{annotation}]"

    # In a class body, a key would hide the type of the same name from the other annotations.
    if all(is_plain(key) and key not in BUILT_IN_TYPES and not key[0].isupper() for key in keys):
        lines = [(f"{key}: {marked(*keys[key])}", notes.get(key, "")) for key in keys]
        return _class(f"{name}(TypedDict)", description, [([f"{INDENT}{a}"], b) for a, b in lines])

    # Here annotations are evaluated at once, so those that name a class are quoted.
    entries = [
        f"{literal(key)}: {marked(_deferred(annotation), required)}"
        for key, (annotation, required) in keys.items()
    ]
    return [
        f"{name} = TypedDict(",
        f"{INDENT}{literal(name)},",
        *bracketed("{", entries, "},", INDENT),
        ")",
    ]


def models(classes: list[Class], annotations: Annotations) -> list[list[str]]:
    declared = [
        _class(
            f"{found.name}(_Model)",
            found.description,
            [(_field(found, one, annotations), one.slot.description) for one in found.attributes],
        )
        for found in classes
    ]
    return [_MODEL_BASE.split("\n"), *declared] if declared else []


def _field(found: Class, attribute: Attribute, annotations: Annotations) -> list[str]:
    room = WIDTH - len(f"{INDENT}{attribute.name}:  = Field(")
    spelled = annotations.spell(attribute.annotation, _place(found, attribute), room)
    start = f"{attribute.name}: {spelled}"
    if attribute.name == attribute.key:
        return [INDENT + start + ("" if attribute.slot.required else " = None")]
    options = [f"alias={literal(attribute.key)}"]
    if not attribute.slot.required:
        options.insert(0, "default=None")
    line = f"{INDENT}{start} = Field({', '.join(options)})"
    return [line] if fits(line) else bracketed(f"{start} = Field(", options, ")", INDENT)


def _class(heading: str, description: str, fields: list[tuple[list[str], str]]) -> list[str]:
    lines = [f"class {heading}:", *docstring(prose(description, INDENT), INDENT)]
    if len(lines) > 1:
        lines.append("")
    for field, note in fields:
        lines += [*field, *docstring(prose(note, INDENT), INDENT)]
    return lines


def _deferred(annotation: str) -> str:
    names = {node.id for node in ast.walk(ast.parse(annotation)) if isinstance(node, ast.Name)}
    return annotation if names <= BUILT_IN_TYPES | {"Any", "Literal"} else literal(annotation)


def _place(found: Class, attribute: Attribute) -> str:
    return type_name(found.name, attribute.key)
