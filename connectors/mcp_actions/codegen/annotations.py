"""Annotations as source. One too long for its line gets a name, so signatures stay readable."""

import ast

from mcp_actions.codegen.naming import type_name, unused
from mcp_actions.codegen.text import INDENT, WIDTH, bracketed, fits, literal

_LEAST_ROOM = 24  # a name would be no shorter than such an annotation


class Annotations:
    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self.aliases: list[list[str]] = []
        """Statements, each after those it needs. They belong below the classes."""

    def spell(self, node: ast.expr, place: str, room: int) -> str:
        """The annotation in about `room` columns. `place` names the alias, if it needs one."""
        text = self._source(node)
        if len(text) <= max(room, _LEAST_ROOM) or isinstance(node, ast.Name):
            return text
        members = _members(node)
        if _is_none(members[-1]):
            rest = members[0] if len(members) == 2 else _union(members[:-1])
            return f"{self.spell(rest, place, room - len(' | None'))} | None"
        if isinstance(node, ast.Subscript) and ast.unparse(node.value) == "list":
            inner = self.spell(node.slice, type_name(place, "Item"), room - len("list[]"))
            return f"list[{inner}]"
        return self.alias(node, place)

    def alias(self, node: ast.expr, place: str) -> str:
        """A new name for the annotation, however short it is."""
        members = _members(node)
        room = WIDTH - len(f"{place}00: TypeAlias = ")
        if len(members) > 1:
            spelled = [self.spell(member, type_name(place, "Option"), room) for member in members]
            return self.define(place, *spelled)
        if isinstance(node, ast.Subscript) and len(self._source(node)) > room:
            owner = ast.unparse(node.value)
            items = [
                self._source(item)
                if owner == "Literal"
                else self.spell(item, place + "Value", WIDTH - 8)
                for item in _arguments(node)
            ]
            if len(items) > 1:
                name = self._claim(place)
                self.aliases.append(bracketed(f"{name}: TypeAlias = {owner}[", items, "]"))
                return name
        return self.define(place, self._source(node))

    def define(self, place: str, *members: str) -> str:
        """A new name for the union of these annotations."""
        name = self._claim(place)
        opening, joined = f"{name}: TypeAlias = ", " | ".join(members)
        if fits(opening + joined) or len(members) == 1:
            self.aliases.append([opening + joined])
        else:
            rest = [f"{INDENT}| {member}" for member in members[1:]]
            self.aliases.append([f"{opening}(", INDENT + members[0], *rest, ")  # fmt: skip"])
        return name

    def _claim(self, place: str) -> str:
        name = unused(f"{place}Choice" if place in self._taken else place, self._taken)
        self._taken.add(name)
        return name

    def _source(self, node: ast.expr) -> str:
        """Only names, subscripts, unions and constants have a spelling, so nothing else can run."""
        match node:
            case ast.Name(name):
                return name
            case ast.Subscript(value):
                return f"{self._source(value)}[{', '.join(map(self._source, _arguments(node)))}]"
            case ast.BinOp():
                return " | ".join(map(self._source, _members(node)))
            case _:
                return literal(ast.literal_eval(node))


def mentioned(node: ast.AST) -> set[str]:
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}


def _members(node: ast.expr) -> list[ast.expr]:
    members = []
    while isinstance(node, ast.BinOp):
        members.append(node.right)
        node = node.left
    return [node, *reversed(members)]


def _union(members: list[ast.expr]) -> ast.expr:
    union = members[0]
    for member in members[1:]:
        union = ast.BinOp(union, ast.BitOr(), member)
    return union


def _arguments(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None
