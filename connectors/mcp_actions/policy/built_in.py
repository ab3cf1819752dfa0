"""The gateway's own tools, by what a rule needs to know of them."""

LOOKING = (
    "list_servers",
    "explain",
    "test_server",
    "list_projects",
    "list_skills",
    "list_project_files",
    "read_project_file",
    "get_project_memory",
    "execute_tool",  # the tool that it runs gets a decision of its own
)
CHANGING = (
    "create_server",
    "update_server",
    "delete_server",
    "update_settings",
    "sync_all",
    "create_skill",
    "update_skill",
    "delete_skill",
)
NAMES = (*LOOKING, *CHANGING)
