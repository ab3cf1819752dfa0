"""Reading a JSON Schema as "the kinds of value it takes", however it spells them.

References, `allOf`, `anyOf` and `oneOf` are followed here, once, for the code generator and for
the comparison of listings. Nothing is fetched, and what makes no sense reads as "any value".
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mcp_actions import limits
from mcp_actions.files import Json
from mcp_actions.listings import pointers

KINDS = ("string", "integer", "number", "boolean", "array", "object", "null")
_KIND_OF = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_IMPLIED_BY = {
    "properties": "object",
    "additionalProperties": "object",
    "items": "array",
    "prefixItems": "array",
}

Together = Sequence[Any]
"""Schemas that all apply to one value. None at all means any value."""

_COPIED = frozenset({"type", "enum", "const", "required", "description", "default", "$ref"})
_CHARACTERS_A_STEP = 100


class TooComplex(Exception):
    def __init__(self) -> None:
        super().__init__(f"following it takes more than the limit of {limits.SCHEMA_STEPS:,} steps")


@dataclass(frozen=True)
class Variant:
    """One kind of value that a schema takes."""

    kind: str
    """One of `KINDS`, or "any"."""
    parts: list[Json]
    """The schemas that apply to it, with references and `allOf` flattened."""
    values: list[Any] | None = None
    """Its only values, if it has an `enum` or a `const`."""
    chosen: frozenset[int] = frozenset()
    """The unions of which it is one branch."""

    def each(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if keyword in part]

    def text(self, keyword: str) -> str:
        return next((text for text in self.each(keyword) if isinstance(text, str)), "")

    def elements(self) -> list[Together]:
        """The alternatives for an array's items, or for the unlisted values of an object."""
        if self.kind == "object":
            patterned = [
                s for found in self.each("patternProperties") for s in _table(found).values()
            ]
            return [self.each("additionalProperties"), *([schema] for schema in patterned)]
        items = self.each("items")
        leading = [s for found in self.each("prefixItems") + items for s in _list(found)]
        rest = [s for s in items if not isinstance(s, list)] + self.each("additionalItems")
        closed = leading and len(leading) in self.each("maxItems")
        return [[schema] for schema in leading] + ([] if closed else [rest])

    def combinations(self) -> list[set[str]]:
        """The sets of properties of which a union beside them requires one."""
        branches = [branch for union in _unions(self.parts, self.chosen) for branch in union]
        return [set(map(str, _list(_table(b).get("required")))) for b in branches] or [set()]

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for variants with the same insides, by whichever reference they were reached."""
        inner = (*_IMPLIED_BY, "required", "patternProperties")
        return (
            self.kind,
            *(id(part) for part in self.parts if any(keyword in part for keyword in inner)),
            *(id(union) for union in _unions(self.parts, self.chosen)),
        )


@dataclass
class Member:
    """A property of an object."""

    options: list[Together]
    required: bool


class Reader:
    """Reads one schema document. Raises `TooComplex` once it has spent its steps."""

    def __init__(self, root: Json) -> None:
        self.root = root
        self.problems: dict[str, None] = {}
        """What had to be read as "any value", in the order met."""
        self._defined_as: dict[int, str] = {}
        self._costs: dict[int, int] = {}
        self._steps = 0

    def parameters(self) -> dict[str, Member]:
        """The top-level properties, also those that only a branch of a root union has."""
        return self.members(self.whole())

    def whole(self) -> Variant:
        """The document as one object, which arguments and structured results always are."""
        return Variant("object", self._flatten([self.root]))

    def alternatives(self, options: Sequence[Together]) -> list[Variant]:
        """Every variant of every option. A union of constants reads like an `enum`."""
        variants = []
        constants: dict[str, list[Any]] = {}
        for schemas in options:
            for variant in self._variants(schemas, frozenset()):
                if variant.values is None:
                    variants.append(variant)
                elif variant.kind in constants:
                    constants[variant.kind] += variant.values
                else:
                    constants[variant.kind] = variant.values
                    variants.append(variant)
        return variants

    def members(self, variant: Variant) -> dict[str, Member]:
        self.spend(depth=len(variant.chosen))
        own: dict[str, list[Any]] = {}
        for properties in variant.each("properties"):
            for key, schema in _table(properties).items():
                self.spend(1 + len(key) // _CHARACTERS_A_STEP)
                own.setdefault(key, []).append(schema)
        members = {key: Member([schemas], required=False) for key, schemas in own.items()}

        for union in _unions(variant.parts, variant.chosen):
            chosen = variant.chosen | {id(union)}
            branches = [Variant("object", self._flatten([b]), chosen=chosen) for b in union]
            found = [self.members(branch) for branch in branches]
            always = set.intersection(*map(required_keys, found))
            for branch_members in found:
                for key, member in branch_members.items():
                    merged = members.setdefault(key, Member([], required=False))
                    if key not in own:
                        merged.options += member.options
                    merged.required |= key in always
        for conditional in variant.each("then") + variant.each("else"):
            for key, schema in _table(_table(conditional).get("properties")).items():
                self.spend()
                if key not in own:
                    members.setdefault(key, Member([], required=False)).options.append([schema])
        for required in variant.each("required"):
            for key in _list(required):
                if isinstance(key, str):
                    members.setdefault(key, Member([[]], required=True)).required = True
        return members

    def annotation(self, member: Member, keyword: str) -> Any:
        """A property's `description` or `default`, wherever it is written."""
        for schemas in member.options:
            parts = self._flatten(schemas)
            branches = [branch for union in _unions(parts, frozenset()) for branch in union]
            for part in parts + self._flatten(branches):
                if keyword in part:
                    return part[keyword]
        return None

    def title(self, variant: Variant) -> str:
        """The name that the server gave to an object, if it gave one."""
        defined = (self._defined_as.get(id(part)) for part in variant.parts)
        titled = (part.get("title") for part in variant.parts if "properties" in part)
        return next((name for name in (*defined, *titled) if isinstance(name, str)), "")

    def spend(self, steps: int = 1, *, depth: int = 0) -> None:
        self._steps += steps
        if self._steps > limits.SCHEMA_STEPS or depth > limits.SCHEMA_DEPTH:
            raise TooComplex

    def _variants(self, schemas: Together, chosen: frozenset[int]) -> list[Variant]:
        self.spend(depth=len(chosen))
        if any(schema is False for schema in schemas):
            return []
        parts = self._flatten(schemas)
        union = next(_unions(parts, chosen), None)
        # Beside properties, a union only says which of them go together: that is one object.
        if union and not any(_table(part.get("properties")) for part in parts):
            chosen |= {id(union)}
            return [found for b in union for found in self._variants([b, *parts], chosen)]

        kinds = _kinds(parts)
        values = _values(parts)
        if values is None:
            return [Variant(kind, parts, chosen=chosen) for kind in kinds]
        by_kind: dict[str, list[Any]] = {}
        for value in values:
            by_kind.setdefault(kind_of(value), []).append(value)
        return [Variant(kind, parts, found, chosen) for kind, found in by_kind.items()]

    def _flatten(self, schemas: Together) -> list[Json]:
        parts: dict[int, Json] = {}
        waiting = list(reversed(schemas))
        while waiting:
            schema = waiting.pop()
            self.spend(self._cost(schema))
            if isinstance(schema, dict) and id(schema) not in parts:
                parts[id(schema)] = schema
                waiting += reversed(_list(schema.get("allOf")))
                if "$ref" in schema:
                    waiting.append(self._follow(schema["$ref"]))
        return list(parts.values())

    def _follow(self, reference: Any) -> Any:
        base = self.root.get("$id")
        text = str(reference).removeprefix(base if isinstance(base, str) else "")
        if (steps := pointers.steps_of(text)) is None:
            shown = str(reference)[:200]
            self.problems[f"{shown!r} is no pointer into it, and is not fetched"] = None
            return True
        if (target := pointers.walk(self.root, steps)) is None:
            self.problems[f"{text[:200]!r} points at nothing"] = None
            return True
        if len(steps) > 1 and steps[-2] in ("$defs", "definitions", "schemas"):
            self._defined_as[id(target)] = steps[-1]
        return target

    def _cost(self, schema: Any) -> int:
        """By its size, because references multiply a long description or `enum` too."""
        if not isinstance(schema, dict):
            return 1
        if id(schema) not in self._costs:
            size = sum(len(str(schema[key])) for key in _COPIED.intersection(schema))
            self._costs[id(schema)] = 1 + size // _CHARACTERS_A_STEP
        return self._costs[id(schema)]


def is_wrapper(members: dict[str, Member]) -> bool:
    """Whether an answer only holds its value, as `{"result": ...}`. `.data` is then that value."""
    return list(members) == ["result"] and members["result"].required


def required_keys(members: dict[str, Member]) -> set[str]:
    return {key for key, member in members.items() if member.required}


def kind_of(value: Any) -> str:
    return next(kind for python, kind in _KIND_OF.items() if isinstance(value, python))


def _kinds(parts: list[Json]) -> list[str]:
    kinds: list[str] | None = None
    for part in parts:
        declared = part.get("type")
        named = [declared] if isinstance(declared, str) else _list(declared)
        if not named or any(kind not in KINDS for kind in named):
            continue
        if kinds is None:
            kinds = list(dict.fromkeys(named))
        else:
            both = [kind for kind in kinds if kind in named]
            whole = {"integer", "number"} <= {*kinds, *named} and "number" not in both
            kinds = [*both, "integer"] if whole else both
    if kinds is None:
        kinds = [kind for part in parts for key, kind in _IMPLIED_BY.items() if key in part][:1]
    if kinds and any(part.get("nullable") is True for part in parts):
        kinds = [*kinds, "null"]
    return list(dict.fromkeys(kinds)) or ["any"]


def _values(parts: list[Json]) -> list[Any] | None:
    for part in parts:
        if "const" in part:
            return [part["const"]]
        if values := _list(part.get("enum")):
            return values
    return None


def _unions(parts: list[Json], chosen: frozenset[int]) -> Iterator[list[Any]]:
    for part in parts:
        for keyword in ("anyOf", "oneOf"):
            union = _list(part.get(keyword))
            if union and id(union) not in chosen:
                yield union


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
