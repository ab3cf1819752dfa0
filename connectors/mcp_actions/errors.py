"""Every error the package raises on purpose, shaped by what the caller does next.

ActionError
├── InvalidArguments      fix the call; nothing was sent
├── ToolError             the tool ran and said that it failed
│   └── RequestRefused    the server answered with a JSON-RPC error
├── ServerUnavailable     try later; nothing was sent, or repeating is safe
├── OutcomeUnknown        look at the other system; a write may have happened
├── SignInRequired        run `mcp-actions login`
├── Blocked               change a rule, or leave the tool alone
│   └── ApprovalNeeded    ask a person
├── UnexpectedResult      read `.raw`; the answer does not fit the expected type
├── BatchError            some items of a batch failed
└── SetupError            mend the workspace or the machine
    ├── InvalidSettings, NotFound, NameInUse, MissingReference
    └── StoreUnavailable, KeyUnavailable
"""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, ClassVar


class ActionError(Exception):
    """Base of all errors. `code` is stable, and the message never holds a secret.

    All but the message is keyword-only and optional, which is what lets errors be pickled.
    """

    code: ClassVar[str] = "action_error"

    def __init__(self, message: str, *, server: str | None = None, tool: str | None = None) -> None:
        super().__init__(message)
        self.server = server
        self.tool = tool


class InvalidArguments(ActionError):
    """The arguments do not fit the tool's schema. Nothing was sent."""

    code = "invalid_arguments"


class ToolError(ActionError):
    """The tool answered that it failed. `raw` is that answer."""

    code = "tool_error"

    def __init__(
        self,
        message: str,
        *,
        server: str | None = None,
        tool: str | None = None,
        raw: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(message, server=server, tool=tool)
        self.raw = dict(raw or {})


class RequestRefused(ToolError):
    """The server answered with a JSON-RPC error. `raw` has its code, message and data."""

    code = "request_refused"


class ServerUnavailable(ActionError):
    """The server could not be reached. The request did not run, or is safe to repeat."""

    code = "server_unavailable"

    def __init__(
        self,
        message: str,
        *,
        server: str | None = None,
        tool: str | None = None,
        retryable: bool = True,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message, server=server, tool=tool)
        self.retryable = retryable
        self.retry_after = retry_after


class OutcomeUnknown(ActionError):
    """The request was sent and not answered, so a write may have happened."""

    code = "outcome_unknown"

    def __init__(
        self,
        message: str,
        *,
        server: str | None = None,
        tool: str | None = None,
        timed_out: bool = False,
        too_large: bool = False,
    ) -> None:
        super().__init__(message, server=server, tool=tool)
        self.timed_out = timed_out
        self.too_large = too_large


class SignInRequired(ActionError):
    """The server wants a sign-in that only a person can give."""

    code = "sign_in_required"


class Blocked(ActionError):
    """A rule or a person refused this. Nothing was sent."""

    code = "blocked"


class ApprovalNeeded(Blocked):
    """The rule is Ask. Each front end catches this and asks in its own way."""

    code = "approval_needed"


class UnexpectedResult(ActionError):
    """The call succeeded, but `.data` or `.parse` cannot build the type from its answer."""

    code = "unexpected_result"


class BatchError(ActionError):
    """Some items of a batch failed.

    `results` has one entry per item, `None` where it failed; `failures` maps those positions to
    their errors.
    """

    code = "batch_failed"

    def __init__(
        self,
        message: str,
        *,
        server: str | None = None,
        tool: str | None = None,
        results: Sequence[Any] = (),
        failures: Mapping[int, ActionError] | None = None,
    ) -> None:
        super().__init__(message, server=server, tool=tool)
        self.results = results
        self.failures = dict(failures or {})


class SetupError(ActionError):
    """The workspace or the machine needs mending before anything can be sent."""

    code = "setup_error"


class InvalidSettings(SetupError):
    """Something a person wrote is wrong. `field` is its dotted path, where one is to blame."""

    code = "invalid_settings"

    def __init__(
        self,
        message: str,
        *,
        server: str | None = None,
        tool: str | None = None,
        field: str | None = None,
    ) -> None:
        super().__init__(message, server=server, tool=tool)
        self.field = field


class NotFound(SetupError):
    """There is no server, tool, persona, project, secret or item of that name."""

    code = "not_found"


class NameInUse(SetupError):
    """Something of that name exists, and was left as it is."""

    code = "name_in_use"


class MissingReference(SetupError):
    """A `${...}` reference cannot be filled in for this caller."""

    code = "missing_reference"


class StoreUnavailable(SetupError):
    """The database cannot be opened or written."""

    code = "store_unavailable"


class KeyUnavailable(SetupError):
    """The encryption key is out of reach, or is not the one the database was written with."""

    code = "key_unavailable"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, with its leading space; empty if nothing is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word[:200].casefold(), by_folded, n=1)
    return f' Did you mean "{by_folded[close[0]]}"?' if close else ""
