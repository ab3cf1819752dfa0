"""Dumps made by each release, with rows in every table, must open in this one."""

import asyncio
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from mcp_actions.caller import PERSON
from mcp_actions.calls.journal import Attempt, Write
from mcp_actions.credentials.oauth.sealed_store import SealedStore
from mcp_actions.operations import inbox, log, tokens
from mcp_actions.store.call_log import Entry

RELEASES = [dump.parent for dump in Path(__file__).parents[1].glob("fixtures/*/store.sqlite.sql")]


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def restored(request, each_database, stored, workspace, home, monkeypatch):
    dump = (request.param / f"store.{each_database}.sql").read_text("utf-8")
    if each_database == "sqlite":
        home.mkdir()
        with closing(sqlite3.connect(stored.store.file)) as connection:
            connection.executescript(dump)
    else:
        import psycopg

        with psycopg.connect(os.environ["MCP_ACTIONS_DATABASE_URL"]) as connection:
            connection.execute(dump)
    monkeypatch.setenv("MCP_ACTIONS_KEY", "a-key-that-is-only-for-the-test-dump")
    workspace.add("crm", {"url": re.search(r"crm was at (\S+)", dump)[1]})
    return stored


def test_everything_is_still_there_and_usable(restored):
    ws, crm = restored, restored.registry.server("crm")
    [secret] = ws.secrets.list()
    assert (ws.secrets.get("github"), secret.projects) == ("fixture-value", ("shop",))
    assert [use.server for use in ws.secrets.uses()] == ["crm"]
    assert ws.sign_ins.state(crm).status == "signed_in"
    assert SealedStore(ws.store, ws.vault, crm).addresses() == {crm.url}
    assert list(ws.listings.seen(crm).listing.tools) == ["search"]
    assert asyncio.run(tokens.Verifier(ws).caller("mcpa_only-for-the-test-dump")).admin

    writes = [Write("crm", "post", {"n": n, "text": "é"}) for n in range(3)]
    answered, unknown, resolved = ws.journal.claim(Attempt("run", {"run": 2}), writes)
    assert answered.result == {"content": [{"type": "text", "text": "posted"}]}
    assert (unknown.state, resolved.state) == ("unknown", "replay")
    [item] = inbox.list_items(ws, PERSON)
    assert (item.id, item.arguments) == (unknown.inbox_id, writes[1].arguments)

    [call] = log.calls(ws, PERSON).calls
    assert (call.caller, call.tool) == ("flow:digest", "post")
    ws.call_log.write([Entry(call.time, "person", None, "crm", "post", "allow", 0.1, "ok")])
    assert log.totals(ws, PERSON)[0].tally.calls == 2
