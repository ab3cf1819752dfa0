import sys

from tests.support.scripted import ROWS_SCHEMA, tool

TOOLS = [
    tool("load", {"pageSize": "integer"}, read_only=True, output=ROWS_SCHEMA, does={"rows": 2}),
    tool("post", {"text": "string"}, ["text"]),
    tool("whoami", read_only=True, does={"text": "token hunter2hunter2"}),
]


def run_pytest(workspace, *options, **more):
    plugins = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **more.pop("env", {})}
    command = [sys.executable, "-m", "pytest", "-p", "mcp_actions.testing.plugin", "-q"]
    return workspace.run(*command, *options, env=plugins, **more).stdout


def test_fakes_answer_without_a_server(scripted, workspace, home, prefect_api):
    server = scripted(TOOLS, "http")
    workspace.add("app", server, workflows={"tools": {"post": "ask"}})
    workspace.sync()
    workspace.script(
        """
        import pytest
        from prefect import flow
        from catalog import app
        from mcp_actions import Blocked, InvalidArguments, ServerUnavailable, ToolError

        ROW = {"id": 7, "name": "a", "score": 0.5, "open": True, "note": ""}

        @flow(retries=1)
        def report(fail=False):
            rows = app.load(page_size=5).data.rows
            app.post(text=f"first is {rows[0].id}")
            assert not fail

        def test_data_is_typed_and_calls_are_kept(actions):
            actions.fake(app.load, {"rows": [ROW]})
            actions.fake(app.post, text="ok")
            report.fn()
            assert actions.calls(app.load) == [{"page_size": 5}]
            assert actions.calls(app.post) == [{"text": "first is 7"}]

        def test_a_real_flow_run_replays_its_write(actions):
            actions.fake(app.load, {"rows": [ROW]})
            actions.fake(app.post, text="ok")
            assert report(fail=True, return_state=True).is_failed()
            assert (len(actions.calls(app.load)), len(actions.calls(app.post))) == (2, 1)

        def test_fakes_answer_in_turn(actions):
            actions.fake(app.post, error="busy")
            actions.fake(app.post, error=ServerUnavailable("down"))
            actions.fake(app.post, lambda text: text.upper())
            for error in (ToolError, ServerUnavailable):
                with pytest.raises(error):
                    app.post(text="a")
            assert [each.data for each in app.post.batch([{"text": "b"}] * 2)] == ["B", "B"]

        def test_arguments_and_rules_still_count(actions):
            actions.fake(app.post, text="ok")
            with pytest.raises(InvalidArguments):
                app.post(text=1)
            actions.deny(app.post)
            with pytest.raises(Blocked):
                app.post(text="a")

        def test_an_unfaked_call_fails(actions):
            with pytest.raises(AssertionError, match="app.load was called but not faked"):
                app.load()

        def test_resources_and_prompts(actions):
            actions.fake_resource(app.SERVER, "note://a", "first")
            actions.fake_prompt(app.SERVER, "greet", "Hello")
            assert app.SERVER.read_resource("note://a").text == "first"
            assert app.SERVER.get_prompt("greet").text == "Hello"
        """,
        "test_report.py",
    )
    unused = home.with_name("unused")
    env = {"PREFECT_API_URL": prefect_api, "MCP_ACTIONS_HOME": str(unused)}
    assert "6 passed" in run_pytest(workspace, env=env)
    assert server.calls() == []
    assert not unused.exists()


def test_a_recording_replays_without_the_server_or_its_secret(scripted, workspace, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "hunter2hunter2")
    server = scripted(TOOLS, "http", bearer="hunter2hunter2")
    workspace.add("app", server, headers={"Authorization": "Bearer ${APP_TOKEN}"})
    workspace.sync()
    workspace.script(
        """
        from catalog import app

        def test_recorded(actions):
            actions.replay("recordings/app.json")
            assert len(app.load(page_size=2).data.rows) == 2
            assert app.whoami().text.startswith("token")
        """,
        "test_recorded.py",
    )
    assert "--record-actions" in run_pytest(workspace, check=False)
    run_pytest(workspace, "--record-actions")
    assert "hunter2" not in (workspace.root / "recordings/app.json").read_text()

    monkeypatch.delenv("APP_TOKEN")
    assert "1 passed" in run_pytest(workspace)
    assert len(server.calls()) == 2
