import argparse
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from tests.benchmarks.figures import scratch
from tests.benchmarks.soak import agents, verdicts
from tests.benchmarks.soak.database import Postgres
from tests.benchmarks.soak.gauges import Gauges
from tests.benchmarks.soak.outcomes import OK, Outcome
from tests.benchmarks.soak.upstreams import TIMEOUT, Upstreams
from tests.support.authorization import sign_in
from tests.support.gateway import HttpAgent, StdioAgent, in_background
from tests.support.prefect_server import running_prefect
from tests.support.processes import free_port, is_listening
from tests.support.scripted import wait_until
from tests.support.workspaces import REPOSITORY, ScratchWorkspace

HTTP_CLIENTS, STDIO_CLIENTS, TOKENS, FLOWS = 60, 4, 6, 4
ERAS = "legacy", "modern"
RECOVERY = 60  # seconds; replacing a silent server takes over 30
PAUSE, CALM = 4, 20  # between faults, and after the last
TOKEN_NAMES = [f"token{n}" for n in range(TOKENS)]


class Soak:
    def __init__(self, folder, stack, seed):
        self.stack, self.seed = stack, seed
        self.outcomes, self.recoveries, self.parties = [], [], set()
        self.gauges = stack.enter_context(closing(Gauges()))
        self.database = stack.enter_context(closing(Postgres()))
        os.environ["MCP_ACTIONS_DATABASE_URL"] = self.database.url
        self.upstreams = stack.enter_context(closing(Upstreams(folder)))
        self.logs = folder / "logs"
        self.logs.mkdir()
        self.workspace = ScratchWorkspace(folder / "workspace")
        for name, server in self.upstreams.servers.items():
            self.workspace.add(name, server, timeout=TIMEOUT, agents=True, default="allow")
        sign_in(self.workspace, "crm")
        self.workspace.sync()
        self.workspace.close()
        # On SQLite, Prefect's server stalls whole flow runs when the machine is busy.
        prefects = stack.enter_context(closing(Postgres())).url.replace(":", "+asyncpg:", 1)
        os.environ["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = prefects
        self.api = stack.enter_context(running_prefect(folder))

    def start_flows(self):
        env = {"PREFECT_API_URL": self.api, "PYTHONPATH": f"{self.workspace.root}:{REPOSITORY}"}
        for party in [*(f"flow{n}" for n in range(FLOWS)), "control"]:
            arguments = party, str(self.seed), *self.upstreams.servers
            process = self._start(party, "tests.benchmarks.soak.flows", *arguments, env=env)
            self.stack.callback(in_background(self._collect, process.stdout).result, RECOVERY)
            self.stack.callback(process.stdin.close)
            self.parties |= {party} - {"control"}

    def start_agents(self):
        port = free_port()
        tokens = [self.workspace.cli("token", "create", name).stdout for name in TOKEN_NAMES]
        server = self._start("serve", "mcp_actions", "serve", "--mcp-http", "--port", str(port))
        self.stack.callback(server.terminate)
        wait_until(lambda: is_listening(port), RECOVERY)

        def over_http(token, era, earlier):
            agent = HttpAgent(f"http://127.0.0.1:{port}/mcp", token.strip(), era).greet()
            if earlier:
                earlier.close()  # without a word, as most clients do
            return agent

        clients = [
            (TOKEN_NAMES[n % TOKENS], partial(over_http, tokens[n % TOKENS], ERAS[n // TOKENS % 2]))
            for n in range(HTTP_CLIENTS)
        ]
        for number in range(STDIO_CLIENTS):
            with self._logging(party := f"stdio{number}"):
                agent = StdioAgent(self.workspace, [], ERAS[number % 2])
            self.stack.callback(agent.close)
            self.gauges.watched[party] = agent.process.pid
            clients.append((party, lambda earlier, agent=agent: earlier or agent.greet()))

        stopping = threading.Event()
        shared = list(self.upstreams.servers), self.seed, self.outcomes, stopping
        for number, (party, connect) in enumerate(clients):
            working = in_background(agents.work, number, party, connect, *shared)
            self.stack.callback(working.result, 2 * RECOVERY)
            self.parties.add(party)
        self.stack.callback(stopping.set)

    def cause_faults(self, until):
        """One at a time, with the database as every sixth."""
        faults = list(self.upstreams.faults())
        random.Random(self.seed).shuffle(faults)
        restart = "PostgreSQL restarts", "crm", self._restart_database
        ordered = itertools.cycle(faults)
        for number in itertools.count():
            if time.time() > until:
                return
            fault, server, cause = next(ordered) if number % 6 else restart
            cause()
            # Only tokens call often enough to time a recovery.
            seconds, missing = self.await_answers(TOKEN_NAMES, [server])
            self.recoveries.append((fault, server, seconds, missing))
            print(f"{server}: {fault}; all answered after {seconds:.1f} s", file=sys.stderr)
            time.sleep(PAUSE)

    def await_answers(self, parties, servers, patience=RECOVERY):
        """How long until each party has had a fresh answer from each server, and which had none."""
        since, first = time.time(), len(self.outcomes)
        missing = set(itertools.product(parties, servers))
        while missing and time.time() < since + patience:
            time.sleep(0.2)
            missing -= {
                (each.party, each.server)
                for each in self.outcomes[first:]
                if each.began > since and each.kind == OK
            }
        return time.time() - since, missing

    def _restart_database(self):
        self.database.crash()
        self.upstreams.provider.end_access_tokens()  # a refresh needs the database
        time.sleep(3)
        self.database.start()

    def _collect(self, lines):
        for line in lines:
            self.outcomes.append(Outcome(*json.loads(line)))

    def _start(self, name, module, *arguments, env=None):
        with self._logging(name):
            process = subprocess.Popen(
                [sys.executable, "-m", module, *arguments],
                cwd=self.workspace.root,
                env=self.workspace.environment(env),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        self.stack.callback(process.wait, RECOVERY)
        self.gauges.watched[name] = process.pid
        return process

    @contextmanager
    def _logging(self, name):
        """Processes that start in this block write their stderr to a file."""
        ours = os.dup(2)
        with (self.logs / f"{name}.log").open("w") as log:
            os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(ours, 2)
            os.close(ours)


def run(folder, minutes, seed):
    """Yields what went wrong."""
    with ExitStack() as stack:
        soak = Soak(folder, stack, seed)
        soak.start_flows()
        soak.start_agents()
        everyone = soak.parties, soak.upstreams.servers, 3 * RECOVERY
        soak.await_answers(*everyone)
        soak.gauges.start_over()
        soak.cause_faults(until=time.time() + minutes * 60 - CALM)
        calm_since = time.time()
        seconds, missing = soak.await_answers(*everyone)
        if missing:
            yield f"never answered after the last fault: {sorted(missing)}"
        time.sleep(max(CALM - seconds, 0))
    time.sleep(4)  # the longest that a supervisor takes to end its program
    yield from verdicts.of_calls(soak.outcomes, calm_since)
    yield from verdicts.of_writes(soak.outcomes, soak.upstreams.servers.values())
    yield from verdicts.of_recovery(soak.recoveries)
    print(f"{len(soak.upstreams.provider.refreshes()):9} refreshes of the one sign-in")
    yield from verdicts.of_growth(soak.gauges)
    yield from verdicts.of_logs(sorted(soak.logs.iterdir()))
    left = soak.gauges.left()
    print(f"\n{len(soak.gauges.seen)} processes seen, {len(left)} left")
    for process in left:
        yield f"left running: {process.cmdline()}"
        process.kill()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.soak")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=1, help="for the calls and the faults")
    parser.add_argument("--logs", type=Path, help="a folder in which to keep each stderr")
    options = parser.parse_args()
    with scratch() as folder:
        try:
            problems = list(run(folder, options.minutes, options.seed))
        finally:
            if options.logs:
                shutil.copytree(folder / "logs", options.logs, dirs_exist_ok=True)
    print(
        "", *(f"FAILED: {problem}" for problem in problems) if problems else ["Passed."], sep="\n"
    )
    return bool(problems)


sys.exit(main())
