"""Generated modules, imported and called against real servers."""

import inspect
import json
import math
import pickle
import socket

import jsonschema_rs
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis_jsonschema import from_schema

from mcp_actions.errors import InvalidArguments
from tests.support.scripted import object_schema, tool

NODE = object_schema(
    {"label": "string", "children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}, ["label"]
)
TREE = object_schema({"root": {"$ref": "#/$defs/Node"}}, ["root"]) | {"$defs": {"Node": NODE}}


def test_awkward_properties_arrive_under_their_own_names_f1(connect, scripted):
    server = scripted([tool("get", dict.fromkeys(["from", "cik-A", "Notion-Version"], "string"))])

    connect(server).get(from_="a", cik_a="b", notion_version="c")

    assert server.calls()[0]["arguments"] == {"from": "a", "cik-A": "b", "Notion-Version": "c"}


def test_tools_and_arguments_that_collide_each_reach_their_own_f2(connect, scripted):
    names = ["read-file", "readFile", "read_file"]
    server = scripted([tool(name, {"wait_for": "string", "self": "string"}) for name in names])
    app = connect(server)

    for action in (app.read_file, app.read_file_2, app.read_file_3):
        action(wait_for_="data", self_="me")

    assert server.calls() == [
        {"name": name, "arguments": {"wait_for": "data", "self": "me"}}
        for name in ("read_file", "read-file", "readFile")
    ]


def test_a_new_tool_or_argument_renames_nothing_f2(connect, scripted):
    def page(field):
        return object_schema({field: "string"}) | {"title": "Page"}

    old = tool("readFile", {"pageSize": "integer"}, output=page("old"))
    server = scripted([old])
    connect(server)
    old["inputSchema"]["properties"]["page_size"] = {"type": "string"}
    server.set_tools([tool("a", output=page("new")), tool("read_file"), old])

    app = connect(server)

    assert app.ACTIONS["readFile"] is app.read_file
    assert app.ACTIONS["read_file"] is app.read_file_2
    assert app.read_file.argument_names == {"page_size": "pageSize", "page_size_2": "page_size"}
    assert list(app.Page.model_fields) == ["old"]


def test_a_recursive_tree_round_trips_f3(connect, scripted):
    server = scripted([tool("plant", inputSchema=TREE, output=TREE)])
    tree = {"label": "a", "children": [{"label": "b", "children": [{"label": "c"}]}]}

    data = connect(server).plant(root=tree).data

    assert server.calls()[0]["arguments"] == {"root": tree}
    assert data.root.children[0].children[0].label == "c"
    assert data.model_dump(exclude_unset=True) == {"root": tree}
    assert pickle.loads(pickle.dumps(data)) == data


def test_a_broken_or_remote_reference_loosens_one_tool_and_is_never_fetched_f3(
    workspace, connect, scripted
):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json"
        remote = object_schema({"x": {"$ref": address}}) | {"$schema": address}
        server = scripted(
            [
                tool("broken", {"x": {"$ref": "#/$defs/Gone"}, "n": "integer"}),
                tool("remote", inputSchema=remote, output=remote),
                tool("sound", {"n": "integer"}),
            ]
        )
        app = connect(server)
        app.broken(x=[1])
        app.remote(x=[2])
        printed = workspace.cli("sync").stdout

        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert [call["arguments"] for call in server.calls()] == [{"x": [1]}, {"x": [2]}]
    assert "app.broken is typed loosely: input schema: '#/$defs/Gone' points at nothing" in printed
    assert "app.remote is typed loosely" in printed
    assert "sound" not in printed
    with pytest.raises(InvalidArguments):
        app.sound(n="one")


def test_quotes_and_braces_are_kept_as_text_f40(connect, scripted):
    text = 'Say """hi""" to {x} in C:\\new\\N{y}\nand end with \\'
    server = scripted([tool(text, {text: "string"}, description=text)])

    action = connect(server).ACTIONS[text]
    action(**dict.fromkeys(action.argument_names, "v"))

    assert inspect.cleandoc(action.__doc__) == text
    assert server.calls() == [{"name": text, "arguments": {text: "v"}}]


@pytest.mark.parametrize(
    "odd", [2**64, -(10**400), math.inf, math.nan, "cut \ud83d"], ids=lambda odd: ascii(odd)[:9]
)
def test_numbers_and_texts_that_json_barely_holds_do_not_stop_a_sync(
    workspace, connect, scripted, odd
):
    keywords = ["maximum", "default", "description", "const", "type", "required", "$ref"]
    everywhere = {key: {key: odd} for key in keywords} | {"in": {"enum": [odd], "required": [odd]}}
    server = scripted(
        [tool("count", {"n": {"type": "integer", "default": odd}}), tool("odd", everywhere)]
    )

    assert connect(server).count(n=2**53 + 1).data == {"n": 2**53 + 1}
    assert workspace.sync()[0].changes == []


def test_result_models_keep_unknown_fields_wire_names_and_whole_numbers(connect, scripted):
    fields = {"userId": "integer", "user_id": "string", "json": "string", "_id": "string"}
    output = object_schema(fields | {"score": "number", "absent": "string"})
    answer = {"userId": 1, "user_id": "a", "json": "j", "_id": "i", "score": 2**60 + 1, "new": [1]}
    app = connect(scripted([tool("get", output=output, does={"data": answer})]))

    assert not app.GetResult.__pydantic_complete__
    data = app.get().data

    assert (data.user_id, data.user_id_2, data.json_, data.id) == ("a", 1, "j", "i")
    assert data.absent is None
    assert data.model_dump(exclude_unset=True) == answer


def test_a_lone_result_is_unwrapped_even_where_a_parameter_hides_its_type(connect, scripted):
    strings = {"type": "array", "items": {"type": "string"}}
    output = object_schema({"result": strings}, ["result"])
    does = {"data": {"result": ["a"]}}
    app = connect(scripted([tool("list", {"list": "string"}, output=output, does=does)]))

    assert app.list_(list="todo").data == ["a"]


@pytest.mark.parametrize(
    ("name", "every"), [("hard", 1), ("github", 12), ("atlassian", 12), ("gitlab", 30)]
)
def test_valid_arguments_arrive_unchanged(connect, scripted, shared, name, every):
    tools = json.loads((shared / "corpus" / f"{name}.json").read_bytes())["tools"][::every]
    # No values can be made for these; recursive ones are covered above.
    skipped = {"remote_ref", "invalid_schema", "tree_defs", "tree_root", "look_ahead", "3d.render"}
    server = scripted(tools)
    app = connect(server)
    sent = []

    for listed in (listed for listed in tools if listed["name"] not in skipped):
        send_valid_arguments(app.ACTIONS[listed["name"]], listed, sent)

    assert len({call["name"] for call in sent}) == len({t["name"] for t in tools} - skipped)
    assert as_json(server.calls()) == as_json(sent)


def send_valid_arguments(action, listed, sent):
    python_names = {wire: python for python, wire in action.argument_names.items()}
    validator = jsonschema_rs.validator_for(listed["inputSchema"])

    @settings(max_examples=6, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(from_schema(listed["inputSchema"]))
    def send(arguments):
        if validator.is_valid(arguments):  # the strategy follows an older draft
            named = {python_names[k]: v for k, v in arguments.items() if k in python_names}
            extra = {k: v for k, v in arguments.items() if k not in python_names}
            action(**named, extra_arguments=extra)
            sent.append({"name": listed["name"], "arguments": arguments})

    send()


def as_json(value):
    """Unlike `==`, this tells 1 from 1.0 and from true."""
    return json.dumps(value, sort_keys=True, indent=0)
