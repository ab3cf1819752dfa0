import pytest

from mcp_actions.caller import PERSON
from mcp_actions.errors import InvalidSettings
from mcp_actions.operations import skills


def test_front_matter_that_cannot_be_read_is_named(workspace):
    workspace.script("---\nupdated: 2026-13-45\n---\n", "connectors/skills/a/SKILL.md")

    with pytest.raises(InvalidSettings, match=r"Cannot read .*SKILL\.md"):
        skills.list_skills(workspace.open(), PERSON)
