"""An MCP server that does what a script tells it and records all that it receives.

Standard library only, so that it starts fast and shares no bug with the SDK. Tests use it
through the `scripted` fixture, whose module describes the script.

    python scripted_server.py FOLDER [PORT]

FOLDER holds `script.json` and gets `received.jsonl`.
"""

# Importing pathlib would double the start-up time.
# ruff: noqa: PTH109, PTH116, PTH118, PTH123
import base64
import contextlib
import itertools
import json
import os
import queue
import random
import sys
import threading
import time

MODERN = "2026-07-28"
LEGACY = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
META = "io.modelcontextprotocol/"
LISTINGS = {
    "tools/list": ("tools", "tools"),
    "resources/list": ("resources", "resources"),
    "resources/templates/list": ("resource_templates", "resourceTemplates"),
    "prompts/list": ("prompts", "prompts"),
}
SCRIPT_KEYS = ("does", "text")
NAME_QUESTION = {
    "message": "What is your name?",
    "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}},
}


class Refusal(Exception):
    """A JSON-RPC error: its code and message."""


class NoAnswer(Exception):
    """The request ends without an answer."""


def encode(message):
    return json.dumps(message, separators=(",", ":")).encode()


def structured(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}], "structuredContent": value}


def text_result(text, **more):
    return {"content": [{"type": "text", "text": text}], **more}


def make_rows(count):
    note = "lorem ipsum dolor sit amet"
    return [
        {"id": n, "name": f"row {n}", "score": n / 4, "open": n % 2 == 0, "note": note}
        for n in range(count)
    ]


def make_trees(depth):
    tree = {}
    for level in range(depth):
        tree = {"level": level, "child": tree}
    return [tree] * 100


def make_image(size):
    data = base64.b64encode(random.Random(0).randbytes(size)).decode()
    return {"content": [{"type": "image", "mimeType": "image/png", "data": data}]}


# Each is made once, so that a benchmark does not measure this server.
BULKY = {
    "rows": lambda count: structured({"rows": make_rows(count)}),
    "depth": lambda depth: structured({"trees": make_trees(depth)}),
    "size": lambda size: text_result("x" * size),
    "image": make_image,
}


class Scripted:
    """The protocol. A `link` is the way back to the client: `send(bytes)`, `drop()`, `status()`."""

    def __init__(self, folder):
        self.script_path = os.path.join(folder, "script.json")
        self.log_path = os.path.join(folder, "received.jsonl")
        self.log = os.open(self.log_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self.loaded = None, {}
        self.state = {}
        self.questions = {}
        self.question_ids = itertools.count(1)
        self.cancelled = {}
        self.listeners = []
        self.canned = {}

    @property
    def script(self):
        """The script as it is now: the test may change it at any time."""
        with contextlib.suppress(FileNotFoundError):
            status = os.stat(self.script_path)
            if self.loaded[0] != (stamp := (status.st_ino, status.st_mtime_ns, status.st_size)):
                with open(self.script_path, "rb") as file:
                    self.loaded = stamp, json.load(file)
        return self.loaded[1]

    def record(self, **entry):
        os.write(self.log, encode({"pid": os.getpid(), "time": time.time(), **entry}) + b"\n")

    def watch_script(self):
        known = self.script
        while True:
            time.sleep(0.05)
            old, known = known, self.script
            if old["tools"] != known["tools"] and known.get("list_changed", True):
                for link, params in list(self.listeners):
                    self.notify(link, "notifications/tools/list_changed", params)

    def notify(self, link, method, params):
        link.send(encode({"jsonrpc": "2.0", "method": method, "params": params}))

    def receive(self, message, link, **details):
        """Record a message. Returns what answers it, to be run by the transport, or None."""
        if self.script.get("record", True):
            self.record(message=message, **details)
        if "method" not in message:
            if asker := self.questions.pop(message["id"], None):
                asker.put(message.get("result", message))
        elif "id" in message:
            return lambda: self.respond(message, link, details.get("session"))
        elif message["method"] == "notifications/cancelled":
            self.cancellation(details.get("session"), message["params"]["requestId"]).set()
        return None

    def cancellation(self, session, request_id):
        return self.cancelled.setdefault((session, request_id), threading.Event())

    def respond(self, request, link, session):
        head = b'{"jsonrpc":"2.0","id":' + encode(request["id"])
        try:
            result = self.answer(request, link, session)
        except Refusal as refusal:
            error = dict(zip(("code", "message", "data"), refusal.args, strict=False))
            link.send(head + b',"error":' + encode(error) + b"}", last=True)
        except NoAnswer:
            pass
        else:
            body = result if isinstance(result, bytes) else self.finish(result)
            link.send(b'%b,"result":%b}' % (head, body), last=True)

    def finish(self, result):
        modern = self.script["era"] == "modern"
        return encode({"resultType": "complete", **result} if modern else result)

    def answer(self, request, link, session):
        script, method, params = self.script, request["method"], request.get("params", {})
        modern = script["era"] == "modern"
        if modern and params.get("_meta", {}).get(META + "protocolVersion") != MODERN:
            versions = {"supported": [MODERN], "requested": params.get("protocolVersion", "")}
            raise Refusal(-32022, "Unsupported protocol version", versions)
        if method in script.get("on", {}):
            result = self.act(script["on"][method], request, link, session)
            if result is not None:
                return result
        if method == ("server/discover" if modern else "initialize"):
            return self.introduce(params)
        if method in LISTINGS:
            return self.page(method, params.get("cursor"))
        if method == "tools/call":
            does = self.find("tools", "name", params).get("does", {})
            result = self.act(does, request, link, session)
            return structured(params.get("arguments", {})) if result is None else result
        if method == "resources/read":
            text = self.find("resources", "uri", params).get("text", "")
            return {"contents": [{"uri": params["uri"], "text": text}], **self.caching()}
        if method == "prompts/get":
            text = self.find("prompts", "name", params).get("text", "")
            content = {"type": "text", "text": text.format(**params.get("arguments", {}))}
            return {"messages": [{"role": "user", "content": content}]}
        if method == "completion/complete":
            typed = params["argument"]["value"]
            values = [value for value in script.get("completions", []) if value.startswith(typed)]
            return {"completion": {"values": values}}
        if method == "subscriptions/listen" and modern:
            stamp = {"_meta": {META + "subscriptionId": request["id"]}}
            accepted = {"notifications": params["notifications"], **stamp}
            self.listeners.append((link, stamp))
            self.notify(link, "notifications/subscriptions/acknowledged", accepted)
            self.wait(None, request, link, session)
        if method in ("ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"):
            return {}
        raise Refusal(-32601, "Method not found")

    def find(self, kind, key, params):
        for item in self.script.get(kind, []):
            if isinstance(item, dict) and item.get(key) == params[key]:
                return item
        raise Refusal(-32602, f"Unknown {kind[:-1]}: {params[key]}")

    def caching(self):
        return {"cacheScope": "private", "ttlMs": 0} if self.script["era"] == "modern" else {}

    def introduce(self, params):
        script = self.script
        offers = {"tools": {"listChanged": True}}
        offers |= {kind: {} for kind in ("resources", "prompts", "completions") if kind in script}
        result = {"capabilities": script.get("capabilities", offers)}
        if "instructions" in script:
            result["instructions"] = script["instructions"]
        info = {"name": "scripted", "version": "1.0"}
        if script["era"] == "modern":
            meta = {META + "serverInfo": info}
            return {**result, **self.caching(), "supportedVersions": [MODERN], "_meta": meta}
        asked = params["protocolVersion"]
        version = script.get("version", asked if asked in LEGACY else LEGACY[-1])
        return {**result, "protocolVersion": version, "serverInfo": info}

    def page(self, method, cursor):
        kind, field = LISTINGS[method]
        items = [
            {key: value for key, value in item.items() if key not in SCRIPT_KEYS}
            if isinstance(item, dict)
            else item
            for item in self.script.get(kind, [])
        ]
        size = self.script.get("page_size") or len(items)
        style = self.script.get("cursors")
        start = 0 if cursor is None else int(cursor or size)
        if start and self.script.get("fail_page_two"):
            raise Refusal(-32603, "Page two is broken")
        result = {field: items[start : start + size], **self.caching()}
        if style == "stuck":
            result["nextCursor"] = str(size)
        elif style == "endless" or start + size < len(items):
            result["nextCursor"] = "" if style == "empty" and not start else str(start + size)
        return result

    def applies(self, does, request):
        params = request.get("params", {})
        arguments = params.get("arguments", {})
        if any(arguments.get(name) != value for name, value in does.get("when", {}).items()):
            return False
        if "times" not in does:
            return True
        with open(self.log_path, "rb") as log:
            seen = [json.loads(line).get("message", {}) for line in log if line.endswith(b"\n")]
        alike = [
            message
            for message in seen
            if message.get("method") == request["method"]
            and message.get("params", {}).get("name") == params.get("name")
            and self.applies({"when": does.get("when", {})}, message)
        ]
        return len(alike) <= does["times"]

    def wait(self, seconds, request, link, session):
        cancelled = self.cancellation(session, request["id"])
        end = time.monotonic() + (3600 if seconds is None else seconds)
        while (left := end - time.monotonic()) > 0:
            if cancelled.wait(min(left, 0.05)) or link.closed():
                self.record(event="cancelled", id=request["id"])
                raise NoAnswer

    def act(self, does, request, link, session):
        """Play one `does`, or the first of a list that applies. None means "answer as usual"."""
        choices = does if isinstance(does, list) else [does]
        does = next((choice for choice in choices if self.applies(choice, request)), {})
        params = request.get("params", {})
        if "stderr" in does:
            print(does["stderr"], file=sys.stderr, flush=True)
        for method, details in does.get("notify", []):
            self.notify(link, method, details)
        token = params.get("_meta", {}).get("progressToken")
        for step in range(1, does.get("progress", 0) + 1 if token is not None else 0):
            report = {"progress": step, "total": does["progress"], "message": f"step {step}"}
            self.notify(link, "notifications/progress", {"progressToken": token, **report})
        if "sleep" in does or "hang" in does:
            self.wait(does.get("sleep"), request, link, session)
        if "exit" in does:
            os._exit(int(does["exit"]))
        if "drop" in does:
            link.drop()
            raise NoAnswer
        if "endless" in does:
            link.flood(does["endless"].encode() * (65536 // len(does["endless"])))
            raise NoAnswer
        if "status" in does:
            link.status(does["status"], does.get("retry_after"), does.get("headers", {}))
            raise NoAnswer
        if "rpc_error" in does:
            raise Refusal(*does["rpc_error"])
        if "elicit" in does:
            form = NAME_QUESTION if does["elicit"] is True else does["elicit"]
            return self.ask("elicitation/create", form, params, link)
        if "ask" in does:
            return self.ask(*does["ask"], params, link)
        return self.result_of(does, params.get("arguments", {}), session)

    def result_of(self, does, arguments, session):
        if "set" in does:
            self.state[session] = arguments
        if "get" in does:
            return structured(self.state.get(session, {}))
        if "environment" in does:
            return structured({"env": dict(os.environ), "cwd": os.getcwd(), "argv": sys.argv})
        for kind, make in BULKY.items():
            if kind in does:
                if (key := (kind, does[kind])) not in self.canned:
                    self.canned[key] = self.finish(make(does[kind]))
                return self.canned[key]
        if "error" in does:
            return text_result(does["error"], isError=True)
        if "text" in does:
            return text_result(does["text"])
        if "data" in does:
            return structured(does["data"])
        if "raw" in does:
            return does["raw"].encode("latin-1")
        return does.get("result")

    def ask(self, method, question, params, link):
        if self.script["era"] == "modern":
            if "inputResponses" in params:
                return structured(params["inputResponses"]["q"])
            asked = {"q": {"method": method, "params": question}}
            return {"resultType": "input_required", "inputRequests": asked, "requestState": "s1"}
        question_id = f"q{next(self.question_ids)}"
        reply = self.questions[question_id] = queue.SimpleQueue()
        link.send(
            encode({"jsonrpc": "2.0", "id": question_id, "method": method, "params": question})
        )
        return structured(reply.get())


class Stdout:
    lock = threading.Lock()

    def send(self, data, last=False):
        with self.lock:
            sys.stdout.buffer.writelines((data, b"\n"))
            sys.stdout.buffer.flush()

    def flood(self, data):
        with self.lock:
            while True:
                sys.stdout.buffer.write(data)

    def closed(self):
        return False

    def drop(self):
        os._exit(0)


def waits(script, request):
    """Whether answering may take a while. Quick answers skip the cost of a thread."""
    if request["method"] != "tools/call":
        return True
    name = request["params"]["name"]
    tools = [tool for tool in script["tools"] if isinstance(tool, dict)]
    plans = [tool.get("does") for tool in tools if tool.get("name") == name]
    plans.append(script.get("on", {}).get("tools/call"))
    return any(f"'{key}'" in repr(plans) for key in ("sleep", "hang", "elicit", "ask"))


def serve_stdio(server):
    link = Stdout()
    for line in server.script.get("noise", []):
        link.send(line.encode("latin-1"))
    if server.script["era"] == "legacy":
        server.listeners.append((link, {}))
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if respond := server.receive(message, link):
            if waits(server.script, message):
                threading.Thread(target=respond, daemon=True).start()
            else:
                respond()
    server.record(event="eof")
    os._exit(0)


def main():
    server = Scripted(sys.argv[1])
    server.record(event="start")
    script = server.script
    if "stderr" in script:
        print(script["stderr"], file=sys.stderr, flush=True)
    time.sleep(script.get("start_delay", 0))
    if "exit_at_start" in script:
        sys.exit(script["exit_at_start"])
    threading.Thread(target=server.watch_script, daemon=True).start()
    if script["transport"] == "stdio":
        serve_stdio(server)
    else:
        from scripted_http import serve_http

        serve_http(server, int(sys.argv[2]))


if __name__ == "__main__":
    main()
