"""The form for adding or editing a server."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import get_args

from mcp_actions.caller import Audience
from mcp_actions.errors import InvalidSettings
from mcp_actions.files import Json
from mcp_actions.registry.references import STORED_NAME
from mcp_actions.web.browsers import Browser
from mcp_actions.web.forms.fields import Fields, lines
from mcp_actions.web.forms.held import Held

_ONE_SECRET = re.compile(rf"\$\{{secret:({STORED_NAME})\}}")
_LISTS = ("audiences", "only_personas", "only_projects", "off_in")


@dataclass
class Value:
    """A variable, a header or the client secret: text for the registry, or a secret."""

    name: str = ""
    is_secret: bool = False
    text: str = ""
    stored_as: str = ""
    """The secret that the registry refers to for it."""
    kept: str = ""
    """The key of a typed secret. It stays on the server while the form is being corrected."""

    @classmethod
    def of(cls, name: str, text: str) -> Value:
        if reference := _ONE_SECRET.fullmatch(text):
            return cls(name, is_secret=True, stored_as=reference[1])
        return cls(name, text=_one_line(text))

    @property
    def setting(self) -> str:
        if not self.is_secret:
            return self.text
        return f"${{secret:{self.stored_as}}}" if self.stored_as else ""


@dataclass(kw_only=True)
class ServerForm:
    name: str
    kind: str
    """`program`, `address` or `sse`."""
    command: str
    args: str
    env: list[Value]
    cwd: str
    url: str
    headers: list[Value]
    oauth: bool
    client_id: str
    client_secret: Value
    scopes: str
    agents: bool
    lists: dict[str, list[str]]
    default: str
    workflows: str
    timeout: str

    @classmethod
    def of(cls, name: str, settings: Json) -> ServerForm:
        """The form for these settings, as a browser would send it back untouched."""
        oauth = settings["oauth"] if isinstance(settings.get("oauth"), dict) else {}
        address = "sse" if settings.get("transport") == "sse" else "address"
        lists = {"audiences": get_args(Audience)} | settings
        return cls(
            name=name,
            kind=address if "url" in settings else "program",
            command=settings.get("command", "").strip(),
            args="\n".join(settings.get("args", ())),
            env=[Value.of(*pair) for pair in settings.get("env", {}).items()],
            cwd=_one_line(settings.get("cwd", "")),
            url=settings.get("url", "").strip(),
            headers=[Value.of(*pair) for pair in settings.get("headers", {}).items()],
            oauth="oauth" in settings,
            client_id=_one_line(oauth.get("client_id", "")),
            client_secret=Value.of("client_secret", oauth.get("client_secret", "")),
            scopes=" ".join(oauth.get("scopes", ())),
            agents=settings.get("agents", False),
            lists={key: list(lists.get(key, ())) for key in _LISTS},
            default=settings.get("default", "ask"),
            workflows=settings.get("workflows", {}).get("default", "allow"),
            timeout=f"{settings['timeout']:g}" if "timeout" in settings else "",
        )

    @classmethod
    def posted(cls, fields: Fields, browser: Browser) -> ServerForm:
        def values(group: str) -> list[Value]:
            parts = ("name", "kind", "text", "stored_as", "kept")
            rows = zip(*(fields.every(f"{group}.{part}") for part in parts), strict=False)
            found = [
                Value(name.strip(), True, text.strip() or browser.take(kept) or "", stored_as)
                if kind == "secret"
                else Value(name.strip(), text=text.strip())
                for name, kind, text, stored_as, kept in rows
            ]
            return [value for value in found if value.name or value.text]

        return cls(
            name=fields["name"],
            kind=fields["kind"],
            command=fields["command"],
            args=fields["args"],
            env=values("env"),
            cwd=fields["cwd"],
            url=fields["url"],
            headers=values("headers"),
            oauth=bool(fields["oauth"]),
            client_id=fields["oauth.client_id"],
            client_secret=next(iter(values("oauth.client_secret")), Value("client_secret")),
            scopes=fields["oauth.scopes"],
            agents=bool(fields["agents"]),
            lists={key: fields.every(key) for key in _LISTS},
            default=fields["default"] or "ask",
            workflows=fields["workflows.default"] or "allow",
            timeout=fields["timeout"],
        )

    def settings(self) -> Json:
        """The registry's settings that this form covers."""
        settings: Json = {
            **(self._program() if self.kind == "program" else self._address()),
            **{key: sorted(names) for key, names in self.lists.items()},
            "agents": self.agents,
            "default": self.default,
            "workflows": {"default": self.workflows},
        }
        settings["audiences"] = [a for a in get_args(Audience) if a in self.lists["audiences"]]
        if self.timeout:
            settings["timeout"] = self.timeout  # unless it is a number, the registry refuses it
            with suppress(ValueError):
                settings["timeout"] = float(self.timeout)
                settings["timeout"] = int(self.timeout)
        return settings

    def name_secrets(self, taken: Collection[str]) -> dict[str, str]:
        """Choose where each typed secret is stored. Returns their values by those names."""
        typed: dict[str, str] = {}
        for value in self._values_in_use():
            if value.is_secret and value.text:
                base = re.sub(r"[^a-z0-9]+", "_", f"{self.name}_{value.name}".lower())[:56]
                names = (base if number == 1 else f"{base}_{number}" for number in count(1))
                free = next(name for name in names if name not in taken and name not in typed)
                value.stored_as = value.stored_as if value.stored_as in taken else free
                typed[value.stored_as] = value.text
        return typed

    def hold_back_secrets(self, browser: Browser, taken: Collection[str]) -> Held:
        """Before the form is shown again, so that no response holds a secret or a token."""
        held = Held(browser)
        self.command, self.args, self.url = map(held.hide, (self.command, self.args, self.url))
        for value in (*self.env, *self.headers, self.client_secret):
            if value.is_secret and value.text:
                value.kept, value.text = browser.keep(value.text), ""
                value.stored_as = value.stored_as if value.stored_as in taken else ""
            value.text = held.hide(value.text, value.name)
        return held

    def _values_in_use(self) -> list[Value]:
        if self.kind == "program":
            return self.env
        return [*self.headers, self.client_secret] if self.oauth else self.headers

    def _program(self) -> Json:
        if not self.command:
            raise InvalidSettings("Name the program to run.", field="command")
        settings = {"command": self.command, "args": lines(self.args)}
        return settings | _given(cwd=self.cwd) | {"env": _table("env", self.env)}

    def _address(self) -> Json:
        if not self.url:
            raise InvalidSettings("Give the server's address.", field="url")
        settings: Json = {"url": self.url, "headers": _table("headers", self.headers)}
        if self.kind == "sse":
            settings["transport"] = "sse"
        if self.oauth:
            settings["oauth"] = _given(
                client_id=self.client_id,
                client_secret=self.client_secret.setting,
                scopes=self.scopes.split(),
            )
        return settings


def _table(field: str, values: list[Value]) -> Json:
    table: Json = {}
    for value in values:
        if not value.name:
            raise InvalidSettings("Each value needs a name.", field=field)
        if value.name in table:
            raise InvalidSettings(f"{value.name} is there twice.", field=field)
        if value.is_secret and not value.setting:
            raise InvalidSettings(f"Type the secret value of {value.name}.", field=field)
        table[value.name] = value.setting
    return table


def _given(**settings: object) -> Json:
    return {key: value for key, value in settings.items() if value}


def _one_line(text: str) -> str:
    return re.sub(r"[\r\n]", "", text).strip()
