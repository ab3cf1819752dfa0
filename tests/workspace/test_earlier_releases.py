"""A workspace saved by each release must open whole in this one."""

import shutil
import tomllib

import pytest

from tests.support.workspaces import REPOSITORY

SAVED = sorted(REPOSITORY.glob("tests/fixtures/*/workspace"))


def within(written, read):
    if isinstance(written, dict):
        return all(within(value, read[key]) for key, value in written.items())
    return written == read


@pytest.mark.parametrize("saved", SAVED, ids=lambda folder: folder.parent.name)
def test_settings_names_and_learned_types_are_kept(workspace, saved):
    shutil.copytree(saved, workspace.root, dirs_exist_ok=True)
    written = tomllib.loads(workspace.registry_path.read_text())
    assert within(written, workspace.open().registry.model_dump(mode="json"))

    workspace.cli("generate")
    workspace.python("""
        from catalog import crm

        assert crm.ACTIONS["findContacts"] is crm.find_contacts
        assert set(crm.ACTIONS) == {"findContacts", "find_contacts", "delete_contact"}
        assert crm.find_contacts.argument_names == {"from_": "from", "page_size": "pageSize"}
        learned = crm.find_contacts.declaration.request({}).returns
        assert set(learned.model_fields) == {"total", "names"}
    """)
