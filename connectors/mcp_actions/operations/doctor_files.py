"""What `doctor` looks for in the files around the registry."""

import re
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from mcp_actions.credentials.shapes import spans, suggests_credential
from mcp_actions.operations.findings import Finding

_STORED_IN_CLEAR = ("job_variables", "parameters")
_FILLED_AT_DEPLOY = re.compile(r"\{\{\s*(?:(prefect\.blocks\.secret\.)|\$(\w+))")


def check_deployments(root: Path) -> Iterator[Finding]:
    """Prefect fills these in when it deploys, and keeps the result unencrypted."""
    for path in (*sorted(root.glob("deployments/*.y*ml")), *root.glob("prefect.yaml")):
        subject = str(path.relative_to(root))
        try:
            document = yaml.safe_load(path.read_bytes())
        except (yaml.YAMLError, ValueError, OSError, RecursionError) as error:
            # The parser's own message quotes the line, which may hold a token.
            mark = getattr(error, "problem_mark", None)
            where = f" at line {mark.line + 1}" if mark else ""
            yield Finding("problem", subject, f"It cannot be read as YAML{where}.", "Correct it.")
            continue
        for steps, text in _texts(document, (), set()):
            if _is_secret(steps[-1], text):
                yield Finding(
                    "problem",
                    subject,
                    f"{'.'.join(steps)} would put a secret into Prefect's database in clear.",
                    "Set it in the worker's own environment, or refer to it from the registry as "
                    "${secret:NAME} or ${prefect:BLOCK}. If it was ever deployed, revoke it.",
                )


def check_flow_names(root: Path) -> Iterator[Finding]:
    """A worker puts flows/ first on the import path."""
    flows = root / "flows"
    for path in sorted([*flows.glob("*.py"), *(p.parent for p in flows.glob("*/__init__.py"))]):
        if path.stem.isidentifier() and _exists_elsewhere(path.stem, flows):
            yield Finding(
                "warning",
                f"flows/{path.name}",
                f"On a worker it hides the module {path.stem} from everything that imports it.",
                f"Rename it, for instance to {path.stem}_flow{path.suffix}.",
            )


def _exists_elsewhere(module: str, flows: Path) -> bool:
    if module.startswith("__"):
        return False
    if module in sys.stdlib_module_names or module in ("catalog", "flows"):
        return True
    spec = find_spec(module)
    return bool(spec and spec.origin and not Path(spec.origin).is_relative_to(flows))


def _is_secret(name: str, text: str) -> bool:
    late = _FILLED_AT_DEPLOY.findall(text)
    names = [name, *(variable for _, variable in late)] if late else []
    return (
        any(block for block, _ in late)
        or any(suggests_credential(each) or each.upper().endswith("DATABASE_URL") for each in names)
        or bool(spans(text, name))
    )


def _texts(
    value: Any, steps: tuple[str, ...], met: set[tuple[int, bool]]
) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each text that Prefect stores, with its path. `met` ends YAML's repeats and cycles."""
    stored = any(step in _STORED_IN_CLEAR for step in steps)
    if isinstance(value, str) and stored:
        yield steps, value
    elif isinstance(value, dict | list) and (id(value), stored) not in met:
        met.add((id(value), stored))
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(inner, (*steps, str(step)), met)
