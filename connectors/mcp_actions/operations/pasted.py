"""Tokens written into a server's settings: finding them, hiding them, and moving them out."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any
from urllib.parse import unquote

from mcp_actions.credentials.shapes import hide, spans, suggests_credential
from mcp_actions.files import Json
from mcp_actions.registry import references
from mcp_actions.workspace import Workspace

CONNECTION = ("command", "args", "env", "cwd", "url", "headers", "transport", "oauth")
"""The settings that say how to reach a server, and the only ones that take references."""

Rewrite = Callable[[str, str, str], str]
"""From a text's dotted field, the name it goes under and the text, to the text wanted there."""


@dataclass(frozen=True)
class Pasted:
    """A token that was given in clear, and the secret that now holds it."""

    field: str
    secret: str
    warning: str


def advice(secret: str) -> str:
    return (
        "Treat it as compromised: revoke it, issue a new one, and store that with "
        f"`mcp-actions secret set {secret}`."
    )


def find(settings: Json) -> list[str]:
    """The dotted fields that hold a token in clear."""
    return [field for field, name, text in texts(settings) if spans(text, name)]


def left_empty(settings: Json) -> list[str]:
    """The dotted fields that are named for a credential and have none."""
    return [
        field
        for field, name, text in texts(settings)
        if suggests_credential(name) and text.strip().lower() in ("", "bearer")
    ]


def hidden(settings: Json) -> Json:
    """The settings with stars for their tokens, fit to show."""
    return _rewritten(settings, lambda _, name, text: hide(text, name))


def unhidden(settings: Json, original: Json) -> Json:
    """Undo `hidden` for each text that came back from a form as it was shown."""
    shown = [(field, name, hide(text, name), text) for field, name, text in texts(original)]
    # Two tokens look alike as stars, so the place counts first. An argument may have moved.
    in_place = {(field, name, stars): text for field, name, stars, text in shown}
    moved = {(name, stars): text for _, name, stars, text in shown}
    return _rewritten(
        settings,
        lambda field, name, text: in_place.get((field, name, text), moved.get((name, text), text)),
    )


def move_to_secrets(ws: Workspace, server: str, settings: Json) -> tuple[Json, list[Pasted]]:
    """Store each token as a secret. Returns the settings with references in their place."""
    moved: list[Pasted] = []

    def move(field: str, name: str, text: str) -> str:
        for span in reversed(spans(text, name)):
            token = references.substitute(text[span.start : span.end], lambda r: r.fallback or "")
            if field == "url" and text[span.start] != "$":
                token = unquote(token)  # filling a URL in encodes it again
            names = secret_names(server, hide(span.name).strip("-*") or "token")
            secret = _store(ws, names, token, settings)
            text = f"{text[: span.start]}${{secret:{secret}}}{text[span.end :]}"
            moved.append(Pasted(field, secret, _warning(server, field, secret)))
        return text

    return _rewritten(settings, move), moved


def texts(settings: Json) -> list[tuple[str, str, str]]:
    """Each text among the connection settings, as a `Rewrite` gets it."""
    found: list[tuple[str, str, str]] = []

    def collect(field: str, name: str, text: str) -> str:
        found.append((field, name, text))
        return text

    _rewritten(settings, collect)
    return found


def references_in(settings: Json) -> list[references.Reference]:
    found = []
    for _, _, text in texts(settings):
        with suppress(ValueError):  # it is yet to be refused, or takes no references, as a scope
            found += references.find(text)
    return found


def secret_names(server: str, label: str) -> Iterator[str]:
    """Names for a new secret, the best first."""
    base = re.sub(r"[^a-z0-9]+", "_", f"{server}_{label}".lower())[:56].strip("_")
    return (base if number == 1 else f"{base}_{number}" for number in count(1))


def _warning(server: str, field: str, secret: str) -> str:
    return (
        f"{field} of {server} looks like a raw token. It was saved all the same, as the secret "
        f"{secret}; the registry holds only the reference ${{secret:{secret}}}. "
        f"{advice(secret)} Next time, refer to it as '${{NAME}}' or '${{secret:NAME}}' "
        "(in single quotes, or the shell fills it in first)."
    )


def _store(ws: Workspace, names: Iterator[str], token: str, settings: Json) -> str:
    """Never overwrites: other servers, and other workspaces, draw on the same secrets.

    Nor does it take a name that a server refers to, and that awaits another value.
    """
    stored = {secret.name for secret in ws.secrets.list()}
    everyone = [settings, *(server.model_dump() for server in ws.registry.servers.values())]
    awaited = {reference.name for each in everyone for reference in references_in(each)}
    name = next(
        name
        for name in names
        if (ws.secrets.get(name) == token if name in stored else name not in awaited)
    )
    return ws.secrets.set(name, token, pasted=True).name


def _rewritten(settings: Json, rewrite: Rewrite) -> Json:
    return {
        key: _walk(value, key, "", rewrite) if key in CONNECTION else value
        for key, value in settings.items()
    }


def _walk(value: Any, field: str, name: str, rewrite: Rewrite) -> Any:
    if isinstance(value, str):
        return rewrite(field, name, value)
    if isinstance(value, Mapping):
        return {key: _walk(item, f"{field}.{key}", key, rewrite) for key, item in value.items()}
    if isinstance(value, list | tuple):
        named = enumerate(zip(value, _flags_before(value), strict=False))
        return [_walk(item, f"{field}.{place}", flag, rewrite) for place, (item, flag) in named]
    return value


def _flags_before(words: list[Any] | tuple[Any, ...]) -> Iterator[str]:
    yield ""
    for word in words:
        yield word if isinstance(word, str) and re.fullmatch(r"--?[\w-]+", word) else ""
