"""An OAuth authorization server that can be told to behave as real providers do.

It is as strict as the standards allow: PKCE is checked, redirect addresses must match, a code
works once, and a refresh token that is used twice ends its whole grant.

Options, as keywords or set later as attributes:
    account="ada@example.com"    who signs in; `openid=False` leaves out ID tokens
    lifetime=3600                of access tokens, in seconds
    clients={id: secret}         known beforehand; `redirect=` is the one address they may use
    registration=False           no endpoint; a (status, body) pair is its answer
    revocation=False             no endpoint
    consent=True                 show a page with Allow and Deny buttons; `deny=True` refuses
    scopes_refused=[...]         `invalid_scope` for these
    token_path="/oauth/v3/token", token_delay=seconds, token_padding=characters
    token_answer=(status, body)  answer every token request so
    reply="form"|"slack"         the shape of token replies
    auth_methods=[...]           advertised and accepted; two at once are always refused
    resource=text|False          the one `resource` accepted; False refuses any
    refresh_needs_scope=True
    tenant="/tenant"             metadata is only found there, and names the bare origin
    metadata={...}, id_claims={...}   added to the metadata, and to ID tokens
"""

import base64
import hashlib
import html
import json
import secrets
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey

from tests.support.scripted_http import Listener

EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"


class Refusal(Exception):
    def __init__(self, error, description="", status=400):
        self.status, self.body = status, {"error": error, "error_description": description}


@dataclass
class Grant:
    client_id: str
    scope: str
    account: str | None = None
    request: dict = field(default_factory=dict)
    revoked: bool = False


class AuthorizationServer:
    account = "ada@example.com"
    openid = registration = revocation = True
    consent = deny = refresh_needs_scope = False
    redirect = token_answer = reply = resource = None
    lifetime = 3600
    token_delay = token_padding = 0
    token_path, tenant = "/token", ""
    scopes_refused = ()
    auth_methods = ("none", "client_secret_post", "client_secret_basic")

    def __init__(self, clients=None, metadata=None, id_claims=None, **options):
        assert all(hasattr(self, name) for name in options), options
        vars(self).update(options)
        self.metadata, self.id_claims = metadata or {}, id_claims or {}
        self.clients = {name: {"client_secret": secret} for name, secret in (clients or {}).items()}
        self.key = self.published_key = ECKey.generate_key("P-256", {"kid": "first"})
        self.requests = []
        self.issued = []
        """Every code and token handed out, to search for afterwards."""
        self.assertions = set()
        """What the `jwt_bearer` grant accepts, and what a token exchange does."""
        self.may_answer = threading.Event()
        """Clear it to hold token requests before they take effect."""
        self.may_answer.set()
        self._codes, self._access, self._refresh, self._spent = {}, {}, {}, set()
        self._lock = threading.Lock()
        self._listener = listen(Handler, provider=self)
        self.issuer = f"http://127.0.0.1:{self._listener.server_port}"

    def stop(self):
        self.may_answer.set()
        self._listener.shutdown()
        self._listener.server_close()

    def received(self, path):
        """The parameters of each request to `path`, with `basic` if it had that header."""
        return [params for seen, params in self.requests if seen == path]

    def token_requests(self, grant_type=None):
        requests = self.received(self.token_path)
        return [form for form in requests if grant_type in (None, form.get("grant_type"))]

    def refreshes(self):
        return self.token_requests("refresh_token")

    def end_access_tokens(self):
        """They stop working before their time; refresh tokens still do."""
        self._access.clear()

    def revoke_everything(self):
        for grant in [*self._refresh.values(), *(grant for grant, _ in self._access.values())]:
            grant.revoked = True

    def grant_of(self, access_token):
        grant, until = self._access.get(access_token, (None, 0))
        return grant if time.time() < until and not grant.revoked else None

    def describe(self):
        return {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.issuer}/authorize",
            "token_endpoint": self.issuer + self.token_path,
            "registration_endpoint": f"{self.issuer}/register" if self.registration else None,
            "revocation_endpoint": f"{self.issuer}/revoke" if self.revocation else None,
            "jwks_uri": f"{self.issuer}/keys",
            "scopes_supported": ["offline_access", *(["openid", "email"] if self.openid else [])],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": list(self.auth_methods),
            "authorization_response_iss_parameter_supported": True,
        } | self.metadata

    def register(self, request):
        if self.registration is not True:
            return self.registration
        client = {**request, "client_id": f"client-{secrets.token_hex(4)}"}
        if request.get("token_endpoint_auth_method") != "none":
            client["client_secret"] = self._mint("cs")
        self.clients[client["client_id"]] = client
        return 201, client

    def authorize(self, query):
        """Where the browser goes next. A refusal is an error page that leads nowhere."""
        client, redirect = self.clients.get(query["client_id"]), query["redirect_uri"]
        if client is None:
            raise Refusal("invalid_client", "Unknown client")
        if redirect not in client.get("redirect_uris", [self.redirect or redirect]):
            raise Refusal("invalid_request", "That redirect address is not on record")
        scope = query.get("scope", "")
        try:
            self._check_resource(query)
            if self.deny or query.get("answer") == "deny":
                raise Refusal("access_denied", "The user said no")
            if refused := set(scope.split()) & set(self.scopes_refused):
                raise Refusal("invalid_scope", f"Invalid scopes: {' '.join(refused)}")
            answer = {"code": self._mint("code/")}
            self._codes[answer["code"]] = Grant(query["client_id"], scope, self.account, query)
        except Refusal as refusal:
            answer = refusal.body
        return f"{redirect}?{urlencode({**answer, 'state': query['state'], 'iss': self.issuer})}"

    def token(self, form):
        self.may_answer.wait()
        if self.token_answer:
            return self.token_answer
        try:
            with self._lock:
                status, body = 200, self._issue(form)
        except Refusal as refusal:
            status, body = refusal.status, refusal.body
        time.sleep(self.token_delay)
        if self.reply == "form":
            return 200, urlencode(body)
        if self.reply == "slack" and status == 200:
            return 200, {"ok": True, "authed_user": {**body, "id": "U1", "token_type": "user"}}
        return (200, {"ok": False, **body}) if self.reply == "slack" else (status, body)

    def revoke(self, form):
        self._authenticate(form)
        self._access.pop(form["token"], None)
        self._spent.add(form["token"])
        return 200, {}

    def _issue(self, form):
        kind = form["grant_type"]
        if kind == EXCHANGE:
            self._authenticate(form)
            self._check_assertion(form["subject_token"])
            self.assertions.add(assertion := self._mint("jag"))
            return {"access_token": assertion, "token_type": "N_A"}
        self._check_resource(form)
        if kind == JWT_BEARER:
            self._check_assertion(form["assertion"])
            return self._access_token(Grant(form.get("client_id", ""), form.get("scope", "")))
        client_id = self._authenticate(form)
        if kind == "client_credentials":
            return self._access_token(Grant(client_id, form.get("scope", "")))
        grant = self._redeem(form) if kind == "authorization_code" else self._rotate(form)
        if grant.client_id != client_id:
            raise Refusal("invalid_grant", "Issued to another client")
        body = {**self._access_token(grant), "refresh_token": self._mint("rt")}
        self._refresh[body["refresh_token"]] = grant
        if kind == "authorization_code" and "openid" in grant.scope.split():
            now = int(time.time())
            claims = {"iss": self.issuer, "aud": client_id, "sub": "u-1", "email": grant.account}
            claims |= {"iat": now, "exp": now + 600, **self.id_claims}
            body["id_token"] = jwt.encode({"alg": "ES256", "kid": "first"}, claims, self.key)
            self.issued.append(body["id_token"])
        return body

    def _redeem(self, form):
        grant = self._codes.pop(form["code"], None)
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        sent = (proof.decode().rstrip("="), form["redirect_uri"])
        if not grant or sent != (grant.request["code_challenge"], grant.request["redirect_uri"]):
            raise Refusal("invalid_grant", "Code not valid")
        return grant

    def _rotate(self, form):
        if self.refresh_needs_scope and "scope" not in form:
            raise Refusal("invalid_request", "The request body must contain 'scope'")
        token = form["refresh_token"]
        grant = self._refresh.get(token)
        if grant and token in self._spent:
            grant.revoked = True
        if not grant or grant.revoked:
            raise Refusal("invalid_grant", f"Token {token} is not active")
        self._spent.add(token)
        return grant

    def _access_token(self, grant):
        token = self._mint("at", self.token_padding)
        self._access[token] = grant, time.time() + self.lifetime
        body = {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}
        return {**body, "scope": grant.scope}

    def _authenticate(self, form):
        if "basic" in form and "client_id" in form:
            raise Refusal("invalid_request", "Use one way to authenticate")
        client_id, secret = form.get("basic") or (form.get("client_id"), form.get("client_secret"))
        method = "client_secret_basic" if "basic" in form else "client_secret_post"
        client = self.clients.get(client_id)
        known = client is not None and client.get("client_secret") == secret
        if not known or (secret and method not in self.auth_methods):
            raise Refusal("invalid_client", "Client not recognised", 401)
        return client_id

    def _check_resource(self, params):
        if self.resource is not None and params.get("resource", False) != self.resource:
            raise Refusal("invalid_target", "The resource parameter does not match")

    def _check_assertion(self, assertion):
        if assertion not in self.assertions:
            raise Refusal("invalid_grant", "Assertion not trusted")

    def _mint(self, kind, padding=0):
        self.issued.append(f"{kind}{secrets.token_hex(12)}{'x' * padding}")
        return self.issued[-1]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        provider, url = self.server.provider, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        provider.requests.append((url.path, query))
        if url.path == f"/.well-known/oauth-authorization-server{provider.tenant}":
            self.answer(200, provider.describe())
        elif url.path == "/keys":
            self.answer(200, {"keys": [provider.published_key.as_dict(private=False)]})
        elif url.path != "/authorize":
            self.answer(404, {})
        elif provider.consent and "answer" not in query:
            self.answer(200, consent_page(query), "text/html")
        else:
            self.attempt(lambda: (302, "", "text/plain", provider.authorize(query)))

    def do_POST(self):
        provider = self.server.provider
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        params = json.loads(body) if self.path == "/register" else dict(parse_qsl(body))
        if header := self.headers.get("Authorization"):
            pair = base64.b64decode(header.removeprefix("Basic ")).decode()
            params["basic"] = tuple(map(unquote, pair.split(":")))
        provider.requests.append((self.path, params))
        routes = {"/register": provider.register, "/revoke": provider.revoke}
        route = provider.token if self.path == provider.token_path else routes.get(self.path)
        self.attempt(lambda: route(params) if route else (404, {}))

    def attempt(self, respond):
        try:
            self.answer(*respond())
        except Refusal as refusal:
            self.answer(refusal.status, refusal.body)

    def answer(self, status, body, kind="application/x-www-form-urlencoded", location=None):
        if not isinstance(body, str):
            body, kind = json.dumps(body), "application/json"
        self.send_response(status)
        self.send_header("Content-Type", kind)
        if location:
            self.send_header("Location", location)
        self.end_headers()
        self.wfile.write(body.encode())


def consent_page(query):
    fields = "".join(
        f'<input type="hidden" name="{html.escape(name)}" value="{html.escape(value)}">'
        for name, value in query.items()
    )
    return (
        f"<!doctype html><title>Allow access?</title><form>{fields}"
        '<button name="answer" value="allow">Allow</button>'
        '<button name="answer" value="deny">Deny</button></form>'
    )


def listen(handler, port=0, **attributes):
    listener = Listener(("127.0.0.1", port), handler)
    vars(listener).update(attributes)
    threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
    return listener
