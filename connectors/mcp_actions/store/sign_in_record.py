"""A row of the `sign_ins` table. It stands apart so that it loads without SQLAlchemy."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["not_needed", "signed_out", "signed_in", "failed"]


@dataclass(frozen=True, slots=True)
class SignIn:
    id: str
    """A digest of the server's name and its URL, as written and as filled in."""
    entry: str
    """A digest of the name and the URL as written."""
    status: Status = "not_needed"
    login: str = ""
    """Changes with each login and logout, so that news of an earlier one can be told apart."""
    account: str | None = None
    issuer: str | None = None
    reason: str | None = None
    challenge: str | None = None
    """What the server last asked for, as JSON."""
    changed_at: float = 0
