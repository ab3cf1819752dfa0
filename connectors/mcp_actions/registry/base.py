"""What all records share: strictness, and errors that a person can act on."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from mcp_actions.errors import InvalidSettings, did_you_mean
from mcp_actions.registry import references

Rule = Literal["allow", "ask", "block"]


def mistake(message: str, field: str | None = None) -> PydanticCustomError:
    """An error for a validator to raise. `field` places one that a whole-record check found."""
    return PydanticCustomError("mistake", "{message}", {"message": message, "field": field})


def _check_text(text: str) -> str:
    if re.search(r"[\x00\ud800-\udfff]", text):
        raise mistake("holds a character that is not text.")
    return text


def _check_template(text: str) -> str:
    try:
        references.find(text)
    except ValueError as error:
        raise mistake(str(error)) from None
    return text


Text = Annotated[str, AfterValidator(_check_text)]
Template = Annotated[Text, AfterValidator(_check_template)]
"""Text that may hold `${...}` references."""


class Record(BaseModel):
    # Values stay out of errors: one may be a pasted token.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, settings: Any) -> Any:
        for key in settings if isinstance(settings, Mapping) else ():
            if key not in cls.model_fields:
                key = str(key).encode(errors="backslashreplace").decode()
                hint = did_you_mean(key, cls.model_fields)
                raise PydanticCustomError(
                    "unknown_key", 'has no setting "{key}".{hint}', {"key": key, "hint": hint}
                )
        return settings


R = TypeVar("R", bound=Record)

_IN_TOML_TERMS = {
    "tuple_type": 'must be a list, such as ["a", "b"].',
    "dict_type": "must be a table.",
    "model_type": "must be a table.",
    "string_type": "must be text, in quotes.",
    "bool_type": "must be true or false.",
    "bool_parsing": "must be true or false.",
    "missing": "is missing.",
}


def parse(record: type[R], settings: Mapping[str, Any], *, source: str = "") -> R:
    """Build a record, or raise `InvalidSettings` for the first mistake, with its `field`."""
    try:
        return record.model_validate(settings)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
    path = [str(step) for step in first["loc"] if step != "[key]"]
    context = first.get("ctx", {})
    if context.get("field"):
        path.append(context["field"])
    problem = _IN_TOML_TERMS.get(first["type"]) or re.sub(
        r"^(Input|String|Value) should (.*)", r"must \2.", first["msg"]
    )
    message = f"{'.'.join(path) or 'this'} {problem}"
    if first["type"] == "unknown_key":
        path.append(str(context["key"]))
    raise InvalidSettings(f"{source}: {message}" if source else message, field=".".join(path))
