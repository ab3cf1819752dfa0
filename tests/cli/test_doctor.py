import json

import pytest

from mcp_actions.caller import PERSON
from mcp_actions.operations import doctor, tools
from tests.support.scripted import tool


def complaints(workspace):
    findings = doctor.examine(workspace.open(), PERSON)
    return [f"{f.level} {f.subject}: {f.text} {f.fix}" for f in findings if f.level != "ok"]


def assert_says(lines, *beginnings):
    for beginning in beginnings:
        assert any(line.startswith(beginning) for line in lines), (beginning, lines)


def test_a_fresh_machine_is_left_as_it_is(workspace, home):
    assert workspace.cli("doctor").stdout.endswith("No problems.\n")
    assert not home.exists()


def test_looking_for_a_program_is_no_use_of_a_secret(workspace):
    secrets = workspace.open().secrets
    secrets.set("program", "/no/such/program")
    workspace.add("a", {"command": "${secret:program}"})
    assert_says(complaints(workspace), "problem a: Its program ${secret:program}")
    assert secrets.list()[0].last_used is None


def test_a_worker_is_told_all_that_it_lacks(workspace, home):
    workspace.add("a", {"command": "no-such-program", "cwd": "gone"})
    workspace.add("b", {"command": "sh", "env": {"A": "${UNSET_A}", "B": "${secret:b}", "C": "$C"}})
    workspace.add("c", {"url": "https://c.test/mcp", "oauth": True})
    workspace.add("off", {"command": "no-such-program", "enabled": False})
    done = workspace.cli("doctor", check=False)
    assert done.returncode == 1
    for expected in (
        *("no-such-program", "gone", "UNSET_A is not set", "secret set b", "without braces"),
        *("mcp-actions login c", "MCP_ACTIONS_DATABASE_URL", "mcp-actions sync a", "off: Disabled"),
    ):
        assert expected in done.stdout
    assert not home.exists()  # with an empty store, a flow run would no longer say what to set


def test_a_lost_key_and_an_unreachable_database_are_named(workspace, home):
    workspace.open().secrets.set("a", "a value")
    for key in home.rglob("*.key"):
        key.unlink()
    assert_says(complaints(workspace), "problem key:")

    url = f"postgresql://app:hunter2@/db?host={home}"  # a folder without a socket
    done = workspace.cli("doctor", "--json", env={"MCP_ACTIONS_DATABASE_URL": url}, check=False)
    problems = [each["subject"] for each in json.loads(done.stdout) if each["level"] == "problem"]
    assert problems == ["database"]
    assert "hunter2" not in done.stdout


def test_a_stale_catalog_and_an_idle_rule_are_reported(workspace, scripted):
    server = scripted([tool("search"), tool("post")], "http")
    workspace.add("x", server)
    workspace.sync()
    assert complaints(workspace) == []

    workspace.set("servers.x.tools.serach", "block")
    (workspace.root / "catalog/x.py").unlink()
    server.set_tools([tool("search")])
    tools.inspect(workspace.open(), PERSON, "x")
    assert_says(
        complaints(workspace),
        "problem x: Its pinned listing is stale",
        "problem catalog: It is stale",
        'warning rules: servers.x.tools has "serach"',
    )


@pytest.mark.parametrize(
    ("variable", "leaks"),
    [
        ("A: '{{ prefect.blocks.secret.crm }}'", True),
        ("MCP_ACTIONS_KEY: '{{ $MCP_ACTIONS_KEY }}'", True),
        ("MCP_ACTIONS_DATABASE_URL: '{{ $DB }}'", True),
        ("A: '{{ $CRM_TOKEN }}'", True),
        ("api_key: hunter2", True),
        ("DB: postgresql://app:hunter2@db/x", True),
        ("api_key: [hunter2", True),
        ("REGION: '{{ $REGION }}'", False),
        ("MCP_ACTIONS_DATABASE_URL: postgresql://app@db/x", False),
    ],
)
def test_a_secret_that_prefect_would_store_is_a_problem(workspace, variable, leaks):
    deployments = f"""
        pull:
          - prefect.deployments.steps.git_clone:
              access_token: '{{{{ prefect.blocks.secret.git }}}}'
        deployments:
          - work_pool:
              job_variables:
                env:
                  {variable}
        """
    workspace.script(deployments, "deployments/prefect.yaml")
    found = complaints(workspace)
    assert [line.split(":")[0] for line in found] == ["problem deployments/prefect.yaml"] * leaks
    assert "hunter2" not in str(found)


def test_a_flow_that_hides_a_package_is_a_warning(workspace):
    for name in ("__init__", "email", "yaml", "digest"):
        workspace.script("", f"flows/{name}.py")
    done = workspace.cli("doctor", "--json")
    warned = [each["subject"] for each in json.loads(done.stdout) if each["level"] != "ok"]
    assert warned == ["flows/email.py", "flows/yaml.py"]
