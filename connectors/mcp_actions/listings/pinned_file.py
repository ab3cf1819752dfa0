"""The format of `catalog/_listings/<server>.json`, and where it waits during a change."""

import codecs
import hashlib
from contextlib import suppress
from pathlib import Path

import orjson

from mcp_actions.errors import InvalidSettings
from mcp_actions.files import Json
from mcp_actions.listings.records import Listing, Names, Pinned
from mcp_actions.registry.server import module_name

FOLDER = Path("catalog", "_listings")
DRAFTS = Path("catalog", ".drafts")
"""Exists from before a change to the catalog until after it, or for good if that was killed."""
FORMAT = 1


def path(root: Path, server: str) -> Path:
    return root / FOLDER / f"{server}.json"


def module_path(root: Path, server: str) -> Path:
    return root / FOLDER.parent / f"{module_name(server)}.py"


def waiting_path(root: Path, server: str, module: bytes) -> Path:
    """Where a new listing waits that belongs to this text of the server's module.

    Two files cannot be renamed at once, so a change takes effect when its module is renamed, and
    readers take the listing from here until it has followed. The name covers both the new module
    and the old listing: once either is replaced, even by git, nothing is found under it.
    """
    digest = hashlib.sha256(module)
    with suppress(FileNotFoundError):
        digest.update(path(root, server).read_bytes())
    return root / DRAFTS / f"{digest.hexdigest()}.json"


def dump(pinned: Pinned) -> bytes:
    document = {
        "format": FORMAT,
        "names": {tool: vars(names) for tool, names in pinned.names.items()},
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
    listing = pinned.listing
    words = [*listing.tools, listing.instructions or ""]
    for names in pinned.names.values():
        words += [names.function, *names.arguments.values()]
    if not all(isinstance(word, str) for word in words):
        raise TypeError("names and instructions are text")
    tables = [*listing.prompts, *listing.resource_templates, listing.capabilities]
    if not all(isinstance(table, dict) for table in tables):
        raise TypeError("prompts, templates and capabilities are objects")
    return pinned
