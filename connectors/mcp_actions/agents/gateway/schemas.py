"""Input schemas as model APIs take them: one that they refuse fails an agent's whole turn."""

import json
from functools import partial
from typing import Any

from mcp_actions import limits
from mcp_actions.files import Json
from mcp_actions.listings import pointers

_CHOICES = ("anyOf", "oneOf")
_NOT_AT_ROOT = frozenset({*_CHOICES, "allOf", "$ref", "not", "enum", "const"})


def plain_object(schema: Json) -> Json:
    """`schema` with a plain object at its root, which has the properties of all its branches.

    Only the listing changes: arguments are still checked against the original.
    """
    if schema.get("type") == "object" and _NOT_AT_ROOT.isdisjoint(schema):
        return schema
    properties, required = _shape(schema, schema, set(), limits.SCHEMA_DEPTH)
    # Which keys count as evaluated depends on the branches, which are going.
    dropped = {*_NOT_AT_ROOT, "unevaluatedProperties", "required"}
    plain = {key: value for key, value in schema.items() if key not in dropped}
    plain |= {"type": "object", "properties": properties}
    return plain | {"required": required} if required else plain


def _shape(node: Any, root: Json, followed: set[str], depth: int) -> tuple[Json, list[str]]:
    """The properties that `node` describes, and those that it always requires."""
    if not isinstance(node, dict) or depth == 0:
        return {}, []
    shape = partial(_shape, root=root, followed=followed, depth=depth - 1)
    own = node.get("properties")
    properties = dict(own) if isinstance(own, dict) else {}
    required = [name for name in _items(node, "required") if isinstance(name, str)]

    parts = [shape(part) for part in _items(node, "allOf")]
    if isinstance(reference := node.get("$ref"), str) and reference not in followed:
        followed.add(reference)  # once each, which ends cycles and bounds the work
        if steps := pointers.steps_of(reference):
            parts.append(shape(pointers.walk(root, steps)))
    for keyword in _CHOICES:
        if branches := [shape(branch) for branch in _items(node, keyword)]:
            parts.append(_either(branches))

    for more, also_required in parts:
        properties |= {name: value for name, value in more.items() if name not in properties}
        required += also_required
    return properties, list(dict.fromkeys(required))


def _either(branches: list[tuple[Json, list[str]]]) -> tuple[Json, list[str]]:
    variants: dict[str, dict[str, Any]] = {}
    for properties, _ in branches:
        for name, variant in properties.items():
            variants.setdefault(name, {})[json.dumps(variant, sort_keys=True)] = variant
    unions = {name: list(distinct.values()) for name, distinct in variants.items()}
    merged = {name: all_[0] if len(all_) == 1 else {"anyOf": all_} for name, all_ in unions.items()}
    in_all = set.intersection(*(set(names) for _, names in branches))
    always = [name for name in branches[0][1] if name in in_all]
    return merged, always


def _items(node: Json, keyword: str) -> list[Any]:
    value = node.get(keyword)
    return value if isinstance(value, list) else []
