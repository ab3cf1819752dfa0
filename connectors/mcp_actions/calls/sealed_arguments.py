"""A call's arguments as the journal and the inbox keep them."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from mcp_actions.files import Json

if TYPE_CHECKING:
    from mcp_actions.credentials.vault import Vault

_PURPOSE = "arguments of a call"


def seal(vault: Vault, arguments: Json) -> bytes:
    return vault.seal(json.dumps(arguments).encode(), _PURPOSE)


def unseal(vault: Vault, sealed: bytes) -> Json:
    arguments: Json = json.loads(vault.unseal(sealed, _PURPOSE))
    return arguments


def digest(vault: Vault, *parts: object) -> str:
    """Equal for equal values, in whatever order their keys were written."""
    return vault.digest(json.dumps(parts, sort_keys=True).encode())
