"""The key in a real gnome-keyring, on a D-Bus of the test's own."""

import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack

import pytest

from mcp_actions.credentials import key_places
from mcp_actions.errors import KeyUnavailable
from tests.support.scripted import wait_until

TOKEN = "t0k" * 2_048
READ = """
import pathlib
from mcp_actions.workspace import Workspace
print(Workspace(pathlib.Path.cwd()).secrets.get("a"))
"""
LOCK = "import secretstorage as s; s.get_default_collection(s.dbus_init()).lock()"


@pytest.fixture
def no_desktop(monkeypatch, tmp_path):
    """Lets `keyring` choose its own back end, with no way to the user's real one."""
    if sys.platform != "linux":
        pytest.skip("the keyring would be the user's own")
    for name in (
        "PYTHON_KEYRING_BACKEND",
        "DBUS_SESSION_BUS_ADDRESS",
        "DISPLAY",
        "WAYLAND_DISPLAY",
    ):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))


@pytest.fixture
def desktop(no_desktop, monkeypatch):
    if not shutil.which("gnome-keyring-daemon"):
        pytest.skip("gnome-keyring is not installed")
    with ExitStack() as stack:

        def start(*command):
            process = subprocess.Popen(command, stdin=-1, stdout=-1, text=True)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        sockets = stack.enter_context(tempfile.TemporaryDirectory())  # their paths must be short
        monkeypatch.setenv("XDG_RUNTIME_DIR", sockets)
        address = f"unix:path={sockets}/bus"
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", address)
        start(
            "dbus-daemon", "--session", f"--address={address}", "--print-address"
        ).stdout.readline()
        daemon = start("gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets")
        daemon.stdin.write("password")
        daemon.stdin.close()
        names = "dbus-send --session --print-reply --dest=org.freedesktop.DBus / "
        names += "org.freedesktop.DBus.ListNames"
        wait_until(lambda: b"freedesktop.secrets" in subprocess.check_output(names.split()))
        yield


def test_key_lives_and_rotates_in_gnome_keyring(desktop, workspace, home):
    workspace.cli("secret", "set", "a", input=TOKEN)
    assert "kept in the keyring" in workspace.cli("key", "rotate").stderr
    assert workspace.python(READ).stdout.strip() == TOKEN
    assert not list(home.glob("*.key"))


def test_locked_or_unreachable_keyring_is_named_and_no_key_is_made(desktop, workspace, home):
    workspace.cli("secret", "set", "a", input="original")
    key = workspace.cli("key", "export").stdout

    def replace(*prefix):
        command = (*prefix, sys.executable, "-m", "mcp_actions", "secret", "set", "a")
        done = workspace.run(*command, input="other", check=False)
        assert done.returncode == 1 and "Traceback" not in done.stderr
        return done.stderr

    assert "no D-Bus session" in replace("env", "-u", "DBUS_SESSION_BUS_ADDRESS")
    workspace.python(LOCK)
    assert "the keyring is locked" in replace()
    assert not list(home.glob("*.key"))
    assert workspace.python(READ, env={"MCP_ACTIONS_KEY": key}).stdout.strip() == "original"


def test_without_keyring_or_dbus_nothing_prompts_f21(no_desktop, workspace, home):
    workspace.cli("secret", "set", "a", input="value")
    assert workspace.python(READ).stdout == "value\n"
    [file] = home.glob("*.key")
    assert file.stat().st_mode & 0o777 == 0o600


def test_long_token_is_kept_whole_beside_a_small_keyring_f22(workspace, home):
    workspace.script(
        """
        from pathlib import Path
        from keyring.backend import KeyringBackend

        class Small(KeyringBackend):
            priority = 1
            def set_password(self, service, name, value):
                if len(value) > 1280:
                    raise ValueError("too long")
                Path(name).write_text(value)
            def get_password(self, service, name):
                return Path(name).read_text()
        """,
        "small.py",
    )
    env = {"PYTHON_KEYRING_BACKEND": "small.Small"}
    workspace.cli("secret", "set", "a", input=TOKEN, env=env)
    assert workspace.python(READ, env=env).stdout.strip() == TOKEN
    assert not list(home.glob("*.key"))


def test_keyring_that_hangs_is_waited_for_once(workspace, home, monkeypatch):
    workspace.open().secrets.set("a", "value")
    next(home.glob("*.key")).unlink()
    dialog = threading.Event()
    monkeypatch.setattr("keyring.get_password", lambda *_: dialog.wait() and None)
    monkeypatch.setattr(key_places, "_KEYRING_WAIT", 0.05)
    monkeypatch.setattr(key_places, "_unanswered", [])
    for complaint in ("did not answer in", "has still not answered"):
        with pytest.raises(KeyUnavailable, match=complaint):
            workspace.open().secrets.get("a")
    dialog.set()


def test_keyring_that_keeps_nothing_is_not_trusted_with_the_key(workspace):
    env = {"PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring"}
    workspace.cli("secret", "set", "a", input="value", env=env)
    assert workspace.open().secrets.get("a") == "value"
