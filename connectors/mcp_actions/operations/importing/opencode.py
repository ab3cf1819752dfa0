"""OpenCode's `opencode.json`, in the layouts of 1.x and 2.x."""

from collections.abc import Iterator
from typing import Any

from mcp_actions.errors import InvalidSettings
from mcp_actions.files import Json
from mcp_actions.operations.client_files import table
from mcp_actions.operations.importing.drafts import Draft, Source, in_tool_names
from mcp_actions.operations.importing.variables import translator
from mcp_actions.registry.base import Rule
from mcp_actions.registry.patterns import matches, remainders

EFFECTS: dict[str, Rule] = {"allow": "allow", "ask": "ask", "deny": "block"}


def find(source: Source) -> list[Draft]:
    mcp = table(source.settings, "mcp")
    # In 2.x these two are settings; in 1.x they could be the names of servers.
    layout = [key for key in ("servers", "timeout") if not _is_server(table(mcp, key))]
    servers = {name: entry for name, entry in mcp.items() if name not in layout}
    if "servers" in layout:
        servers |= table(mcp, "servers")
    return [Draft(name, entry, source.folder) for name, entry in servers.items()]


def read(source: Source, draft: Draft) -> None:
    translate, settings = translator(source, draft), draft.settings
    draft.take("type", str)
    if url := draft.take("url", str):
        settings |= {"url": translate(url), "headers": draft.take_pairs("headers", translate)}
        draft.set_oauth("oauth", translate)
    elif command := draft.take_words("command"):
        settings["command"], *settings["args"] = map(translate, command)
        settings["env"] = draft.take_pairs("environment", translate)
        if cwd := draft.take("cwd", str):
            settings["cwd"] = translate(cwd)

    timeout = draft.entry.pop("timeout", None)
    if isinstance(timeout, dict):
        draft.entry |= {f"timeout.{key}": 0 for key in timeout if key != "execution"}
        timeout = timeout.get("execution")
    draft.set_timeout(timeout or table(source.settings, "mcp", "timeout").get("execution"), 1000)

    usable = [
        rule.get("effect") == "allow"
        for rule in _rules_in(source.settings, "policies")
        if rule.get("action") == "mcp.use" and matches(str(rule.get("resource")), draft.source_name)
    ]
    switched_off = [draft.take("disabled", bool), draft.take("enabled", bool) is False]
    settings["enabled"] = not any(switched_off) and all(usable[-1:])
    _carry_permissions(source.settings, draft)


def _is_server(entry: Json) -> bool:
    return isinstance(entry.get("type"), str)


def _carry_permissions(settings: Json, draft: Draft) -> None:
    """There the last match wins, here the strictest pattern: never looser, at times stricter."""
    default: Rule = "ask"
    tools: dict[str, Rule] = {}
    for action, effect in _permissions(settings):
        # A server's name is matched as it stands in its tools' names. A denial counts either way.
        names = [in_tool_names(draft.source_name), *([draft.source_name] * (effect != "allow"))]
        for pattern in (rest for name in names for rest in remainders(action, f"{name}_")):
            if not isinstance(effect, str) or effect not in EFFECTS:
                raise InvalidSettings(f'the permission "{action}" must be allow, ask or deny.')
            rule = EFFECTS[effect]
            if not pattern.strip("*"):
                default, tools = rule, {}
                break
            exact = (tool for tool in tools if "*" not in tool and "?" not in tool)
            tools |= {tool: rule for tool in exact if matches(pattern, tool)} | {pattern: rule}
    draft.settings |= {"default": default, "tools": tools}


def _permissions(settings: Json) -> Iterator[tuple[str, Any]]:
    """Those that hold for any resource, which are the ones that apply to a server's tools."""
    given = settings.get("permission", {})
    for action, effect in given.items() if isinstance(given, dict) else [("*", given)]:
        if not isinstance(effect, dict):
            yield action, effect
        elif "*" in effect:
            yield action, effect["*"]
    for rule in _rules_in(settings, "permissions"):
        if rule.get("resource", "*") == "*":
            yield str(rule.get("action")), rule.get("effect")
    yield from ((action, "deny") for action, on in table(settings, "tools").items() if not on)


def _rules_in(settings: Json, key: str) -> list[Json]:
    rules = settings.get(key, [])
    if not isinstance(rules, list) or not all(isinstance(rule, dict) for rule in rules):
        raise InvalidSettings(f"the file's {key} must be a list of rules.")
    return rules
