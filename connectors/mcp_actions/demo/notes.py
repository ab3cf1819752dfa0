"""A message board with channels."""

from datetime import UTC, datetime
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel, Field

from mcp_actions.demo.database import transaction
from mcp_actions.demo.marks import READ, WRITE

server = MCPServer("notes", instructions="A small message board.", log_level="WARNING")

Channel = Annotated[str, Field(description="The name of the channel.", min_length=1)]


class Message(BaseModel):
    id: int
    channel: str
    text: str
    posted_at: datetime


@server.tool(annotations=WRITE)
def post_message(
    channel: Channel, text: Annotated[str, Field(description="What to say.", min_length=1)]
) -> Message:
    """Post a message. A channel exists from its first message on."""
    with transaction() as db:
        row = db.execute(
            "INSERT INTO messages VALUES (NULL, ?, ?, ?) RETURNING *",
            (channel, text, datetime.now(UTC).isoformat(timespec="seconds")),
        ).fetchone()
        return Message(**row)


@server.tool(annotations=READ)
def list_messages(
    channel: Channel,
    limit: Annotated[int, Field(description="At most this many.", ge=1, le=1000)] = 20,
) -> list[Message]:
    """List the messages of a channel, newest first."""
    with transaction() as db:
        rows = db.execute(
            "SELECT * FROM messages WHERE channel = ? ORDER BY id DESC LIMIT ?", (channel, limit)
        )
        return [Message(**row) for row in rows]


@server.tool(annotations=READ)
def list_channels() -> list[str]:
    """List the channels that have messages."""
    with transaction() as db:
        return [name for (name,) in db.execute("SELECT DISTINCT channel FROM messages ORDER BY 1")]
