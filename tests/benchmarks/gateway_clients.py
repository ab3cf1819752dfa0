"""MCP clients that do as little as they can, but parse every answer."""

import selectors
import socket
import subprocess

import httptools
import orjson

HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "benchmark", "version": "1"},
}


class Client:
    sent = 0

    def start(self, method, params):
        self.sent += 1
        self.write({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params})

    def finish(self):
        reply = self.read()
        assert "result" in reply and not reply["result"].get("isError"), str(reply)[:500]
        return reply["result"]

    def request(self, method, **params):
        self.start(method, params)
        return self.finish()

    def greet(self):
        self.request("initialize", **HELLO)
        self.notify({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return self


class StdioClient(Client):
    def __init__(self, command, env):
        self.process = subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1 << 20
        )

    def write(self, message):
        self.process.stdin.write(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))
        self.process.stdin.flush()

    notify = write

    def read(self):
        while "id" not in (message := orjson.loads(self.process.stdout.readline())):
            pass
        return message

    def close(self):
        self.process.communicate(timeout=60)


class HttpClient(Client):
    """One kept-alive connection. The `on_` methods are httptools' callbacks."""

    def __init__(self, port, path, token):
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.parser = httptools.HttpResponseParser(self)
        self.head = (
            f"POST {path} HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\nauthorization: Bearer {token}\r\n"
            "content-type: application/json\r\naccept: application/json, text/event-stream\r\n"
        ).encode()

    def on_header(self, name, value):
        if name.lower() == b"mcp-session-id" and b"mcp-session-id" not in self.head:
            self.head += b"mcp-session-id: %b\r\nmcp-protocol-version: 2025-06-18\r\n" % value

    def on_body(self, part):
        self.parts.append(part)

    def on_message_complete(self):
        self.complete = True

    def write(self, message):
        body = orjson.dumps(message)
        self.parts, self.complete = [], False
        self.socket.sendall(b"%bcontent-length: %d\r\n\r\n%b" % (self.head, len(body), body))

    def receive(self):
        data = self.socket.recv(1 << 18)
        assert data, "the server closed the connection"
        self.parser.feed_data(data)

    def notify(self, message):
        self.write(message)
        while not self.complete:
            self.receive()

    def read(self):
        while not self.complete:
            self.receive()
        body = b"".join(self.parts)
        return orjson.loads(body[body.index(b"{") :])

    def close(self):
        self.socket.close()


def in_parallel(clients, calls):
    """Keep each client busy until `calls` have been answered."""
    call = {"name": "small", "arguments": {"text": "hello"}}
    with selectors.DefaultSelector() as selector:
        for client in clients:
            selector.register(client.socket, selectors.EVENT_READ, client)
            client.start("tools/call", call)
        answered = 0
        while answered < calls:
            for key, _ in selector.select():
                key.data.receive()
                if key.data.complete:
                    key.data.finish()
                    answered += 1
                    if answered + len(clients) <= calls:
                        key.data.start("tools/call", call)
