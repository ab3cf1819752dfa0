"""The certificate authorities that a server and its sign-in are both checked against."""

import ssl
from functools import cache

import httpx2


@cache
def trusted() -> ssl.SSLContext:
    """One for the process: reading the certificates takes 30 ms, and a megabyte to keep."""
    return httpx2.create_ssl_context()
