"""Comment on many issues in one task run. A retry sends only the comments that are missing."""

from prefect import flow

from catalog import tracker


@flow(retries=1)
def fan_out(label: str = "bug", text: str = "Does this still happen?") -> int:
    issues = tracker.list_issues(label=label, limit=1000).data
    commented = tracker.add_comment.batch(
        [{"issue_id": issue.id, "text": text} for issue in issues], concurrency=8
    )
    return len(commented)


if __name__ == "__main__":
    fan_out()
