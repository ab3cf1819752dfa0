"""References in a URL. A value may supply its start; anywhere else it stays one value."""

import os
import re
from collections.abc import Callable
from urllib.parse import quote, urlsplit

from mcp_actions.registry.references import Reference, find, substitute


class Misfit(ValueError):
    def __init__(self, reference: Reference, reason: str) -> None:
        super().__init__(reason)
        self.reference = reference


def fill(text: str, value_of: Callable[[Reference], str]) -> str:
    """Raises `Misfit`, which never repeats the value."""
    references = find(text)
    url, *literals = substitute(text, lambda _: "\0").split("\0")
    for index, reference in enumerate(references):
        after = "".join(literals[index:])
        url += _part(reference, value_of(reference), url, after) + literals[index]
    if references and not _is_web_address(url):
        raise Misfit(references[0], "With it, `url` is not an http(s):// address.")
    return url


def _part(reference: Reference, value: str, before: str, after: str) -> str:
    if not before or value == reference.fallback:
        return value
    in_authority = not re.search("[/?#]", before.partition("://")[2])
    if in_authority and not re.match("[^/?#]*@", after):
        if re.fullmatch(r"[\w.:\[\]-]*", value):
            return value
        raise Misfit(reference, "Its value is not a host name or a port.")
    if value in (".", "..") and "?" not in before:
        raise Misfit(reference, "Its value would lead out of the path in `url`.")
    return quote(os.fsencode(value), safe="")


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https") and url.isprintable()
