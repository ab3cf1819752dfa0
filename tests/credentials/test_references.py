import json
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_actions.caller import PERSON, Caller
from mcp_actions.credentials import masking
from mcp_actions.credentials.references import RESOLVERS, References
from mcp_actions.errors import MissingReference
from mcp_actions.registry.server import Server

values = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=4)


@pytest.fixture
def ws(workspace):
    return workspace.open()


def fill(ws, caller=PERSON, **settings):
    return ws.references.fill(Server(name="crm", **settings), caller)


def test_every_setting_is_filled_and_each_secret_used_once(stored, monkeypatch):
    stored.secrets.set("a", "${NOT_AGAIN}")
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.setitem(RESOLVERS, "prefect", lambda block: f"block-{block}")
    flow = Caller(kind="flow", name="digest", flow_run="r1")
    local = fill(
        stored,
        flow,
        command="${EMPTY:-run}",
        args=["--key=${secret:a}", "$${literal}", "${EMPTY}"],
        env={"A": "${secret:a}", "B": "${prefect:b}"},
    )
    assert (local.command, local.args) == ("run", ("--key=${NOT_AGAIN}", "${literal}", ""))
    assert local.env == {"A": "${NOT_AGAIN}", "B": "block-b"}
    [use] = stored.secrets.uses("a")
    assert (use.server, use.caller, use.flow_run) == ("crm", "flow:digest", "r1")
    assert stored.secrets.list()[0].last_used == use.time
    assert masking.mask("${NOT_AGAIN} block-b") == "*** ***"

    exchange = {"token_url": "https://idp.test", "client_id": "c", "subject_token": "${secret:a}"}
    oauth = {"grant": "token_exchange", "exchange": exchange}
    remote = fill(stored, url="https://crm.test", oauth=oauth)
    assert remote.oauth.exchange.subject_token == "${NOT_AGAIN}"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("${secret:githab}", 'Did you mean "github".*secret set githab'),
        ("${NOT_SET_ANYWHERE}", "environment variable NOT_SET_ANYWHERE is not set"),
    ],
)
def test_missing_value_says_what_to_do(ws, text, advice):
    ws.secrets.set("github", "value")
    with pytest.raises(MissingReference, match=f"crm: .*{advice}"):
        fill(ws, command="run", args=["${secret:github}", text])
    assert ws.secrets.uses() == []


@pytest.mark.parametrize(
    ("caller", "allowed"),
    [
        (Caller(project="shop", persona="ops"), True),
        (Caller(project="shop"), False),
        (Caller(project="blog", persona="ops"), False),
        (Caller(admin=True), False),
        (Caller(kind="flow"), True),
        (PERSON, True),
    ],
)
def test_limits_bind_agents(ws, caller, allowed):
    ws.secrets.set("a", "first", projects=["shop"], personas=["ops"])
    ws.secrets.set("a", "second")
    reason = ws.references.check(Server(name="crm", command="${secret:a}"), caller)
    assert ws.secrets.uses() == []
    if allowed:
        assert (reason, fill(ws, caller, command="${secret:a}").command) == (None, "second")
    else:
        assert "is limited to" in reason
        with pytest.raises(MissingReference):
            fill(ws, caller, command="${secret:a}")


@pytest.mark.parametrize("value", ["hush\r\nX-Admin: 1", "hush\n", "hush\x7f", "hush\u200b"])
def test_value_that_would_break_a_header_is_refused_unseen(ws, monkeypatch, value):
    monkeypatch.setenv("VALUE", value)
    with pytest.raises(MissingReference, match="header Authorization") as caught:
        fill(ws, url="https://crm.test", headers={"Authorization": "Bearer ${VALUE}"})
    assert "hush" not in str(caught.value)


@given(values)
def test_value_stays_one_value_in_a_url(value):
    class OneSecret:
        def get(self, name, caller):
            return value

        def record_uses(self, *use):
            pass

    server = Server(
        name="crm", url="https://me:${secret:a}@crm.test/${secret:a}/mcp?k=${secret:a}&z=1"
    )
    url = urlsplit(References(OneSecret()).fill(server, PERSON).url)
    assert (url.hostname, unquote(url.password), url.fragment) == ("crm.test", value, "")
    assert [unquote(part) for part in url.path.split("/")] == ["", value, "mcp"]
    assert parse_qsl(url.query) == [("k", value), ("z", "1")]


@pytest.mark.parametrize(
    ("url", "value", "expected"),
    [
        ("${VALUE}", "https://crm.test/mcp?a=1&b=2", "https://crm.test/mcp?a=1&b=2"),
        ("${VALUE}/mcp", "http://localhost:81", "http://localhost:81/mcp"),
        ("https://${VALUE}/mcp", "crm.test:8443", "https://crm.test:8443/mcp"),
        ("https://crm.test/${VALUE:-v1/mcp}", "", "https://crm.test/v1/mcp"),
        ("https://${VALUE}.crm.test/mcp", "other.test/", None),
        ("https://crm.test:${VALUE}/mcp", "1@other.test", None),
        ("https://crm.test/${VALUE}/mcp", "..", None),
        ("${VALUE}", "file:///etc/hosts", None),
        ("${VALUE}", "https://crm.test/\n", None),
    ],
)
def test_only_a_leading_reference_shapes_a_url(ws, monkeypatch, url, value, expected):
    monkeypatch.setenv("VALUE", value)
    if expected:
        assert fill(ws, url=url).url == expected
    else:
        with pytest.raises(MissingReference):
            fill(ws, url=url)


def test_variables_are_masked_unless_plainly_no_secret(ws, monkeypatch):
    variables = {"PIN_KEY": "4711", "DSN": "pg://a:b@c", "DATA_DIR": "/srv/data", "LEVEL": "debug"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    filled = fill(ws, command="run", args=[f"${{{name}}}" for name in variables])
    assert masking.mask(" ".join(filled.args)) == "*** *** /srv/data debug"


@given(values.filter(lambda value: value == value.strip()))
def test_every_spelling_of_a_value_is_masked(value):
    masking.remember(value)
    for form in (value, quote(value, safe=""), quote_plus(value), json.dumps(value)[1:-1]):
        assert masking.mask(form) == "***"


def test_stream_of_access_tokens_does_not_push_a_secret_out(ws, monkeypatch):
    monkeypatch.setattr(masking, "_MOST_PASSING", 2)
    ws.secrets.set("a", "stored-value")
    for token in ("token-1", "token-2", "token-3"):
        masking.remember(token)
    assert masking.mask("stored-value token-1 token-3") == "*** token-1 ***"


def test_overlapping_values_and_lines_of_a_key_are_masked():
    for value in ("abcdef", "defghi", "{\nMIIEvQIBADANBgkqhkiG9w0B\n}"):
        masking.remember(value)
    assert masking.mask("{ abcdefghi, MIIEvQIBADANBgkqhkiG9w0B }") == "{ ***, *** }"
