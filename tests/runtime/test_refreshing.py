"""A refresh within a flow, whatever Prefect is set to cache and to retry."""

import pytest
from prefect import flow

from mcp_actions import ServerUnavailable
from mcp_actions.caller import PERSON
from mcp_actions.maintenance import refresh_workspace
from mcp_actions.operations import catalog, catalog_search
from tests.support.scripted import tool


@pytest.mark.parametrize("fault", [{"status": 503}, {"page_size": 1, "fail_page_two": True}])
def test_a_failed_refresh_keeps_the_old_and_the_next_replaces_it_f5_f6(
    workspace, scripted, connect, any_settings, fault
):
    server = scripted([tool("a"), tool("b")], "http")
    connect(server)
    ws = workspace.open()

    def files():
        return {path: path.read_bytes() for path in workspace.root.glob("catalog/**/app.*[!c]")}

    def seen():
        return ws.listings.seen(ws.registry.server("app"))

    def found():
        return [hit.action for hit in catalog_search.search(ws, PERSON).items]

    @flow
    def refreshing():
        assert refresh_workspace(workspace.root) == {"app": "unchanged"}
        before = files()
        server.change(tools=[tool("c"), tool("d")], **fault)
        with pytest.raises(ServerUnavailable):
            refresh_workspace(workspace.root)
        assert len(before) == 3
        assert (files(), found()) == (before, ["app.a", "app.b"])
        assert seen().error

        server.change(status=None, fail_page_two=False)
        return refresh_workspace(workspace.root)

    assert refreshing() == {"app": "held"}  # losing a tool waits for a person
    (item,) = ws.inbox.open_items()
    assert "a: the tool is gone" in item.detail
    catalog.accept(ws, PERSON, "app")
    assert (found(), seen().error) == (["app.c", "app.d"], None)
    assert list(ws.listings.pinned("app").listing.tools) == ["c", "d"]
