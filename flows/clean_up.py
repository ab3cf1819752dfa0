"""Delete closed issues, each only once a person has approved it.

The registry sets `delete_issue` to "ask" under `workflows`, so each call waits for an answer in
Prefect's UI or `mcp-actions inbox`.
"""

from prefect import flow

from catalog import tracker
from mcp_actions import Blocked


@flow(log_prints=True)
def clean_up() -> None:
    for issue in tracker.list_issues(status="closed").data:
        try:
            tracker.delete_issue(issue_id=issue.id)
        except Blocked:
            print(f"Kept #{issue.id}")


if __name__ == "__main__":
    clean_up()
