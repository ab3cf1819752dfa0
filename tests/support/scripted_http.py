"""The two HTTP transports of the scripted server."""

import contextlib
import json
import os
import select
import socket
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


class Reply:
    """One HTTP response: plain JSON if the answer is all there is to say, else an event stream."""

    def __init__(self, handler, *, stream, headers=None):
        self.handler, self.stream, self.headers = handler, stream, headers or {}
        self.begun = self.ended = False
        self.lock = threading.Lock()

    def send(self, data, last=False):
        with self.lock, contextlib.suppress(OSError, ValueError):
            if last and not self.stream and not self.begun:
                self.ended = True
                self.handler.reply(200, data, {"Content-Type": "application/json", **self.headers})
                return
            self.write(b"event: message\ndata: " + data + b"\n\n", last)

    def flood(self, data):
        if not self.stream:
            self.headers["Content-Type"] = "application/json"
        with self.lock, contextlib.suppress(OSError):
            self.write(b"data: ")
            while True:
                self.write(data)

    def write(self, chunk, last=False):
        if not self.begun:
            self.begun = True
            kind = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
            self.handler.begin(200, {**kind, **self.headers})
        self.ended = last
        end = b"0\r\n\r\n" if last else b""
        self.handler.wfile.write(b"%x\r\n%b\r\n%b" % (len(chunk), chunk, end))

    def closed(self):
        connection = self.handler.connection
        if connection.fileno() < 0:
            return True
        poll = select.poll()
        poll.register(connection, select.POLLIN)
        return bool(poll.poll(0))

    def drop(self):
        with contextlib.suppress(OSError):
            self.handler.connection.shutdown(socket.SHUT_RDWR)

    def status(self, code, retry_after, headers):
        self.ended = True
        wait = {} if retry_after is None else {"Retry-After": str(retry_after)}
        self.handler.reply(code, b"scripted status", {**wait, **headers})

    def hold(self):
        while not self.closed():
            time.sleep(0.05)


class SseLink:
    """HTTP+SSE: the POST is only accepted, and what follows travels on the session's stream."""

    def __init__(self, post, stream):
        self.post = post
        self.stream = stream
        self.closed = stream.closed
        self.status = post.status

    def accept(self):
        if not self.post.ended:
            self.post.status(202, None, {})

    def send(self, data, last=False):
        self.accept()
        self.stream.send(data)

    def flood(self, data):
        self.accept()
        self.stream.flood(data)

    def drop(self):
        self.accept()
        self.stream.drop()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def begin(self, code, headers):
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, code, body=b"", headers=None):
        self.begin(code, {"Content-Length": str(len(body)), **(headers or {})})
        self.wfile.write(body)

    def admit(self):
        """Read the request; answer it here and return False if it gets no further."""
        self.scripted, self.sessions = self.server.scripted, self.server.sessions
        script = self.script = self.scripted.script
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = parse_qs(urlsplit(self.path).query)
        self.session = self.headers.get("Mcp-Session-Id") or query.get("session", [None])[0]
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.details = {"headers": headers, "session": self.session, "path": self.path}
        self.details["port"] = self.client_address[1]
        if "redirect" in script and script["redirect"] != self.path:
            return self.refuse(script.get("redirect_status", 307), Location=script["redirect"])
        if "status" in script:
            return self.refuse(script["status"])
        if "bearer" in script and headers.get("authorization") != f"Bearer {script['bearer']}":
            return self.refuse(401, **{"WWW-Authenticate": script.get("challenge", "Bearer")})
        if self.session and self.session not in self.sessions:
            return self.refuse(script.get("unknown_session_status", 404), b"Unknown session")
        if self.command != "POST":
            self.scripted.record(event=self.command, **self.details)
        return True

    def refuse(self, code, body=b"", **headers):
        self.scripted.record(event="refused", status=code, body=self.body.decode(), **self.details)
        self.reply(code, body, headers)
        return False

    def do_DELETE(self):
        if self.admit():
            self.sessions.pop(self.session, None)
            self.reply(200)

    def do_GET(self):
        if not self.admit():
            return
        stream = Reply(self, stream=True)
        if self.script["transport"] == "sse":
            session = uuid.uuid4().hex
            self.sessions[session] = stream
            endpoint = self.script.get("endpoint", "/messages")
            stream.write(f"event: endpoint\ndata: {endpoint}?session={session}\n\n".encode())
        elif self.session:
            stream.write(b": open\n\n")
        else:
            self.reply(405)
            return
        self.scripted.listeners.append((stream, {}))
        stream.hold()
        self.close_connection = True

    def do_POST(self):
        if not self.admit() or not self.body:  # a client may leave after the headers
            return
        message = json.loads(self.body)
        post = link = Reply(self, stream=self.script.get("answers") == "sse")
        if self.script["transport"] == "sse":
            if not self.session:
                self.refuse(405)
                return
            link = SseLink(post, self.sessions[self.session])
        elif message.get("method") == "initialize" and self.script.get("sessions", True):
            self.details["session"] = post.headers["Mcp-Session-Id"] = uuid.uuid4().hex
            self.sessions[self.details["session"]] = None
        respond = self.scripted.receive(message, link, **self.details)
        if respond is None:
            self.reply(202)
            return
        if link is not post and "'status'" not in repr(self.script):
            link.accept()
            threading.Thread(target=respond, daemon=True).start()
            return
        respond()
        self.close_connection = not post.ended or self.script.get("close_idle", False)


class Listener(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


def serve_http(scripted, port):
    listener = Listener(("127.0.0.1", port), Handler)
    listener.scripted, listener.sessions = scripted, {}
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    print(listener.server_port, flush=True)
    sys.stdin.read()  # ends with the test process, however that ends
    os._exit(0)
