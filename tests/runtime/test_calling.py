import asyncio
import datetime
import gc
import pickle
import sys

import pytest
from prefect import Task
from prefect.utilities.annotations import opaque
from pydantic import BaseModel

import mcp_actions
from mcp_actions import (
    ActionError,
    Blocked,
    InvalidArguments,
    OutcomeUnknown,
    ServerUnavailable,
    ToolError,
    UnexpectedResult,
)
from tests.support.scripted import ROWS_SCHEMA, object_schema, tool, wait_until

SEARCH = tool(
    "search",
    {
        "query": "string",
        "pageSize": "integer",
        "owner": {"type": ["string", "null"]},
        "order": {"enum": ["newest", "oldest"]},
        "filter": {"type": "object"},
    },
    ["query"],
    read_only=True,
)


def sent(server):
    return [call["arguments"] for call in server.calls()]


def test_omitted_arguments_stay_off_the_wire_and_none_is_null_f7(scripted, connect):
    server = scripted([SEARCH])
    app = connect(server)
    app.search(query="x")
    app.search.fn(query="x", owner=None, page_size=2)
    asyncio.run(app.search.aio(query="y"))
    assert sent(server) == [
        {"query": "x"},
        {"query": "x", "owner": None, "pageSize": 2},
        {"query": "y"},
    ]
    assert isinstance(app.ACTIONS["search"], Task)
    assert app.search.argument_names["page_size"] == "pageSize"


def test_bad_arguments_are_refused_before_sending(scripted, connect):
    server = scripted([SEARCH])
    app = connect(server)
    endless = {}
    endless["again"] = endless
    for arguments, complaint in [
        ({"qeury": "x"}, 'Did you mean "query"'),
        ({"query": "x", "pageSize": 1}, 'Did you mean "page_size"'),
        ({"query": "x", "zzz": 1}, "extra_arguments"),
        ({}, "missing query"),
        ({"query": "x", "page_size": "2"}, 'pageSize: the value is not of type "integer"'),
        ({"query": "x", "order": "newset"}, 'Did you mean "newest"'),
        ({"query": "x", "filter": {"a": [float("nan")]}}, r"filter.a\[0\] is nan"),
        ({"query": "x", "filter": {"on": datetime.date.min}}, "filter.on is of type date"),
        ({"query": "x", "filter": {1: 2}}, "key that is not a string"),
        ({"query": "x", "filter": endless}, "nested past the limit"),
        ({"query": "x", "extra_arguments": {"query": "y"}}, "also given"),
    ]:
        with pytest.raises(InvalidArguments, match=complaint):
            app.search(**arguments)
    with pytest.raises(InvalidArguments, match="by keyword"):
        app.search("x")
    assert server.calls() == []


def test_an_unlisted_parameter_is_sent_on_purpose(scripted, connect):
    server = scripted([SEARCH])
    connect(server).search(query="x", filter={"id": 2**70}, extra_arguments={"beta": True})
    assert sent(server) == [{"query": "x", "filter": {"id": 2**70}, "beta": True}]


def test_a_runaway_pattern_is_refused_by_its_limit(scripted, connect):
    server = scripted([tool("find", {"word": {"type": "string", "pattern": r"^(a*)*\1(?=b)$"}})])
    with pytest.raises(InvalidArguments, match="did not finish within the limits"):
        connect(server).find(word="a" * 60)


def test_a_tools_own_error_fails_the_call_f8(scripted, connect):
    server = scripted([tool("look", read_only=True, does={"error": "boom"})])
    with pytest.raises(ToolError, match="boom") as caught:
        connect(server).look()
    copied = pickle.loads(pickle.dumps(caught.value))
    assert (copied.server, copied.tool, copied.raw["isError"]) == ("app", "look", True)
    assert len(server.calls()) == 1


def test_every_error_is_an_action_error_and_survives_pickling():
    classes = [getattr(mcp_actions, name) for name in mcp_actions.__all__ if name[0].isupper()]
    errors = [each for each in classes if isinstance(each, type) and issubclass(each, Exception)]
    assert len(errors) >= 7
    for error in errors:
        copied = pickle.loads(pickle.dumps(error("what", server="app")))
        assert isinstance(copied, ActionError)
        assert (type(copied), str(copied), copied.server) == (error, "what", "app")


@pytest.mark.parametrize("does", [{"text": "done"}, {"data": {"rows": "none"}}])
def test_a_surprising_answer_fails_only_data_f9(scripted, connect, does):
    server = scripted([tool("load", output=ROWS_SCHEMA, does=does)])
    result = connect(server).load()
    assert result.raw["content"] == result.content
    assert result.text
    with pytest.raises(UnexpectedResult, match=r"\.raw"):
        _ = result.data
    assert len(server.calls()) == 1


def test_data_is_typed_else_structured_else_parsed_else_none(scripted, connect):
    class Count(BaseModel):
        n: int

    numbers = object_schema({"result": {"type": "array", "items": {"type": "integer"}}}, ["result"])
    app = connect(
        scripted(
            [
                tool("typed", output=ROWS_SCHEMA, does={"rows": 2}),
                tool("wrapped", output=numbers, does={"data": {"result": [1, 2]}}),
                tool("structured", does={"data": {"n": 1}}),
                tool("textual", does={"text": '{"n": 2}'}),
                tool("prose", does={"text": "hello"}),
            ]
        )
    )
    rows = app.typed().data.rows
    assert len(rows) == 2
    assert isinstance(rows[0].name, str)
    assert app.wrapped().data == [1, 2]
    assert app.structured().data == {"n": 1}
    assert app.textual().parse(Count) == Count(n=2)
    assert app.prose().data is None


@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
@pytest.mark.parametrize("fault", [{"hang": True}, {"drop": True}], ids=["hang", "drop"])
def test_only_what_is_safe_is_sent_again_f11(scripted, connect, workspace, transport, fault):
    does = {**fault, "times": 1}
    server = scripted(
        [tool("post", does=does), tool("get", read_only=True, does=does), tool("put", does=does)],
        transport,
    )
    app = connect(server, safe_to_repeat=["pu*"])
    workspace.set("servers.app.timeout", 1.5)
    with pytest.raises(OutcomeUnknown, match="may have happened"):
        app.post()
    app.get()
    app.put()
    assert [call["name"] for call in server.calls()] == ["post", "get", "get", "put", "put"]


def test_a_write_waits_out_retry_after(scripted, connect):
    server = scripted([tool("post", does={"status": 429, "retry_after": 1, "times": 1})], "http")
    app = connect(server)
    started = datetime.datetime.now()
    app.post()
    assert datetime.datetime.now() - started >= datetime.timedelta(seconds=1)
    assert len(server.calls()) == 2


def test_a_very_long_retry_after_fails_at_once(scripted, connect):
    server = scripted([tool("post", does={"status": 429, "retry_after": 86400})], "http")
    with pytest.raises(ServerUnavailable) as caught:
        connect(server).post()
    assert caught.value.retry_after == 86400
    assert len(server.calls()) == 1


def test_a_blocked_tool_and_a_disabled_server_get_no_call(scripted, connect, workspace):
    server = scripted([tool("post"), tool("delete_all")])
    app = connect(server, workflows={"tools": {"delete_*": "block"}})
    with pytest.raises(Blocked, match=r"delete_\*"):
        app.delete_all()
    workspace.set("servers.app.enabled", False)
    with pytest.raises(Blocked):
        app.post()
    assert server.calls() == []


def test_a_dry_run_makes_only_reads(scripted, connect, monkeypatch):
    server = scripted([SEARCH, tool("post"), tool("erase", annotations={"idempotentHint": True})])
    app = connect(server)
    monkeypatch.setenv("MCP_ACTIONS_DRY_RUN", "1")
    app.search(query="x")
    assert "Dry run" in app.post().text
    assert "Dry run" in app.erase().text
    assert [call["name"] for call in server.calls()] == ["search"]


def test_resources_and_prompts_can_be_read(scripted, connect):
    server = scripted(
        [SEARCH],
        resources=[{"uri": "note://a", "name": "a", "text": "first"}],
        prompts=[{"name": "greet", "text": "Hello {who}"}],
    )
    app = connect(server)
    assert app.SERVER.read_resource("note://a").text == "first"
    assert app.SERVER.get_prompt("greet", {"who": "you"}).text == "Hello you"


def test_a_sloppy_resource_or_prompt_gives_what_it_has(scripted, connect):
    parts = [None, {"text": 1}, {"text": "kept"}]
    messages = [None, {}, *({"content": part} for part in parts)]
    on = {"resources/read": {"contents": parts}, "prompts/get": {"messages": messages}}
    app = connect(scripted([SEARCH], on={method: {"result": raw} for method, raw in on.items()}))
    assert app.SERVER.read_resource("note://a").text == app.SERVER.get_prompt("p").text == "kept"


@pytest.mark.parametrize("failed", ["true", "false"])
def test_a_very_deep_answer_gives_our_own_error(scripted, connect, failed):
    raw = f'{{"isError": {failed}, "structuredContent": {{"rows": {"[" * 390}{"]" * 390}}}}}'
    app = connect(scripted([tool("deep", output=ROWS_SCHEMA, does={"raw": raw})]))
    with pytest.raises((ToolError, UnexpectedResult)):
        _ = app.deep().data


def test_calls_are_logged_without_their_arguments(scripted, connect, workspace):
    connect(scripted([SEARCH, tool("fail", does={"error": "no"})]))
    workspace.python("""
        import contextlib
        from catalog import app
        app.search(query="private words")
        with contextlib.suppress(Exception):
            app.fail()
    """)
    shown = workspace.cli("log", "--json").stdout
    assert '"search"' in shown
    assert "tool_error" in shown
    assert "private words" not in shown


def test_outside_a_flow_options_and_wrappers_mean_the_same(scripted, connect):
    app = connect(scripted([SEARCH, tool("slow", does={"hang": True})]))
    assert app.search(query=opaque("x"), wait_for=None, return_state=False).data == {"query": "x"}
    with pytest.raises(OutcomeUnknown, match=r"within 0\.2 s"):
        app.slow.with_options(timeout_seconds=0.2)()
    for later in (app.search.submit, app.search.map):
        with pytest.raises(InvalidArguments, match="only inside a flow"):
            later(query="x")


def test_a_pickled_result_loads_without_the_catalog(scripted, connect, monkeypatch):
    app = connect(scripted([tool("rows", output=ROWS_SCHEMA, does={"rows": 1})]))
    result = app.rows()
    typed, pickled = result.data, pickle.dumps(result)
    assert pickle.loads(pickled).data == typed
    monkeypatch.setitem(sys.modules, "catalog.app", None)
    assert pickle.loads(pickled).raw == result.raw
    with pytest.raises(UnexpectedResult, match=r"catalog\.app, which is missing"):
        _ = pickle.loads(pickled).data


def test_a_pickled_refusal_holds_no_secret(scripted, connect, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "hunter2hunter2")
    server = scripted([tool("post", does={"rpc_error": [-32000, "bad hunter2hunter2"]})])
    with pytest.raises(ToolError) as caught:
        connect(server, env={"TOKEN": "${APP_TOKEN}"}).post()
    assert b"hunter2" not in pickle.dumps(caught.value)


@pytest.mark.parametrize("sent", ["007", True, 7.0])
def test_data_changes_no_value(scripted, connect, sent):
    output = object_schema({"order": object_schema({"id": "integer"})})
    app = connect(scripted([tool("look", output=output, does={"data": {"order": {"id": sent}}})]))
    if sent == 7:
        assert app.look().data.order.id == 7
    else:
        with pytest.raises(UnexpectedResult, match=r"order\.id"):
            _ = app.look().data


def test_giving_up_on_an_async_call_cancels_it_quietly(scripted, connect, caplog):
    server = scripted([tool("slow", does={"hang": True})])
    app = connect(server)

    async def impatient():
        calling = asyncio.create_task(app.slow.aio())
        await asyncio.to_thread(wait_until, server.calls)
        calling.cancel()
        await asyncio.wait([calling])

    asyncio.run(impatient())
    wait_until(lambda: server.events("cancelled"))
    gc.collect()
    assert "never retrieved" not in caplog.text
