"""The gateway's clients."""

import itertools
import random
import re
import time
from contextlib import suppress

from tests.benchmarks.soak.outcomes import CANCELLED, OK, UNKNOWN, WRONG, Outcome
from tests.support.gateway import Refused, text_of

THINK = 0.8  # seconds between calls, on average
TOOLS = ["read", "slow_read", "post", "slow_post"] * 4 + ["keep", "recall"]
SESSIONLESS = "new_web"
# While the database is down, a notification gets no 202.
_TOKEN_REFUSED = suppress(AssertionError)
# An agent gets an error's text, not its code.
KINDS = {
    UNKNOWN: "may have happened",
    "store_unavailable": "database",
    "server_unavailable": r"^(pipe|new_pipe|web|new_web|old_web|crm) |sign-in of crm",
}


def work(name, party, connect, servers, seed, outcomes, stopping):
    """Call until told to stop. `connect(agent)` gives the agent to go on with."""
    chance = random.Random(f"{seed} {name}")
    agent = connect(None)
    for number in itertools.count():
        if stopping.wait(chance.uniform(0, 2 * THINK)):
            break
        server, tool = chance.choice(servers), chance.choice(TOOLS)
        if server == SESSIONLESS and tool in ("keep", "recall"):
            continue
        began, mark = time.time(), f"{party}/{name}/{number}"
        try:
            if chance.random() < 0.02:
                with _TOKEN_REFUSED:
                    agent = connect(agent)
            if tool.startswith("slow") and not agent.modern and chance.random() < 0.05:
                verdict = _give_up(agent, f"{server}__{tool}", mark)
            else:
                verdict = _judge(agent.call(f"{server}__{tool}", mark=mark), party, tool, mark)
        except Refused as refusal:
            verdict = _failure(str(refusal))
        except Exception as error:
            verdict = "no answer", repr(error)
        outcomes.append(Outcome(began, party, server, tool, mark, *verdict))


def _give_up(agent, tool, mark):
    number, _ = agent.start("tools/call", name=tool, arguments={"mark": mark})
    time.sleep(0.1)
    with _TOKEN_REFUSED:
        agent.cancel(number)
    return (CANCELLED,)


def _judge(result, party, tool, mark):
    if result.get("isError"):
        return _failure(text_of(result))
    echoed = result.get("structuredContent")
    if tool == "recall":  # a new session has forgotten, but none may hold another party's mark
        right = echoed is not None and echoed.get("mark", party).split("/")[0] == party
    else:
        right = echoed == {"mark": mark}
    return (OK,) if right else (WRONG, str(result))


def _failure(text):
    return next((kind for kind, says in KINDS.items() if re.search(says, text)), "other"), text
