"""Bounds on outside input, set well above what real servers and users bring.

docs/limits.md states each one.
"""

MIB = 1024 * 1024

MESSAGE_BYTES = 128 * MIB
"""One message from a server, and one request to the gateway or the REST API."""

MESSAGE_DEPTH = 400
"""Levels of nesting in one message. Python cannot write or walk much more."""

SERVER_REQUESTS = 1_000
"""Pings and questions of one server that wait for our answer."""

UNSENT_NOTIFICATIONS = 10_000
"""Progress and log messages of one call that wait for an agent to read them."""

SETTINGS_FILE_BYTES = 16 * MIB
"""The registry, or a file given to `import`."""

SCHEMA_DEPTH = 64
"""Levels of nesting in one tool's schema."""

SCHEMA_STEPS = 200_000
"""Subschemas visited, through references and unions, to type or compare one schema.

Each 100 characters of a subschema's texts and values count as one, as does each pair of compared
union members.
"""

TYPES_PER_SCHEMA = 500
UNION_MEMBERS = 100
ENUM_VALUES = 5_000
"""Past one of these three, that part of a schema is typed loosely. Arguments are still checked."""

TOOLS_PER_SERVER = 10_000

PAGES_PER_LISTING = 2_000

CHECK_SECONDS = 2
CHECK_BYTES = 512 * MIB
"""Processor time, and memory beyond their own, to check one call's arguments against a schema."""

ARGUMENT_DEPTH = 250
"""Levels of nesting in one call's arguments."""

SECRET_BYTES = 1 * MIB
"""One stored secret."""

PROJECT_FILE_BYTES = 2 * MIB
"""One file that an agent reads with the built-in `read_project_file`."""

PROJECT_FILES_LISTED = 5_000
"""Paths in one answer of the built-in `list_project_files`."""

LOG_PAGE = 100_000
"""Calls in one page of the call log."""
