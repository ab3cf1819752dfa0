"""`tools` and `call`."""

import json
from functools import partial
from typing import Annotated

from cyclopts import Parameter, validators

from mcp_actions.caller import PERSON
from mcp_actions.calls.results import content_of
from mcp_actions.cli import console
from mcp_actions.cli.names import ServerName, ToolName
from mcp_actions.cli.options import AsJson, Flag, json_object
from mcp_actions.errors import ApprovalNeeded, ToolError
from mcp_actions.files import Json
from mcp_actions.listings.records import Tool
from mcp_actions.operations import tools as operations


def tools(name: ServerName, /, *, as_json: AsJson = False) -> None:
    """Connect now and list a server's tools, resources and prompts.

    A `?` marks an optional parameter. `--json` has the whole schemas.

    ```
    mcp-actions tools tracker
    ```
    """
    found = operations.inspect(console.workspace(), PERSON, name)
    if as_json:
        console.show_json(found)
        return
    console.table(("Tool", "Kind", "Parameters", "Description"), map(_tool_row, found.tools))
    for noun, key, entries in (
        ("Resource", "uri", found.resources),
        ("Resource template", "uriTemplate", found.resource_templates),
        ("Prompt", "name", found.prompts),
    ):
        if entries:
            console.say()
            console.table((noun, "Description"), ((e.get(key), _gist(e)) for e in entries))
    if found.not_pinned:
        console.note(
            f"\nNot in the catalog yet: {len(found.not_pinned)} of {len(found.tools)} tools. "
            f"Run `mcp-actions sync {name}`."
        )


def call(
    name: ServerName,
    tool: ToolName,
    /,
    *pairs: Annotated[str, Parameter(name="KEY=VALUE")],
    args: Annotated[str, Parameter(metavar="JSON")] = "{}",
    yes: Annotated[Flag, Parameter(alias="-y")] = False,
    extra: Flag = False,
    timeout: Annotated[
        float | None, Parameter(metavar="SECONDS", validator=validators.Number(gt=0))
    ] = None,
    as_json: AsJson = False,
) -> int:
    """Call one tool, under the same rules as a flow, and print its answer.

    ```
    mcp-actions call tracker create_issue title="Slow search" labels=bug labels=search
    mcp-actions call tracker list_issues --args '{"limit": 2}' --json
    ```

    Parameters
    ----------
    pairs
        An argument: text where the schema takes text, else JSON. Repeat a key for a list.
    args
        Arguments as one JSON object, sent as they are. A KEY=VALUE replaces the same key.
    yes
        Approve the call if its rule is Ask.
    extra
        Let through parameters that the tool's schema does not list.
    timeout
        Wait this long, in place of the server's `timeout`.
    """
    given, texts = json_object(args), [_split(pair) for pair in pairs]
    ws = console.workspace()
    arguments = given | operations.typed(ws, PERSON, name, tool, texts) if texts else given
    send = partial(
        operations.call,
        *(ws, PERSON, name, tool, arguments),
        allow_unlisted=extra,
        timeout=timeout,
        on_progress=_show_progress,
    )
    try:
        answer = send(approved=yes)
    except ApprovalNeeded as needed:
        shown = json.dumps(arguments, indent=2, ensure_ascii=False)
        if not console.confirm(f"{needed}\n{shown}\nCall it?"):
            raise ApprovalNeeded(
                f"{str(needed).rstrip('.')}. Nothing was sent. Add --yes to approve it."
            ) from None
        answer = send(approved=True)

    if as_json:
        console.show_json(answer.raw)
    if answer.failed:
        raise ToolError(f"{name}.{tool} failed: {answer.text or 'it gave no reason.'}")
    if not as_json:
        _show(answer)
    return 0


def _split(pair: str) -> tuple[str, str]:
    key, equals, text = pair.partition("=")
    if not key or not equals:
        raise console.UsageError("Write each argument as KEY=VALUE, or give them all in --args.")
    return key, text


def _show_progress(progress: float, total: float | None, message: str | None) -> None:
    from mcp_actions.credentials.masking import mask

    amount = f"{progress:g}/{total:g}" if total else f"{progress:g}"
    console.note(mask(f"[{amount}] {message or ''}".rstrip()))


def _show(answer: operations.Called) -> None:
    if answer.text:
        console.say(answer.text.removesuffix("\n"))
    elif answer.data is not None:
        console.show_json(answer.data)
    if kinds := [str(p.get("type")) for p in content_of(answer.raw) if p.get("type") != "text"]:
        console.note(f"The answer also has: {', '.join(kinds)}. --json prints all of it.")


def _tool_row(raw: Json) -> tuple[str, str, str, str]:
    tool = Tool(raw)
    kind = "read" if tool.read_only else "idempotent" if tool.idempotent else "write"
    properties, required = (tool.input_schema.get(key) for key in ("properties", "required"))
    names = [
        name if isinstance(required, list) and name in required else f"{name}?"
        for name in (properties if isinstance(properties, dict) else ())
    ]
    parameters = " ".join(sorted(names, key=lambda name: name.endswith("?")))
    return tool.name, kind, _cut(parameters, 40), _gist(raw)


def _gist(entry: Json) -> str:
    return _cut(str(entry.get("description") or "").strip().partition("\n")[0], 70)


def _cut(text: str, width: int) -> str:
    """Not at a word's end: Japanese and Chinese have no spaces."""
    return text if len(text) <= width else f"{text[: width - 3]}..."
