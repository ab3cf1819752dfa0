"""Each client's way to refer to a variable, in ours. What it takes literally stays literal."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath

from mcp_actions.errors import InvalidSettings
from mcp_actions.operations.importing.drafts import Draft, Source, as_text
from mcp_actions.registry.references import escape

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_BRACED = rf"\$\{{{NAME}(?::-[^{{}}]*)?\}}"
_EDITOR = r"\$\{([^{}]{1,200})\}"


def translator(source: Source, draft: Draft) -> Callable[[str], str]:
    """From a text of this server in the client's terms to the same in the registry's."""
    spellings: dict[str, tuple[str, Callable[[re.Match[str]], str | None]]] = {
        "claude": (_BRACED, lambda found: found[0]),
        "gemini": (rf"{_BRACED}|\$({NAME})", lambda found: reference(found[1]) or found[0]),
        "cursor": (_EDITOR, lambda found: _editor(source, draft, found[1])),
        "vscode": (_EDITOR, lambda found: _editor(source, draft, found[1])),
        "opencode": (r"\{(env|file):([^{}]+)\}", lambda found: _opencode(draft, *found.groups())),
    }
    if source.format not in spellings:
        return escape
    pattern, ours = spellings[source.format]

    def translate(text: str) -> str:
        if source.format == "claude" and re.fullmatch(r"(Bearer )?\$[A-Z][A-Z_]*", text):
            draft.note("A $NAME was kept as text. For a Gemini file, import with --from gemini.")
        pieces, end = [], 0
        for found in re.finditer(pattern, text):
            if (replacement := ours(found)) is None:
                continue
            before, end = text[end : found.start()], found.end()
            if before.endswith("$") and replacement.startswith("${"):
                raise InvalidSettings("a $ right before a variable cannot be written here.")
            pieces += [escape(before), replacement]
        return "".join([*pieces, escape(text[end:])])

    return translate


def reference(variable: str | None) -> str | None:
    return f"${{{variable}}}" if variable and re.fullmatch(NAME, variable) else None


def _editor(source: Source, draft: Draft, variable: str) -> str | None:
    kind, _, name = variable.partition(":")
    if kind == "env" and reference(name):
        return reference(name)
    if kind == "input":
        return _input(source, draft, name)
    if variable == "userHome":
        return "${HOME}"
    if variable in ("/", "pathSeparator"):
        return "/"
    if variable in ("workspaceFolder", "workspaceRoot", "workspaceFolderBasename"):
        return _folder(draft, variable)
    draft.note(
        f"${{{kind}{':...' if name else ''}}} has no counterpart here, and was kept as text."
    )
    return None


def _folder(draft: Draft, variable: str) -> str:
    whole = variable != "workspaceFolderBasename"
    if draft.folder is None:
        ours = "WORKSPACE_FOLDER" if whole else "WORKSPACE_FOLDER_BASENAME"
        draft.note(f"No project is known for ${{{variable}}}. Set {ours}, or edit the server.")
        return f"${{{ours}}}"
    value = str(draft.folder) if whole else draft.folder.name
    draft.note(f"${{{variable}}} became {value}.")
    return escape(value)


def _input(source: Source, draft: Draft, name: str) -> str:
    inputs = source.settings.get("inputs")
    for asked in inputs if isinstance(inputs, list) else ():
        if not isinstance(asked, dict) or asked.get("id") != name or asked.get("password"):
            continue
        if asked.get("default") is not None:
            draft.note(f'The input "{name}" became its default.')
            return escape(as_text(asked["default"], f"the default of {name}"))
    return draft.new_secret(name, name, f'The editor asked for "{name}".')


def _opencode(draft: Draft, kind: str, name: str) -> str | None:
    if kind == "env":
        return reference(name)
    # Settings from elsewhere must not be able to make us read a file and send it somewhere.
    return draft.new_secret(name, PurePosixPath(name).name, f"The file {name} was not read.")
