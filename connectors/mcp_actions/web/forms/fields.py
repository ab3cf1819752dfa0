"""What a browser posted, read as text."""

import json
from collections.abc import Iterable
from contextlib import suppress

from mcp_actions.errors import InvalidSettings
from mcp_actions.files import Json


class Fields:
    """A field that was not sent reads as empty, as an unticked box does."""

    def __init__(self, pairs: Iterable[tuple[str, object]] = ()) -> None:
        self._values: dict[str, list[str]] = {}
        for name, value in pairs:
            self._values.setdefault(name, []).append(str(value).replace("\r\n", "\n"))

    def __getitem__(self, name: str) -> str:
        return self.exact(name).strip()

    def exact(self, name: str) -> str:
        return next(iter(self.every(name)), "")

    def every(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def number(self, name: str) -> int | None:
        """A page number or an id from an address. Anything else reads as not given."""
        text = self[name]
        return int(text) if text.isdecimal() and len(text) < 16 else None

    def json(self, name: str) -> Json:
        """An object that the page itself wrote into a hidden field."""
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(self[name]), dict):
                return value
        raise InvalidSettings("This form is damaged. Reload the page.")


def lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]
