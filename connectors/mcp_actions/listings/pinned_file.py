"""The format of `catalog/_listings/<server>.json`."""

import codecs
from dataclasses import asdict
from pathlib import Path

import orjson

from mcp_actions.errors import InvalidSettings
from mcp_actions.files import Json
from mcp_actions.listings.records import Listing, Names, Pinned

FOLDER = Path("catalog", "_listings")
DRAFTS = Path("catalog", ".drafts")
"""Exists from before a change to the catalog until after it, or for good if that was killed."""
FORMAT = 1


def dump(pinned: Pinned) -> bytes:
    document = {
        "format": FORMAT,
        "names": {tool: asdict(names) for tool, names in pinned.names.items()},
        "learned": dict(sorted(pinned.learned.items())),
        **pinned.listing.to_json(),
    }
    del document["resources"]
    return orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def load(data: bytes, server: str) -> Pinned:
    place = f"{FOLDER.as_posix()}/{server}.json"
    remedy = f"Restore it from git, or delete it and run `mcp-actions sync {server}`."
    try:
        document = orjson.loads(data.removeprefix(codecs.BOM_UTF8))
        if document["format"] != FORMAT:
            raise InvalidSettings(
                f"{place} has format {document['format']}, and this release reads format "
                f"{FORMAT}. Upgrade mcp-actions.",
                server=server,
            )
        return _pinned(document)
    except orjson.JSONDecodeError as error:
        raise InvalidSettings(
            f"{place} is not valid JSON at line {error.lineno}: {error.msg}. {remedy}",
            server=server,
        ) from None
    except (KeyError, TypeError, AttributeError):
        raise InvalidSettings(f"{place} is not a pinned listing. {remedy}", server=server) from None


def _pinned(document: Json) -> Pinned:
    pinned = Pinned(
        Listing.from_json(document),
        {
            tool: Names(names["function"], {**names["arguments"]})
            for tool, names in document["names"].items()
        },
        {tool: {**schema} for tool, schema in document["learned"].items()},
    )
    words = [*pinned.listing.tools]
    for names in pinned.names.values():
        words += [names.function, *names.arguments.values()]
    if not all(isinstance(word, str) for word in words):
        raise TypeError("names are text")
    return pinned
