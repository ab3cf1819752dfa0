import pytest

from mcp_actions import limits
from mcp_actions.errors import RequestRefused, ServerUnavailable
from tests.support.scripted import tool

FOUR = [tool(name) for name in "abcd"]


def test_listing_holds_all_that_is_offered(scripted, connect, way):
    offers = {
        "resources": [{"uri": "note://1", "name": "one"}],
        "resource_templates": [{"uriTemplate": "note://{n}", "name": "any"}],
        "prompts": [{"name": "greet"}],
    }
    tools = [tool("a", vendor={"x": 1}), tool("b")]
    listing = connect(scripted(tools, instructions="Hi", page_size=1, **offers, **way)).listing()
    assert [each.raw for each in listing.tools.values()] == tools
    assert {kind: getattr(listing, kind) for kind in offers} == offers
    assert (listing.instructions, listing.server_info["name"]) == ("Hi", "scripted")


@pytest.mark.parametrize("cursors", ["empty", "stuck"])
def test_odd_cursors_give_each_tool_once_f4(scripted, connect, cursors):
    crm = connect(scripted(FOUR, page_size=2, cursors=cursors))
    assert list(crm.listing().tools) == list("abcd")


def test_endless_pages_stop_at_the_limit(scripted, connect, monkeypatch):
    monkeypatch.setattr(limits, "PAGES_PER_LISTING", 5)
    server = scripted(FOUR, page_size=2, cursors="endless")
    with pytest.raises(ServerUnavailable, match="limit of 5 pages"):
        connect(server).listing()
    assert len(server.received("tools/list")) == 5


def test_too_many_tools_name_the_limit(scripted, connect):
    tools = [{"name": f"t{n}"} for n in range(limits.TOOLS_PER_SERVER + 1)]
    with pytest.raises(ServerUnavailable, match="limit of 10,000 tools"):
        connect(scripted(tools)).listing()


def test_bad_tools_do_not_lose_the_good(scripted, connect, caplog):
    tools = [
        tool("a"),
        "junk",
        {"name": 7},
        {"name": "bare", "inputSchema": 3},
        tool("a", {"x": {}}),
    ]
    listing = connect(scripted(tools)).listing()
    assert list(listing.tools) == ["a", "bare"]
    assert listing.tools["a"].raw == tool("a")
    assert "has no name" in caplog.text


def test_failed_second_page_is_no_shorter_listing(scripted, connect):
    with pytest.raises(RequestRefused, match="Page two"):
        connect(scripted(FOUR, page_size=2, fail_page_two=True)).listing()


@pytest.mark.parametrize("does", [{"status": 503}, {"drop": True}, {"result": {}}])
def test_failed_listing_is_never_an_unknown_outcome(scripted, connect, does):
    with pytest.raises(ServerUnavailable):
        connect(scripted(FOUR, "http", on={"tools/list": does})).listing()


def test_refused_resources_do_not_lose_the_tools(scripted, connect):
    refusals = {"resources/list": {"rpc_error": [-32603, "No access"]}}
    listing = connect(scripted(FOUR, resources=[], on=refusals)).listing()
    assert (len(listing.tools), listing.resources) == (4, [])
