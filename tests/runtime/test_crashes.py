"""Flows and servers killed at seeded random points. MCP_ACTIONS_TEST_CRASHES=200 runs it long."""

import json
import multiprocessing
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress

import pytest

from tests.support import crashing_flow
from tests.support.runs import make_pending, new_run
from tests.support.scripted import tool

RUNS = int(os.environ.get("MCP_ACTIONS_TEST_CRASHES", "4"))
INTENDED = Counter(crashing_flow.SINGLE + crashing_flow.BATCHED)


@pytest.mark.timeout(120 + 30 * RUNS)
def test_no_write_is_sent_twice_and_each_is_done_or_reported(scripted, workspace, in_prefect):
    server = scripted([tool("post", {"run": "string", "text": "string"}, does={"sleep": 0.005})])
    workspace.add("app", server)
    workspace.sync()
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        [crashing_flow.__name__, "mcp", "mcp_actions.runtime", "mcp_actions.calls.once"]
    )

    def start(run):
        make_pending(run)
        arguments = (run, workspace.root, workspace.environment())
        process = processes.Process(target=crashing_flow.attempt, args=arguments)
        process.start()
        return process

    def received(run):
        sent = (call["arguments"] for call in server.calls())
        return Counter(arguments["text"] for arguments in sent if arguments["run"] == str(run))

    totals = Counter()
    for seed in range(RUNS):
        chance, run = random.Random(seed), new_run("crashing")
        victim, after = ("flow", "server")[seed % 2], chance.randrange(1, INTENDED.total())
        first = start(run)
        while first.is_alive() and received(run).total() < after:
            time.sleep(0.002)
        time.sleep(chance.uniform(0, 0.015))
        with suppress(ProcessLookupError):
            os.kill(first.pid if victim == "flow" else server.log()[-1]["pid"], signal.SIGKILL)
        first.join()

        retry = start(run)
        retry.join()
        assert retry.exitcode == 0, seed
        report = json.loads((workspace.root / f"{run}.json").read_text())
        done, unknown = Counter(report["done"]), Counter(report["unknown"])
        assert done + unknown == INTENDED, seed
        assert done <= received(run) <= INTENDED, seed
        totals.update(done=done.total(), unknown=unknown.total())
        (server.folder / "received.jsonl").unlink()

    assert len(workspace.open().inbox.open_items()) == totals["unknown"]
    print(dict(totals))
