"""Attempts of a deployed flow run, each in its own process, as a worker starts them."""

import subprocess
import sys
from uuid import uuid4

from prefect.client.orchestration import get_client
from prefect.states import Pending

ENGINE = """
import sys
from prefect.client.orchestration import get_client
from prefect.flow_engine import run_flow
from prefect.flows import load_flow_from_entrypoint

with get_client(sync_client=True) as client:
    run = client.read_flow_run(sys.argv[1])
run_flow(load_flow_from_entrypoint(sys.argv[2]), flow_run=run)
"""


def new_run(flow_name):
    with get_client(sync_client=True) as client:
        deployment = client.create_deployment(client.create_flow_from_name(flow_name), uuid4().hex)
        return client.create_flow_run_from_deployment(deployment).id


def make_pending(run):
    with get_client(sync_client=True) as client:
        client.set_flow_run_state(run, Pending(), force=True)


def attempt(workspace, run, entrypoint, env=None):
    """Start the next attempt of `run`, whatever became of the last."""
    make_pending(run)
    return subprocess.Popen(
        [sys.executable, "-c", ENGINE, str(run), entrypoint],
        cwd=workspace.root,
        env=workspace.environment(env),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
