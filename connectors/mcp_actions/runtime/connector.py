"""One server of the catalog: its actions, resources and prompts."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from mcp_actions import loop
from mcp_actions.calls.records import Call
from mcp_actions.calls.results import objects_in
from mcp_actions.errors import ApprovalNeeded
from mcp_actions.files import Json
from mcp_actions.runtime import enclosing
from mcp_actions.runtime.action import Action
from mcp_actions.runtime.declaration import Declaration, Request
from mcp_actions.runtime.workspaces import workspace_at

T = TypeVar("T")


class Reading:
    """A resource or a prompt as the server gave it."""

    def __init__(self, raw: Json, parts: list[Json]) -> None:
        self.raw = raw
        self.content = parts
        """A resource's contents, or the content of each of a prompt's messages."""

    @property
    def text(self) -> str:
        return "\n".join(text for part in self.content if isinstance(text := part.get("text"), str))


class Connector:
    """Binds a catalog module to the workspace that holds it, wherever the process runs."""

    def __init__(self, name: str, module_file: str) -> None:
        self.name = name
        self.root = Path(module_file).resolve().parents[1]
        self.actions: dict[str, Action[Any]] = {}
        """By wire name."""

    def action(self, tool: str) -> Callable[[Callable[..., Request[T]]], Action[T]]:
        """Turn a generated function into the task for `tool`."""

        def declare(function: Callable[..., Request[T]]) -> Action[T]:
            self.actions[tool] = Action(Declaration(self.root, self.name, tool, function))
            return self.actions[tool]

        return declare

    def read_resource(self, uri: str) -> Reading:
        raw = self._read("resources/read", {"uri": uri})
        return Reading(raw, objects_in(raw.get("contents")))

    def get_prompt(self, name: str, arguments: Mapping[str, str] | None = None) -> Reading:
        raw = self._read("prompts/get", {"name": name, "arguments": dict(arguments or {})})
        messages = objects_in(raw.get("messages"))
        return Reading(raw, objects_in([message.get("content") for message in messages]))

    def _read(self, method: str, params: Json) -> Json:
        workspace, caller = workspace_at(self.root), enclosing.caller()

        async def read() -> Json:
            with suppress(ApprovalNeeded):
                return await workspace.calls.read(self.name, method, params, caller)
            from mcp_actions.runtime.approval import obtain

            await obtain(workspace, Call(self.name, method, params, caller))
            return await workspace.calls.read(self.name, method, params, caller, approved=True)

        return loop.run(read(), check=enclosing.raise_if_cancelled)
