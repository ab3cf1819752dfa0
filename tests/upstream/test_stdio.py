import os
import resource
import signal
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from mcp_actions import loop
from mcp_actions.errors import OutcomeUnknown, ServerUnavailable
from mcp_actions.upstream import connection, handshake
from tests.support.processes import is_gone
from tests.support.scripted import tool, wait_until

STUBBORN_LAUNCHER = """
import os, signal, sys, time
for leaves_the_group in (False, True):
    if os.fork() == 0:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if leaves_the_group:
            os.setsid()
            if os.fork():
                os._exit(0)
        with open("pids", "a") as pids:
            print(os.getpid(), file=pids)
        time.sleep(120)
        os._exit(0)
os.execv(sys.argv[1], sys.argv[1:])
"""

CLIENT = """
import os, sys, time
from pathlib import Path
from mcp_actions import loop
from mcp_actions.caller import PERSON
from mcp_actions.workspace import Workspace

ws = Workspace(Path.cwd())

def call(name, **arguments):
    params = {"name": name, "arguments": arguments}
    request = ws.pool.request(ws.registry.servers["crm"], PERSON, "tools/call", params, timeout=60)
    return loop.run(request)["structuredContent"]
"""


def launched(server):
    return {"command": sys.executable, "args": ["-S", "-c", STUBBORN_LAUNCHER, *server.command]}


def family(workspace, server):
    path = workspace.root / "pids"
    wait_until(lambda: path.exists() and len(path.read_text().split()) == 2 and server.starts())
    return [*map(int, path.read_text().split()), server.events("start")[0]["pid"]]


def test_no_descendant_outlives_close_f15(scripted, connect, workspace):
    server = scripted([tool("echo")])
    crm = connect(launched(server))
    crm.call("echo")
    pids = family(workspace, server)
    crm.close()
    assert all(map(is_gone, pids))


def test_no_descendant_outlives_a_start_that_timed_out_f15(
    scripted, connect, workspace, monkeypatch
):
    monkeypatch.setattr(connection, "SHORTEST_OPEN_WAIT", 2)
    server = scripted(start_delay=120, stderr="warming up")
    with pytest.raises(ServerUnavailable, match=r"(?s)within 2 s.*warming up"):
        connect(launched(server), timeout=1).call("echo", timeout=1)
    pids = family(workspace, server)
    wait_until(lambda: all(map(is_gone, pids)))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_no_descendant_outlives_our_death_even_with_a_fork_alive_f15(scripted, workspace, ending):
    server = scripted([tool("echo")])
    workspace.add("crm", launched(server))
    stay = "call('echo')\nif os.fork(): print(flush=True)\nsys.stdin.read()\nos._exit(0)"
    command = [sys.executable, workspace.script(CLIENT + stay)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=workspace.root, **pipes) as client:
        client.stdout.readline()
        pids = family(workspace, server)
        client.send_signal(ending)
        wait_until(lambda: all(map(is_gone, pids)))


def test_forked_child_gets_its_own_server_and_both_exit_cleanly_f14(scripted, workspace):
    server = scripted([tool("set", does={"set": True}), tool("get", does={"get": True})])
    workspace.add("crm", server)
    done = workspace.python(
        CLIENT + "call('set', n=1)\nif os.fork(): os.wait()\nprint(call('get'), flush=True)",
        env={"PYTHONWARNINGS": "ignore:This process"},  # Python's own, on a fork with threads
    )
    assert (done.stdout, done.stderr) == ("{}\n{'n': 1}\n", "")
    assert [is_gone(start["pid"]) for start in server.events("start")] == [True, True]


def test_noise_on_stdout_is_skipped_f16(scripted, connect):
    early = '{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"hi"}}'
    noise = ["Listening on stdio", "\xff\xfe", "", "42", "[1]", '{"level":"info","id":3}', early]
    assert connect(scripted([tool("echo")], noise=noise)).data("echo", {"a": 1}) == {"a": 1}


@pytest.mark.parametrize(
    ("does", "starts"), [({"exit": 1}, 2), ({"rpc_error": [-32602, "?"]}, 1), ({"hang": True}, 1)]
)
def test_old_server_connects_whatever_the_probe_does_to_it_f17(scripted, connect, does, starts):
    server = scripted([tool("echo")], on={"server/discover": does})
    crm = connect(server)
    assert crm.data("echo") == {}
    assert (server.starts(), len(server.received("initialize"))) == (starts, 1)
    crm.close()
    crm.call("echo")
    assert len(server.received("server/discover")) == (2 if "rpc_error" in does else 1)


def test_new_server_that_starts_slowly_is_not_taken_for_old(scripted, connect, monkeypatch):
    monkeypatch.setattr(handshake, "PROBE_WAIT", 0.05)
    crm = connect(scripted([tool("echo")], era="modern", start_delay=0.4))
    assert crm.call("echo")["resultType"] == "complete"


def test_unknown_protocol_version_is_named(scripted, connect):
    with pytest.raises(ServerUnavailable, match="1999-01-01"):
        connect(scripted(version="1999-01-01")).listing()


def test_chatty_stderr_does_not_block_and_its_tail_explains_a_crash_f41(
    scripted, connect, monkeypatch
):
    monkeypatch.setenv("CRM_TOKEN", "tok-3f9a1c77")
    tools = [
        tool("chatty", does={"stderr": "x" * 1024 * 1024}),
        tool("crash", does={"stderr": "tok-3f9a1c77 was rejected", "exit": 3}),
    ]
    crm = connect(scripted(tools), env={"TOKEN": "${CRM_TOKEN}"})
    assert crm.data("chatty") == {}
    with pytest.raises(OutcomeUnknown, match="crm exited with status 3") as raised:
        crm.call("crash")
    assert str(raised.value).endswith("*** was rejected")
    assert len(str(raised.value)) < 3000


def test_crash_at_start_shows_stderr(scripted, connect):
    with pytest.raises(ServerUnavailable, match=r"(?s)status 2.*Set API_KEY"):
        connect(scripted(stderr="Set API_KEY", exit_at_start=2)).call("echo")


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"command": "no-such-program"}, '"no-such-program" was not found'),
        ({"command": "./connectors/registry.toml"}, "not executable"),
        ({"command": "sh", "cwd": "nowhere"}, "no folder"),
    ],
)
def test_program_that_cannot_start_is_not_worth_retrying(connect, settings, problem):
    with pytest.raises(ServerUnavailable, match=problem) as raised:
        connect(settings).call("echo")
    assert not raised.value.retryable


def test_child_gets_a_minimal_environment_and_its_own(scripted, connect, workspace, monkeypatch):
    monkeypatch.setenv("CLOUD_PASSWORD", "hunter22")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", "/company.pem")
    monkeypatch.setenv("no_proxy", "internal")
    server = scripted([tool("env", does={"environment": True})])
    seen = connect(server, env={"MODE": "x"}, cwd="connectors").data("env")
    wanted = {"MODE": "x", "NODE_EXTRA_CA_CERTS": "/company.pem", "no_proxy": "internal"}
    assert wanted.items() <= seen["env"].items()
    assert "CLOUD_PASSWORD" not in seen["env"]
    assert seen["cwd"] == str(workspace.root / "connectors")


def test_a_process_with_many_open_files_can_start_a_server(scripted, connect):
    with ExitStack() as held:
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limit[0], 4096), limit[1]))
        held.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limit)
        for _ in range(1024):
            held.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        server = scripted([tool("post", does={"sleep": 0.2})])
        crm = connect(server)
        assert [crm.data("post"), crm.data("post"), server.starts()] == [{}, {}, 1]
        crm.close()
    assert is_gone(server.received()[0]["pid"])


def test_write_to_a_server_that_died_while_idle_runs_once_f11(scripted, connect):
    server = scripted([tool("post")])
    crm = connect(server)
    crm.listing()
    pid = server.events("start")[0]["pid"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: is_gone(pid))
    assert crm.data("post") == {}
    assert (len(server.calls()), server.starts()) == (1, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells what is left in a pipe")
def test_write_that_a_dying_server_never_read_goes_to_its_successor_f11(scripted, connect):
    server = scripted([tool("post")])
    crm = connect(server)
    crm.listing()
    frozen = psutil.Process(server.events("start")[0]["pid"])
    frozen.suspend()
    wait_until(lambda: frozen.status() == psutil.STATUS_STOPPED)
    call = loop.Job(crm.request("post"))
    loop.run(crm.pool.release("nobody"))  # by now the loop has written the request
    frozen.kill()
    assert call.future.result(30)["structuredContent"] == {}
    assert len(server.calls()) == 1


def test_reconnecting_leaks_no_descriptor(scripted, connect):
    crm = connect(scripted([tool("crash", does={"exit": 1})]))

    def crash():
        with pytest.raises(OutcomeUnknown):
            crm.call("crash")
        crm.close()
        return psutil.Process().num_fds()

    before = crash()
    assert [crash() for _ in range(5)][-1] <= before
