"""`policy`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from mcp_actions.caller import PERSON, Caller, Context
from mcp_actions.cli.console import UsageError, note, say, show_json, table, workspace
from mcp_actions.cli.names import ServerName, ServerOption, ToolName
from mcp_actions.cli.options import (
    ANY_AGENT,
    AsJson,
    CallerOptions,
    Flag,
    Force,
    Repeated,
    split_lists,
    subcommands,
)
from mcp_actions.operations import exposure, modes, policies, projects
from mcp_actions.registry.base import Rule
from mcp_actions.workspace import Workspace

app = subcommands("policy", "Allow, ask for or block tools.")

ForWorkflows = Annotated[Flag, Parameter(help="The rules for flows, not those for agents.")]


@app.command(name="set")
def set_(
    name: ServerName,
    tool: ToolName,
    rule: Rule,
    /,
    *,
    workflows: ForWorkflows = False,
    force: Force = False,
) -> None:
    """Set the rule for one tool of a server, or for a pattern with * or ?.

    ```
    mcp-actions policy set slack '*search*' allow
    mcp-actions policy set slack 'delete_*' ask --workflows
    ```
    """
    ws = workspace()
    saved = policies.set_rule(ws, PERSON, name, tool, rule, workflows=workflows, force=force)
    is_pattern = saved.matched and saved.matched != (saved.tool,)
    covers = f" ({', '.join(saved.matched or ())})" if is_pattern else ""
    say(f"{name}: {saved.tool}{covers} is now {rule} for {_party(workflows)}.")
    if saved.matched is None:
        note(f"{name} was never listed, so the name is unchecked. Run `mcp-actions sync {name}`.")
    if saved.outranked:
        note(f"An exact name or a stricter pattern still decides {', '.join(saved.outranked)}.")
    if not workflows and not ws.registry.server(name).agents:
        note(f"{name} is for workflows only until you run `mcp-actions edit {name} --agents`.")


@app.command
def unset(name: ServerName, tool: ToolName, /, *, workflows: ForWorkflows = False) -> None:
    """Remove a rule, so that another rule or the server's default decides."""
    policies.unset_rule(workspace(), PERSON, name, tool, workflows=workflows)
    say(f"{name}: removed the rule for {tool}.")


@app.command
def default(name: ServerName, rule: Rule, /, *, workflows: ForWorkflows = False) -> None:
    """Set the rule for a server's resources and prompts, and for tools that have none."""
    policies.set_default(workspace(), PERSON, name, rule, workflows=workflows)
    say(f"{name}: the default is now {rule} for {_party(workflows)}.")


@app.command
def allow_read_only(name: ServerName, /, *, workflows: ForWorkflows = False) -> None:
    """Allow, by name, each tool that a server's pinned listing marks as read-only."""
    done = policies.allow_read_only(workspace(), PERSON, name, workflows=workflows)
    say(f"{name}: allowed {', '.join(done.allowed) or 'no tool'} for {_party(workflows)}.")
    if done.left:
        note(f"Left as they were (blocked, or named like a pattern): {', '.join(done.left)}.")


@app.command
def mode(
    mode: Literal["allow_all", "deny_all", "custom", "unset"] | None = None,
    /,
    *,
    allowed: Repeated = (),
    denied: Repeated = (),
    context: Context | None = None,
    project: str | None = None,
    force: Force = False,
    json: AsJson = False,
) -> None:
    """Replace the global policy, a context's or a project's. Without MODE, list them.

    ```
    mcp-actions policy mode allow_all --denied mcp__git__git_reset
    mcp-actions policy mode custom --project shop --allowed 'mcp__slack__*' --denied '*admin*'
    ```

    Parameters
    ----------
    mode
        `allow_all`: all but the denied. `deny_all`: only the allowed. `custom`: the allowed minus
        the denied.
    allowed
        `mcp__<server>__<tool>` patterns, separated by commas.
    denied
        The same.
    context
        Set this context's policy, which replaces the global one.
    project
        Set this project's policy, which replaces both.
    """
    ws = workspace()
    if mode is None and (allowed or denied):
        raise UsageError("--allowed and --denied need a mode: allow_all, deny_all or custom.")
    if mode == "deny_all" and denied:
        raise UsageError("deny_all ignores --denied. Use the mode custom.")
    if mode is not None:
        modes.set_mode(
            ws,
            PERSON,
            None if mode == "unset" else mode,
            allowed=split_lists(allowed),
            denied=split_lists(denied),
            context=context,
            project=project,
            force=force,
        )
    if mode or context or project:
        shown = [modes.get_mode(ws, PERSON, context=context, project=project)]
    else:
        shown = modes.list_modes(ws, PERSON)
    if json:
        show_json(shown)
        return
    table(
        ["policy", "mode", "allowed", "denied"],
        [(m.place, m.mode or "not set", ", ".join(m.allowed), ", ".join(m.denied)) for m in shown],
    )


@app.command
def explain(
    name: ServerName,
    tool: ToolName,
    /,
    *,
    caller: CallerOptions = ANY_AGENT,
    workflows: ForWorkflows = False,
    json: AsJson = False,
) -> None:
    """Say what an agent launched in this folder may do with a tool, and which rule decides.

    ```
    mcp-actions policy explain slack post_message --persona backoffice
    ```
    """
    ws = workspace()
    answer = exposure.explain(ws, _subject(ws, caller, workflows), name, tool)
    if json:
        show_json(answer)
    else:
        say(f"{answer.rule}: {answer.reason}.")


@app.command
def show(
    name: ServerOption = None,
    /,
    *,
    caller: CallerOptions = ANY_AGENT,
    workflows: ForWorkflows = False,
    json: AsJson = False,
) -> None:
    """Show what an agent launched in this folder would get, of one server or of all."""
    ws = workspace()
    subject = _subject(ws, caller, workflows)
    found = [exposure.expose(ws, subject, name)] if name else exposure.expose_all(ws, subject)
    if json:
        show_json(
            [{"server": e.server, "withheld": e.withheld, "tools": e.decisions} for e in found]
        )
        return
    rows: list[tuple[str, ...]] = []
    for each in found:
        if each.withheld:
            rows.append((each.server, "*", "withheld", each.withheld))
        elif not each.listed:
            rows.append((each.server, "*", "unknown", "it was never listed"))
        else:
            rows += [(each.server, tool, d.rule, d.reason) for tool, d in each.decisions.items()]
    table(["server", "tool", "rule", "because"], rows)


def _subject(ws: Workspace, options: CallerOptions, workflows: bool) -> Caller:
    if workflows:
        return Caller(kind="flow")
    caller = projects.within(ws, options.caller(), Path.cwd())
    if caller.project != options.project:
        note(f"This folder belongs to project {caller.project}.")
    return caller


def _party(workflows: bool) -> str:
    return "flows" if workflows else "agents"
