"""One server on its way from another client's settings to ours."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from mcp_actions.errors import InvalidSettings
from mcp_actions.files import Json
from mcp_actions.operations.client_files import Client
from mcp_actions.operations.pasted import secret_names
from mcp_actions.registry.base import Rule
from mcp_actions.registry.patterns import matches_any

T = TypeVar("T")

_KINDS = {str: "text", bool: "true or false", list: "a list", dict: "a table"}
_OAUTH = {
    "clientid": "client_id",
    "clientsecret": "client_secret",
    "redirecturi": "redirect_uri",
    "callbackport": "callback_port",
}


@dataclass(frozen=True)
class Source:
    format: Client
    settings: Json
    folder: Path | None
    """The project that the file belongs to; `None` for a user's own file or pasted text."""


@dataclass
class Draft:
    """Readers take from `entry` what they understand, so what is left was not carried over.

    A setting of the wrong type raises `InvalidSettings`: skipping it might drop a restriction.
    """

    source_name: str
    entry: Any
    folder: Path | None
    settings: Json = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    only_in: str | None = None
    off_in: list[str] = field(default_factory=list)
    """Like `only_in`, the folders of projects."""
    name: str = ""
    taken_secrets: set[str] = field(default_factory=set)
    """Shared by all the servers of a file."""
    new_secrets: dict[str, str] = field(default_factory=dict)
    """Their names, by what each stands for."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def take(self, key: str, kind: type[T]) -> T | None:
        value = self.entry.pop(key, None)
        if value is not None and not isinstance(value, kind):
            raise InvalidSettings(f"{key} must be {_KINDS[kind]}.")
        return value

    def take_words(self, key: str) -> list[str] | None:
        words = self.take(key, list)
        return None if words is None else [as_text(word, key) for word in words]

    def take_pairs(self, key: str, translate: Callable[[str], str]) -> dict[str, str]:
        pairs = self.take(key, dict) or {}
        return {
            name: translate(as_text(value, f"{key}.{name}"))
            for name, value in pairs.items()
            if value is not None
        }

    def set_timeout(self, value: Any, per_second: int) -> None:
        if isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < 1e12:
            seconds = min(value / per_second, 7 * 86400)
            self.settings["timeout"] = int(seconds) if seconds == int(seconds) else seconds
        elif value is not None:
            self.note("Not carried over: the timeout, which is not a positive number.")

    def set_oauth(self, key: str, translate: Callable[[str], str]) -> None:
        """Clients spell the same few settings in different cases."""
        if isinstance(self.entry.get(key), bool):
            self.settings["oauth"] = self.entry.pop(key)
        given = self.take(key, dict)
        if given is None or given.pop("enabled", True) is False:
            return
        oauth = self.settings["oauth"] = {}
        for name, value in given.items():
            plain = name.replace("_", "").lower()
            if plain in ("scope", "scopes"):
                oauth["scopes"] = value.split() if isinstance(value, str) else value
            elif plain in _OAUTH and isinstance(value, float) and value.is_integer():
                oauth[_OAUTH[plain]] = int(value)  # JSON has one kind of number
            elif plain in _OAUTH:
                oauth[_OAUTH[plain]] = translate(value) if isinstance(value, str) else value
            else:
                self.entry[f"{key}.{name}"] = value

    def set_rules(
        self,
        default: Rule,
        *,
        only: list[str] | None,
        never: Sequence[str],
        each: dict[str, Rule] | None = None,
    ) -> None:
        """Rules for agents, from a client's lists of tool names. Only `never` takes patterns."""
        rules = each or {}
        if only is not None:
            rules, default = {tool: rules.get(tool, default) for tool in only}, "block"
        for tool in [tool for tool in rules if "*" in tool or "?" in tool]:
            self.note(f'Not carried over: the rule for "{tool}", which here would be a pattern.')
            del rules[tool]
        # There a denial wins. Here an exact name would beat a pattern that blocks it.
        blocked = [*never, *(tool for tool in rules if matches_any(never, tool))]
        self.settings |= {"default": default, "tools": rules | dict.fromkeys(blocked, "block")}

    def new_secret(self, origin: str, label: str, why: str) -> str:
        """A reference to a secret that is yet to be set. It never points at one that exists."""
        if origin not in self.new_secrets:
            free = next(n for n in secret_names(self.name, label) if n not in self.taken_secrets)
            self.new_secrets[origin] = free
            self.taken_secrets.add(free)
        name = self.new_secrets[origin]
        self.note(f"{why} Store the value with `mcp-actions secret set {name}`.")
        return f"${{secret:{name}}}"


def as_text(value: Any, key: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # JSON has one kind of number
    if isinstance(value, int | float):
        return json.dumps(value)
    raise InvalidSettings(f"{key} must hold text.")


def in_tool_names(server: str, kept: str = "") -> str:
    """A server's name as clients write it before a tool's, where few characters are allowed."""
    return re.sub(rf"[^A-Za-z0-9_{kept}-]", "_", server)
