import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.postgres import race


@pytest.fixture
def webhook():
    """Answers a notification only once `release` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.received.put((self.path, body))
            server.release.wait(30)
            self.send_response(500 if "refuse" in self.path else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.release = queue.Queue(), threading.Event()
        server.release.set()
        server.url = f"json://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.release.set()
        server.shutdown()


def test_open_item_is_updated_and_not_doubled(stored):
    first = stored.inbox.post("drift", "crm", "1 change")
    second = stored.inbox.post("drift", "crm", "2 changes", detail="a\0b\ud800")
    assert first.id == second.id
    assert [(i.title, i.detail) for i in stored.inbox.open_items()] == [
        ("2 changes", "a\ufffdb\ufffd")
    ]
    stored.inbox.clear("drift", "crm")
    assert stored.inbox.open_items() == []
    assert stored.inbox.post("drift", "crm", "again").id != first.id


def test_racing_processes_post_one_item_and_one_settles_it(stored, workspace):
    seen = race(
        workspace,
        6,
        """
        def race(ws, number):
            item = ws.inbox.post("sign_in", "crm", "Sign in to crm again")
            start.wait()
            return [item.id, ws.inbox.settle(item.id, "dismissed", str(number))]
        """,
    )
    assert len({id for id, _ in seen}) == 1
    winners = [str(number) for number, (_, won) in enumerate(seen) if won]
    assert winners == [stored.inbox.get(seen[0][0]).answered_by]


def test_short_lived_process_notifies_once_and_without_arguments(workspace, webhook):
    workspace.set("inbox.notify", [f"{webhook.url}/${{secret:hook}}"])
    workspace.open().secrets.set("hook", "hook-token")
    workspace.python(
        """
        import pathlib
        from mcp_actions.caller import Caller
        from mcp_actions.workspace import Workspace
        approvals = Workspace(pathlib.Path.cwd()).approvals
        approvals.request(Caller(name="codex"), "crm", "hidden", {}, listed=False)
        for _ in range(2):
            approvals.request(Caller(name="codex"), "crm", "delete", {"who": "private-name"})
        """
    )
    [(path, body)] = webhook.received.queue
    assert path == "/hook-token"
    assert "Approve crm.delete for agent:codex" in body["message"]
    assert "private-name" not in json.dumps(body) and "hidden" not in body["message"]


def test_slow_service_holds_nobody_up_and_a_flood_becomes_one_message(workspace, webhook):
    workspace.set("inbox.notify", [webhook.url])
    inbox = workspace.open().inbox
    webhook.release.clear()
    inbox.post("drift", "first", "first changed")
    assert "first changed" in webhook.received.get(timeout=30)[1]["message"]
    for number in range(15):
        inbox.post("drift", f"s{number}", f"s{number} changed")
    webhook.release.set()
    _, body = webhook.received.get(timeout=30)
    assert body["title"] == "mcp-actions: 15 items need you"
    assert "and 5 more" in body["message"]


def test_bad_addresses_fail_nothing_and_are_not_shown(workspace, webhook):
    bad = ["nonsense://url-token", "${secret:absent}", f"{webhook.url}/refuse/url-token"]
    workspace.set("inbox.notify", [*bad, f"{webhook.url}/good"])
    done = workspace.python(
        """
        import logging, pathlib
        from mcp_actions.workspace import Workspace
        logging.basicConfig(level="INFO")
        Workspace(pathlib.Path.cwd()).inbox.post("drift", "crm", "crm changed")
        """
    )
    assert webhook.received.queue[-1][0] == "/good"
    assert all(f"Address {number} of inbox.notify" in done.stderr for number in (1, 2, 3))
    assert "url-token" not in done.stderr
