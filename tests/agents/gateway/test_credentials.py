"""An agent never gets back a credential that we gave a server."""

import json

from mcp_actions.caller import PERSON
from mcp_actions.operations import secrets, tools
from tests.support.authorization import sign_in
from tests.support.gateway import only, text_of
from tests.support.scripted import tool

OPEN = {"agents": True, "default": "allow"}
STORED = 'a "quoted" pass/word'


@only("stdio-legacy", "http-modern")
def test_a_tool_that_prints_its_environment_shows_no_credential(
    workspace, scripted, connect, monkeypatch
):
    monkeypatch.setenv("ORG", "acme-industries")
    monkeypatch.setenv("DB", "postgresql://app:s3cr3t-of-the-db@db.example/shop")
    monkeypatch.setenv("CRM_TOKEN", "from-the-environment")
    secrets.set_secret(workspace.open(), PERSON, "key", STORED)
    secrets.set_secret(workspace.open(), PERSON, "word", "postgres")
    env = {"A": "${secret:key}", "B": "${CRM_TOKEN}", "C": "${DB}", "API_KEY": "typed-in-by-hand"}
    plain = {"ORG": "${ORG}", "USER_NAME": "${secret:word}"}
    server = scripted([tool("env", does={"environment": True})])
    workspace.add("crm", server, **OPEN, env=env | plain)
    workspace.sync()

    result = connect().call("crm__env")

    for shown in (result["structuredContent"], json.loads(text_of(result))):
        assert [shown["env"][name] for name in (*env, *plain)] == [
            *("***", "***", "postgresql://app:***@db.example/shop", "***"),
            *("acme-industries", "postgres"),
        ]
    assert tools.call(workspace.open(), PERSON, "crm", "env", {}).data["env"]["A"] == STORED


@only("http-legacy", "http-modern")
def test_nor_does_a_resource_a_prompt_or_a_question(workspace, scripted, connect):
    secrets.set_secret(workspace.open(), PERSON, "key", STORED)
    question = {"message": STORED, "requestedSchema": {"type": "object", "properties": {}}}
    server = scripted(
        [tool("ask", does={"elicit": question})],
        resources=[{"uri": "notes://a", "name": "a", "text": STORED}],
        prompts=[{"name": "greet", "text": STORED}],
    )
    workspace.add("crm", server, **OPEN, env={"KEY": "${secret:key}"})
    workspace.sync()
    agent = connect(server="crm", answer=lambda *_: {"action": "decline"})

    agent.call("ask")

    assert agent.questions[0]["params"]["message"] == "***"
    assert agent.request("resources/read", uri="notes://a")["contents"][0]["text"] == "***"
    assert agent.request("prompts/get", name="greet")["messages"][0]["content"]["text"] == "***"


@only("http-modern")
def test_nor_its_access_token(workspace, protected, connect):
    server = protected([tool("echo", {"text": "string"})])
    workspace.add("crm", server, oauth=True, **OPEN)
    sign_in(workspace, "crm")
    workspace.sync()
    agent = connect()
    server.provider.end_access_tokens()
    agent.call("crm__echo")

    echoed = agent.call("crm__echo", text=server.tokens()[-1])

    assert echoed["structuredContent"] == {"text": "Bearer ***"}
