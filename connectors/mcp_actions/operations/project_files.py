"""Reading a project's files: inside its folder after symlinks, and never what git ignores."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from mcp_actions import limits
from mcp_actions.caller import Caller
from mcp_actions.errors import Blocked, InvalidArguments, NotFound, SetupError
from mcp_actions.operations.projects import folder_of
from mcp_actions.workspace import Workspace

MEMORY_FILES = ("AGENTS.md", "CLAUDE.md")
GIT_WAIT = 30.0


@dataclass(frozen=True)
class Files:
    paths: tuple[str, ...]
    total: int
    """More than are in `paths` if the list was cut. A narrower folder shows the rest."""


@dataclass(frozen=True)
class Document:
    path: str
    text: str


def list_files(ws: Workspace, caller: Caller, project: str, folder: str = ".") -> Files:
    root = _root(ws, caller, project)
    start = _inside(ws, root, folder)
    if start is None:
        raise NotFound(f'Project {project} has no folder "{folder}".')
    paths = sorted(_unignored(root, start))
    shown = paths[: limits.PROJECT_FILES_LISTED]
    readable = tuple(path for path in shown if _file_inside(ws, root, path) == path)  # no links
    return Files(readable, len(readable) + len(paths) - len(shown))


def read_file(ws: Workspace, caller: Caller, project: str, path: str) -> Document:
    root = _root(ws, caller, project)
    target = _file_inside(ws, root, path)
    # One answer for all three, so that it says nothing about files that are not on offer.
    if target is None or target not in _unignored(root, target):
        raise NotFound(f'"{path}" is not a file of project {project}, or git ignores it.')
    return _document(root, target, path)


def memory(ws: Workspace, caller: Caller, project: str) -> Document:
    """What the project tells its agents, also where it is kept out of git."""
    root = _root(ws, caller, project)
    for name in MEMORY_FILES:
        target = _file_inside(ws, root, name)
        # A link of that name must not open any other ignored file.
        if target and (target in MEMORY_FILES or target in _unignored(root, target)):
            return _document(root, target, name)
    raise NotFound(f"Project {project} has neither {' nor '.join(MEMORY_FILES)}.")


def _document(root: Path, target: str, path: str) -> Document:
    try:
        with (root / target).open("rb") as file:
            data = file.read(limits.PROJECT_FILE_BYTES + 1)
    except OSError as error:
        raise NotFound(f'Cannot read "{path}": {error.strerror}.') from error
    if len(data) > limits.PROJECT_FILE_BYTES:
        most = limits.PROJECT_FILE_BYTES // limits.MIB
        raise InvalidArguments(f'"{path}" is over the limit of {most} MiB.')
    try:
        return Document(path, data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidArguments(f'"{path}" is not UTF-8 text.') from None


def _root(ws: Workspace, caller: Caller, project: str) -> Path:
    if caller.project not in (None, project):
        raise Blocked(f"This session belongs to project {caller.project}, and sees no other.")
    root = folder_of(ws, project)
    if not root.is_dir():
        raise NotFound(f"The folder of project {project} is missing: {root}.")
    return root


def _inside(ws: Workspace, root: Path, path: str) -> str | None:
    """Where `path` leads, relative to the project. Our own key and database never count."""
    if "\0" in path:
        return None
    target = Path(os.path.realpath(root / path))
    if not target.is_relative_to(root) or target.is_relative_to(ws.home.resolve()):
        return None
    return target.relative_to(root).as_posix()


def _file_inside(ws: Workspace, root: Path, path: str) -> str | None:
    target = _inside(ws, root, path)
    return target if target and os.path.isfile(root / target) else None  # noqa: PTH113 - never raises


def _unignored(root: Path, path: str) -> set[str]:
    listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", path]
    if any((folder / ".git").exists() for folder in (root, *root.parents)):
        output = _git(root, *listing)
    else:  # an empty repository elsewhere lets git apply the folder's own .gitignore files
        with tempfile.TemporaryDirectory() as empty:
            _git(root, "init", "--quiet", "--bare", empty)
            output = _git(root, f"--git-dir={empty}", "--work-tree=.", *listing)
    return {name.decode(errors="replace") for name in output.split(b"\0") if name}


def _git(root: Path, *arguments: str) -> bytes:
    # A repository's own settings could otherwise name a program for git to run.
    command = ["git", "--literal-pathspecs", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(
            command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, timeout=GIT_WAIT
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"Project files are read with git, which failed: {error}.") from error
    if done.returncode:
        raise SetupError(f"git cannot list {root}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
