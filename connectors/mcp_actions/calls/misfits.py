"""What a schema has against a value, as the JSON Schema library finds it. Nothing here is bounded.

Run as a program, this is the helper process of `calls.capped`, which answers under caps.
"""

import json
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import jsonschema_rs
from jsonschema_rs import FancyRegexOptions, RegexOptions, ValidationErrorKind, Validator

from mcp_actions.errors import did_you_mean

Question = Callable[[Validator, Any], str | None]

_LONGEST_COMPLAINT = 400
_BYTES_PER_JSON_BYTE = 30  # what the densest JSON takes as Python objects


def compiled(schema: Any, patterns: RegexOptions | FancyRegexOptions) -> Validator | None:
    with suppress(ValueError, jsonschema_rs.ReferencingError):
        return jsonschema_rs.validator_for(
            schema,
            validate_formats=False,
            offline=True,
            mask="the value",  # it may be a secret
            pattern_options=patterns,
        )
    return None


def in_whole(validator: Validator, arguments: Any) -> str | None:
    """The first thing that is wrong with a call's arguments."""
    try:
        if not validator.is_valid(arguments):  # far cheaper than finding out why
            validator.validate(arguments)
    except jsonschema_rs.ValidationError as error:
        return _explain(error)
    except ValueError as error:
        return f"the arguments cannot be checked ({error})."
    return None


def in_values(validator: Validator, arguments: Any) -> str | None:
    """The same, but for what is wrong with the set of names, such as a missing one."""
    with suppress(ValueError):
        for error in validator.iter_errors(arguments):
            if error.instance_path:
                return _explain(error)
    return None


_QUESTIONS = {each.__name__: each for each in (in_whole, in_values)}


def spell(path: Sequence[str | int]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in path)
    return "".join(steps).removeprefix(".") or "the arguments"


def _explain(error: jsonschema_rs.ValidationError) -> str | None:
    kind, where = error.kind, spell(error.instance_path)
    if isinstance(
        kind, ValidationErrorKind.BacktrackLimitExceeded | ValidationErrorKind.RegexEngineFailure
    ):
        return None  # the value is too long for this engine, which says nothing against it
    if isinstance(kind, ValidationErrorKind.AnyOf):
        # `X | None` is the usual union, and what is wrong with X says more than "none fits".
        firsts = [branch[0] for branch in kind.context if branch]
        telling = [first for first in firsts if 'of type "null"' not in first.message]
        if len(telling) == 1:
            return _explain(telling[0])
    hint = ""
    if isinstance(kind, ValidationErrorKind.Enum):
        hint = did_you_mean(str(error.instance), (o for o in kind.options if isinstance(o, str)))
    message = error.message[:_LONGEST_COMPLAINT]
    return f"{where}: {message}.{hint}" if error.instance_path else f"{message}.{hint}"


def _serve() -> None:
    """Read a question with its caps, a schema and arguments, a line each. Answer in one line."""
    read = sys.stdin.buffer.readline
    while heading := read():
        question, seconds, memory = json.loads(heading)
        print(json.dumps(_answer(question, seconds, memory, read(), read())), flush=True)


def _answer(question: str, seconds: float, memory: int, schema: bytes, text: bytes) -> str | None:
    memory += _BYTES_PER_JSON_BYTE * len(text)
    _cap(0, memory)
    arguments = json.loads(text)
    _cap(seconds, memory)
    validator = _validator(schema)
    complaint = _QUESTIONS[question](validator, arguments) if validator else None
    _cap(0, memory)
    return complaint


@lru_cache(64)
def _validator(schema: bytes) -> Validator | None:
    # The cap on time takes the place of one on steps.
    return compiled(json.loads(schema), FancyRegexOptions(backtrack_limit=sys.maxsize))


def _cap(seconds: float, memory: int) -> None:
    """Have the system end this process past either, since the library cannot be interrupted."""
    if sys.platform != "win32":
        import resource

        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, seconds)  # not the clock: load must refuse nothing
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
        with suppress(ValueError):  # a lower cap holds already, or the system takes none
            resource.setrlimit(resource.RLIMIT_DATA, (memory, ceiling))


if __name__ == "__main__":
    _serve()
