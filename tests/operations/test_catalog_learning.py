import json
import math

import pytest

from mcp_actions.caller import PERSON
from mcp_actions.codegen.inference import field_paths, infer
from mcp_actions.errors import Blocked, InvalidArguments, NotFound, ToolError, UnexpectedResult
from mcp_actions.operations.catalog_learning import learn, unlearn
from tests.support.scripted import object_schema, tool

ISSUES = {
    "totalCount": 2,
    "issues": [
        {"id": 4711, "title": "Payroll leak", "assignee": None},
        {"id": 4712, "title": "Other", "assignee": {"login": "alice"}},
    ],
}


def answering(text, **fields):
    return tool("listIssues", {"repo": "string"}, read_only=True, does={"text": text}, **fields)


def test_learning_types_the_data_pins_no_value_and_survives_sync(workspace, connect, scripted):
    server = scripted([answering(json.dumps(ISSUES))])
    connect(server)

    printed = workspace.cli("learn", "app", "list_issues", "--args", '{"repo": "acme"}').stdout
    app = connect(server)

    assert server.calls() == [{"name": "listIssues", "arguments": {"repo": "acme"}}]
    assert "  issues[].assignee.login\n" in printed
    data = app.list_issues().data
    assert (data.total_count, data.issues[1].assignee.login) == (2, "alice")
    committed = "".join(
        p.read_text()
        for p in (workspace.root / "catalog").rglob("app.[jp][sy]*")
        if p.suffix != ".pyc"
    )
    assert not any(value in committed for value in ("4711", "Payroll", "alice", "acme"))

    unlearn(workspace.open(), PERSON, "app", "listIssues")
    assert connect(server).list_issues().data == ISSUES


def test_a_learned_type_takes_missing_new_null_and_fractional_fields(workspace, connect, scripted):
    other = {"totalCount": 0.5, "issues": [{"id": None, "new": 1}]}
    does = [{"times": 1, "data": ISSUES}, {"data": other}]
    server = scripted([tool("get", read_only=True, does=does)])
    connect(server)

    learn(workspace.open(), PERSON, "app", "get", [{}])

    assert connect(server).get().data.model_dump(exclude_unset=True) == other


def test_a_number_that_json_has_no_word_for_is_learned_as_a_number(workspace, connect, scripted):
    server = scripted([tool("get", read_only=True, does={"data": {"max": math.inf}})])
    connect(server)

    learn(workspace.open(), PERSON, "app", "get", [{}])

    assert connect(server).get().data.max == math.inf


def test_more_answers_widen_the_type(workspace, scripted):
    server = scripted([tool("echo", {"id": {}, "name": {}, "size": {}}, read_only=True)])
    workspace.add("app", server)
    workspace.sync()

    workspace.cli("learn", "app", "echo", "--args", '{"id": 1}', "--args", '{"name": "x"}')
    learned = learn(workspace.open(), PERSON, "app", "echo", [{"id": "x", "size": [1]}])

    assert learned.fields == ["id", "name", "size"]
    assert (
        "    id: int | float | str | None = None" in (workspace.root / "catalog/app.py").read_text()
    )


def test_json_inside_a_wrapped_string_is_learned(workspace, connect, scripted):
    output = object_schema({"result": "string"}, ["result"])
    does = {"data": {"result": json.dumps(ISSUES["issues"])}}
    server = scripted([tool("search", read_only=True, output=output, does=does)])
    assert isinstance(connect(server).search().data, str)

    learn(workspace.open(), PERSON, "app", "search", [{}])

    assert [issue.id for issue in connect(server).search().data] == [4711, 4712]


def test_a_write_is_called_only_on_request(workspace, scripted):
    server = scripted([tool("create", does={"data": {"id": 1}})])
    workspace.add("app", server)
    workspace.sync()

    with pytest.raises(Blocked, match="--allow-write"):
        learn(workspace.open(), PERSON, "app", "create", [{}])
    assert server.calls() == []
    workspace.cli("learn", "app", "create", "--allow-write")
    assert len(server.calls()) == 1


@pytest.mark.parametrize(
    ("definition", "samples", "error", "calls"),
    [
        (answering("Just words."), [{}], UnexpectedResult, 1),
        (answering("{}") | {"does": {"error": "boom"}}, [{}], ToolError, 1),
        (answering("{}"), [{}, {"repo": 1}], InvalidArguments, 0),
        (answering("{}", output=object_schema({"id": "integer"})), [{}], InvalidArguments, 0),
        (tool("list_issue"), [{}], NotFound, 0),
    ],
)
def test_what_cannot_be_learned_changes_nothing(
    workspace, scripted, definition, samples, error, calls
):
    server = scripted([definition])
    workspace.add("app", server)
    workspace.sync()
    ws = workspace.open()

    with pytest.raises(error):
        learn(ws, PERSON, "app", "listIssues", samples)

    assert len(server.calls()) == calls
    assert ws.listings.pinned("app").learned == {}


@pytest.mark.parametrize(
    ("answer", "pinned"),
    [
        ({"users": {"alice@example.com": {"age": 1}}}, ["users", "users.*.age"]),
        ({"alice": {"age": 1}, "bob": {"age": 2}}, ["*.age"]),
        ({"scores": {"alice": 3, "bob": 5}}, ["scores"]),
        ({"roles": {"alice": "admin", "bob": "viewer"}}, ["roles"]),
        ({"count_by_user": {"max": 3}}, ["count_by_user"]),
        ({"PROJ-1": "x", "PROJ-2": "y"}, []),
        ({"issues": {"PROJ-1": {"id": 1}}}, ["issues", "issues.*.id"]),
        ({"2027-01-02": [1], "total": 1, "page": 1}, ["total", "page"]),
        ({"U024BE7LH": True}, []),
        ({"/home/alice/plan.txt": 1, "3f2b8c1e-9d4a-4b7e-8f21-0a1b2c3d4e5f": 2}, []),
        ({"total": 1, "alice": {"login": "alice"}}, ["total"]),
        ({"asked": 1, "total": "x"}, ["total"]),
        ([{"alice": 1}, {"bob": 2}], []),
        ({"stats": {"open": 1, "merged": 2}}, ["stats", "stats.open", "stats.merged"]),
        ([{"sha": "a", "ref": "b"}, {"sha": "c", "ref": "d"}], ["[].sha", "[].ref"]),
    ],
)
def test_keys_that_are_data_are_not_pinned(answer, pinned):
    assert list(field_paths(infer([answer], [{"who": "asked"}], {}))) == pinned


def test_an_endlessly_nested_answer_is_typed_to_a_depth():
    answer = {"id": 1}
    for _ in range(900):
        answer = {"next": answer}

    assert len(list(field_paths(infer([answer], [], {})))) < 64
