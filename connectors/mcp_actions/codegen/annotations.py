"""Annotations as source. One too long for its line gets a name, so signatures stay readable."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mcp_actions.codegen.naming import type_name, unused
from mcp_actions.codegen.text import INDENT, WIDTH, bracketed, fits, literal

_LEAST_ROOM = 24  # a name would be no shorter than such an annotation


class Type(NamedTuple):
    """An annotation. A server's text gets into one only through `literal`, so none of it runs."""

    source: str
    owner: str = ""
    """`list`, `dict` or `Literal` for a subscript, `|` for a union, empty for a bare name."""
    parts: tuple[Type, ...] = ()

    @classmethod
    def subscript(cls, owner: str, *parts: Type) -> Type:
        return cls(f"{owner}[{', '.join(part.source for part in parts)}]", owner, parts)

    @classmethod
    def literal(cls, values: Iterable[object]) -> Type:
        return cls.subscript("Literal", *(cls(literal(value)) for value in values))

    @classmethod
    def union(cls, *types: Type) -> Type:
        """Each member once, and `None` last."""
        members = dict.fromkeys(member for one in types for member in one.members)
        parts = tuple(sorted(members, key=NONE.__eq__))
        joined = " | ".join(part.source for part in parts)
        return cls(joined, "|", parts) if len(parts) > 1 else parts[0]

    @property
    def members(self) -> tuple[Type, ...]:
        return self.parts if self.owner == "|" else (self,)

    @property
    def names(self) -> set[str]:
        """Those that evaluating it looks up."""
        inner = () if self.owner == "Literal" else (part.names for part in self.parts)
        return {self.owner or self.source}.union(*inner) - {"|", "None"}


ANY, NONE = Type("Any"), Type("None")


class Annotations:
    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self.aliases: list[list[str]] = []
        """Statements, each after those it needs. They belong below the classes."""

    def fit(self, whole: Type, place: str, room: int) -> Type:
        """The same type in about `room` columns. `place` names the alias, if it needs one."""
        if len(whole.source) <= max(room, _LEAST_ROOM) or not whole.parts:
            return whole
        if whole.members[-1] == NONE:
            rest = Type.union(*whole.members[:-1])
            return Type.union(self.fit(rest, place, room - len(" | None")), NONE)
        if whole.owner == "list":
            item = self.fit(whole.parts[0], type_name(place, "Item"), room - len("list[]"))
            return Type.subscript("list", item)
        return self.alias(whole, place)

    def alias(self, whole: Type, place: str) -> Type:
        """A new name for the type, however short it is."""
        room = WIDTH - len(f"{place}00: TypeAlias = ")
        if whole.owner == "|":
            option = type_name(place, "Option")
            return self.define(place, *(self.fit(part, option, room) for part in whole.parts))
        if len(whole.source) > room:
            parts = [self.fit(part, place + "Value", WIDTH - 8).source for part in whole.parts]
            if len(parts) > 1:
                name = self._claim(place)
                self.aliases.append(bracketed(f"{name}: TypeAlias = {whole.owner}[", parts, "]"))
                return Type(name)
        return self.define(place, whole)

    def define(self, place: str, *members: Type) -> Type:
        """A new name for the union of these types."""
        name = self._claim(place)
        first, *others = (member.source for member in members)
        opening, joined = f"{name}: TypeAlias = ", " | ".join([first, *others])
        if fits(opening + joined) or not others:
            self.aliases.append([opening + joined])
        else:
            rest = [f"{INDENT}| {other}" for other in others]
            self.aliases.append([f"{opening}(", INDENT + first, *rest, ")  # fmt: skip"])
        return Type(name)

    def _claim(self, place: str) -> str:
        name = unused(f"{place}Choice" if place in self._taken else place, self._taken)
        self._taken.add(name)
        return name
