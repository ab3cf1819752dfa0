"""One `[servers.NAME]` table."""

import keyword
import re
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from mcp_actions.caller import Audience
from mcp_actions.registry.base import Record, Rule, Template, Text, mistake
from mcp_actions.registry.oauth import OAuth

BUILT_IN = "actions"
"""The server name of the gateway's own tools."""

_RATE = re.compile(r"([1-9][0-9]{0,8})/(s|min|h)")
_SECONDS = {"s": 1, "min": 60, "h": 3600}


def module_name(server: str) -> str:
    """The name under which a server is imported from `catalog`."""
    name = server.lower().replace("-", "_")
    return f"{name}_" if keyword.iskeyword(name) else name


def _check_name(name: str) -> str:
    # No double or final underscore, so that `mcp__<server>__<tool>` splits in one way only.
    if len(name) > 40 or not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*", name):
        raise mistake(
            "is not a valid server name. Start with a letter, and use up to 40 letters and "
            "digits, with single - or _ between them."
        )
    if name.lower() == BUILT_IN:
        raise mistake(f'cannot be "{BUILT_IN}": that is the name of the built-in tools.')
    return name


def _check_variable(name: str) -> str:
    if not name or "=" in name:
        raise mistake("is not the name of an environment variable.")
    return name


def _check_header(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
        raise mistake("is not the name of an HTTP header.")
    return name


def _check_one_line(value: str) -> str:
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
        raise mistake("must be one line, without control characters.")
    return value


def _check_url(url: str) -> str:
    if url.startswith("${"):
        return url
    try:
        # A reference may stand anywhere, also for the port.
        parts = urlsplit(re.sub(r"\$\{[^{}]*\}", "1", url))
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise mistake("must be an http:// or https:// address.")
    return url


def _check_rate(rate: str) -> str:
    if not _RATE.fullmatch(rate):
        raise mistake('must be calls per s, min or h, such as "10/s" or "600/min".')
    return rate


Line = Annotated[Template, AfterValidator(_check_one_line)]


class Workflows(Record):
    default: Rule = Field(
        default="allow", description="The rule for a tool that `tools` does not name."
    )
    tools: dict[Text, Rule] = Field(default={}, description="Rules by tool name or pattern.")


class Server(Record):
    name: Annotated[str, AfterValidator(_check_name)] = Field(description="The table's key.")
    enabled: bool = Field(
        default=True, description="A disabled server is neither called nor refreshed."
    )

    command: Annotated[Line, Field(min_length=1)] | None = Field(
        default=None, description="The program to run, which speaks MCP on stdio."
    )
    args: tuple[Template, ...] = Field(
        default=(), description="Its arguments. No shell is involved."
    )
    env: dict[Annotated[Text, AfterValidator(_check_variable)], Template] = Field(
        default={}, description="Added to the program's minimal environment."
    )
    cwd: Template | None = Field(default=None, description="Its folder, relative to the workspace.")

    url: Annotated[Line, AfterValidator(_check_url)] | None = Field(
        default=None, description="The address of a remote server."
    )
    headers: dict[Annotated[str, AfterValidator(_check_header)], Line] = Field(
        default={}, description="Sent with every request."
    )
    transport: Literal["auto", "streamable", "sse"] = Field(
        default="auto", description="`auto` tries Streamable HTTP, then HTTP+SSE."
    )
    oauth: OAuth | None = Field(default=None, description="`true`, or a table of sign-in settings.")

    timeout: float = Field(
        default=60, gt=0, le=7 * 86400, strict=True, description="Seconds to wait for one answer."
    )
    safe_to_repeat: tuple[Text, ...] = Field(
        default=(), description="Tools that may be sent again, whatever their annotations say."
    )
    replay: bool = Field(
        default=True, description="Whether a retried flow run reuses answered writes."
    )
    concurrency: int | None = Field(
        default=None, ge=1, le=100_000, strict=True, description="Most calls under way at once."
    )
    rate: Annotated[str, AfterValidator(_check_rate)] | None = Field(
        default=None,
        description='Most calls per time, such as `"10/s"`, `"600/min"` or `"1000/h"`.',
    )
    shared_limits: bool = Field(
        default=False, description="Hold `concurrency` and `rate` across workers, through Prefect."
    )
    workflows: Workflows = Field(default_factory=Workflows, description="Rules for flows.")

    agents: bool = Field(
        default=False, description='Whether agents get it. Off is "Workflows only".'
    )
    audiences: tuple[Audience, ...] = Field(
        default=get_args(Audience), description="The kinds of agent that get it."
    )
    only_personas: tuple[Text, ...] = Field(
        default=(), description="If any, only these personas get it."
    )
    only_projects: tuple[Text, ...] = Field(
        default=(), description="If any, only these projects get it."
    )
    off_in: tuple[Text, ...] = Field(default=(), description="Projects that do not get it.")
    default: Rule = Field(
        default="ask", description="The agents' rule for a tool that `tools` omits."
    )
    tools: dict[Text, Rule] = Field(
        default={}, description="The agents' rules by tool name or pattern."
    )

    @field_validator("oauth", mode="before")
    @classmethod
    def _read_switch(cls, oauth: Any) -> Any:
        return {} if oauth is True else None if oauth is False else oauth

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.command and self.url:
            raise mistake("cannot be set beside `command`. Keep one of them.", "url")
        if not self.command and not self.url:
            raise mistake("is missing. Give a program to run, or a `url`.", "command")
        needs = "url" if self.command else "command"
        for setting in (
            ("headers", "transport", "oauth") if self.command else ("args", "env", "cwd")
        ):
            if getattr(self, setting) != type(self).model_fields[setting].default:
                raise mistake(f"only applies to a server with a `{needs}`.", setting)
        if self.shared_limits and not (self.concurrency or self.rate):
            raise mistake("needs `concurrency` or `rate`.", "shared_limits")
        return self

    @property
    def calls_per_second(self) -> float | None:
        rate = _RATE.fullmatch(self.rate or "")
        return int(rate[1]) / _SECONDS[rate[2]] if rate else None
