"""What the bodies of requests and answers share."""

import json
from dataclasses import asdict

from fastapi import Response
from pydantic import BaseModel, ConfigDict


class Strict(BaseModel):
    """A misspelt key is refused, since ignoring it could leave a limit unset."""

    model_config = ConfigDict(extra="forbid")


def exact_json(value: object) -> Response:
    """For what a caller or a server wrote, which may hold text that pydantic will not write."""
    return Response(json.dumps(value, default=asdict), media_type="application/json")
