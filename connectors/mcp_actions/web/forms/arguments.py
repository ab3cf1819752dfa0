"""The form for trying a tool, made from its input schema."""

import json
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

from mcp_actions.errors import InvalidSettings
from mcp_actions.files import Json
from mcp_actions.web.forms.fields import Fields

WHOLE = "arguments"
"""The field for a JSON object of what the other fields cannot say, such as an empty text."""


@dataclass(frozen=True)
class Parameter:
    field: str
    name: str
    kind: Literal["text", "number", "choice", "json"]
    required: bool
    description: str
    default: str
    choices: dict[str, str]
    """Each value as JSON, and as it is shown."""


def parameters(schema: Json) -> list[Parameter]:
    """Required ones first. The schema is a server's, so any part of it may be malformed."""
    required = schema["required"] if isinstance(schema.get("required"), list) else []
    found = [
        _parameter(name, _plain(declared, schema), name in required)
        for name, declared in _table(schema.get("properties")).items()
    ]
    return sorted(found, key=lambda parameter: not parameter.required)


def read(fields: Fields, declared: list[Parameter]) -> Json:
    """The arguments that were filled in. An empty field is left out."""
    arguments = _decode(fields[WHOLE] or "{}", WHOLE, "JSON")
    if not isinstance(arguments, dict):
        raise InvalidSettings('This must be a JSON object, such as {"limit": 5}.', field=WHOLE)
    for parameter in declared:
        text = fields.exact(parameter.field)
        if parameter.kind == "text" and text:
            arguments[parameter.name] = text
        elif text.strip():
            wanted = "a number" if parameter.kind == "number" else "JSON"
            arguments[parameter.name] = _decode(text, parameter.field, wanted)
        elif parameter.required and parameter.name not in arguments:
            raise InvalidSettings("This one is required.", field=parameter.field)
    return arguments


def _parameter(name: str, schema: Json, required: bool) -> Parameter:
    types = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    types = [each for each in types if each != "null"]
    choices = [True, False] if types == ["boolean"] else schema.get("enum")
    choices = choices if isinstance(choices, list) else []
    kind: Literal["text", "number", "choice", "json"] = "json"
    if choices:
        kind = "choice"
    elif types == ["string"]:
        kind = "text"
    elif types in (["integer"], ["number"]):
        kind = "number"
    return Parameter(
        field=f"argument-{name.encode(errors='replace').hex()}",
        name=name,
        kind=kind,
        required=required,
        description=str(schema.get("description", "")),
        default="" if schema.get("default") is None else _shown(schema["default"]),
        choices={json.dumps(choice): _shown(choice) for choice in choices},
    )


def _plain(declared: object, root: Json) -> Json:
    """See through the wrappers that schema generators put round a simple type."""
    schema = _table(declared)
    options = schema["anyOf"] if isinstance(schema.get("anyOf"), list) else []
    options = [option for option in options if option != {"type": "null"}]
    if len(options) == 1:
        schema = _table(options[0]) | schema
    _, _, name = str(schema.get("$ref")).partition("#/$defs/")
    return _table(_table(root.get("$defs")).get(name)) | schema


def _table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _decode(text: str, field: str, wanted: str) -> Any:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    try:
        return json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError):
        raise InvalidSettings(f"This is not {wanted}.", field=field) from None
