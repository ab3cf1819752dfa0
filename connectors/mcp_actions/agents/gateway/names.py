"""The names under which agents see tools and prompts."""

import hashlib
import re

ENTRY = "mcp-actions"
"""What the gateway calls itself, and the longest entry name that shortened names allow for."""

LONGEST = 64  # what the strictest model APIs take, the client's own prefix included
_UNFIT = re.compile(r"[^A-Za-z0-9_.-]")


def full_name(server: str, name: str, *, bare: bool) -> str:
    return name if bare else f"{server}__{name}"


def tool_name(server: str, tool: str, *, bare: bool) -> str:
    """The full name where a client can use it, else a shortened one.

    That ends in a hash of the tool's own name, so no other tool's coming or going changes it.
    """
    name = full_name(server, tool, bare=bare)
    room = LONGEST - len(f"mcp__{server if bare else ENTRY}__")
    if 0 < len(name) <= room and not _UNFIT.search(name):
        return name
    digest = hashlib.sha256(f"{server}__{tool}".encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{_UNFIT.sub('_', name)[: room - len(digest) - 1]}_{digest}"
