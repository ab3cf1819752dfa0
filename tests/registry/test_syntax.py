"""Properties of what we parse ourselves: references, patterns and names."""

import keyword
import re
import tomllib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_actions.errors import InvalidSettings
from mcp_actions.operations.importing.saving import _plain
from mcp_actions.policy import rule_name
from mcp_actions.registry import references
from mcp_actions.registry.base import parse
from mcp_actions.registry.file import put
from mcp_actions.registry.layout import edited
from mcp_actions.registry.patterns import matches
from mcp_actions.registry.server import BUILT_IN, Server, module_name

templates = st.lists(
    st.sampled_from(["$", "${", "{", "}", ":", ":-", "A", "secret:", "prefect:", "é", " ", "\n"])
).map("".join)
names = st.text("aZ1_-.é\n ", max_size=6) | st.sampled_from(keyword.kwlist) | st.text()


@given(templates)
def test_escaped_text_is_never_a_reference(text):
    assert references.substitute(references.escape(text), pytest.fail) == text


@given(templates, templates)
def test_a_value_is_never_searched_for_references(before, value):
    text = f"{references.escape(before)} ${{A}}${{secret:b}}${{C:-d}}"
    assert references.substitute(text, lambda _: value) == f"{before} {value * 3}"


@given(templates)
def test_a_setting_is_refused_or_its_references_are_as_written(text):
    with suppress(InvalidSettings):
        parse(Server, {"name": "a", "command": "a", "args": [text]})
        found = references.find(text)
        assert len(found) == text.count("${") - text.count("$${")
        assert all(str(reference).removesuffix("}") in text for reference in found)


@given(st.text("ab[]!-^\\.\n*?", max_size=5), st.data())
def test_only_star_and_question_mark_are_wildcards(pattern, data):
    plain = "".join({"*": ".*", "?": "."}.get(each, re.escape(each)) for each in pattern)
    meaning = re.compile(plain, re.DOTALL)
    name = data.draw(st.text("abA[]!-^\\.\n", max_size=4) | st.from_regex(meaning, fullmatch=True))
    assert matches(pattern, name) is bool(meaning.fullmatch(name))


@given(names, st.text("a_", max_size=4))
def test_a_server_name_is_refused_or_is_a_module_and_splits_off_a_rule(name, tool):
    with suppress(InvalidSettings):
        parse(Server, {"name": name, "command": "a"})
        assert module_name(name).isidentifier() and not keyword.iskeyword(module_name(name))
        assert rule_name(name, tool).split("__", 2) == ["mcp", name, tool]


@given(names)
def test_any_name_in_another_clients_file_gives_one_of_ours(name):
    if (ours := _plain(name, "server")).lower() != BUILT_IN:
        assert parse(Server, {"name": ours, "command": "a"}).name == ours


@given(st.text(), st.text() | st.text("\n[]#\"'\\ \ufdd00"))
def test_any_key_and_text_are_saved_as_they_are(key, text):
    before = '[servers.a]\ncommand = "a"\n\n# b\n[servers.b]\n'
    after = edited(before, lambda document: put(document, ["servers", "a", "env", key], text))
    assert tomllib.loads(after)["servers"] == {"a": {"command": "a", "env": {key: text}}, "b": {}}
