import codecs
import json
from pathlib import Path

import pytest

from mcp_actions.errors import InvalidSettings
from mcp_actions.listings.records import Listing
from tests.support.scripted import tool


def test_a_pinned_listing_is_one_object_until_it_changes(workspace, scripted):
    server = scripted([tool("a")])
    workspace.add("app", server)
    listings = workspace.open().listings
    assert listings.pinned("app") is None

    workspace.sync()
    first = listings.pinned("app")
    assert listings.pinned("app") is first

    server.set_tools([tool("b")])
    workspace.sync()
    assert list(listings.pinned("app").listing.tools) == ["b"]


def test_a_seen_listing_outlasts_a_failure_and_belongs_to_one_address(workspace, each_database):
    workspace.add("app", {"url": "http://127.0.0.1:1/one"})
    ws = workspace.open()
    server, listing = ws.registry.server("app"), Listing.from_json({"tools": [tool("a")]})
    assert ws.listings.seen(server) is None

    ws.listings.record_failure(server, "down")
    assert (ws.listings.seen(server).listed_at, ws.listings.seen(server).error) == (None, "down")
    ws.listings.record_seen(server, listing)
    fresh = ws.listings.seen(server)
    assert (fresh.listing, fresh.error) == (listing, None)
    ws.listings.record_failure(server, "down again")

    stale = ws.listings.seen(server)
    assert stale.listing is fresh.listing
    assert (stale.listed_at, stale.error) == (fresh.listed_at, "down again")
    assert workspace.open().listings.seen(server) == stale
    workspace.set("servers.app.url", "http://127.0.0.1:1/two")
    assert ws.listings.seen(ws.registry.server("app")) is None


def test_nothing_secret_or_of_this_machine_is_pinned(workspace, scripted, monkeypatch, home):
    token = "sk-live-0123456789abcdef"
    monkeypatch.setenv("APP_TOKEN", token)
    monkeypatch.setenv("HOME", "/home/somebody")
    text = f"Uses {token} on {workspace.root}/data and {Path.home()}/notes."
    properties = {"key": {"enum": [token], "default": {"name": token}}}
    server = scripted(
        [tool("get", properties, description=text)],
        instructions=text,
        resources=[{"uri": "app://private-report", "name": "report", "text": "x"}],
    )
    workspace.add("app", server, env={"APP_TOKEN": "${APP_TOKEN}"})

    workspace.cli("sync")

    files = [path for path in (workspace.root / "catalog").rglob("*") if path.is_file()]
    committed = "".join(path.read_text() for path in files)
    for private in (token, str(workspace.root), "somebody", "private-report"):
        assert private not in committed
    assert "Uses *** on <workspace>/data and ~/notes." in committed
    assert not any(token.encode() in p.read_bytes() for p in home.rglob("*") if p.is_file())


def test_a_windows_checkout_reads_the_same_and_is_up_to_date(workspace, scripted, home):
    workspace.add("app", scripted([tool("get", description="One.\nTwo, caf\u00e9.")]))
    workspace.sync()
    clean = workspace.open().listings.pinned("app")
    files = [path for path in (workspace.root / "catalog").rglob("*") if path.is_file()]
    for path in files:
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))

    assert workspace.open().listings.pinned("app") == clean
    elsewhere = {"MCP_ACTIONS_HOME": str(home / "another machine")}
    assert "up to date" in workspace.cli("generate", "--check", env=elsewhere).stdout
    assert workspace.sync()[0].written == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps({"format": 2}), "has format 2, and this release reads format 1. Upgrade"),
        ('{\n"format": 1,\n<<<<<<< HEAD\n', "is not valid JSON at line 3"),
        ("[]", "is not a pinned listing"),
        ('{"format": 1, "names": {}, "learned": {}, "tools": [{"name": 1}]}', "is not a pinned"),
    ],
)
def test_a_newer_or_damaged_pinned_file_is_refused_and_kept(workspace, scripted, content, message):
    workspace.add("app", scripted([tool("get")]))
    path = workspace.script(content, "catalog/_listings/app.json")

    with pytest.raises(InvalidSettings, match=message):
        workspace.open().listings.pinned("app")
    assert message in workspace.sync()[0].error
    assert path.read_text() == content


def test_a_listing_pinned_by_the_first_release_still_generates(workspace):
    fixture = Path(__file__).with_name("format_1.json")
    workspace.add("app", {"command": "never-started"})
    workspace.script(fixture.read_text(), "catalog/_listings/app.json")

    workspace.cli("generate")

    module = (workspace.root / "catalog/app.py").read_text()
    assert "def fetch(*, size: int | Unset = UNSET) -> Request[FetchResult]:" in module
    assert "    total: int | float | None = None" in module
