"""Keeps the secret values that this process has seen out of the text that it shows."""

import json
import re
import threading
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "***"

_SHORTEST = 4  # masking "1" or "on" everywhere would garble messages and hide nothing
_SHORTEST_LINE = 16  # of a value with several lines; skips the braces of a JSON key file
_MOST_PASSING = 2_000  # a long-lived process sees a new access token every hour

_lock = threading.Lock()
_lasting: dict[str, set[str]] = {}
_passing: dict[str, set[str]] = {}
_forms: tuple[str, ...] = ()


def remember(value: str, *, lasting: bool = False) -> None:
    """Mask `value` from now on, also where it is URL-encoded, JSON-escaped or quoted by Python.

    Unless it is `lasting`, it is forgotten once many newer values have come.
    """
    global _forms
    value = value.strip()
    if len(value) < _SHORTEST:
        return
    with _lock:
        if value in _lasting:
            return
        known = _passing.pop(value, None)
        (_lasting if lasting else _passing)[value] = known or spellings(value)
        if len(_passing) > _MOST_PASSING:
            del _passing[next(iter(_passing))]
        if known is None:
            _forms = tuple(set().union(*_lasting.values(), *_passing.values()))


def mask(text: str, forms: Sequence[str] = ()) -> str:
    """`text` with `forms`, or else every remembered value, replaced, also where two overlap."""
    spans = sorted(
        found.span()
        for form in forms or _forms
        if form in text
        for found in re.finditer(re.escape(form), text)
    )
    pieces, shown_from = [], 0
    for start, end in spans:
        if start >= shown_from:
            pieces += [text[shown_from:start], MASK]
        shown_from = max(shown_from, end)
    return "".join([*pieces, text[shown_from:]])


def masked(value: Any, forms: Sequence[str] = ()) -> Any:
    """A copy of JSON data with `mask` applied to all its text."""
    if isinstance(value, dict):
        return {masked(key, forms): masked(inner, forms) for key, inner in value.items()}
    if isinstance(value, list):
        return [masked(inner, forms) for inner in value]
    return mask(value, forms) if isinstance(value, str) else value


def spellings(value: str) -> set[str]:
    raw = value.encode(errors="surrogatepass")
    encoded = {quote(raw, safe=""), quote(raw), quote_plus(raw)}
    lower_hex = {re.sub("%..", lambda found: found[0].lower(), form) for form in encoded}
    escaped = {json.dumps(value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
    slashed = {form.replace("/", "\\/") for form in escaped}
    # Logs are read a line at a time, so each line of a PEM key must be known by itself.
    lines = {line.strip() for line in value.splitlines() if len(line.strip()) >= _SHORTEST_LINE}
    return (
        {value, repr(value)[1:-1], repr(raw)[2:-1]}
        | encoded
        | lower_hex
        | escaped
        | slashed
        | lines
    )
