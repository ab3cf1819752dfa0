"""The `protected` fixture: a scripted MCP server behind OAuth, and a person to sign in to it.

    server = protected([tool("search")], lifetime=60)
    workspace.add("crm", server)
    sign_in(workspace, "crm")             # in this process; `login(...)` runs the real command
    ...
    assert len(server.provider.token_requests("authorization_code")) == 1

The server is a `ScriptedServer` (without list-changed notifications) that any process can reach.
`server.provider` is its `AuthorizationServer`, which takes the other keywords; that module lists
them. A real browser needs no help: the provider sends it straight back, unless `consent=True`.

Options of the server itself, also settable later as attributes:
    scopes=["read"]              what its metadata suggests
    needs={"tool": "write"}      403 `insufficient_scope` for a tool without that scope
    public=["initialize", ...]   methods for which no token is checked
    refuse_all=True              401 whatever the token
"""

import io
import json
import shlex
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from mcp_actions.caller import PERSON
from tests.support import scripted_http
from tests.support.authorization_server import AuthorizationServer, listen
from tests.support.scripted import ScriptedServer
from tests.support.scripted_server import Scripted

METADATA_PATH = "/.well-known/oauth-protected-resource"

BROWSER = shlex.join(
    [sys.executable, "-c", "import sys, urllib.request as r; r.urlopen(sys.argv[1])", "%s"]
)
"""For the BROWSER variable: follows a link to its end, as a person who agrees would."""


def approve(link):
    """Play the person who opens `link` and agrees. Returns the address their browser is sent to."""
    url = urlsplit(link)
    with closing(HTTPConnection(url.netloc)) as browser:
        browser.request("GET", f"{url.path}?{url.query}&answer=allow")
        response = browser.getresponse()
        assert response.status == 302, response.read()
        return response.headers["Location"]


def sign_in(workspace, name, ask=approve):
    """Sign in without starting a process, and without syncing."""
    from mcp_actions.operations.sign_in import login

    return login(workspace.open(), PERSON, name, ask=ask)


def login(workspace, name, *options, paste=approve, env=None, check=True):
    """Run `mcp-actions login`, and type `paste(link)` when it prints a link."""
    command = [sys.executable, "-m", "mcp_actions", "login", name, *options]
    no_browser = {"BROWSER": "", "DISPLAY": "", "WAYLAND_DISPLAY": "", "SSH_CONNECTION": "x"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    env = workspace.environment(no_browser | (env or {}))
    with subprocess.Popen(command, cwd=workspace.root, env=env, text=True, **pipes) as process:
        link = process.stdout.readline()
        typed = paste(link.strip()) + "\n" if link.startswith("http") else ""
        stdout, stderr = process.communicate(typed, timeout=120)
    assert "Traceback" not in stderr, stderr
    assert not check or process.returncode == 0, stderr
    return subprocess.CompletedProcess(command, process.returncode, link + stdout, stderr)


class Gate(scripted_http.Handler):
    def do_GET(self):
        front = self.server.front
        if not self.path.startswith(METADATA_PATH):
            return super().do_GET()
        metadata = {
            "resource": front.url,
            "authorization_servers": [front.provider.issuer + front.provider.tenant],
            "scopes_supported": front.scopes,
        }
        return self.reply(200, json.dumps(metadata).encode(), {"Content-Type": "application/json"})

    def admit(self):
        """Read the request, and check its token before anything is recorded as received."""
        front = self.server.front
        self.scripted, self.sessions = self.server.scripted, self.server.sessions
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        message = json.loads(body or "{}")
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        grant = None if front.refuse_all else front.provider.grant_of(token)
        needed = front.needs.get(message.get("params", {}).get("name"))
        where = f'resource_metadata="http://127.0.0.1:{front.port}{METADATA_PATH}"'
        if not grant and message.get("method") not in front.public:
            status, challenge = 401, where
        elif grant and needed and needed not in grant.scope.split():
            status, challenge = 403, f'error="insufficient_scope", scope="{needed}", {where}'
        else:
            return self.admit_again(body)
        self.scripted.record(event="refused", status=status, token=token, path=self.path)
        self.reply(status, headers={"WWW-Authenticate": f"Bearer {challenge}"})
        return False

    def admit_again(self, body):
        source, self.rfile = self.rfile, io.BytesIO(body)
        try:
            return super().admit()
        finally:
            self.rfile = source


class ProtectedServer(ScriptedServer):
    refuse_all = False

    def __init__(
        self,
        folder,
        provider,
        tools=(),
        transport="http",
        era="legacy",
        scopes=("read",),
        needs=None,
        public=(),
    ):
        self.provider = provider
        self.scopes, self.needs, self.public = list(scopes), needs or {}, public
        self.listener = None
        super().__init__(folder, tools, transport, era)

    def start(self):
        scripted = Scripted(self.folder)
        self.listener = listen(Gate, self.port, front=self, scripted=scripted, sessions={})
        self.port = self.listener.server_port

    def stop(self):
        if self.listener:
            self.listener.shutdown()
            self.listener.server_close()
            self.listener = None

    def tokens(self):
        """The Authorization header of each tool call."""
        return [call["headers"].get("authorization") for call in self.received("tools/call")]


@pytest.fixture
def protected(tmp_path_factory):
    running = []

    def start(tools=(), transport="http", era="legacy", *, provider=None, **options):
        own = {name: options.pop(name) for name in ("scopes", "needs", "public") if name in options}
        if provider is None:
            running.append(provider := AuthorizationServer(**options))
        folder = tmp_path_factory.mktemp("protected")
        running.append(ProtectedServer(folder, provider, tools, transport, era, **own))
        return running[-1]

    yield start
    for server in running:
        server.stop()
