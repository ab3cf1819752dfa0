"""Recognises a credential in a piece of text, by its own shape or by the name it goes under."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

# Issuers that mark their tokens. These count wherever they stand.
_MARKED = re.compile(
    r"""(?<![\w-])(?:
      gh[pousr]_\w{16,} | github_pat_\w{20,} | gl(?:pat|dt|rt|sa|c)[-_][\w.-]{16,}
    | (?:xox[abcdeprs]|xapp)-[\w.-]{10,} | [sr]k_(?:live|test)_\w{10,} | whsec_\w{16,}
    | (?:sk|pplx|tvly|xai)-(?=[\w-]{0,60}[A-Z0-9])(?=[\w-]{0,60}\w{16})[\w-]{20,}
    | (?:AKIA|ASIA)[A-Z0-9]{16} | AIza[\w-]{30,} | ya29\.[\w.-]{20,} | GOCSPX-[\w-]{20,}
    | (?:ntn|secret|hf|npm|pn[ub]|sbp|gsk|shpat|lin_api|dop_v1|sntry[su])_[A-Za-z0-9]{30,}[\w=/+]*
    | (?:figd_|pypi-AgE|ATATT)[\w=-]{30,} | SG\.[\w-]{16,}\.[\w-]{16,}
    | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
    | -----BEGIN[A-Z ]+PRIVATE\ KEY-----.*?(?:-----END[A-Z ]+-----|\Z)
    )""",
    re.VERBOSE | re.DOTALL,
)
_REFERENCE = re.compile(r"(?<!\$)\$\{([^{}]*)\}")
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/?#]+)@")
_URL_PIECE = re.compile(r"(?<=/)[\w=-]{32,}(?=[/?#@]|$)")
_SCHEME = re.compile(r"(?:bearer|basic|token|bot|apikey|api-key)\s+", re.IGNORECASE)
_BEARER = re.compile(r"(?i)\bbearer\s+([\w.~+/=-]{8,})")
# The start of NAME=value, Name: value, "name": "value" and --name value.
_NAME = re.compile(
    r"""(?<![\w.-])(?<!//)(?:([\w.-]{1,80})\\?["']?\s{0,3}[=:]\s{0,3}|(--[\w-]{1,80})\s+)"""
)
_VALUE = re.compile(
    rf"""\\?"([^"\\]*)|'([^']*)|((?:{_SCHEME.pattern})?[^\s&;"']*)""", re.IGNORECASE
)
_LONGEST_NEST = 500  # a shorter value is searched for further pairs; any would be quadratic

# Names are compared in lower case with their separators taken out.
_CREDENTIAL = (
    r"passw(?:or)?d|passphrase|token|secret|authorization|cookie|credentials?|bearer|assertion"
    r"|(?:api|access|private|secret|license|subscription|signing|encryption|master|auth|app)key"
)
_ENDS_IN_CREDENTIAL = re.compile(rf"(?:{_CREDENTIAL})(?:value|v?\d+)?$")
_HINT = re.compile(rf"{_CREDENTIAL}|(?:key|auth|pass|pwd|pw|pat|sig|signature|session|code|jwt)$")
_POINTER = re.compile(
    r"(?:file|path|dir|folder|url|uri|endpoint|host|ids?|name|type|header|env|var|arn|model"
    r"|method|sha|hash|digest|commit|publickey|publishablekey)$"
)
_SHORT_FOR_PASSWORD = re.compile(r"(?i)[-_](?:pass|pwd|pw)$")
_SWITCH = re.compile(r"(?i)-*(?:no|use|skip|with|without|ask|allow|enable|disable|require)[-_]")

_NOT_A_VALUE = re.compile(
    r"""(?ix) true|false|yes|no|on|off|none|null|auto|required|optional|include|omit|\d{1,3}
    | bearer|basic|oauth2? | <.*> | \{\{.*\}\} | \[.*\] | \{.* | [x*.]+ | \$\w+ | %\w+%
    | (?:your|my|insert|replace)[-_ ][a-z_ -]+ | --?[a-z][a-z-]*
    | [a-z][a-z0-9+]*://.* | (?:~|\.\.?|[a-z]:)[/\\].* | (?-i:/[a-z._-]+(?:/.*)?|/Users/.*)
    | [\w./-]+\.(?:json|pem|key|txt|env|ya?ml|toml|p12)"""
)


@dataclass(frozen=True)
class Span:
    """Where a credential stands in a text, and the name it went under (empty if none)."""

    start: int
    end: int
    name: str


def spans(text: str, name: str = "") -> list[Span]:
    """The credentials in a setting, in order and without overlap. `name` is the setting's.

    A reference is not one, unless its fallback is; the span is then the whole reference.
    """
    blanked = _REFERENCE.sub(lambda reference: "\0" * len(reference[0]), text)
    found = [*_named(name, blanked, 0, trusting=True), *_within(blanked, name, trusting=True)]
    pieces = _URL_PIECE.finditer(blanked) if "://" in blanked else ()
    found += [Span(*piece.span(), name) for piece in pieces if _is_random(piece[0])]
    if _is_random(blanked) and not _POINTER.search(_squash(name)):
        found.append(Span(0, len(text), name))
    for reference in _REFERENCE.finditer(text):
        variable, _, fallback = reference[1].partition(":-")
        named = (span for n in (name, variable) for span in _named(n, fallback, 0, trusting=False))
        if any(named) or any(_within(fallback, name, trusting=False)):
            found.append(Span(*reference.span(), variable))
    return _merged(found)


def hide(text: str, name: str = "") -> str:
    """A setting with each credential replaced by stars."""
    return _starred(text, spans(text, name))


def hide_in_message(text: str) -> str:
    """Like `hide`, for sentences, where "token: expired" gives nothing away."""
    return _starred(text, _merged(_within(text, "", trusting=False)))


def _starred(text: str, found: list[Span]) -> str:
    starts, ends = [0, *(span.end for span in found)], [*(span.start for span in found), None]
    return "***".join(text[start:end] for start, end in zip(starts, ends, strict=True))


def _merged(candidates: Iterable[Span]) -> list[Span]:
    found: list[Span] = []
    for span in sorted(candidates, key=lambda span: (span.start, -span.end)):
        if found and span.start < found[-1].end:
            found[-1] = Span(found[-1].start, max(found[-1].end, span.end), found[-1].name)
        else:
            found.append(span)
    return found


def _within(text: str, name: str, *, trusting: bool) -> Iterator[Span]:
    """Credentials that the text itself gives away."""
    position = 0
    while start := _NAME.search(text, position):
        label, position = start[1] or start[2], start.end()
        if suggests_credential(label) and (value := _VALUE.match(text, position)):
            group = value.lastindex or 0
            scope = re.fullmatch("[a-z]+:", start[0])  # as in secret:read
            yield from _named(
                label, value[group], value.start(group), trusting=trusting and not scope
            )
            position = position if len(value[0]) < _LONGEST_NEST else value.end()
    for match in _URL_PASSWORD.finditer(text):
        yield from _named("password", match[1], match.start(1), trusting=True)
    for match in _BEARER.finditer(text):
        if _is_opaque(match[1]):
            yield Span(*match.span(1), name)
    for match in _MARKED.finditer(text):
        yield Span(*match.span(), name)


def _named(name: str, value: str, offset: int, *, trusting: bool) -> Iterator[Span]:
    """The credential in `value`, if `name` suggests one. `trusting` lets a clear name decide."""
    scheme = _SCHEME.match(value)
    if scheme and ("auth" in name.lower() or re.fullmatch(r"(?i)bearer +\S+", value)):
        name = "authorization"  # that header's value, kept in AUTH_HEADER or the like
    if not suggests_credential(name):
        return
    start = scheme.end() if scheme else 0
    bare = value[start:].rstrip()
    if not bare or "\0" in bare or "${" in bare or _NOT_A_VALUE.fullmatch(bare):
        return
    clear = _ENDS_IN_CREDENTIAL.search(_squash(name)) or _SHORT_FOR_PASSWORD.search(name)
    likely = clear or (len(bare) >= 12 and " " not in bare and re.search(r"\d", bare))
    if (trusting and likely and not _SWITCH.match(name)) or _is_opaque(bare):
        yield Span(offset + start, offset + start + len(bare), name)


def suggests_credential(name: str) -> bool:
    return bool(_HINT.search(_squash(name))) and not _POINTER.search(_squash(name))


def _squash(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _is_opaque(value: str) -> bool:
    """Not made of words: enough to go on when the name is only a hint."""
    mixed = re.search(r"\d[A-Za-z]+\d|[A-Za-z]\d{6}|[a-z][A-Z]{2,}[a-z]", value)
    return len(value) >= 12 and " " not in value and bool(mixed)


def _is_random(value: str) -> bool:
    """Random enough to go on with no name. Hashes and UUIDs, all in one case, are not."""
    if not re.fullmatch(r"[\w+=-]{32,}", value, re.ASCII) or re.search(r"=[^=]", value):
        return False
    runs = re.findall(r"[a-z]+|[A-Z]+|\d+", value)
    return len(runs) > len(value) * 0.4 and value not in (value.lower(), value.upper())
