"""Whole commands as a user runs them: start-up, `call`, `sync`, `generate`, `import` and REST."""

import json
import os
import shlex
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.benchmarks.figures import Figure, medians, scratch, show
from tests.codegen.checkers import pin
from tests.support.dashboard import Site
from tests.support.scripted import ROWS_SCHEMA, ScriptedServer, object_schema, tool
from tests.support.workspaces import ScratchWorkspace

PREFECT = "from prefect import flow, task"
FASTMCP = Path(sys.executable).with_name("fastmcp")
LIST_WITH_FASTMCP = """
import asyncio, json, sys
from fastmcp import Client
from fastmcp.client.transports import StdioTransport

turns = asyncio.Semaphore(8)

async def listed(command):
    async with turns, Client(StdioTransport(command[0], command[1:])) as client:
        return await client.list_tools()

async def main():
    await asyncio.gather(*map(listed, json.loads(sys.argv[1])))

asyncio.run(main())
"""


def tools(count):
    """Tools of a usual size, each with a nested argument, and one in five with a result type."""
    return [
        tool(
            f"updateThing{n}",
            {
                "thingId": {"type": "integer", "description": "Which one to change."},
                "state": {"enum": ["open", "closed", f"other{n}"]},
                "owner": object_schema({"name": "string", f"team{n}": "string"}, ["name"]),
                "labels": {"type": "array", "items": {"type": "string"}},
            },
            ["thingId"],
            output=None if n % 5 else ROWS_SCHEMA,
        )
        for n in range(count)
    ]


def start_up(folder):
    workspace = ScratchWorkspace(folder / "start")
    shared = os.environ.get("MCP_ACTIONS_TEST_SHARED")
    gitlab = shared and json.loads(Path(shared, "corpus/gitlab.json").read_bytes())["tools"]
    pin(workspace, {"large": gitlab or tools(292)})
    prefect, catalog, listing = medians(
        lambda: workspace.run(sys.executable, "-c", PREFECT),
        lambda: workspace.run(sys.executable, "-c", f"{PREFECT}; from catalog import large"),
        lambda: workspace.cli("list"),
        rounds=11,
    )
    source = "gitlab's" if gitlab else "a made-up"
    name = f"Import Prefect and {source} catalog of 292 tools"
    yield Figure(name, catalog, prefect, "Prefect alone", at_most=1.15)
    yield Figure("`list`", listing, prefect, "importing Prefect", at_most=0.45)


def calling(folder):
    workspace = ScratchWorkspace(folder / "call")
    small = tool("small", {"text": "string"}, read_only=True)
    rows = tool("rows", read_only=True, output=ROWS_SCHEMA, does={"rows": 5000})
    server = ScriptedServer(folder / "called", [small, rows], record=False)
    workspace.add("app", server)
    workspace.sync()
    peer = [FASTMCP, "call", "--command", shlex.join(server.command), "--json", "--target"]
    for name, label in (("small", "small"), ("rows", "5,000 rows")):
        costs = medians(
            lambda name=name: workspace.cli("call", "app", name, "--json"),
            lambda name=name: workspace.run(*peer, name),
        )
        yield Figure(f"`call`, {label}", *costs, "`fastmcp call`")

    with ExitStack() as stack:
        site = Site(workspace, stack)
        client = site.client(site.token("bench", admin=True))
        for name, label, each in (("small", "small", 200), ("rows", "5,000 rows", 10)):
            body = {"tool": name, "arguments": {}}
            costs = medians(
                lambda body=body: client.post(
                    "/api/servers/app/call", json=body
                ).raise_for_status(),
                lambda: client.get("/healthz").raise_for_status(),
                each=each,
            )
            yield Figure(f"REST call, {label}", *costs, "`/healthz`, the floor")
    workspace.close()


def many_servers(folder):
    def costs(count):
        workspace = ScratchWorkspace(folder / f"servers-{count}")
        servers = [
            ScriptedServer(folder / f"server-{count}-{n}", tools(100), record=False)
            for n in range(count)
        ]
        for n, server in enumerate(servers):
            workspace.add(f"s{n}", server)
        settings = folder / f"settings-{count}.json"
        entries = {f"s{n}": server.entry for n, server in enumerate(servers)}
        settings.write_text(json.dumps({"mcpServers": entries}))
        commands = json.dumps([server.command for server in servers])

        def first_sync():
            shutil.rmtree(workspace.root / "catalog", ignore_errors=True)
            workspace.cli("sync")

        def generate():
            for module in (workspace.root / "catalog").glob("s*.py"):
                module.unlink()
            workspace.cli("generate")

        def import_():
            empty = ScratchWorkspace(folder / "importing")
            empty.registry_path.write_text("")
            empty.cli("import", settings)

        def peer():
            workspace.run(sys.executable, "-c", LIST_WITH_FASTMCP, commands)

        return medians(first_sync, lambda: workspace.cli("sync"), generate, import_, peer, rounds=3)

    few, (first, again, generate, import_, peer) = costs(5), costs(50)
    yield Figure("First `sync`, 50 servers, 5,000 tools", first, peer, "FastMCP only listing them")
    yield Figure("`sync` with no change", again, peer, "FastMCP only listing them")
    yield Figure("`generate`, 5,000 tools", generate, few[2], "500 tools", at_most=10)
    yield Figure("`import`, 50 servers", import_, few[3], "5 servers", at_most=10)


def measure():
    with scratch() as folder:
        yield from start_up(folder)
        yield from calling(folder)
        yield from many_servers(folder)


if __name__ == "__main__":
    show(measure())
