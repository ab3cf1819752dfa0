"""An issue tracker."""

import json
import sqlite3
from typing import Annotated, Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

from mcp_actions.demo.database import transaction
from mcp_actions.demo.marks import DESTRUCTIVE, READ, REPEATABLE_WRITE, WRITE

server = MCPServer("tracker", instructions="A small issue tracker.", log_level="WARNING")

Status = Literal["open", "closed"]
Priority = Literal["low", "normal", "high"]
IssueId = Annotated[int, Field(description="The number of the issue.")]


class Issue(BaseModel):
    id: int
    title: str
    body: str
    status: Status
    priority: Priority
    labels: list[str]
    comments: list[str]


@server.tool(annotations=READ)
def list_issues(
    status: Annotated[Status, Field(description="Which issues to list.")] = "open",
    label: Annotated[str | None, Field(description="Only issues with this label.")] = None,
    limit: Annotated[int, Field(description="At most this many.", ge=1, le=1000)] = 50,
) -> list[Issue]:
    """List issues, oldest first."""
    with transaction() as db:
        rows = db.execute(
            """SELECT * FROM issues WHERE status = :status
               AND (:label IS NULL OR :label IN (SELECT value FROM json_each(labels)))
               ORDER BY id LIMIT :limit""",
            {"status": status, "label": label, "limit": limit},
        )
        return [_issue(db, row) for row in rows]


@server.tool(annotations=READ)
def get_issue(issue_id: IssueId) -> Issue:
    """Get one issue with its comments."""
    with transaction() as db:
        return _find(db, issue_id)


@server.tool(annotations=WRITE)
def create_issue(
    title: Annotated[str, Field(description="One line that says what is wrong.", min_length=1)],
    body: Annotated[str, Field(description="The details.")] = "",
    priority: Annotated[Priority, Field(description="How urgent it is.")] = "normal",
    labels: Annotated[list[str] | None, Field(description="Such as bug or docs.")] = None,
) -> Issue:
    """Open a new issue."""
    with transaction() as db:
        row = db.execute(
            "INSERT INTO issues VALUES (NULL, ?, ?, 'open', ?, ?) RETURNING *",
            (title, body, priority, json.dumps(labels or [])),
        ).fetchone()
        return _issue(db, row)


@server.tool(annotations=WRITE)
def add_comment(
    issue_id: IssueId, text: Annotated[str, Field(description="The comment.", min_length=1)]
) -> Issue:
    """Comment on an issue."""
    with transaction() as db:
        _find(db, issue_id)
        db.execute("INSERT INTO comments VALUES (NULL, ?, ?)", (issue_id, text))
        return _find(db, issue_id)


@server.tool(annotations=REPEATABLE_WRITE)
def close_issue(issue_id: IssueId) -> Issue:
    """Close an issue. Closing it again changes nothing."""
    with transaction() as db:
        db.execute("UPDATE issues SET status = 'closed' WHERE id = ?", (issue_id,))
        return _find(db, issue_id)


@server.tool(annotations=DESTRUCTIVE)
def delete_issue(issue_id: IssueId) -> Issue:
    """Delete an issue and its comments for good, and return what it was."""
    with transaction() as db:
        issue = _find(db, issue_id)
        db.execute("DELETE FROM issues WHERE id = ?", (issue_id,))
        return issue


@server.resource("tracker://summary", mime_type="application/json")
def summary() -> str:
    """How many issues are open and closed."""
    with transaction() as db:
        counts = db.execute("SELECT status, count(*) FROM issues GROUP BY status")
        return json.dumps({"open": 0, "closed": 0, **dict(counts)})


@server.prompt()
def triage(issue_id: IssueId) -> str:
    """Ask a model to triage an issue."""
    issue = get_issue(issue_id)
    return f"Suggest a priority and labels for this issue.\n\n{issue.title}\n\n{issue.body}"


def _find(db: sqlite3.Connection, issue_id: int) -> Issue:
    row = db.execute("SELECT * FROM issues WHERE id = ?", (issue_id,)).fetchone()
    if row is None:
        raise ToolError(f"There is no issue {issue_id}.")
    return _issue(db, row)


def _issue(db: sqlite3.Connection, row: sqlite3.Row) -> Issue:
    comments = db.execute("SELECT text FROM comments WHERE issue_id = ? ORDER BY id", (row["id"],))
    return Issue.model_validate(
        {**row, "labels": json.loads(row["labels"]), "comments": [text for (text,) in comments]}
    )
