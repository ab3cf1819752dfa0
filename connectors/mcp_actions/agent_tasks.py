"""A coding agent as a step of a flow."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from mcp_actions import loop
from mcp_actions.agents.launch.plans import Agent
from mcp_actions.agents.launch.preparing import choose, launcher_for
from mcp_actions.agents.launch.running import headless
from mcp_actions.calls.journal import AGENT_TIMEOUT, Attempt, Write
from mcp_actions.calls.once import Once
from mcp_actions.calls.records import Call
from mcp_actions.calls.results import text_of
from mcp_actions.errors import InvalidArguments, SetupError
from mcp_actions.operations import projects
from mcp_actions.runtime import enclosing
from mcp_actions.runtime.attempts import current_attempt
from mcp_actions.runtime.workspaces import workspace_at
from mcp_actions.workspace import Workspace, find_root


# An agent may write, so neither Prefect's default retries nor its cache apply.
@task(task_run_name="run_agent {agent}", retries=0, cache_policy=NO_CACHE)
def run_agent(
    agent: Agent,
    prompt: str,
    *,
    persona: str | None = None,
    project: str | None = None,
    only_ours: bool = False,
    no_ask: bool = False,
    args: Sequence[str] = (),
    keep_env: Sequence[str] = (),
    cwd: str | Path | None = None,
    timeout: float | None = AGENT_TIMEOUT,
    replay: bool = True,
    workspace: str | Path | None = None,
) -> str:
    """Run a headless coding agent as the `workflow` audience, and return what it prints.

    A tool set to Ask waits for a person in the inbox. Raises `ToolError` if the agent fails, and
    `OutcomeUnknown` if it is stopped after `timeout` seconds. The other options are as for
    `mcp-actions launch`.

    Args:
        args: More arguments for the agent, such as `["--model", "..."]`.
        cwd: The agent's folder. The default is the project's, else the current one.
        replay: Whether a retry gets an earlier attempt's answer. If that attempt left none, the
            retry raises `OutcomeUnknown`. Turn it off for an agent that only reads.
    """
    if isinstance(args, str) or isinstance(keep_env, str):
        raise InvalidArguments('args and keep_env must be lists, such as ["--model", "small"].')
    ws = workspace_at(find_root(Path(workspace) if workspace else None))
    flow = enclosing.caller()
    caller = replace(
        flow, kind="agent", audience="workflow", persona=persona, project=project, no_ask=no_ask
    )
    folder = Path(cwd or (projects.folder_of(ws, project) if project else ".")).absolute()
    launch = choose(
        ws,
        caller,
        agent,
        [*launcher_for(agent).headless, *args],
        folder=folder,
        only_ours=only_ours,
        keep_env=keep_env,
    )
    for line in launch.summary():
        enclosing.logger().info("%s", line)
    run = partial(headless, launch, prompt, timeout=timeout, check=enclosing.raise_if_cancelled)
    attempt = loop.run(current_attempt(ws.store, threading.current_thread())) if replay else None
    if attempt is None:
        return run()
    task_given = {"prompt": prompt, "persona": persona, "project": project, "args": list(args)}
    return _once(ws, attempt, Call("run_agent", agent, task_given | {"cwd": str(cwd)}, caller), run)


def _once(ws: Workspace, attempt: Attempt, call: Call, run: Callable[[], str]) -> str:
    """A second run of an agent need not make the same calls, so the whole run is one write."""
    if earlier := loop.run(Once(ws.journal).earlier(call, attempt)):
        enclosing.logger().info("Replayed %s from an earlier attempt.", call.title)
        return text_of(earlier.raw)
    (record,) = ws.journal.begin(attempt, [Write(call.server, call.tool, call.arguments)])
    try:
        answer = run()
    except SetupError:  # it never started
        ws.journal.forget([record])
        raise
    except BaseException:
        with suppress(SetupError):
            ws.journal.unknown(record, "The agent failed or was stopped, and may have written.")
        raise
    with suppress(SetupError):  # the flow still gets its answer; a retry finds the outcome unknown
        ws.journal.finish([(record, {"content": [{"type": "text", "text": answer}]})])
    enclosing.when_undone(partial(ws.journal.forget, [record]))
    return answer
