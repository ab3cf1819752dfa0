"""Writes the two reference pages from the code: `python docs/generate.py`."""

import json
import re
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from mcp_actions.cli.app import build
from mcp_actions.registry.base import Record
from mcp_actions.registry.records import Policy, Registry

HEADER = "<!-- Generated from the code. After a change there: python docs/generate.py -->"

CLI = """\
# Command line

```console
mcp-actions [--workspace DIR] COMMAND [ARGS]
```

The workspace is `--workspace DIR`, else `MCP_ACTIONS_WORKSPACE`, else the nearest folder upward
with `connectors/registry.toml`, else your default. `gateway` and `launch` skip the upward search.
Tab completion does not work after `--workspace`; set the variable instead.

Data goes to stdout, progress and errors to stderr. The exit status is 0, 1 for a failure or a
failed `--check`, and 2 for wrong usage.

"""

REGISTRY = """\
# Registry

Every setting of `connectors/registry.toml`. The file is UTF-8, with or without a byte-order mark,
and with LF or CRLF. An unknown key is an error. See [Add and manage servers](servers.md) for the
commands that edit it, and for `${...}` references.
"""

KINDS = {str: "text", bool: "`true`, `false`", int: "integer", float: "number"}


def cli_page() -> str:
    text = build(overview=False).generate_docs()
    # Cyclopts lists the commands twice. The second list has the sections and summaries.
    return CLI + text[text.index("**Workspace**") :]


def registry_page() -> str:
    return REGISTRY + "".join(_sections(Registry, ""))


def _sections(record: type[Record], table: str) -> list[str]:
    rows, below = [], []
    for name, field in record.model_fields.items():
        path = f"{table}.{name}".lstrip(".")
        inner = _record_in(field.annotation)
        if inner and not (inner is Policy and table):
            below += _sections(
                inner, f"{path}.NAME" if get_origin(field.annotation) is dict else path
            )
        if field.description and name != "name" and not (inner and not table):
            kind = "as `[policy]`" if inner is Policy else _kind(field.annotation)
            cells = f"`{name}`", kind, _default(field), field.description.replace("|", "\\|")
            rows.append(f"| {' | '.join(cells)} |\n")
    title = f"`[{table}]`" if table else "Top level"
    head = f"\n## {title}\n\n| Setting | Value | Default | Meaning |\n|---|---|---|---|\n"
    return [head, *rows, *below]


def _record_in(annotation: Any) -> type[Record] | None:
    if get_origin(annotation) is None and isinstance(annotation, type):
        return annotation if issubclass(annotation, Record) else None
    return next(filter(None, map(_record_in, get_args(annotation))), None)


def _kind(annotation: Any) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _kind(parts[0])
    if origin in (Union, UnionType):
        return " or ".join(_kind(part) for part in parts if part is not NoneType)
    if origin is Literal:
        return ", ".join(f"`{json.dumps(part)}`" for part in parts)
    if origin is tuple:
        return f"list of {_kind(parts[0])}"
    if origin is dict:
        return f"table of {_kind(parts[1])}"
    return KINDS.get(annotation, "table")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, (), {}):
        return ""
    return f"`{json.dumps(field.default)}`"


def pages() -> dict[Path, str]:
    texts = {"cli.md": cli_page(), "registry.md": registry_page()}
    return {Path(__file__).with_name(name): _finished(text) for name, text in texts.items()}


def _finished(text: str) -> str:
    return f"{HEADER}\n\n{re.sub(' +$', '', text, flags=re.M).strip()}\n"


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
