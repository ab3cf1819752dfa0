"""What may stand between us and a server on loopback: TLS, and an HTTP proxy."""

import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from socket import SHUT_RDWR, create_connection
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def self_signed(path):
    """Write a key and its certificate for 127.0.0.1 into one file."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=loopback")
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False
        )
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(private + certificate.public_bytes(pem))
    return path


@contextmanager
def tls_in_front(port, certificate):
    """Yields the port on which the server at `port` speaks TLS."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    with _serving(lambda client: _join(context.wrap_socket(client, server_side=True), port)) as own:
        yield own


@contextmanager
def proxy(heads):
    """Yields its address, and appends the head of each connection's first request to `heads`."""

    def relay(client):
        first = client.recv(65536)
        heads.append(first.partition(b"\r\n\r\n")[0].decode())
        method, target, _ = heads[-1].split(" ", 2)
        if method == "CONNECT":
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            first, target = b"", f"//{target}"
        _join(client, urlsplit(target).port, first)

    with _serving(relay) as port:
        yield f"127.0.0.1:{port}"


@contextmanager
def _serving(serve):
    class Handler(BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                serve(self.request)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield listener.server_address[1]
        finally:
            listener.shutdown()


def _join(client, port, first=b""):
    with client, create_connection(("127.0.0.1", port)) as server:
        server.sendall(first)
        threading.Thread(target=_pour, args=[server, client], daemon=True).start()
        _pour(client, server)


def _pour(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(SHUT_RDWR)
