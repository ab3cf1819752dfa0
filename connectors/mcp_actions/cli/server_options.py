"""The options of `add` and `edit`, and the registry settings that they stand for."""

import shlex
import shutil
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from mcp_actions.cli.console import UsageError
from mcp_actions.cli.options import Flag, Repeated
from mcp_actions.files import Json

_PROGRAM = Parameter(group=Group("A program", sort_key=1))
_ADDRESS = Parameter(group=Group("An address", sort_key=2))
_EITHER = Parameter(group=Group("Either kind", sort_key=3))

Grant = Literal["authorization_code", "client_credentials"]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    command: Annotated[str | None, _PROGRAM] = None
    """The program, if it is not given after `--`."""
    args: Annotated[str | None, _PROGRAM, Parameter(allow_leading_hyphen=True)] = None
    """Its arguments in one string, split as a shell would split them."""
    env: Annotated[Repeated, _PROGRAM, Parameter(metavar="K=V")] = ()
    """A variable for the program, such as `'TOKEN=${TOKEN}'`. Repeat for more."""
    cwd: Annotated[str | None, _PROGRAM, Parameter(metavar="DIR")] = None
    """Its folder, relative to the workspace."""
    url: Annotated[str | None, _ADDRESS] = None
    """The address of a remote server."""
    header: Annotated[Repeated, _ADDRESS, Parameter(metavar='"K: V"')] = ()
    """A header, such as `'Authorization: Bearer ${secret:crm}'`. Repeat for more."""
    transport: Annotated[Literal["auto", "streamable", "sse"] | None, _ADDRESS] = None
    """`auto`, the default, tries Streamable HTTP and then HTTP+SSE."""
    oauth: Annotated[bool | None, _ADDRESS] = None
    """The server wants a sign-in."""
    client_id: Annotated[str | None, _ADDRESS, Parameter(metavar="ID")] = None
    """The OAuth client, where the service does not register one by itself."""
    client_secret: Annotated[str | None, _ADDRESS, Parameter(metavar="REF")] = None
    """Its secret, as a reference."""
    scope: Annotated[Repeated, _ADDRESS] = ()
    """An OAuth scope. Repeat for more."""
    grant: Annotated[Grant | None, _ADDRESS] = None
    """`client_credentials` signs in a machine account, without a browser."""
    issuer: Annotated[str | None, _ADDRESS, Parameter(metavar="URL")] = None
    """The one authorization server to trust."""
    redirect_uri: Annotated[str | None, _ADDRESS, Parameter(metavar="URL")] = None
    """The exact redirect address that the service has on record."""
    callback_port: Annotated[int | None, _ADDRESS, Parameter(metavar="PORT")] = None
    """The port that `login` listens on."""
    agents: Annotated[bool | None, _EITHER] = None
    """Offer the server to agents too. It starts as "Workflows only"."""
    default: Annotated[Literal["allow", "ask", "block"] | None, _EITHER] = None
    """The agents' rule for a tool that has none of its own. It starts as `ask`."""
    timeout: Annotated[int | float | None, _EITHER, Parameter(metavar="SECONDS")] = None
    """How long to wait for one answer."""
    set: Annotated[Repeated, _EITHER, Parameter(metavar="SETTING=VALUE")] = ()
    """Any other setting of the registry, as TOML or plain text, such as `concurrency=4`."""
    no_sync: Annotated[Flag, _EITHER] = False
    """Only save; do not connect."""

    def settings(self, program: Sequence[str], unset: Sequence[str] = ()) -> Json:
        """What was given, as a patch for the server's table. `program` is what followed `--`."""
        # Cyclopts also collects stray words, and `--agents true` must not mean the program `true`.
        if program and sys.argv[-len(program) - 1 :] != ["--", *program]:
            raise UsageError(
                "A word is left over. A program goes after --, an address after --url, and a "
                "value with spaces in quotes."
            )
        if program and (self.command or self.args is not None):
            raise UsageError("Give the program after -- or with --command and --args, not both.")
        if self.url and (program or self.command):
            raise UsageError("A server is a program or a --url, not both.")
        command = program[0] if program else self.command
        if command and _holds_its_arguments(command):
            raise UsageError(
                "The program and its arguments are in one pair of quotes. Write them after -- "
                "without the quotes: no shell splits them later."
            )
        oauth = _given(
            client_id=self.client_id,
            client_secret=self.client_secret,
            scopes=list(self.scope) or None,
            grant=self.grant,
            issuer=self.issuer,
            redirect_uri=self.redirect_uri,
            callback_port=self.callback_port,
        )
        settings = _given(
            command=command,
            args=list(program[1:]) if program else self._split_args(),
            env=_pairs(self.env, "=", "--env takes NAME=VALUE."),
            cwd=self.cwd,
            url=self.url,
            headers=_pairs(self.header, ":", '--header takes "Name: value".'),
            transport=self.transport,
            oauth=oauth or self.oauth,
            agents=self.agents,
            default=self.default,
            timeout=self.timeout,
        )
        for setting, text in (_pairs(self.set, "=", "--set takes SETTING=VALUE.") or {}).items():
            _place(settings, setting, _as_toml(text))
        for setting in unset:
            _place(settings, setting, None)
        return settings

    def _split_args(self) -> list[str] | None:
        try:
            return None if self.args is None else shlex.split(self.args)
        except ValueError as error:
            raise UsageError(f"--args cannot be split into words: {error}.") from None


def _holds_its_arguments(command: str) -> bool:
    """As opposed to a path with a space in it."""
    first, space, _ = command.partition(" ")
    return bool(space and shutil.which(first) and not shutil.which(command))


def _place(settings: Json, dotted: str, value: object) -> None:
    first = dotted.partition(".")[0]
    # The keys within these tables are the user's own, and may have dots.
    *tables, key = dotted.split(".", 1 if first in ("env", "headers", "tools") else 2)
    for table in tables:
        if not isinstance(settings.get(table), dict):
            settings[table] = {}
        settings = settings[table]
    settings[key] = value


def _as_toml(text: str) -> object:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def _given(**settings: object) -> Json:
    return {key: value for key, value in settings.items() if value is not None}


def _pairs(items: Sequence[str], separator: str, usage: str) -> dict[str, str] | None:
    pairs = {}
    for item in items:
        key, found, value = item.partition(separator)
        if not found:
            raise UsageError(usage)  # without the item, which may be a token
        pairs[key.strip()] = value.strip() if separator == ":" else value
    return pairs or None
