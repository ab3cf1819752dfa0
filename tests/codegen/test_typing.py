"""One catalog of real, nasty and plain listings, and one run of each checker over it."""

import json
import os
from pathlib import Path

import pytest

from tests.codegen import checkers
from tests.codegen.nasty import Nasty
from tests.support.scripted import object_schema, tool

ISSUE = object_schema({"id": "integer", "pageTitle": "string"}, ["id", "pageTitle"])
PLAIN = [
    tool(
        "createIssue",
        {
            "title": "string",
            "pageSize": "integer",
            "state": {"enum": ["open", "closed"]},
            "owner": {"type": ["string", "null"]},
            "labels": {"type": "array", "items": {"type": "string"}},
            "author": object_schema({"user-name": "string"}, ["user-name"]),
        },
        ["title"],
        output=ISSUE | {"title": "Issue"},
    )
]
USAGE = """\
from typing import assert_type

from prefect import task, unmapped
from prefect.futures import PrefectFuture
from prefect.utilities.annotations import opaque

import catalog
from catalog import app
from catalog.app import Issue, create_issue
from mcp_actions import Result


@task
def text() -> str:
    return "x"


async def use() -> None:
    later = text.submit()
    assert_type(app.create_issue(title="x", author={"user-name": "a"}), Result[Issue])
    assert_type(catalog.app.create_issue(title="x", state="open").data.page_title, str)
    assert_type(create_issue(title=later, wait_for=[later], owner=None).data.id, int)
    app.ACTIONS["createIssue"](title="x", return_state=True).is_failed()
    assert_type(create_issue.submit(title=later, owner=later), PrefectFuture[Result[Issue]])
    create_issue.submit(title="x", labels=opaque(["a"]), extra_arguments={"new": 1})
    mapped = create_issue.map(title=["a", later], labels=unmapped(["x"]), page_size=1)
    assert_type(mapped.result()[0].data, Issue)
    create_issue.map(title=text.map(), labels=[["a"], ["b"]], wait_for=[later])
    assert_type(await create_issue.aio(title="x"), Result[Issue])
    assert_type(create_issue.with_options(retries=2)(title="x"), Result[Issue])
    assert_type(create_issue.batch([{"title": "x", "page_size": 1}]), list[Result[Issue]])
    assert_type(await create_issue.aio_batch([], concurrency=2), list[Result[Issue]])
    assert_type(app.ACTIONS["createIssue"].argument_names, dict[str, str])
    app.SERVER.read_resource("app://x")

    create_issue(title=1)  # wrong
    create_issue()  # wrong
    create_issue("x")  # wrong
    create_issue(title="x", pageSize=1)  # wrong
    create_issue(title="x", state="opne")  # wrong
    create_issue(title="x", page_size=None)  # wrong
    create_issue(title="x", author={"user_name": "a"})  # wrong
    print(create_issue(title="x").data.titel)  # wrong
    create_issue.submit(title="x", page_size=later)  # wrong
    create_issue.map(title=[1])  # wrong
    create_issue.map(title=["a", "b"], labels=["x", "y"])  # wrong
    await create_issue.aio(title=1)  # wrong
    create_issue.with_options(retries=2)(title=1)  # wrong
    create_issue.with_options(retrys=2)  # wrong
    create_issue.batch([{"titel": "x"}])  # wrong
    print(catalog.nothing)  # wrong
"""
WRONG = {f"usage.py:{n}" for n, line in enumerate(USAGE.splitlines(), 1) if "# wrong" in line}


def corpus_in(shared):
    files = sorted((shared / "corpus").glob("*.json"))
    return {path.stem: json.loads(path.read_bytes())["tools"] for path in files}


@pytest.fixture
def mixed(workspace):
    """Without the outside data, the listings of our own are still checked."""
    shared = os.environ.get("MCP_ACTIONS_TEST_SHARED")
    listings = {"app": PLAIN, "import": []}
    listings |= {f"nasty{seed}": Nasty(seed).tools(8) for seed in range(12)}
    checkers.pin(workspace, listings | (corpus_in(Path(shared)) if shared else {}))
    workspace.script(USAGE, "usage.py")
    return workspace.root


@pytest.mark.parametrize("checker", [checkers.mypy, checkers.pyright])
def test_a_type_checker_finds_the_wrong_calls_and_nothing_else(mixed, checker):
    errors, output = checker(mixed, *checkers.with_modules_apart(mixed), "usage.py")

    assert errors == WRONG, output
    for wrong, named in [
        ("create_issue(title=1)", "title"),
        ("create_issue()", "title"),
        ('create_issue(title="x", pageSize=1)', "pageSize"),
        ('create_issue.submit(title="x", page_size=later)', "page_size"),
    ]:
        place = f"usage.py:{USAGE.splitlines().index(f'    {wrong}  # wrong') + 1}:"
        said = [line for line in output.splitlines() if place in line and "error: " in line]
        assert any(f'"{named}"' in line for line in said), said


def test_every_real_tool_generates_imports_and_passes_ruff(workspace, shared):
    corpus = corpus_in(shared)

    loosened = checkers.pin(workspace, corpus)

    assert {(server, tool) for server in loosened for tool in loosened[server]} == {
        ("hard", "invalid_schema"),
        ("hard", "remote_ref"),
    }
    checkers.assert_ruff_is_content(workspace.root)
    done = workspace.python("""
        import json, sys, catalog
        assert not [name for name in sys.modules if name.startswith(("catalog.", "prefect"))]
        print(json.dumps({
            name: {tool: [*a.argument_names.values()] for tool, a in getattr(catalog, name).ACTIONS.items()}
            for name in catalog.__all__
        }))
    """)  # noqa: E501
    imported = json.loads(done.stdout)
    assert sum(map(len, imported.values())) == 632
    for server, tools in corpus.items():
        for listed in tools:
            assert set(listed["inputSchema"].get("properties", {})) <= {
                *imported[server][listed["name"]]
            }
