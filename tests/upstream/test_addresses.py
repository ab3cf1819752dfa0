"""The way to a server: its URL as written, certificates, proxies and redirects."""

import logging
from base64 import b64encode

import pytest

from mcp_actions.errors import ServerUnavailable
from tests.support.processes import free_port
from tests.support.relays import proxy, self_signed, tls_in_front
from tests.support.scripted import tool


@pytest.fixture(autouse=True)
def no_proxy_of_this_machine(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def secure(scripted, workspace, tmp_path):
    """A server on https, and the variable that makes its certificate trusted."""
    server = scripted([tool("post")], "http")
    certificate = self_signed(tmp_path / "loopback.pem")
    with tls_in_front(server.port, certificate) as port:
        workspace.add("crm", {"url": f"https://127.0.0.1:{port}/mcp"}, headers={"X-Key": "k-7c1"})
        yield server, {"SSL_CERT_FILE": str(certificate)}


def test_nothing_is_sent_to_a_server_whose_certificate_is_not_trusted(workspace, secure):
    server, trust = secure
    refused = workspace.cli("call", "crm", "post", check=False)
    assert "certificate verify failed" in refused.stderr
    assert server.received() == []

    workspace.cli("call", "crm", "post", env=trust)
    assert len(server.calls()) == 1


def test_https_goes_through_a_proxy_that_sees_only_its_own_password(workspace, secure):
    server, trust = secure
    with proxy(heads := []) as address:
        workspace.cli("call", "crm", "post", env=trust | {"HTTPS_PROXY": f"http://me:pä@{address}"})
    assert heads
    for head in heads:
        assert head.startswith("CONNECT 127.0.0.1:")
        assert b64encode("me:pä".encode()).decode() in head
        assert "k-7c1" not in head
    assert "proxy-authorization" not in server.received("tools/call")[0]["headers"]


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
@pytest.mark.parametrize(
    ("exempt", "used"),
    [
        ("example.com, 10.0.0.0/8", True),
        ("a.test, 127.0.0.1", False),
        ("127.0.0.0/8", False),
        ("a.test,*", False),
        ("http://127.0.0.1", False),
    ],
)
def test_proxy_is_used_unless_the_host_is_exempt(
    scripted, connect, monkeypatch, variable, exempt, used
):
    with proxy(heads := []) as address:
        monkeypatch.setenv(variable, address)
        monkeypatch.setenv("NO_PROXY", exempt)
        assert connect(scripted([tool("post")], "http")).data("post") == {}
    assert bool(heads) == used


def test_proxy_that_is_down_is_named_without_its_password(scripted, connect, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("HTTP_PROXY", f"http://me:pw-51e@{address}")
    with pytest.raises(ServerUnavailable, match=f"at its proxy {address}") as raised:
        connect(scripted([], "http")).listing()
    assert "pw-51e" not in caplog.text + str(raised.value)


def test_socks_proxy_is_refused_and_not_gone_round(scripted, connect, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    server = scripted([], "http")
    with pytest.raises(ServerUnavailable, match=r"socks5 proxy.* NO_PROXY"):
        connect(server).listing()
    assert server.received() == []


def test_passwords_in_netrc_are_not_sent(scripted, connect, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password pw\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server = scripted([tool("post")], "http")
    connect(server).call("post")
    assert "authorization" not in server.received("tools/call")[0]["headers"]


def test_escapes_in_a_url_arrive_as_written(scripted, connect):
    server = scripted([tool("post")], "http")
    connect({"url": f"{server.url}/caf\u00e9?sig=a%2Fb%3D%7e&to=x+y"}).call("post")
    assert server.received("tools/call")[0]["path"] == "/mcp/caf%C3%A9?sig=a%2Fb%3D%7e&to=x+y"


@pytest.mark.parametrize("way", [{"transport": "sse"}, {"transport": "http", "redirect": "/mcp/"}])
def test_password_in_a_url_signs_every_request(scripted, connect, way):
    server = scripted([tool("post")], **way)
    connect({"url": server.url.replace("//", "//me:p%40s€@")}).call("post")
    sent = server.received("tools/call")[0]["headers"]["authorization"]
    assert sent == "Basic " + b64encode("me:p@s€".encode()).decode()


def test_password_in_a_url_takes_the_place_of_a_header(scripted, connect):
    server = scripted([tool("post")], "http")
    url = server.url.replace("//", "//me:pw@")
    connect({"url": url}, headers={"Authorization": "Bearer other"}).call("post")
    assert server.received("tools/call")[0]["headers"]["authorization"] == "Basic bWU6cHc="


def test_redirects_without_end_are_given_up(scripted, connect):
    server = scripted([], "http")
    server.change(redirect=server.url)  # never the bare path that it waits for
    with pytest.raises(ServerUnavailable, match="redirected more than 20 times"):
        connect(server).listing()
