"""The cryptography. The user's key encrypts data keys, and those encrypt the values."""

import hashlib
import hmac
import os
from dataclasses import dataclass, field
from typing import Self

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

_KEY_BYTES = 32
_NONCE_BYTES = 12
# A sealed value is: format (1), generation (4), hash of its purpose (16), nonce, ciphertext.
_FORMAT = b"\x01"
_GENERATION = slice(1, 5)
_PURPOSE = slice(5, 21)


def fingerprint(key: str) -> str:
    """Tells keys apart, and gives nothing away."""
    return _derive(key, b"fingerprint")[:8].hex()


def generation_of(sealed: bytes) -> int:
    return int.from_bytes(sealed[_GENERATION])


def is_for(sealed: bytes, purpose: str) -> bool:
    return sealed[_PURPOSE] == _hash_purpose(purpose)


@dataclass(frozen=True, slots=True)
class DataKeys:
    """One key for digests, which never changes, and one for each rotation so far.

    Earlier generations are kept because a process that has not noticed a rotation yet may still
    write with one.
    """

    for_digests: bytes = field(repr=False)
    generations: tuple[bytes, ...] = field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        return cls(os.urandom(_KEY_BYTES), (os.urandom(_KEY_BYTES),))

    @classmethod
    def unwrap(cls, wrapped: bytes, key: str) -> Self:
        joined = _decrypt(_derive(key, b"wrapping"), wrapped, b"")
        first, *rest = (joined[at : at + _KEY_BYTES] for at in range(0, len(joined), _KEY_BYTES))
        return cls(first, tuple(rest))

    def wrap(self, key: str) -> bytes:
        joined = b"".join((self.for_digests, *self.generations))
        return _encrypt(_derive(key, b"wrapping"), joined, b"")

    def rotated(self) -> "DataKeys":
        return DataKeys(self.for_digests, (*self.generations, os.urandom(_KEY_BYTES)))

    def digest(self, data: bytes) -> str:
        return hmac.digest(self.for_digests, data, "sha256").hex()

    def seal(self, data: bytes, purpose: str) -> bytes:
        return self._seal(data, _hash_purpose(purpose))

    def unseal(self, sealed: bytes) -> bytes:
        """Raises `InvalidTag`, `IndexError` or `ValueError` if the value was altered."""
        header, body = sealed[: _PURPOSE.stop], sealed[_PURPOSE.stop :]
        return _decrypt(self.generations[generation_of(sealed)], body, header)

    def reseal(self, sealed: bytes) -> bytes:
        return self._seal(self.unseal(sealed), sealed[_PURPOSE])

    def _seal(self, data: bytes, purpose_hash: bytes) -> bytes:
        header = _FORMAT + (len(self.generations) - 1).to_bytes(4) + purpose_hash
        return header + _encrypt(self.generations[-1], data, header)


def _derive(key: str, use: bytes) -> bytes:
    return HKDF(SHA256(), _KEY_BYTES, None, b"mcp-actions " + use).derive(os.fsencode(key))


def _hash_purpose(purpose: str) -> bytes:
    return hashlib.sha256(purpose.encode()).digest()[:16]


def _encrypt(key: bytes, data: bytes, header: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, data, header)


def _decrypt(key: bytes, body: bytes, header: bytes) -> bytes:
    return AESGCM(key).decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], header)
