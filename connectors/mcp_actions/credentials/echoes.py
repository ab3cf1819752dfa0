"""Takes the credentials that we gave a server out of what that server answers.

`masking` stars anything that might be secret, which suits an error. A result must otherwise arrive
unchanged and fast, so only a server's own credentials are looked for in it.
"""

import json
import threading
from collections import defaultdict, deque
from contextlib import suppress
from typing import NamedTuple, TypeVar, cast

import orjson

from mcp_actions.credentials.masking import masked, spellings

T = TypeVar("T")

# Starring a password such as "1234" or "postgres" would garble honest answers, and so reveal it.
_SHORTEST = 8
_SHORTEST_WORD = 16
_MOST_TOKENS = 4  # per server; each costs a search of every result, and older ones have expired


class _Sought(NamedTuple):
    forms: tuple[str, ...]
    encoded: tuple[bytes, ...]
    """As they stand inside a JSON string."""


_lock = threading.Lock()
_lasting: defaultdict[str, set[str]] = defaultdict(set)
_tokens: defaultdict[str, deque[str]] = defaultdict(lambda: deque(maxlen=_MOST_TOKENS))
_sought: dict[str, _Sought] = {}


def expect(server: str, credential: str, *, lasting: bool = True) -> None:
    """Note that `server` is given `credential`. One that is not `lasting` is an access token."""
    credential = credential.strip()
    if len(credential) < (_SHORTEST_WORD if credential.isalpha() else _SHORTEST):
        return
    with _lock:
        if credential in _lasting[server] or credential in _tokens[server]:
            return
        (_lasting[server].add if lasting else _tokens[server].append)(credential)
        forms = {form for each in (*_lasting[server], *_tokens[server]) for form in spellings(each)}
        encoded = (json.dumps(form, ensure_ascii=False)[1:-1] for form in forms)
        _sought[server] = _Sought(tuple(forms), tuple(e.encode(errors="replace") for e in encoded))


def removed(server: str, answer: T) -> T:
    """JSON data with stars for the credentials of `server`. The same object if it has none."""
    sought = _sought.get(server)
    if sought is None:
        return answer
    with suppress(orjson.JSONEncodeError):  # one search of the whole is far quicker than a walk
        data = orjson.dumps(answer)
        if not any(form in data for form in sought.encoded):
            return answer
    return cast(T, masked(answer, sought.forms))
