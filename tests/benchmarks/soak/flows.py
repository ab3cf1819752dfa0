"""A process that runs flows until its input ends, and prints the outcome of each call.

The party "control" runs the same flows with plain Prefect tasks, to show Prefect's own growth.
"""

import importlib
import itertools
import json
import random
import select
import sys
import time

from prefect import flow, task
from prefect.runtime import flow_run

from mcp_actions import ActionError, BatchError
from tests.benchmarks.soak.outcomes import OK, REPLAYED, WRONG, Outcome

THINK = 3
party, seed, *servers = sys.argv[1:]


class Again(Exception):
    """Fails an attempt after its writes, so that the next one meets them in the journal."""


@task
def plain(mark):
    return {"mark": mark}


def report(began, server, tool, mark, result):
    if isinstance(result, BaseException):
        verdict = getattr(result, "code", type(result).__name__), str(result)
    elif result.data != {"mark": mark}:
        verdict = WRONG, str(result.data)
    else:
        verdict = (REPLAYED if result.replayed else OK,)
    print(json.dumps(Outcome(began, party, server, tool, mark, *verdict)), flush=True)


def call(server, tool, way, marks):
    """A result or an exception for each mark."""
    action = getattr(importlib.import_module(f"catalog.{server}"), tool)
    if way == "submit":
        futures = [action.submit(mark=mark) for mark in marks]
        return [future.result(raise_on_failure=False) for future in futures]
    try:
        if way == "call":
            return [action(mark=marks[0])]
        return action.batch([{"mark": mark} for mark in marks], concurrency=3)
    except BatchError as error:
        return [error.failures.get(place, result) for place, result in enumerate(error.results)]
    except ActionError as error:
        return [error] * len(marks)


@flow(retries=1)
def errands(run):
    chance = random.Random(f"{seed} {party} {run}")  # the same calls in each attempt
    for server in servers:
        tool = chance.choice(["read", "post", "slow_post"])
        way, count = chance.choice([("call", 1), ("submit", 2), ("batch", 5)])
        began, marks = time.time(), [f"{party}/{run}/{server}/{n}" for n in range(count)]
        if party != "control":
            for mark, result in zip(marks, call(server, tool, way, marks), strict=True):
                report(began, server, tool, mark, result)
        elif way == "submit":
            plain.map(marks).result()
        else:
            plain(marks[0])
    if flow_run.run_count == 1 and chance.random() < 0.5:
        raise Again


for number in itertools.count():
    errands(number)
    if select.select([sys.stdin], [], [], THINK)[0]:
        break
