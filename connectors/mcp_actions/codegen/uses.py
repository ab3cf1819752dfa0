"""Where the files under `flows/` use the catalog's actions. They are parsed, never run."""

import ast
import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from mcp_actions.registry.server import module_name


class Uses:
    def __init__(self, root: Path) -> None:
        self._root = root

    def of(self, server: str, tool: str, function: str) -> list[str]:
        """Each place as `flows/digest.py:12`."""
        module = f"catalog.{module_name(server)}"
        spellings = (f"{module}.{function}", f"{module}.ACTIONS[{tool}]")
        places = {place for spelling in spellings for place in self._places.get(spelling, ())}
        return [f"{file}:{line}" for file, line in sorted(places)]

    @cached_property
    def _places(self) -> dict[str, list[tuple[str, int]]]:
        places: dict[str, list[tuple[str, int]]] = {}
        for path in (self._root / "flows").rglob("*.py"):
            try:
                with warnings.catch_warnings(action="ignore"):
                    tree = ast.parse(path.read_bytes())
            except (OSError, SyntaxError, ValueError, RecursionError):
                continue  # it cannot run either
            file = path.relative_to(self._root).as_posix()
            for dotted, line in _mentions(tree):
                places.setdefault(dotted, []).append((file, line))
        return places


def _mentions(tree: ast.Module) -> Iterator[tuple[str, int]]:
    """Every imported thing that the file names, by its full dotted name."""
    imported: dict[str, list[str]] = {"catalog": ["catalog"]}
    starred = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                source = [node.module or ""] if isinstance(node, ast.ImportFrom) else []
                dotted = ".".join([*source, alias.name])
                yield dotted, alias.lineno
                if alias.name == "*":
                    starred += source
                else:
                    imported.setdefault(alias.asname or alias.name, []).append(dotted)

    def meanings(node: ast.AST) -> list[str]:
        match node:
            case ast.Name(name):
                return imported.get(name) or [f"{module}.{name}" for module in starred]
            case ast.Attribute(owner, name):
                return [f"{dotted}.{name}" for dotted in meanings(owner)]
            case ast.Subscript(owner, ast.Constant(str(key))):
                return [f"{dotted}[{key}]" for dotted in meanings(owner)]
        return []

    for node in ast.walk(tree):
        if isinstance(node, ast.expr):
            yield from ((dotted, node.end_lineno or node.lineno) for dotted in meanings(node))
