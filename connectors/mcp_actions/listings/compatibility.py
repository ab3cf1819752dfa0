"""Whether code written for one schema still works with another."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from mcp_actions import limits
from mcp_actions.files import Json
from mcp_actions.listings.schemas import (
    Member,
    Reader,
    Together,
    TooComplex,
    Variant,
    is_wrapper,
    required_keys,
)

_LONGEST_KEY = 200  # it is repeated in every finding below it
_NUMBERS = ("integer", "number")
_BOUNDS = {  # the kinds that a keyword bounds, and +1 if a higher value is stricter
    "minimum": (_NUMBERS, 1),
    "exclusiveMinimum": (_NUMBERS, 1),
    "maximum": (_NUMBERS, -1),
    "exclusiveMaximum": (_NUMBERS, -1),
    "minLength": (("string",), 1),
    "maxLength": (("string",), -1),
    "minItems": (("array",), 1),
    "maxItems": (("array",), -1),
    "minProperties": (("object",), 1),
    "maxProperties": (("object",), -1),
}
# Whether a change to one of these refuses more cannot be told in general, so it is assumed to.
_CONDITIONS = (
    *("pattern", "multipleOf", "uniqueItems", "not", "if", "then", "else", "contains"),
    *("dependentRequired", "dependencies", "propertyNames"),
)


class Finding(NamedTuple):
    text: str
    breaking: bool = True


def compare_arguments(old: Json, new: Json) -> list[Finding]:
    """Breaking is whatever refuses arguments that were valid."""
    return _Comparison(old, new, results=False).findings()


def compare_results(old: Json, new: Json) -> list[Finding]:
    """Breaking is whatever takes a field away, changes how it is read, or no old type holds."""
    return _Comparison(old, new, results=True).findings()


class _Comparison:
    def __init__(self, old: Json, new: Json, *, results: bool) -> None:
        self._old, self._new = Reader(old), Reader(new)
        self._results = results
        self._under_way: set[tuple[object, ...]] = set()
        self._known: dict[tuple[object, ...], list[Finding]] = {}

    def findings(self) -> list[Finding]:
        if self._old.root == self._new.root:
            return []
        try:
            found = self._insides(self._old.whole(), self._new.whole(), "")
            bounds = [] if self._results else self._bounds(self._old.whole(), self._new.whole(), "")
            return list(dict.fromkeys([*found, *bounds]))
        except TooComplex as error:
            return [Finding(f"the schema of {self._noun('')} changed, and {error}")]

    def _value(self, old: list[Together], new: list[Together], path: str) -> Iterator[Finding]:
        before, after = self._old.alternatives(old), self._new.alternatives(new)
        # Each argument that could be sent must still be taken; each result that can now come
        # must be one that could come before.
        given, takers = (after, before) if self._results else (before, after)
        if any(taker.kind == "any" for taker in takers):
            for variant in after if self._results else ():
                yield from self._insides(Variant(variant.kind, []), variant, path)
            return
        self._new.spend(len(given) * len(takers))
        for variant in given:
            fitting = [taker for taker in takers if _takes_kind(taker, variant)]
            if lost := _values_lost(variant, fitting):
                verb = "may now be" if self._results else "no longer takes"
                yield Finding(f"{self._noun(path)} {verb} {lost}")
                continue
            pairs = [(taker, variant) if self._results else (variant, taker) for taker in fitting]
            outcomes = [
                [*self._insides(*pair, path), *(() if self._results else self._bounds(*pair, path))]
                for pair in pairs
            ]
            yield from min(outcomes, key=lambda found: (sum(f.breaking for f in found), len(found)))

    def _insides(self, old: Variant, new: Variant, path: str) -> list[Finding]:
        """A definition used in many places is reported at the first."""
        pair = (old.identity, new.identity)
        if old.kind not in ("array", "object") or pair in self._under_way:
            return []
        if len(self._under_way) > limits.SCHEMA_DEPTH:
            raise TooComplex
        if pair not in self._known:
            self._under_way.add(pair)
            self._known[pair] = list(dict.fromkeys(self._contents(old, new, path)))
            self._under_way.remove(pair)
        return self._known[pair]

    def _contents(self, old: Variant, new: Variant, path: str) -> Iterator[Finding]:
        if old.kind == "array":
            yield from self._value(old.elements(), new.elements(), f"{path}[]")
            return
        before, after = self._old.members(old), self._new.members(new)
        if self._results and after and not before:
            yield Finding(f"{self._noun(path)} has a type now, and is no longer a dict")
            return
        if self._results and not path and is_wrapper(before) != is_wrapper(after):
            state = "now" if is_wrapper(after) else "no longer"
            yield Finding(f"the result is {state} a lone `result`, which is unwrapped")
        spellings = set(map(_letters, before)) if self._results else set()
        for key in {**before, **after}:
            inner = f"{path}.{key[:_LONGEST_KEY]}".lstrip(".")
            if key not in before and _letters(key) in spellings:  # fields' names are not pinned
                noun = self._noun(inner)
                yield Finding(f"{noun} is new, and may take the Python name of another")
            yield from self._member(before.get(key), after.get(key), inner)
        if not before or (not self._results and old.each("additionalProperties")):
            yield from self._value(old.elements(), new.elements(), f"{path}.*".lstrip("."))
        if not self._results and not self._combine(old, new, required_keys(after)):
            yield Finding(f"{self._noun(path)} must now be given in another combination")

    def _combine(self, old: Variant, new: Variant, required: set[str]) -> bool:
        """Whether each set of properties that was enough still is."""
        before, after = old.combinations(), [keys - required for keys in new.combinations()]
        self._new.spend(len(before) * len(after))
        return all(any(needed <= sent for needed in after) for sent in before)

    def _member(self, old: Member | None, new: Member | None, path: str) -> Iterator[Finding]:
        noun = self._noun(path)
        if new is None:
            yield Finding(f"{noun} is gone")
        elif old is None:
            needed = new.required and not self._results
            yield Finding(f"{noun} is new{' and required' if needed else ''}", needed)
        else:
            if new.required != old.required:
                breaking = new.required != self._results
                yield Finding(
                    f"{noun} is now {'required' if new.required else 'optional'}", breaking
                )
            yield from self._value(old.options, new.options, path)

    def _bounds(self, old: Variant, new: Variant, path: str) -> Iterator[Finding]:
        for keyword, (kinds, sign) in _BOUNDS.items():
            before, after = (_strictest(variant, keyword, sign) for variant in (old, new))
            if old.kind in kinds and after > before:
                yield Finding(f"{self._noun(path)} now has {keyword} {after * sign}")
        for keyword in _CONDITIONS:
            if any(value and value not in old.each(keyword) for value in new.each(keyword)):
                yield Finding(f"{self._noun(path)} has a new {keyword!r} condition")

    def _noun(self, path: str) -> str:
        if not path:
            return "the result" if self._results else "the arguments"
        return f"result field {path}" if self._results else f"argument {path}"


def _letters(key: str) -> str:
    return "".join(filter(str.isalnum, key.casefold()))


def _takes_kind(taker: Variant, variant: Variant) -> bool:
    return taker.kind == variant.kind or (taker.kind, variant.kind) == ("number", "integer")


def _values_lost(variant: Variant, takers: list[Variant]) -> str:
    """Which of the variant's values none of the takers has, in words."""
    if any(taker.values is None for taker in takers) or (takers and variant.kind == "null"):
        return ""
    if variant.values is None:
        return {"null": "null", "any": "any value"}.get(variant.kind, f"any {variant.kind}")
    taken = {repr(value) for taker in takers for value in taker.values or ()}
    lost = [text for text in map(repr, variant.values) if text not in taken]
    return ", ".join(lost[:5]) + (f" and {len(lost) - 5} more" if len(lost) > 5 else "")


def _strictest(variant: Variant, keyword: str, sign: int) -> Any:
    bounds = [bound * sign for bound in variant.each(keyword) if type(bound) in (int, float)]
    counts = keyword in ("minLength", "minItems", "minProperties")
    return max(bounds, default=0 if counts else float("-inf"))
