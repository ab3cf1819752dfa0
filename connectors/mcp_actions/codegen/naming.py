"""Python names for tools, arguments and types. docs/catalog.md states the rules."""

import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from itertools import count

from mcp_actions.listings.records import Listing, Names, Tool
from mcp_actions.listings.schemas import Reader, TooComplex

BUILT_IN_TYPES = frozenset({"bool", "dict", "float", "int", "list", "str"})
_RESERVED_FUNCTIONS = BUILT_IN_TYPES | {"annotations"}
_RESERVED_ARGUMENTS = frozenset({"self", "wait_for", "return_state", "deferred", "extra_arguments"})
# Spelled out, so that upgrading pydantic renames nothing.
_RESERVED_FIELDS = BUILT_IN_TYPES | frozenset(
    """
    construct copy from_orm json parse_file parse_obj parse_raw schema schema_json validate
    update_forward_refs model_computed_fields model_config model_construct model_copy model_dump
    model_dump_json model_extra model_fields model_fields_set model_json_schema model_post_init
    model_parametrized_name model_rebuild model_validate model_validate_json model_validate_strings
    """.split()  # noqa: SIM905
)

_LONGEST_NAME = 128
_LONGEST_TYPE_NAME = 44
# Between "page" and "Size", and between "HTTP" and "Server"; but "IDs" is one word.
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])(?![A-Z]s(?![a-z]))")


def choose_names(listing: Listing, earlier: Mapping[str, Names]) -> dict[str, Names]:
    """Names for every tool, those of `earlier` first and unchanged, then the new ones sorted.

    An earlier name that is no safe identifier, as after a careless edit, is chosen anew.
    """
    functions = _assign(
        listing.tools,
        {tool: names.function for tool, names in earlier.items()},
        _RESERVED_FUNCTIONS,
        "tool",
    )
    return {
        tool: Names(
            function,
            _assign(
                _parameters(listing.tools[tool]),
                earlier[tool].arguments if tool in earlier else {},
                _RESERVED_ARGUMENTS,
                "arg",
            ),
        )
        for tool, function in functions.items()
    }


def field_names(keys: Collection[str]) -> dict[str, str]:
    """The attributes of a result model, by wire name."""
    return _assign(keys, {}, _RESERVED_FIELDS, "field")


def snake_case(text: str) -> str:
    """Lower-case words joined by underscores: an identifier, unless empty or led by a digit."""
    spaced = _WORD_BREAK.sub("_", _normal(text[:_LONGEST_NAME]))
    kept = "".join(c if f"a{c}".isidentifier() else "_" for c in _normal(spaced.lower()))
    return re.sub("_+", "_", kept).strip("_")


@lru_cache(maxsize=1024)
def type_name(*words: str) -> str:
    """An ASCII name in PascalCase; empty if the words have no ASCII letter to begin with."""
    text = unicodedata.normalize("NFKD", " ".join(word[:_LONGEST_NAME] for word in words))
    letters = re.sub("^[^A-Za-z]+", "", text.encode("ascii", "ignore").decode())
    pieces = re.findall("[A-Za-z0-9]+", _WORD_BREAK.sub(" ", letters))
    while len(pieces) > 2 and len("".join(pieces)) > _LONGEST_TYPE_NAME:
        del pieces[len(pieces) // 2]
    return "".join(piece[0].upper() + piece[1:] for piece in pieces)[:_LONGEST_TYPE_NAME]


def unused(name: str, taken: Collection[str]) -> str:
    """`name`, or else `name` with the lowest number that makes it new."""
    if name not in taken:
        return name
    numbered = (f"{name}{number}" for number in count(2))
    return next(candidate for candidate in numbered if candidate not in taken)


def is_plain(name: str) -> bool:
    """Whether Python takes `name` as written: it folds identifiers, and mangles `__names`."""
    return (
        name.isidentifier()
        and not keyword.iskeyword(name)
        and not name.startswith("__")
        and name == _normal(name)
    )


def _assign(
    wire_names: Collection[str], earlier: Mapping[str, str], reserved: frozenset[str], prefix: str
) -> dict[str, str]:
    def usable(name: str) -> bool:
        return is_plain(name) and name == name.lower() and name[0] != "_" and name not in reserved

    def wanted(wire_name: str) -> str:
        word = snake_case(wire_name)
        return next(filter(usable, (word, f"{word}_", f"{prefix}_{word}".rstrip("_"))), prefix)

    chosen: dict[str, str] = {}
    taken: set[str] = set()

    def claim(wishes: Iterable[tuple[str, str]]) -> None:
        for wire_name, name in wishes:
            if wire_name not in chosen and name not in taken:
                chosen[wire_name] = name
                taken.add(name)

    claim((wire, name) for wire, name in earlier.items() if wire in wire_names and usable(name))
    order = [*chosen, *sorted(wire for wire in wire_names if wire not in chosen)]
    wishes = {wire: wanted(wire) for wire in order if wire not in chosen}
    claim((wire, name) for wire, name in wishes.items() if wire == name.rstrip("_"))
    claim(wishes.items())
    numbers = {name: count(2) for name in wishes.values()}
    for wire, name in wishes.items():
        while wire not in chosen:
            claim([(wire, f"{name.rstrip('_')}_{next(numbers[name])}")])
    return {wire: chosen[wire] for wire in order}


def _parameters(tool: Tool) -> Collection[str]:
    try:
        return Reader(tool.input_schema).parameters()
    except TooComplex:
        return ()


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text)
