"""Reading and changing the registry file."""

import tomllib
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from mcp_actions.errors import InvalidSettings
from mcp_actions.files import Json, Watched, locked, write_atomically
from mcp_actions.registry.base import parse
from mcp_actions.registry.records import FORMAT, Registry
from mcp_actions.registry.text import ENOUGH_TO_REFUSE, decoded, loaded

LOCATION = Path("connectors", "registry.toml")

Document = MutableMapping[str, Any]
"""The file as tomlkit holds it, comments and all."""

_condition: ContextVar[Callable[[], object]] = ContextVar("condition", default=lambda: None)


class RegistryFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._watched = Watched(path, self._parse, ENOUGH_TO_REFUSE)

    def current(self) -> Registry:
        """What the file says now: the same object until it changes.

        An unreadable file raises `InvalidSettings`. Older rules never stand in for it.
        """
        try:
            return self._watched.get()
        except OSError as error:
            raise self._unreadable(error) from error

    def edit(self, change: Callable[[Document], object]) -> Registry:
        """Apply `change` under a lock, and save the result if it is valid.

        Editors take no lock, so `change` runs again if one saved meanwhile. Only a save between
        the last look and the rename goes unseen: no system renames on a condition.
        """
        from mcp_actions.registry.layout import edited

        with locked(self.path):
            while True:
                before = self._read()
                self._settings(before)
                _condition.get()()
                text = edited(decoded(before, self.path.name), change)
                text = text.replace("\n", "\r\n") if b"\r\n" in before else text
                try:
                    after = text.encode()
                except UnicodeEncodeError:
                    raise InvalidSettings("A setting holds a character that is not text.") from None
                registry = self._parse(after)
                if after == before or self._save(before, after):
                    return registry

    @contextmanager
    def provided(self, check: Callable[[], object]) -> Iterator[None]:
        """Within the block, `edit` first calls `check` under its lock, which raises to refuse."""
        token = _condition.set(check)
        try:
            yield
        finally:
            _condition.reset(token)

    def _save(self, before: bytes, after: bytes) -> bool:
        return write_atomically(self.path, after, only_if=lambda: self._read() == before)

    def _read(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                return file.read(ENOUGH_TO_REFUSE)
        except OSError as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: OSError) -> InvalidSettings:
        return InvalidSettings(f"Cannot read {self.path}: {error.strerror}.")

    def _settings(self, data: bytes) -> Json:
        name = self.path.name
        return loaded(tomllib.loads, decoded(data, name), name, "is not valid TOML")

    def _parse(self, data: bytes) -> Registry:
        settings = self._settings(data)
        if isinstance(settings.get("format"), int) and settings["format"] != FORMAT:
            raise InvalidSettings(
                f"{self.path.name} has format {settings['format']}, and this release reads format "
                f"{FORMAT}. Upgrade mcp-actions."
            )
        return parse(Registry, settings, source=self.path.name)


def put(document: Document, path: Sequence[str], value: Any) -> None:
    """Make the setting at `path` equal `value`, or remove it for `None`.

    What is already equal is not touched, so its comments and layout stay.
    """
    from mcp_actions.registry.layout import new_table

    table = document
    for depth, key in enumerate(path[:-1]):
        if not isinstance(table.get(key), Mapping):
            if value is None:
                return
            table[key] = new_table(document, path[: depth + 1])
        table = table[key]

    key = path[-1]
    if value is None:
        table.pop(key, None)
    elif isinstance(value, Mapping):
        if not isinstance(table.get(key), Mapping):
            table[key] = new_table(document, path)
        for inner in [*(old for old in table[key] if old not in value), *value]:
            put(document, [*path, inner], value.get(inner))
    else:
        value = list(value) if isinstance(value, tuple) else value
        if table.get(key) != value:
            table[key] = value
