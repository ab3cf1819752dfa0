"""A lenient schema from real answers. It holds field names and kinds, and no values.

The hard part is that data is often used as keys, as in `{"alice": 3, "bob": 5}`. In doubt an
object is taken for such a map: that costs a little typing, where the reverse would put data in git.
"""

import re
from collections.abc import Iterator
from typing import Any

from mcp_actions.codegen.naming import snake_case
from mcp_actions.credentials.masking import mask
from mcp_actions.files import Json
from mcp_actions.listings.schemas import kind_of

_DEEPEST = 24
_MOST_FIELDS = 300
_FIELD = re.compile(r"(?=.{1,48}\Z)[$@_]{0,2}[^\W\d_]+([_-][^\W\d_]+)*(_?\d{1,3})?_{0,2}")
_KEYED_BY = re.compile(r"(^|_)(by|per)_")  # as in "count_by_user"
_FIELD_WORDS = frozenset(
    """
    id ids key name names title label type kind status state code message error text body content
    description summary url uri link path email user author owner value values data result results
    items rows count total size length number index page limit offset cursor next first last start
    end min max mean date time timezone created updated at is has open closed enabled ok success
    width height x y lat lon latitude longitude amount price currency version source target city
    country address
    """.split()  # noqa: SIM905
)


def infer(answers: list[Any], arguments: list[Json], earlier: Json) -> Json:
    """A schema for all of `answers`, and for what `earlier` was inferred from.

    Every field is optional, and any number may be a fraction: a few answers prove neither false.
    """
    return _Inference(set(_texts(arguments)), set(_texts(answers))).schema(answers, earlier, ())


def field_paths(schema: Json, path: str = "") -> Iterator[str]:
    """Every name that an inferred schema holds, as `issues[].title`."""
    for key, inner in schema.get("properties", {}).items():
        yield f"{path}.{key}".lstrip(".")
        yield from field_paths(inner, f"{path}.{key}")
    for keyword, step in (("items", "[]"), ("additionalProperties", ".*")):
        if keyword in schema:
            yield from field_paths(schema[keyword], path + step)


class _Inference:
    def __init__(self, sent: set[str], received: set[str]) -> None:
        self._sent = sent
        self._received = received

    def schema(self, values: list[Any], earlier: Json, path: tuple[str, ...]) -> Json:
        kinds = {*earlier.get("type", ()), *map(_kind, values)}
        if kinds <= {"null"} or len(path) > _DEEPEST:
            return {}
        schema = {**earlier, "type": sorted(kinds)}
        if items := [item for value in values if isinstance(value, list) for item in value]:
            schema["items"] = self.schema(items, earlier.get("items", {}), (*path, ""))
        if objects := [value for value in values if isinstance(value, dict) and value]:
            schema |= self._contents(objects, earlier, path)
        return schema

    def _contents(self, objects: list[Json], earlier: Json, path: tuple[str, ...]) -> Json:
        columns: dict[str, list[Any]] = {}
        for found in objects:
            for key, value in found.items():
                columns.setdefault(key, []).append(value)
        known = earlier.get("properties", {})
        fields = [key for key in columns if key in known or self._is_field(key, columns[key])]

        if "additionalProperties" in earlier or (not known and self._is_map(columns, fields, path)):
            values = [value for column in columns.values() for value in column]
            inner = earlier.get("additionalProperties", {})
            return {"additionalProperties": self.schema(values, inner, (*path, ""))}
        found = {key: self.schema(columns[key], known.get(key, {}), (*path, key)) for key in fields}
        return {"properties": known | found}

    def _is_field(self, key: str, column: list[Any]) -> bool:
        if not _FIELD.fullmatch(key) or mask(key) != key:
            return False
        if _is_usual(key):
            return True
        names_itself = isinstance(column[0], dict) and key in column[0].values()
        return not names_itself and (len(column) > 1 or key not in self._sent)

    def _is_map(
        self, columns: dict[str, list[Any]], fields: list[str], path: tuple[str, ...]
    ) -> bool:
        if 2 * len(fields) < len(columns) or len(columns) > _MOST_FIELDS:
            return True
        values = [value for column in columns.values() for value in column if value is not None]
        if len(set(map(_kind, values))) > 1:
            return False
        if path and _KEYED_BY.search(snake_case(path[-1])):
            return True
        if all(len(columns[key]) > 1 for key in fields) and len(fields) == len(columns):
            return False  # the same keys came again
        unusual = [key for key in columns if not _is_usual(key)]
        if any(key in self._received for key in unusual) or 2 * len(fields) == len(columns):
            return True
        if len(columns) > 1 and values and isinstance(values[0], dict):
            return len(unusual) == len(columns) and all(v.keys() & values[0].keys() for v in values)
        return len(columns) > 1 and len(unusual) == len(columns)


def _is_usual(key: str) -> bool:
    return not _FIELD_WORDS.isdisjoint(snake_case(key).split("_"))


def _kind(value: Any) -> str:
    return kind_of(value).replace("integer", "number")


def _texts(value: Any) -> Iterator[str]:
    waiting = [value]
    for item in waiting:
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict | list):
            waiting += item.values() if isinstance(item, dict) else item
