import os
import random
import threading
import time
from collections import Counter
from urllib.parse import urlsplit

import pytest

from mcp_actions.caller import PERSON, Caller
from mcp_actions.operations import log
from mcp_actions.store import call_history
from mcp_actions.store.backlog import Backlog
from mcp_actions.store.call_history import Filter
from mcp_actions.store.call_log import Entry
from mcp_actions.store.call_totals import DAY, HOUR
from tests.support.postgres import race


def entry(age=0, **changes):
    return Entry(time.time() - age, "person", None, "crm", "find", "allow", 0.02, "ok")._replace(
        **changes
    )


def tools(ws, caller=PERSON, **only):
    return [call.tool for call in log.calls(ws, caller, Filter(**only), limit=10_000).calls]


def test_pages_cover_every_call_once_newest_first(stored):
    now = time.time()
    entries = [entry(time=now - number // 3, tool=str(number)) for number in range(50)]
    random.Random(1).shuffle(entries)
    stored.call_log.write(entries)
    pages = [log.calls(stored, PERSON, limit=7)]
    while pages[-1].older:
        pages.append(log.calls(stored, PERSON, before=pages[-1].older, limit=7))
    calls = [call for page in pages for call in page.calls]
    assert sorted(int(call.tool) for call in calls) == list(range(50))
    assert [call.time for call in calls] == sorted((e.time for e in entries), reverse=True)


def test_filters(stored):
    for each in (
        entry(500, tool="old"),
        entry(3, tool="mine", caller="agent:ci"),
        entry(2, tool="replayed", outcome="replayed", flow_run="r1"),
        entry(1, tool="broken", outcome="tool_error", server="git"),
    ):
        stored.call_log.record(each)
    assert tools(stored, since=time.time() - 400) == ["broken", "replayed", "mine"]
    assert tools(stored, failed=True) == tools(stored, server="git") == ["broken"]
    assert tools(stored, flow_run="r1") == tools(stored, outcome="replayed") == ["replayed"]
    assert tools(stored, server="git", tool="old") == []
    assert tools(stored, Caller(name="ci")) == ["mine"]


def test_any_filters_together_agree_with_a_plain_search(stored):
    draw = random.Random(3)
    choices = {
        "server": ["crm", "git"],
        "tool": ["find", "find", "post"],
        "caller": ["person", "agent:ci"],
        "outcome": ["ok", "ok", "ok", "replayed", "blocked"],
    }
    entries = [
        entry(age, **{name: draw.choice(values) for name, values in choices.items()})
        for age in range(200)
    ]
    stored.call_log.write(entries)
    for _ in range(60):
        names = draw.sample(list(choices), draw.randint(1, 4))
        only = {name: draw.choice([*choices[name], "never"]) for name in names}
        failed = draw.random() < 0.3
        found = log.calls(stored, PERSON, Filter(**only, failed=failed), limit=200).calls
        fitting = (e for e in entries if only.items() <= e._asdict().items())
        assert [c.time for c in found] == [
            e.time for e in fitting if e.outcome == "blocked" or not failed
        ]


@pytest.mark.parametrize(
    "only",
    [
        Filter(server="crm", outcome="dry_run"),
        Filter(server="crm", outcome="blocked"),
        Filter(server="crm", caller="agent:new"),
        Filter(server="rare", tool="find", failed=True),
    ],
)
def test_a_filter_that_few_calls_match_does_not_read_the_rest(workspace, only):
    ws = workspace.open()

    def work_after(more):
        ws.call_log.write([entry(outcome=o) for o in ("ok", "tool_error")] * (more // 2))
        steps = []
        with ws.store.read() as connection:
            connection.connection.set_progress_handler(lambda: steps.append(1), 100)
            assert not call_history.page(connection, only, None, 50)
        return len(steps)

    assert work_after(5_000) * 1.5 + 1 >= work_after(10_000)


def test_totals_agree_with_the_calls(stored):
    draw = random.Random(2)
    entries = [
        entry(
            draw.uniform(0, 20 * HOUR),
            server=draw.choice(["crm", "git"]),
            tool=draw.choice("aaabbc"),
            duration=draw.uniform(0.1, 1),
            outcome=draw.choice(["ok", "ok", "replayed", "blocked"]),
        )
        for _ in range(600)
    ]
    stored.call_log.write(entries[:250])
    stored.call_log.write(entries[250:])

    day = log.activity(stored, PERSON)
    assert (day.step, len(day.points)) == (HOUR, 24)
    by_hour = Counter(int(e.time // HOUR) * HOUR for e in entries)
    assert {p.start: p.tally.calls for p in day.points if p.tally.calls} == by_hour
    assert day.overall.errors == sum(e.outcome == "blocked" for e in entries)
    assert day.overall.seconds == pytest.approx(sum(e.duration for e in entries))
    assert (day.overall.p50, day.overall.p95) == pytest.approx((0.55, 0.955), abs=0.05)
    by_tool = Counter((e.server, e.tool) for e in entries)
    assert [t.tally.calls for t in day.busiest] == sorted(by_tool.values(), reverse=True)
    assert {(t.server, t.name): t.tally.calls for t in day.busiest} == by_tool
    month = log.activity(stored, PERSON, seconds=30 * DAY, server="git")
    assert month.overall.calls == sum(e.server == "git" for e in entries)
    by_outcome = Counter((e.server, e.outcome) for e in entries)
    assert {(t.server, t.name): t.tally.calls for t in log.totals(stored, PERSON)} == by_outcome


def test_retention_removes_calls_and_charts_but_no_counter(stored, workspace):
    stored.call_log.write([entry(10 * DAY, tool="old")])
    assert log.activity(stored, PERSON, seconds=30 * DAY).overall.calls == 1
    workspace.set("retention.log_days", 7)
    stored.call_log.write([entry(tool="new")])
    assert tools(stored) == ["new"]
    assert log.activity(stored, PERSON, seconds=30 * DAY).overall.calls == 1
    assert log.totals(stored, PERSON)[0].tally.calls == 2


def test_odd_names_and_a_broken_registry_cost_no_entry(stored, workspace):
    workspace.registry_path.write_text("[half")
    for name in ("a\0", "a\ud800", os.urandom(9_000).hex()):
        stored.call_log.record(entry(tool=name))
    assert sorted(map(len, tools(stored))) == [2, 2, 200]


def test_concurrent_writers_lose_no_count(stored, workspace):
    race(
        workspace,
        4,
        """
        import random, time
        from mcp_actions.store.call_log import Entry
        def race(ws, number):
            for _ in range(10):
                names = random.Random(number).sample("abcdefgh", 8)
                ws.call_log.write(
                    [Entry(time.time(), "flow", None, n, n, "allow", 0.1, "ok") for n in names]
                )
        """,
    )
    assert [total.tally.calls for total in log.totals(stored, PERSON)] == [40] * 8


def test_entries_outlive_exit_and_are_not_doubled_by_forks(stored, workspace):
    workspace.python(
        """
        import multiprocessing, pathlib, time
        from mcp_actions.store.call_log import Entry
        from mcp_actions.workspace import Workspace

        ws = Workspace(pathlib.Path.cwd())
        def record(tool):
            ws.call_log.record(Entry(time.time(), "flow", None, "crm", tool, "allow", 0.1, "ok"))

        record("first")
        ws.call_log.flush()
        children = []
        for number in range(4):
            record(f"parent{number}")
            fork = multiprocessing.get_context("fork")
            children.append(fork.Process(target=record, args=(f"child{number}",)))
            children[-1].start()
        for child in children:
            child.join()
        record("last")
        """
    )
    each = [f"{who}{number}" for who in ("parent", "child") for number in range(4)]
    assert sorted(tools(stored)) == sorted(["first", "last", *each])


def test_entries_wait_out_a_postgres_outage(workspace, postgres_url, monkeypatch, caplog):
    import psycopg

    monkeypatch.setenv("MCP_ACTIONS_DATABASE_URL", postgres_url)
    ws, name = workspace.open(), urlsplit(postgres_url).path[1:]
    ws.call_log.write([entry(2, tool="before")])
    with psycopg.connect(os.environ["MCP_ACTIONS_TEST_POSTGRES"], autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = %s",
            [name],
        )
        ws.call_log.record(entry(1, tool="during"))
        ws.call_log.flush()
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert caplog.text.count("call log is behind") == 1
    ws.call_log.record(entry(tool="after"))
    assert tools(ws) == ["after", "during", "before"]


def test_backlog_keeps_the_newest_when_its_handler_is_stuck():
    entered, release, handled = threading.Event(), threading.Event(), []

    def handle(batch):
        entered.set()
        release.wait()
        handled.extend(batch)

    backlog = Backlog("test", handle, delay=0, capacity=10)
    backlog.add("first")
    entered.wait()
    for number in range(1_000):
        backlog.add(number)
    release.set()
    backlog.flush()
    assert handled == ["first", *range(990, 1_000)]
