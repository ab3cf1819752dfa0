"""One attempt of a flow that writes, for a process that is about to be killed."""

import json
import os
import sys
from pathlib import Path

from prefect import flow
from prefect.client.orchestration import get_client
from prefect.flow_engine import run_flow
from prefect.settings import PREFECT_API_URL, temporary_settings

from mcp_actions import BatchError, OutcomeUnknown

SINGLE = ["a", "b", "same", "same", "c"]
BATCHED = ["d", "e", "twin", "twin", "f", "g"]


@flow
def crashing():
    from prefect.runtime import flow_run

    from catalog import app

    report = {"done": [], "unknown": []}
    for text in SINGLE:
        try:
            assert app.post(run=flow_run.id, text=text).data["text"] == text
            report["done"].append(text)
        except OutcomeUnknown:
            report["unknown"].append(text)
    failures = {}
    try:
        app.post.batch([{"run": flow_run.id, "text": text} for text in BATCHED], concurrency=2)
    except BatchError as error:
        failures = error.failures
    assert all(isinstance(failure, OutcomeUnknown) for failure in failures.values())
    for position, text in enumerate(BATCHED):
        report["unknown" if position in failures else "done"].append(text)
    Path(f"{flow_run.id}.json").write_text(json.dumps(report))


def attempt(run, root, environment):
    os.environ.update(environment)
    os.chdir(root)
    sys.path.insert(0, str(root))
    with temporary_settings({PREFECT_API_URL: environment["PREFECT_API_URL"]}):
        with get_client(sync_client=True) as client:
            flow_run = client.read_flow_run(run)
        run_flow(crashing, flow_run=flow_run)
