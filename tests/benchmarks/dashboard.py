"""Each page with 50 servers, 2,000 tools and a million log rows, beside a tenth of that.

python -m tests.benchmarks.dashboard
"""

import os
import random
import time
import uuid
from contextlib import ExitStack
from functools import partial

from mcp_actions.listings.records import Listing, Pinned, Tool
from mcp_actions.operations import catalog_files
from mcp_actions.store.call_log import Entry
from tests.benchmarks.figures import Figure, medians, scratch, show
from tests.support.dashboard import Site
from tests.support.scripted import tool
from tests.support.workspaces import ScratchWorkspace

SERVERS, TOOLS_EACH, ROWS = 50, 40, 1_000_000
LOGGED_FOR = 29 * 86_400
BATCH = 20_000
VERBS = ("get", "list", "search", "create", "update")
NOUNS = ("issue", "page", "user", "invoice", "file", "event", "label", "comment")
TOOLS = [f"{verb}_{noun}" for verb in VERBS for noun in NOUNS]

PAGES = {
    "Servers": "/servers",
    "A server": "/servers/s01",
    "Edit a server": "/servers/s01/edit",
    "Catalog": "/catalog",
    "Catalog, searched": "/catalog?q=search+invoice",
    "An action": "/catalog/action?server=s01&tool=get_issue",
    "Inbox": "/inbox",
    "Activity, a day": "/activity",
    "Activity, a month": "/activity?period=month",
    "Activity, one server's errors": "/activity?period=month&server=s01&failed=on",
    "Activity, one tool": "/activity?period=month&server=s01&tool=get_issue",
    "Policies": "/policies",
    "What would an agent see": "/policies/preview",
    "Secrets": "/secrets",
    "Tokens": "/tokens",
    "Doctor, its last report": "/doctor",
}


def filled(folder, stack, share):
    """A served workspace with that share of the full size. No server of it is ever contacted."""
    os.environ["MCP_ACTIONS_HOME"] = str(folder / "home")
    workspace = ScratchWorkspace(folder / "workspace")
    site = Site(workspace, stack)
    names = [f"s{number:02}" for number in range(round(SERVERS * share))]
    listing = Listing({name: Tool(_definition(name)) for name in TOOLS[:TOOLS_EACH]})
    for number, name in enumerate(names):
        address = {"url": f"http://127.0.0.1:1/{name}"}
        workspace.add(name, address if number % 2 else {"command": "true"}, agents=True)
        catalog_files.save(site.ws, name, Pinned(listing))
        site.ws.listings.record_seen(site.ws.registry.server(name), listing)

    rows, chance, now = round(ROWS * share), random.Random(1), time.time()
    runs = [str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(rows // 100)]
    for first in range(0, rows, BATCH):
        entries = [
            Entry(
                time=now - LOGGED_FOR * (1 - number / rows),
                caller=f"flow:f{number % 20}",
                flow_run=runs[number // 100],
                server=chance.choice(names),
                tool=chance.choice(TOOLS),
                decision="allow",
                duration=chance.lognormvariate(-3, 1),
                outcome="ok" if chance.random() < 0.97 else "tool_error",
            )
            for number in range(first, first + BATCH)
        ]
        site.ws.call_log.write(entries)
    return site


def _definition(name):
    parameters = {"id": "string", "query": "string", "limit": "integer"}
    words = f"{name.replace('_', ' ').capitalize()} in the account, with its fields and history."
    return tool(name, parameters, ["id"], name.startswith(VERBS[:3]), description=words)


def measure():
    with scratch() as folder, ExitStack() as stack:
        sites = [filled(folder / str(share), stack, share) for share in (1, 0.1)]
        browsers = [site.forms().client for site in sites]
        for name, path in PAGES.items():
            loads = [
                partial(lambda get, to: get(to).raise_for_status(), b.get, path) for b in browsers
            ]
            full, tenth = medians(*loads, rounds=15, each=3)
            yield Figure(f"Page: {name}", full, tenth, "a tenth of the data", at_most=3)
        # No target: these checks look at every server and every generated file.
        full, tenth = medians(*(partial(browser.get, "/api/doctor") for browser in browsers))
        yield Figure("Doctor, checking again", full, tenth, "a tenth of the data")


if __name__ == "__main__":
    show(measure())
