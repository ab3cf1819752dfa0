"""What request bodies share."""

from pydantic import BaseModel, ConfigDict


class Strict(BaseModel):
    """A misspelt key is refused, since ignoring it could leave a limit unset."""

    model_config = ConfigDict(extra="forbid")
