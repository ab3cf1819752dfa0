"""Signed-in browsers. They are kept in memory, so stopping the server signs all of them out."""

import secrets
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any, Literal

SIGNED_IN_FOR = 7 * 86_400
LINK_VALID_FOR = 12 * 3_600  # the link may also have gone to a log that outlives the day
MOST_BROWSERS = 256
MOST_KEPT = 32

Tone = Literal["good", "info", "warn", "bad"]


@dataclass(frozen=True)
class Note:
    tone: Tone
    text: str


@dataclass
class Browser:
    token: str | None = None
    """The admin token that it signed in with. Revoking that signs the browser out."""
    csrf: str = field(default_factory=secrets.token_urlsafe)
    expires: float = field(default_factory=lambda: time.time() + SIGNED_IN_FOR)
    notes: list[Note] = field(default_factory=list)
    """For the next page that it is shown."""
    _kept: OrderedDict[str, Any] = field(default_factory=OrderedDict)

    def keep(self, value: object) -> str:
        """Hold a value for a later request. Returns the key with which to `take` it."""
        key = secrets.token_urlsafe(12)
        self._kept[key] = value
        if len(self._kept) > MOST_KEPT:
            self._kept.popitem(last=False)
        return key

    def take(self, key: str) -> Any:
        """The kept value, once. Everyone who comes later gets `None`."""
        return self._kept.pop(key, None)


class Browsers:
    def __init__(self) -> None:
        self.code = secrets.token_urlsafe()
        """The secret of the one-time link."""
        self._code_expires = time.time() + LINK_VALID_FOR
        self._by_cookie: OrderedDict[str, Browser] = OrderedDict()

    def redeem(self, code: str) -> bool:
        if time.time() >= self._code_expires or not same_secret(code, self.code):
            return False
        self._code_expires = 0
        return True

    def admit(self, browser: Browser) -> str:
        """Sign a browser in, and return its cookie."""
        cookie = secrets.token_urlsafe()
        self._by_cookie[cookie] = browser
        if len(self._by_cookie) > MOST_BROWSERS:
            self._by_cookie.popitem(last=False)
        return cookie

    def find(self, cookie: str) -> Browser | None:
        browser = self._by_cookie.get(cookie)
        return browser if browser and browser.expires > time.time() else None

    def forget(self, cookie: str) -> None:
        self._by_cookie.pop(cookie, None)


def same_secret(given: str, expected: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, expected)
