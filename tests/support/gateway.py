"""An agent that speaks to the gateway in plain JSON, so that tests see just what is on the wire.

    agent = connect(answer=approving)      # once for each transport and era
    assert agent.call("chat__post", text="hi")["isError"]

The fixtures `connect` and `way` are for tests/agents/gateway.
"""

import json
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from itertools import count

import httpx
import pytest

from mcp_actions.caller import Caller
from tests.support.scripted import wait_until

MODERN, LEGACY = "2026-07-28", "2025-11-25"
WAYS = [(transport, era) for transport in ("stdio", "http") for era in ("legacy", "modern")]
PATIENCE = 60
ALL_LISTS = {"toolsListChanged": True, "promptsListChanged": True, "resourcesListChanged": True}


def approving(method, params):
    return {"action": "accept", "content": {"approve": True}}


def text_of(result):
    return "".join(part.get("text", "") for part in result["content"])


def in_background(function, *args, **kwargs):
    outcome = Future()

    def run():
        try:
            outcome.set_result(function(*args, **kwargs))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


class Refused(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.error = error


class Agent:
    """`answer(method, params)` replies to questions; where it gives None, no reply is sent."""

    def __init__(self, era, answer=None, capabilities=None):
        self.modern = era == "modern"
        self.answer = answer
        self.capabilities = capabilities or ({"elicitation": {}} if answer else {})
        self.questions = []
        self.notifications = []
        self._ids = count(1)
        self._pending = {}

    def greet(self):
        if self.modern:
            self.greeting = self.request("server/discover")
            return self
        client = {"name": "test-agent", "version": "1"}
        self.greeting = self.request(
            "initialize", protocolVersion=LEGACY, capabilities=self.capabilities, clientInfo=client
        )
        self.send({"method": "notifications/initialized"})
        return self

    def listen(self, **more):
        if self.modern:
            self.start("subscriptions/listen", notifications=ALL_LISTS | more)
            wait_until(lambda: self.heard("subscriptions/acknowledged"))

    def heard(self, kind):
        wanted = f"notifications/{kind}"
        return [each.get("params") for each in self.notifications if each["method"] == wanted]

    def start(self, method, **params):
        """Send a request. Gives its id, and a future of the whole reply."""
        if self.modern:
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
                **params.get("_meta", {}),
            }
        number = next(self._ids)
        self._pending[number] = reply = Future()
        self.send({"id": number, "method": method, "params": params})
        return number, reply

    def once(self, method, **params):
        """One round only: an `input_required` result is returned as it is."""
        reply = self.start(method, **params)[1].result(PATIENCE)
        if "error" in reply:
            raise Refused(reply["error"])
        return reply["result"]

    def request(self, method, **params):
        result = self.once(method, **params)
        while result.get("resultType") == "input_required":
            replies = {key: self._reply(asked) for key, asked in result["inputRequests"].items()}
            state = {"requestState": result["requestState"]} if "requestState" in result else {}
            result = self.once(method, **params, **state, inputResponses=replies)
        return result

    def call(self, tool, /, **arguments):
        return self.request("tools/call", name=tool, arguments=arguments)

    def tools(self):
        return {tool["name"]: tool for tool in self.request("tools/list")["tools"]}

    def cancel(self, number):
        self.send({"method": "notifications/cancelled", "params": {"requestId": number}})

    def _reply(self, question):
        self.questions.append(question)
        return self.answer(question["method"], question.get("params"))

    def _receive(self, message):
        if "method" not in message:
            self._pending.pop(message["id"]).set_result(message)
        elif "id" not in message:
            self.notifications.append(message)
        elif (reply := self._reply(message)) is not None:
            self.send({"id": message["id"], "result": reply})


class StdioAgent(Agent):
    def __init__(self, workspace, flags, era, cwd=None, **options):
        super().__init__(era, **options)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "mcp_actions", "gateway", *flags],
            env=workspace.environment(),
            cwd=cwd or workspace.root,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._reading = in_background(self._read)

    def send(self, message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def close(self):
        self.process.stdin.close()
        try:
            assert self.process.wait(PATIENCE) == 0
            self._reading.result(PATIENCE)
        finally:
            self.process.kill()
            self.process.stdout.close()

    def _read(self):
        for line in self.process.stdout:
            self._receive(json.loads(line))


class HttpAgent(Agent):
    def __init__(self, url, token, era, headers=None, **options):
        super().__init__(era, **options)
        self.url = url
        self.content_types = {}
        self._cancelled = set()
        accepted = "application/json, text/event-stream"
        self.http = httpx.Client(
            headers={"authorization": f"Bearer {token}", "accept": accepted, **(headers or {})},
            timeout=PATIENCE,
            trust_env=False,
            verify=False,  # plain HTTP; loading the CA bundle would only cost time
        )
        self._responses = {}

    def listen(self, **more):
        super().listen(**more)
        if not self.modern:
            in_background(self._exchange, None, self.http.build_request("GET", self.url))

    def send(self, message):
        headers = {}
        if self.modern:
            params = message.get("params", {})
            headers = {"mcp-protocol-version": MODERN, "mcp-method": message["method"]}
            if name := params.get("name") or params.get("uri"):
                headers["mcp-name"] = name
        body = {"jsonrpc": "2.0", **message}
        request = self.http.build_request("POST", self.url, json=body, headers=headers)
        if "method" in message and "id" in message:
            in_background(self._exchange, message["id"], request)
        else:
            assert self.http.send(request).status_code == 202

    def cancel(self, number):
        """In the newer era, by hanging up; that needs a response that has begun."""
        if not self.modern:
            return super().cancel(number)
        connection = wait_until(lambda: self._responses.get(number)).extensions["network_stream"]
        return connection.get_extra_info("socket").shutdown(2)

    def close(self):
        self.http.close()

    def _exchange(self, number, request):
        with suppress(httpx.TransportError):
            response = self._responses[number] = self.http.send(request, stream=True)
            if session := response.headers.get("mcp-session-id"):
                self.http.headers["mcp-session-id"] = session
            self.content_types[number] = response.headers["content-type"]
            if response.headers["content-type"] == "application/json":
                self._receive({"id": number} | json.loads(response.read()))
                return
            for line in response.iter_lines():
                if line.startswith("data:"):
                    self._receive(json.loads(line[5:]))


@pytest.fixture(params=WAYS, ids="-".join)
def way(request):
    return request.param


@pytest.fixture
def connect(workspace, way):
    """Start a gateway on the test's workspace, and give an agent that has greeted it.

    On stdio that is the real command. On HTTP it is the server of `launch` and `agent_session`.
    """
    from mcp_actions.agents.session import serving

    transport, era = way

    def start(server=None, search=False, caller=None, **options):
        caller = caller or {}
        if transport == "stdio":
            flags = []
            for name, value in {"server": server, "search": search, **caller}.items():
                flag = f"--{name.replace('_', '-')}"
                flags += [flag] if value is True else [flag, value] if value else []
            agent = StdioAgent(workspace, flags, era, **options)
        else:
            session = stack.enter_context(
                serving(workspace.open(), Caller(**caller), search=search)
            )
            url = session.url_for(server) if server else session.url
            agent = HttpAgent(url, session.token, era, **options)
        stack.callback(agent.close)
        return agent.greet()

    with ExitStack() as stack:
        yield start


def only(*ways):
    """Run a test in fewer than all four ways, where transport and era cannot matter to it."""
    return pytest.mark.parametrize("way", [tuple(each.split("-")) for each in ways], ids=ways)
