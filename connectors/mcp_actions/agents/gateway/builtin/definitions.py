"""The built-in tools as agents see them. A setting that no schema lists cannot be changed."""

from mcp_actions.agents.gateway.search import EXECUTE
from mcp_actions.files import Json
from mcp_actions.listings.records import Tool
from mcp_actions.operations.settings import TABLES
from mcp_actions.policy.built_in import CHANGING


def _text(description: str) -> Json:
    return {"type": "string", "description": description}


def _tool(name: str, description: str, required: Json, optional: Json | None = None) -> Tool:
    schema = {
        "type": "object",
        "properties": required | (optional or {}),
        "required": list(required),
        "additionalProperties": False,
    }
    return Tool(
        {
            "name": name,
            "description": description,
            "inputSchema": schema,
            "annotations": {"readOnlyHint": name not in CHANGING},
        }
    )


_SERVER = {"name": _text("The server's name.")}
_SKILL = {"name": _text("Small letters, digits and hyphens.")}
_PROJECT = {"project": _text("The project's name.")}
_TEXTS = {"type": "object", "additionalProperties": {"type": ["string", "null"]}}
_SERVER_SETTINGS = {
    "command": _text("The program to run. Give this or a url."),
    "args": {"type": "array", "items": {"type": "string"}},
    "env": _TEXTS,
    "cwd": _text("The program's folder."),
    "url": _text("The address of a remote server."),
    "headers": _TEXTS,
    "transport": {"type": "string", "enum": ["auto", "streamable", "sse"]},
    "oauth": {"type": "boolean", "description": "Whether a person signs in to it."},
    "timeout": {"type": "number", "description": "Seconds to wait for one answer."},
    "enabled": {"type": "boolean"},
}
_SKILL_TEXTS = {
    "description": _text("When an agent should use the skill."),
    "instructions": _text("The skill itself, in Markdown."),
}
_REFERENCES = "Never write a token: refer to one as ${secret:NAME} or ${VARIABLE}."

_ALL = (
    _tool("list_servers", "List the servers, and why any is withheld from this session.", {}),
    _tool(
        "explain",
        "Say whether this session may call a tool, and which rule decides it.",
        {"server": _text("The server's name."), "tool": _text("The tool's name on that server.")},
    ),
    _tool("test_server", "Connect to a server now, and say what it offers.", _SERVER),
    _tool(
        "create_server",
        f"Add a server, for workflows only: a person decides which agents get it. {_REFERENCES}",
        _SERVER,
        _SERVER_SETTINGS,
    ),
    _tool(
        "update_server",
        f"Change the given settings of a server. In env and headers, null removes. {_REFERENCES}",
        _SERVER,
        _SERVER_SETTINGS,
    ),
    _tool("delete_server", "Remove a server, with its sign-in and its catalog module.", _SERVER),
    _tool("list_projects", "List the projects and their folders.", {}),
    _tool(
        "update_settings",
        "Change how many seconds calls wait for an approval, and how many days records are kept.",
        {},
        {name: {"type": "number"} for name in TABLES},
    ),
    _tool(
        "sync_all",
        "List every server anew, and put the gateway and the skills into each project. "
        "New tools stay unpinned until a person runs `mcp-actions sync`.",
        {},
    ),
    _tool("list_skills", "List the workspace's skills, with their text.", {}),
    _tool("create_skill", "Add a skill. sync_all gives it to projects.", _SKILL | _SKILL_TEXTS),
    _tool("update_skill", "Change a skill's description or text.", _SKILL, _SKILL_TEXTS),
    _tool("delete_skill", "Remove a skill and its folder.", _SKILL),
    _tool(
        "list_project_files",
        "List a project's files, without those that git ignores.",
        _PROJECT,
        {"folder": _text("Only below this folder.")},
    ),
    _tool(
        "read_project_file",
        "Read a text file of a project.",
        _PROJECT | {"path": _text("Relative to the project's folder.")},
    ),
    _tool("get_project_memory", "Read a project's AGENTS.md, or else its CLAUDE.md.", _PROJECT),
    EXECUTE,
)
DEFINITIONS = {tool.name: tool for tool in _ALL}
