"""What to say about a command line that the parser refused."""

from collections.abc import Sequence

from cyclopts import CycloptsError, MissingArgumentError, UnknownOptionError, UnusedCliTokensError

_AFTER_DASHES = "The program's own options go after --."
# Where the options or words that a command does not know most likely belong.
_ELSEWHERE = {
    "add": _AFTER_DASHES,
    "edit": _AFTER_DASHES,
    "launch": "The agent's own options go after --.",
    "call": "Write the tool's arguments as KEY=VALUE.",
    "learn": """Give the tool's arguments as JSON, such as --args '{"limit": 5}'.""",
}


def explain(error: CycloptsError) -> str:
    command = error.command_chain or ()
    advice = _ELSEWHERE.get(command[0], "") if command else ""
    if isinstance(error, UnknownOptionError):
        if (error.token.keyword or error.token.value).partition("=")[0] == "--workspace":
            advice = f"It goes first: mcp-actions --workspace DIR {' '.join(command)}"
        text = f"{error} {advice}"
    elif isinstance(error, UnusedCliTokensError):
        left = " ".join(error.unused_tokens or ())
        text = f'`{" ".join(command)}` has no use for "{left}". {advice}'
    elif isinstance(error, MissingArgumentError) and error.argument and not error.keyword:
        text = f"`{' '.join(command)}` needs {error.argument.name}."
    else:
        text = str(error)
    return with_help(text, command)


def with_help(text: str, command: Sequence[str]) -> str:
    return f"{text.rstrip()}\nSee `{' '.join(['mcp-actions', *command, '--help'])}`."
