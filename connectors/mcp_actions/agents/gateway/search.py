"""Two tools in place of a large catalog: one finds a tool, the other runs it."""

from mcp_actions.listings.records import Tool

SEARCH = Tool(
    {
        "name": "search_tools",
        "description": "Find the tools that you may use, by what they do. Gives the best matches "
        "with their names and input schemas. Run one with execute_tool.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {
                    "type": "string",
                    "maxLength": 1000,
                    "description": 'A few words, such as "create issue". Empty matches every tool.',
                },
                "limit": {"type": "integer", "minimum": 1, "maximum": 100, "default": 10},
            },
            "additionalProperties": False,
        },
        "annotations": {"readOnlyHint": True},
    }
)
EXECUTE = Tool(
    {
        "name": "execute_tool",
        "description": "Run a tool by name. Its own rule applies, as if it were called directly.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "name": {"type": "string", "description": "As listed, such as slack__search."},
                "arguments": {"type": "object", "description": "What its input schema asks for."},
            },
            "required": ["name"],
            "additionalProperties": False,
        },
    }
)
