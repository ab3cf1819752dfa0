"""Read, write and read again on the demo tracker: `python -m flows.quickstart`."""

from prefect import flow

from catalog import tracker


@flow(log_prints=True)
def quickstart() -> None:
    created = tracker.create_issue(title="Try mcp-actions", labels=["docs"]).data
    print(f"Opened #{created.id}: {created.title}")

    for issue in tracker.list_issues(status="open").data:
        print(f"#{issue.id} [{issue.priority}] {issue.title}")

    tracker.close_issue(issue_id=created.id)


if __name__ == "__main__":
    quickstart()
