"""Keeps the secret values that this process has seen out of the text that it shows."""

import json
import re
import threading
from urllib.parse import quote, quote_plus

MASK = "***"

_SHORTEST = 4  # masking "1" or "on" everywhere would garble messages and hide nothing
_SHORTEST_LINE = 16  # of a value with several lines; skips the braces of a JSON key file
_MOST_VALUES = 2_000  # a long-lived process sees a new access token every hour

_lock = threading.Lock()
_forms_by_value: dict[str, set[str]] = {}
_forms: tuple[str, ...] = ()


def remember(value: str) -> None:
    """Mask `value` from now on, also where it is URL-encoded, JSON-escaped or quoted by Python."""
    global _forms
    value = value.strip()
    if len(value) < _SHORTEST:
        return
    with _lock:
        known = _forms_by_value.pop(value, None)
        _forms_by_value[value] = known or _spellings(value)
        if len(_forms_by_value) > _MOST_VALUES:
            del _forms_by_value[next(iter(_forms_by_value))]
        if known is None:
            _forms = tuple(set().union(*_forms_by_value.values()))


def mask(text: str) -> str:
    """`text` with every remembered value replaced, also where two of them overlap."""
    spans = sorted(
        found.span()
        for form in _forms
        if form in text
        for found in re.finditer(re.escape(form), text)
    )
    pieces, shown_from = [], 0
    for start, end in spans:
        if start >= shown_from:
            pieces += [text[shown_from:start], MASK]
        shown_from = max(shown_from, end)
    return "".join([*pieces, text[shown_from:]])


def _spellings(value: str) -> set[str]:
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
