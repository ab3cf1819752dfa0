"""What the bodies of requests and answers share."""

import json
import re
from dataclasses import asdict

from fastapi import Response
from pydantic import BaseModel, ConfigDict, PlainValidator


class Strict(BaseModel):
    """A misspelt key is refused, since ignoring it could leave a limit unset."""

    model_config = ConfigDict(extra="forbid")


def described_by(model: type[BaseModel]) -> PlainValidator:
    """Any JSON object, documented as `model`. The registry checks it, and words the mistakes."""

    def require_object(body: object) -> object:
        if not isinstance(body, dict):
            raise ValueError("must be a JSON object")
        if re.search("[\ud800-\udfff]", json.dumps(body, ensure_ascii=False)):
            raise ValueError("holds a character that is not text")
        return body

    return PlainValidator(require_object, json_schema_input_type=model)


def exact_json(value: object) -> Response:
    """For what a caller or a server wrote, which may hold text that pydantic will not write."""
    return Response(json.dumps(value, default=asdict), media_type="application/json")
