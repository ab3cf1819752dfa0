"""Many processes on one sign-in, some of which end badly."""

import asyncio
import os
import pty
import signal
import subprocess
import sys
import threading
from concurrent import futures
from contextlib import contextmanager

import pytest
from mcp import Client, StdioServerParameters

from mcp_actions import loop
from mcp_actions.errors import SignInRequired
from mcp_actions.store import presence
from tests.support.authorization import BROWSER, login
from tests.support.scripted import wait_until

PRELUDE = """
import os, sys, time
from mcp_actions import loop
from mcp_actions.caller import PERSON
from mcp_actions.calls.records import Call
from mcp_actions.workspace import Workspace, find_root

def call(**options):
    return Workspace(find_root(None)).calls.call(Call("crm", "post", {}, PERSON, **options))
"""

CROWD = f"""{PRELUDE}
import multiprocessing
import mcp_actions.credentials.oauth.grant, mcp_actions.upstream.pool  # once, not in each child

def worker(number):
    if "MCP_ACTIONS_DATABASE_URL" in os.environ:
        os.environ["MCP_ACTIONS_HOME"] += f"-{{number}}"
    together.wait()
    loop.run(call())

forking = multiprocessing.get_context("fork")
together = forking.Barrier(int(sys.argv[1]))
workers = [forking.Process(target=worker, args=[number]) for number in range(together.parties)]
for process in workers:
    process.start()
for process in workers:
    process.join()
print([process.exitcode for process in workers].count(0))
"""


def start(workspace, code, **options):
    command = [sys.executable, workspace.script(code)]
    return subprocess.Popen(command, env=workspace.environment(), text=True, **options)


def test_a_crowd_meets_an_expired_token_with_one_refresh_f18(
    workspace, crm, each_database, monkeypatch
):
    size = 16 if each_database == "postgres" else 8
    monkeypatch.setenv("MCP_ACTIONS_KEY", "shared by all workers, through their secrets")
    crm = crm(token_delay=1)
    crm.sign_in_expired()

    done = workspace.python(CROWD, size)
    assert done.stdout == f"{size}\n", done.stderr
    assert len(crm.provider.refreshes()) == 1
    assert (len(crm.server.calls()), len(set(crm.server.tokens()))) == (size, 1)


def test_a_caller_that_gives_up_and_exits_still_saves_the_new_token_f18(workspace, crm):
    crm = crm()
    crm.sign_in_expired()
    crm.provider.may_answer.clear()
    code = f"""{PRELUDE}
job = loop.Job(call())
input()
job.cancel()
print(type(job.future.exception()).__name__, flush=True)
"""
    with start(workspace, code, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        wait_until(crm.provider.refreshes)
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "CancelledError\n"
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        crm.provider.may_answer.set()
    assert not crm.server.calls()

    crm.call()
    assert len(crm.provider.refreshes()) == 1


@contextmanager
def refreshing(workspace, crm):
    """Another process, whose refresh has reached the provider and is held there."""
    crm.sign_in_expired()
    crm.provider.may_answer.clear()
    with start(workspace, f"{PRELUDE}\nloop.run(call())") as refresher:
        try:
            wait_until(crm.provider.refreshes)
            yield refresher
        finally:
            refresher.kill()


def test_after_kill_9_of_the_refresher_one_of_a_crowd_takes_over_f18(
    workspace, crm, each_database, home, monkeypatch
):
    monkeypatch.setenv("MCP_ACTIONS_KEY", "shared by all workers, through their secrets")
    crm = crm()
    with refreshing(workspace, crm):
        crm.provider.may_answer = threading.Event()  # the first request stays held for good
        crm.provider.may_answer.set()

    size = 16 if each_database == "postgres" else 8
    done = workspace.python(CROWD, size)  # each call has the default timeout
    assert done.stdout == f"{size}\n", done.stderr
    assert len(crm.provider.refreshes()) == 2
    assert not list(home.glob(".store.sqlite3.*.lock"))


def test_a_refresh_token_that_a_killed_process_spent_takes_a_new_sign_in(workspace, crm):
    crm = crm()
    with refreshing(workspace, crm):
        issued = len(crm.provider.issued)
    crm.provider.may_answer.set()
    wait_until(lambda: len(crm.provider.issued) > issued)

    with pytest.raises(SignInRequired):
        crm.call()
    crm.sign_in()
    crm.call()


def test_a_stopped_refresher_is_waited_for_f18(workspace, crm, each_database, monkeypatch):
    monkeypatch.setattr(presence, "COMEBACK", 0)
    crm = crm()
    with refreshing(workspace, crm) as refresher:
        refresher.send_signal(signal.SIGSTOP)
        waiting = loop.Job(crm.request())
        assert not futures.wait([waiting.future], 2).done
        refresher.send_signal(signal.SIGCONT)
        crm.provider.may_answer.set()
        waiting.future.result()
    assert len(crm.provider.refreshes()) == 1


def test_a_refresher_that_lost_its_connections_is_waited_for_f18(
    workspace, crm, postgres_url, monkeypatch
):
    import psycopg

    monkeypatch.setenv("MCP_ACTIONS_DATABASE_URL", postgres_url)
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    crm = crm()
    with refreshing(workspace, crm) as refresher, psycopg.connect(postgres_url) as admin:
        refresher.send_signal(signal.SIGSTOP)
        admin.execute(f"SELECT pg_terminate_backend(pid, 10000) {others}")
        waiting = loop.Job(crm.request())
        assert not futures.wait([waiting.future], 0.5).done
        refresher.send_signal(signal.SIGCONT)
        assert not futures.wait([waiting.future], presence.COMEBACK + 2).done
        crm.provider.may_answer.set()
        waiting.future.result()
    assert len(crm.provider.refreshes()) == 1


def test_the_gateway_names_the_command_for_a_revoked_grant_f20(workspace, crm):
    crm = crm()
    workspace.add("crm", crm.server, agents=True, default="allow")
    crm.sign_in()
    workspace.sync()
    crm.provider.revoke_everything()
    gateway = StdioServerParameters(
        command=sys.executable,
        args=["-m", "mcp_actions", "gateway", "--server", "crm"],
        env=workspace.environment({"BROWSER": BROWSER}),
    )

    async def agent():
        async with Client(gateway, mode="legacy") as client:
            return await client.call_tool("search", {})

    result = asyncio.run(agent())
    assert result.is_error and "mcp-actions login crm" in result.content[0].text
    assert len(crm.provider.received("/authorize")) == len(crm.provider.refreshes()) == 1


FLOW = """
from prefect import flow
from catalog import crm

@flow(persist_result=True, log_prints=True)
def report():
    print(crm.search(query="news").text)
    return crm.post(text="hello").text

report()
"""


def test_a_flow_leaves_no_token_in_clear_and_never_asks_when_revoked_f20(
    workspace, crm, home, prefect_api, prefect_home, tmp_path
):
    secrets = ["app-secret-7f3a9c", "key-in-url-51d0e2"]
    crm = crm(
        {"client_id": "app", "client_secret": "${secret:app}", "scopes": ["openid"]},
        suffix="?key=${secret:key}",
        clients={"app": secrets[0]},
    )
    for name, value in zip(("app", "key"), secrets, strict=True):
        workspace.open().secrets.set(name, value)
    env = {
        "PREFECT_API_URL": prefect_api,
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_LOGGING_LEVEL": "DEBUG",
        "BROWSER": BROWSER,
    }
    signed_in = login(workspace, "crm")
    crm.provider.end_access_tokens()
    ran = workspace.python(FLOW, env=env)
    assert [call["name"] for call in crm.server.calls()] == ["search", "post"]

    crm.provider.revoke_everything()
    keyboard, terminal = pty.openpty()
    refused = subprocess.run(
        [sys.executable, workspace.script(FLOW)],
        env=workspace.environment(env),
        stdin=terminal,
        capture_output=True,
        text=True,
    )
    os.close(keyboard)
    os.close(terminal)
    assert "SignInRequired" in refused.stderr and "mcp-actions login crm" in refused.stderr
    assert (len(crm.provider.received("/authorize")), len(crm.provider.refreshes())) == (1, 2)

    files = [path for top in (tmp_path, home, prefect_home) for path in top.rglob("*")]
    haystacks = {path: path.read_bytes() for path in files if path.is_file()}
    for done in (signed_in, ran, refused):
        haystacks[done.stderr[:80]] = (done.stdout + done.stderr).encode()
    assert any(b"mcp-actions login crm" in haystacks.get(db, b"") for db in prefect_home.iterdir())
    needles = [needle.encode() for needle in secrets + crm.provider.issued]
    assert not [(where, n) for where, hay in haystacks.items() for n in needles if n in hay]
