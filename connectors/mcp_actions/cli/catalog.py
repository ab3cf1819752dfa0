"""`sync`, `generate` and `learn`."""

from __future__ import annotations

from collections import Counter
from difflib import unified_diff
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from mcp_actions.caller import PERSON
from mcp_actions.cli.console import UsageError, fail, note, say, show_json, workspace
from mcp_actions.cli.names import ServerName, ToolName
from mcp_actions.cli.options import AsJson, Flag, Repeated, json_object
from mcp_actions.errors import ApprovalNeeded

if TYPE_CHECKING:
    from mcp_actions.operations.catalog import Synced


def sync(
    *names: Annotated[ServerName, Parameter(help="The default is all servers that are enabled.")],
    check: Flag = False,
    json: AsJson = False,
) -> int:
    """Pin what the servers list now, show what changed, and regenerate the catalog.

    ```
    mcp-actions sync
    mcp-actions sync github --check
    ```

    Parameters
    ----------
    check
        Write nothing. Exit with 1 if a change is breaking or a server cannot be listed.
    """
    from mcp_actions.operations import catalog

    ws = workspace(mend=not check)
    chosen = [ws.registry.server(name).name for name in names]
    chosen = chosen or [name for name, server in ws.registry.servers.items() if server.enabled]
    note(
        f"Listing {', '.join(chosen)} ..."
        if chosen
        else "No enabled server. See `mcp-actions add`."
    )
    show = None if json else lambda result: show_synced(result, check=check)
    results = catalog.sync(ws, PERSON, names, check, show)
    if json:
        show_json(results)
    return int(any(result.error or (check and result.breaking) for result in results))


def show_synced(result: Synced, *, check: bool = False) -> None:
    """Print one server's outcome: what changed on stdout, its failure on stderr."""
    from mcp_actions.operations.catalog_drift import describe

    if result.error:
        named = (
            result.error if result.server in result.error else f"{result.server}: {result.error}"
        )
        state = "has changed all the same" if result.written else "is unchanged"
        fail(f"{named}\nThe catalog of {result.server} {state}.")
        return
    kinds = Counter(kind for kind, _ in {(c.kind, c.tool) for c in result.changes if c.tool})
    counts = [f"{kinds[kind]} {kind}" for kind in ("added", "changed", "removed") if kinds[kind]]
    if result.first:
        counts = ["not pinned yet"] if check else []
    elif not result.changes:
        counts = ["no changes"]
    tools = f"{result.tools} tool{'' if result.tools == 1 else 's'}"
    modules = [file for file in result.written if file.endswith(".py") and "__init__" not in file]
    wrote = "".join(f" Wrote {file}." for file in modules or result.written[:1])
    say(f"{result.server}: {', '.join([tools, *counts])}.{wrote}")
    for change in [] if result.first else result.changes:
        say(f"  {describe(change)}")
        if change.verdict == "reworded":
            lines = unified_diff(change.before.splitlines(), change.after.splitlines(), n=0)
            for line in list(lines)[2:]:
                if not line.startswith("@@"):
                    say(f"      {line}")
    _show_loosened(result.server, result.loosened)


def generate(*, check: Flag = False) -> int:
    """Regenerate the catalog from the pinned listings, offline. The bytes are the same each time.

    ```
    mcp-actions generate --check
    ```

    Parameters
    ----------
    check
        Write nothing. Exit with 1 if a file is out of date.
    """
    from mcp_actions.operations import catalog_files

    generated = catalog_files.generate(workspace(mend=False), PERSON, check)
    for server, loosened in generated.loosened.items():
        _show_loosened(server, loosened)
    for server in generated.unpinned:
        note(f"{server} has no pinned listing. Run `mcp-actions sync {server}`.")
    for file in generated.files:
        say(f"Out of date: {file}" if check else f"Updated {file}.")
    if not generated.files:
        say("The catalog is up to date.")
    elif check:
        note("Run `mcp-actions generate`.")
    return int(check and bool(generated.files))


def learn(
    name: ServerName,
    tool: Annotated[ToolName, Parameter(help="The tool, by its own name or its Python name.")],
    /,
    *,
    args: Repeated = (),
    allow_write: Flag = False,
    yes: Flag = False,
    forget: Flag = False,
) -> None:
    """Call a tool, infer its result type from the answers, and regenerate, so `.data` is typed.

    Field names and kinds are pinned, and no values. Learning again widens the type.

    ```
    mcp-actions learn github list_issues --args '{"owner": "PrefectHQ", "repo": "prefect"}'
    ```

    Parameters
    ----------
    args
        The arguments of one call, as a JSON object. Repeat it to learn from several answers.
    allow_write
        Call the tool although it is not marked read-only. The calls really happen.
    yes
        Approve the calls, if the tool's rule for workflows is Ask.
    forget
        Drop what was learned, and call nothing.
    """
    from mcp_actions.operations import catalog_learning

    if forget and args:
        raise UsageError("--forget calls nothing, so it takes no --args.")
    samples = [json_object(text) for text in args] or [{}]
    if forget:
        catalog_learning.unlearn(workspace(), PERSON, name, tool)
        say(f"{name}.{tool} has no learned type now.")
        return
    try:
        learned = catalog_learning.learn(
            workspace(), PERSON, name, tool, samples, allow_write=allow_write, approved=yes
        )
    except ApprovalNeeded as needed:
        raise ApprovalNeeded(f"{needed} Add --yes to approve it.") from None
    pinned = "These field names are pinned:" if learned.fields else "It has no field names."
    say(f"{learned.action}(...).data is typed now. {pinned}")
    for path in learned.fields:
        say(f"  {path}")


def _show_loosened(server: str, loosened: dict[str, str]) -> None:
    for tool, reason in loosened.items():
        say(f"  {server}.{tool} is typed loosely: {reason}.")
