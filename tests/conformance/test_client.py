"""The official conformance suite's client scenarios, through our own connection code.

The suite starts a command for each scenario, all at once. Ours only hands its scenario to this
process, which plays them one at a time: that saves loading the SDK sixty times over.
"""

import json
import re
import socketserver
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import pytest

from tests.conformance.client import play
from tests.support.workspaces import ScratchWorkspace

HAND_OVER = """
import json, os, socket, sys
scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as player:
    player.sendall(json.dumps([scenario, sys.argv[2], context]).encode() + b"\\n")
    sys.exit(player.makefile().read() or None)
"""

MUST_REFUSE = {
    "auth/iss-normalized",
    "auth/iss-supported-missing",
    "auth/iss-unexpected",
    "auth/iss-wrong-issuer",
    "auth/metadata-issuer-mismatch",
    "auth/resource-mismatch",
    "auth/scope-retry-limit",
}


@contextmanager
def player(folder, errors):
    class Scenario(socketserver.StreamRequestHandler):
        def handle(self):
            scenario, url, context = json.loads(self.rfile.readline())
            try:
                with closing(ScratchWorkspace(folder / scenario)) as workspace:
                    play(workspace, scenario, url, context)
            except Exception as error:  # in some scenarios, refusing to go on is what passes
                errors[scenario] = repr(error)
                self.wfile.write(repr(error).encode())

    class Player(socketserver.TCPServer):
        request_queue_size = 128

    with Player(("127.0.0.1", 0), Scenario) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.mark.parametrize(
    ("suite", "options", "scenarios", "unsupported"),
    [
        ("conformance-2025", ["--suite", "all"], 26, set()),
        # 32 are required. Of the 7 others, DPoP is an extension that we do not offer.
        (
            "conformance-2026",
            ["--requirements", "2026-07-28"],
            39,
            {"auth/dpop", "auth/dpop-nonce"},
        ),
    ],
)
def test_client_scenarios(
    tools, node_on_loopback, tmp_path, suite, options, scenarios, unsupported
):
    (tmp_path / "hand_over.py").write_text(HAND_OVER)
    runner = [*node_on_loopback, tools / "node_modules" / suite / "dist/index.js", "client"]
    errors = {}
    with player(tmp_path, errors) as port:

        def run(*options):
            command = ["--command", f"{sys.executable} -S hand_over.py {port}"]
            words = [*runner, *command, "--timeout", "200000", *options]
            return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

        done = run(*options)
        verdicts = re.findall(r"^(.) (\S+): \d+ passed, \d+ failed(.*)", done.stdout, re.MULTILINE)
        missed = {name for mark, name, rest in verdicts if mark != "✓" or "warning" in rest}
        # This one times a reconnection to within 200 ms, which a busy machine can miss.
        timed = "sse-retry"
        if timed in missed and any(run("--scenario", timed).returncode == 0 for _ in range(3)):
            missed.remove(timed)
    assert len(verdicts) == scenarios, done.stdout + done.stderr
    assert missed == unsupported, {name: errors.get(name) for name in missed}
    assert errors.keys() <= MUST_REFUSE | unsupported, errors
