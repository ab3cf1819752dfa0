"""Classes as source."""

from collections.abc import Iterable

from mcp_actions.codegen.annotations import NONE, Annotations, Type
from mcp_actions.codegen.classes import Classes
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


def typed_dicts(classes: Classes, annotations: Annotations) -> list[list[str]]:
    return [_typed_dict(name, classes, annotations) for name in classes.defined]


def _typed_dict(name: str, classes: Classes, annotations: Annotations) -> list[str]:
    shape = classes.defined[name]
    as_class = _suit_a_class(shape.slots)
    keys = {}
    for key, slot in shape.slots.items():
        place = type_name(name, key)
        room = WIDTH - len(f'        {literal(key)}: NotRequired[""],')
        fitted = annotations.fit(classes.type_of(slot.schema), place, room)
        source = fitted.source
        # Outside a class body it is evaluated at once, before later classes and aliases exist.
        if not as_class and fitted.names - _TYPING - BUILT_IN_TYPES:
            named = annotations.define(place, fitted) if fitted.names & _TYPING else fitted
            source = literal(named.source)
        keys[key] = (source, slot.required)
    notes = {key: slot.description for key, slot in shape.slots.items()}
    return keyed(name, keys, shape.description, notes)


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


def models(classes: Classes, annotations: Annotations) -> list[list[str]]:
    declared = [_model(name, classes, annotations) for name in classes.defined]
    return [_MODEL_BASE.split("\n"), *declared] if declared else []


def _model(name: str, classes: Classes, annotations: Annotations) -> list[str]:
    shape = classes.defined[name]
    attributes = field_names(shape.slots)
    fields = []
    for key, slot in shape.slots.items():
        whole = classes.type_of(slot.schema)
        whole = whole if slot.required else Type.union(whole, NONE)
        room = WIDTH - len(f"{INDENT}{attributes[key]}:  = Field(")
        source = annotations.fit(whole, type_name(name, key), room).source
        fields.append((_field(attributes[key], source, key, slot.required), slot.description))
    return _class(f"{name}(_Model)", shape.description, fields)


def _field(name: str, annotation: str, key: str, required: bool) -> list[str]:
    start = f"{name}: {annotation}"
    if name == key:
        return [INDENT + start + ("" if required else " = None")]
    options = [*([] if required else ["default=None"]), f"alias={literal(key)}"]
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
