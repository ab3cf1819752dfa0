"""The table of commands. A command's module is imported only when that command runs."""

from cyclopts import App, Group

# section -> command -> (module:attribute under mcp_actions.cli, line in the overview)
COMMANDS = {
    "Workspace": {
        "init": ("workspaces:init", "Make a workspace that runs as it is."),
        "use": ("workspaces:use", "Choose your default workspace."),
        "doctor": ("doctor:doctor", "Check that this machine can run the workspace."),
        "import": ("transfer:import_", "Take over the servers of another MCP client."),
        "export": ("transfer:export", "Print the settings that point an agent at the gateway."),
    },
    "Servers": {
        "add": ("servers:add", "Add a server and generate its actions."),
        "list": ("servers:list_", "List the servers."),
        "show": ("servers:show", "Show one server's settings."),
        "edit": ("servers:edit", "Change a server's settings."),
        "remove": ("servers:remove", "Remove a server, its actions and its sign-in."),
        "enable": ("servers:enable", "Turn a server back on."),
        "disable": ("servers:disable", "Turn a server off and keep its settings."),
        "tools": ("tools:tools", "Connect now and list tools, resources and prompts."),
        "call": ("tools:call", "Call one tool."),
        "demo": ("demo:demo", "Run one of the two demo servers on stdio."),
    },
    "Catalog": {
        "sync": ("catalog:sync", "Pin what the servers list now, and regenerate."),
        "generate": ("catalog:generate", "Regenerate the catalog from the pinned listings."),
        "learn": ("catalog:learn", "Infer a tool's result type from real answers."),
    },
    "Credentials": {
        "login": ("sign_in:login", "Sign in to a server."),
        "logout": ("sign_in:logout", "Revoke and forget a sign-in."),
        "secret": ("secrets:app", "Keep secrets that the registry refers to."),
        "key": ("keys:app", "Export or rotate the encryption key."),
    },
    "Agents": {
        "policy": ("policies:app", "Allow, ask for or block tools."),
        "persona": ("personas:app", "Name a set of tools for an agent."),
        "project": ("projects:app", "Name a folder that has its own rules."),
        "gateway": ("gateway:gateway", "Serve the agents' tools as one MCP server on stdio."),
        "launch": ("launch:launch", "Start a coding agent with the gateway."),
    },
    "Operate": {
        "serve": ("serve:serve", "Serve the dashboard and the REST API."),
        "token": ("tokens:app", "Manage tokens for the REST API and MCP over HTTP."),
        "inbox": ("inbox:app", "See and answer what needs a person."),
        "log": ("log:log", "Show recent calls."),
        "completion": ("completion:completion", "Set up tab completion in your shell."),
    },
}

HELP = """\
Add an MCP server once and sign in once: its tools become typed Prefect tasks, and tools for agents.

The workspace is `--workspace DIR` (before the command), else `MCP_ACTIONS_WORKSPACE`, else the
nearest folder upward with `connectors/registry.toml`, else your default (see `use`).
"""


def build(*, overview: bool) -> App:
    """The command tree.

    With `overview`, commands carry their line from the table, so that listing them imports none.
    Without it, their help is their docstring.
    """
    app = App(
        name="mcp-actions",
        help=HELP,
        usage="mcp-actions [--workspace DIR] COMMAND [ARGS]" if overview else None,
        version=_version,
        # After a command, it would print ours in place of running the command, and report success.
        version_flags="--version" if overview else (),
        result_action="return_value",
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
    )
    options = Group("Options", sort_key=len(COMMANDS))
    for flag in (*app.help_flags, *app.version_flags):
        app[flag].group = options
    for place, (section, commands) in enumerate(COMMANDS.items()):
        group = Group(section, sort_key=place)
        for order, (name, (target, line)) in enumerate(commands.items()):
            app.command(
                f"mcp_actions.cli.{target}",
                name=name,
                help=line if overview else None,
                group=group,
                sort_key=order,
            )
    return app


def _version() -> str:
    from importlib.metadata import version

    return version("prefect-mcp-actions")
