"""Where the key is kept: the environment, the OS keyring, or an owner-only file.

Stored keys are filed under their fingerprints, so saving one never overwrites another.
"""

import os
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from mcp_actions.credentials import masking
from mcp_actions.credentials.ciphers import fingerprint
from mcp_actions.errors import KeyUnavailable, SetupError
from mcp_actions.files import write_atomically
from mcp_actions.home import ensure_home

Place = Literal["environment", "keyring", "file"]

KEY_VARIABLE = "MCP_ACTIONS_KEY"
_SERVICE = "mcp-actions"
_SHORTEST_KEY = 32  # it is not stretched as a password would be
_KEYRING_WAIT = 30.0  # time to answer an unlock dialog; a job with nobody there must not hang
_HOW_TO_COPY = f"set {KEY_VARIABLE} to what `mcp-actions key export` prints where the key works"

_unanswered: list[Future[str | None]] = []  # so that fifty servers do not each wait in turn


@dataclass(frozen=True, slots=True)
class Key:
    text: str = field(repr=False)
    place: Place

    def __post_init__(self) -> None:
        masking.remember(self.text, lasting=True)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.text)


class _KeyringFailed(Exception):
    """Its message completes the sentence "The keyring …"."""


def key_file(home: Path, key_fingerprint: str) -> Path:
    return home / f"{key_fingerprint}.key"


def first_key(home: Path) -> Key:
    """The key for a database that has none yet."""
    key = _from_environment()
    if key and len(key.text) < _SHORTEST_KEY:
        raise KeyUnavailable(
            f"{KEY_VARIABLE} is too short to be a key: it needs {_SHORTEST_KEY} characters or "
            "more. Make one with `openssl rand -base64 32`, or unset it to have one made."
        )
    return key or new_key(home)


def new_key(home: Path, *, try_keyring: bool = True) -> Key:
    """A random key, already saved: nothing is encrypted with a key that a crash could lose."""
    text = secrets.token_hex(32)
    name = fingerprint(text)
    if try_keyring:
        with suppress(_KeyringFailed):
            _ask_keyring(lambda keyring: keyring.set_password(_SERVICE, name, text))
            # Some back ends accept anything and keep nothing.
            if _ask_keyring(lambda keyring: keyring.get_password(_SERVICE, name)) == text:
                return Key(text, "keyring")
    try:
        write_atomically(key_file(ensure_home(home), name), f"{text}\n".encode(), mode=0o600)
    except SetupError as error:
        raise KeyUnavailable(f"A new key could not be saved. {error}") from None
    return Key(text, "file")


def discard(home: Path, key: Key) -> None:
    """Remove a new key that was never put to use."""
    if key.place == "file":
        key_file(home, key.fingerprint).unlink()
    elif key.place == "keyring":
        with suppress(_KeyringFailed):
            _ask_keyring(lambda keyring: keyring.delete_password(_SERVICE, key.fingerprint))


def find_key(home: Path, wanted: str, kept_in: str) -> Key:
    """The key with the fingerprint `wanted`, or an error that says where it was sought."""
    if key := _from_environment():
        if key.fingerprint != wanted:
            raise KeyUnavailable(
                f"{KEY_VARIABLE} holds the wrong key: the database needs key {wanted}, and this "
                f"is {key.fingerprint}. It may have been rotated. Nothing was changed. "
                f"Unset the variable, or {_HOW_TO_COPY}."
            )
        return key

    file = key_file(home, wanted)
    try:
        key = Key(file.read_text("utf-8-sig", "replace").strip(), "file")
        if key.fingerprint == wanted:
            return key
        file_state = "holds the wrong key"
    except OSError as error:
        file_state = f"cannot be read ({error.strerror})"

    try:
        text = _ask_keyring(lambda keyring: keyring.get_password(_SERVICE, wanted))
        if text and fingerprint(text) == wanted:
            return Key(text, "keyring")
        keyring_state = "holds the wrong key" if text else "does not have it"
    except _KeyringFailed as failure:
        keyring_state = str(failure)

    remedy = {
        "keyring": "The key was put in a keyring: unlock it and run this in a desktop session, or",
        "file": "The key was put in a file: restore that file, or",
    }.get(kept_in, f"The key first came from {KEY_VARIABLE}: set it as it was then, or")
    raise KeyUnavailable(
        f"The database's key ({wanted}) is out of reach: {KEY_VARIABLE} is not set, the keyring "
        f"{keyring_state}, and {file} {file_state}. Nothing was changed. {remedy} {_HOW_TO_COPY}."
    )


def _from_environment() -> Key | None:
    text = os.environ.get(KEY_VARIABLE, "").strip()
    return Key(text, "environment") if text else None


def _ask_keyring(question: Callable[[Any], str | None]) -> str | None:
    import keyring
    from keyring.errors import KeyringLocked, NoKeyringError

    if not all(earlier.done() for earlier in _unanswered):
        raise _KeyringFailed("has still not answered (is it locked?)")
    answer: Future[str | None] = Future()

    def ask() -> None:
        try:
            answer.set_result(question(keyring))
        except Exception as error:  # each back end has errors of its own
            answer.set_exception(error)

    try:
        threading.Thread(target=ask, name="keyring", daemon=True).start()
        return answer.result(_KEYRING_WAIT)
    except KeyringLocked:
        raise _KeyringFailed("is locked") from None
    except TimeoutError:
        _unanswered[:] = [answer]
        raise _KeyringFailed(f"did not answer in {_KEYRING_WAIT:g} s (is it locked?)") from None
    except NoKeyringError:
        raise _KeyringFailed("cannot be reached (no D-Bus session, or none installed)") from None
    except Exception as error:
        raise _KeyringFailed(f"cannot be reached ({type(error).__name__})") from None
