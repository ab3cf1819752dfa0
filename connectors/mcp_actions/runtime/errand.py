"""One task run's calls to one tool, carried out on the connection loop."""

import asyncio
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from prefect.context import FlowRunContext, TaskRunContext
from prefect.events import emit_event

from mcp_actions.calls.records import Answer, Call
from mcp_actions.calls.results import text_of
from mcp_actions.credentials.masking import mask, masked
from mcp_actions.errors import ActionError, ApprovalNeeded, ToolError
from mcp_actions.runtime import enclosing, runs
from mcp_actions.runtime.attempts import current_attempt
from mcp_actions.runtime.declaration import Declaration, Request
from mcp_actions.runtime.parameters import snapshot
from mcp_actions.runtime.result import Result
from mcp_actions.runtime.workspaces import preflight, workspace_at
from mcp_actions.workspace import Workspace

FAILED_EVENT = "mcp-actions.call.failed"
PROGRESS_EVERY = 1.0  # seconds between progress lines
LONGEST_QUOTE = 4000  # characters of a tool's error text in our message

_vetted: WeakKeyDictionary[Workspace, set[str]] = WeakKeyDictionary()


class Errand:
    """Made on the caller's thread."""

    def __init__(self, declaration: Declaration) -> None:
        self.title = f"{declaration.server}.{declaration.tool}"
        self._declaration = declaration
        self._workspace = workspace_at(declaration.root)
        self._thread = threading.current_thread()
        self._caller = enclosing.caller()
        self._context = copy_context()  # progress arrives in the connection's own task
        self._shared: dict[str, Any] = {}
        self._records: list[str] = []
        self._last_progress = -PROGRESS_EVERY

    @property
    def journalled(self) -> bool:
        return self._shared.get("attempt") is not None

    async def call_once(self, arguments: Mapping[str, Any], timeout: float | None) -> Result[Any]:
        with self.concluding():
            request = self._declaration.request(arguments)
            await self.prepare()
            result = await self.perform(request, self.call_for(request, timeout))
        if result.replayed:
            enclosing.logger().info(
                "%s was replayed: an earlier attempt made this call, so it was not sent.",
                self.title,
            )
        return result

    async def prepare(self) -> None:
        """Work out what all of this errand's calls have in common."""
        workspace, name = self._workspace, self._declaration.server
        server = workspace.registry.server(name)
        flow = FlowRunContext.get()
        run = flow.flow_run if flow else None
        if self._caller.flow_run and not flow:
            runs.use_settings_of(runs.around())
        if run and run.deployment_id and name not in _vetted.setdefault(workspace, set()):
            await asyncio.to_thread(preflight, workspace, [server])
            _vetted[workspace].add(name)
        if server.replay and workspace.calls.is_write(name, self._declaration.tool):
            self._shared["attempt"] = await current_attempt(workspace.store, self._thread)
        if server.shared_limits and (self._caller.flow_run or TaskRunContext.get()):
            from mcp_actions.runtime.shared_limits import within_shared_limits

            self._shared["gate"] = partial(within_shared_limits, server)

    def call_for(self, request: Request[Any], timeout: float | None = None) -> Call:
        return Call(
            self._declaration.server,
            self._declaration.tool,
            request.arguments,
            self._caller,
            timeout=timeout,
            on_progress=self._log_progress,
            allow_unlisted=True,  # the signature has refused all but `extra_arguments`
            **self._shared,
        )

    async def check(self, request: Request[Any]) -> None:
        await self._workspace.calls.check(self.call_for(request))

    async def perform(self, request: Request[Any], call: Call) -> Result[Any]:
        answer = await self._answer(call)
        if answer.failed:
            raise _tool_error(call, answer)
        if answer.record:
            self._records.append(answer.record)
        if answer.origin == "dry_run":
            # Names only: the log goes to Prefect's database.
            names = ", ".join(call.arguments) or "no arguments"
            enclosing.logger().info("Dry run: %s was not called (%s).", self.title, names)
        return Result(
            answer.raw,
            request.returns,
            declared_by=(self._declaration.function.__module__, self._declaration.tool),
            wrapped=request.wrapped,
            replayed=answer.origin == "replayed",
            server=self._declaration.server,
            source=f"{self.title} (dry run)" if answer.origin == "dry_run" else self.title,
        )

    @contextmanager
    def concluding(self) -> Iterator[None]:
        """Announce a failure, and tie this errand's writes to the transaction around it."""
        goes_on = False
        try:
            yield
        except ActionError as error:
            self._announce(error)
            task = TaskRunContext.get()
            goes_on = task is not None and task.task_run.run_count <= task.task.retries
            raise
        finally:
            if self._records and not goes_on:  # a task retry sends only what is missing
                enclosing.when_undone(partial(self._workspace.journal.forget, self._records))

    async def _answer(self, call: Call) -> Answer:
        with suppress(ApprovalNeeded):
            return await self._workspace.calls.call(call)
        from mcp_actions.runtime.approval import obtain

        call.arguments = snapshot(call.arguments)  # what the person sees is what is sent
        await obtain(self._workspace, call)
        call.approved = True
        return await self._workspace.calls.call(call)

    def _log_progress(self, done: float, total: float | None, message: str | None) -> None:
        now = time.monotonic()
        if done == total or now - self._last_progress >= PROGRESS_EVERY:
            self._last_progress = now
            of_total = f"/{total:g}" if total else ""
            said = f" {mask(message)[:500]!r}" if message else ""
            self._context.run(
                lambda: enclosing.logger().info("%s: %g%s%s", self.title, done, of_total, said)
            )

    def _announce(self, error: ActionError) -> None:
        if self._caller.flow_run is None:
            return
        with suppress(Exception):  # an event must never replace the error it reports
            emit_event(
                FAILED_EVENT,
                resource={
                    "prefect.resource.id": f"mcp-actions.tool.{self.title}",
                    "mcp-actions.server": self._declaration.server,
                    "mcp-actions.tool": self._declaration.tool,
                    "mcp-actions.code": error.code,
                },
                payload={"code": error.code, "message": str(error)[:LONGEST_QUOTE]},
            )


def _tool_error(call: Call, answer: Answer) -> ToolError:
    # Prefect pickles a failed run's error into a file, so no part of it may hold a secret.
    said = mask(text_of(answer.raw))[:LONGEST_QUOTE] or "no reason given"
    return ToolError(
        f"{call.title} failed: {said}", server=call.server, tool=call.tool, raw=masked(answer.raw)
    )
