import json

import pytest

from mcp_actions.errors import SetupError
from mcp_actions.operations import origin

GIT = {"vcs": "git", "commit_id": "abc123", "requested_revision": "main"}


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """An installation's metadata, found before the real one."""
    folder = tmp_path / "prefect_mcp_actions-1.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Name: prefect-mcp-actions\nVersion: 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    return folder / "direct_url.json"


@pytest.mark.parametrize(
    ("record", "url"),
    [
        ({"url": "file:///a%20b", "dir_info": {"editable": True}}, "file:///a%20b"),
        ({"url": "https://u:pw@x.test/a.whl?sig=s", "archive_info": {}}, "https://x.test/a.whl"),
        ({"url": "https://tok@x.test/a.git", "vcs_info": GIT}, "git+https://x.test/a.git@abc123"),
        (
            {"url": "ssh://git@x.test/a", "vcs_info": GIT, "subdirectory": "b"},
            "git+ssh://git@x.test/a@abc123#subdirectory=b",
        ),
    ],
)
def test_the_requirement_points_at_the_origin_without_credentials(installed, record, url):
    installed.write_text(json.dumps(record))
    assert origin.requirement() == f"prefect-mcp-actions @ {url}"


@pytest.mark.parametrize("source", ["https://[x/a.whl", "missing.whl", "x" * 5000], ids=len)
def test_a_source_that_is_nothing_is_refused(source):
    with pytest.raises(SetupError, match="--source must be"):
        origin.requirement(source)


def test_an_unknown_origin_is_asked_for_and_never_guessed(installed, tmp_path):
    with pytest.raises(SetupError, match="--source"):
        origin.requirement()
    assert origin.requirement(str(tmp_path)) == f"prefect-mcp-actions @ {tmp_path.as_uri()}"
