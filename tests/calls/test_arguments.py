"""No schema can stall the process that checks arguments against it, and none is checked less."""

import asyncio
import datetime
import enum
import json
import math
import threading
import uuid

import jsonschema_rs
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_actions import limits
from mcp_actions.calls import capped
from mcp_actions.calls.arguments import Checker, not_json
from mcp_actions.errors import InvalidArguments
from mcp_actions.listings.records import Tool
from tests.support.scripted import wait_until

ROOT = {"$ref": "#"}
TREE = {"type": "object", "properties": {"a": {"anyOf": [ROOT, {"type": "null"}]}}}


def checker(schema):
    return Checker(Tool({"name": "find", "inputSchema": schema}))


def check(schema, arguments):
    checker(schema).check("app", arguments, allow_unlisted=True)


def of_a(schema):
    return {"properties": {"a": schema}}


def nest(levels, inner, wrap=lambda inner: {"a": inner}):
    for _ in range(levels):
        inner = wrap(inner)
    return inner


def doubling(reference, target, naming=None, name="{}"):
    """Forty definitions, each of which refers twice to the next."""
    links = [{reference: target.format(n)} for n in range(41)]
    bodies = [*({"allOf": [link, link]} for link in links[1:]), {"type": "string"}]
    named = [body | ({naming: name.format(n)} if naming else {}) for n, body in enumerate(bodies)]
    return of_a(links[0]) | {"$defs": {str(n): body for n, body in enumerate(named)}}


SLOW = {
    "pointers": (doubling("$ref", "#/$defs/{}"), "x"),
    "anchors": (doubling("$ref", "#n{}", "$anchor", "n{}"), "x"),
    "ids": (doubling("$ref", "urn:n:{}", "$id", "urn:n:{}"), "x"),
    "dynamic": (doubling("$dynamicRef", "#n{}", "$dynamicAnchor", "n{}"), "x"),
    "unions at each level": ({"anyOf": [{"type": "object", **of_a(ROOT)}] * 2}, nest(60, 1)),
    "unevaluated": (
        nest(30, of_a({}), lambda inner: {"anyOf": [inner], "unevaluatedProperties": False}),
        1,
    ),
    "unique": (of_a({"uniqueItems": True}), list(range(2**62, 2**62 + 100_000))),
    "wide": (of_a({"items": {"allOf": [{"minimum": -n} for n in range(9000)]}}), [1] * 10**6),
    "errors": (of_a({"anyOf": [{"items": {"type": "string"}}] * 1000}), [1] * 10_000),
    "backtracking": (of_a({"pattern": r"^(a*)*\1(?=b)$"}), "a" * 60),
    "keys": ({"patternProperties": {rf"\p{{L}}{{200}}{n}": {} for n in range(3000)}}, 1),
}


@pytest.mark.parametrize("kind", SLOW)
def test_a_slow_check_is_refused_and_the_next_one_is_made(kind, monkeypatch):
    schema, value = SLOW[kind]
    with monkeypatch.context() as patch:
        patch.setattr(limits, "CHECK_SECONDS", 0.1)
        with pytest.raises(InvalidArguments, match=r"within the limits of 0\.1 s.*Nothing was"):
            check(schema, {"a": value})
    with pytest.raises(InvalidArguments, match=r'a\.a: the value is not of type "object"'):
        check(TREE, nest(2, 1))


def test_memory_is_capped_too(monkeypatch):
    monkeypatch.setattr(limits, "CHECK_SECONDS", 3600)
    monkeypatch.setattr(limits, "CHECK_BYTES", 100 * limits.MIB)
    schema, value = SLOW["errors"]
    with pytest.raises(InvalidArguments, match="and 100 MiB"):
        check(schema, {"a": value})


def test_the_loop_and_usual_checks_go_on_while_a_slow_one_waits():
    async def both():
        capped._helper.queue.submit((busy := threading.Event()).wait)
        slow = asyncio.create_task(checker(TREE).acheck("app", {"a": 1}))
        try:
            await asyncio.sleep(0)
            await checker(of_a({"pattern": "^x"})).acheck("app", {"a": "x"})
            assert not slow.done()
        finally:
            busy.set()
        await slow

    with pytest.raises(InvalidArguments, match="not of type"):
        asyncio.run(both())


def test_a_pattern_holds_for_a_value_of_any_length():
    long = "a" * 2_000_000
    check(of_a({"pattern": r"^(?!\s*$).+"}), {"a": long})
    check(of_a({"pattern": r"^((?!b).)*$"}), {"a": long})
    with pytest.raises(InvalidArguments, match="does not match"):
        check(of_a({"pattern": "^b"}), {"a": long})


def test_a_forked_child_has_its_own_helper_and_none_outlives_a_killed_parent(workspace):
    done = workspace.python(
        """
        import os, signal
        from mcp_actions.calls import capped
        from mcp_actions.calls.arguments import Checker, Tool

        tree = Checker(Tool({"name": "t", "inputSchema": {"properties": {"a": {"$ref": "#"}}}}))
        tree.check("app", {})
        forked = os.fork()
        tree.check("app", {"a": {}})
        os.write(1, b"%d " % capped._helper.process.pid)
        os.kill(os.getpid(), signal.SIGKILL)
        """,
        check=False,
    )
    helpers = set(map(int, done.stdout.split()))
    assert len(helpers) == 2, done.stderr

    def ended(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(ended, helpers)))


def test_a_helper_that_was_ended_between_checks_is_replaced():
    check(TREE, {})
    capped._helper.process.kill()
    capped._helper.process.wait()
    check(TREE, {})


def test_real_schemas_are_checked_as_strictly_as_the_library_checks_them(shared):
    tried = 0
    for file in sorted((shared / "corpus").glob("*.json")):
        for tool in map(Tool, json.loads(file.read_bytes())["tools"]):
            try:
                library = jsonschema_rs.validator_for(
                    tool.input_schema, offline=True, validate_formats=False
                )
            except (ValueError, jsonschema_rs.ReferencingError):
                continue
            ours = Checker(tool)
            assert file.stem == "hard" or ours._validator, f"{tool.name} needs the helper"
            for value in ("x", 1, [{}]):
                arguments = dict.fromkeys(tool.input_schema.get("required") or "a", value)
                try:
                    ours.check("app", arguments, allow_unlisted=True)
                except InvalidArguments as refusal:
                    assert "did not finish" not in str(refusal)
                    assert not library.is_valid(arguments)
                else:
                    assert library.is_valid(arguments)
                tried += 1
    assert tried > 1000


@pytest.mark.parametrize("wrap", [lambda v: {"a": v}, lambda v: [v], lambda v: (v,)])
@pytest.mark.parametrize("innermost", [1, 2**70])
def test_arguments_are_nested_up_to_the_limit_and_no_further(wrap, innermost):
    check({}, {"a": nest(limits.ARGUMENT_DEPTH - 1, innermost, wrap)})
    for levels in (limits.ARGUMENT_DEPTH, 3000):
        with pytest.raises(InvalidArguments, match="a is nested past the limit of 250 levels"):
            check({}, {"a": nest(levels, innermost, wrap)})


class Colour(enum.Enum):
    RED = "red"


@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats(allow_nan=False, allow_infinity=False),
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner),
        max_leaves=8,
    ),
    st.sampled_from(
        [math.nan, -math.inf, uuid.UUID(int=1), Colour.RED, datetime.date.min, b"", {1}, {1: 1}]
    )
    | st.sampled_from(["\udcff", {"\udcff": 1}]),
    st.sampled_from([1, 2000]),
)
def test_only_what_arrives_as_it_is_passes_for_json(plain, odd, neighbours):
    assert not_json({"a": [plain] * neighbours}) is None
    assert not_json({"a": [*[plain] * neighbours, odd]}).startswith(f"a[{neighbours}] ")
