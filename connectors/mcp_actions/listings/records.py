"""A server's listing as records over its own JSON, so fields we do not know are kept."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from mcp_actions.files import Json


@dataclass(frozen=True)
class Tool:
    """One entry of `tools/list`. A field of the wrong type reads as absent."""

    raw: Json

    @property
    def name(self) -> str:
        name: str = self.raw["name"]
        return name

    @property
    def description(self) -> str:
        description = self.raw.get("description")
        return description if isinstance(description, str) else ""

    @property
    def input_schema(self) -> Json:
        schema = self.raw.get("inputSchema")
        return schema if isinstance(schema, dict) else {"type": "object"}

    @property
    def output_schema(self) -> Json | None:
        schema = self.raw.get("outputSchema")
        return schema if isinstance(schema, dict) else None

    @property
    def annotations(self) -> Json:
        annotations = self.raw.get("annotations")
        return annotations if isinstance(annotations, dict) else {}

    @property
    def read_only(self) -> bool:
        return self.annotations.get("readOnlyHint") is True

    @property
    def idempotent(self) -> bool:
        return self.annotations.get("idempotentHint") is True


@dataclass(frozen=True)
class Listing:
    """All that a server offers. `tools` is keyed by wire name."""

    tools: dict[str, Tool] = field(default_factory=dict)
    resources: list[Json] = field(default_factory=list)
    resource_templates: list[Json] = field(default_factory=list)
    prompts: list[Json] = field(default_factory=list)
    instructions: str | None = None
    capabilities: Json = field(default_factory=dict)
    server_info: Json = field(default_factory=dict)

    def to_json(self) -> Json:
        return {
            "server_info": self.server_info,
            "capabilities": self.capabilities,
            "instructions": self.instructions,
            "tools": [tool.raw for tool in self.tools.values()],
            "prompts": self.prompts,
            "resource_templates": self.resource_templates,
            "resources": self.resources,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Listing:
        return cls(
            tools={raw["name"]: Tool(raw) for raw in data["tools"]},
            resources=data.get("resources", []),
            resource_templates=data.get("resource_templates", []),
            prompts=data.get("prompts", []),
            instructions=data.get("instructions"),
            capabilities=data.get("capabilities", {}),
            server_info=data.get("server_info", {}),
        )


@dataclass(frozen=True)
class Names:
    """The Python names chosen for a tool. `arguments` is keyed by wire name."""

    function: str
    arguments: dict[str, str]


@dataclass(frozen=True)
class Pinned:
    """The listing that the catalog is generated from. `names` and `learned` go by wire name."""

    listing: Listing
    names: dict[str, Names] = field(default_factory=dict)
    learned: dict[str, Json] = field(default_factory=dict)


@dataclass(frozen=True)
class Seen:
    """The last listing a server gave. `error` is set when a later attempt failed.

    A server that has only ever failed has an empty listing and `listed_at` None.
    """

    listing: Listing
    listed_at: float | None
    error: str | None = None
