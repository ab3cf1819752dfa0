import httpx
import psutil
import pytest

import mcp_actions
from mcp_actions.errors import NotFound
from tests.support.gateway import HttpAgent
from tests.support.scripted import tool, wait_until


def test_an_agent_library_gets_its_personas_tools_for_the_block(workspace, scripted, monkeypatch):
    server = scripted([tool("read"), tool("write"), tool("wait", does={"hang": True})])
    workspace.add("crm", server, agents=True, default="allow")
    workspace.add("desk", scripted([tool("read")]), agents=True, audiences=["interactive"])
    workspace.set("personas.reader.tools", ["mcp__*__read", "mcp__crm__wait"])
    workspace.sync()
    monkeypatch.chdir(workspace.root)

    with mcp_actions.agent_session(persona="reader") as session:
        assert session.token not in repr(session)
        agent = HttpAgent(session.url, session.token, "legacy").greet()
        agent.listen()
        assert agent.tools().keys() == {"crm__read", "crm__wait"}
        assert agent.call("crm__write")["isError"]
        agent.start("tools/call", name="crm__wait")
        [call] = wait_until(lambda: server.received("tools/call"))

    assert not psutil.pid_exists(call["pid"])
    with pytest.raises(httpx.ConnectError):
        agent.http.get(session.url)
    agent.close()
    with pytest.raises(NotFound, match="persona"), mcp_actions.agent_session(persona="writer"):
        pass
