"""A server whose answer to a tool call is written by the test, byte for byte."""

import json
import threading
from contextlib import suppress
from http.client import parse_headers
from socketserver import StreamRequestHandler, ThreadingTCPServer

STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
JSON = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
DISCOVERED = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}


def sized(body, head=JSON):
    return b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body)


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


class Call(StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError, ValueError):
            while self.rfile.readline():
                self.headers = parse_headers(self.rfile)
                self.server.heads.append(self.headers)
                if self.headers["mcp-method"] == "tools/call":
                    self.server.respond(self)
                else:
                    self.send(sized(self.answer(DISCOVERED)))

    def answer(self, result=None):
        """Reads the request, which is when it counts as run."""
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.ran.append(request["method"])
        result = {"resultType": "complete", **(result or {"structuredContent": {}})}
        return json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode()

    def send(self, data):
        self.connection.sendall(data)

    def hang_up(self):
        self.rfile.close()


class Bare(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), Call)
        self.respond = respond
        self.heads, self.ran = [], []
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
