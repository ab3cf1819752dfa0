"""The `scripted` fixture: real MCP servers that do what the test says and record what they get.

    server = scripted([tool("post", {"text": "string"}, does={"drop": True, "times": 1})], "http")
    workspace.add("chat", server)
    ...
    assert server.calls() == [{"name": "post", "arguments": {"text": "hi"}}]

A tool echoes its arguments, as JSON text and as structured content, unless its `does` says
otherwise. `does` is a dict, or a list of dicts of which the first that applies is played.

When it applies (otherwise the tool echoes):
    times: n            only the first n calls, counted across restarts
    when: {...}         only calls with these argument values
What happens first, in this order; the call is already recorded:
    stderr: text        write to stderr
    notify: [[method, params], ...]
    progress: n         n progress reports, if the client asked for them
    sleep: seconds      or `hang: True`; a cancellation ends either, and is recorded
How it ends:
    exit: status        the process dies
    drop: True          the link is cut (on stdio the process ends)
    endless: text       that text, again and again, as a line, a body or an event
    status: 429         an HTTP status, with optional `retry_after` and `headers`
    rpc_error: [code, message]
    elicit: True        or the elicitation's params; the result is the client's answer
    ask: [method, params]     the same for sampling and roots
    set: True           keep the arguments, per session; `get: True` returns them
    environment: True   {"env", "cwd", "argv"} of the process
    rows: n             {"rows": [...]}, fitting ROWS_SCHEMA; 5,000 make about 1 MB
    size: n             a text of n bytes; `image: n` is an image of as many
    depth: n            {"trees": [...]}, 100 objects nested n deep
    error: text         an `isError` result
    text: text          a text-only result
    data: value         that value, as text and as structured content
    result: {...}       exactly this result; `raw: text` gives its bytes (as Latin-1)

Options of `scripted(tools, transport="stdio"|"http"|"sse", era="legacy"|"modern", ...)`:
    resources=[{"uri", "name", "text"}], resource_templates=[...], completions=[values],
    prompts=[{"name", "text": "Hello {who}"}], instructions=, capabilities=, version=
    on={method: does}   script any method: `on={"tools/list": {"status": 503}}`
    page_size=n, cursors="empty"|"stuck"|"endless", fail_page_two=True
    list_changed=False  do not announce `set_tools`
    record=False        keep no record of messages (for benchmarks)
    stderr=text, start_delay=seconds, exit_at_start=status
  stdio:
    noise=[lines]       written to stdout first (as Latin-1)
  HTTP:
    answers="sse"       event streams even where plain JSON would do
    bearer=token        401 without it; `challenge=` is the WWW-Authenticate value
    status=503          answer everything so
    redirect=url        307 (or `redirect_status=`) for every other path
    sessions=False, unknown_session_status=400, endpoint=url (HTTP+SSE)
    close_idle=True     close each connection after its answer, without saying so
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("scripted_server.py")
ROW_FIELDS = {
    "id": "integer",
    "name": "string",
    "score": "number",
    "open": "boolean",
    "note": "string",
}


def object_schema(properties=None, required=()):
    """A property is a schema, or just the name of its type."""
    schema = {
        "type": "object",
        "properties": {
            name: {"type": kind} if isinstance(kind, str) else kind
            for name, kind in (properties or {}).items()
        },
    }
    return {**schema, "required": list(required)} if required else schema


ROWS_SCHEMA = object_schema(
    {"rows": {"type": "array", "items": object_schema(ROW_FIELDS, ROW_FIELDS)}}, ["rows"]
)


def tool(name, properties=None, required=(), read_only=False, output=None, does=None, **fields):
    """A tool's definition. `output` is its output schema; `fields` are added as they are."""
    definition = {
        "name": name,
        "description": f"The {name} tool.",
        "inputSchema": object_schema(properties, required),
    }
    if read_only:
        definition["annotations"] = {"readOnlyHint": True}
    if output is not None:
        definition["outputSchema"] = output
    if does is not None:
        definition["does"] = does
    return definition | fields


def wait_until(condition, seconds=30):
    """Poll until `condition()` is true, and return its value."""
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, f"still not true after {seconds} s"
        time.sleep(0.02)
    return value


class ScriptedServer:
    """One scripted server. The client starts a stdio one; an HTTP one is already listening."""

    def __init__(self, folder, tools=(), transport="stdio", era="legacy", **options):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.script = {}
        self.change(tools=list(tools), transport=transport, era=era, **options)
        self.command = [sys.executable, "-S", "-E", str(PROGRAM), str(self.folder)]
        self.process = None
        self.port = 0
        if transport != "stdio":
            self.start()

    @property
    def url(self):
        path = "sse" if self.script["transport"] == "sse" else "mcp"
        return f"http://127.0.0.1:{self.port}/{path}"

    @property
    def entry(self):
        """Its settings in the registry."""
        if self.script["transport"] == "stdio":
            return {"command": self.command[0], "args": self.command[1:]}
        return {"url": self.url}

    def start(self):
        """Listen, on the same port as before."""
        self.process = subprocess.Popen(
            [*self.command, str(self.port)], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.port = int(self.process.stdout.readline())

    def stop(self):
        if self.process is not None:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def restart(self):
        """Start afresh, with every session forgotten."""
        self.stop()
        self.start()

    def change(self, **options):
        """Change options, also while it runs. None removes one."""
        merged = self.script | options
        self.script = {name: value for name, value in merged.items() if value is not None}
        draft = self.folder / "script.new"
        draft.write_text(json.dumps(self.script))
        draft.replace(self.folder / "script.json")

    def set_tools(self, tools):
        """Replace the tools, and tell connected clients that the list changed."""
        self.change(tools=list(tools))

    def log(self):
        """Every record: `pid`, `time`, `message` or `event`; on HTTP `headers` and `session`."""
        path = self.folder / "received.jsonl"
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def received(self, method=None):
        """The messages it got, with `pid` and, on HTTP, `headers`, `session`, `path`, `port`."""
        messages = [entry.pop("message") | entry for entry in self.log() if "message" in entry]
        return [message for message in messages if method in (None, message.get("method"))]

    def calls(self, name=None):
        """The tool calls it got, as {"name", "arguments"}."""
        calls = [message["params"] for message in self.received("tools/call")]
        return [
            {"name": call["name"], "arguments": call.get("arguments", {})}
            for call in calls
            if name in (None, call["name"])
        ]

    def events(self, kind):
        """Records of one kind: "start", "eof", "cancelled", "refused", "GET" or "DELETE"."""
        return [entry for entry in self.log() if entry.get("event") == kind]

    def starts(self):
        """How many times its process was started."""
        return len(self.events("start"))


@pytest.fixture
def scripted(tmp_path_factory):
    servers = []

    def start(tools=(), transport="stdio", era="legacy", **options):
        folder = tmp_path_factory.mktemp("scripted")
        servers.append(ScriptedServer(folder, tools, transport, era, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
