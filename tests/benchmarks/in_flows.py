"""The server, catalog and Prefect server that the benchmarks of flows share."""

import importlib
import os
import sys
from contextlib import contextmanager

from tests.benchmarks.figures import scratch
from tests.support.prefect_server import running_prefect
from tests.support.scripted import ROWS_SCHEMA, ScriptedServer, tool
from tests.support.workspaces import ScratchWorkspace

TEXT = {"text": "string"}
TABLE = {"rows": {"type": "array", "items": {"type": "object"}}}
TOOLS = [
    tool("small", TEXT, read_only=True),
    tool("write", TEXT),
    tool("rows", read_only=True, output=ROWS_SCHEMA, does={"rows": 5000}),
    tool("huge", read_only=True, does={"size": 20_000_000}),
    tool("image", read_only=True, does={"image": 4_000_000}),
    tool("upload", TABLE, read_only=True, does={"text": "ok"}),
    tool("nest", {"tree": "object"}, read_only=True),
    tool("slow", TEXT, read_only=True, does={"sleep": 0.02}),
    tool("slow_write", TEXT, does={"sleep": 0.02}),
]


@contextmanager
def prefect_folder():
    """A scratch folder, with a Prefect server that takes events but spends no core on them."""
    with scratch() as folder, running_prefect(folder, "--no-services") as url:
        os.environ["PREFECT_LOGGING_LEVEL"] = "WARNING"
        from prefect.settings import PREFECT_API_URL, temporary_settings

        with temporary_settings({PREFECT_API_URL: url}):
            yield folder
            settle()


def settle():
    """Let Prefect ship the last job's events, so that no job pays for another's."""
    from prefect.events.worker import EventsWorker

    EventsWorker.instance().wait_until_empty()


@contextmanager
def catalog_on(folder, transport):
    server = ScriptedServer(folder / transport, TOOLS, transport, record=False)
    workspace = ScratchWorkspace(folder / "workspace")
    workspace.add(transport, server)
    workspace.sync(transport)
    sys.path.insert(0, str(workspace.root))
    importlib.invalidate_caches()
    try:
        yield importlib.import_module(f"catalog.{transport}"), server
    finally:
        server.stop()
