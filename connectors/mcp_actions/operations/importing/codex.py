"""Codex's `config.toml`. It expands nothing: variables are named in settings of their own."""

from mcp_actions.errors import InvalidSettings
from mcp_actions.operations.client_files import table
from mcp_actions.operations.importing.drafts import Draft, Source
from mcp_actions.operations.importing.variables import reference
from mcp_actions.registry.base import Rule
from mcp_actions.registry.references import escape


def find(source: Source) -> list[Draft]:
    servers = table(source.settings, "mcp_servers")
    return [Draft(name, entry, source.folder) for name, entry in servers.items()]


def read(source: Source, draft: Draft) -> None:
    if url := draft.take("url", str):
        draft.settings |= {"url": escape(url), "transport": "streamable"}
        _read_address(draft)
    elif command := draft.take("command", str):
        draft.settings["command"] = escape(command)
        _read_program(draft)
    draft.settings["enabled"] = draft.take("enabled", bool) is not False
    draft.set_timeout(draft.entry.pop("tool_timeout_sec", None), 1)

    default = draft.take("default_tools_approval_mode", str)
    tools = draft.take("tools", dict) or {}
    draft.set_rules(
        _rule(default),
        only=draft.take_words("enabled_tools"),
        never=draft.take_words("disabled_tools") or (),
        each={tool: _rule(table(tools, tool).get("approval_mode", default)) for tool in tools},
    )


def _read_address(draft: Draft) -> None:
    headers = draft.take_pairs("http_headers", escape)
    headers |= draft.take_pairs("env_http_headers", _variable)
    if variable := draft.take("bearer_token_env_var", str):
        headers["Authorization"] = f"Bearer {_variable(variable)}"
    draft.settings["headers"] = headers
    draft.set_oauth("oauth", escape)
    resource = escape(draft.take("oauth_resource", str) or "")
    given = {"scopes": draft.take_words("scopes"), "resource": resource}
    if oauth := {key: value for key, value in given.items() if value}:
        draft.settings["oauth"] = table(draft.settings, "oauth") | oauth


def _read_program(draft: Draft) -> None:
    passed = [
        each.get("name") if isinstance(each, dict) else each
        for each in draft.take("env_vars", list) or ()
    ]
    env = {str(name): _variable(name) for name in passed} | draft.take_pairs("env", escape)
    draft.settings |= {"args": list(map(escape, draft.take_words("args") or ())), "env": env}
    if cwd := draft.take("cwd", str):
        draft.settings["cwd"] = escape(cwd)


def _variable(name: object) -> str:
    if isinstance(name, str) and (written := reference(name)):
        return written
    raise InvalidSettings("a setting that must name an environment variable holds something else.")


def _rule(mode: object) -> Rule:
    # `auto` and `writes` go by the server's own annotations, which here grant nothing.
    return "allow" if mode == "approve" else "ask"
