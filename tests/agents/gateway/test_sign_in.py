"""Agents on the same sign-in as flows."""

from tests.support.authorization import sign_in
from tests.support.gateway import only, text_of
from tests.support.scripted import tool

TOOLS = [tool("search_messages", read_only=True), tool("post_message", {"text": "string"})]


def test_tokens_refresh_and_a_revoked_grant_names_the_login_f20(workspace, protected, connect):
    server = protected(TOOLS)
    workspace.add("slack", server, oauth=True, agents=True, default="allow")
    sign_in(workspace, "slack")
    workspace.sync()
    agent = connect()
    agent.call("slack__search_messages")

    server.provider.end_access_tokens()
    assert not agent.call("slack__search_messages").get("isError")
    assert len(set(server.tokens())) == 2

    server.provider.revoke_everything()
    for _ in range(2):
        assert "mcp-actions login slack" in text_of(agent.call("slack__search_messages"))
    assert len(server.provider.token_requests("refresh_token")) == 2

    sign_in(workspace, "slack")
    assert not agent.call("slack__search_messages").get("isError")
    assert len(server.calls()) == 3


@only("stdio-modern")
def test_search_never_post(workspace, protected, connect, prefect_api):
    server = protected(TOOLS)
    rules = {"default": "block", "tools": {"*search*": "allow"}}
    workspace.add("slack", server, oauth=True, agents=True, **rules)
    sign_in(workspace, "slack")
    workspace.sync()
    agent = connect(server="slack", answer=lambda *_: None)

    assert agent.tools().keys() == {"search_messages"}
    assert not agent.call("search_messages").get("isError")
    workspace.python(
        """
        from prefect import flow
        from catalog import slack

        @flow
        def announce():
            slack.post_message(text="from the flow")

        announce()
        """,
        env={"PREFECT_API_URL": prefect_api},
    )
    assert "blocked" in text_of(agent.call("post_message", text="from the agent"))

    assert agent.questions == []
    assert server.calls("post_message") == [
        {"name": "post_message", "arguments": {"text": "from the flow"}}
    ]
    assert len(server.provider.token_requests("authorization_code")) == 1
