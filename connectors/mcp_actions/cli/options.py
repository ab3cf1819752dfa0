"""Options that several commands take."""

import json
from dataclasses import dataclass
from typing import Annotated, NoReturn

from cyclopts import App, Parameter, validators

from mcp_actions import limits
from mcp_actions.caller import Audience, Caller, Context
from mcp_actions.cli.console import UsageError
from mcp_actions.files import Json

_EXAMPLE = """'{"limit": 5}'"""

Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
"""A switch with no `--no-` twin."""

Repeated = Annotated[tuple[str, ...], Parameter(negative=(), json_list=False, show_default=False)]
"""An option that may be given several times."""

Limit = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=limits.LOG_PAGE))]
Force = Annotated[Flag, Parameter(help="Save it even if it matches no tool yet.")]
AsJson = Annotated[Flag, Parameter(name="--json", help="Print JSON and nothing else.")]


@Parameter(name="*", group="Caller")
@dataclass(frozen=True, kw_only=True)
class CallerOptions:
    audience: Audience = "interactive"
    """The kind of agent. A server's `audiences` says which kinds get it."""
    context: Context | None = None
    """Whose policy applies. The default is `session`, and `http` for a token."""
    persona: str | None = None
    """Keep to this persona's tools."""
    project: str | None = None
    """Apply this project's rules."""
    locked_down: Flag = False
    """Offer no server at all."""
    no_ask: Flag = False
    """Turn Ask into Allow. Block still holds."""

    def caller(self) -> Caller:
        return Caller(
            audience=self.audience,
            context=self.context or "session",
            persona=self.persona,
            project=self.project,
            locked_down=self.locked_down,
            no_ask=self.no_ask,
        )


ANY_AGENT = CallerOptions()


def subcommands(name: str, summary: str | None = None) -> App:
    return App(name=name, help=summary, group_commands="Commands", version_flags=())


def split_lists(lists: tuple[str, ...]) -> list[str]:
    """The words of an option that may be repeated, or separated by commas or spaces."""
    return [word for text in lists for word in text.replace(",", " ").split()]


def json_object(text: str) -> Json:
    """Read the value of `--args`."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not a JSON value")

    try:
        value = json.loads(text, parse_constant=refuse)  # orjson would round a huge integer
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"--args is not valid JSON: {error}. Put it in single quotes, such as {_EXAMPLE}."
        ) from None
    if not isinstance(value, dict):
        raise UsageError(f"--args must be a JSON object, such as {_EXAMPLE}.")
    return value
