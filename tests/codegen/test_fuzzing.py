"""Whatever a server lists, the module compiles, runs none of it, and comes quickly."""

import ast
import re
import unicodedata
import warnings
from pathlib import Path
from random import Random

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mcp_actions.codegen.modules import render
from mcp_actions.codegen.naming import choose_names
from mcp_actions.listings.changes import compare
from mcp_actions.listings.records import Listing, Names, Pinned
from mcp_actions.listings.scrubbing import pinnable
from tests.codegen import checkers
from tests.codegen.nasty import WORDS, Nasty
from tests.support.scripted import object_schema, tool

TEXT = st.text() | st.lists(st.sampled_from(WORDS), max_size=4).map("".join)
CALLS = {"Connector", "SERVER.action", "Request", "Field", "ConfigDict", "TypedDict", "Signature"}
SYNTAX = {
    *["Module", "ImportFrom", "alias", "Assign", "AnnAssign", "ClassDef", "FunctionDef", "Return"],
    *["arguments", "arg", "Expr", "Call", "keyword", "Attribute", "Name", "Load", "Store"],
    *["Constant", "UnaryOp", "USub", "Dict", "Tuple", "Subscript", "BinOp", "BitOr"],
}


def listing_of(*tools):
    return pinnable(Listing.from_json({"tools": tools}), Path("/workspace"))


def assert_inert(source):
    """It compiles, and holds no statement, call, import or name that could run a server's text."""
    with warnings.catch_warnings(action="error"):
        compile(source, "module", "exec")
    nodes = list(ast.walk(ast.parse(source)))
    known = {"__file__", "bool", "dict", "float", "int", "list", "str"}
    for node in nodes:
        match node:
            case ast.ImportFrom(module, names):
                assert re.fullmatch(r"__future__|typing|pydantic|mcp_actions\..*", module)
                known |= {alias.name for alias in names}
            case ast.ClassDef(name) | ast.FunctionDef(name) | ast.arg(name):
                known.add(name)
            case ast.Name(name, ast.Store()):
                known.add(name)
            case ast.Call(ast.Name("TypedDict"), [_, ast.Dict(_, types)]):
                # Whoever asks for its type hints evaluates these strings.
                for quoted in types:
                    if ast.unparse(quoted).startswith("NotRequired["):
                        quoted = quoted.slice
                    if isinstance(quoted, ast.Constant) and quoted.value is not None:
                        nodes += ast.walk(ast.parse(quoted.value))
    assert {type(node).__name__ for node in nodes} <= SYNTAX
    assert {ast.unparse(n.func) for n in nodes if isinstance(n, ast.Call)} <= CALLS
    assert {n.attr for n in nodes if isinstance(n, ast.Attribute)} <= {"action", "actions"}
    assert {n.id for n in nodes if isinstance(n, ast.Name)} <= known


def inert_module(pinned):
    rendered = render("app", pinned)
    assert_inert(rendered.stub)
    assert_inert(rendered.module)
    return rendered.module


def test_nasty_listings_import_build_their_models_and_run_nothing_f40(workspace):
    listings = {f"nasty{seed}": Nasty(seed).tools(8) for seed in range(100, 140)}
    listings |= {name: [] for name in ("import-module", "Class", "x" * 40)}

    checkers.pin(workspace, listings)

    checkers.assert_ruff_is_content(workspace.root)
    for path in (workspace.root / "catalog").glob("nasty*"):
        assert_inert(path.read_bytes())
    done = workspace.python("""
        import typing, warnings, pydantic, catalog, mcp_actions.runtime

        def use(module):
            for action in module.ACTIONS.values():
                typing.get_type_hints(action.declaration.function)
                action.argument_names
            for found in [*vars(module).values()]:
                if isinstance(found, type) and found.__module__ == module.__name__:
                    pydantic.BaseModel in found.__mro__ and found.model_rebuild()
            return len(module.ACTIONS)

        warnings.simplefilter("error")
        print(sum(use(getattr(catalog, name)) for name in catalog.__all__))
    """)
    assert int(done.stdout) == sum(map(len, listings.values()))
    assert not list(workspace.root.rglob("PWNED"))


@given(name=TEXT, key=TEXT, text=TEXT)
@example(name='ends in a quote"', key="", text='"')
@example(name="", key="\\", text="\\")
def test_any_text_stays_text(name, key, text):
    properties = {key: {"enum": [text], "description": text}}
    output = object_schema(properties)
    definition = tool(name, properties, output=output, description=f"A {text}")

    module = inert_module(Pinned(Listing.from_json({"tools": [definition]})))

    [function] = [n for n in ast.parse(module).body if isinstance(n, ast.FunctionDef)]
    constants = {node.value for node in ast.walk(function) if isinstance(node, ast.Constant)}
    assert {name, key} <= constants
    assert "".join(text.split()) in "".join(ast.get_docstring(function).split())


@given(st.integers(), st.lists(TEXT, min_size=2, max_size=8))
def test_any_text_in_any_part_of_a_listing_runs_nothing_f40(seed, words):
    nasty = Nasty(seed, words)
    listing = listing_of(*nasty.tools(2))
    [learned] = listing_of({"name": "", "inputSchema": nasty.document()}).tools.values()

    inert_module(Pinned(listing, learned=dict.fromkeys(listing.tools, learned.input_schema)))


@given(st.lists(TEXT, unique=True), st.lists(TEXT, unique=True), st.randoms())
@example(["a-b", "aB", "a.b", "A b"], ["a_b", "a_b_2"], Random(1))
def test_names_are_distinct_ignore_order_and_outlast_new_tools_f2(old, new, random):
    def names(tools, earlier):
        unsorted = Listing.from_json({"tools": [{"name": name} for name in tools]})
        return choose_names(unsorted, earlier)

    first = names(old, {})
    second = names([*new, *old], first)

    assert names(random.sample(old, len(old)), {}) == first
    assert second.items() >= first.items()
    functions = [chosen.function for chosen in second.values()]
    assert len({unicodedata.normalize("NFKC", name) for name in functions}) == len({*old, *new})
    compile("\n".join(f"def {name}(*, {name}): ..." for name in functions), "names", "exec")


@given(TEXT)
def test_a_pinned_name_edited_into_anything_runs_nothing(name):
    names = {"post": Names(name, {"text": name})}

    inert_module(Pinned(listing_of(tool("post", {"text": "string"})), names))


@pytest.mark.parametrize("seed", range(10))
def test_any_two_listings_can_be_compared(seed):
    old = listing_of(*Nasty(seed).tools(20))
    new = listing_of(*map(Nasty(-seed - 1).tool, old.tools))

    assert compare(old, old, bool) == []
    assert {change.tool for change in compare(old, new, bool)} == set(old.tools)


def nested(levels):
    schema = {"type": "string"}
    for _ in range(levels):
        schema = object_schema({"inner": schema})
    return schema


def laughs(levels):
    """Each level doubles what a reader that expands references would see."""
    definitions = {
        f"L{n}": {"anyOf": [{"$ref": f"#/$defs/L{n + 1}"}, {"$ref": f"#/$defs/L{n + 1}"}]}
        for n in range(levels)
    }
    definitions[f"L{levels}"] = {"type": "string"}
    return object_schema({"x": {"$ref": "#/$defs/L0"}}) | {"$defs": definitions}


def chain(length):
    definitions = {
        f"C{n}": object_schema({"next": {"$ref": f"#/$defs/C{n + 1}"}}) for n in range(length)
    }
    definitions[f"C{length}"] = {"type": "string"}
    return object_schema({"x": {"$ref": "#/$defs/C0"}}) | {"$defs": definitions}


def referenced_often(schema):
    uses = {f"p{n}": {"$ref": "#/$defs/D"} for n in range(2000)}
    return object_schema({"x": object_schema(uses)}) | {"$defs": {"D": schema}}


@pytest.mark.parametrize(
    ("schema", "limit"),
    [
        (object_schema({"x": nested(200)}), "limit of 64 levels"),
        (laughs(40), "limit of 200,000 steps"),
        (referenced_often({"description": "word " * 100_000}), "limit of 200,000 steps"),
        (referenced_often({"enum": list(range(4000))}), "limit of 200,000 steps"),
        (chain(2000), "limit of 500 object types"),
        (object_schema({"x": {"enum": list(range(20_000))}}), "limit of 5,000 values"),
        (
            object_schema({"x": {"anyOf": [object_schema({f"k{n}": {}}) for n in range(400)]}}),
            "limit of 100 members",
        ),
    ],
    ids=["depth", "laughs", "long text", "long enum", "chain", "enum", "union"],
)
def test_a_schema_past_a_limit_loosens_its_tool_alone_and_names_the_limit(workspace, schema, limit):
    tools = [{"name": "big", "inputSchema": schema}, tool("plain", {"text": "string"})]

    loosened = checkers.pin(workspace, {"app": tools})

    assert list(loosened["app"]) == ["big"]
    assert limit in loosened["app"]["big"]
    source = (workspace.root / "catalog/app.py").read_text()
    compile(source, "app.py", "exec")
    assert "def big(*, x: " in source
    assert "def plain(*, text: str | Unset = UNSET)" in source


def doubling(kind):
    """There are 2**40 ways to its one value."""
    definitions = {
        f"L{n}": object_schema({key: {"$ref": f"#/$defs/L{n + 1}"} for key in "ab"})
        for n in range(40)
    }
    return {"$ref": "#/$defs/L0", "$defs": definitions | {"L40": {"type": kind}}}


def many_bounds(kind):
    return object_schema({"x": {"anyOf": [{"type": kind, "maxLength": n} for n in range(9000)]}})


def many_combinations(kind):
    return {"anyOf": [{"required": [f"k{n}"]} for n in range(9000)], "$comment": kind}


@pytest.mark.parametrize(
    ("schema", "detail"),
    [
        (doubling, "no longer takes any string"),
        (many_bounds, "limit of 200,000 steps"),
        (many_combinations, "limit of 200,000 steps"),
    ],
)
def test_comparing_schemas_that_multiply_ends_with_a_verdict(schema, detail):
    old, new = (listing_of(tool("t", inputSchema=schema(kind))) for kind in ("string", "integer"))

    change, *_ = compare(old, new, bool)

    assert change.verdict == "breaking"
    assert detail in change.detail
