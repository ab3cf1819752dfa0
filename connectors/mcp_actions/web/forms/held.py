"""Tokens typed into a form stay on the server while a mistake in it is being corrected."""

import re
from collections.abc import Iterable

from mcp_actions.credentials.shapes import spans
from mcp_actions.errors import InvalidSettings
from mcp_actions.web.browsers import Browser

_STAND_IN = re.compile(r"\*\*\*(\d{1,6})\*\*\*")
_QUOTED = re.compile(r"""(?<=["'])[^\s"',:=\[\]{}][^"'\n]*(?=["'])""")


class Held:
    """The form sends `key` back in its field `held`."""

    def __init__(self, browser: Browser) -> None:
        self.tokens: list[str] = []
        self.key = browser.keep(self.tokens)

    def hide(self, text: str, name: str = "") -> str:
        """A setting with a stand-in, such as `***1***`, for each token."""
        for span in reversed(spans(text, name)):
            self.tokens.append(text[span.start : span.end])
            text = f"{text[: span.start]}***{len(self.tokens)}***{text[span.end :]}"
        return text

    def hide_in_file(self, text: str) -> str:
        """For JSON or TOML that may not parse. Each string goes under the name before it."""
        name = ""

        def hidden(string: re.Match[str]) -> str:
            nonlocal name
            before, name = name, string[0]
            return string[0] if _STAND_IN.search(string[0]) else self.hide(string[0], before)

        return _QUOTED.sub(hidden, self.hide(text))


def restored(posted: Iterable[tuple[str, object]], browser: Browser) -> list[tuple[str, object]]:
    """The fields of a form, with the tokens back in place of their stand-ins."""
    fields = list(posted)
    if not (key := dict(fields).get("held")):
        return fields
    tokens: list[str] = browser.take(str(key)) or []

    def token(stand_in: re.Match[str]) -> str:
        if not 0 < int(stand_in[1]) <= len(tokens):
            raise InvalidSettings("The starred tokens are no longer held. Enter them again.")
        return tokens[int(stand_in[1]) - 1]

    return [(name, _STAND_IN.sub(token, str(value))) for name, value in fields]
