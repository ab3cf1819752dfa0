"""Tells people of new inbox items, through Apprise."""

import concurrent.futures.thread  # noqa: F401 - Apprise needs it, and it cannot load during exit
import logging
from collections.abc import Callable, Sequence

from mcp_actions.caller import Caller
from mcp_actions.credentials import masking
from mcp_actions.credentials.references import References
from mcp_actions.errors import ActionError
from mcp_actions.store.backlog import Backlog
from mcp_actions.store.inbox import Item

logger = logging.getLogger(__name__)

_NOTIFIER = Caller(kind="person", name="inbox")
_GATHER = 0.2  # seconds; the items of a fan-out arrive together and share a message
_MOST_LINES = 10


class Notifier:
    """Sends in the background, once. A notification is a hint: the inbox is the record."""

    def __init__(self, urls: Callable[[], Sequence[str]], references: References) -> None:
        self._urls = urls
        self._references = references
        self._backlog = Backlog("inbox notifier", self._send, delay=_GATHER, capacity=2_000)

    def announce(self, item: Item) -> None:
        # Titles only: details may quote a server, and what is sealed stays so.
        self._backlog.add(f"{masking.mask(item.title)} (inbox item {item.id})")

    def _send(self, lines: list[str]) -> None:
        title = "1 item needs you" if len(lines) == 1 else f"{len(lines)} items need you"
        more = [f"… and {len(lines) - _MOST_LINES} more"] if len(lines) > _MOST_LINES else []
        body = "\n".join([*lines[:_MOST_LINES], *more, "See `mcp-actions inbox`."])
        for number, template in enumerate(self._urls(), 1):
            try:
                url = self._references.fill_text(template, _NOTIFIER)
                problem = _deliver(url, f"mcp-actions: {title}", body)
            except ActionError as error:
                problem = str(error)
            if problem:  # by its number, because such a URL is a credential
                logger.warning("Address %d of inbox.notify was not notified. %s", number, problem)


def _deliver(url: str, title: str, body: str) -> str | None:
    import apprise

    # Its messages quote addresses, tokens and all.
    logging.getLogger("apprise").disabled = True
    # Either setting would need a thread pool, which takes no work once the process is exiting.
    services = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, service_timeout=0))
    if not services.add(url):
        return "Apprise does not understand it."
    if not services.notify(body, title, body_format=apprise.NotifyFormat.TEXT):
        return "The service could not be reached, or refused the message."
    return None
