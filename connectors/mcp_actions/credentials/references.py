"""Gives `${...}` references their values, in memory only."""

import os
import re
from collections.abc import Callable, Iterator
from typing import Any

from mcp_actions.caller import Caller
from mcp_actions.credentials import echoes, masking, urls
from mcp_actions.credentials.secrets import Secrets
from mcp_actions.credentials.shapes import spans
from mcp_actions.errors import MissingReference, NotFound, SetupError
from mcp_actions.registry.base import Record
from mcp_actions.registry.references import Reference, find, substitute
from mcp_actions.registry.server import Server

RESOLVERS: dict[str, Callable[[str], str]] = {}
"""By source. The runtime adds "prefect", which this layer may not import."""

_PLAIN_VARIABLE = re.compile(r"(.*_)?(HOME|PWD|PATH|DIR|ROOT|HOST|PORT|USER|LANG)|TMPDIR", re.I)
_SECRET_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASS|AUTH|CRED", re.I)
_SHORTEST_UNNAMED_SECRET = 8  # shorter values of other variables are words such as "debug"


class References:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    def fill(self, server: Server, caller: Caller) -> Server:
        """A copy of `server` with its values in, to connect with. Records the use of secrets."""
        filling = _Filling(self._secrets, caller, server.name)
        filled = filling.server(server)
        self._secrets.record_uses(filling.secrets, server.name, caller)
        for credential in filling.credentials(filled):
            echoes.expect(server.name, credential)
        return filled

    def check(self, server: Server, caller: Caller) -> str | None:
        """Why `fill` would fail, if it would. Records nothing."""
        try:
            _Filling(self._secrets, caller, server.name).server(server)
        except SetupError as error:
            return str(error)
        return None

    def fill_text(
        self, text: str, caller: Caller, server_name: str | None = None, *, record: bool = True
    ) -> str:
        filling = _Filling(self._secrets, caller, server_name)
        filled = filling.text(text)
        if record:
            self._secrets.record_uses(filling.secrets, server_name, caller)
        return filled


class _Filling:
    def __init__(self, store: Secrets, caller: Caller, server_name: str | None) -> None:
        self._store = store
        self._caller = caller
        self._server_name = server_name
        self.secrets: dict[str, str] = {}
        self._blocks: list[str] = []
        self._variables: dict[str, str] = {}

    def server(self, server: Server) -> Server:
        changes = {
            name: self._setting(getattr(server, name))
            for name in ("command", "args", "cwd", "env", "oauth")
        }
        changes["headers"] = {name: self._header(name, t) for name, t in server.headers.items()}
        changes["url"] = server.url and self._url(server.url)
        if server.command and not changes["command"]:
            raise self._refusal(find(server.command)[0], "With it, `command` is empty.")
        return server.model_copy(update=changes)

    def credentials(self, filled: Server) -> Iterator[str]:
        """What is stored as a secret, and what else in `filled` has the name or shape of one."""
        yield from (*self.secrets.values(), *self._blocks)
        named = (*self._variables.items(), *filled.env.items(), *filled.headers.items())
        for name, text in (*named, ("", filled.url or ""), ("", "\n".join(filled.args))):
            yield from (text[span.start : span.end] for span in spans(text, name))

    def text(self, text: str) -> str:
        return substitute(text, self._value)

    def _setting(self, value: Any) -> Any:
        if isinstance(value, Record):
            return value.model_copy(update=self._setting(dict(value)))
        if isinstance(value, tuple):
            return tuple(self._setting(entry) for entry in value)
        if isinstance(value, dict):
            return {name: self._setting(entry) for name, entry in value.items()}
        return self.text(value) if isinstance(value, str) else value

    def _header(self, name: str, text: str) -> str:
        def value_of(reference: Reference) -> str:
            value = self._value(reference)
            if re.search(r"[^\t -~]", value):
                raise self._refusal(
                    reference,
                    f"Its value cannot go in the header {name}: it has a line break, or a "
                    "character that is not plain ASCII. Set it again.",
                )
            return value

        return substitute(text, value_of).strip()

    def _url(self, text: str) -> str:
        try:
            return urls.fill(text, self._value)
        except urls.Misfit as error:
            raise self._refusal(error.reference, str(error)) from None

    def _value(self, reference: Reference) -> str:
        if reference.source == "secret":
            return self._secret(reference)
        if reference.source == "env":
            return self._variable(reference)
        if reference.source not in RESOLVERS:
            raise self._refusal(
                reference, "Prefect blocks cannot be read here. Use ${secret:NAME} instead."
            )
        value = RESOLVERS[reference.source](reference.name)
        masking.remember(value, lasting=True)
        self._blocks.append(value)
        return value

    def _secret(self, reference: Reference) -> str:
        name = reference.name
        if name not in self.secrets:
            try:
                self.secrets[name] = self._store.get(name, self._caller)
            except NotFound as error:
                advice = f"Store it with `mcp-actions secret set {name}`."
                raise self._refusal(reference, f"{error} {advice}") from None
            except MissingReference as error:
                raise self._refusal(reference, str(error)) from None
        return self.secrets[name]

    def _variable(self, reference: Reference) -> str:
        name = reference.name
        value = os.environ.get(name)
        if not value and reference.fallback is not None:
            value = reference.fallback
        if value is None:
            raise self._refusal(
                reference,
                f"The environment variable {name} is not set. Set it, or keep the value with "
                f"`mcp-actions secret set {name}` and write ${{secret:{name}}}.",
            )
        self._variables[name] = value
        is_long = len(value) >= _SHORTEST_UNNAMED_SECRET and not _PLAIN_VARIABLE.fullmatch(name)
        if is_long or _SECRET_VARIABLE.search(name):
            masking.remember(value, lasting=True)
        return value

    def _refusal(self, reference: Reference, reason: str) -> MissingReference:
        owner = f"{self._server_name}: " if self._server_name else ""
        message = f"{owner}{reference} cannot be filled in. {reason}"
        return MissingReference(message, server=self._server_name)
