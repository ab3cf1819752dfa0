"""Where this package was installed from, so that a new workspace can get it from there too."""

import json
import re
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit

from mcp_actions.errors import InvalidSettings, SetupError

DISTRIBUTION = "prefect-mcp-actions"


def requirement(source: str | None = None) -> str:
    """A direct reference, never a bare name: anybody could publish that name on an index."""
    return f"{DISTRIBUTION} @ {_without_credentials(_as_url(source) if source else _installed())}"


def _as_url(source: str) -> str:
    with suppress(ValueError, OSError):
        if re.fullmatch(r"(git\+\w+|https?|file)://\S+", source) and urlsplit(source):
            return source
        return Path(source).resolve(strict=True).as_uri()
    raise InvalidSettings("--source must be a wheel, a checkout or a URL such as git+https://.")


def _installed() -> str:
    record = distribution(DISTRIBUTION).read_text("direct_url.json")  # PEP 610
    if record is None:
        raise SetupError(
            f"This copy of {DISTRIBUTION} does not say where it came from, and the workspace has "
            "to install it. Nothing was written. Give a wheel, checkout or git URL as --source."
        )
    origin = json.loads(record)
    url: str = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    # Never editable: a checkout's own `catalog` and `flows` would hide the workspace's.
    return f"{url}#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else url


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    user, _, host = parts.netloc.rpartition("@")
    if parts.scheme.endswith("ssh") and user:
        host = f"{user.partition(':')[0]}@{host}"  # an account such as git@, not a secret
    fragment = f"#{parts.fragment}" if parts.fragment else ""
    return f"{parts.scheme}://{host}{parts.path}{fragment}"
