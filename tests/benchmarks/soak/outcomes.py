"""What became of each call, as its caller saw it."""

from typing import NamedTuple

OK, REPLAYED, WRONG = "ok", "replayed", "WRONG ANSWER"
UNKNOWN, CANCELLED = "outcome_unknown", "cancelled"
NOT_SENT = ("server_unavailable", "store_unavailable")
EXPECTED = (OK, REPLAYED, UNKNOWN, CANCELLED, *NOT_SENT)


class Outcome(NamedTuple):
    began: float
    party: str
    """A token, a gateway on stdio or a flow process: each has connections of its own."""
    server: str
    tool: str
    mark: str
    """The call's one argument. Only a retried flow run uses one twice."""
    kind: str
    message: str = ""
