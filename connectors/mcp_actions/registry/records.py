"""The registry as a whole."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, field_validator, model_validator

from mcp_actions.errors import NotFound, did_you_mean
from mcp_actions.registry.base import Record, Template, Text, mistake
from mcp_actions.registry.server import Server, module_name

T = TypeVar("T")

FORMAT = 1


def _check_label(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise mistake("is not a valid name. Use up to 64 letters, digits, '.', '-' and '_'.")
    return name


Label = Annotated[str, AfterValidator(_check_label)]


class Policy(Record):
    mode: Literal["allow_all", "deny_all", "custom"] | None = Field(
        default=None,
        description="`allow_all`: all but `denied`. `deny_all`: only `allowed`. "
        "`custom`: `allowed` minus `denied`.",
    )
    allowed: tuple[Text, ...] = Field(default=(), description="`mcp__<server>__<tool>` patterns.")
    denied: tuple[Text, ...] = Field(default=(), description="`mcp__<server>__<tool>` patterns.")

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        if self.mode is None and (self.allowed or self.denied):
            raise mistake('is missing. Set it to "allow_all", "deny_all" or "custom".', "mode")
        return self


class Policies(Policy):
    """The global policy, and one per context. A policy without a `mode` is not set."""

    session: Policy | None = Field(default=None, description="For launched agents and `gateway`.")
    chat: Policy | None = Field(default=None, description="For callers in the `chat` context.")
    http: Policy | None = Field(default=None, description="For callers with a token.")


class Persona(Record):
    tools: tuple[Text, ...] = Field(
        description="All it may call: `mcp__<server>__<tool>` patterns."
    )


class Project(Record):
    path: Annotated[Text, Field(min_length=1)] = Field(
        description="Its folder. A launch inside it belongs to the project."
    )
    policy: Policy | None = Field(
        default=None, description="Replaces the context's and the global one."
    )


class InboxSettings(Record):
    notify: tuple[Template, ...] = Field(
        default=(), description="Apprise URLs told of each new item."
    )
    approval_wait: float = Field(
        default=45,
        ge=0,
        le=86400,
        description="Seconds that an agent's call waits for an approval.",
    )
    flow_approval_wait: float = Field(
        default=3600, ge=0, le=30 * 86400, description="Seconds that a flow waits for an approval."
    )


class Retention(Record):
    log_days: float = Field(
        default=30, gt=0, le=36500, description="How long calls stay in the log."
    )
    journal_days: float = Field(
        default=30, gt=0, le=36500, description="How long a flow run's writes can be replayed."
    )


class Registry(Record):
    format: int = Field(
        default=FORMAT, strict=True, description="The version of this file's layout."
    )
    servers: dict[str, Server] = Field(default={}, description="By name.")
    personas: dict[Label, Persona] = Field(default={}, description="By name.")
    projects: dict[Label, Project] = Field(default={}, description="By name.")
    policy: Policies = Field(default_factory=Policies)
    inbox: InboxSettings = Field(default_factory=InboxSettings)
    retention: Retention = Field(default_factory=Retention)

    @field_validator("servers", mode="before")
    @classmethod
    def _name_servers(cls, servers: Any) -> Any:
        if not isinstance(servers, Mapping):
            return servers
        return {
            name: {**table, "name": name} if isinstance(table, Mapping) else table
            for name, table in servers.items()
        }

    @field_validator("servers")
    @classmethod
    def _check_modules_differ(cls, servers: dict[str, Server]) -> dict[str, Server]:
        owners: dict[str, str] = {}
        for name in servers:
            module = module_name(name)
            if owners.setdefault(module, name) != name:
                raise mistake(f'and "{owners[module]}" would both be catalog.{module}.', name)
        return servers

    def server(self, name: str) -> Server:
        return _look_up(self.servers, name, "server", "list")

    def persona(self, name: str) -> Persona:
        return _look_up(self.personas, name, "persona", "persona list")

    def project(self, name: str) -> Project:
        return _look_up(self.projects, name, "project", "project list")


def _look_up(records: Mapping[str, T], name: str, noun: str, command: str) -> T:
    if name in records:
        return records[name]
    hint = did_you_mean(name, records) or f" See `mcp-actions {command}`."
    raise NotFound(f'There is no {noun} "{name}".{hint}')
