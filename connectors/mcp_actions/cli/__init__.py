"""The `mcp-actions` command: picks the workspace, runs one command, and turns errors into words."""

import atexit
import gc
import io
import signal
import sys
import traceback
from pathlib import Path

from cyclopts import CycloptsError

from mcp_actions.cli import app, console, usage
from mcp_actions.cli.console import UsageError
from mcp_actions.errors import ActionError, did_you_mean


def main() -> int:
    """Run the command line and return its exit status: 0, 1 for a failure, 2 for wrong usage."""
    # Most of a command's time goes on imports, which make many objects and little garbage.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # or Python walks them all again as it ends: a fifth of a `call`
    # Leaving by an exception lets locks, temporary files and child processes be cleaned up.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # also under cron's ASCII locale
    try:
        status = _run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        console.flush_or_drop()
        return 141  # what a shell reports for a program that SIGPIPE ended
    except CycloptsError as error:
        console.fail(usage.explain(error))
        return 2
    except UsageError as error:
        console.fail(usage.with_help(str(error), error.command))
        return 2
    except (ActionError, OSError) as error:
        console.fail(str(error))
        return 1
    except Exception:
        # Python's own report would not be masked.
        console.fail(f"This is a bug in mcp-actions. Please report it.\n{traceback.format_exc()}")
        return 1
    return status


def _run(words: list[str]) -> int:
    words = _take_workspace(words)
    if words[:1] == ["help"]:
        words = [*words[1:], "--help"]
    names = [name for commands in app.COMMANDS.values() for name in commands]
    overview = not words or words[0] in ("-h", "--help", "--version")
    if not overview and words[0] not in (*names, "__complete"):
        # Cyclopts would import every command to say the same.
        raise UsageError(f'There is no command "{words[0]}".{did_you_mean(words[0], names)}')
    commands = app.build(overview=overview)
    try:
        return commands(words) or 0
    except UsageError as error:
        error.command = commands.parse_commands(words)[0]
        raise


def _take_workspace(words: list[str]) -> list[str]:
    """Read the option by hand: after the command, the same word may belong to a server or agent."""
    option, equals, folder = words[0].partition("=") if words else ("", "", "")
    if option != "--workspace":
        return words
    rest = words[1:]
    if not equals and rest:
        folder, *rest = rest
    if not folder:
        raise UsageError("--workspace needs a folder.")
    console.choose_workspace(Path(folder))
    return rest
