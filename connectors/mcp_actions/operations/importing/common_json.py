"""The layout that Claude Code, Claude Desktop, Cursor, Gemini CLI and VS Code have in common."""

import re
from pathlib import Path

from mcp_actions.errors import InvalidSettings
from mcp_actions.operations.client_files import table
from mcp_actions.operations.importing.drafts import Draft, Source, in_tool_names
from mcp_actions.operations.importing.variables import translator
from mcp_actions.registry.patterns import remainders

TRANSPORTS = {
    "stdio": "auto",
    "http": "streamable",
    "streamable-http": "streamable",
    "streamableHttp": "streamable",
    "sse": "sse",
}


def find(source: Source) -> list[Draft]:
    settings = source.settings
    servers = table(settings, "servers") or table(settings, "mcp", "servers")
    servers = servers if source.format == "vscode" else table(settings, "mcpServers")
    shared = [Draft(name, entry, source.folder) for name, entry in servers.items()]
    local = []
    for path in table(settings, "projects"):
        own = table(settings, "projects", path, "mcpServers")
        disabled = _names(table(settings, "projects", path), "disabledMcpServers") or []
        for draft in shared:
            if draft.source_name in disabled or draft.source_name in own:
                draft.off_in.append(path)
        local += [
            Draft(name, entry, Path(path), {"enabled": name not in disabled}, only_in=path)
            for name, entry in own.items()
        ]
    return shared + local


def read(source: Source, draft: Draft) -> None:
    translate, settings = translator(source, draft), draft.settings
    kind = draft.take("type", str)
    if kind is not None and kind not in TRANSPORTS:
        raise InvalidSettings(f'its type "{kind[:40]}" is none of stdio, http and sse.')
    if url := draft.take("httpUrl", str):
        kind = "http"
    if url := url or draft.take("url", str) or draft.take("serverUrl", str):
        settings |= {"url": translate(url), "transport": TRANSPORTS[kind or "stdio"]}
        settings["headers"] = draft.take_pairs("headers", translate)
        draft.set_oauth("oauth", translate)
        draft.set_oauth("auth", translate)
    elif command := draft.take("command", str):
        settings["command"] = translate(command)
        settings["args"] = [translate(arg) for arg in draft.take_words("args") or ()]
        settings["env"] = draft.take_pairs("env", translate)
        if cwd := draft.take("cwd", str):
            settings["cwd"] = translate(cwd)
    draft.set_timeout(draft.entry.pop("timeout", None), 1000)

    switched_off = [draft.take("disabled", bool), draft.take("enabled", bool) is False]
    if any(switched_off) or not _permitted(source, draft.source_name):
        settings["enabled"] = False
    draft.set_rules(
        "allow" if draft.take("trust", bool) else "ask",
        only=draft.take_words("includeTools"),
        never=[
            *(draft.take_words("excludeTools") or ()),
            *(draft.take_words("disabledTools") or ()),
            *_excluded_tools(source, draft.source_name),
        ],
    )


def _permitted(source: Source, server: str) -> bool:
    """By Gemini's two lists of servers, of which the excluding one ignores letter case."""
    lists = table(source.settings, "mcp")
    allowed = _names(lists, "allowed")
    excluded = {name.strip().lower() for name in _names(lists, "excluded") or ()}
    return server.strip().lower() not in excluded and (not allowed or server in allowed)


def _excluded_tools(source: Source, server: str) -> list[str]:
    """By the file's own lists of tools, in each way that Gemini or Claude Code may spell one."""
    excluded = _names(table(source.settings, "tools"), "exclude") or []
    names = [*excluded, *(_names(table(source.settings, "permissions"), "deny") or ())]
    prefixes = [
        prefix
        for each in dict.fromkeys([server, in_tool_names(server), in_tool_names(server, ".:")])
        for prefix in (f"mcp__{each}__", f"mcp_{each.removeprefix('mcp_')}_", f"{each}__")
    ]
    return [
        *(name for name in excluded if not re.search(r"^mcp_|__|\(", name)),  # of any server
        *("*" for name in names if f"{name}__" in prefixes),
        *(rest for name in names for prefix in prefixes for rest in remainders(name, prefix)),
    ]


def _names(settings: dict[str, object], key: str) -> list[str] | None:
    return Draft("", dict(settings), None).take_words(key)
