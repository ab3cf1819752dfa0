"""From a settings file to its text and what it says: the registry's, and other clients'."""

import json
import tomllib
from collections.abc import Callable

from mcp_actions import limits
from mcp_actions.errors import InvalidSettings
from mcp_actions.files import Json

ENOUGH_TO_REFUSE = limits.SETTINGS_FILE_BYTES + 1
"""How much of a file to read."""


def check_size(size: int, source: str) -> None:
    if size > limits.SETTINGS_FILE_BYTES:
        most = limits.SETTINGS_FILE_BYTES // limits.MIB
        raise InvalidSettings(f"{source} is over the limit of {most} MiB.")


def decoded(data: bytes, source: str) -> str:
    check_size(len(data), source)
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidSettings(
            f"{source}: line {line} is not UTF-8. Save the file as UTF-8."
        ) from None


def loaded(load: Callable[[str], Json], text: str, source: str, failure: str) -> Json:
    """What `load` makes of JSON or TOML. An error names the line, and quotes no value."""
    try:
        return load(text)
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}: {error.msg}"
    except tomllib.TOMLDecodeError as error:
        problem = str(error)
    except RecursionError:
        problem = "it is nested too deeply"
    except ValueError:
        problem = "it holds a number that is too long"
    raise InvalidSettings(f"{source} {failure}: {problem}.")
