"""What a test says that its servers answer, and what they were asked."""

import json
from collections import defaultdict
from collections.abc import Awaitable, Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from mcp_actions.errors import ActionError, ServerUnavailable
from mcp_actions.files import Json
from mcp_actions.runtime import UNSET, Action, Connector
from mcp_actions.testing.recording import Recording

Key = tuple[str, str, str]
"""A server, a method, and the name or address that is asked for."""


class Actions:
    """Only the server is faked: rules, argument checks and the journal work as they always do."""

    def __init__(self, folder: Path, *, record: bool) -> None:
        self._folder = folder
        self._record = record
        self._recording: Recording | None = None
        self._answers: dict[Key, list[Callable[[Json], Json]]] = defaultdict(list)
        self._received: dict[Key, list[Json]] = defaultdict(list)
        self._denied: set[tuple[str, str]] = set()

    def fake(
        self,
        action: Action[Any],
        data: Any = UNSET,
        *,
        text: str | None = None,
        error: str | ActionError | None = None,
    ) -> None:
        """Answer `action` with `data`, with `text`, or with an error.

        `data` may be a function of the arguments. A text for `error` is the tool's own failure.
        Several fakes of one action answer in turn, and the last one stays.
        """

        def answer(arguments: Json) -> Json:
            if isinstance(error, ActionError):
                if isinstance(error, ServerUnavailable):
                    error.retryable = False  # one fake is one call, with no back-off to wait for
                raise error
            if error is not None:
                return {**_text(error), "isError": True}
            if data is UNSET:
                return _text(text or "")
            value = data(**_python_names(action, arguments)) if callable(data) else data
            value = to_jsonable_python(value, by_alias=True)
            return {**_text(text or json.dumps(value)), "structuredContent": value}

        self._answers[_key(action)].append(answer)

    def fake_resource(self, server: Connector, uri: str, text: str) -> None:
        raw = {"contents": [{"uri": uri, "text": text}]}
        self._answers[server.name, "resources/read", uri].append(lambda _: raw)

    def fake_prompt(self, server: Connector, name: str, text: str) -> None:
        raw = {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
        self._answers[server.name, "prompts/get", name].append(lambda _: raw)

    def deny(self, action: Action[Any]) -> None:
        """Refuse this action's approvals. All others are given at once."""
        self._denied.add((action.declaration.server, action.declaration.tool))

    def replay(self, path: str | Path) -> None:
        """Answer unfaked calls from a file, relative to the test. `--record-actions` writes it."""
        self._recording = Recording(self._folder / path, record=self._record)

    def calls(self, action: Action[Any]) -> list[Json]:
        """The arguments of each call that was sent, under their Python names."""
        return [_python_names(action, sent) for sent in self._received[_key(action)]]

    def approves(self, server: str, tool: str) -> bool:
        return (server, tool) not in self._denied

    async def answer(
        self, server: str, method: str, params: Json, real: Callable[[], Awaitable[Json]]
    ) -> Json:
        key = (server, method, params.get("name") or params["uri"])
        arguments = deepcopy(params.get("arguments", {}))
        self._received[key].append(arguments)
        if queue := self._answers[key]:
            return (queue.pop(0) if len(queue) > 1 else queue[0])(arguments)
        if self._recording:
            return await self._recording.answer(server, method, params, real)
        raise AssertionError(
            f"{server}.{key[2]} was called but not faked. Use actions.fake() or actions.replay()."
        )

    def close(self) -> None:
        if self._recording:
            self._recording.save()


def _key(action: Action[Any]) -> Key:
    return action.declaration.server, "tools/call", action.declaration.tool


def _text(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}]}


def _python_names(action: Action[Any], arguments: Json) -> Json:
    python = {wire: name for name, wire in action.argument_names.items()}
    return {python.get(wire, wire): value for wire, value in arguments.items()}
