import threading

import pytest

from mcp_actions.errors import InvalidSettings
from mcp_actions.registry.base import parse
from mcp_actions.registry.file import RegistryFile, put
from mcp_actions.registry.records import Registry

CLEAN = """# Ours
[servers.git]  # reads the repository
command = "uvx"
args = [
  "mcp-server-git",  # pinned elsewhere
]
cwd = "Mes dépôts"
"""


@pytest.fixture
def registry(tmp_path):
    (tmp_path / "registry.toml").write_text(CLEAN)
    return RegistryFile(tmp_path / "registry.toml")


def set_timeout(document):
    put(document, ["servers", "git", "timeout"], 5)


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_edit_keeps_comments_and_line_ends(registry, mark, line_end):
    clean = registry.current()
    registry.path.write_bytes(mark + CLEAN.replace("\n", line_end).encode())
    assert registry.current() == clean
    registry.edit(set_timeout)
    assert registry.path.read_bytes() == f"{CLEAN}timeout = 5\n".replace("\n", line_end).encode()


@pytest.mark.parametrize(
    ("addition", "complaint"),
    [
        (b"timout = 5", 'servers.git has no setting "timout". Did you mean "timeout"'),
        (b"timeout = true", "servers.git.timeout must be a valid number"),
        (b'url = "https://a.example"', "url cannot be set beside `command`"),
        (b'env = { A = "${A" }', "reference that cannot be read"),
        (b'[servers.Git]\ncommand = "x"', "would both be catalog.git"),
        (b'[servers.a__b]\ncommand = "x"', "not a valid server name"),
        (b'[policy]\ndenied = ["*"]', "policy.mode is missing"),
        (b"timeout = ", "line 8"),
        pytest.param(b"timeout = 1" + b"0" * 5000, "number that is too long", id="digits"),
        (b"# caf\xe9", "line 8 is not UTF-8"),
    ],
)
def test_a_mistake_is_named(registry, addition, complaint):
    registry.path.write_bytes(CLEAN.encode() + addition + b"\n")
    with pytest.raises(InvalidSettings, match=complaint):
        registry.current()


def test_a_comment_stays_with_the_table_below_it(registry):
    others = '\n# About b\n[servers.b] # remote\nurl = "https://b.example"\n'
    personas = "\n\n# About personas\n[personas.p]\ntools = []\n"
    registry.path.write_text(CLEAN + others + personas)
    registry.edit(set_timeout)
    assert registry.path.read_text() == f"{CLEAN}timeout = 5\n{others}{personas}"
    registry.edit(lambda document: put(document, ["servers", "c"], {"command": "c"}))
    assert registry.path.read_text().endswith(f'{others}\n[servers.c]\ncommand = "c"\n{personas}')
    registry.edit(lambda document: put(document, ["servers", "git"], None))
    assert registry.path.read_text().startswith(f"# Ours\n{others}")


def test_a_header_inside_a_string_is_left_alone(registry):
    text = f'{CLEAN}env.CONFIG = """\nx\n\n# note\n[section]\n"""\n'
    registry.path.write_text(text)
    registry.edit(set_timeout)
    assert registry.path.read_text() == f"{text}timeout = 5\n"


@pytest.mark.parametrize(
    "text",
    [
        'servers.a.command = "a"\nservers.a.default = "block"\npolicy.mode = "deny_all"\n',
        'servers = { a = { command = "a", default = "block" } }\npolicy = { mode = "deny_all" }\n',
        '[servers]\na.command = "a"\na.default = "block"\n[policy]\nmode = "deny_all"\n',
    ],
)
def test_a_table_is_added_to_a_file_that_does_without_headers(registry, text):
    registry.path.write_text(text)
    before = registry.current()
    registry.edit(lambda document: put(document, ["servers", "b"], {"command": "b"}))
    after = registry.edit(lambda document: put(document, ["policy", "chat", "mode"], "custom"))
    assert (after.servers["a"], after.servers["b"].command) == (before.servers["a"], "b")
    assert (after.policy.mode, after.policy.chat.mode) == ("deny_all", "custom")


def test_a_newer_format_is_refused(registry):
    registry.path.write_text("format = 2\nnews = true\n")
    with pytest.raises(InvalidSettings, match="Upgrade"):
        registry.current()
    registry.path.write_text('format = "1"\n')
    with pytest.raises(InvalidSettings, match="format must be a valid integer"):
        registry.current()


def test_an_invalid_edit_changes_nothing(registry):
    with pytest.raises(InvalidSettings):
        registry.edit(lambda document: put(document, ["servers", "git", "command"], None))
    assert registry.path.read_text() == CLEAN


def test_a_save_by_an_editor_during_an_edit_is_kept(registry):
    def change(document):
        if "agents" not in registry.path.read_text():
            registry.path.write_text(f"{CLEAN}agents = true\n")
        set_timeout(document)

    git = registry.edit(change).servers["git"]
    assert (git.agents, git.timeout) == (True, 5)


def test_edits_at_once_lose_nothing(registry):
    def add(name):
        RegistryFile(registry.path).edit(lambda doc: put(doc, ["servers", name], {"command": "x"}))

    threads = [threading.Thread(target=add, args=[f"s{n}"]) for n in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(registry.current().servers) == 9


def test_a_change_of_equal_size_is_seen_at_once(registry):
    for rule in ["allow", "block"] * 20:
        registry.path.write_text(f'{CLEAN}default = "{rule}"\n')
        assert registry.current().servers["git"].default == rule


def test_an_edit_keeps_the_files_permissions(workspace):
    workspace.registry_path.chmod(0o666)
    workspace.set("retention.log_days", 7)
    assert workspace.registry_path.stat().st_mode & 0o777 == 0o666


def test_half_a_character_in_a_key_is_refused_as_a_mistake(workspace):
    with pytest.raises(InvalidSettings, match="has no setting"):
        parse(Registry, {"\ud800": 1})
    with pytest.raises(InvalidSettings, match="not text"):
        workspace.set("personas.\ud800.tools", [])
