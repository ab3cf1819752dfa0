"""Where a server's program is, and what it gets to see of our environment."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

# Enough to find programs, files and the network. Any other variable may hold a credential.
INHERITED = frozenset(
    {
        *("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER"),
        *("LANG", "LC_ALL", "LC_CTYPE", "TZ"),
        *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"),
        *("ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"),
        *("all_proxy", "http_proxy", "https_proxy", "no_proxy"),
        *("CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
        *("SSL_CERT_DIR", "SSL_CERT_FILE"),
        *("DO_NOT_TRACK", "MCP_ACTIONS_HOME"),
    }
)


def environment(own: Mapping[str, str]) -> dict[str, str]:
    return {**{name: value for name, value in os.environ.items() if name in INHERITED}, **own}


def find_program(command: str, folder: Path, own: Mapping[str, str]) -> str | None:
    """A path counts from `folder`. A bare name is sought on PATH, then beside this Python.

    `own` is the server's `env`, which may bring its own PATH.
    """
    if os.sep in command:
        return shutil.which(str(folder / os.path.expanduser(command)))  # noqa: PTH111
    places = [*os.get_exec_path(environment(own)), str(Path(sys.executable).parent)]
    return shutil.which(command, path=os.pathsep.join(str(folder / place) for place in places))
