"""A schema's `pattern` keyword, within one allowance of time for all of a call's values."""

import time
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import jsonschema_rs

from mcp_actions import limits
from mcp_actions.files import Json

_OPTIONS = jsonschema_rs.FancyRegexOptions(limits.REGEX_STEPS)
_RUNAWAY = f"the server's pattern took over {limits.REGEX_STEPS:,} steps, the limit"


@dataclass(slots=True)
class Allowance:
    seconds: float
    skipped: bool = False
    """A value was too long to match, and passed for fitting."""


_allowance: ContextVar[Allowance] = ContextVar("allowance")


def start_allowance() -> Allowance:
    """Call this before each use of a validator."""
    _allowance.set(fresh := Allowance(limits.REGEX_SECONDS))
    return fresh


class Pattern:
    """The library bounds the steps of one match, but not their cost, nor the number of matches."""

    def __init__(self, parent_schema: Json, value: Any, schema_path: list[str | int]) -> None:
        self._validator = jsonschema_rs.Draft202012Validator(
            {"pattern": value}, mask="the value", pattern_options=_OPTIONS
        )

    def validate(self, instance: Any) -> None:
        left = _allowance.get()
        if not isinstance(instance, str) or left.seconds <= 0:
            return
        if len(instance) > limits.REGEX_CHARACTERS:  # a match cannot be interrupted
            left.skipped = True
            return
        began = time.thread_time()  # not the clock: a busy machine must refuse nothing
        try:
            self._validator.validate(instance)
        except jsonschema_rs.ValidationError as error:
            runaway = jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded
            raise ValueError(
                _RUNAWAY if isinstance(error.kind, runaway) else error.message
            ) from None
        finally:
            left.seconds -= time.thread_time() - began
