"""How a listing differs from the pinned one, and which differences wait for a person."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from mcp_actions.listings.compatibility import compare_arguments, compare_results
from mcp_actions.listings.records import Listing, Tool

Verdict = Literal["compatible", "breaking", "more trusting", "reworded"]

_TRUSTING = {  # the value of a hint that asks for less care
    "readOnlyHint": (True, "read-only"),
    "idempotentHint": (True, "idempotent"),
    "destructiveHint": (False, "not destructive"),
    "openWorldHint": (False, "closed to the outside world"),
}
_WORDING = ("description", "title")
_OTHER_PARTS = ("instructions", "prompts", "resource_templates")


@dataclass(frozen=True)
class Change:
    """One difference. A refresh applies only the compatible ones.

    "reworded" is for text that agents read; other changes of wording are compatible.
    """

    tool: str | None
    kind: Literal["added", "removed", "changed"]
    verdict: Verdict
    detail: str
    before: str = ""
    after: str = ""
    """With `before`: the text, where wording changed."""
    uses: list[str] = field(default_factory=list)
    """For a change that is not compatible: where flows use the tool, as `flows/x.py:12`."""

    @property
    def summary(self) -> str:
        return f"{self.tool}: {self.detail}" if self.tool is not None else self.detail


def compare(old: Listing, new: Listing, agents_see: Callable[[str | None], bool]) -> list[Change]:
    """`agents_see` is asked about a tool, or with `None` about the server itself."""
    changes = []
    for name in sorted(old.tools.keys() | new.tools.keys()):
        if name not in old.tools:
            changes.append(Change(name, "added", "compatible", "new tool"))
        elif name not in new.tools:
            changes.append(Change(name, "removed", "breaking", "the tool is gone"))
        elif old.tools[name] != new.tools[name]:
            found = list(_tool_changes(old.tools[name], new.tools[name], agents_see(name)))
            changes += found or [Change(name, "changed", "compatible", "its definition changed")]
    for part in _OTHER_PARTS:
        before, after = getattr(old, part), getattr(new, part)
        if before != after:
            verdict: Verdict = "reworded" if after and agents_see(None) else "compatible"
            detail = f"the {part.replace('_', ' ')} changed"
            texts = (before or "", after or "") if part == "instructions" else ("", "")
            changes.append(Change(None, "changed", verdict, detail, *texts))
    return changes


def holding_back(old: Listing, new: Listing, changes: list[Change]) -> Listing:
    """`new`, but with the old definition of each tool that has a change to be looked at."""
    held = {change.tool for change in changes if change.verdict != "compatible"}
    tools = dict(new.tools)
    for name in held:
        if name is not None:
            tools[name] = _no_more_trusted_than(new.tools.get(name), old.tools[name])
    others = {part: getattr(old, part) for part in _OTHER_PARTS if None in held}
    return replace(new, tools=dict(sorted(tools.items())), **others)


def _no_more_trusted_than(new: Tool | None, old: Tool) -> Tool:
    """A tool that has become a write must not go on being retried while it is held."""
    lost = {
        hint: not trusting
        for hint, (trusting, _) in _TRUSTING.items()
        if new and old.annotations.get(hint) is trusting is not new.annotations.get(hint)
    }
    return Tool({**old.raw, "annotations": old.annotations | lost}) if lost else old


def _tool_changes(old: Tool, new: Tool, seen_by_agents: bool) -> Iterator[Change]:
    findings = compare_arguments(old.input_schema, new.input_schema)
    findings += compare_results(old.output_schema or {}, new.output_schema or {})
    for text, breaking in findings:
        yield Change(new.name, "changed", "breaking" if breaking else "compatible", text)

    for hint, (trusting, meaning) in _TRUSTING.items():
        was, now = (tool.annotations.get(hint) is trusting for tool in (old, new))
        if now and not was:
            yield Change(new.name, "changed", "more trusting", f"now marked {meaning}")
        elif was and not now:
            yield Change(new.name, "changed", "compatible", f"no longer marked {meaning}")

    verdict: Verdict = "reworded" if seen_by_agents else "compatible"
    for path, before, after in _rewordings(old.raw, new.raw, ()):
        place = ".".join(step for step in path if step not in ("inputSchema", "properties"))
        yield Change(new.name, "changed", verdict, f"{place} is reworded", before, after)


def _rewordings(
    old: Any, new: Any, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """Every description or title that differs, except those of new properties."""
    if isinstance(new, list):
        earlier = old if isinstance(old, list) else []
        for index, item in enumerate(new):
            yield from _rewordings(earlier[index] if index < len(earlier) else None, item, path)
    elif isinstance(new, dict):
        known = old if isinstance(old, dict) else {}
        for key, value in {**dict.fromkeys(known), **new}.items():
            before = known.get(key)
            if key in _WORDING and not isinstance(value or before, dict):
                if (before or "") != (value or ""):
                    yield (*path, key), str(before or ""), str(value or "")
            elif key in known or not _introduces(path, key):
                yield from _rewordings(before, value, (*path, key))


def _introduces(path: tuple[str, ...], key: str) -> bool:
    holders = ("properties", "$defs", "definitions")
    return key in (*holders, "outputSchema") or (bool(path) and path[-1] in holders)
