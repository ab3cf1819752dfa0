"""What a launcher is told, and what it answers. A launcher itself writes nothing."""

import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise, takewhile
from pathlib import Path
from typing import Literal

from mcp_actions.errors import NotFound, SetupError
from mcp_actions.files import Json
from mcp_actions.registry.server import module_name

Agent = Literal["claude", "codex", "gemini", "opencode"]

CALL_SECONDS = 86_400  # the gateway keeps the deadlines, so the agent's own must not come first
QUERY_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Order:
    program: str
    """Its full path, or its bare name if it was not found."""
    args: Sequence[str]
    """The user's own arguments for the agent."""
    folder: Path
    """Where the agent works."""
    environment: Mapping[str, str]
    urls: Mapping[str, str]
    """The gateway's address for each server that the agent gets."""
    token: str
    only_ours: bool
    scratch: Path
    """A private folder that lasts for the run."""

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    def entries(self, taken: Collection[str]) -> dict[str, str]:
        """`urls` by the name that the agent sees: the server's own, unless that is taken."""
        # Agents blur letter case, `-` and `_` in the names of tools, as module names do.
        theirs = set(map(module_name, taken))
        used = theirs | set(map(module_name, self.urls))
        entries = {}
        for server, url in self.urls.items():
            name = server
            if module_name(server) in theirs:
                spares = (f"{server}-gw{number or ''}" for number in count())
                name = next(spare for spare in spares if module_name(spare) not in used)
            entries[name] = url
        return entries

    def upward(self, *names: str) -> list[Path]:
        """These names in the launch folder and in each folder above it."""
        return [place / name for place in (self.folder, *self.folder.parents) for name in names]

    def require_program(self) -> None:
        if not Path(self.program).is_absolute():
            raise NotFound(f"{self.program} is not on PATH. Install it first.")

    def query(self, *args: str) -> str:
        """Run the agent's program for a quick answer."""
        self.require_program()
        command = " ".join([Path(self.program).name, *args])
        try:
            done = subprocess.run(
                [self.program, *args],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=QUERY_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise SetupError(f"`{command}` did not answer: {error}.") from error
        if done.returncode:
            raise SetupError(f"`{command}` failed: {done.stderr.strip()[-500:]}")
        return done.stdout


@dataclass(frozen=True, kw_only=True)
class Plan:
    args: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    """Added to the agent's environment."""
    files: Mapping[Path, str] = field(default_factory=dict)
    links: Mapping[Path, Path] = field(default_factory=dict)
    """Files and symlinks to make in the scratch folder."""
    added: Mapping[str, Json] = field(default_factory=dict)
    """What we put into a file or a variable, to show. The user's own part may hold a token."""


@dataclass(frozen=True, kw_only=True)
class Launcher:
    plan: Callable[[Order], Plan]
    headless: tuple[str, ...]
    """The arguments with which the agent reads a task from stdin, prints its answer and ends."""
    headless_marks: tuple[str, ...]
    """Arguments that show that nobody will be at the agent's prompt."""
    own_variables: tuple[str, ...]
    """Prefixes of the variables with which the agent reaches its model."""
    folder_options: tuple[str, ...] = ()
    """Options that make the agent work in another folder, and so in that folder's project."""


def option_values(args: Sequence[str], *options: str) -> list[str]:
    """What an agent's arguments give for these options, as `-o v`, `-o=v` or `-ov`, in order."""
    values = []
    for arg, following in pairwise([*takewhile("--".__ne__, args), ""]):
        option, _, value = arg.partition("=")
        if arg in options:
            values.append(following)
        elif option in options:
            values.append(value)
        elif arg[:2] in options:
            values.append(arg[2:])
    return values
