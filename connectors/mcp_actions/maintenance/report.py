"""What a refresh found, for an artifact and for events."""

import re
from typing import Literal

from mcp_actions.files import Json
from mcp_actions.listings.changes import Change
from mcp_actions.operations.catalog import Synced

# Prefect refuses an event of over 1.5 MB, and a server decides how many changes there are.
_MOST_CHANGES = 200
_LONGEST_TEXT = 500


def outcome(result: Synced) -> Literal["failed", "held", "applied", "unchanged"]:
    if result.error:
        return "failed"
    if result.held:
        return "held"
    return "applied" if result.changes else "unchanged"


def event_payload(result: Synced) -> Json:
    return {
        "server": result.server,
        "error": result.error and result.error[:_LONGEST_TEXT],
        "breaking": result.breaking,
        "changes": [
            {
                "summary": change.summary[:_LONGEST_TEXT],
                "verdict": change.verdict,
                "held": held,
                "uses": change.uses[:20],
            }
            for change, held in _listed(result)
        ],
    }


def markdown(results: list[Synced]) -> str:
    lines = ["| Server | Outcome | Tools |", "|---|---|---|"]
    lines += [
        f"| {_code(r.server)} | {outcome(r)} | {'' if r.error else r.tools} |" for r in results
    ]
    for result in results:
        if outcome(result) == "unchanged":
            continue
        lines += ["", f"## {_code(result.server)}", ""]
        if result.error:
            state = "changed before this" if result.written else "stays as it was"
            lines.append(f"Its listing {state}: {_code(result.error)}")
        for change, held in _listed(result):
            uses = f", used at {', '.join(map(_code, change.uses))}" if change.uses else ""
            state = "**Held**" if held else "Applied"
            lines.append(f"- {state} ({change.verdict}): {_code(change.summary)}{uses}")
        if len(result.changes) > _MOST_CHANGES:
            lines.append(f"- ... and {len(result.changes) - _MOST_CHANGES} more.")
        if result.held:
            lines += ["", f"Accept what is held with `mcp-actions sync {result.server}`."]
    return "\n".join(lines)


def _listed(result: Synced) -> list[tuple[Change, bool]]:
    """Changes with whether each is held, the held ones first."""
    waiting = {change.summary for change in result.held}
    marked = [(change, change.summary in waiting) for change in result.changes]
    return sorted(marked, key=lambda pair: not pair[1])[:_MOST_CHANGES]


def _code(text: str) -> str:
    """A code span, in which a server's words cannot become a link, an image or HTML."""
    return "`" + re.sub(r"[`\s\x00]+", " ", text[:_LONGEST_TEXT]).strip() + "`"
