"""The web server of `serve` in this process, and a browser without scripts to go with it."""

from html.parser import HTMLParser

import httpx

from mcp_actions.caller import PERSON
from mcp_actions.operations import tokens
from mcp_actions.web.server import serving

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


def http_client(url, token=None):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    # Plain HTTP: loading the CA bundle would only cost time.
    return httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False, verify=False)


def error_of(response):
    return response.status_code, response.json()["error"]["code"]


class Site:
    def __init__(self, workspace, stack, **options):
        self.ws = workspace.open()
        self._stack = stack
        running = stack.enter_context(serving(self.ws, "127.0.0.1", 0, **options))
        self.url, self.link = running.url, running.link

    def token(self, name, **grant):
        return tokens.create(self.ws, PERSON, name, tokens.Grant(**grant))

    def client(self, token=None):
        return self._stack.enter_context(http_client(self.url, token))

    def forms(self):
        client = self.client()
        return Forms(client, client.get(self.link).headers["location"].partition("#csrf=")[2])


class Forms:
    """Opens pages and posts their forms, with a cookie and its CSRF token."""

    def __init__(self, client, csrf=None):
        self.client, self.csrf = client, csrf

    def open(self, path):
        return Shown(self.client.get(path, follow_redirects=True))

    def submit(self, shown, changes=None, to=None):
        """Post the fields of an opened page, after `changes`. A change to None unticks a box."""
        fields = shown.fields | {"csrf": self.csrf} | (changes or {})
        data = {name: value for name, value in fields.items() if value is not None}
        headers = {"referer": str(shown.url)}
        return Shown(
            self.client.post(to or shown.url, data=data, headers=headers, follow_redirects=True)
        )

    def press(self, path, changes=None, on="/servers"):
        return self.submit(self.open(on), changes, to=path)


class Shown(HTMLParser):
    """A page: its `text`, the `fields` that a browser would send, and the `mistakes` by field."""

    def __init__(self, response):
        super().__init__()
        self.status, self.url, self.html = response.status_code, response.url, response.text
        self.fields, self.mistakes, self.text = {}, {}, ""
        self._into, self._select, self._unused = None, None, False
        self.feed(self.html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, pairs):
        given = dict(pairs)
        name = given.get("name")
        if tag == "template" or self._unused:
            self._unused = True
        elif tag == "input" and (
            given.get("type") not in ("checkbox", "radio") or "checked" in given
        ):
            self.fields.setdefault(name, []).append(given.get("value", "on"))
        elif tag == "textarea":
            self._into = self.fields, name
        elif tag == "select":
            self._select = name
        elif tag == "option" and "selected" in given:
            self.fields.setdefault(self._select, []).append(given["value"])
        elif given.get("class") == "mistake":
            self._into = self.mistakes, given["id"].removesuffix("-about")

    def handle_endtag(self, tag):
        self._unused = self._unused and tag != "template"
        if tag in ("textarea", "p"):
            self._into = None

    def handle_data(self, data):
        self.text += f" {data}"
        if self._into:
            table, name = self._into
            table[name] = table.get(name, "") + data.removeprefix("\n")
