"""Classes as source."""

import ast
from collections.abc import Iterable

from mcp_actions.codegen.annotations import Annotations, mentioned
from mcp_actions.codegen.classes import Attribute, Class
from mcp_actions.codegen.naming import BUILT_IN_TYPES, field_names, is_plain, type_name
from mcp_actions.codegen.text import INDENT, WIDTH, bracketed, docstring, fits, literal, prose

_TYPING = {"Any", "Literal"}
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
    as_class = _suit_a_class(attribute.key for attribute in found.attributes)
    keys = {}
    for attribute in found.attributes:
        node, place = attribute.annotation, _place(found, attribute)
        room = WIDTH - len(f'        {literal(attribute.key)}: NotRequired[""],')
        spelled = annotations.spell(node, place, room)
        names = set() if as_class else mentioned(ast.parse(spelled))
        # Outside a class body it is evaluated at once, before later classes and aliases exist.
        if names - _TYPING - BUILT_IN_TYPES:
            spelled = literal(annotations.define(place, spelled) if names & _TYPING else spelled)
        keys[attribute.key] = (spelled, attribute.slot.required)
    notes = {attribute.key: attribute.slot.description for attribute in found.attributes}
    return keyed(found.name, keys, found.description, notes)


def keyed(
    name: str, keys: dict[str, tuple[str, bool]], description: str, notes: dict[str, str]
) -> list[str]:
    """A `TypedDict` from each key's annotation and whether it is required."""
    marked = {
        key: annotation if required else f"NotRequired[{annotation}]"
        for key, (annotation, required) in keys.items()
    }
    if _suit_a_class(keys):
        fields = [([f"{INDENT}{key}: {marked[key]}"], notes.get(key, "")) for key in keys]
        return _class(f"{name}(TypedDict)", description, fields)
    return [
        f"{name} = TypedDict(",
        f"{INDENT}{literal(name)},",
        *bracketed("{", (f"{literal(key)}: {marked[key]}" for key in keys), "},", INDENT),
        ")",
    ]


def models(classes: list[Class], annotations: Annotations) -> list[list[str]]:
    declared = [_model(found, annotations) for found in classes]
    return [_MODEL_BASE.split("\n"), *declared] if declared else []


def _model(found: Class, annotations: Annotations) -> list[str]:
    names = field_names([attribute.key for attribute in found.attributes])
    fields = []
    for attribute in found.attributes:
        name = names[attribute.key]
        room = WIDTH - len(f"{INDENT}{name}:  = Field(")
        spelled = annotations.spell(attribute.annotation, _place(found, attribute), room)
        fields.append((_field(name, spelled, attribute), attribute.slot.description))
    return _class(f"{found.name}(_Model)", found.description, fields)


def _field(name: str, annotation: str, attribute: Attribute) -> list[str]:
    start = f"{name}: {annotation}"
    if name == attribute.key:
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


def _suit_a_class(keys: Iterable[str]) -> bool:
    """In a class body, a key would hide a type of the same name from the other annotations."""
    return all(is_plain(key) and key not in BUILT_IN_TYPES and not key[0].isupper() for key in keys)


def _place(found: Class, attribute: Attribute) -> str:
    return type_name(found.name, attribute.key)
