"""Read from one server and post to another. A retry never posts twice."""

from prefect import flow

from catalog import notes, tracker


@flow(retries=2, retry_delay_seconds=30)
def digest(channel: str = "team") -> None:
    issues = tracker.list_issues(status="open").data
    if issues:
        lines = [f"#{issue.id} [{issue.priority}] {issue.title}" for issue in issues]
        notes.post_message(channel=channel, text="\n".join(["Open issues:", *lines]))


if __name__ == "__main__":
    digest()
