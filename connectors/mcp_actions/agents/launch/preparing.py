"""One run of an agent: its servers, the gateway that serves them, and its private folder."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from mcp_actions.agents.launch import claude, codex, environment, gemini, opencode
from mcp_actions.agents.launch.plans import Agent, Launcher, Order, Plan, option_values
from mcp_actions.caller import Caller
from mcp_actions.errors import NotFound, SetupError, did_you_mean
from mcp_actions.operations import projects
from mcp_actions.operations.exposure import Exposure, expose_all
from mcp_actions.registry.server import BUILT_IN
from mcp_actions.workspace import Workspace

LAUNCHERS: Mapping[str, Launcher] = {
    "claude": claude.LAUNCHER,
    "codex": codex.LAUNCHER,
    "gemini": gemini.LAUNCHER,
    "opencode": opencode.LAUNCHER,
}


@dataclass(frozen=True)
class Launch:
    """A run whose servers are chosen. Nothing is started or written until `prepared`."""

    ws: Workspace
    launcher: Launcher
    caller: Caller
    cwd: Path
    exposures: list[Exposure]
    left_out: list[str]
    """The environment variables that the agent does not get."""
    order: Order
    """With placeholders for all that only a real run has."""

    def summary(self) -> Iterator[str]:
        """What the agent gets and what it does not, as lines for a person."""
        agent, project = self.caller.name, self.caller.project
        if self.caller.locked_down:
            yield f"{agent} is locked down, and gets no servers at all."
        else:
            servers = ", ".join(self.order.urls) or "none of our servers"
            yield f"{agent}{f' in project {project}' if project else ''} gets {servers}."
            known = self.ws.registry.servers
            unshared = [name for name, server in known.items() if not server.agents]
            for each in self.exposures:
                if each.withheld and each.server not in (BUILT_IN, *unshared):
                    yield f"{each.server} is withheld: {each.withheld}."
            if unshared:
                yield f"For workflows only: {', '.join(unshared)}."
            if any(d.rule == "ask" for each in self.exposures for d in each.decisions.values()):
                yield "Where it cannot ask you, a tool set to Ask waits in `mcp-actions inbox`."
        if self.left_out:
            yield f"Kept out of its environment (see --keep-env): {', '.join(self.left_out)}."

    def preview(self) -> Plan:
        return self.launcher.plan(self.order)

    @contextmanager
    def prepared(self, *, attended: bool) -> Iterator[tuple[list[str], dict[str, str]]]:
        """Serve the gateway, and yield the agent's command and environment.

        `attended` says that a person can answer at the agent's own prompt.
        """
        self.order.require_program()
        with ExitStack() as stack:
            order = replace(self.order, scratch=stack.enter_context(_scratch_folder()))
            if order.urls:
                from mcp_actions.agents.session import serving

                session = stack.enter_context(serving(self.ws, self.caller, prompt=attended))
                urls = {server: session.url_for(server) for server in order.urls}
                order = replace(order, urls=urls, token=session.token)
            plan = self.launcher.plan(order)
            _write(plan)
            yield [order.program, *plan.args], {**order.environment, **plan.environment}


def choose(
    ws: Workspace,
    caller: Caller,
    agent: Agent,
    args: Sequence[str],
    *,
    folder: Path,
    only_ours: bool = False,
    keep_env: Collection[str] = (),
) -> Launch:
    """Work out what `agent`, started in `folder`, gets."""
    launcher = launcher_for(agent)
    works_in = folder.joinpath(*option_values(args, *launcher.folder_options)[-1:]).resolve()
    caller = projects.within(ws, replace(caller, name=agent), works_in)
    exposures = expose_all(ws, caller)
    held_back = environment.credentials(ws.registry.servers.values(), launcher.own_variables)
    left_out = [name for name in held_back if name not in keep_env]
    found = shutil.which(agent)
    order = Order(
        program=str(Path(found).absolute()) if found else agent,
        args=args,
        folder=works_in,
        environment=environment.without(left_out),
        urls={
            each.server: f"http://127.0.0.1:PORT/mcp/{each.server}"
            for each in exposures
            if not each.withheld
        },
        token="TOKEN",
        only_ours=only_ours or caller.locked_down,
        scratch=Path("SCRATCH"),
    )
    return Launch(ws, launcher, caller, folder, exposures, left_out, order)


def launcher_for(agent: str) -> Launcher:
    if agent not in LAUNCHERS:
        hint = did_you_mean(agent, LAUNCHERS) or f" Choose from {', '.join(LAUNCHERS)}."
        raise NotFound(f'There is no launcher for "{agent}".{hint}')
    return LAUNCHERS[agent]


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """A folder for its owner alone, which goes even if this process is killed."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="mcp-actions-"))
        if sys.platform != "win32":
            # The pipe closes however we end. `rm` follows no link into the user's own files.
            sweeper = subprocess.Popen(
                ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0"', folder],
                env={"PATH": os.defpath},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            stack.enter_context(sweeper)
        yield Path(folder)


def _write(plan: Plan) -> None:
    try:
        for path, text in plan.files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)
            path.write_text(text, encoding="utf-8")
        for path, target in plan.links.items():
            path.symlink_to(target)
    except OSError as error:
        raise SetupError(f"Cannot write {error.filename}: {error.strerror}.") from error
