"""Whatever a server lists, the menu holds only what clients accept."""

import json
import re

from hypothesis import example, given
from hypothesis import strategies as st
from mcp.types import ListToolsResult

from mcp_actions.agents.gateway.menu import Menu
from mcp_actions.listings.records import Listing, Tool
from mcp_actions.operations.exposure import Exposure
from mcp_actions.policy import Decision

ALLOW = Decision("allow", "")
KEYWORDS = ["anyOf", "oneOf", "allOf", "$ref", "$defs", "properties", "required", "type", "a"]
VALUES = st.recursive(
    st.sampled_from([None, True, 1, "a", "object", "#", "#/$defs/a", "#/allOf"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS), inner),
    max_leaves=12,
)
LONG_CHAIN = {
    "$ref": "#/$defs/0",
    "$defs": {f"{n}": {"$ref": f"#/$defs/{n + 1}"} for n in range(5000)},
}


def menu_of(listings, bare=False):
    exposures = []
    for server, tools in listings.items():
        listing = Listing({tool["name"]: Tool(tool) for tool in tools})
        decisions = dict.fromkeys(listing.tools, ALLOW)
        exposures.append(Exposure(server, None, listing, True, decisions, ALLOW))
    return Menu(exposures, bare=bare)


@given(st.sampled_from(["a", "s" * 40]), st.sets(st.text(max_size=90), max_size=6), st.booleans())
def test_every_name_fits_and_leads_to_its_own_tool_f36(server, names, bare):
    menu = menu_of({server: [{"name": name, "title": name} for name in names]}, bare)

    assert len({tool["name"] for tool in menu.tools}) == len(names)
    for tool in menu.tools:
        seen = f"mcp__{server if bare else 'mcp-actions'}__{tool['name']}"
        assert re.fullmatch(r"[\w.-]{1,64}", seen, re.ASCII)
        assert menu.routes[tool["name"]].tool.name == tool["title"]


@given(VALUES)
@example(LONG_CHAIN)
def test_every_schema_gets_a_plain_root_f42(schema):
    [tool] = menu_of({"crm": [{"name": "find", "inputSchema": schema}]}).tools

    assert tool["inputSchema"]["type"] == "object"
    assert not tool["inputSchema"].keys() & {"anyOf", "oneOf", "allOf", "$ref"}


def test_real_servers_can_be_listed_and_searched(shared):
    listings = {
        path.stem: json.loads(path.read_text())["tools"] for path in shared.glob("corpus/*.json")
    }
    menu = menu_of(listings)

    listed = ListToolsResult.model_validate({"tools": menu.tools_for_legacy}).tools
    assert len({tool.name for tool in listed}) == sum(map(len, listings.values()))
    assert menu.search("git log", limit=1)["tools"][0]["name"] == "git__git_log"
